#include "kernels/neural/layers/layer_norm.hpp"

#include "linalg/vectors.hpp"

namespace steepest::neural {

using namespace STEEPEST_ISA;

namespace {

template <class T, size_t N = kLanes<T>>
STEEPEST_INLINE T sum_of_lanes(Vector<T, N> lanes) {
  if constexpr (N == 2) {
    return lanes[0] + lanes[1];
  } else {
    Vector<T, N / 2> halves[2];
    __builtin_memcpy(halves, &lanes, sizeof lanes);
    return sum_of_lanes<T, N / 2>(halves[0] + halves[1]);
  }
}

// The lanes of the vector at column j, with zeros in place of those past the row's end.
template <class T>
STEEPEST_INLINE Vector<T> within(size_t n_channels, size_t j, Vector<T> lanes) {
  if (j + kLanes<T> <= n_channels) return lanes;
  Vector<T> numbers = {};
  for (size_t lane = 0; lane < kLanes<T>; ++lane) numbers[lane] = static_cast<T>(lane);
  return numbers < static_cast<T>(j < n_channels ? n_channels - j : 0) ? lanes : 0;
}

// The mean over a row's channels of term(column).
template <class T, class Term>
STEEPEST_INLINE T mean_of(size_t n_channels, const Term& term) {
  // Short runs are summed apart, or rounding would grow with the width of the row.
  constexpr size_t kRun = 64 * kLanes<T>;
  double total = 0;
  for (size_t begin = 0; begin < n_channels; begin += kRun) {
    Vector<T> sums = {};
    for (size_t j = begin; j < begin + kRun && j < n_channels; j += kLanes<T>) {
      sums += within<T>(n_channels, j, term(j));
    }
    total += sum_of_lanes<T>(sums);
  }
  return static_cast<T>(total / static_cast<double>(n_channels));
}

template <class T>
STEEPEST_INLINE Vector<T> centred(const RowMoments<T>& moments, const T* x) {
  return (load(x) * moments.unit - moments.origin) - moments.mean;
}

// The inverse is zero or NaN if the squares overflow.
template <class T>
STEEPEST_INLINE RowMoments<T> moments_of(const T* x, size_t n_channels, double epsilon, T unit) {
  RowMoments<T> moments{unit, x[0] * unit, 0, 0};
  moments.mean = mean_of<T>(n_channels, [&](size_t j) { return centred(moments, x + j); });
  const T variance = mean_of<T>(n_channels, [&](size_t j) {
    const Vector<T> deviation = centred(moments, x + j);
    return deviation * deviation;
  });
  moments.inverse = static_cast<T>(1 / __builtin_sqrt(variance + epsilon * unit * unit));
  return moments;
}

}  // namespace

template <class, class T>
void normalize_rows(const NormalizedRows<T>& given, const T* shifts, double epsilon,
                    const MatrixView<T>& to) {
  constexpr T kSmallUnit = sizeof(T) == 4 ? 0x1p-80 : 0x1p-600;
  const NormalizedRows<T> rows = given;
  for (size_t i = 0; i < to.rows; ++i) {
    rows.moments[i] = moments_of<T>(rows.x.row(i), rows.n_channels, epsilon, 1);
    if (rows.moments[i].inverse > 0) continue;
    rows.moments[i] = moments_of(rows.x.row(i), rows.n_channels, epsilon, kSmallUnit);
  }
  fill(to, [=](size_t i, size_t j) {
    const Vector<T> standard =
        centred(rows.moments[i], rows.x.row(i) + j) * rows.moments[i].inverse;
    return within<T>(rows.n_channels, j, standard * load(rows.scales + j) + load(shifts + j));
  });
}

template <class, class T>
void differentiate_rows(const NormalizedRows<T>& given, const MatrixView<T>& gradient, T* by_scales,
                        T* by_shifts, const MatrixView<T>* by_x) {
  const NormalizedRows<T> rows = given;
  const size_t n_channels = rows.n_channels;
  for (size_t i = 0; i < gradient.rows; ++i) {
    const RowMoments<T> moments = rows.moments[i];
    const T* x = rows.x.row(i);
    const T* slopes = gradient.row(i);
    const auto standard = [&](size_t j) { return centred(moments, x + j) * moments.inverse; };
    const auto by_standard = [&](size_t j) { return load(slopes + j) * load(rows.scales + j); };
    for (size_t j = 0; j < n_channels; j += kLanes<T>) {
      const Vector<T> by_scale = within<T>(n_channels, j, load(slopes + j) * standard(j));
      store(by_scales + j, load(by_scales + j) + by_scale);
      store(by_shifts + j, load(by_shifts + j) + load(slopes + j));
    }
    if (!by_x) continue;
    // Each value also moves its row's mean and variance.
    const T offset = mean_of<T>(n_channels, by_standard);
    const T pull = mean_of<T>(n_channels, [&](size_t j) { return by_standard(j) * standard(j); });
    fill(by_x->some_rows(i, i + 1), [&](size_t, size_t j) {
      const Vector<T> slope = by_standard(j) - offset - standard(j) * pull;
      return within<T>(n_channels, j, slope * moments.inverse * moments.unit);
    });
  }
}

#define STEEPEST_INSTANTIATE(T)                                                                    \
  template void normalize_rows<Target>(const NormalizedRows<T>&, const T*, double,                 \
                                       const MatrixView<T>&);                                      \
  template void differentiate_rows<Target>(const NormalizedRows<T>&, const MatrixView<T>&, T*, T*, \
                                           const MatrixView<T>*);
STEEPEST_INSTANTIATE(float)
STEEPEST_INSTANTIATE(double)

}  // namespace steepest::neural
