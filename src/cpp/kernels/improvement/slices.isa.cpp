#include "kernels/improvement/slices.hpp"

#include "core/simd.hpp"

namespace steepest::STEEPEST_ISA {
namespace {

using improvement::kSlice, improvement::Shape, improvement::Slice;
constexpr size_t kWidth = kLanes<float> < kSlice ? kLanes<float> : kSlice;
using Floats = Vector<float, kWidth>;
constexpr size_t kAhead = 256;  // entries

STEEPEST_INLINE Floats load_floats(const float* from) { return load<float, kWidth>(from); }

STEEPEST_INLINE Floats ragged_rows(const float* weights, const int32_t* successors, size_t lane,
                                   const float* vector) {
  size_t k = kSlice;
  for (size_t i = 0; i < lane; ++i) k += successors[i];
  Floats sums = {};
  for (size_t i = 0; i < kWidth; ++i) {
    double sum = 0;
    for (const size_t end = k + successors[lane + i]; k < end; ++k)
      sum += weights[k] * vector[successors[k]];
    sums[i] = sum;
  }
  return sums;
}

// These rows are often long, and one sum would wait for each addition.
STEEPEST_INLINE Floats aligned_rows(const float* weights, const int32_t* successors, size_t width,
                                    const float* vector) {
  constexpr size_t kSums = 4;
  const auto term = [&](size_t k) {
    return load_floats(weights + k * kSlice) * vector[successors[k]];
  };
  Floats sums[kSums] = {};
  size_t k = 0;
  for (; k + kSums <= width; k += kSums) {
    for (size_t i = 0; i < kSums; ++i) sums[i] += term(k + i);
  }
  for (; k < width; ++k) sums[0] += term(k);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// The products of a vector's worth of a slice's rows, from `lane` on.
STEEPEST_INLINE Floats rows_of(const Slice& slice, const float* weights, const int32_t* successors,
                               size_t lane, const float* vector) {
  Floats sums = {};
  if (slice.shape == Shape::shifted) {
    for (size_t k = 0; k < slice.width; ++k)
      sums += load_floats(weights + k * kSlice + lane) * load_floats(vector + successors[k] + lane);
  } else if (slice.shape == Shape::scattered) {
    for (size_t k = lane; k < slice.width * kSlice; k += kSlice) {
      __builtin_prefetch(weights + k + kAhead);
      __builtin_prefetch(successors + k + kAhead);
      Floats gathered = {};
      for (size_t i = 0; i < kWidth; ++i) gathered[i] = vector[successors[k + i]];
      sums += load_floats(weights + k) * gathered;
    }
  } else if (slice.shape == Shape::aligned) {
    sums = aligned_rows(weights + lane, successors, slice.width, vector);
  } else {
    sums = ragged_rows(weights, successors, lane, vector);
  }
  return sums;
}

}  // namespace
}  // namespace steepest::STEEPEST_ISA

namespace steepest::improvement {

template <class Target>
Interval multiply_slices(const Slices& shared, const float* vector, float* product, float* sums) {
  using namespace STEEPEST_ISA;
  const Slices matrix = shared;
  Floats least = Floats{} + __builtin_inff(), most = -least;
  for (size_t i = 0; i < matrix.size; ++i) {
    const Slice slice = matrix.slices[i];
    for (size_t lane = 0; lane < kSlice; lane += kWidth) {
      const Floats rows = rows_of(slice, matrix.weights + slice.first,
                                  matrix.successors + slice.first, lane, vector);
      const size_t row = i * kSlice + lane;
      store(product + row, rows);
      if (sums) store(sums + row, load_floats(sums + row) + rows);
      least = smaller(least, rows);
      most = larger(most, rows);
    }
  }
  Interval range{least[0], most[0]};
  for (size_t lane = 1; lane < kWidth; ++lane) {
    range.least = smaller<double>(range.least, least[lane]);
    range.most = larger<double>(range.most, most[lane]);
  }
  return range;
}

template Interval multiply_slices<STEEPEST_ISA::Target>(const Slices&, const float*, float*,
                                                        float*);

}  // namespace steepest::improvement
