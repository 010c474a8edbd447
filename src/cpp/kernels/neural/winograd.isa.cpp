#include "kernels/neural/winograd.hpp"

#include "core/tiles.hpp"

#define STEEPEST_LAMBDA __attribute__((always_inline))

namespace steepest::STEEPEST_ISA {
namespace {

using namespace neural::winograd;

// Along each axis the points are 0, ±kNear, ±kFar and infinity. These round several times less
// than the usual 1 and 2, and their powers are exact.
constexpr double kNear = 0.625, kFar = 1.5;
constexpr double kNear2 = kNear * kNear, kFar2 = kFar * kFar;

// The values at the points of the polynomial with N coefficients.
template <class T, size_t N>
struct Evaluate {
  static constexpr size_t kIn = N, kOut = kSide;
  STEEPEST_INLINE static void apply(const Vector<T>* c, Vector<T>* at) {
    at[0] = c[0];
    pair(c, T{kNear}, at + 1);
    pair(c, T{kFar}, at + 3);
    at[5] = c[N - 1];
  }
  STEEPEST_INLINE static void pair(const Vector<T>* c, T point, Vector<T>* at) {
    Vector<T> even = c[(N - 1) / 2 * 2], odd = c[N / 2 * 2 - 1];
    STEEPEST_UNROLL
    for (size_t done = 2; done < N; ++done) {
      const size_t i = N - 1 - done;
      Vector<T>& sum = i % 2 ? odd : even;
      sum = sum * (point * point) + c[i];
    }
    at[0] = even + point * odd;
    at[1] = even - point * odd;
  }
};

template <class T, size_t N>
struct EvaluateAdjoint {
  static constexpr size_t kIn = kSide, kOut = N;
  STEEPEST_INLINE static void apply(const Vector<T>* at, Vector<T>* c) {
    const Vector<T> near[] = {at[1] + at[2], at[1] - at[2]}, far[] = {at[3] + at[4], at[3] - at[4]};
    c[0] = at[0] + near[0] + far[0];
    T near_power = 1, far_power = 1;
    STEEPEST_UNROLL
    for (size_t i = 1; i < N; ++i) {
      near_power *= T{kNear};
      far_power *= T{kFar};
      const Vector<T> term = near_power * near[i % 2];
      c[i] = (i + 1 < N ? term : term + at[5]) + far_power * far[i % 2];
    }
  }
};

// The sum over the points of a value times the monic polynomial that is zero at the other ones.
template <class T>
struct Interpolate {
  static constexpr size_t kIn = kSide, kOut = kSide;
  STEEPEST_INLINE static void apply(const Vector<T>* at, Vector<T>* c) {
    const Vector<T> near_sum = at[1] + at[2], near_gap = at[1] - at[2];
    const Vector<T> far_sum = at[3] + at[4], far_gap = at[3] - at[4];
    c[0] = T{kNear2 * kFar2} * at[0];
    c[1] = T{kNear2 * kFar2} * at[5] - T{kNear * kFar2} * near_gap - T{kFar * kNear2} * far_gap;
    c[2] = T{-kNear2 - kFar2} * at[0] - T{kFar2} * near_sum - T{kNear2} * far_sum;
    c[3] = T{-kNear2 - kFar2} * at[5] + T{kNear} * near_gap + T{kFar} * far_gap;
    c[4] = at[0] + near_sum + far_sum;
    c[5] = at[5];
  }
};

template <class T>
struct InterpolateAdjoint {
  static constexpr size_t kIn = kSide, kOut = kSide;
  STEEPEST_INLINE static void apply(const Vector<T>* c, Vector<T>* at) {
    const Vector<T> near_even = c[4] - T{kFar2} * c[2], near_odd = c[3] - T{kFar2} * c[1];
    const Vector<T> far_even = c[4] - T{kNear2} * c[2], far_odd = c[3] - T{kNear2} * c[1];
    at[0] = c[4] - T{kNear2 + kFar2} * c[2] + T{kNear2 * kFar2} * c[0];
    at[1] = near_even + T{kNear} * near_odd;
    at[2] = near_even - T{kNear} * near_odd;
    at[3] = far_even + T{kFar} * far_odd;
    at[4] = far_even - T{kFar} * far_odd;
    at[5] = c[5] - T{kNear2 + kFar2} * c[3] + T{kNear2 * kFar2} * c[1];
  }
};

// Lagrange's denominators, which the filters carry: each such polynomial at its own point.
constexpr double kNearValue = 2 * kNear2 * (kNear2 - kFar2),
                 kFarValue = 2 * kFar2 * (kFar2 - kNear2);
constexpr double kDenominators[] = {kNear2 * kFar2, kNearValue, kNearValue,
                                    kFarValue,      kFarValue,  1};

template <class T>
STEEPEST_INLINE T scale_at(size_t y, size_t x) {
  return static_cast<T>(1 / (kDenominators[y] * kDenominators[x]));
}

// Applies a map along both axes of a square of vectors, with get(y, x) and put(y, x, vector).
template <class T, class Map, class Get, class Put>
STEEPEST_INLINE void map_square(const Get get, const Put put) {
  Vector<T> half[Map::kOut][Map::kIn], from[Map::kIn], to[Map::kOut];
  STEEPEST_UNROLL
  for (size_t y = 0; y < Map::kIn; ++y) {
    STEEPEST_UNROLL
    for (size_t x = 0; x < Map::kIn; ++x) from[x] = get(y, x);
    Map::apply(from, to);
    STEEPEST_UNROLL
    for (size_t x = 0; x < Map::kOut; ++x) half[x][y] = to[x];
  }
  STEEPEST_UNROLL
  for (size_t x = 0; x < Map::kOut; ++x) {
    Map::apply(half[x], to);
    STEEPEST_UNROLL
    for (size_t y = 0; y < Map::kOut; ++y) put(y, x, to[y]);
  }
}

template <class T>
STEEPEST_INLINE size_t in_vectors(size_t size) {
  return (size + kLanes<T> - 1) / kLanes<T> * kLanes<T>;
}

// A matrix for each point, with a row for each tile. The points go column by column.
template <class T>
struct Planes {
  T* data;
  size_t channels, width, stride;

