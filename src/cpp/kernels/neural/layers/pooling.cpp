// 2-D pooling. Each thread takes some of the images, one at a time.
#include "kernels/neural/layer.hpp"
#include "kernels/neural/layers/grid.hpp"
#include "kernels/neural/windows.hpp"

namespace steepest::neural {
namespace {

template <class T>
class Pooling final : public Layer<T> {
 public:
  Pooling(const Stage<T>& stage, Tensor<T>& input, Tensor<T>& output)
      : Layer<T>(stage, input, output),
        maximum_(stage.settings.count("maximum")),
        rectified_(maximum_ && input.activation.kind == Activation::relu) {
    const Pair window = stage.settings.pair("window"), step = stage.settings.pair("step");
    starts_ =
        grid({stage.output.height, stage.output.width}, {step[0] * stage.input.width, step[1]});
    taps_ = grid(window, {stage.input.width, 1});
    require_fit(stage.input.channels == stage.output.channels && !starts_.empty() &&
                !taps_.empty() && starts_.back() + taps_.back() < stage.input.pixels());
    overlap_ = step[0] < window[0] || step[1] < window[1];
  }

  bool follows_queue() const override { return true; }

  void forward(Pass<T>& pass) override {
    if (maximum_) grown(choices_, output_.start(pass.n_samples) * output_.stride);
    each_image(pass, [this](Range image) {
      const MatrixView<T> x = input_.values(image), y = output_.values(image);
      if (maximum_) {
        STEEPEST_DISPATCH(pool_maxima, windows(), x, rectified_, y, choices(image));
      } else {
        STEEPEST_DISPATCH(pool_means, windows(), x, y);
      }
      output_.finish_values(y);
    });
  }

  void backward(Pass<T>& pass, bool input_wanted) override {
    if (!input_wanted) return;
    const bool writes_all = !overlap_ && starts_.size() * taps_.size() == input_.shape.pixels();
    each_image(pass, [this, writes_all](Range image) {
      const MatrixView<T> own = input_.gradient(image);
      if (!writes_all) std::fill_n(own.data, own.rows * own.stride, 0);
      STEEPEST_DISPATCH(unpool, windows(), output_.gradient(image), choices(image), own);
      if (!rectified_) input_.finish_gradient(own);
    });
  }

 private:
  using Layer<T>::input_, Layer<T>::output_;

  Windows windows() const { return {starts_.data(), taps_.data(), taps_.size(), overlap_}; }

  Choice<T>* choices(Range image) {
    return maximum_ ? choices_.data() + output_.start(image.begin) * output_.stride : nullptr;
  }

  template <class Task>
  void each_image(Pass<T>& pass, const Task& task) {
    pass.queue_over_samples(starts_.size() * taps_.size() * input_.stride, Pass<T>::kPassCost,
                            [task](Range samples, auto&) {
                              for (size_t i = samples.begin; i < samples.end; ++i)
                                task(Range{i, i + 1});
                            });
  }

  bool maximum_;
  bool rectified_;  // so that the choices take the place of the ReLU's derivative
  bool overlap_;
  std::vector<size_t> starts_, taps_;
  Array<Choice<T>> choices_;
};

const Registration<Pooling> registration("pooling");

}  // namespace
}  // namespace steepest::neural
