// Gauss-Seidel updates in a window that slides along an order of the states.
#pragma once

#include "kernels/bellman/model.hpp"

namespace steepest::graph {

struct Window {
  size_t block_size;
  span<const int64_t> ends;  // of the window, for each block at its front. They never fall.
  const bool* pending;       // for each block
  size_t n_parts;
  double threshold;
  double relative;
  double max_sweeps;
};

// Returns the work, in sweeps. Throws std::invalid_argument unless the order is a permutation.
double gauss_seidel(const bellman::Model& model, double* values, const int32_t* order,
                    const Window& window);

}  // namespace steepest::graph
