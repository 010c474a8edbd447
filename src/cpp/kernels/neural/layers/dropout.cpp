// Dropout. The mask is not kept: the backward pass draws it again.
#include "kernels/neural/layer.hpp"
#include "kernels/neural/pointwise.hpp"

namespace steepest::neural {
namespace {

template <class T>
class Dropout final : public Layer<T> {
 public:
  Dropout(const Stage<T>& stage, Tensor<T>& input, Tensor<T>& output)
      : Layer<T>(stage, input, output), rate_(stage.settings.real("rate")) {
    require_fit(stage.input == stage.output && 0 <= rate_ && rate_ < 1);
  }

  bool follows_queue() const override { return true; }

  void forward(Pass<T>& pass) override {
    key_ = pass.key;
    training_ = pass.training;
    pass.queue_over_rows(input_, Pass<T>::kPassCost, [this](Range rows, auto&) {
      STEEPEST_DISPATCH(drop, mask(rows), input_.value_rows(rows), output_.value_rows(rows));
      output_.finish_values(output_.value_rows(rows));
    });
  }

  void backward(Pass<T>& pass, bool input_wanted) override {
    if (!input_wanted) return;
    pass.queue_over_rows(input_, Pass<T>::kPassCost, [this](Range rows, auto&) {
      STEEPEST_DISPATCH(drop, mask(rows), output_.gradient_rows(rows), input_.gradient_rows(rows));
      input_.finish_gradient(input_.gradient_rows(rows));
    });
  }

 private:
  using Layer<T>::stage_, Layer<T>::input_, Layer<T>::output_;

  Mask mask(Range rows) const {
    return {key_, static_cast<uint32_t>(rows.begin * stage_.input.channels),
            static_cast<uint32_t>(stage_.input.channels), training_ ? rate_ : 0};
  }

  double rate_;
  uint64_t key_ = 0;
  bool training_ = false;
};

const Registration<Dropout> registration("dropout");

}  // namespace
}  // namespace steepest::neural
