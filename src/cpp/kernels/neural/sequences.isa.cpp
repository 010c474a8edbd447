#include "kernels/neural/sequences.hpp"

#include "core/tiles.hpp"
#include "linalg/vectors.hpp"

namespace steepest::STEEPEST_ISA {
namespace {

// Calls visit(row, column) on each tap within the sequence: its row there, and its place in a
// patch.
template <class Visit>
STEEPEST_INLINE void each_tap(const neural::Taps taps, const neural::Window window,
                              const Visit& visit) {
  for (size_t tap = window.begin, row = window.row; tap < window.end; ++tap, row += taps.dilation) {
    visit(row, tap * taps.channels);
  }
}

template <class T>
STEEPEST_INLINE void add_scaled(T factor, const T* from, size_t size, T* to) {
  size_t j = 0;
  for (; j + kLanes<T> <= size; j += kLanes<T>)
    store(to + j, load(to + j) + factor * load(from + j));
  for (; j < size; ++j) to[j] += factor * from[j];
}

}  // namespace
}  // namespace steepest::STEEPEST_ISA

namespace steepest::neural {

using namespace STEEPEST_ISA;

template <class, class T>
void gather_windows(const Taps& taps, const MatrixView<T>& from, const Window* windows,
                    const MatrixView<T>& patches) {
  const size_t channels = taps.channels;
  for (size_t i = 0; i < patches.rows; ++i) {
    T* patch = patches.row(i);
    if ((windows[i].end - windows[i].begin) * channels < patches.columns) {
      for (size_t j = 0; j < patches.columns; j += kLanes<T>) store(patch + j, Vector<T>{});
    }
    each_tap(taps, windows[i], [&](size_t row, size_t column) {
      const T* source = from.row(row);
      size_t j = 0;
      for (; j + kLanes<T> <= channels; j += kLanes<T>) store(patch + column + j, load(source + j));
      for (; j < channels; ++j) patch[column + j] = source[j];
    });
  }
}

template <class, class T>
void scatter_windows(const Taps& taps, const MatrixView<T>& patches, const Window* windows,
                     const MatrixView<T>& to) {
  for (size_t i = 0; i < patches.rows; ++i) {
    each_tap(taps, windows[i], [&](size_t row, size_t column) {
      add_scaled(T{1}, patches.row(i) + column, taps.channels, to.row(row));
    });
  }
}

template <class, class T>
void sum_terms(const Taps& taps, const MatrixView<T>& terms, const size_t* kinds, const T* bias,
               const Window* windows, const MatrixView<T>& to) {
  constexpr size_t kVectors = 8;
  const Taps of_terms{taps.count, taps.dilation, to.columns};
  for (size_t i = 0; i < to.rows; ++i) {
    for (size_t j = 0; j < to.columns; j += kVectors * kLanes<T>) {
      with_count<kVectors>((to.columns - j) / kLanes<T>, [&]<size_t Vectors>() {
        Tile<T, 1, Vectors> tile;
        const auto add = [&](const T* term) {
          tile.each(
              [&](size_t, size_t v, Vector<T>& sum) { sum += load(term + j + v * kLanes<T>); });
        };
        add(bias);
        each_tap(of_terms, windows[i],
                 [&](size_t row, size_t column) { add(terms.row(kinds[row]) + column); });
        T* sums = to.row(i) + j;
        tile.each([&](size_t, size_t v, Vector<T> sum) { store(sums + v * kLanes<T>, sum); });
      });
    }
  }
}

template <class, class T>
size_t count_slopes(const MatrixView<T>& gradient) {
  size_t count = 0;
  for (size_t i = 0; i < gradient.rows; ++i) {
    uint32_t in_row = 0;
    for (size_t j = 0; j < gradient.columns; ++j) in_row += gradient.row(i)[j] != 0;
    count += in_row;
  }
  return count;
}

template <class, class T>
size_t list_slopes(const MatrixView<T>& gradient, Range columns, Slope<T>* slopes) {
  size_t count = 0;
  for (uint32_t i = 0; i < gradient.rows; ++i) {
    for (uint32_t j = columns.begin; j < columns.end; j += kLanes<T>) {
      for (uint64_t bits = lane_bits(at(gradient, i, j) != 0); bits; bits &= bits - 1) {
        const uint32_t filter = j + __builtin_ctzll(bits);
        slopes[count++] = {gradient.row(i)[filter], filter, i};
      }
    }
  }
  return count;
}

template <class, class T>
void add_to_filters(const Taps& taps, const Slope<T>* slopes, size_t n_slopes,
                    const Window* windows, const MatrixView<T>& input,
                    const MatrixView<T>& filters) {
  for (size_t s = 0; s < n_slopes; ++s) {
    const Slope<T> slope = slopes[s];
    each_tap(taps, windows[slope.window], [&](size_t row, size_t column) {
      add_scaled(slope.value, input.row(row), taps.channels, filters.row(slope.filter) + column);
    });
  }
}

template <class, class T>
void add_to_windows(const Taps& taps, const Slope<T>* slopes, size_t n_slopes,
                    const Window* windows, const MatrixView<T>& input,
                    const MatrixView<T>& filters) {
  for (size_t s = 0; s < n_slopes; ++s) {
    const Slope<T> slope = slopes[s];
    each_tap(taps, windows[slope.window], [&](size_t row, size_t column) {
      add_scaled(slope.value, filters.row(slope.filter) + column, taps.channels, input.row(row));
    });
  }
}

template <class, class T>
void raise_peaks(const MatrixView<T>& values, int32_t first, T* peaks, int32_t* places) {
  using Places = Vector<int32_t, kLanes<T>>;
  for (size_t i = 0; i < values.rows; ++i) {
    const Places place = Places{} + (first + static_cast<int32_t>(i));
    for (size_t j = 0, columns = values.columns; j < columns; j += kLanes<T>) {
      const Vector<T> value = at(values, i, j), peak = load(peaks + j);
      const auto is_higher = (value > peak) | (value != value);
      const Places known = load<int32_t, kLanes<T>>(places + j);
      store(peaks + j, is_higher ? value : peak);
      store(places + j, __builtin_convertvector(is_higher, Places) ? place : known);
    }
  }
}

#define STEEPEST_INSTANTIATE(T)                                                               \
  template void gather_windows<Target>(const Taps&, const MatrixView<T>&, const Window*,      \
                                       const MatrixView<T>&);                                 \
  template void scatter_windows<Target>(const Taps&, const MatrixView<T>&, const Window*,     \
                                        const MatrixView<T>&);                                \
  template size_t list_slopes<Target>(const MatrixView<T>&, Range, Slope<T>*);                \
  template void sum_terms<Target>(const Taps&, const MatrixView<T>&, const size_t*, const T*, \
                                  const Window*, const MatrixView<T>&);                       \
  template size_t count_slopes<Target>(const MatrixView<T>&);                                 \
  template void add_to_filters<Target>(const Taps&, const Slope<T>*, size_t, const Window*,   \
                                       const MatrixView<T>&, const MatrixView<T>&);           \
  template void add_to_windows<Target>(const Taps&, const Slope<T>*, size_t, const Window*,   \
                                       const MatrixView<T>&, const MatrixView<T>&);           \
  template void raise_peaks<Target>(const MatrixView<T>&, int32_t, T*, int32_t*);
STEEPEST_INSTANTIATE(float)
STEEPEST_INSTANTIATE(double)

}  // namespace steepest::neural
