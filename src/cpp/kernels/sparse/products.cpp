#include "kernels/sparse/products.hpp"

#include "core/sums.hpp"
#include "kernels/sparse/narrow.hpp"
#include "kernels/sparse/wide.hpp"

namespace steepest::sparse {
namespace {

constexpr size_t kWeighingGrain = 1 << 14;  // numbers worth a thread

bool needs_shards(const PackedMatrix& matrix, size_t n_vectors) {
  if (n_vectors > kMostNarrow) return wide_needs_shards(matrix, n_vectors);
  return n_vectors > 0 && narrow_needs_shards(matrix, n_vectors);
}

// products = weights * (products - offsets), and totals = their column sums.
void weigh(MatrixView<double> products, MatrixView<const double> weights, const double* offsets,
           double* totals) {
  const size_t n_parts = count_parts(products.rows * products.columns, kWeighingGrain);
  std::vector<Array<double>> sums(n_parts);
  parallel_for(n_parts, [&](size_t part) {
    sums[part].assign(products.columns, 0.0);
    const auto [begin, end] = even_part(products.rows, part, n_parts);
    for (size_t i = begin; i < end; ++i) {
      double* row = products.row(i);
      for (size_t c = 0; c < products.columns; ++c) {
        row[c] = weights.row(i)[c] * (row[c] - offsets[c]);
        sums[part][c] += row[c];
      }
    }
  });
  add_up(sums, totals);
}

}  // namespace

void multiply(const PackedMatrix& matrix, MatrixView<const double> vectors,
              MatrixView<double> result) {
  if (vectors.columns > kMostNarrow) return multiply_wide(matrix, vectors, result);
  run_narrow(matrix, {.kind = Sweep::gather,
                      .n_vectors = vectors.columns,
                      .column_input = vectors.data,
                      .row_output = result.data});
}

void multiply_transposed(const PackedMatrix& matrix, MatrixView<const double> vectors, bool squared,
                         MatrixView<double> result) {
  if (needs_shards(matrix, vectors.columns)) {
    return matrix.shards().multiply_transposed(vectors, squared, result);
  }
  if (vectors.columns > kMostNarrow) {
    return multiply_wide_transposed(matrix, vectors, squared, result);
  }
  run_narrow(matrix, {.kind = squared ? Sweep::scatter_squares : Sweep::scatter,
                      .n_vectors = vectors.columns,
                      .column_output = result.data,
                      .row_input = vectors.data});
}

void row_squares(const PackedMatrix& matrix, double* result) {
  run_narrow(matrix, {.kind = Sweep::gather_squares, .n_vectors = 1, .row_output = result});
}

void multiply_gram(const PackedMatrix& matrix, MatrixView<const double> vectors,
                   MatrixView<const double> weights, const double* offsets,
                   MatrixView<double> result, double* totals) {
  // With many vectors, two passes are quicker than one, in which two tables would share the cache.
  if (vectors.columns > kMostNarrow || needs_shards(matrix, vectors.columns)) {
    Array<double> storage(weights.rows * weights.columns);
    const MatrixView<double> residuals{storage.data(), weights.rows, weights.columns};
    multiply(matrix, vectors, residuals);
    weigh(residuals, weights, offsets, totals);
    return multiply_transposed(matrix, {storage.data(), weights.rows, weights.columns}, false,
                               result);
  }
  run_narrow(matrix, {.kind = Sweep::gram,
                      .n_vectors = vectors.columns,
                      .column_input = vectors.data,
                      .column_output = result.data,
                      .row_input = weights.data,
                      .offsets = offsets,
                      .totals = totals});
}

}  // namespace steepest::sparse
