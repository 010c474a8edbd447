// Any convolution, as products that read the windows straight from the images, through two tables
// of offsets.
#pragma once

#include "kernels/neural/layers/frames.hpp"
#include "kernels/neural/windows.hpp"
#include "linalg/product.hpp"

namespace steepest::neural {

template <class T>
class DirectConvolver final : public Convolver<T> {
 public:
  using Part = typename Pass<T>::Part;

  DirectConvolver(const ConvolutionPlan<T>& plan, const Frames<T>& frames)
      : plan_(plan), frames_(frames), input_(plan.input), output_(plan.output) {
    for (size_t tap : grid(plan.window, {frames.line(), input_.stride})) {
      for (size_t c = 0; c < input_.shape.channels; ++c) taps_.push_back(tap + c);
    }
  }

  size_t group_size() const override { return frames_.group_size(); }

  size_t forward_cost(Pass<T>& pass) override {
    return output_.start(pass.n_samples) * (taps_.size() + Pass<T>::kPassCost) * width();
  }

  void forward(Range samples, Part& part) override {
    const T* frames = frames_.values(samples, part);
    const MatrixView<T> outputs = output_.values(samples);
    frames_.each_block(outputs.rows, part, [&](Range pixels) {
      const MatrixView<T> y = outputs.some_rows(pixels.begin, pixels.end);
      if (width() < y.columns) clear(y);
      STEEPEST_DISPATCH(linalg::multiply,
                        linalg::Product<T>{.a = frames,
                                           .a_rows = {0, frames_.starts(pixels.begin)},
                                           .a_depth = {0, taps_.data()},
                                           .b = plan_.weights.some_columns(0, width()),
                                           .c = y.data,
                                           .c_rows = {y.stride},
                                           .n_rows = y.rows,
                                           .bias = plan_.bias});
      output_.finish_values(y);
    });
  }

  size_t sums_size(Range filters) const override {
    return taps_.size() * padded(count_of(filters));
  }

  void prepare_input_gradient(Pass<T>& pass) override {
    const size_t channels = input_.shape.channels, n_taps = plan_.window[0] * plan_.window[1];
    grown(turned_, plan_.window[0] * output_.shape.channels * turned_stride());
    // Without padding, a tap's zeros reach over the next tap, which must be written after it.
    const size_t n_parts =
        pass.count_parts(Pass<T>::kPassCost * sums_size(plan_.filters()), is_padded() ? n_taps : 1);
    pass.run(n_parts, [&](size_t number, Part&) {
      const auto [begin, end] = even_part(n_taps, number, n_parts);
      for (size_t tap = begin; tap < end; ++tap) {
        const size_t column = tap % plan_.window[1] * input_.stride;
        STEEPEST_DISPATCH(
            linalg::transpose, plan_.weights.some_rows(tap * channels, (tap + 1) * channels),
            turned(tap / plan_.window[1]).some_columns(column, column + padded(channels)));
      }
    });
  }

  void backward(Range samples, Range filters, T* sums, bool input_wanted, Part& part) override {
    if (sums) add_weight_gradient(samples, filters, sums, part);
    if (input_wanted) find_input_gradient(samples, part);
  }

  MatrixView<T> weight_gradient(Pass<T>&, Range filters, T* sums) override {
    return {sums, taps_.size(), padded(count_of(filters))};
  }

 private:
  // The output's channels, in whole vectors.
  size_t width() const {
    return STEEPEST_DISPATCH(whole_vectors, output_.shape.channels, sizeof(T));
  }

  bool is_padded() const { return input_.stride % kPad == 0; }

  void add_weight_gradient(Range samples, Range filters, T* sums, Part& part) const {
    const T* frames = frames_.values(samples, part);
    const MatrixView<T> slopes = output_.gradient(samples).some_columns(
        filters.begin, std::min(padded(filters.end), width()));
    frames_.each_block(slopes.rows, part, [&](Range pixels) {
      STEEPEST_DISPATCH(linalg::multiply,
                        linalg::Product<T>{.a = frames,
                                           .a_rows = {0, taps_.data()},
                                           .a_depth = {0, frames_.starts(pixels.begin)},
                                           .b = slopes.some_rows(pixels.begin, pixels.end),
                                           .c = sums,
                                           .c_rows = {padded(count_of(filters))},
                                           .n_rows = taps_.size(),
                                           .adds = true});
    });
  }

  size_t turned_stride() const {
    return spread_stride(plan_.window[1] * input_.stride + (is_padded() ? 0 : kPad));
  }

  // The transposed weights of one line of the window, laid out as that line is in the image.
  MatrixView<T> turned(size_t line) {
    const size_t n_rows = output_.shape.channels;
    return {turned_.data() + line * n_rows * turned_stride(), n_rows,
            padded(plan_.window[1] * input_.stride), turned_stride()};
  }

  void find_input_gradient(Range samples, Part& part) {
    const MatrixView<T> slopes = output_.gradient(samples);
    T* frames = frames_.start_gradient(samples, part);
    frames_.each_block(slopes.rows, part, [&](Range pixels) {
      for (size_t line = 0; line < plan_.window[0]; ++line) {
        STEEPEST_DISPATCH(linalg::multiply,
                          linalg::Product<T>{.a = slopes.row(pixels.begin),
                                             .a_rows = {slopes.stride},
                                             .a_depth = {1},
                                             .b = turned(line),
                                             .c = frames + line * frames_.line(),
                                             .c_rows = {0, frames_.starts(pixels.begin)},
                                             .n_rows = pixels.end - pixels.begin,
                                             .adds = !frames_.is_pointwise()});
      }
    });
    frames_.finish_gradient(samples, frames);
  }

  ConvolutionPlan<T> plan_;
  const Frames<T>& frames_;
  Tensor<T>& input_;
  Tensor<T>& output_;
  std::vector<size_t> taps_;
  Array<T> turned_;
};

}  // namespace steepest::neural