  STEEPEST_INLINE Planes(T* start, size_t n_tiles, size_t n_channels)
      : data(start),
        channels(n_channels),
        width(in_vectors<T>(n_channels)),
        stride(point_stride(n_tiles, n_channels)) {}
  STEEPEST_INLINE T* plane(size_t point) const { return data + point * stride; }
};

// Where a tile lies among the images. Bit 8 y + x of `inside` says if that pixel is in its image.
struct Square {
  size_t start;  // wraps around below zero, for a corner in the padding
  uint64_t inside;

  STEEPEST_INLINE bool has(size_t y, size_t x) const { return inside >> (8 * y + x) & 1; }
};

template <size_t Side>
STEEPEST_INLINE Square square_at(const Image& image, size_t sample, size_t y, size_t x) {
  uint64_t rows = 0, columns = 0;
  STEEPEST_UNROLL
  for (size_t i = 0; i < Side; ++i) {
    rows |= uint64_t{y + i * image.step < image.height} << 8 * i;
    columns |= uint64_t{x + i * image.step < image.width} << i;
  }
  return {((sample * image.height + y) * image.width + x) * image.stride, rows * columns};
}

// Calls visit(square, channel, offset in a plane) for each vector of each phase of each tile.
template <size_t Side, class T, class Visit>
STEEPEST_INLINE void each_square(const Tiling tiling, const Tiles<T> tiles, const Image image,
                                 const Visit visit) {
  const size_t spacing = (kSide + 1 - tiling.window) * image.step;
  size_t across = tiles.first % tiling.across, down = tiles.first / tiling.across % tiling.down;
  size_t sample = tiles.first / tiling.across / tiling.down;
  for (size_t t = 0, offset = 0; t < tiles.count; ++t) {
    const size_t top = down * spacing - image.top, left = across * spacing - image.left;
    for (size_t y = 0; y < image.step; ++y) {
      for (size_t x = 0; x < image.step; ++x) {
        const Square square = square_at<Side>(image, sample, top + y, left + x);
        for (size_t j = 0; j < image.channels; j += kLanes<T>, offset += kLanes<T>) {
          visit(square, j, offset);
        }
      }
    }
    if (++across < tiling.across) continue;
    across = 0;
    if (++down < tiling.down) continue;
    down = 0;
    ++sample;
  }
}

// Maps squares of the images to the points.
template <class Map, class T>
[[gnu::noinline]] void gather(const Tiling& tiling, const Tiles<T>& tiles, const Image image,
                              const T* pixels, const Planes<T> planes) {
  const size_t next = image.step * image.stride, below = image.width * next;
  each_square<Map::kIn>(tiling, tiles, image, [=](Square square, size_t j, size_t offset) {
    T* to = planes.data + offset;
    map_square<T, Map>(
        [=](size_t y, size_t x) STEEPEST_LAMBDA {
          const size_t place = square.start + j + y * below + x * next;
          return square.has(y, x) ? load(pixels + place) : Vector<T>{};
        },
        [&](size_t, size_t, Vector<T> value) STEEPEST_LAMBDA {
          store(to, value);
          to += planes.stride;
        });
  });
}

// Maps the points to squares of the images. It adds them to the bias, or else to the images.
template <class Map, bool Biased, class T>
[[gnu::noinline]] void scatter(const Tiling& tiling, const Tiles<T>& tiles, const Image image,
                               const Planes<T> planes, const T* bias, T* pixels) {
  const size_t next = image.step * image.stride, below = image.width * next;
  each_square<Map::kOut>(tiling, tiles, image, [=](Square square, size_t j, size_t offset) {
    const T* from = planes.data + offset;
    // The points come column by column, so the square is transposed.
    map_square<T, Map>(
        [&](size_t, size_t) STEEPEST_LAMBDA {
          const Vector<T> value = load(from);
          from += planes.stride;
          return value;
        },
        [=](size_t x, size_t y, Vector<T> value) STEEPEST_LAMBDA {
          if (!square.has(y, x)) return;
          T* to = pixels + (square.start + j + y * below + x * next);
          store(to, value + load(Biased ? bias + j : to));
        });
  });
}

// The filters of a point lie in panels of this many vectors, so a product reads them in order.
constexpr size_t kPanelVectors = kRegisters / 8;

template <class T>
constexpr size_t kPanel = kPanelVectors * kLanes<T>;

template <class T>
STEEPEST_INLINE size_t place_in_panels(const Filters<T>& filters, size_t row, size_t column) {
  const size_t first = column / kPanel<T> * kPanel<T>;
  const size_t width = smaller(kPanel<T>, in_vectors<T>(filters.columns) - first);
  return first * filters.rows + row * width + column - first;
}

// C = A B or C += A B, for a panel of B and C.
template <class T>
struct PanelProduct {
  const T* a;
  size_t a_row, a_depth;
  const T* b;
  size_t b_stride;
  T* c;
  size_t c_stride, rows, depth;
};

template <class T, size_t Rows, size_t Vectors, bool Adds>
STEEPEST_INLINE void multiply_rows(const PanelProduct<T>& p, size_t row) {
  Tile<T, Rows, Vectors> tile;
  const T *a = p.a + row * p.a_row, *b = p.b;
  // The sums by the filters run along the rows of A, and all others across them.
  const size_t a_row = Adds ? 1 : p.a_row, a_depth = Adds ? p.a_depth : 1;
  const size_t b_stride = Adds ? p.b_stride : Vectors * kLanes<T>;
  const size_t c_stride = Adds ? Vectors * kLanes<T> : p.c_stride;
  size_t left = p.depth;
  do {
    tile.add_outer([&](size_t r) { return a[r * a_row]; }, b);
    a += a_depth;
    b += b_stride;
  } while (--left > 0);
  T* c = p.c + row * c_stride;
  tile.each([&](size_t r, size_t v, Vector<T> sum) STEEPEST_LAMBDA {
    T* to = c + r * c_stride + v * kLanes<T>;
    store(to, Adds ? sum + load(to) : sum);
  });
}

template <bool Adds, class T>
STEEPEST_INLINE void multiply_panel(const PanelProduct<T> p, size_t width) {
  with_count<kPanelVectors>(width / kLanes<T>, [&]<size_t Vectors>() STEEPEST_LAMBDA {
    constexpr size_t kRows = Vectors == kPanelVectors ? 6 : 8;
    for (size_t row = 0, count; row < p.rows; row += count) {
      const size_t left = p.rows - row;
      count = left <= kRows ? left : smaller(kRows, (left + 1) / 2);
      with_count<kRows>(count, [&]<size_t Rows>() STEEPEST_LAMBDA {
        multiply_rows<T, Rows, Vectors, Adds>(p, row);
      });
    }
  });
}

// At each point, to = from times the filters.
template <class T>
[[gnu::noinline]] void apply_filters(const Planes<T> from, const T* filters, const Planes<T> to,
                                     size_t n_tiles) {
  for (size_t point = 0; point < kPoints; ++point) {
    const T* own = filters + point * point_stride(from.channels, to.channels);
    for (size_t j = 0; j < to.width; j += kPanel<T>) {
      const size_t width = smaller(kPanel<T>, to.width - j);
      multiply_panel<false, T>({from.plane(point), from.width, 1, own + j * from.channels, width,
                                to.plane(point) + j, to.width, n_tiles, from.channels},
                               width);
    }
  }
}

// At each point, the filters gain the transpose of `inputs` times `slopes`.
template <class T>
[[gnu::noinline]] void add_to_filters(const Planes<T> inputs, const Planes<T> slopes, T* filters,
                                      size_t n_tiles) {
  for (size_t point = 0; point < kPoints; ++point) {
    T* own = filters + point * point_stride(inputs.channels, slopes.channels);
    for (size_t j = 0; j < slopes.width; j += kPanel<T>) {
      const size_t width = smaller(kPanel<T>, slopes.width - j);
      multiply_panel<true, T>(
          {inputs.plane(point), 1, inputs.width, slopes.plane(point) + j, slopes.width,
           own + j * inputs.channels, width, inputs.channels, n_tiles},
          width);
    }
  }
}

template <class Call>
STEEPEST_INLINE void with_window(size_t window, const Call& call) {
  with_count<kMostWindow>(window, [&]<size_t Window>() {
    if constexpr (Window >= kLeastWindow) call.template operator()<Window>();
  });
}

// Calls visit<Window>(tap, point) for each vector of some rows. Those two give its addresses.
template <class T, class Visit>
STEEPEST_INLINE void each_filter(const Filters<T> filters, size_t begin, size_t end,
                                 const Visit visit) {
  const size_t stride = point_stride(filters.rows, filters.columns);
  with_window(filters.window, [&]<size_t Window>() {
    for (size_t j = 0; j < filters.columns; j += kLanes<T>) {
      for (size_t row = begin; row < end; ++row) {
        T* taps = filters.taps + row * filters.stride + j;
        T* points = filters.points + place_in_panels(filters, row, j);
        visit.template operator()<Window>(
            [=](size_t y, size_t x) {
              return taps + (y * Window + x) * filters.rows * filters.stride;
            },
            [=](size_t y, size_t x) { return points + (x * kSide + y) * stride; });
      }
    }
  });
}

}  // namespace
}  // namespace steepest::STEEPEST_ISA

