#include "kernels/neural/windows.hpp"

#include "core/tiles.hpp"

namespace steepest::STEEPEST_ISA {
namespace {

// A window's pixels, as offsets. The loops over the commonest window, of four, are unrolled.
template <size_t Fixed>
struct Taps {
  const size_t* pixels;
  size_t count, stride;
  size_t known[Fixed + 1];

  STEEPEST_INLINE Taps(const neural::Windows& windows, size_t pixel_stride)
      : pixels(windows.taps), count(windows.n_taps), stride(pixel_stride) {
    for (size_t t = 0; t != Fixed; ++t) known[t] = pixels[t] * stride;
  }
  STEEPEST_INLINE size_t size() const { return Fixed ? Fixed : count; }
  STEEPEST_INLINE size_t operator[](size_t t) const {
    return Fixed ? known[t] : pixels[t] * stride;
  }
};

// Calls visit(taps, offset in the image, offset in the pooled image) for each vector.
template <class T, class Visit>
STEEPEST_INLINE void each_window(const neural::Windows windows, size_t stride,
                                 const MatrixView<T> pooled, const Visit visit) {
  const auto with = [=](const auto taps) {
    for (size_t i = 0; i < pooled.rows; ++i) {
      for (size_t j = 0, start = windows.starts[i] * stride; j < pooled.columns; j += kLanes<T>) {
        visit(taps, start + j, i * pooled.stride + j);
      }
    }
  };
  windows.n_taps == 4 ? with(Taps<4>(windows, stride)) : with(Taps<0>(windows, stride));
}

// Gives each pixel of each window share(offset in the pooled image)(tap).
template <class T, class Share>
STEEPEST_INLINE void spread(const neural::Windows windows, const MatrixView<T> pooled,
                            const MatrixView<T> gradient, const Share share) {
  each_window(windows, gradient.stride, pooled, [=](const auto& taps, size_t at, size_t place) {
    const auto of_tap = share(place);
    for (size_t t = 0; t < taps.size(); ++t) {
      T* to = gradient.data + at + taps[t];
      store(to, windows.overlap ? load(to) + of_tap(t) : of_tap(t));
    }
  });
}

// Calls visit(offset in the images, address in the rows) for each vector.
template <class T, class Visit>
STEEPEST_INLINE void each_run(const neural::Runs runs, const MatrixView<T> rows, size_t spacing,
                              const Visit visit) {
  for (size_t i = 0; i < rows.rows; ++i) {
    for (size_t run = 0, start = runs.starts[i]; run < runs.count; ++run) {
      const size_t place = start + runs.offsets[run];
      T* own = rows.row(i) + run * spacing;
      for (size_t j = 0; j < runs.length; j += kLanes<T>) visit(place + j, own + j);
    }
  }
}

}  // namespace
}  // namespace steepest::STEEPEST_ISA

namespace steepest::neural {

using namespace STEEPEST_ISA;

template <class>
size_t whole_vectors(size_t count, size_t item_bytes) {
  return (count * item_bytes + kVectorBytes - 1) / kVectorBytes * kVectorBytes / item_bytes;
}

template <class, class T>
void pool_maxima(const Windows& windows, const MatrixView<T>& image, bool rectified,
                 const MatrixView<T>& pooled, Choice<T>* choices) {
  const T* x = image.data;
  T* y = pooled.data;
  const T floor = rectified ? 0 : -__builtin_inff();
  each_window(windows, image.stride, pooled, [=](const auto& taps, size_t at, size_t place) {
    Vector<T> best = load(x + at), faults = {};
    Vector<Choice<T>> choice = {};
    for (size_t t = 1; t < taps.size(); ++t) {
      const Vector<T> own = load(x + at + taps[t]);
      choice = own > best ? static_cast<Choice<T>>(t) : choice;
      best = larger(own, best);
      // The product makes a NaN of any NaN, which a comparison would pass over.
      faults += 0 * own;
    }
    store(y + place, best + faults);
    store(choices + place, choice | (best <= floor));
  });
}

template <class, class T>
void pool_means(const Windows& windows, const MatrixView<T>& image, const MatrixView<T>& pooled) {
  const T* x = image.data;
  T* y = pooled.data;
  each_window(windows, image.stride, pooled, [=](const auto& taps, size_t at, size_t place) {
    Vector<T> sum = {};
    for (size_t t = 0; t < taps.size(); ++t) sum += load(x + at + taps[t]);
    store(y + place, sum / static_cast<T>(taps.size()));
  });
}

template <class, class T>
void unpool(const Windows& windows, const MatrixView<T>& pooled_gradient, const Choice<T>* choices,
            const MatrixView<T>& gradient) {
  const T* slopes = pooled_gradient.data;
  if (choices) {
    return spread(windows, pooled_gradient, gradient, [=](size_t place) {
      return [slope = load(slopes + place), choice = load(choices + place)](size_t tap) {
        return choice == static_cast<Choice<T>>(tap) ? slope : 0;
      };
    });
  }
  spread(windows, pooled_gradient, gradient,
         [=, size = static_cast<T>(windows.n_taps)](size_t place) {
           return [share = load(slopes + place) / size](size_t) { return share; };
         });
}

template <class, class T>
void unfold(const Runs& runs, const T* images, const MatrixView<T>& rows) {
  each_run(runs, rows, runs.length,
           [=](size_t place, T* own) { store(own, load(images + place)); });
}

template <class, class T>
void fold(const Runs& runs, const MatrixView<T>& rows, T* images) {
  each_run(runs, rows, linalg::padded(runs.length),
           [=](size_t place, T* own) { store(images + place, load(images + place) + load(own)); });
}

#define STEEPEST_INSTANTIATE(T)                                                                 \
  template void unfold<Target>(const Runs&, const T*, const MatrixView<T>&);                    \
  template void fold<Target>(const Runs&, const MatrixView<T>&, T*);                            \
  template void pool_maxima<Target>(const Windows&, const MatrixView<T>&, bool,                 \
                                    const MatrixView<T>&, Choice<T>*);                          \
  template void pool_means<Target>(const Windows&, const MatrixView<T>&, const MatrixView<T>&); \
  template void unpool<Target>(const Windows&, const MatrixView<T>&, const Choice<T>*,          \
                               const MatrixView<T>&);
STEEPEST_INSTANTIATE(float)
STEEPEST_INSTANTIATE(double)
template size_t whole_vectors<Target>(size_t, size_t);

}  // namespace steepest::neural
