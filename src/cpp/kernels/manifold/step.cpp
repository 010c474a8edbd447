#include "kernels/manifold/step.hpp"

#include <atomic>
#include <cmath>

#include "core/pool.hpp"

namespace steepest::manifold {

bool step_map(const Descent& descent, float momentum, float rate, float limit) {
  constexpr size_t kCoordinateGrain = 1 << 13;
  constexpr float kGainChange = 0.2f, kLeastGain = 0.01f;
  std::atomic<bool> within{true};
  parallel_ranges(descent.size, kCoordinateGrain, [=, &within](Range own) {
    float* __restrict map = descent.map, * __restrict step = descent.step;
    float* __restrict gains = descent.gains, * __restrict gradient = descent.gradient;
    // A product with the sign's test has no branches, and the signs are too mixed to predict.
    for (size_t i = own.begin; i < own.end; ++i) {
      const float keeps_sign = step[i] * gradient[i] < 0, fall = kGainChange * gains[i];
      gains[i] = std::max(gains[i] + (keeps_sign * (kGainChange + fall) - fall), kLeastGain);
    }
    int all_within = 1;
    for (size_t i = own.begin; i < own.end; ++i) {
      gradient[i] *= gains[i];
      step[i] = momentum * step[i] - rate * gradient[i];
      map[i] += step[i];
      all_within &= std::abs(map[i]) < limit;
    }
    if (!all_within) within = false;
  });
  return within;
}

}  // namespace steepest::manifold
