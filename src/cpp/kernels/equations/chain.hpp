// The equations x = right + discount * P x of a Markov chain.
#pragma once

#include "core/array.hpp"

namespace steepest::equations {

// P, with a row for each state. A row may be empty, or name a successor twice.
struct Chain {
  size_t n_states;
  const int64_t* first_entry;
  const int32_t* successors;
  const double* probabilities;
  double discount;

  size_t n_entries() const { return first_entry[n_states]; }
};

}  // namespace steepest::equations
