// Dual coordinate descent. _backends/dual/reference.py defines it, and names the fields.
#pragma once

#include "kernels/dual/steps.hpp"
#include "kernels/sparse/matrix.hpp"

namespace steepest::dual {

struct Problem {
  Loss loss;
  const double* targets;
  span<const int64_t> positive_starts;
  const int64_t* positive_rows;
  const double* factors;
  const double* costs;
  const double* curvatures;
  double intercept_step;
  double intercept_penalty;
  DeadZone dead_zone;

  size_t n_scores() const { return positive_starts.size() - 1; }
};

// The rows whose cost is above zero.
std::vector<int64_t> weighted_rows(const Problem& problem, size_t n_rows);

struct Schedule {
  uint64_t key;
  size_t max_epochs;
  size_t n_parts;
  size_t share_rows;
  double goal;
  bool single;
  bool exact;
  size_t batch_rows;
  size_t n_hot;
};

// The caller's arrays, which change in place.
struct State {
  double* duals;  // a row of scores for each row, or null for zeros that are not kept
  void* sums;
  bool holds_floats;
  ptrdiff_t score_stride, column_stride;  // of the sums, in elements
  double* intercepts;
};

// An element for each score.
struct Outcome {
  double* gaps;
  double* objectives;
  int64_t* n_epochs;
};

void solve(const sparse::PackedMatrix& matrix, const Problem& problem, const Schedule& schedule,
           const State& state, const Outcome& outcome);

}  // namespace steepest::dual
