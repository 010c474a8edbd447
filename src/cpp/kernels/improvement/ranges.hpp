// The least and the most of some numbers.
#pragma once

#include <algorithm>
#include <numeric>

#include "kernels/improvement/slices.hpp"

namespace steepest::improvement {

inline double spread_of(Interval range) { return range.most - range.least; }

inline Interval hull(Interval a, Interval b) {
  return {std::min(a.least, b.least), std::max(a.most, b.most)};
}

inline Interval hull_of(span<const Interval> ranges) {
  return std::accumulate(ranges.begin(), ranges.end(), Interval{}, hull);
}

// Keeps several ranges, so that a comparison need not wait for the last one.
template <class Element>
Interval range_of(Range states, const Element& element) {
  constexpr size_t kRanges = 4;
  Interval ranges[kRanges];
  const auto include = [&](Interval& range, double x) { range = hull(range, {x, x}); };
  size_t s = states.begin;
  for (; s + kRanges <= states.end; s += kRanges) {
    for (size_t i = 0; i < kRanges; ++i) include(ranges[i], element(s + i));
  }
  for (; s < states.end; ++s) include(ranges[0], element(s));
  return hull_of(ranges);
}

inline Interval range_of_changes(Range states, const double* before, const double* after) {
  return range_of(states, [=](size_t s) { return after[s] - before[s]; });
}

}  // namespace steepest::improvement
