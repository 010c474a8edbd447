// The view of a decision process that Python holds.
#pragma once

#include "bindings/arrays.hpp"
#include "kernels/bellman/model.hpp"

namespace steepest::bindings::for_bellman {

// A tuple's own array: a cast could make a temporary one.
inline py::array array_at(const py::tuple& arrays, size_t place) {
  require(py::isinstance<py::array>(arrays[place]), "expected an array");
  return py::reinterpret_borrow<py::array>(arrays[place]);
}

// The indices are trusted: a constructor has checked them, and no user holds them.
inline bellman::Model model_of(const py::tuple& model) {
  const auto first_pair = span_of<const int64_t>(array_at(model, 0));
  const auto first_entry = span_of<const int64_t>(array_at(model, 1));
  require(first_pair.size() > 1 && !first_entry.empty(), "a model needs a state");
  const size_t n_pairs = first_pair.back(), n_rows = first_entry.size() - 1;
  const bool is_shared = !model[6].is_none();
  require(is_shared || n_rows == n_pairs, "each pair needs a row");
  return {first_pair.size() - 1,
          n_pairs,
          first_pair.data(),
          first_entry.data(),
          sized<const int32_t>(array_at(model, 2), first_entry.back()),
          sized<const double>(array_at(model, 3), first_entry.back()),
          sized<const double>(array_at(model, 4), n_pairs),
          model[5].cast<double>(),
          n_rows,
          is_shared ? sized<const int32_t>(array_at(model, 6), n_pairs) : nullptr};
}

}  // namespace steepest::bindings::for_bellman
