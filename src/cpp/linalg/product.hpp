// The dense matrix product.
#pragma once

#include "linalg/matrix.hpp"

namespace steepest::linalg {

// Where the elements along one side of a matrix lie: in a table, or else evenly spaced.
struct Axis {
  size_t step = 0;
  const size_t* table = nullptr;

  [[gnu::always_inline]] size_t operator[](size_t i) const { return table ? table[i] : i * step; }
};

// C = A B, plus a bias or C's own values. A is read one number at a time, so it may be a transpose
// or the windows of an image, and is never copied. B and C are padded to whole vectors.
template <class T>
struct Product {
  const T* a;
  Axis a_rows, a_depth;
  MatrixView<T> b;  // as many rows as A has columns
  T* c;
  Axis c_rows;  // they may overlap if `adds`
  size_t n_rows;
  const T* bias = nullptr;
  bool adds = false;
};

// A product of this many rows, or a multiple, fills its tiles.
inline constexpr size_t kRowMultiple = 24;

template <class Target, class T>
void multiply(const Product<T>& product);

// Writes the first to.rows columns of `from` as rows, and fills the rest of each with zeros.
template <class Target, class T>
void transpose(const MatrixView<T>& from, const MatrixView<T>& to);

}  // namespace steepest::linalg
