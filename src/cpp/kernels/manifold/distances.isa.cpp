#include "kernels/manifold/distances.hpp"

#include "core/tiles.hpp"

namespace steepest::manifold {

using namespace STEEPEST_ISA;

template <class, class T>
void panel_distances(const T* const* queries, size_t n_queries, const T* panel, size_t n_dimensions,
                     const T* limits, T* distances, size_t stride, uint64_t* near) {
  constexpr size_t kRows = 4, kVectors = kRegisters / 8;
  for (size_t i = 0; i < n_queries; ++i) near[i] = 0;
  for (size_t column = 0; column < kPanel; column += kVectors * kLanes<T>) {
    for (size_t first = 0; first < n_queries; first += kRows) {
      with_count<kRows>(n_queries - first, [&]<size_t Rows>() {
        const T* rows[Rows];
        for (size_t r = 0; r < Rows; ++r) rows[r] = queries[first + r];
        Tile<T, Rows, kVectors> tile;
        for (size_t j = 0; j < n_dimensions; ++j) {
          tile.each([&](size_t r, size_t v, Vector<T>& sum) {
            const Vector<T> gap = load(panel + j * kPanel + column + v * kLanes<T>) - rows[r][j];
            sum += gap * gap;
          });
        }
        tile.each([&](size_t r, size_t v, Vector<T> sum) {
          const size_t i = first + r, place = column + v * kLanes<T>;
          store(distances + i * stride + place, sum);
          near[i] |= lane_bits(sum <= limits[i]) << place;
        });
      });
    }
  }
}

template void panel_distances<Target>(const float* const*, size_t, const float*, size_t,
                                      const float*, float*, size_t, uint64_t*);
template void panel_distances<Target>(const double* const*, size_t, const double*, size_t,
                                      const double*, double*, size_t, uint64_t*);

}  // namespace steepest::manifold
