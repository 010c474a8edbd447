// The arithmetic of layer normalisation, over padded rows. The padding may hold anything.
#pragma once

#include "linalg/matrix.hpp"

namespace steepest::neural {

// A row's standard scores are ((x * unit - origin) - mean) * inverse. The origin is one of the
// values, so that a spread is not lost beside a large mean. The unit is 1 unless squares overflow.
template <class T>
struct RowMoments {
  T unit, origin, mean, inverse;
};

template <class T>
struct NormalizedRows {
  MatrixView<T> x;
  size_t n_channels;
  RowMoments<T>* moments;  // one for each row
  const T* scales;
};

// Finds the moments, and writes the standard scores times the scales, plus the shifts.
template <class Target, class T>
void normalize_rows(const NormalizedRows<T>& rows, const T* shifts, double epsilon,
                    const MatrixView<T>& to);

// Adds to the gradients by the scales and the shifts, and writes that by x unless it is null.
template <class Target, class T>
void differentiate_rows(const NormalizedRows<T>& rows, const MatrixView<T>& gradient, T* by_scales,
                        T* by_shifts, const MatrixView<T>* by_x);

}  // namespace steepest::neural
