// A numbering of the states that keeps neighbours close.
#pragma once

#include "kernels/bellman/model.hpp"

namespace steepest::graph {

// Empty if more than `widest` states ever wait in the queue.
Array<int32_t> search_forward(const bellman::Model& model, size_t widest);

struct Permuted {
  Array<int64_t> first_pair;
  Array<int64_t> first_entry;
  Array<int32_t> successors;
  Array<double> probabilities;
  Array<double> rewards;
  Array<int32_t> rows;  // empty unless they are shared
};

// Throws std::invalid_argument unless the order is a permutation.
Permuted permute_states(const bellman::Model& model, const int32_t* order);

// One more state, which is terminal, stands for all that are not inside.
Permuted keep_states(const bellman::Model& model, const bool* inside);

}  // namespace steepest::graph
