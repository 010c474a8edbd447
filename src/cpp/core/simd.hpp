// The SIMD type, from the compiler's vector extensions. Only *.isa.cpp files include this.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/isa.hpp"

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define STEEPEST_INLINE [[gnu::always_inline]] inline

namespace steepest::STEEPEST_ISA {

#if defined(__AVX512F__)
inline constexpr size_t kVectorBytes = 64;
#elif defined(__AVX2__)
inline constexpr size_t kVectorBytes = 32;
#else
inline constexpr size_t kVectorBytes = 16;
#endif

template <class T>
inline constexpr size_t kLanes = kVectorBytes / sizeof(T);

template <class T, size_t N>
struct VectorOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
  typedef T unaligned __attribute__((vector_size(N * sizeof(T)), aligned(sizeof(T))));
};

// N lanes of T, one register by default. Operators act lane by lane and broadcast scalars.
template <class T, size_t N = kLanes<T>>
using Vector = typename VectorOf<T, N>::type;

template <class T, size_t N = kLanes<T>>
STEEPEST_INLINE Vector<T, N> load(const T* from) {
  return *reinterpret_cast<const typename VectorOf<T, N>::unaligned*>(from);
}

template <class T, class V>
STEEPEST_INLINE void store(T* to, V lanes) {
  *reinterpret_cast<typename VectorOf<T, sizeof(V) / sizeof(T)>::unaligned*>(to) = lanes;
}

// These two read the same on numbers and on vectors.
template <class V>
STEEPEST_INLINE V larger(V a, V b) {
  return a > b ? a : b;
}

template <class V>
STEEPEST_INLINE V smaller(V a, V b) {
  return a < b ? a : b;
}

// Bit i of the result is set if byte i of a comparison's result is true.
template <class Mask>
STEEPEST_INLINE uint64_t byte_bits(Mask mask) {
  static_assert(sizeof(Mask) == kVectorBytes);
#if defined(__AVX512F__)
  return _mm512_movepi8_mask(reinterpret_cast<__m512i>(mask));
#elif defined(__AVX2__)
  return static_cast<uint32_t>(_mm256_movemask_epi8(reinterpret_cast<__m256i>(mask)));
#elif defined(__SSE2__)
  return static_cast<uint32_t>(_mm_movemask_epi8(reinterpret_cast<__m128i>(mask)));
#elif defined(__aarch64__)
  const uint8x16_t weights = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
  const uint8x16_t bits = reinterpret_cast<uint8x16_t>(mask) & weights;
  return vaddv_u8(vget_low_u8(bits)) | uint64_t{vaddv_u8(vget_high_u8(bits))} << 8;
#else
  uint64_t bits = 0;
  for (size_t i = 0; i < kVectorBytes; ++i) bits |= uint64_t{mask[i] != 0} << i;
  return bits;
#endif
}

// The same for the lanes of a comparison of floats or doubles.
template <class Mask>
STEEPEST_INLINE uint64_t lane_bits(Mask mask) {
  constexpr size_t kBytes = sizeof(mask[0]);
#if defined(__AVX512F__)
  const auto lanes = reinterpret_cast<__m512i>(mask);
  return kBytes == 4 ? _mm512_movepi32_mask(lanes) : _mm512_movepi64_mask(lanes);
#elif defined(__AVX2__)
  return kBytes == 4 ? _mm256_movemask_ps(reinterpret_cast<__m256>(mask))
                     : _mm256_movemask_pd(reinterpret_cast<__m256d>(mask));
#else
  uint64_t bits = 0;
  for (size_t i = 0; i < kVectorBytes / kBytes; ++i) bits |= (mask[i] & 1) << i;
  return bits;
#endif
}

template <class T>
STEEPEST_INLINE Vector<T> root(Vector<T> x) {
  T lanes[kLanes<T>];
  store(lanes, x);
#pragma GCC unroll 1
  for (T& lane : lanes) {
    if constexpr (sizeof(T) == 4) {
      lane = __builtin_sqrtf(lane);
    } else {
      lane = __builtin_sqrt(lane);
    }
  }
  return load(lanes);
}

// 1 / x for a finite, normal x, to two roundings. A division of 16 lanes is several times slower.
STEEPEST_INLINE Vector<float> reciprocal(Vector<float> x) {
#if defined(__AVX512F__)
  const Vector<float> guess = _mm512_maskz_rcp14_ps(0xFFFF, x);
  return guess * (2 - x * guess);
#else
  return 1 / x;
#endif
}

}  // namespace steepest::STEEPEST_ISA
