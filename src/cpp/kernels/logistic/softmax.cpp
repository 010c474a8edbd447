#include "kernels/logistic/softmax.hpp"

#include <cmath>

#include "core/pool.hpp"

namespace steepest::logistic {
namespace {

constexpr size_t kGrain = 1 << 12;  // scores worth a thread
constexpr size_t kCheckRows = 1 << 12;

void evaluate_row(const SoftmaxRows& rows, size_t i) {
  const size_t step = rows.class_step, end = rows.n_classes * step, own = rows.targets[i] * step;
  const double* scores = rows.scores + i * rows.row_step;
  double* terms = rows.derivatives + i * rows.row_step;
  double top = scores[0], others = 0;
  for (size_t k = 0; k < end; k += step) top = std::max(top, scores[k]);
  for (size_t k = 0; k < end; k += step) terms[k] = std::exp(scores[k] - top);
  const double right = std::exchange(terms[own], 0);
  for (size_t k = 0; k < end; k += step) others += terms[k];
  rows.values[i] = std::log1p(others + (right - 1)) - (scores[own] - top);
  terms[own] = -others;
  const double inverse = 1 / (others + right);
  for (size_t k = 0; k < end; k += step) terms[k] *= inverse;
}

}  // namespace

void softmax_terms(const SoftmaxRows& rows) {
  parallel_ranges(rows.targets.size(), kGrain / rows.n_classes + 1, [&](Range own) {
    for (size_t i = own.begin; i < own.end; ++i) {
      evaluate_row(rows, i);
      if (i % kCheckRows == 0) checkpoint();
    }
  });
}

}  // namespace steepest::logistic
