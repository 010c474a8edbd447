// Reads the rows of a caller's dense matrix.
#pragma once

#include "linalg/strided.hpp"

namespace steepest::squares {

// Writes factor * (row i - means).
template <class Target, class T>
void read_row(const Strided<T>& X, size_t i, const double* means, double factor, double* to);

}  // namespace steepest::squares
