// The Gaussian error linear unit. Its slope does not follow from its output, so it is not fused.
#include "kernels/neural/layers/gelu.hpp"

#include "kernels/neural/layer.hpp"

namespace steepest::neural {
namespace {

template <class T>
class Gelu final : public Layer<T> {
 public:
  Gelu(const Stage<T>& stage, Tensor<T>& input, Tensor<T>& output)
      : Layer<T>(stage, input, output) {
    require_fit(stage.input == stage.output);
  }

  bool follows_queue() const override { return true; }

  void forward(Pass<T>& pass) override {
    pass.queue_over_rows(input_, kCost, [this](Range rows, auto&) {
      STEEPEST_DISPATCH(apply_gelu, input_.value_rows(rows), output_.value_rows(rows));
      output_.finish_values(output_.value_rows(rows));
    });
  }

  void backward(Pass<T>& pass, bool input_wanted) override {
    if (!input_wanted) return;
    pass.queue_over_rows(input_, kCost, [this](Range rows, auto&) {
      STEEPEST_DISPATCH(differentiate_gelu, input_.value_rows(rows), output_.gradient_rows(rows),
                        input_.gradient_rows(rows));
      input_.finish_gradient(input_.gradient_rows(rows));
    });
  }

 private:
  using Layer<T>::input_, Layer<T>::output_;
  static constexpr size_t kCost = 3 * Pass<T>::kPassCost;
};

const Registration<Gelu> registration("gelu");

}  // namespace
}  // namespace steepest::neural
