// The log loss of curves from margins to probabilities. The reference defines each sum.
#pragma once

#include "core/array.hpp"
#include "linalg/matrix.hpp"

namespace steepest::labels {

// A row for each text, which counts counts[row] times, and a column for each output.
struct Evidence {
  MatrixView<const double> margins;
  MatrixView<const double> truth;
  const double* counts;
};

// Writes the loss, a derivative for each slope's logarithm, and one for each shift.
void logistic_curve_loss(const Evidence& evidence, const double* shifts, const double* slopes,
                         span<double> sums);

// Writes the loss, its derivatives by the logarithms of the slope and the bend, and by each shift.
void softmax_curve_loss(const Evidence& evidence, const double* shifts, double slope, double bend,
                        span<double> sums);

}  // namespace steepest::labels
