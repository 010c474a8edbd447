// Copies of a convolution's images with their borders of zeros, and where the windows lie in them.
#pragma once

#include "kernels/neural/layers/convolver.hpp"
#include "kernels/neural/layers/grid.hpp"
#include "linalg/product.hpp"

namespace steepest::neural {

template <class T>
class Frames {
 public:
  using Part = typename Pass<T>::Part;

  // A product takes this many windows, so that a panel of them stays in the first-level cache.
  static constexpr size_t kBlock = 8 * linalg::kRowMultiple;

  explicit Frames(const ConvolutionPlan<T>& plan)
      : input_(plan.input), window_work_(plan.weights.rows * plan.weights.columns) {
    constexpr size_t kGroupValues = 1 << 16;
    const Shape from = input_.shape, to = plan.output.shape;
    const auto side = [&](size_t axis, size_t size, size_t n_windows) {
      return std::max(size + plan.padding[axis],
                      (n_windows - 1) * plan.step[axis] + plan.window[axis]);
    };
    line_ = side(1, from.width, to.width) * input_.stride;
    size_ = side(0, from.height, to.height) * line_;
    corner_ = plan.padding[0] * line_ + plan.padding[1] * input_.stride;
    group_size_ = std::max<size_t>(std::min(kBlock / to.pixels(), kGroupValues / size_), 1);
    const auto own =
        grid({to.height, to.width}, {plan.step[0] * line_, plan.step[1] * input_.stride});
    for (size_t i = 0; i < group_size_; ++i) {
      for (size_t start : own) starts_.push_back(i * size_ + start);
    }
    pointwise_ = in_place() && plan.window == Pair{1, 1} && from.pixels() == to.pixels();
  }

  size_t group_size() const { return group_size_; }
  size_t line() const { return line_; }

  // The offsets of a group's windows, from the given one on.
  const size_t* starts(size_t first) const { return &starts_[first]; }

  // Whether each pixel is a window.
  bool is_pointwise() const { return pointwise_; }

  // Calls visit(range) on each block of a group's windows.
  template <class Visit>
  void each_block(size_t n_windows, Part& part, const Visit& visit) const {
    in_pieces({0, n_windows}, kBlock, [&](Range windows) {
      visit(windows);
      part.count_work((windows.end - windows.begin) * window_work_);
    });
  }

  // A vector may be read from any of these numbers, or added to any of a gradient's.
  T* values(Range samples, Part& part) const {
    T* images = input_.values(samples).data;
    if (in_place()) return images;
    T* frames = empty_frames(samples, part);
    each_line(samples, [&](size_t from, size_t to, size_t length) {
      std::copy_n(images + from, length, frames + to);
    });
    return frames;
  }

  // Returns zeros to add to, unless the windows are pointwise. They replace the frames' values.
  T* start_gradient(Range samples, Part& part) const {
    if (!in_place()) return empty_frames(samples, part);
    if (!pointwise_) clear(input_.gradient(samples));
    return input_.gradient(samples).data;
  }

  void finish_gradient(Range samples, const T* frames) const {
    const MatrixView<T> own = input_.gradient(samples);
    if (!in_place()) {
      each_line(samples, [&](size_t to, size_t from, size_t length) {
        std::copy_n(frames + from, length, own.data + to);
      });
    }
    input_.finish_gradient(own);
  }

 private:
  bool in_place() const {
    return input_.stride % kPad == 0 && size_ == input_.shape.pixels() * input_.stride;
  }

  T* empty_frames(Range samples, Part& part) const {
    const size_t size = (samples.end - samples.begin) * size_ + kPad;
    T* frames = grown(part.spares[1], size);
    std::fill_n(frames, size, 0);
    return frames;
  }

  // Calls visit(offset in the images, offset in the frames, length) on each line of pixels.
  template <class Visit>
  void each_line(Range samples, const Visit& visit) const {
    const size_t length = input_.shape.width * input_.stride, height = input_.shape.height;
    for (size_t i = 0; i < samples.end - samples.begin; ++i) {
      for (size_t y = 0; y < height; ++y) {
        visit((i * height + y) * length, i * size_ + corner_ + y * line_, length);
      }
    }
  }

  const Tensor<T>& input_;
  size_t window_work_, line_, size_, corner_, group_size_;
  bool pointwise_;
  std::vector<size_t> starts_;
};

}  // namespace steepest::neural
