#include "kernels/squares/gram.hpp"

#include <numeric>

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "linalg/product.hpp"

namespace steepest::squares {
namespace {

// The dense lines that are multiplied at a time.
constexpr size_t kBlockRows = 96;
// The multiplications that are worth a thread, and a check for Ctrl-C.
constexpr size_t kGrain = 1 << 22;
// The columns of the triangle in one product: the widest vector of doubles.
constexpr size_t kLine = 8;

// A line of a sparse matrix is multiplied as a dense one if it fills one place in this many, and
// the Gram matrix has no larger side than this, so that a second one costs little.
constexpr size_t kDenseLine = 4, kMostDenseSide = 1024;

size_t whole_lines(size_t size) { return (size + kLine - 1) / kLine * kLine; }

// With an odd number of cache lines in each row, a column of a block does not evict itself.
size_t stride_for(size_t width) { return width | kLine; }

// Adds the upper triangle of block' block to the first `n_rows` rows of `sums`.
void add_triangle(const MatrixView<double>& block, size_t n_rows, double* sums) {
  for (size_t j = 0; j < block.columns; j += kLine) {
    const linalg::Product<double> product{.a = block.data,
                                          .a_rows = {1},
                                          .a_depth = {block.stride},
                                          .b = block.some_columns(j, j + kLine),
                                          .c = sums + j,
                                          .c_rows = {block.stride},
                                          .n_rows = std::min(j + kLine, n_rows),
                                          .adds = true};
    STEEPEST_DISPATCH(linalg::multiply, product);
  }
}

// The entries of a sparse matrix, by its rows or by its columns.
struct Lines {
  Array<int64_t> starts;
  Array<uint32_t> places;
  Array<double> values;
};

template <class Index, class Value>
Lines weighted_lines(const linalg::Csr<Index, const Value>& X, size_t n_columns,
                     const double* roots, bool by_column) {
  Lines lines{{}, Array<uint32_t>(X.values.size()), Array<double>(X.values.size())};
  lines.starts.assign(by_column ? n_columns + 2 : 0, 0);
  for (const Index column : X.columns) {
    if (static_cast<size_t>(column) >= n_columns) {
      throw std::invalid_argument("a column is out of range");
    }
    if (by_column) ++lines.starts[column + size_t{2}];
  }
  // Each start is one place late, and moves to its column's end as the column fills.
  std::partial_sum(lines.starts.begin(), lines.starts.end(), lines.starts.begin());
  for (size_t i = 0; i + 1 < X.starts.size(); ++i) {
    for (int64_t e = X.starts[i]; e < X.starts[i + 1]; ++e) {
      const size_t column = X.columns[e];
      const int64_t place = by_column ? lines.starts[column + 1]++ : e;
      lines.places[place] = static_cast<uint32_t>(by_column ? i : column);
      lines.values[place] = roots[i] * X.values[e];
    }
  }
  if (!by_column) lines.starts.assign(X.starts.begin(), X.starts.end());
  return lines;
}

bool is_dense(int64_t n_entries, size_t side) {
  return side <= kMostDenseSide && static_cast<size_t>(n_entries) * kDenseLine > side;
}

// Adds the products within the dense lines to the upper triangle.
void add_dense_lines(const Lines& lines, MatrixView<double> gram) {
  const size_t side = gram.rows, width = whole_lines(side), stride = stride_for(width);
  if (side > kMostDenseSide) return;
  Array<double> sums(side * stride, 0.0), buffer(kBlockRows * stride);
  MatrixView<double> block{buffer.data(), 0, width, stride};
  for (size_t line = 0; line + 1 < lines.starts.size(); ++line) {
    const int64_t begin = lines.starts[line], end = lines.starts[line + 1];
    if (!is_dense(end - begin, side)) continue;
    double* row = block.row(block.rows++);
    std::fill_n(row, width, 0.0);
    for (int64_t e = begin; e < end; ++e) row[lines.places[e]] = lines.values[e];
    if (block.rows == kBlockRows) {
      add_triangle(block, side, sums.data());
      block.rows = 0;
      checkpoint();
    }
  }
  add_triangle(block, side, sums.data());
  for (size_t i = 0; i < side; ++i) {
    for (size_t j = i; j < side; ++j) gram.row(i)[j] += sums[i * stride + j];
  }
}

// Adds each pair of a sparse line's entries once, in the row of the earlier one. Only those rows
// are written whose number leaves `part` as its remainder, so no two threads write one.
void add_pairs(const Lines& lines, uint32_t part, uint32_t n_parts, MatrixView<double> gram) {
  const uint32_t* places = lines.places.data();
  const double* values = lines.values.data();
  size_t work = 0;
  for (size_t line = 0; line + 1 < lines.starts.size(); ++line) {
    const int64_t end = lines.starts[line + 1];
    if (is_dense(end - lines.starts[line], gram.rows)) continue;
    for (int64_t first = lines.starts[line]; first < end; ++first) {
      if (n_parts > 1 && places[first] % n_parts != part) continue;
      double* row = gram.row(places[first]);
      const double value = values[first];
      for (int64_t e = first; e < end; ++e) row[places[e]] += value * values[e];
      work += end - first;
      if (work > kGrain) {
        work = 0;
        checkpoint();
      }
    }
  }
}

// Replaces each element off the diagonal, and its mirror image, with their sum.
void add_mirror_image(MatrixView<double> gram) {
  constexpr size_t kTile = 32;
  for (size_t top = 0; top < gram.rows; top += kTile) {
    for (size_t j = top; j < gram.rows; ++j) {
      for (size_t i = top; i < std::min(top + kTile, j); ++i) {
        gram.row(i)[j] += gram.row(j)[i];
        gram.row(j)[i] = gram.row(i)[j];
      }
    }
    checkpoint();
  }
}

}  // namespace

template <class Index, class Value>
void sparse_gram(const linalg::Csr<Index, const Value>& X, size_t n_columns, const double* roots,
                 bool of_rows, MatrixView<double> gram) {
  linalg::check(X);
  const Lines lines = weighted_lines(X, n_columns, roots, of_rows);
  std::fill_n(gram.data, gram.rows * gram.columns, 0.0);
  const auto n_parts = static_cast<uint32_t>(count_parts(X.values.size(), linalg::kCsrGrain));
  parallel_for(n_parts,
               [&](size_t part) { add_pairs(lines, static_cast<uint32_t>(part), n_parts, gram); });
  add_dense_lines(lines, gram);
  add_mirror_image(gram);
}

#define STEEPEST_INSTANTIATE(T)                                                                \
  template void sparse_gram(const linalg::Csr<int32_t, const T>&, size_t, const double*, bool, \
                            MatrixView<double>);                                               \
  template void sparse_gram(const linalg::Csr<int64_t, const T>&, size_t, const double*, bool, \
                            MatrixView<double>);
STEEPEST_INSTANTIATE(float)
STEEPEST_INSTANTIATE(double)

}  // namespace steepest::squares
