#include "kernels/agents/tables.hpp"

#include "core/pool.hpp"
#include "core/random.hpp"

namespace steepest::agents {
namespace {

// Every choice here is random, so none is made by a branch.
size_t pick(const double* sums, size_t size, uint64_t bits) {
  const double goal = static_cast<int64_t>(bits >> 11) * 0x1p-53 * sums[size - 1];
  size_t first = 0;
  for (; size > 8; size -= size / 2) first += size / 2 * (sums[first + size / 2 - 1] <= goal);
  size_t passed = first;
  for (size_t i = first; i + 1 < first + size; ++i) passed += sums[i] <= goal;
  return passed;
}

struct Choice {
  size_t action;
  double best;
};

Choice choose(const double* values, size_t size, double epsilon, uint64_t bits) {
  const size_t drawn = uint32_t(bits) * size >> 32;
  double best = values[0];
  for (size_t a = 1; a < size; ++a) best = std::max(best, values[a]);
  // The distance round the ring from the drawn action to the first best one.
  size_t distance = static_cast<int64_t>(bits >> 32) < epsilon * 0x1p32 ? 0 : size - 1;
  for (size_t a = 0; a < size; ++a) {
    distance =
        std::min(distance, (a - drawn + (size & -size_t{a < drawn})) | -size_t{values[a] < best});
  }
  return {drawn + distance - (size & -size_t{drawn + distance >= size}), best};
}

}  // namespace

Episodes temporal_differences(const World& world, const Habit& habit, const Table& table,
                              Range steps) {
  Episodes ended;
  double* const q = table.q;
  int64_t pair = table.episode[0], length = table.episode[1];
  double earned = table.episode[2];
  for (size_t t = steps.begin; t < steps.end; ++t) {
    if (t % 1024 == 0) checkpoint();
    const auto bits = [&](size_t i) { return random_bits(habit.key, 4 * t + i); };
    const double epsilon = std::max(
        habit.first_epsilon - habit.epsilon_slope * static_cast<int64_t>(t), habit.last_epsilon);
    if (length == 0) {
      const int64_t* pairs =
          world.first_pair + pick(world.start_sums.data(), world.start_sums.size(), bits(0));
      pair = pairs[0] + choose(q + pairs[0], pairs[1] - pairs[0], epsilon, bits(1)).action;
      earned = 0;
    }
    size_t entry = world.first_entry[pair];
    entry += pick(world.sums + entry, world.first_entry[pair + 1] - entry, bits(2));
    const int64_t* pairs = world.first_pair + world.successors[entry];
    int64_t following = pairs[0];
    double future = 0;
    if (pairs[0] < pairs[1]) {
      const Choice choice = choose(q + pairs[0], pairs[1] - pairs[0], epsilon, bits(3));
      following += choice.action;
      future = habit.on_policy ? q[following] : choice.best;
    }
    q[pair] += habit.rate / (1 + habit.rate_decay * table.visits[pair]++) *
               (world.rewards[entry] + habit.discount * future - q[pair]);
    pair = following;
    earned += world.rewards[entry];
    if (++length == world.episode_limit || pairs[0] == pairs[1]) {
      ended.returns.push_back(earned);
      ended.lengths.push_back(std::exchange(length, 0));
    }
  }
  table.episode[0] = pair, table.episode[1] = length, table.episode[2] = earned;
  return ended;
}

}  // namespace steepest::agents
