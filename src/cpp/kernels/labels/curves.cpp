#include "kernels/labels/curves.hpp"

#include <cmath>

#include "core/pool.hpp"

namespace steepest::labels {
namespace {

// A block has about so many margins, and enough rows to outweigh its own sums.
constexpr size_t kBlockMargins = 1 << 12, kLeastBlockRows = 8;

// Calls add(rows, zeros) on blocks of rows, and totals what they add. The blocks do not depend on
// the number of threads, so neither does the result.
template <class Add>
void sum_blocks(const MatrixView<const double>& margins, span<double> sums, const Add& add) {
  const size_t step = std::max(kBlockMargins / margins.columns, kLeastBlockRows);
  std::vector<std::vector<double>> blocks((margins.rows + step - 1) / step);
  parallel_for(blocks.size(), [&](size_t block) {
    blocks[block].assign(sums.size(), 0.0);
    add(Range{block * step, std::min((block + 1) * step, margins.rows)}, blocks[block].data());
    checkpoint();
  });
  std::ranges::fill(sums, 0.0);
  for (const std::vector<double>& block : blocks) {
    for (size_t k = 0; k < sums.size(); ++k) sums[k] += block[k];
  }
}

}  // namespace

void logistic_curve_loss(const Evidence& evidence, const double* shifts, const double* slopes,
                         span<double> sums) {
  const size_t n_outputs = evidence.margins.columns;
  sum_blocks(evidence.margins, sums, [&](Range rows, double* own) {
    double *by_slopes = own + 1, *by_shifts = by_slopes + n_outputs;
    double loss = 0;
    for (size_t i = rows.begin; i < rows.end; ++i) {
      const double *margins = evidence.margins.row(i), *truth = evidence.truth.row(i);
      const double count = evidence.counts[i];
      for (size_t k = 0; k < n_outputs; ++k) {
        const double logit = slopes[k] * (margins[k] + shifts[k]);
        const double lesser_odds = std::exp(-std::abs(logit));
        const double chance = (logit > 0 ? 1 : lesser_odds) / (1 + lesser_odds);
        const double excess = count * (chance - truth[k]);
        loss += count * (std::max(logit, 0.0) + std::log1p(lesser_odds) - truth[k] * logit);
        by_slopes[k] += excess * logit;
        by_shifts[k] += excess * slopes[k];
      }
    }
    own[0] = loss;
  });
}

void softmax_curve_loss(const Evidence& evidence, const double* shifts, double slope, double bend,
                        span<double> sums) {
  const size_t n_outputs = evidence.margins.columns;
  sum_blocks(evidence.margins, sums, [&](Range rows, double* own) {
    std::vector<double> logits(n_outputs), odds(n_outputs);
    const auto slope_at = [&](double value) { return value > 0 ? slope * bend : slope; };
    double loss = 0, by_slope = 0, by_bend = 0;
    double* by_shifts = own + 3;
    for (size_t i = rows.begin; i < rows.end; ++i) {
      const double *margins = evidence.margins.row(i), *truth = evidence.truth.row(i);
      for (size_t k = 0; k < n_outputs; ++k) {
        const double shifted = margins[k] + shifts[k];
        logits[k] = shifted * slope_at(shifted);
      }
      const double highest = std::ranges::max(logits), count = evidence.counts[i];
      double total = 0;
      for (size_t k = 0; k < n_outputs; ++k) {
        odds[k] = std::exp(logits[k] - highest);
        total += odds[k];
      }
      loss += count * (highest + std::log(total));
      const double unit = count / total;
      for (size_t k = 0; k < n_outputs; ++k) {
        const double excess = unit * odds[k] - count * truth[k];
        loss -= count * truth[k] * logits[k];
        by_slope += excess * logits[k];
        by_bend += excess * std::max(logits[k], 0.0);
        by_shifts[k] += excess * slope_at(logits[k]);
      }
    }
    own[0] = loss;
    own[1] = by_slope;
    own[2] = by_bend;
  });
}

}  // namespace steepest::labels
