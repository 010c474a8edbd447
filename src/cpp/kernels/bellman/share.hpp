// Finds the rows of a user's matrices that are equal, bit for bit.
#pragma once

#include <optional>

#include "kernels/bellman/source.hpp"

namespace steepest::bellman {

struct Sharing {
  Array<int32_t> distinct;  // a row of the sources for each kind
  Array<int32_t> kinds;     // of each of the given rows
};

// Returns nothing unless sharing halves the work, and gives up early if a sample shows it will not.
std::optional<Sharing> share_rows(const Sources& sources, Integers rows, size_t n_rows);

}  // namespace steepest::bellman
