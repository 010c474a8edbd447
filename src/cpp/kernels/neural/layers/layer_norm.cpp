// Layer normalisation.
#include "kernels/neural/layers/layer_norm.hpp"

#include "kernels/neural/layer.hpp"

namespace steepest::neural {
namespace {

template <class T>
class LayerNorm final : public Layer<T> {
 public:
  LayerNorm(const Stage<T>& stage, Tensor<T>& input, Tensor<T>& output)
      : Layer<T>(stage, input, output),
        scale_(this->parameter(0, 1, stage.input.channels)),
        shift_(this->parameter(1, 1, stage.input.channels)),
        epsilon_(stage.settings.real("epsilon")),
        width_(padded(stage.input.channels)) {
    require_fit(stage.input == stage.output);
  }

  void forward(Pass<T>& pass) override {
    moments_.resize(input_.start(pass.n_samples));
    pass.over_rows(input_, kCost, [&](Range rows, auto&) {
      const T* shifts = shift_.values;
      STEEPEST_DISPATCH(normalize_rows, normalized(rows), shifts, epsilon_,
                        output_.value_rows(rows));
      output_.finish_values(output_.value_rows(rows));
    });
  }

  void backward(Pass<T>& pass, bool input_wanted) override {
    // A few rows are summed in their own type, and those sums in float64, by each part.
    const size_t size = 2 * width_;
    sums_.assign(pass.n_threads * size, 0);
    const size_t n_parts = pass.over_rows(input_, kCost, [&](Range rows, auto& part) {
      T* few = grown(part.spares[0], size);
      std::fill_n(few, size, 0);
      const MatrixView<T> by_x = input_wanted ? input_.gradient_rows(rows) : MatrixView<T>{};
      STEEPEST_DISPATCH(differentiate_rows, normalized(rows), output_.gradient_rows(rows), few,
                        few + width_, input_wanted ? &by_x : nullptr);
      if (input_wanted) input_.finish_gradient(by_x);
      double* own = &sums_[(&part - pass.parts.data()) * size];
      for (size_t j = 0; j < size; ++j) own[j] += few[j];
    });
    if (pass.learning == Learning::none) return;
    for (size_t s = size; s < n_parts * size; ++s) sums_[s % size] += sums_[s];
    pass.run(1, [&](size_t, auto& part) {
      T* totals = grown(part.spares[0], size);
      for (size_t j = 0; j < size; ++j) totals[j] = static_cast<T>(sums_[j]);
      pass.learn(scale_, {totals, 1, width_}, 0, 0, part);
      pass.learn(shift_, {totals + width_, 1, width_}, 0, 0, part);
    });
  }

 private:
  using Layer<T>::stage_, Layer<T>::input_, Layer<T>::output_;
  static constexpr size_t kCost = 2 * Pass<T>::kPassCost;

  NormalizedRows<T> normalized(Range rows) {
    return {input_.value_rows(rows), stage_.input.channels, &moments_[rows.begin], scale_.values};
  }

  const Parameter<T>& scale_;
  const Parameter<T>& shift_;
  double epsilon_;
  size_t width_;
  Array<RowMoments<T>> moments_;
  Array<double> sums_;
};

const Registration<LayerNorm> registration("layer_norm");

}  // namespace
}  // namespace steepest::neural
