// The metric in which batches of rows step, and the matrix in the form that they read.
// _backends/dual/metric.py defines it.
#pragma once

#include "kernels/dual/descent.hpp"
#include "kernels/dual/round.hpp"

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

// The rows with a cost, with their values in T, and their hot entries apart from the cold.
template <class T>
class SplitRows {
 public:
  SplitRows(const sparse::PackedMatrix& matrix, const Problem& problem, const Metric& metric);

  SplitView<T> view() const { return {heads.data(), hot.data(), cold.data()}; }

  const Metric& metric;
  Array<RowHead> heads;
  Array<Block<T, uint16_t>> hot;
  Array<Block<T, uint32_t>> cold;
  Array<double> curvatures;   // each row's squared length in the metric
  Array<double> projections;  // of each row on the axis

 private:
  // Some blocks: how many there are, or where they start.
  struct Room {
    size_t hot = 0, cold = 0;
  };

  struct Entry {
    uint32_t slot;
    T value;
  };

  Room count_entries(const sparse::PackedMatrix& matrix, const double* costs, Range rows);
  template <class Stored>
  void copy_rows(const sparse::Layout& source, Range rows, Room start);
  void keep_row(size_t row, const Entry* entries);
};

}  // namespace steepest::dual
