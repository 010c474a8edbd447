// The kernels as C functions on a caller's plain arrays. steepest.h describes each.
#pragma once

#define STEEPEST_TABLE_ONLY
#include "../python/steepest/include/steepest.h"

namespace steepest::exported {

extern const steepest_table table;

}  // namespace steepest::exported
