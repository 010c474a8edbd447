#include "kernels/improvement/slices.hpp"

#include "core/tiles.hpp"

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

// Passes the products of some rows of a run to emit(row, products). All are like its first.
template <size_t Vectors, class Emit>
STEEPEST_INLINE void alike_rows(const float* weights, const int32_t* successors, size_t width,
                                size_t row, const float* vector, const Emit& emit) {
  Floats sums[Vectors] = {};
  for (size_t k = 0; k < width; ++k) {
    STEEPEST_UNROLL
    for (size_t i = 0; i < Vectors; ++i)
      sums[i] += weights[k * kSlice] * load_floats(vector + successors[k] + row + i * kWidth);
  }
  STEEPEST_UNROLL
  for (size_t i = 0; i < Vectors; ++i) emit(row + i * kWidth, sums[i]);
}

template <class Emit>
STEEPEST_INLINE void run_of_rows(const float* weights, const int32_t* successors, size_t width,
                                 size_t n_rows, const float* vector, const Emit& emit) {
  constexpr size_t kVectors = 4;
  size_t row = 0;
  for (; row + kVectors * kWidth <= n_rows; row += kVectors * kWidth)
    alike_rows<kVectors>(weights, successors, width, row, vector, emit);
  for (; row < n_rows; row += kWidth) alike_rows<1>(weights, successors, width, row, vector, emit);
}

}  // namespace
}  // namespace steepest::STEEPEST_ISA

namespace steepest::improvement {

template <class Target>
Interval multiply_slices(const Slices& shared, const float* vector, float* product, float* sums) {
  using namespace STEEPEST_ISA;
  const Slices matrix = shared;
  Floats least = Floats{} + __builtin_inff(), most = -least;
  for (size_t i = 0; i < matrix.size;) {
    const Slice slice = matrix.slices[i];
    const float* weights = matrix.weights + slice.first;
    const int32_t* successors = matrix.successors + slice.first;
    const auto emit = [&, first = i * kSlice](size_t row, Floats rows) {
      store(product + first + row, rows);
      if (sums) store(sums + first + row, load_floats(sums + first + row) + rows);
      least = smaller(least, rows);
      most = larger(most, rows);
    };
    if (slice.n_alike > 1) {
      const size_t n_slices = smaller<size_t>(slice.n_alike, matrix.size - i);
      run_of_rows(weights, successors, slice.width, n_slices * kSlice, vector, emit);
      i += n_slices;
      continue;
    }
    for (size_t lane = 0; lane < kSlice; lane += kWidth)
      emit(lane, rows_of(slice, weights, successors, lane, vector));
    ++i;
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
