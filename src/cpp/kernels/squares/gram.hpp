// The Gram matrices of a sparse matrix. Every sum is in double.
#pragma once

#include "linalg/csr.hpp"
#include "linalg/matrix.hpp"

namespace steepest::squares {

// With B = roots * X, writes BB' if `of_rows`, and otherwise B'B. No row repeats a column.
template <class Index, class Value>
void sparse_gram(const linalg::Csr<Index, const Value>& X, size_t n_columns, const double* roots,
                 bool of_rows, MatrixView<double> gram);

}  // namespace steepest::squares
