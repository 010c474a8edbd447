// A Cholesky factor from which unknowns can be taken out.
#pragma once

#include <cmath>

#include "kernels/coordinate/columns.hpp"

namespace steepest::coordinate {

class Cholesky {
 public:
  // entry(a, b) gives a positive semidefinite matrix whose diagonal is one.
  template <class Entry>
  Cholesky(size_t size, const Entry& entry) : size_(size), upper_(size * size) {
    Pacer pacer;
    for (size_t a = 0; a < size; ++a) {
      const span<double> own = from_diagonal(a);
      for (size_t b = a; b < size; ++b) own[b - a] = entry(a, b);
      STEEPEST_DISPATCH(eliminate, upper_.data() + a, size, a, own.size(), own.data());
      const double pivot = std::sqrt(std::max(own[0], 0.0) + kDamping);
      const double inverse = 1 / pivot;
      for (double& value : own) value *= inverse;
      own[0] = pivot;
      pacer.did(a * own.size());
    }
  }

  void solve(span<double> vector) {
    for (size_t a = 0; a < size_; ++a) {
      const span<double> own = from_diagonal(a);
      vector[a] /= own[0];
      add_scaled(own.subspan(1), -vector[a], vector.data() + a + 1);
    }
    for (size_t a = size_; a-- > 0;) {
      const span<double> own = from_diagonal(a);
      vector[a] = (vector[a] - inner(own.subspan(1), vector.data() + a + 1)) / own[0];
    }
  }

  // Makes a row and column of the matrix those of the identity, by Givens rotations.
  void isolate(size_t gone) {
    for (size_t a = 0; a < gone; ++a) from_diagonal(a)[gone - a] = 0;
    const span<double> spilled = from_diagonal(gone);
    for (size_t a = gone + 1; a < size_; ++a) {
      const span<double> own = from_diagonal(a), other = spilled.subspan(a - gone);
      const double length = std::sqrt(own[0] * own[0] + other[0] * other[0]);
      const double cosine = own[0] / length, sine = other[0] / length;
      for (size_t b = 0; b < own.size(); ++b) {
        const double rotated = cosine * own[b] + sine * other[b];
        other[b] = cosine * other[b] - sine * own[b];
        own[b] = rotated;
      }
    }
    std::ranges::fill(spilled, 0.0);
    spilled[0] = 1;
  }

 private:
  // Dependent columns give a long step, which ends where a coefficient reaches zero.
  static constexpr double kDamping = 1e-12;

  span<double> from_diagonal(size_t a) { return {upper_.data() + a * size_ + a, size_ - a}; }

  size_t size_;
  Array<double> upper_;
};

}  // namespace steepest::coordinate
