// Breadth-first search against the direction of the transitions.
#pragma once

#include "kernels/bellman/model.hpp"

namespace steepest::graph {

enum class Rule { any, all };

struct Found {
  Array<int32_t> order;
  Array<int64_t> pairs;
};

struct Levels {
  Array<int32_t> order;
  Array<int64_t> starts;
  size_t n_seeded;  // levels, which come first
};

Found search_backward(const bellman::Model& model, const bool* usable, span<const int64_t> seeds,
                      double share, Rule rule);

Levels search_by_levels(const bellman::Model& model, const bool* usable, span<const int64_t> seeds,
                        double share);

}  // namespace steepest::graph
