// Flattens a sample, or only gives an activation or a sum something to apply to.
#include "kernels/neural/layer.hpp"

namespace steepest::neural {
namespace {

template <class T>
class Copy final : public Layer<T> {
 public:
  Copy(const Stage<T>& stage, Tensor<T>& input, Tensor<T>& output)
      : Layer<T>(stage, input, output),
        joined_(stage.input == stage.output ? 1 : stage.input.pixels()) {
    require_fit(stage.input == stage.output || stage.output == Shape{1, 1, stage.input.size()});
  }

  bool follows_queue() const override { return true; }

  void forward(Pass<T>& pass) override {
    pass.queue_over_rows(output_, Pass<T>::kPassCost, [this](Range rows, auto&) {
      const MatrixView<T> to = output_.value_rows(rows);
      each_run(input_.value_rows(input_rows(rows)), to,
               [](T* x, T* y, size_t size) { std::copy_n(x, size, y); });
      clear_padding(to, stage_.output.channels);
      output_.finish_values(to);
    });
  }

  void backward(Pass<T>& pass, bool input_wanted) override {
    if (!input_wanted) return;
    pass.queue_over_rows(output_, Pass<T>::kPassCost, [this](Range rows, auto&) {
      const MatrixView<T> to = input_.gradient_rows(input_rows(rows));
      each_run(to, output_.gradient_rows(rows),
               [](T* x, T* y, size_t size) { std::copy_n(y, size, x); });
      input_.finish_gradient(to);
    });
  }

 private:
  using Layer<T>::stage_, Layer<T>::input_, Layer<T>::output_;

  Range input_rows(Range rows) const { return {rows.begin * joined_, rows.end * joined_}; }

  template <class Visit>
  void each_run(const MatrixView<T>& x, const MatrixView<T>& y, const Visit& visit) const {
    const size_t size = stage_.input.channels;
    for (size_t i = 0; i < y.rows; ++i) {
      for (size_t p = 0; p < joined_; ++p) visit(x.row(i * joined_ + p), y.row(i) + p * size, size);
    }
  }

  size_t joined_;  // rows of the input in a row of the output
};

const Registration<Copy> registration("copy");

}  // namespace
}  // namespace steepest::neural
