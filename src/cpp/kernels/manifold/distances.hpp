// Squared distances, summed from differences, so that they stay exact far from the origin.
#pragma once

#include <cstddef>
#include <cstdint>

namespace steepest::manifold {

// A panel holds this many points, a coordinate at a time.
inline constexpr size_t kPanel = 64;

// Writes kPanel distances for each query, `stride` apart. Sets bit j of near[i] if the distance
// from query i to point j is at most limits[i].
template <class Target, class T>
void panel_distances(const T* const* queries, size_t n_queries, const T* panel, size_t n_dimensions,
                     const T* limits, T* distances, size_t stride, uint64_t* near);

}  // namespace steepest::manifold
