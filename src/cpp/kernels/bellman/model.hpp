// A decision process: each pair of a state and an action has a sparse row, which others may share.
#pragma once

#include "core/array.hpp"

namespace steepest::bellman {

struct Model {
  size_t n_states;
  size_t n_pairs;
  const int64_t* first_pair;
  const int64_t* first_entry;  // of each row
  const int32_t* successors;
  const double* probabilities;
  const double* rewards;
  double discount;
  size_t n_rows = n_pairs;
  const int32_t* rows = nullptr;  // of each pair, or null if pair i has row i

  [[gnu::always_inline]] size_t row(size_t pair) const { return rows ? size_t(rows[pair]) : pair; }

  [[gnu::always_inline]] Range entries(size_t pair) const {
    return {size_t(first_entry[row(pair)]), size_t(first_entry[row(pair) + 1])};
  }
};

// Long loops call checkpoint() after about so many entries.
inline constexpr size_t kCheckPeriod = 1 << 18;

// The least work, in entries, that is worth a thread.
inline constexpr size_t kGrain = 1 << 14;

}  // namespace steepest::bellman
