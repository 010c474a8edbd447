// 2-D convolution. Each thread takes some of the images, one at a time.
#include "kernels/neural/layer.hpp"
#include "kernels/neural/layers/grid.hpp"
#include "linalg/product.hpp"

namespace steepest::neural {
namespace {

// The product reads the windows straight from the image, through two tables of offsets.
template <class T>
class Convolution final : public Layer<T> {
 public:
  Convolution(const Stage<T>& stage, Tensor<T>& input, Tensor<T>& output)
      : Layer<T>(stage, input, output),
        window_(stage.settings.pair("window")),
        padding_(stage.settings.pair("padding")),
        weights_(this->parameter(0, window_[0] * window_[1] * stage.input.channels,
                                 stage.output.channels)),
        bias_(this->parameter(1, 1, stage.output.channels)) {
    // The input needs no padding, which would make a grey image 16 times as large.
    if (input.is_input) input.stride = stage.input.channels;
    const Pair step = stage.settings.pair("step");
    const auto side = [&](size_t axis, size_t size, size_t n_windows) {
      return std::max(size + padding_[axis], (n_windows - 1) * step[axis] + window_[axis]);
    };
    line_ = side(1, stage.input.width, stage.output.width) * input.stride;
    frame_size_ = side(0, stage.input.height, stage.output.height) * line_;
    starts_ =
        grid({stage.output.height, stage.output.width}, {step[0] * line_, step[1] * input.stride});
    for (size_t tap : grid(window_, {line_, input.stride})) {
      for (size_t c = 0; c < stage.input.channels; ++c) taps_.push_back(tap + c);
    }
  }

  void forward(Pass<T>& pass) override {
    const MatrixView<T> w = weights_.view();
    pass.over_samples(starts_.size() * w.columns, taps_.size() + Pass<T>::kPassCost,
                      [&](Range samples, Part& part) {
                        for (size_t i = samples.begin; i < samples.end; ++i) {
                          const MatrixView<T> y = output_.values({i, i + 1});
                          STEEPEST_DISPATCH(linalg::multiply,
                                            linalg::Product<T>{.a = framed(i, part),
                                                               .a_rows = {0, starts_.data()},
                                                               .a_depth = {0, taps_.data()},
                                                               .b = w,
                                                               .c = y.data,
                                                               .c_rows = {y.stride},
                                                               .n_rows = y.rows,
                                                               .bias = bias_.values});
                          output_.finish_values(y);
                        }
                      });
  }

  void backward(Pass<T>& pass, bool input_wanted) override {
    const MatrixView<T> w = weights_.view();
    const size_t size = (w.rows + 1) * w.columns;  // the bias has the last row
    const size_t work = starts_.size() * size;
    const size_t n_parts = pass.count_parts(pass.n_samples * work, pass.n_samples);
    const auto sums_of = [&](Part& part) {
      return MatrixView<T>{grown(part.spares[0], size), w.rows + 1, w.columns, w.columns};
    };
    if (input_wanted) turn_weights(w);
    pass.run(n_parts, [&](size_t number, Part& part) {
      const MatrixView<T> sums = sums_of(part);
      std::fill_n(sums.data, size, 0);
      const auto [begin, end] = even_part(pass.n_samples, number, n_parts);
      for (size_t i = begin; i < end; ++i) {
        if (pass.learning != Learning::none) add_weight_gradient(i, sums, part);
        if (input_wanted) find_input_gradient(i, part);
        part.count_work(2 * work);
      }
    });
    if (pass.learning == Learning::none) return;
    pass.run(1, [&](size_t, Part& part) {
      for (size_t other = 1; other < n_parts; ++other)
        STEEPEST_DISPATCH(linalg::add, sums_of(pass.parts[other]), sums_of(part));
      pass.learn(weights_, sums_of(part).some_rows(0, w.rows), 0, 0, part);
      pass.learn(bias_, sums_of(part).some_rows(w.rows, w.rows + 1), 0, 0, part);
    });
  }

