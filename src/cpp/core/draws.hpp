// Draws among a few outcomes.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace steepest {

// Each returns the outcome at which the running sum first passes a share of the whole, and
// overwrites its argument.
inline size_t draw_weighted(std::span<double> weights, double share) {
  for (size_t i = 1; i < weights.size(); ++i) weights[i] += weights[i - 1];
  size_t passed = 0;
  for (double sum : weights.first(weights.size() - 1)) passed += sum <= share * weights.back();
  return passed;
}

inline size_t draw_from_logs(std::span<double> logs, double share) {
  const double most = std::ranges::max(logs);
  for (double& log : logs) log = std::exp(log - most);
  return draw_weighted(logs, share);
}

}  // namespace steepest
