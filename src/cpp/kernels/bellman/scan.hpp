// The hot loops over one long row of a user's matrix.
#pragma once

#include "kernels/bellman/model.hpp"

namespace steepest::bellman {

template <class Target, class Real>
size_t count_nonzero(const Real* row, size_t width);

// Copies the `size` numbers that are not zero. Returns their sum, or NaN if one is negative or
// there are too few.
template <class Target, class Real>
double copy_nonzero(const Real* row, size_t width, size_t size, int32_t* successors,
                    double* probabilities);

// Copies a row as if none of it were zero. Returns its sum, or NaN unless all of it is positive.
template <class Target, class Real>
double copy_positive(const Real* row, size_t width, int32_t* successors, double* probabilities);

// Reads only whole words of eight bytes.
template <class Target>
uint64_t hash_bytes(const void* bytes, size_t size);

}  // namespace steepest::bellman
