#include "kernels/neural/words.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace steepest::neural {
namespace {

// Finds the last position with the same word before each one, or else that one itself.
// A hash table of each word's latest position keeps the cost that of the batch.
void link_positions(span<const int64_t> ids, Array<size_t>& slots, span<size_t> previous) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  constexpr size_t kEmpty = SIZE_MAX, kTopBit = std::bit_width(kEmpty) - 1;
  uint64_t all_bits = 0;  // no id is larger, and none is zero
  for (int64_t id : ids) all_bits |= static_cast<uint64_t>(id);
  const int n_bits = std::bit_width(std::min<uint64_t>(ids.size(), all_bits)) + 1;
  const size_t last_slot = (size_t{1} << n_bits) - 1;
  slots.assign(last_slot + 1, kEmpty);
  for (size_t i = 0; i < ids.size(); ++i) {
    size_t slot = static_cast<uint64_t>(ids[i]) * kGoldenRatio >> (64 - n_bits);
    // An empty slot gives i. Compilers would turn a comparison into a branch here.
    const auto position = [&] { return slots[slot] + (slots[slot] >> kTopBit) * (i + 1); };
    while (ids[position()] != ids[i]) slot = (slot + 1) & last_slot;
    previous[i] = position();
    slots[slot] = i;
  }
}

}  // namespace

// Whether a word is new is too hard to predict, so no branch depends on that.
void Words::number(Array<size_t>& slots) {
  const size_t n_positions = ids.size();
  positions.resize(n_positions);
  kinds.resize(n_positions);
  firsts.resize(n_positions);
  const span<size_t> previous = positions;  // whose room is free until the sort
  link_positions(ids, slots, previous);
  size_t n_words = 0;
  for (size_t i = 0; i < n_positions; ++i) {
    firsts[n_words] = i;
    kinds[i] = n_words;
    kinds[i] = kinds[previous[i]];
    n_words += previous[i] == i;
  }
  firsts.resize(n_words);
  positions_before.assign(n_words + 1, 0);
  for (size_t kind : kinds) positions_before[kind] += 1;
  std::partial_sum(positions_before.begin(), positions_before.end(), positions_before.begin());
  for (size_t i = 0; i < n_positions; ++i) positions[--positions_before[kinds[i]]] = i;
}

}  // namespace steepest::neural
