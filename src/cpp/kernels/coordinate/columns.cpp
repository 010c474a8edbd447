#include "kernels/coordinate/columns.hpp"

#include <cmath>

#include "linalg/transpose.hpp"

namespace steepest::coordinate {

template <class Index, class Value>
Columns::Columns(const linalg::Csr<Index, const Value>& csr, size_t n_columns)
    : n_rows_(csr.starts.size() - 1),
      n_columns_(n_columns),
      n_entries_(csr.values.size()),
      single_(sizeof(Value) == sizeof(float)) {
  linalg::check(csr);
  if (n_rows_ > INT32_MAX) throw std::invalid_argument("X has more than 2,147,483,647 rows.");
  linalg::ColumnSort sort(csr.starts, csr.columns, n_columns);
  own_rows_.resize(n_entries_ + 1);  // never empty, as null rows mean a dense column
  own_values_.resize(n_entries_ * sizeof(Value));
  linalg::touch_pages(own_rows_);
  linalg::touch_pages(own_values_);
  values_ = own_values_.data();
  rows_ = own_rows_.data();
  int32_t* rows = own_rows_.data();
  auto* values = reinterpret_cast<Value*>(own_values_.data());
  const auto put = [=, from = csr.values.data()](size_t place, size_t row, size_t k) {
    rows[place] = static_cast<int32_t>(row);
    values[place] = from[k];
  };
  own_bounds_ = std::move(sort).run(put, [=](size_t place) __attribute__((always_inline)) {
    __builtin_prefetch(rows + place, 1);
    __builtin_prefetch(values + place, 1);
  });
  starts_ = own_bounds_.data();
  ends_ = starts_ + 1;
}

Columns::Columns(const Columns& whole, span<const size_t> chosen)
    : n_rows_(whole.n_rows_),
      n_columns_(chosen.size()),
      n_entries_(0),
      single_(whole.single_),
      values_(whole.values_),
      rows_(whole.rows_),
      own_bounds_(2 * chosen.size()) {
  if (whole.is_dense())
    throw std::invalid_argument("only a sparse matrix has views of its columns");
  for (size_t k = 0; k < n_columns_; ++k) {
    own_bounds_[k] = whole.starts_[chosen[k]];
    own_bounds_[n_columns_ + k] = whole.ends_[chosen[k]];
    n_entries_ += whole.size_of(chosen[k]);
  }
  starts_ = own_bounds_.data();
  ends_ = starts_ + n_columns_;
}

template Columns::Columns(const linalg::Csr<int32_t, const float>&, size_t);
template Columns::Columns(const linalg::Csr<int32_t, const double>&, size_t);
template Columns::Columns(const linalg::Csr<int64_t, const float>&, size_t);
template Columns::Columns(const linalg::Csr<int64_t, const double>&, size_t);

void Columns::multiply(const double* coef, double* scores) const {
  const auto support = collect<size_t>(n_columns_, [&](size_t j, auto& found) {
    if (coef[j] != 0) found.push_back(j);
  });
  multiply(support, coef, scores);
}

void Columns::multiply(span<const size_t> support, const double* coef, double* scores) const {
  if (is_dense() && is_tall(n_rows_)) {
    return sum_by_rows(
        support.size(), [&](size_t k) { return (*this)[support[k]]; },
        [&](size_t k) { return coef[support[k]]; }, {scores, n_rows_});
  }
  const auto add_column = [&](size_t k, span<double> table) {
    STEEPEST_DISPATCH(add, (*this)[support[k]], coef[support[k]], table.data());
  };
  sum_items(support.size(), [&](size_t k) { return size_of(support[k]); }, add_column,
            {scores, n_rows_});
}

void Columns::multiply_transposed(MatrixView<const double> factors, MatrixView<double> sums) const {
  for_each_item(
      n_columns_, [&](size_t j) { return size_of(j) * factors.rows; },
      [&](size_t j) {
        for (size_t k = 0; k < factors.rows; ++k) {
          sums.row(k)[j] = STEEPEST_DISPATCH(dot, (*this)[j], factors.row(k));
        }
      });
}

void Columns::squares(const double* weights, double* sums) const {
  for_each_item(
      n_columns_, [&](size_t j) { return size_of(j); },
      [&](size_t j) {
        sums[j] = STEEPEST_DISPATCH(moments, (*this)[j], weights).squares;
        if (!std::isfinite(sums[j])) {
          throw std::invalid_argument("X holds values whose squares overflow. Rescale X.");
        }
      });
}

void Columns::absolute_sums(const double* weights, double* sums) const {
  for_each_item(
      n_columns_, [&](size_t j) { return size_of(j); },
      [&](size_t j) { sums[j] = STEEPEST_DISPATCH(absolute_dot, (*this)[j], weights); });
}

}  // namespace steepest::coordinate
