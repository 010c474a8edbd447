// The largest or the mean value of each channel, over a sample's positions. With none it is zero.
#include <limits>

#include "kernels/neural/layer.hpp"
#include "kernels/neural/layers/runs.hpp"
#include "kernels/neural/sequences.hpp"

namespace steepest::neural {
namespace {

template <class T>
class GlobalPooling final : public Layer<T> {
 public:
  GlobalPooling(const Stage<T>& stage, Tensor<T>& input, Tensor<T>& output)
      : Layer<T>(stage, input, output),
        maximum_(stage.settings.count("maximum")),
        width_(padded(stage.input.channels)) {
    require_fit(width_ > 0 && stage.output == Shape{1, 1, stage.input.channels});
    input.only_peaks_are_read = maximum_;
  }

  bool follows_queue() const override { return true; }

  void forward(Pass<T>& pass) override {
    if (maximum_) places_.assign(pass.n_samples * width_, 0);
    queue_runs(pass, input_, Pass<T>::kPassCost * width_, [this](Range samples, auto& part) {
      for (size_t i = samples.begin; i < samples.end; ++i) {
        const MatrixView<T> x = input_.values({i, i + 1});
        pool(i, x, output_.values({i, i + 1}).data);
        part.count_work(Pass<T>::kPassCost * width_ * (x.rows + 1));
      }
      output_.finish_values(output_.values(samples));
    });
  }

  void backward(Pass<T>& pass, bool input_wanted) override {
    if (!input_wanted) return;
    queue_runs(pass, input_, Pass<T>::kPassCost * width_, [this](Range samples, auto& part) {
      for (size_t i = samples.begin; i < samples.end; ++i) {
        const MatrixView<T> by_x = input_.gradient({i, i + 1});
        if (by_x.rows == 0) continue;
        spread(i, output_.gradient({i, i + 1}).data, by_x);
        input_.finish_gradient(by_x);
        part.count_work(Pass<T>::kPassCost * width_ * by_x.rows);
      }
    });
  }

 private:
  using Layer<T>::input_, Layer<T>::output_;

  void pool(size_t sample, const MatrixView<T>& x, T* y) {
    std::fill_n(y, width_, 0);
    if (x.rows == 0) return;
    if (x.rows == 1) {
      std::copy_n(x.data, width_, y);
    } else if (maximum_) {
      std::fill_n(y, width_, -std::numeric_limits<T>::infinity());
      STEEPEST_DISPATCH(raise_peaks, x, 0, y, &places_[sample * width_]);
    } else {
      STEEPEST_DISPATCH(linalg::add, x, MatrixView<T>{y, 1, width_, 0});
      for (size_t j = 0; j < width_; ++j) y[j] /= static_cast<T>(x.rows);
    }
  }

  void spread(size_t sample, const T* by_y, const MatrixView<T>& by_x) const {
    if (by_x.rows == 1) {
      std::copy_n(by_y, width_, by_x.data);
    } else if (maximum_) {
      clear_rows(by_x);
      for (size_t j = 0; j < width_; ++j) by_x.row(places_[sample * width_ + j])[j] = by_y[j];
    } else {
      for (size_t j = 0; j < width_; ++j) by_x.data[j] = by_y[j] / static_cast<T>(by_x.rows);
      for (size_t i = 1; i < by_x.rows; ++i) std::copy_n(by_x.data, width_, by_x.row(i));
    }
  }

  bool maximum_;
  size_t width_;
  Array<int32_t> places_;  // of each sample's peaks
};

const Registration<GlobalPooling> registration("global_pooling");

}  // namespace
}  // namespace steepest::neural
