// The metric in which batches of rows step, and the matrix in the form that they read.
// _backends/dual/metric.py defines it.
#pragma once

#include "kernels/dual/descent.hpp"

namespace steepest::dual {

// The metric is diag(scales) - axis axis', on the hot slots and the intercept. The other slots have
// a scale of one and no part in the axis.
struct Metric {
  Metric(const sparse::PackedMatrix& matrix, const Problem& problem, const Schedule& schedule);

  size_t n_hot() const { return scales.size(); }

  std::vector<double> scales, axis;
  std::vector<double> means;  // of the hot slots
  double intercept_scale, intercept_axis;
};

// The rows with a cost, with their values in T, and cut anew into a hot and a cold segment.
template <class T>
class SplitRows {
 public:
  SplitRows(const sparse::PackedMatrix& matrix, const Problem& problem, const Metric& metric);

  sparse::Layout layout() const {
    const auto kind = sizeof(T) == 4 ? sparse::ValueKind::float32 : sparse::ValueKind::float64;
    return {kind, hot.view(), cold.view()};
  }

  template <class Slot>
  struct Storage {
    Array<int64_t> starts;
    Array<Slot> slots;
    Array<T> values;

    sparse::Segments<Slot> view() const { return {starts.data(), slots.data(), values.data()}; }
  };

  const Metric& metric;
  Storage<uint16_t> hot;
  Storage<uint32_t> cold;
  Array<double> curvatures;   // each row's squared length in the metric
  Array<double> projections;  // of each row on the axis

 private:
  void find_starts(const sparse::PackedMatrix& matrix, const double* costs);
  template <class Stored>
  void copy_row(const sparse::Layout& source, size_t row);
  void measure_row(size_t row);
};

}  // namespace steepest::dual
