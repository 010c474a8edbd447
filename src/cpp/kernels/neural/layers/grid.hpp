// What convolution and pooling share.
#pragma once

#include "kernels/neural/plan.hpp"

namespace steepest::neural {

// The offsets of the points of a grid, row by row.
inline std::vector<size_t> grid(Pair counts, Pair steps) {
  std::vector<size_t> offsets;
  for (size_t y = 0; y < counts[0]; ++y) {
    for (size_t x = 0; x < counts[1]; ++x) offsets.push_back(y * steps[0] + x * steps[1]);
  }
  return offsets;
}

}  // namespace steepest::neural
