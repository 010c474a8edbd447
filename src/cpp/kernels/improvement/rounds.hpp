// Modified policy iteration among the pairs that are near the best.
#pragma once

#include "kernels/bellman/model.hpp"

namespace steepest::improvement {

// Some values, and what their backup gave.
struct Start {
  const double* values;
  const double* best;
  const int64_t* choices;
  const float* gaps;  // or null
};

struct Limits {
  double nearness;
  double goal;
  double max_work;
  double effort;
};

struct Outcome {
  Array<double> values;
  double work = 0;
  size_t n_sweeps = 0;
};

Outcome policy_rounds(const bellman::Model& model, const Start& start, const Limits& limits);

}  // namespace steepest::improvement
