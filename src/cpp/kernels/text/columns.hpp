// Chooses the terms that get a column of a matrix, and their order.
#pragma once

#include "core/array.hpp"

namespace steepest::text {

struct ChosenColumns {
  Array<int64_t> kept;     // the term of each column
  Array<int32_t> columns;  // the column of each term, or -1
};

// Leaves out the terms whose key is zero, and orders the others by key, and then by place.
ChosenColumns choose_columns(span<const uint8_t> keys);

}  // namespace steepest::text