namespace steepest::neural::winograd {

using namespace STEEPEST_ISA;

template <class, class T>
void transform_filters(const Filters<T>& filters, size_t begin, size_t end) {
  each_filter(filters, begin, end, []<size_t Window>(const auto tap, const auto point) {
    map_square<T, Evaluate<T, Window>>(
        [=](size_t y, size_t x) STEEPEST_LAMBDA { return load(tap(y, x)); },
        [=](size_t y, size_t x, Vector<T> value)
            STEEPEST_LAMBDA { store(point(y, x), value * scale_at<T>(y, x)); });
  });
}

template <class, class T>
void find_tap_gradient(const Filters<T>& gradient, size_t begin, size_t end) {
  each_filter(gradient, begin, end, []<size_t Window>(const auto tap, const auto point) {
    map_square<T, EvaluateAdjoint<T, Window>>(
        [=](size_t y, size_t x) STEEPEST_LAMBDA { return load(point(y, x)) * scale_at<T>(y, x); },
        [=](size_t y, size_t x, Vector<T> value) STEEPEST_LAMBDA { store(tap(y, x), value); });
  });
}

template <class, class T>
void convolve(const Tiling& tiling, const Tiles<T>& tiles, const Forward<T>& arrays) {
  const Planes<T> inputs(tiles.scratch, tiles.count, tiling.input.depth());
  const Planes<T> outputs(inputs.plane(kPoints), tiles.count, tiling.output.depth());
  gather<InterpolateAdjoint<T>>(tiling, tiles, tiling.input, arrays.input, inputs);
  apply_filters(inputs, arrays.points, outputs, tiles.count);
  with_window(tiling.window, [&]<size_t Window>() {
    scatter<EvaluateAdjoint<T, kSide + 1 - Window>, true>(tiling, tiles, tiling.output, outputs,
                                                          arrays.bias, arrays.output);
  });
}

template <class, class T>
void add_gradients(const Tiling& tiling, const Tiles<T>& tiles, const Backward<T>& arrays) {
  const Planes<T> inputs(tiles.scratch, tiles.count, tiling.input.depth());
  const Planes<T> slopes(inputs.plane(kPoints), tiles.count, tiling.output.depth());
  with_window(tiling.window, [&]<size_t Window>() {
    gather<Evaluate<T, kSide + 1 - Window>>(tiling, tiles, tiling.output, arrays.output_gradient,
                                            slopes);
  });
  if (arrays.point_gradient) {
    gather<InterpolateAdjoint<T>>(tiling, tiles, tiling.input, arrays.input, inputs);
    add_to_filters(inputs, slopes, arrays.point_gradient, tiles.count);
  }
  if (arrays.input_gradient) {
    apply_filters(slopes, arrays.transposed_points, inputs, tiles.count);
    scatter<Interpolate<T>, false, T>(tiling, tiles, tiling.input, inputs, nullptr,
                                      arrays.input_gradient);
  }
}

#define STEEPEST_INSTANTIATE(T)                                                      \
  template void transform_filters<Target>(const Filters<T>&, size_t, size_t);        \
  template void find_tap_gradient<Target>(const Filters<T>&, size_t, size_t);        \
  template void convolve<Target>(const Tiling&, const Tiles<T>&, const Forward<T>&); \
  template void add_gradients<Target>(const Tiling&, const Tiles<T>&, const Backward<T>&);
STEEPEST_INSTANTIATE(float)
STEEPEST_INSTANTIATE(double)

}  // namespace steepest::neural::winograd
