// Batch normalisation.
#include <cmath>

#include "kernels/neural/layer.hpp"
#include "kernels/neural/pointwise.hpp"

namespace steepest::neural {
namespace {

template <class T>
class BatchNorm final : public Layer<T> {
 public:
  BatchNorm(const Stage<T>& stage, Tensor<T>& input, Tensor<T>& output)
      : Layer<T>(stage, input, output),
        scale_(this->parameter(0, 1, stage.input.channels)),
        shift_(this->parameter(1, 1, stage.input.channels)),
        momentum_(stage.settings.real("momentum")),
        epsilon_(stage.settings.real("epsilon")),
        width_(padded(stage.input.channels)),
        store_(kRows * width_, 0) {
    require_fit(stage.input == stage.output && stage.statistics.size() == 2);
    for (span<T> running : stage.statistics) require_fit(running.size() == stage.input.channels);
  }

  void forward(Pass<T>& pass) override {
    T* means = stage_.statistics[0].data();
    T* variances = stage_.statistics[1].data();
    const auto count = static_cast<double>(input_.start(pass.n_samples));
    const bool by_batch = pass.training && count > 0;
    if (by_batch) {
      // Measured from one of the values, a variance is not lost beside a large mean.
      std::copy_n(input_.values(pass.samples()).data, width_, row(kMeans));
      sum_moments(pass, false);
    }
    for (size_t j = 0; j < stage_.input.channels; ++j) {
      double mean = means[j], variance = variances[j];
      if (by_batch) {
        const double shift = sums_[j] / count;
        mean = row(kMeans)[j] + shift;
        variance = std::max(sums_[width_ + j] / count - shift * shift, 0.0);
        if (count > 1) {
          means[j] += static_cast<T>(momentum_ * (mean - means[j]));
          variances[j] +=
              static_cast<T>(momentum_ * (variance * count / (count - 1) - variances[j]));
        }
      }
      row(kMeans)[j] = static_cast<T>(mean);
      row(kInverses)[j] = static_cast<T>(1 / std::sqrt(variance + epsilon_));
      row(kScales)[j] = row(kInverses)[j] * scale_.values[j];
    }
    each_part(pass, [&](Range rows, auto&) {
      const Affine<T> affine{input_.value_rows(rows), row(kMeans), row(kScales), shift_.values};
      STEEPEST_DISPATCH(map_affine, affine, output_.value_rows(rows));
      output_.finish_values(output_.value_rows(rows));
    });
  }

  void backward(Pass<T>& pass, bool input_wanted) override {
    sum_moments(pass, true);
    // In training, each input also moves the batch's mean and variance.
    const double share =
        pass.training / std::max(static_cast<double>(input_.start(pass.n_samples)), 1.0);
    for (size_t j = 0; j < stage_.input.channels; ++j) {
      const double by_scale = sums_[width_ + j] * row(kInverses)[j], scale = row(kScales)[j];
      row(kByScale)[j] = static_cast<T>(by_scale);
      row(kByShift)[j] = static_cast<T>(sums_[j]);
      row(kPulls)[j] = static_cast<T>(-share * scale * by_scale * row(kInverses)[j]);
      row(kOffsets)[j] = static_cast<T>(-share * scale * sums_[j]);
    }
    if (pass.learning != Learning::none) {
      pass.run(1, [&](size_t, auto& part) {
        pass.learn(scale_, {row(kByScale), 1, width_}, 0, 0, part);
        pass.learn(shift_, {row(kByShift), 1, width_}, 0, 0, part);
      });
    }
    if (!input_wanted) return;
    each_part(pass, [&](Range rows, auto&) {
      const MatrixView<T> slopes = output_.gradient_rows(rows);
      const Affine<T> affine{input_.value_rows(rows), row(kMeans), row(kPulls),
                             row(kOffsets),           &slopes,     row(kScales)};
      STEEPEST_DISPATCH(map_affine, affine, input_.gradient_rows(rows));
      input_.finish_gradient(input_.gradient_rows(rows));
    });
  }

 private:
  using Layer<T>::stage_, Layer<T>::input_, Layer<T>::output_;
  enum Row { kMeans, kInverses, kScales, kByScale, kByShift, kPulls, kOffsets, kRows };

  T* row(Row name) { return store_.data() + name * width_; }

  template <class Task>
  size_t each_part(Pass<T>& pass, const Task& task) {
    return pass.over_rows(input_, Pass<T>::kPassCost, task);
  }

  // Leaves the first moments, and then the second, at the start of sums_.
  void sum_moments(Pass<T>& pass, bool of_gradient) {
    const size_t size = 2 * width_;
    sums_.assign(pass.n_threads * size, 0);
    const size_t n_parts = each_part(pass, [&](Range rows, auto& part) {
      double* own = &sums_[(&part - pass.parts.data()) * size];
      const MatrixView<T> slopes = of_gradient ? output_.gradient_rows(rows) : MatrixView<T>{};
      STEEPEST_DISPATCH(add_moments, input_.value_rows(rows), static_cast<const T*>(row(kMeans)),
                        of_gradient ? &slopes : nullptr, own, own + width_);
    });
    for (size_t s = size; s < n_parts * size; ++s) sums_[s % size] += sums_[s];
  }

  const Parameter<T>& scale_;
  const Parameter<T>& shift_;
  double momentum_, epsilon_;
  size_t width_;
  Array<T> store_;
  Array<double> sums_;
};

const Registration<BatchNorm> registration("batch_norm");

}  // namespace
}  // namespace steepest::neural
