// x + layers(x). The branch's last layer writes to the output, which adds x while it is in cache.
#include "kernels/neural/layer.hpp"

namespace steepest::neural {
namespace {

template <class T>
class Residual final : public Layer<T> {
 public:
  Residual(const Stage<T>& stage, Tensor<T>& input, Tensor<T>& output)
      : Layer<T>(stage, input, output),
        branch_input_(input.for_branch(false)),
        branch_(stage.branches.at(0), branch_input_, &summed(output)) {
    require_fit(stage.input == stage.output &&
                stage.branches[0].back().activation.kind == Activation::identity);
  }

  bool follows_queue() const override { return true; }

  void forward(Pass<T>& pass) override { branch_.forward(pass); }

  void backward(Pass<T>& pass, bool input_wanted) override {
    branch_.backward(pass, input_wanted);
    if (!input_wanted) return;
    pass.queue_over_rows(input_, Pass<T>::kPassCost, [this](Range rows, auto&) {
      STEEPEST_DISPATCH(linalg::add, output_.gradient_rows(rows), input_.gradient_rows(rows));
      input_.finish_gradient(input_.gradient_rows(rows));
    });
  }

 private:
  using Layer<T>::input_, Layer<T>::output_;

  // The branch's layers are made after this, so that they see the addend.
  Tensor<T>& summed(Tensor<T>& output) {
    output.addends.push_back(&input_);
    return output;
  }

  Tensor<T> branch_input_;
  Chain<T> branch_;
};

const Registration<Residual> registration("residual");

}  // namespace
}  // namespace steepest::neural
