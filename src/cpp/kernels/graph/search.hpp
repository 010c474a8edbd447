// Breadth-first search against the direction of the transitions.
#pragma once

#include "kernels/bellman/model.hpp"

namespace steepest::graph {

enum class Rule { any, all, cover };

struct Found {
  Array<int32_t> order;
  Array<int64_t> pairs;
  Array<int64_t> level_starts;
};

Found search_backward(const bellman::Model& model, const bool* usable, span<const int64_t> seeds,
                      double share, Rule rule);

}  // namespace steepest::graph
