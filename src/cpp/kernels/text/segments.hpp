// Copies some segments of an array: terms from their bytes, or rows from their columns.
#pragma once

#include <numeric>
#include <stdexcept>

#include "core/pool.hpp"

namespace steepest::text {

template <class Value>
struct Segments {
  Array<Value> values;
  Array<int64_t> starts;  // of each segment, and the end of the last
};

// Returns where the segments at some places would start, if they lay end to end.
inline Array<int64_t> starts_of_taken(span<const int64_t> starts, size_t n_values,
                                      span<const int64_t> places) {
  constexpr size_t kPlacesPerThread = 1 << 13;
  Array<int64_t> taken(places.size() + 1);
  taken[0] = 0;
  parallel_ranges(places.size(), kPlacesPerThread, [&](Range range) {
    for (size_t k = range.begin; k < range.end; ++k) {
      if (places[k] < 0 || places[k] >= std::ssize(starts) - 1) {
        throw std::out_of_range("a segment's place is out of range");
      }
      const size_t begin = starts[places[k]], end = starts[places[k] + 1];
      if (begin > end || end > n_values) {
        throw std::invalid_argument("offsets must rise from 0 to the number of entries");
      }
      taken[k + 1] = static_cast<int64_t>(end - begin);
    }
  });
  std::partial_sum(taken.begin(), taken.end(), taken.begin());
  return taken;
}

template <class Value>
Segments<Value> take_segments(span<const Value> values, span<const int64_t> starts,
                              span<const int64_t> places) {
  constexpr size_t kWorkPerThread = 1 << 18, kWorkPerSegment = 32, kSegmentsPerCheck = 1 << 12;
  Segments<Value> taken{{}, starts_of_taken(starts, values.size(), places)};
  taken.values.resize(taken.starts.back());
  const auto work_before = [&](size_t k) {
    return taken.starts[k] * sizeof(Value) + k * kWorkPerSegment;
  };
  const size_t n_parts = count_parts(work_before(places.size()), kWorkPerThread);
  parallel_for(n_parts, [&](size_t part) {
    const Range range = balanced_part(places.size(), part, n_parts, work_before);
    for (size_t k = range.begin; k < range.end; ++k) {
      std::copy_n(values.data() + starts[places[k]], taken.starts[k + 1] - taken.starts[k],
                  taken.values.data() + taken.starts[k]);
      if ((k + 1) % kSegmentsPerCheck == 0) checkpoint();
    }
  });
  return taken;
}

}  // namespace steepest::text
