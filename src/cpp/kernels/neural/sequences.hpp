// The inner loops of the layers that read sequences, whose positions are the rows of a matrix.
#pragma once

#include <cstdint>

#include "core/array.hpp"
#include "linalg/matrix.hpp"

namespace steepest::neural {

// A window reads `count` rows that are `dilation` apart, and sets them side by side.
struct Taps {
  size_t count, dilation, channels;
};

// The taps from `begin` to `end` lie within the sequence, starting at `row`. The others read zeros.
struct Window {
  size_t row;
  uint32_t begin, end;
};

// Writes a window in each row of `patches`, whose padding becomes zero.
template <class Target, class T>
void gather_windows(const Taps& taps, const MatrixView<T>& from, const Window* windows,
                    const MatrixView<T>& patches);

// Its transpose: adds each row of `patches` to the rows of a window.
template <class Target, class T>
void scatter_windows(const Taps& taps, const MatrixView<T>& patches, const Window* windows,
                     const MatrixView<T>& to);

// Writes the bias plus a term for each tap of a window in each row of `to`. A tap that reads row r
// has its term in row kinds[r] of `terms`, which sets the taps' terms side by side.
template <class Target, class T>
void sum_terms(const Taps& taps, const MatrixView<T>& terms, const size_t* kinds, const T* bias,
               const Window* windows, const MatrixView<T>& to);

// The gradient by one filter's output at one window.
template <class T>
struct Slope {
  T value;
  uint32_t filter, window;
};

// Counts the entries that are not zero.
template <class Target, class T>
size_t count_slopes(const MatrixView<T>& gradient);

// Lists those in some padded columns, and returns their number.
template <class Target, class T>
size_t list_slopes(const MatrixView<T>& gradient, Range columns, Slope<T>* slopes);

// Adds each slope times its window of `input` to its filter's row of `filters`.
template <class Target, class T>
void add_to_filters(const Taps& taps, const Slope<T>* slopes, size_t n_slopes,
                    const Window* windows, const MatrixView<T>& input,
                    const MatrixView<T>& filters);

// Adds each slope times its filter's row of `filters` to its window of `input`.
template <class Target, class T>
void add_to_windows(const Taps& taps, const Slope<T>* slopes, size_t n_slopes,
                    const Window* windows, const MatrixView<T>& input,
                    const MatrixView<T>& filters);

// Raises each column's peak to its largest value, and notes where that first occurs, counting the
// rows from `first`. A NaN is larger than any number.
template <class Target, class T>
void raise_peaks(const MatrixView<T>& values, int32_t first, T* peaks, int32_t* places);

}  // namespace steepest::neural
