// The hot loop of a policy's sweep: a product with a float32 matrix, eight rows at a time.
#pragma once

#include "core/array.hpp"

namespace steepest::improvement {

inline constexpr size_t kSlice = 8;  // rows

// A slice holds its rows' first entries side by side, then their second entries, and so on.
enum class Shape : uint8_t {
  scattered,
  shifted,  // each row is the last one moved along by one, so only the first's successors are kept
  aligned,  // all rows have the same successors, which are kept once
  ragged,   // padding would not pay, so eight lengths come first, and then one row after another
};

struct Slice {
  size_t first;  // in the weights and in the successors
  size_t room;
  uint32_t width;
  Shape shape;
  // The slices from this one on in which each row is the last one moved along by one
  // with the same weights, as inside a grid or a queue.
  uint8_t n_alike;
};

struct Slices {
  const Slice* slices;
  size_t size;
  const float* weights;
  const int32_t* successors;
};

struct Interval {
  double least = __builtin_inf();
  double most = -__builtin_inf();
};

// Writes the product, adds it to `sums` unless that is null, and returns its range.
template <class Target>
Interval multiply_slices(const Slices& matrix, const float* vector, float* product, float* sums);

}  // namespace steepest::improvement
