// Pooling and unfolding the windows of an image, which is a matrix with a row for each pixel.
#pragma once

#include <cstdint>
#include <type_traits>

#include "linalg/matrix.hpp"

namespace steepest::neural {

// Rounds a count of numbers up to whole vectors, which may be narrower than the padding.
template <class Target>
size_t whole_vectors(size_t count, size_t item_bytes);

struct Windows {
  const size_t* starts;  // the first pixel of each window
  const size_t* taps;    // the pixels of a window, from its first
  size_t n_taps;
  bool overlap;
};

// The tap that holds a window's maximum. It is as wide as T, so that their vectors match.
template <class T>
using Choice = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

// `choices` is laid out as `pooled` is. Of equal maxima the first is chosen, and of an image that
// is `rectified` no zero is, as the ReLU would stop its gradient.
template <class Target, class T>
void pool_maxima(const Windows& windows, const MatrixView<T>& image, bool rectified,
                 const MatrixView<T>& pooled, Choice<T>* choices);

template <class Target, class T>
void pool_means(const Windows& windows, const MatrixView<T>& image, const MatrixView<T>& pooled);

// Writes the gradient of the windows' pixels, or adds to it if they overlap. Means have no choices.
template <class Target, class T>
void unpool(const Windows& windows, const MatrixView<T>& pooled_gradient, const Choice<T>* choices,
            const MatrixView<T>& gradient);

// Windows as runs of consecutive numbers. Each run is moved in whole vectors, so up to one of them
// is touched past its end.
struct Runs {
  const size_t* starts;   // of each window
  const size_t* offsets;  // of its runs
  size_t count, length;
};

// Writes the runs of each window end to end in a row.
template <class Target, class T>
void unfold(const Runs& runs, const T* images, const MatrixView<T>& rows);

// Adds rows to their windows. Here each run of a row is padded with zeros.
template <class Target, class T>
void fold(const Runs& runs, const MatrixView<T>& rows, T* images);

}  // namespace steepest::neural
