// Runs of epochs, with their stopping rules. _backends/sgd/descents.py defines them, and
// _backends/sgd/__init__.py describes the fields.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/array.hpp"
#include "kernels/sgd/rates.hpp"
#include "kernels/sgd/steps.hpp"

namespace steepest::sgd {

struct HeldOut {
  Loss loss;
  const double* row_weights;
  span<const int64_t> rows;
  const double* divisors;
};

struct Course {
  uint64_t key;
  size_t n_taken;
  size_t run_length;
  size_t average;
  int64_t* n_summed;
  size_t max_iter;
  std::optional<double> tol;
  size_t patience;
  const double* total_weights;
  std::optional<HeldOut> held_out;
  std::function<void(double)> report;  // may be empty
};

struct Rescaling {
  const double* scales;
  const double* bounds;
  const double* corrections;
  size_t n_stretches;
  double first_rate;
  double last_rate;
  const double* negligible;  // or null
  const double* near_zero;
};

struct Failure {
  double score;
  double target;
};

struct Record {
  std::vector<double> loss_curve;
  std::vector<double> intercept_sums;
  bool converged = false;
  std::optional<Failure> failure;
};

// What a descent works on. `rule.order` lists the training rows.
struct Work {
  std::function<void(const Epoch&, span<Model>)> run_epoch;
  Epoch rule;
  span<const Model> models;
};

Record descend(const Work& work, const Course& course, const Rates& rates);
Record descend(const Work& work, const Course& course, const Rescaling& rescaling);

}  // namespace steepest::sgd
