#include "kernels/sparse/single_row.hpp"

#include "core/simd.hpp"

namespace steepest::sparse {

using namespace STEEPEST_ISA;

// The weights are read and written one at a time: a gather is no quicker, and an index may repeat.
constexpr size_t kStep = kLanes<double> < 4 ? kLanes<double> : 4;

template <class>
double row_dot(size_t size, const int32_t* indices, const double* values, const double* weights) {
  Vector<double, kStep> sums[2] = {};
  size_t k = 0;
  for (; k + 2 * kStep <= size; k += 2 * kStep) {
    for (size_t half = 0; half < 2; ++half) {
      Vector<double, kStep> chosen = {};
      for (size_t j = 0; j < kStep; ++j) chosen[j] = weights[indices[k + half * kStep + j]];
      sums[half] += load<double, kStep>(values + k + half * kStep) * chosen;
    }
  }
  double sum = 0;
  for (; k < size; ++k) sum += values[k] * weights[indices[k]];
  for (size_t j = 0; j < kStep; ++j) sum += sums[0][j] + sums[1][j];
  return sum;
}

template <class>
void add_row(size_t size, const int32_t* indices, const double* values, double scale,
             double* weights) {
#pragma GCC unroll 4
  for (size_t k = 0; k < size; ++k) weights[indices[k]] += scale * values[k];
}

template double row_dot<Target>(size_t, const int32_t*, const double*, const double*);
template void add_row<Target>(size_t, const int32_t*, const double*, double, double*);

}  // namespace steepest::sparse
