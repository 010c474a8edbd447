#include "kernels/bellman/scan.hpp"

#include "core/simd.hpp"

namespace steepest::bellman {

template <class Target, class Real>
size_t count_nonzero(const Real* row, size_t width) {
  size_t count = 0;
  for (size_t k = 0; k < width; ++k) count += row[k] != 0;
  return count;
}

template <class Target, class Real>
double copy_nonzero(const Real* row, size_t width, size_t size, int32_t* successors,
                    double* probabilities) {
  using namespace STEEPEST_ISA;
  using Doubles = Vector<double>;
  constexpr size_t kWidth = kLanes<double>;
  constexpr uint64_t kAllLanes = (1 << kWidth) - 1;
  static constexpr int32_t kSteps[] = {0, 1, 2, 3, 4, 5, 6, 7};
  Doubles sums = {}, least = {};
  size_t next = 0, k = 0;
  const auto copy = [&](size_t column) {
    successors[next] = column;
    probabilities[next++] = row[column];
  };
  for (; k + kWidth <= width; k += kWidth) {
    const Doubles chances = __builtin_convertvector(load<Real, kWidth>(row + k), Doubles);
    uint64_t filled = lane_bits(chances != 0);
    if (!filled) continue;
    sums += chances;
    least = smaller(least, chances);
    if (filled == kAllLanes && next + kWidth <= size) {
      store(successors + next, load<int32_t, kWidth>(kSteps) + int32_t(k));
      store(probabilities + next, chances);
      next += kWidth;
    } else {
      for (; filled && next < size; filled &= filled - 1) copy(k + __builtin_ctzll(filled));
    }
  }
  double sum = 0;
  for (; k < width && next < size; ++k) {
    if (row[k] == 0) continue;
    sum += row[k];
    least = smaller(least, Doubles{} + double(row[k]));
    copy(k);
  }
  for (size_t lane = 0; lane < kWidth; ++lane) sum += sums[lane];
  return lane_bits(least < 0) || next < size ? __builtin_nan("") : sum;
}

template <class Target, class Real>
double copy_positive(const Real* row, size_t width, int32_t* successors, double* probabilities) {
  using namespace STEEPEST_ISA;
  using Doubles = Vector<double>;
  constexpr size_t kWidth = kLanes<double>;
  for (int32_t k = 0; k < int32_t(width); ++k) successors[k] = k;
  const auto copy = [&](size_t k) {
    const Doubles chances = __builtin_convertvector(load<Real, kWidth>(row + k), Doubles);
    store(probabilities + k, chances);
    return chances;
  };
  Doubles sums = {}, least = Doubles{} + 1;
  size_t k = 0;
  for (; k + 2 * kWidth <= width; k += 2 * kWidth) {
    const Doubles even = copy(k), odd = copy(k + kWidth);
    sums += even + odd;
    least = smaller(least, smaller(even, odd));
  }
  double sum = 0;
  for (; k < width; ++k) {
    sum += probabilities[k] = row[k];
    least = smaller(least, Doubles{} + double(row[k]));
  }
  for (size_t lane = 0; lane < kWidth; ++lane) sum += sums[lane];
  return lane_bits(least <= 0) ? __builtin_nan("") : sum;
}

// Each word is masked by a key for its place, and its halves are multiplied.
template <class Target>
uint64_t hash_bytes(const void* bytes, size_t size) {
  uint64_t hash = 0, key = 0;
  for (size_t k = 0; k < size / 8; ++k) {
    uint64_t word;
    __builtin_memcpy(&word, static_cast<const char*>(bytes) + 8 * k, 8);
    key += 0x9E3779B97F4A7C15;
    word ^= key;
    hash += word + (word & UINT32_MAX) * (word >> 32);
  }
  return hash;
}

using STEEPEST_ISA::Target;
template size_t count_nonzero<Target>(const float*, size_t);
template size_t count_nonzero<Target>(const double*, size_t);
template double copy_nonzero<Target>(const float*, size_t, size_t, int32_t*, double*);
template double copy_nonzero<Target>(const double*, size_t, size_t, int32_t*, double*);
template double copy_positive<Target>(const float*, size_t, int32_t*, double*);
template double copy_positive<Target>(const double*, size_t, int32_t*, double*);
template uint64_t hash_bytes<Target>(const void*, size_t);

}  // namespace steepest::bellman