 private:
  using Part = typename Pass<T>::Part;
  using Layer<T>::stage_, Layer<T>::input_, Layer<T>::output_;

  // A frame is an image with its border of zeros.
  T* empty_frame(Part& part) const {
    T* frame = grown(part.spares[1], frame_size_ + kPad);
    std::fill_n(frame, frame_size_ + kPad, 0);
    return frame;
  }

  // Calls visit(offset in the image, offset in the frame, length) on each line of pixels.
  template <class Visit>
  void each_line(const Visit& visit) const {
    const size_t length = stage_.input.width * input_.stride;
    for (size_t y = 0; y < stage_.input.height; ++y) {
      visit(y * length, (y + padding_[0]) * line_ + padding_[1] * input_.stride, length);
    }
  }

  const T* framed(size_t sample, Part& part) {
    const T* image = input_.values({sample, sample + 1}).data;
    if (frame_size_ == stage_.input.pixels() * input_.stride) return image;
    T* frame = empty_frame(part);
    each_line([&](size_t from, size_t to, size_t length) {
      std::copy_n(image + from, length, frame + to);
    });
    return frame;
  }

  void add_weight_gradient(size_t sample, const MatrixView<T>& sums, Part& part) {
    const MatrixView<T> slopes = output_.gradient({sample, sample + 1});
    STEEPEST_DISPATCH(linalg::multiply, linalg::Product<T>{.a = framed(sample, part),
                                                           .a_rows = {0, taps_.data()},
                                                           .a_depth = {0, starts_.data()},
                                                           .b = slopes,
                                                           .c = sums.data,
                                                           .c_rows = {sums.stride},
                                                           .n_rows = taps_.size(),
                                                           .adds = true});
    STEEPEST_DISPATCH(linalg::add, slopes,
                      MatrixView<T>{sums.row(taps_.size()), 1, sums.columns, 0});
  }

  // The transposed weights of one line of the window, laid out as that line is in the image.
  MatrixView<T> turned(size_t line) {
    const size_t width = padded(window_[1] * input_.stride), size = stage_.output.channels * width;
    return {grown(turned_, window_[0] * size + kPad) + line * size, stage_.output.channels, width,
            width};
  }

  void turn_weights(const MatrixView<T>& w) {
    for (size_t line = 0, row = 0; line < window_[0]; ++line) {
      const MatrixView<T> to = turned(line);
      for (size_t x = 0; x < window_[1]; ++x) {
        for (size_t c = 0; c < stage_.input.channels; ++c, ++row) {
          for (size_t j = 0; j < to.rows; ++j) to.row(j)[x * input_.stride + c] = w.row(row)[j];
        }
      }
    }
  }

  void find_input_gradient(size_t sample, Part& part) {
    const MatrixView<T> slopes = output_.gradient({sample, sample + 1}),
                        own = input_.gradient({sample, sample + 1});
    T* frame = empty_frame(part);
    for (size_t line = 0; line < window_[0]; ++line) {
      STEEPEST_DISPATCH(linalg::multiply, linalg::Product<T>{.a = slopes.data,
                                                             .a_rows = {slopes.stride},
                                                             .a_depth = {1},
                                                             .b = turned(line),
                                                             .c = frame + line * line_,
                                                             .c_rows = {0, starts_.data()},
                                                             .n_rows = slopes.rows,
                                                             .adds = true});
    }
    each_line([&](size_t to, size_t from, size_t length) {
      std::copy_n(frame + from, length, own.data + to);
    });
    input_.finish_gradient(own);
  }

  Pair window_, padding_;
  const Parameter<T>& weights_;
  const Parameter<T>& bias_;
  size_t line_, frame_size_;
  std::vector<size_t> starts_, taps_;
  Array<T> turned_;
};

const Registration<Convolution> registration("convolution");

}  // namespace
}  // namespace steepest::neural
