// Puts a user's pairs of a state and an action in order, and keeps those that can be taken.
#pragma once

#include <optional>

#include "kernels/bellman/source.hpp"

namespace steepest::bellman {

struct Sorted {
  Array<int64_t> first_pair;
  Array<int32_t> actions;
  Array<int32_t> order;  // empty if the pairs came in order
  size_t n_actions = 0;
  int64_t repeated = -1;  // the first place in the order whose pair the next repeats
};

// Returns nothing if a state or an action is out of range.
std::optional<Sorted> sort_pairs(Integers states, Integers actions, size_t n_pairs,
                                 size_t n_states);

struct Offered {
  span<const int64_t> first_pair;
  const int32_t* actions;  // or null, if each state's are the numbers from 0
  const double* rewards;
  Integers rows;
  const bool* allowed;  // or null
  const bool* terminal;
  size_t n_rows;
  double sign;
};

struct Kept {
  Array<int64_t> first_pair;
  Array<double> rewards;
  std::optional<Array<int32_t>> actions;  // absent if they are the offered ones
  std::optional<Array<int32_t>> rows;     // absent if pair i has row i
  Array<uint8_t> used;                    // flags for the rows, if the offered pairs name theirs
  bool is_sound = true;
};

Kept keep_pairs(const Offered& offered);

}  // namespace steepest::bellman
