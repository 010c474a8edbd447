// Single passes over a caller's CSR matrix, where packing would cost more than it saves.
#pragma once

#include <atomic>
#include <utility>

#include "core/isa.hpp"
#include "kernels/sparse/batches.hpp"
#include "linalg/csr.hpp"
#include "linalg/matrix.hpp"

namespace steepest::sparse {

// From best to worst.
enum class Indices { distinct, repeated, out_of_range };

// Finds a column that a row has twice, among columns that are in range.
class RepeatFinder {
 public:
  RepeatFinder(size_t n_columns, size_t n_entries)
      : n_columns_(n_columns), uses_stamps_(n_columns <= kStampsPerEntry * n_entries) {}

  template <class Index>
  bool has_repeat(span<const Index> row) {
    return uses_stamps_ ? by_stamps(row) : by_bits(row);
  }

 private:
  static constexpr size_t kStampsPerEntry = 4;

  // Each column keeps the number of the last row that had it, so nothing needs clearing.
  template <class Index>
  bool by_stamps(span<const Index> row) {
    stamps_.resize(n_columns_);
    uint32_t* const stamps = stamps_.data();
    const uint32_t stamp = ++n_rows_;
    bool repeated = false;
    for (Index column : row) repeated |= std::exchange(stamps[column], stamp) == stamp;
    return repeated;
  }

  // Slower, but small beside a matrix that has few entries for its width.
  template <class Index>
  bool by_bits(span<const Index> row) {
    seen_.resize(n_columns_);
    bool repeated = false;
    for (Index column : row) {
      repeated |= seen_[column];
      seen_[column] = true;
    }
    for (Index column : row) seen_[column] = false;
    return repeated;
  }

  size_t n_columns_;
  bool uses_stamps_;
  uint32_t n_rows_ = 0;
  std::vector<uint32_t> stamps_;
  std::vector<bool> seen_;
};

template <class Index>
Indices inspect_row(span<const Index> row, size_t n_columns, RepeatFinder& finder) {
  if (row.empty()) return Indices::distinct;
  int falls = 0;
  for (size_t k = 1; k < row.size(); ++k) falls |= row[k] <= row[k - 1];
  const auto outside = [&](Index column) { return static_cast<size_t>(column) >= n_columns; };
  if (falls == 0) {
    return outside(row.front()) || outside(row.back()) ? Indices::out_of_range : Indices::distinct;
  }
  if (std::ranges::any_of(row, outside)) return Indices::out_of_range;
  return finder.has_repeat(row) ? Indices::repeated : Indices::distinct;
}

template <class Index>
Indices inspect_indices(span<const int64_t> starts, span<const Index> columns, size_t n_columns) {
  linalg::check_starts(starts, columns.size());
  std::atomic<bool> repeated{false}, out_of_range{false};
  linalg::for_row_parts(starts, [&](Range rows) {
    RepeatFinder finder(n_columns, starts[rows.end] - starts[rows.begin]);
    Indices worst = Indices::distinct;
    for (size_t i = rows.begin; i < rows.end; ++i) {
      const auto row = columns.subspan(starts[i], starts[i + 1] - starts[i]);
      worst = std::max(worst, inspect_row(row, n_columns, finder));
    }
    if (worst == Indices::repeated) repeated = true;
    if (worst == Indices::out_of_range) out_of_range = true;
  });
  return out_of_range ? Indices::out_of_range : repeated ? Indices::repeated : Indices::distinct;
}

// scores = A weights', with one row of weights for each column of scores.
template <class Index, class Value, class Weight>
void score_rows(const linalg::Csr<Index, const Value>& csr, MatrixView<const Weight> weights,
                double* scores) {
  linalg::check(csr);
  linalg::for_row_parts(csr.starts, [&](Range rows) {
    for (size_t c = 0; c < weights.rows; ++c) {
      const Weight* vector = weights.row(c);
      for (size_t i = rows.begin; i < rows.end; ++i) {
        double sum = 0;
        for (int64_t k = csr.starts[i]; k < csr.starts[i + 1]; ++k) {
          const auto column = static_cast<size_t>(csr.columns[k]);
          if (column >= weights.columns) throw std::invalid_argument("a column has no weight");
          sum += static_cast<double>(csr.values[k]) * vector[column];
        }
        scores[i * weights.rows + c] = sum;
        if (i % 4096 == 0) checkpoint();
      }
    }
  });
}

// scores = A weights, with a row of two or more weights for each column of A. The bits are those
// of score_rows.
template <class Index, class Value, class Weight>
void score_rows_by_term(const linalg::Csr<Index, const Value>& csr,
                        MatrixView<const Weight> weights, MatrixView<double> scores) {
  linalg::check(csr);
  if (weights.rows > INT32_MAX)
    throw std::invalid_argument("a matrix has at most 2^31 - 1 columns");
  const auto length = [&](size_t i) -> size_t { return csr.starts[i + 1] - csr.starts[i]; };
  const auto copy_row = [&](size_t i, uint32_t* terms, double* values) {
    const size_t size = length(i);
    const Index* columns = csr.columns.data() + csr.starts[i];
    using Unsigned = std::make_unsigned_t<Index>;
    const auto limit = static_cast<Unsigned>(weights.rows);
    Unsigned n_outside = 0;
    for (size_t k = 0; k < size; ++k) {
      n_outside += static_cast<Unsigned>(columns[k]) >= limit;
      terms[k] = static_cast<uint32_t>(columns[k]);
    }
    if (n_outside != 0) throw std::invalid_argument("a column has no weight");
    std::copy_n(csr.values.data() + csr.starts[i], size, values);
    return size;
  };
  const size_t n_parts = count_parts(csr.columns.size() * weights.columns, kWideGrain);
  parallel_for(n_parts, [&](size_t part) {
    const Range own =
        balanced_part(scores.rows, part, n_parts, [&](size_t i) { return csr.starts[i]; });
    for_passes(weights.columns, [&](size_t begin, size_t end) {
      for_batches(own, length, copy_row, [&](Batch batch, Range rows) {
        STEEPEST_DISPATCH(gather_batch, batch, weights.some_columns(begin, end),
                          scores.some_rows(rows.begin, rows.end).some_columns(begin, end));
      });
    });
  });
}

}  // namespace steepest::sparse
