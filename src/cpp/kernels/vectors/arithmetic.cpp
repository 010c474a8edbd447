#include "kernels/vectors/arithmetic.hpp"

#include <atomic>
#include <cmath>
#include <numeric>

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "core/sums.hpp"
#include "kernels/vectors/scans.hpp"

namespace steepest::vectors {
namespace {

constexpr size_t kGrain = 1 << 14;      // entries worth a thread
constexpr size_t kScanGrain = 1 << 16;  // the same, where they are only read
constexpr size_t kLogGrain = 1 << 10;   // and where each takes a logarithm
// Short rows are taken a column at a time, in blocks that stay in the first cache.
constexpr size_t kBlockEntries = 1 << 10, kLeastBlockRows = 16, kLongRow = 16;

// Calls line(j, rows) on each column of each block of some rows.
template <class Line>
void by_blocks(Range rows, size_t n_columns, size_t height, const Line& line) {
  for (size_t first = rows.begin; first < rows.end; first += height) {
    for (size_t j = 0; j < n_columns; ++j)
      line(j, Range{first, std::min(first + height, rows.end)});
  }
}

size_t block_height(Shape shape, bool is_by_columns) {
  if (is_by_columns || shape.columns <= 1) return kBlockEntries;
  return std::max(kBlockEntries / shape.columns, kLeastBlockRows);
}

// result = formula(operands...). The inner loop runs down a column.
template <class Formula, class... Operands>
void fill_columns(Shape shape, const Formula& formula, Grid<double> result, Operands... operands) {
  const size_t height = block_height(shape, result.row_step == 1);
  const auto fill = [&](Range rows, Range columns) {
    by_blocks(rows, columns.end - columns.begin, height, [=](size_t offset, Range block) {
      const size_t j = columns.begin + offset;
      for (size_t i = block.begin; i < block.end; ++i) {
        *result.at(i, j) = formula(*operands.at(i, j)...);
      }
    });
  };
  const size_t n_parts = count_parts(shape.rows * shape.columns, kGrain);
  parallel_for(n_parts, [&](size_t part) {
    if (shape.rows >= shape.columns) {
      return fill(even_part(shape.rows, part, n_parts), {0, shape.columns});
    }
    fill({0, shape.rows}, even_part(shape.columns, part, n_parts));
  });
}

template <class Formula, class... Operands>
void fill(Shape shape, const Formula& formula, Grid<double> result, Operands... operands) {
  if (shape.columns >= kLongRow && result.column_step == 1) {
    return fill_columns({shape.columns, shape.rows}, formula, result.transposed(),
                        operands.transposed()...);
  }
  fill_columns(shape, formula, result, operands...);
}

double dot(Operand a, Operand b, size_t j, Range rows) {
  constexpr size_t kSums = 4;  // independent sums hide the latency of an addition
  double sums[kSums] = {};
  size_t i = rows.begin;
  for (; i + kSums <= rows.end; i += kSums) {
    for (size_t s = 0; s < kSums; ++s) sums[s] += *a.at(i + s, j) * *b.at(i + s, j);
  }
  for (; i < rows.end; ++i) sums[0] += *a.at(i, j) * *b.at(i, j);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// a log(a / b) - a + b
double divergence(double a, double b) { return a == 0 ? b : a * std::log(a / b) - a + b; }

}  // namespace

void multiply(Shape shape, Operand a, Operand b, Grid<double> result) {
  fill(shape, [](double x, double y) { return x * y; }, result, a, b);
}

void combine(Shape shape, Operand a, Operand b, Operand c, Operand d, Grid<double> result) {
  const auto formula = [](double w, double x, double y, double z) { return w * x + y * z; };
  fill(shape, formula, result, a, b, c, d);
}

void column_dots(Shape shape, Operand a, Operand b, double* sums) {
  const size_t n_parts =
      count_parts(shape.rows * shape.columns, kGrain + kLeastBlockRows * shape.columns);
  const size_t height = block_height(shape, a.row_step == 1);
  std::vector<Array<double>> parts(n_parts);
  parallel_for(n_parts, [&](size_t part) {
    parts[part].assign(shape.columns, 0.0);
    by_blocks(even_part(shape.rows, part, n_parts), shape.columns, height,
              [&](size_t j, Range rows) { parts[part][j] += dot(a, b, j, rows); });
  });
  add_up(parts, sums);
}

double absolute_sum(span<const double> values) {
  std::vector<double> parts(count_parts(values.size(), kScanGrain));
  parallel_for(parts.size(), [&](size_t part) {
    const Range own = even_part(values.size(), part, parts.size());
    parts[part] =
        STEEPEST_DISPATCH(absolute_sum_of_run, values.data() + own.begin, own.end - own.begin);
  });
  return std::accumulate(parts.begin(), parts.end(), 0.0);
}

void log_loss_terms(span<const double> scores, const double* targets, double* losses,
                    double* derivatives) {
  parallel_ranges(scores.size(), kLogGrain, [&](Range own) {
    for (size_t k = own.begin; k < own.end; ++k) {
      const double margin = targets[k] * scores[k], odds = std::exp(-std::abs(margin));
      losses[k] = std::log1p(odds) - std::min(margin, 0.0);
      derivatives[k] = -targets[k] * ((margin < 0 ? 1 : odds) / (1 + odds));
    }
  });
}

void log_loss_gaps(span<const double> scores, const double* duals, const double* targets,
                   double* gaps) {
  parallel_ranges(scores.size(), kLogGrain, [&](Range own) {
    for (size_t k = own.begin; k < own.end; ++k) {
      const double margin = targets[k] * scores[k], odds = std::exp(-std::abs(margin));
      const double wrong = (margin < 0 ? 1 : odds) / (1 + odds);
      const double right = (margin < 0 ? odds : 1) / (1 + odds);
      const double dual_wrong = std::clamp(-targets[k] * duals[k], 0.0, 1.0);
      const double dual_right = std::max(right + (wrong - dual_wrong), 0.0);
      gaps[k] = divergence(dual_wrong, wrong) + divergence(dual_right, right);
    }
  });
}

template <class T>
bool all_finite(span<const T> values) {
  std::atomic<bool> is_finite{true};
  parallel_ranges(values.size(), kScanGrain, [&](Range own) {
    const T* run = values.data() + own.begin;
    if (!STEEPEST_DISPATCH(is_finite_run, run, own.end - own.begin)) is_finite = false;
  });
  return is_finite;
}

template bool all_finite(span<const float>);
template bool all_finite(span<const double>);

}  // namespace steepest::vectors
