// A matrix by columns. _backends/coordinate/reference.py defines what is done with it.
#pragma once

#include "kernels/coordinate/runs.hpp"
#include "linalg/csr.hpp"
#include "linalg/matrix.hpp"

namespace steepest::coordinate {

class Columns {
 public:
  // Copies a sparse matrix that has no duplicate entries.
  template <class Index, class Value>
  Columns(const linalg::Csr<Index, const Value>& csr, size_t n_columns);

  // Views a dense matrix, of which each row of `transposed` is a column, less its origin.
  template <class Value>
  Columns(MatrixView<const Value> transposed, const double* origins)
      : n_rows_(transposed.columns),
        n_columns_(transposed.rows),
        n_entries_(n_rows_ * n_columns_),
        single_(sizeof(Value) == sizeof(float)),
        values_(reinterpret_cast<const std::byte*>(transposed.data)),
        origins_(origins, origins + transposed.rows) {}

  // Views some columns of a sparse matrix, which must outlive it.
  Columns(const Columns& whole, span<const size_t> chosen);

  Columns(const Columns&) = delete;
  Columns(Columns&&) = default;

  size_t n_rows() const { return n_rows_; }
  size_t n_columns() const { return n_columns_; }
  bool is_dense() const { return rows_ == nullptr; }
  size_t n_entries() const { return n_entries_; }
  size_t size_of(size_t j) const { return is_dense() ? n_rows_ : ends_[j] - starts_[j]; }

  Column operator[](size_t j) const {
    const size_t bytes = single_ ? sizeof(float) : sizeof(double);
    if (is_dense()) {
      return {nullptr, values_ + j * n_rows_ * bytes, single_, n_rows_, origins_[j]};
    }
    return {rows_ + starts_[j], values_ + starts_[j] * bytes, single_, size_of(j)};
  }

  // Its time is that of the columns whose coefficients are not zero.
  void multiply(const double* coef, double* scores) const;
  void multiply(span<const size_t> support, const double* coef, double* scores) const;

  // Each row of `sums` is the product with a row of `factors`.
  void multiply_transposed(MatrixView<const double> factors, MatrixView<double> sums) const;

  // Each column's weighted sum of squares. Throws std::invalid_argument if one overflows.
  void squares(const double* weights, double* sums) const;

  // Each column's weighted sum of absolute values.
  void absolute_sums(const double* weights, double* sums) const;

 private:
  size_t n_rows_, n_columns_, n_entries_;
  bool single_;
  const std::byte* values_;
  std::vector<double> origins_;
  // Null for a dense matrix.
  const int32_t* rows_ = nullptr;
  const int64_t *starts_ = nullptr, *ends_ = nullptr;
  Array<int64_t> own_bounds_;
  Array<int32_t> own_rows_;
  Array<std::byte> own_values_;
};

}  // namespace steepest::coordinate
