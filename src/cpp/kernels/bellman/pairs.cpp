#include "kernels/bellman/pairs.hpp"

#include <cmath>
#include <numeric>

namespace steepest::bellman {
namespace {

constexpr uint64_t kMaxActions = INT32_MAX;
constexpr double kMaxReward = 1e100;
constexpr size_t kPairGrain = kGrain;

// For a place that several threads may write.
template <class T>
void write_shared(T& place, T value) {
  __atomic_store_n(&place, value, __ATOMIC_RELAXED);
}

// Copies pairs that are in range and in order. Returns their number of actions, or 0 if any is not.
template <class State, class Action>
size_t copy_in_order(const State* states, const Action* actions, Range pairs, Sorted& to) {
  const size_t n_states = to.first_pair.size() - 1;
  int32_t* copies = to.actions.data();
  int64_t state = pairs.begin ? states[pairs.begin - 1] : -1;
  int64_t last = pairs.begin ? actions[pairs.begin - 1] : INT64_MAX;
  if (pairs.begin && size_t(state) >= n_states) return 0;
  uint64_t largest = 0;
  for (size_t i = pairs.begin; i < pairs.end; ++i) {
    const int64_t own = states[i], action = actions[i];
    if (own != state) {
      if (own < state || size_t(own) >= n_states) return 0;
      while (state < own) write_shared(to.first_pair[++state], int64_t(i));
    } else if (action <= last) {
      return 0;
    }
    copies[i] = last = action;
    largest = std::max<uint64_t>(largest, action);
  }
  while (pairs.end == to.actions.size() && size_t(state) < n_states)
    write_shared(to.first_pair[++state], int64_t(pairs.end));
  return largest < kMaxActions ? largest + 1 : 0;
}

// A counting sort by state. Each key is an action above the place of its pair.
bool group_by_state(Integers states, Integers actions, Sorted& to, Array<uint64_t>& keys) {
  const size_t n_states = to.first_pair.size() - 1;
  std::fill(to.first_pair.begin(), to.first_pair.end(), 0);
  for (size_t i = 0; i < keys.size(); ++i) {
    const size_t state = states[i];
    if (state >= n_states) return false;
    to.order[i] = state;
    ++to.first_pair[state];
    if (i % kCheckPeriod == 0) checkpoint();
  }
  std::partial_sum(to.first_pair.begin(), to.first_pair.end(), to.first_pair.begin());
  for (size_t i = keys.size(); i-- > 0;) {
    const uint64_t action = actions[i];
    if (action >= kMaxActions) return false;
    to.n_actions = std::max<size_t>(to.n_actions, action + 1);
    keys[--to.first_pair[to.order[i]]] = action << 32 | i;
    if (i % kCheckPeriod == 0) checkpoint();
  }
  return true;
}

// Returns the first place whose pair the next repeats, or -1.
int64_t sort_by_action(Range states, Array<uint64_t>& keys, Sorted& to) {
  int64_t repeated = -1;
  Pacer pacer;
  for (size_t s = states.begin; s < states.end; ++s) {
    const int64_t first = to.first_pair[s], last = to.first_pair[s + 1];
    if (!std::is_sorted(keys.begin() + first, keys.begin() + last))
      std::sort(keys.begin() + first, keys.begin() + last);
    for (int64_t i = first; i < last; ++i) {
      to.actions[i] = keys[i] >> 32;
      to.order[i] = uint32_t(keys[i]);
      if (repeated < 0 && i > first && to.actions[i] == to.actions[i - 1]) repeated = i - 1;
    }
    pacer.add(last - first + 1);
  }
  return repeated;
}

Range states_of(span<const int64_t> first_pair, size_t part, size_t n_parts) {
  return balanced_part(first_pair.size() - 1, part, n_parts,
                       [&](size_t s) { return first_pair[s] + s; });
}

[[gnu::always_inline]] inline bool can_take(const Offered& offered, size_t pair) {
  return offered.sign * offered.rewards[pair] != -INFINITY &&
         (!offered.allowed || offered.allowed[pair]);
}

size_t count_kept(const Offered offered, Range states) {
  size_t count = 0;
  for (size_t s = states.begin; s < states.end; ++s) {
    if (offered.terminal[s]) continue;
    for (int64_t pair = offered.first_pair[s]; pair < offered.first_pair[s + 1]; ++pair)
      count += can_take(offered, pair);
  }
  return count;
}

// Fills the room, and returns whether all was sound.
bool copy_kept(const Offered offered, Range states, Range room, Kept& kept) {
  double* rewards = kept.rewards.data();
  int32_t* actions = kept.actions ? kept.actions->data() : nullptr;
  int32_t* rows = kept.rows ? kept.rows->data() : nullptr;
  uint8_t* used = offered.rows.data ? kept.used.data() : nullptr;
  size_t next = room.begin;
  bool is_sound = true;
  Pacer pacer;
  for (size_t s = states.begin; s < states.end; ++s) {
    const size_t start = next, first = offered.first_pair[s];
    const size_t last = offered.terminal[s] ? first : offered.first_pair[s + 1];
    for (size_t pair = first; pair < last; ++pair) {
      if (!can_take(offered, pair)) continue;
      // Another thread may have changed the rewards since they were counted.
      if (next == room.end) refuse_index();
      rewards[next] = offered.sign * offered.rewards[pair];
      is_sound &= std::abs(rewards[next]) <= kMaxReward;
      if (actions) actions[next] = offered.actions ? offered.actions[pair] : pair - first;
      if (rows) {
        const size_t row = offered.rows[pair];
        const bool exists = row < offered.n_rows;
        rows[next] = exists ? row : -1;
        is_sound &= exists;
        if (used && exists && !__atomic_load_n(used + row, __ATOMIC_RELAXED))
          write_shared(used[row], uint8_t{1});
      }
      ++next;
    }
    kept.first_pair[s + 1] = next;
    is_sound &= next > start || offered.terminal[s];
    pacer.add(last - first + 1);
  }
  if (next != room.end) refuse_index();
  return is_sound;
}

}  // namespace

std::optional<Sorted> sort_pairs(Integers states, Integers actions, size_t n_pairs,
                                 size_t n_states) {
  Sorted to{Array<int64_t>(n_states + 1), Array<int32_t>(n_pairs), {}};
  const size_t n_parts = count_parts(n_pairs, kPairGrain);
  std::vector<size_t> counts(n_parts);
  parallel_for(n_parts, [&](size_t part) {
    counts[part] = with_data(states, [&](const auto* state) {
      return with_data(actions, [&](const auto* action) {
        return copy_in_order(state, action, even_part(n_pairs, part, n_parts), to);
      });
    });
  });
  if (const auto [least, most] = std::minmax_element(counts.begin(), counts.end()); *least > 0) {
    to.n_actions = *most;
    return to;
  }
  Array<uint64_t> keys(n_pairs);
  to.order.resize(n_pairs);
  if (!group_by_state(states, actions, to, keys)) return std::nullopt;
  std::vector<int64_t> repeats(n_parts);
  parallel_for(n_parts, [&](size_t part) {
    repeats[part] = sort_by_action(states_of(to.first_pair, part, n_parts), keys, to);
  });
  for (int64_t place : repeats) to.repeated = to.repeated < 0 ? place : to.repeated;
  return to;
}

Kept keep_pairs(const Offered& offered) {
  const size_t n_offered = offered.first_pair.back();
  const size_t n_parts = count_parts(n_offered, kPairGrain);
  std::vector<size_t> starts(n_parts + 1);
  parallel_for(n_parts, [&](size_t part) {
    starts[part + 1] = count_kept(offered, states_of(offered.first_pair, part, n_parts));
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  const size_t n_kept = starts.back();
  Kept kept;
  kept.first_pair.resize(offered.first_pair.size());
  kept.first_pair[0] = 0;
  kept.rewards.resize(n_kept);
  if (n_kept < n_offered || !offered.actions) kept.actions.emplace(n_kept);
  if (n_kept < n_offered || offered.rows.data) kept.rows.emplace(n_kept);
  if (offered.rows.data) kept.used.resize(offered.n_rows, 0);
  std::vector<uint8_t> are_sound(n_parts);
  parallel_for(n_parts, [&](size_t part) {
    are_sound[part] = copy_kept(offered, states_of(offered.first_pair, part, n_parts),
                                {starts[part], starts[part + 1]}, kept);
  });
  kept.is_sound = std::count(are_sound.begin(), are_sound.end(), 0) == 0;
  return kept;
}

}  // namespace steepest::bellman
