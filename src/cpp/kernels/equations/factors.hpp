// Incomplete LU factors of I - discount * P.
#pragma once

#include "kernels/equations/ordering.hpp"

namespace steepest::equations {

// Some rows of a triangular factor, without its diagonal. Columns are places in the ordering.
struct Triangle {
  struct Row {
    const int32_t* columns;
    const double* weights;
    size_t size;
  };

  Row row(size_t i) const {
    const size_t first = first_entry[i];
    return {columns.data() + first, weights.data() + first, first_entry[i + 1] - first};
  }

  void append(int32_t column, double weight) {
    columns.push_back(column);
    weights.push_back(weight);
  }

  size_t size() const { return columns.size(); }

  Array<size_t> first_entry;
  Array<int32_t> columns;
  Array<double> weights;
};

struct Limits {
  size_t work;
  size_t entries;
};

struct Factors {
  struct Block {
    Triangle lower, upper;
    size_t work = 0;
    bool is_complete = false;
  };

  Factors(const Chain& chain, double threshold, double relaxation, Limits limits);

  bool is_complete() const { return blocks.back().is_complete; }  // or a limit was passed
  size_t work() const;
  size_t n_entries() const;

  // Each array has an element for each state.
  void solve(const double* right, double* scratch, double* solution) const;

  Ordering ordering;
  Array<double> scales;  // the pivots' reciprocals
  std::vector<Block> blocks;
};

}  // namespace steepest::equations
