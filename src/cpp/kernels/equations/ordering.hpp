// The order in which to eliminate the states of a chain.
#pragma once

#include "kernels/equations/chain.hpp"

namespace steepest::equations {

// The states in blocks. The last block is a separator: each of the others leads only to itself and
// to that one, so they can be eliminated side by side.
struct Ordering {
  Array<int32_t> states;
  Array<int32_t> places;  // of each state
  std::vector<Range> blocks;
};

// Within a block, a state comes after its successors wherever no cycle prevents it.
Ordering flow_order(const Chain& chain);

}  // namespace steepest::equations
