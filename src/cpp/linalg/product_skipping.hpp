// The matrix product that skips the exact zeros of its left factor.
#pragma once

#include "linalg/matrix.hpp"

namespace steepest::linalg {

// A padded matrix, or its transpose. The view leaves the padding out, which may hold anything.
template <class T>
struct Factor {
  MatrixView<T> stored;
  bool transposed = false;

  [[gnu::always_inline]] size_t columns() const {
    return transposed ? stored.rows : stored.columns;
  }
};

// C = A B, plus a padded bias or C's own values. C is padded too, and A has at least one column.
template <class T>
struct SkippingProduct {
  Factor<T> a, b;
  MatrixView<T> c;
  const T* bias = nullptr;
  bool adds = false;
};

// A zero is not skipped where it meets a NaN or an infinity, so the result is the dense product's.
// Unless it `adds`, its sums are also made in the same order, and have the same bits.
template <class Target, class T>
void multiply_skipping(const SkippingProduct<T>& product);

// The time that multiply_skipping would take, as a share of the dense product's. It is reckoned
// from the shapes and a sample of A, so the same data always get the same answer. Only C's shape is
// read.
template <class Target, class T>
double skipping_cost(const SkippingProduct<T>& product);

}  // namespace steepest::linalg
