// The inverse of an order of the states.
#pragma once

#include <stdexcept>

#include "core/array.hpp"

namespace steepest::graph {

// Throws std::invalid_argument unless the order is a permutation.
inline Array<int32_t> places_in(span<const int32_t> order) {
  Array<int32_t> places(order.size(), -1);
  for (size_t i = 0; i < order.size(); ++i) {
    if (static_cast<size_t>(order[i]) >= order.size() || places[order[i]] >= 0)
      throw std::invalid_argument("the order is not a permutation");
    places[order[i]] = i;
  }
  return places;
}

}  // namespace steepest::graph
