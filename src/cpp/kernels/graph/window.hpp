// Gauss-Seidel updates in a window that slides along an order of the states.
#pragma once

#include "kernels/bellman/model.hpp"

namespace steepest::graph {

struct Window {
  size_t block_size;
  span<const int64_t> ends;          // of the window, for each block at its front. They never fall.
  span<const int64_t> level_starts;  // from 0 to the number of states
  size_t n_lanes;
  size_t least_width;  // of a lane in a level
  double threshold;
  double relative;
  double max_sweeps;
  const double* earlier;  // may be null
};

// Returns the work, in sweeps. Throws std::invalid_argument unless the order is a permutation.
double gauss_seidel(const bellman::Model& model, double* values, const int32_t* order,
                    const Window& window);

}  // namespace steepest::graph
