// The vector work between an iterative solver's products, on threads.
#pragma once

#include "core/array.hpp"

namespace steepest::vectors {

// A matrix in any order. A step of zero repeats a row or a column.
template <class T>
struct Grid {
  T* data;
  ptrdiff_t row_step, column_step;

  T* at(size_t i, size_t j) const {
    return data + static_cast<ptrdiff_t>(i) * row_step + static_cast<ptrdiff_t>(j) * column_step;
  }
  Grid transposed() const { return {data, column_step, row_step}; }
};

using Operand = Grid<const double>;

struct Shape {
  size_t rows, columns;
};

// result = a * b, entry by entry. The result may be one of the operands.
void multiply(Shape shape, Operand a, Operand b, Grid<double> result);

// result = a * b + c * d, in the same way.
void combine(Shape shape, Operand a, Operand b, Operand c, Operand d, Grid<double> result);

// sums = the column sums of a * b.
void column_dots(Shape shape, Operand a, Operand b, double* sums);

// The sum of the absolute values.
double absolute_sum(span<const double> values);

// Writes log(1 + exp(-margin)) and its derivative by the score, where margin = target * score.
void log_loss_terms(span<const double> scores, const double* targets, double* losses,
                    double* derivatives);

// Writes that loss's share of a duality gap: the divergence of the chances that a dual stands for
// from those of the score.
void log_loss_gaps(span<const double> scores, const double* duals, const double* targets,
                   double* gaps);

template <class T>
bool all_finite(span<const T> values);

}  // namespace steepest::vectors
