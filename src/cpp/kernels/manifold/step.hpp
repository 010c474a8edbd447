// One step of t-SNE's descent, with momentum and with a gain for each coordinate.
#pragma once

#include "core/array.hpp"

namespace steepest::manifold {

// Each array has a number for each coordinate of the map.
struct Descent {
  size_t size;
  float *map, *step, *gains, *gradient;
};

// Updates all four arrays, and returns whether every coordinate is still smaller than `limit`.
bool step_map(const Descent& descent, float momentum, float rate, float limit);

}  // namespace steepest::manifold
