#include "kernels/logistic/products.hpp"

#include <stdexcept>

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "core/subnormals.hpp"
#include "kernels/logistic/block.hpp"

namespace steepest::logistic {
namespace {

constexpr size_t kGrain = 1 << 17;       // multiplications worth a thread
constexpr size_t kMergeGrain = 1 << 15;  // additions worth a thread
constexpr size_t kBlockBytes = 1 << 17;  // a share of the second-level cache
constexpr size_t kCheckWork = 1 << 24;   // multiplications between checkpoints

size_t round_up(size_t size, size_t step) { return (size + step - 1) / step * step; }

template <class From, class To>
void copy_rows(const From* from, size_t from_step, To* to, size_t to_step, size_t rows,
               size_t size) {
  for (size_t k = 0; k < rows; ++k) std::copy_n(from + k * from_step, size, to + k * to_step);
}

// Any further rows of `to` repeat the last, so that they are as near to the means as the others.
template <class Value>
void copy_padded(const Strided<Value>& matrix, Range rows, const MatrixView<Value>& to) {
  const auto n_columns = static_cast<ptrdiff_t>(matrix.columns);
  for (size_t i = 0; i < to.rows; ++i) {
    const auto row = static_cast<ptrdiff_t>(std::min(rows.begin + i, rows.end - 1));
    const Value* from = matrix.data + row * matrix.row_step;
    for (ptrdiff_t j = 0; j < n_columns; ++j) to.row(i)[j] = from[j * matrix.column_step];
  }
}

// fetch(rows, spare) returns the rows as a Block, either where they lie or in `spare`.
template <class T, class Value, class Fetch>
void run(size_t n_rows, size_t n_columns, size_t width, const Pass& pass, const Fetch& fetch) {
  const size_t n_classes = pass.n_classes, size = n_classes * width;
  const size_t step =
      std::clamp(kBlockBytes / sizeof(Value) / width / kRowStep * kRowStep, 4 * kRowStep, kMaxRows);
  const size_t n_blocks = round_up(n_rows, step) / step;
  const size_t n_parts = std::min(count_parts(n_rows * size, kGrain), n_blocks);
  const size_t period = std::clamp<size_t>(kCheckWork / (step * size), 1, 64) * step;
  Array<T> vectors(pass.vectors ? size : 0, 0);
  if (pass.vectors) copy_rows(pass.vectors, n_columns, vectors.data(), width, n_classes, n_columns);

  // Each part's sums, and then its totals.
  std::vector<Array<double>> results(n_parts);
  parallel_for(n_parts, [&](size_t part) {
    const auto [first, last] = even_part(n_blocks, part, n_parts);
    const size_t end = std::min(last * step, n_rows);
    Array<Value> spare;
    Array<T> by_row(n_classes * kMaxRows), sums(pass.sums ? size : 0, 0);
    Array<double>& result = results[part];
    result.assign(sums.size() + n_classes, 0);
    const auto run_block = [&](size_t i) {
      const size_t n_used = std::min(step, end - i);
      const Block<Value> block = fetch(Range{i, i + n_used}, spare);
      const MatrixView<T> scores{by_row.data(), n_classes, kMaxRows};
      if (pass.vectors) STEEPEST_DISPATCH(gather, block, scores, vectors.data());
      if (pass.scores)
        copy_rows(by_row.data(), kMaxRows, pass.scores + i, n_rows, n_classes, n_used);
      if (pass.factors)
        copy_rows(pass.factors + i, n_rows, by_row.data(), kMaxRows, n_classes, n_used);
      if (pass.offsets) {
        const Curvature curvature{pass.offsets, pass.probabilities + i, n_rows, pass.weights + i,
                                  &result[size]};
        STEEPEST_DISPATCH(apply_loss_hessian, scores, n_used, curvature);
      }
      if (!pass.sums) return;
      for (size_t k = 0; k < n_classes; ++k) {
        std::fill(scores.row(k) + n_used, scores.row(k) + block.rows.rows, 0);
      }
      STEEPEST_DISPATCH(scatter, block, scores, sums.data(), spare.empty() ? step : 0);
    };
    for (size_t begin = first * step; begin < end; begin += period) {
      checkpoint();
      const FlushSubnormals flush;
      for (size_t i = begin; i < std::min(begin + period, end); i += step) run_block(i);
      for (size_t s = 0; s < sums.size(); ++s) result[s] += std::exchange(sums[s], 0);
    }
  });
  if (!pass.sums) return;
  parallel_ranges(size + n_classes, kMergeGrain / n_parts, [&](Range own) {
    for (size_t part = 1; part < n_parts; ++part) {
      for (size_t s = own.begin; s < own.end; ++s) results[0][s] += results[part][s];
    }
  });
  copy_rows(results[0].data(), width, pass.sums, n_columns, n_classes, n_columns);
  if (pass.totals) std::copy_n(&results[0][size], n_classes, pass.totals);
}

}  // namespace

template <class Value>
void run_centred(const Strided<Value>& matrix, const double* means, const Pass& pass) {
  const size_t width = round_up(matrix.columns, 64 / sizeof(double));
  Array<double> padded_means(width, 0.0);
  std::copy_n(means, matrix.columns, padded_means.begin());
  const bool has_no_gaps =
      matrix.column_step == 1 && matrix.row_step == static_cast<ptrdiff_t>(matrix.columns);
  run<double, Value>(matrix.rows, matrix.columns, width, pass,
                     [&](Range rows, Array<Value>& spare) {
                       const size_t count = round_up(rows.end - rows.begin, kRowStep);
                       // In place, a row is padded by the entries that follow it, which meet only
                       // zeros.
                       const size_t reach = (rows.begin + count - 1) * matrix.columns + width;
                       MatrixView<const Value> view{nullptr, count, width};
                       if (has_no_gaps && reach <= matrix.rows * matrix.columns) {
                         view.data = matrix.data + rows.begin * matrix.columns;
                         view.stride = matrix.columns;
                       } else {
                         if (spare.size() < count * width) spare.assign(count * width, 0);
                         copy_padded(matrix, rows, {spare.data(), count, width});
                         view.data = spare.data();
                       }
                       return Block<Value>{view, padded_means.data(), pass.squared};
                     });
}

template <class T>
void run_padded(MatrixView<const T> matrix, size_t n_rows, const Pass& pass) {
  if (matrix.rows < round_up(n_rows, kRowStep) || matrix.columns * sizeof(T) % 64 != 0) {
    throw std::invalid_argument("the matrix is not padded");
  }
  run<T, T>(n_rows, matrix.columns, matrix.columns, pass, [&](Range rows, Array<T>&) {
    return Block<T>{matrix.some_rows(rows.begin, round_up(rows.end, kRowStep))};
  });
}

template void run_centred(const Strided<float>&, const double*, const Pass&);
template void run_centred(const Strided<double>&, const double*, const Pass&);
template void run_padded(MatrixView<const float>, size_t, const Pass&);

}  // namespace steepest::logistic
