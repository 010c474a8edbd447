// A view of a caller's dense matrix, in any order.
#pragma once

#include <cstddef>

namespace steepest {

template <class T>
struct Strided {
  const T* data = nullptr;
  size_t rows = 0, columns = 0;
  ptrdiff_t row_step = 0, column_step = 0;  // in elements

  [[gnu::always_inline]] const T* row(size_t i) const {
    return data + static_cast<ptrdiff_t>(i) * row_step;
  }
  [[gnu::always_inline]] const T* column(size_t j) const {
    return data + static_cast<ptrdiff_t>(j) * column_step;
  }
};

}  // namespace steepest
