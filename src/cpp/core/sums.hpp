// Brings the threads' sums together, in an order that does not depend on timing.
#pragma once

#include <algorithm>

#include "core/array.hpp"

namespace steepest {

inline void add_up(const std::vector<Array<double>>& parts, double* total) {
  std::ranges::copy(parts[0], total);
  for (const Array<double>& part : span(parts).subspan(1)) {
    for (size_t i = 0; i < part.size(); ++i) total[i] += part[i];
  }
}

}  // namespace steepest
