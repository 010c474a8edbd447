// Products with a few vectors. These are copied into the order of the slots, where the terms in
// most use share cache lines and each term's values are aligned.
#pragma once

#include "kernels/sparse/matrix.hpp"
#include "kernels/sparse/sweep.hpp"

namespace steepest::sparse {

// Each array holds n_vectors doubles for each column or row, and is null if the kind has no use
// for it.
struct Operands {
  Sweep::Kind kind;
  size_t n_vectors;  // at most kMostNarrow
  const double* column_input = nullptr;
  double* column_output = nullptr;
  const double* row_input = nullptr;
  double* row_output = nullptr;
  const double* offsets = nullptr;
  double* totals = nullptr;
};

// Whether a product with the transpose has too many threads for each to sum into its own table.
bool narrow_needs_shards(const PackedMatrix& matrix, size_t n_vectors);

void run_narrow(const PackedMatrix& matrix, const Operands& operands);

}  // namespace steepest::sparse
