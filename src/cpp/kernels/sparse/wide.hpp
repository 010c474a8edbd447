// Products with blocks of many vectors, which read and write the caller's arrays in place.
#pragma once

#include "kernels/sparse/matrix.hpp"
#include "linalg/matrix.hpp"

namespace steepest::sparse {

// result = A vectors. Threads take rows.
void multiply_wide(const PackedMatrix& matrix, MatrixView<const double> vectors,
                   MatrixView<double> result);

// Whether a product with the transpose is too large for each thread to sum into its own table.
bool wide_needs_shards(const PackedMatrix& matrix, size_t n_vectors);

// result = A' vectors, or the same with each entry of A squared, where it needs no shards.
void multiply_wide_transposed(const PackedMatrix& matrix, MatrixView<const double> vectors,
                              bool squared, MatrixView<double> result);

}  // namespace steepest::sparse
