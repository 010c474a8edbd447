#include "kernels/squares/residuals.hpp"

#include "core/isa.hpp"
#include "core/pool.hpp"

namespace steepest::squares {
namespace {

// The entries of X that are worth a thread, and a check for Ctrl-C.
constexpr size_t kGrain = 1 << 18;

}  // namespace

void residual_sums(const Strided<double>& X, MatrixView<const double> y, const double* weights,
                   MatrixView<const double> model, MatrixView<double> sums) {
  const size_t width = linalg::padded(model.rows), n_targets = y.columns;
  const size_t rows_per_check = std::max<size_t>(kGrain / (width * n_targets), 1);
  const auto n_columns = static_cast<ptrdiff_t>(X.columns);
  Array<double> coef(n_targets * width, 0.0);
  for (size_t j = 0; j < model.rows; ++j) {
    for (size_t k = 0; k < n_targets; ++k) coef[k * width + j] = model.row(j)[k];
  }
  std::vector<Array<double>> parts(count_parts(X.rows * width * n_targets, kGrain));
  parallel_for(parts.size(), [&](size_t part) {
    parts[part].assign(2 * n_targets * width, 0.0);
    Array<double> row(width, 0.0);
    row[X.columns] = 1;
    const Range range = even_part(X.rows, part, parts.size());
    for (size_t i = range.begin; i < range.end; ++i) {
      const double* from = X.row(i);
      for (ptrdiff_t j = 0; j < n_columns; ++j) row[j] = from[j * X.column_step];
      for (size_t k = 0; k < n_targets; ++k) {
        double* high = &parts[part][2 * k * width];
        const ResidualSums own{&coef[k * width], high, high + width, width};
        STEEPEST_DISPATCH(add_residual, row.data(), y.row(i)[k], weights[i], own);
      }
      if (i % rows_per_check == 0) checkpoint();
    }
  });
  for (size_t j = 0; j < model.rows; ++j) {
    for (size_t k = 0; k < n_targets; ++k) {
      Compensated<double> total;
      for (const Array<double>& part : parts) {
        total.add(part[2 * k * width + j], part[(2 * k + 1) * width + j]);
      }
      sums.row(j)[k] = total.high + total.low;
    }
  }
}

}  // namespace steepest::squares
