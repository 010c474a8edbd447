// Dual coordinate descent on one batch of a stream. _backends/stream/reference.py defines it.
#pragma once

#include "kernels/stream/bands.hpp"

namespace steepest::stream {

// The outputs whose sums lie side by side, if there are several.
inline constexpr size_t kPanel = 8;

struct Model {
  float* sums;  // by panel, then by column, then by output
  double* intercepts;
  const float* squares;
  size_t n_columns, n_outputs;

  size_t width() const { return n_outputs == 1 ? 1 : kPanel; }
  size_t n_panels() const { return (n_outputs + kPanel - 1) / kPanel; }
};

// Some rows of each output.
struct RowLists {
  span<const int64_t> starts;
  const int64_t* rows;
};

struct Batch {
  Presence banded;
  size_t n_rows;
  const double *scales, *curvatures, *costs, *targets;
  RowLists positives;
};

struct Plan {
  Banding banding;
  span<const int64_t> rounds, visits;
  double intercept_step;
  bool hinged;
};

// The duals that are not zero, output by output.
struct Duals {
  Array<int64_t> starts, rows;
  Array<double> values;
};

struct Stepped {
  Duals duals;
  double gain;
};

Stepped step_on_batch(const Model& model, const Batch& batch, const Plan& plan,
                      const RowLists& dual_rows, const double* dual_values);

// Returns each row's product with each output's sums, where each column counts by its square.
Array<double> multiply_sums(const Model& model, const Presence& presence);

}  // namespace steepest::stream
