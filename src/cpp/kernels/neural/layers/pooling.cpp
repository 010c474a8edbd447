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
      : Layer<T>(stage, input, output), maximum_(stage.settings.count("maximum")) {
    const Pair step = stage.settings.pair("step");
    starts_ =
        grid({stage.output.height, stage.output.width}, {step[0] * stage.input.width, step[1]});
    taps_ = grid(stage.settings.pair("window"), {stage.input.width, 1});
    require_fit(stage.input.channels == stage.output.channels && !starts_.empty() &&
                !taps_.empty() && starts_.back() + taps_.back() < stage.input.pixels());
  }

  void forward(Pass<T>& pass) override {
    each_image(pass, [&](Range image) {
      STEEPEST_DISPATCH(pool, windows(), input_.values(image), output_.values(image));
      output_.finish_values(output_.values(image));
    });
  }

  void backward(Pass<T>& pass, bool input_wanted) override {
    if (!input_wanted) return;
    each_image(pass, [&](Range image) {
      const MatrixView<T> own = input_.gradient(image);
      std::fill_n(own.data, own.rows * own.stride, 0);
      STEEPEST_DISPATCH(unpool, windows(), input_.values(image), output_.gradient(image), own);
      input_.finish_gradient(own);
    });
  }

 private:
  using Layer<T>::stage_, Layer<T>::input_, Layer<T>::output_;

  Windows windows() const { return {maximum_, starts_.data(), taps_.data(), taps_.size()}; }

  template <class Task>
  void each_image(Pass<T>& pass, const Task& task) {
    pass.over_samples(starts_.size() * taps_.size() * input_.stride, Pass<T>::kPassCost,
                      [&](Range samples, auto&) {
                        for (size_t i = samples.begin; i < samples.end; ++i) task(Range{i, i + 1});
                      });
  }

  bool maximum_;
  std::vector<size_t> starts_, taps_;
};

const Registration<Pooling> registration("pooling");

}  // namespace
}  // namespace steepest::neural
