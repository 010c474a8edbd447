#include "kernels/vectors/scans.hpp"

#include "core/tiles.hpp"

namespace steepest::STEEPEST_ISA {
namespace {

constexpr size_t kSums = 8;  // independent sums hide the latency of an addition

// The term takes a number or a vector.
template <class T, class Term>
STEEPEST_INLINE T sum_terms(const T* values, size_t size, const Term term) {
  Vector<T> sums[kSums] = {};
  size_t k = 0;
  for (; k + kSums * kLanes<T> <= size; k += kSums * kLanes<T>) {
    STEEPEST_UNROLL
    for (size_t s = 0; s < kSums; ++s) sums[s] += term(load(values + k + s * kLanes<T>));
  }
  STEEPEST_UNROLL
  for (size_t s = 1; s < kSums; ++s) sums[0] += sums[s];
  T total = sum_lanes<T, kLanes<T>>(sums[0]);
  for (; k < size; ++k) total += term(values[k]);
  return total;
}

}  // namespace
}  // namespace steepest::STEEPEST_ISA

namespace steepest::vectors {

using namespace STEEPEST_ISA;

// A value less itself is zero, unless it is NaN or infinite.
template <class, class T>
bool is_finite_run(const T* values, size_t size) {
  return sum_terms(values, size, [](auto x) { return x - x; }) == 0;
}

template <class>
double absolute_sum_of_run(const double* values, size_t size) {
  return sum_terms(values, size, [](auto x) { return larger(x, -x); });
}

template bool is_finite_run<Target>(const float*, size_t);
template bool is_finite_run<Target>(const double*, size_t);
template double absolute_sum_of_run<Target>(const double*, size_t);

}  // namespace steepest::vectors
