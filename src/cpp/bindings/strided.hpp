// The view of a NumPy matrix in any order.
#pragma once

#include "bindings/arrays.hpp"
#include "linalg/strided.hpp"

namespace steepest::bindings {

template <class T>
Strided<T> strided_of(const py::array& array) {
  constexpr auto kSize = static_cast<ptrdiff_t>(sizeof(T));
  if (!holds<T>(array) || array.ndim() != 2 || !array.attr("flags").attr("aligned").cast<bool>()) {
    throw py::type_error("expected an aligned matrix of floats");
  }
  return {static_cast<const T*>(array.data()), static_cast<size_t>(array.shape(0)),
          static_cast<size_t>(array.shape(1)), array.strides(0) / kSize, array.strides(1) / kSize};
}

}  // namespace steepest::bindings
