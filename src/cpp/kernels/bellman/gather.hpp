// Copies rows of matrices, and checks and rescales them on the way.
#pragma once

#include "kernels/bellman/source.hpp"

namespace steepest::bellman {

struct Sums {
  double least = 1;
  double most = 1;
  int64_t faulty = -1;  // the first row that is no distribution
  double faulty_sum = 0;
};

struct Rows {
  Array<int64_t> first_entry;
  Array<int32_t> successors;
  Array<double> probabilities;
  size_t longest = 0;
  Sums sums;
};

// Throws std::invalid_argument for a row or an offset out of range.
Rows gather_rows(const Sources& sources, Integers rows, size_t n_rows, double tolerance);

}  // namespace steepest::bellman
