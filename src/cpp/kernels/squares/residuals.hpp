// The gradient of least squares in extra precision, for iterative refinement.
#pragma once

#include "core/array.hpp"
#include "linalg/matrix.hpp"
#include "linalg/strided.hpp"

namespace steepest::squares {

// A sum, and what rounding has taken from it. V is a double or a vector of them.
template <class V>
struct Compensated {
  V high{}, low{};

  // Knuth's two-sum. `rest` is small beside `term`.
  [[gnu::always_inline]] void add(V term, V rest = {}) {
    const V sum = high + term, taken = sum - high;
    low += ((high - (sum - taken)) + (term - taken)) + rest;
    high = sum;
  }
};

// One target's sums, each the unrounded total of a high and a low part. Every array has `width`
// elements, a multiple of linalg::kPad.
struct ResidualSums {
  const double* coef;
  double* high;
  double* low;
  size_t width;
};

// Adds row * weight * (target - row . coef) to the sums.
template <class Target>
void add_residual(const double* row, double target, double weight, const ResidualSums& sums);

// A model has a row for each column of X, then one of intercepts, and a column for each target.
// Writes [X, 1]' (weights * (y - [X, 1] model)), with about eight digits more in every sum.
void residual_sums(const Strided<double>& X, MatrixView<const double> y, const double* weights,
                   MatrixView<const double> model, MatrixView<double> sums);

}  // namespace steepest::squares
