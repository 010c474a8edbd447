// Moves of lanes between vectors. Only *.isa.cpp files include this.
#pragma once

#include <type_traits>
#include <utility>

#include "core/simd.hpp"

namespace steepest::STEEPEST_ISA {

// Each lane of the result is the one at its place among a's lanes and then b's.
template <class T, size_t... Place>
STEEPEST_INLINE Vector<T> pick(Vector<T> a, Vector<T> b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Place...);
#else
  using Places = Vector<std::conditional_t<sizeof(T) == 4, int32_t, int64_t>>;
  return __builtin_shuffle(a, b, Places{Place...});
#endif
}

// Lanes of a and b in turn, from lane First on.
template <class T, size_t First>
STEEPEST_INLINE Vector<T> interleave(Vector<T> a, Vector<T> b) {
  return [&]<size_t... Lane>(std::index_sequence<Lane...>) {
    return pick<T, (First + Lane / 2 + Lane % 2 * kLanes<T>)...>(a, b);
  }(std::make_index_sequence<kLanes<T>>{});
}

// Every other lane of a and then of b, from lane First on.
template <class T, size_t First>
STEEPEST_INLINE Vector<T> alternate(Vector<T> a, Vector<T> b) {
  return [&]<size_t... Lane>(std::index_sequence<Lane...>) {
    return pick<T, (First + 2 * Lane)...>(a, b);
  }(std::make_index_sequence<kLanes<T>>{});
}

// Lane i of the result is the sum of the lanes of vectors[i].
template <class T, size_t Count = kLanes<T>>
STEEPEST_INLINE Vector<T> sum_each(const Vector<T>* vectors) {
  if constexpr (Count == 1) {
    return vectors[0];
  } else {
    const Vector<T> a = sum_each<T, Count / 2>(vectors);
    const Vector<T> b = sum_each<T, Count / 2>(vectors + Count / 2);
    return alternate<T, 0>(a, b) + alternate<T, 1>(a, b);
  }
}

// 0, 1, 2, ...
template <class T>
STEEPEST_INLINE Vector<T> lane_numbers() {
  return []<size_t... Lane>(std::index_sequence<Lane...>) {
    return Vector<T>{static_cast<T>(Lane)...};
  }(std::make_index_sequence<kLanes<T>>{});
}

}  // namespace steepest::STEEPEST_ISA
