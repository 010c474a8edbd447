// The inverse of an order of the states.
#pragma once

#include <stdexcept>

#include "core/pool.hpp"
#include "kernels/bellman/model.hpp"

namespace steepest::graph {

// Throws std::invalid_argument unless the order is a permutation.
inline Array<int32_t> places_in(span<const int32_t> order) {
  const auto require = [](bool holds) {
    if (!holds) throw std::invalid_argument("the order is not a permutation");
  };
  Array<int32_t> places(order.size());
  parallel_ranges(order.size(), bellman::kGrain, [&](Range own) {
    for (size_t i = own.begin; i < own.end; ++i) {
      require(static_cast<size_t>(order[i]) < order.size());
      // Two threads write the same place if a state is repeated.
      __atomic_store_n(&places[order[i]], int32_t(i), __ATOMIC_RELAXED);
    }
  });
  parallel_ranges(order.size(), bellman::kGrain, [&](Range own) {
    for (size_t i = own.begin; i < own.end; ++i) require(size_t(places[order[i]]) == i);
  });
  return places;
}

}  // namespace steepest::graph
