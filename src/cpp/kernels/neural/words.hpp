// The word ids of a batch, without their padding, and which of them are equal.
#pragma once

#include "core/array.hpp"

namespace steepest::neural {

// The different words are numbered as they first occur.
struct Words {
  Array<size_t> starts;            // of each sample's positions
  Array<int64_t> ids;              // at each position
  Array<size_t> kinds;             // the number of each position's word
  Array<size_t> firsts;            // each word's first position
  Array<size_t> positions;         // sorted by word
  Array<size_t> positions_before;  // each word's in that list, and at the end all of them

  size_t n_kinds() const { return firsts.size(); }

  span<const size_t> positions_of(size_t word) const {
    return {positions.data() + positions_before[word],
            positions.data() + positions_before[word + 1]};
  }

  // Finds all the rest from the ids. `slots` is room for a hash table.
  void number(Array<size_t>& slots);
};

}  // namespace steepest::neural
