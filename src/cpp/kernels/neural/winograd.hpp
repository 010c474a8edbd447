// Convolutions by Winograd's minimal filtering (Lavin and Gray, 2016).
//
// A tile of 6 x 6 pixels gives 4 x 4 outputs of a 3 x 3 window, or 2 x 2 of a 5 x 5 one. Once
// transformed, it takes one product with the weights at each of its 36 points, where the windows
// take 144 or 100. The backward pass is the adjoint of each step.
//
// With a step of s, the image is read as s x s phases, each of every s-th pixel. Their channels lie
// side by side, and make an image with a smaller window and a step of 1.
#pragma once

#include "linalg/matrix.hpp"

namespace steepest::neural::winograd {

inline constexpr size_t kSide = 6, kPoints = kSide * kSide;

// The most tiles of one call. They fill the product's registers, and stay in the cache.
inline constexpr size_t kMostTiles = 24;

inline constexpr size_t kLeastWindow = 2, kMostWindow = 5;

struct Image {
  size_t height, width;
  size_t channels;           // whole vectors, if there are phases
  size_t stride;             // from one pixel to the next, with room for whole vectors
  size_t top = 0, left = 0;  // the padding
  size_t step = 1;

  [[gnu::always_inline]] size_t depth() const { return step * step * channels; }
};

struct Tiling {
  size_t window;  // within a phase
  Image input, output;
  size_t down, across;  // the tiles of an image
};

// Consecutive tiles, numbered through the images of a batch.
template <class T>
struct Tiles {
  size_t first, count;
  T* scratch;  // of scratch_size() numbers
};

// The distance between the matrices of two points. It spreads them over the cache's sets.
[[gnu::always_inline]] inline size_t point_stride(size_t rows, size_t columns) {
  return (rows * linalg::padded(columns) / linalg::kPad | 1) * linalg::kPad;
}

[[gnu::always_inline]] inline size_t scratch_size(const Tiling& tiling, size_t n_tiles) {
  return kPoints * (point_stride(n_tiles, tiling.input.depth()) +
                    point_stride(n_tiles, tiling.output.depth()));
}

// A matrix for each tap of the window, one below the other, and for each point.
template <class T>
struct Filters {
  size_t window, rows, columns;
  T* taps;
  size_t stride;  // of the taps' rows
  T* points;      // point_stride(rows, columns) apart, in an order that suits the instruction set
};

// Writes the points of the rows from `begin` to `end`.
template <class Target, class T>
void transform_filters(const Filters<T>& filters, size_t begin, size_t end);

// Turns a gradient by the points into one by the taps.
template <class Target, class T>
void find_tap_gradient(const Filters<T>& gradient, size_t begin, size_t end);

template <class T>
struct Forward {
  const T* input;
  const T* points;
  const T* bias;
  T* output;
};

template <class Target, class T>
void convolve(const Tiling& tiling, const Tiles<T>& tiles, const Forward<T>& arrays);

// Both gradients are added to, and either may be null.
template <class T>
struct Backward {
  const T* input;
  const T* output_gradient;
  const T* transposed_points;
  T* input_gradient;
  T* point_gradient;
};

template <class Target, class T>
void add_gradients(const Tiling& tiling, const Tiles<T>& tiles, const Backward<T>& arrays);

}  // namespace steepest::neural::winograd
