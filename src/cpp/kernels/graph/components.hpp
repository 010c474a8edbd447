// Strongly connected components, and their values one after another.
#pragma once

#include "kernels/bellman/model.hpp"

namespace steepest::graph {

// Each component comes after all that it leads to.
struct Components {
  Array<int32_t> order;
  Array<int64_t> starts;  // with one more element than there are components
};

// Both arrays are empty if a component has more than `limit` states. `usable` may be null.
Components strong_components(const bellman::Model& model, const bool* usable, size_t limit);

// Writes the optimal values of the components, given those of the states that they lead to.
void solve_components(const bellman::Model& model, double* values, const int32_t* order,
                      span<const int64_t> starts);

// Updates some states in place, one after another.
void sweep_in_order(const bellman::Model& model, double* values, span<const int32_t> order);

}  // namespace steepest::graph
