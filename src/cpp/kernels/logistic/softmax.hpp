// Each row's softmax loss, and its derivatives. _backends/logistic/reference.py defines them.
#pragma once

#include "core/array.hpp"

namespace steepest::logistic {

struct SoftmaxRows {
  span<const int64_t> targets;
  size_t n_classes;
  size_t row_step, class_step;  // of the scores and of the derivatives
  const double* scores;
  double* values;
  double* derivatives;
};

void softmax_terms(const SoftmaxRows& rows);

}  // namespace steepest::logistic
