// Branches that read one input, and whose outputs are joined along the channels.
#include "kernels/neural/layer.hpp"

namespace steepest::neural {
namespace {

template <class T>
class Parallel final : public Layer<T> {
 public:
  Parallel(const Stage<T>& stage, Tensor<T>& input, Tensor<T>& output)
      : Layer<T>(stage, input, output) {
    size_t column = 0;
    for (const auto& stages : stage.branches) {
      const bool apart = !branches_.empty();
      branches_.push_back(std::make_unique<Branch>(stages, input.for_branch(apart), column));
      const Shape& shape = stages.back().output;
      require_fit(shape.pixels() == stage.output.pixels());
      column += shape.channels;
    }
    require_fit(column == stage.output.channels);
  }

  void forward(Pass<T>& pass) override {
    for (auto& branch : branches_) {
      branch->chain.forward(pass);
      require_fit(branch->output.start(pass.n_samples) == output_.start(pass.n_samples));
    }
    pass.over_rows(output_, Pass<T>::kPassCost, [&](Range rows, auto&) {
      const MatrixView<T> joined = output_.value_rows(rows);
      for (auto& branch : branches_) copy(branch->output.value_rows(rows), branch->share(joined));
      clear_padding(joined, stage_.output.channels);
      output_.finish_values(joined);
    });
  }

  void backward(Pass<T>& pass, bool input_wanted) override {
    split_gradient(pass);
    for (auto& branch : branches_) branch->chain.backward(pass, input_wanted);
    if (!input_wanted) return;
    // The first branch has written its share in place.
    pass.over_rows(input_, branches_.size() * Pass<T>::kPassCost, [&](Range rows, auto&) {
      const MatrixView<T> sum = input_.gradient_rows(rows);
      for (size_t b = 1; b < branches_.size(); ++b) {
        STEEPEST_DISPATCH(linalg::add, branches_[b]->input.gradient_rows(rows), sum);
      }
      input_.finish_gradient(sum);
    });
  }

 private:
  using Layer<T>::stage_, Layer<T>::input_, Layer<T>::output_;

  struct Branch {
    Branch(const std::vector<Stage<T>>& stages, Tensor<T> own_input, size_t first_column)
        : input(std::move(own_input)),
          chain(stages, input),
          output(chain.output()),
          column(first_column) {}

    MatrixView<T> share(const MatrixView<T>& joined) const {
      return joined.some_columns(column, column + output.shape.channels);
    }

    Tensor<T> input;
    Chain<T> chain;
    Tensor<T>& output;
    size_t column;
  };

  // Copies the columns that both have.
  static void copy(const MatrixView<T>& from, const MatrixView<T>& to) {
    const size_t width = std::min(from.columns, to.columns);
    for (size_t i = 0; i < from.rows; ++i) std::copy_n(from.row(i), width, to.row(i));
  }

  void split_gradient(Pass<T>& pass) {
    for (auto& branch : branches_) branch->output.make_room_for_gradient(pass.n_samples);
    pass.over_rows(output_, Pass<T>::kPassCost, [&](Range rows, auto&) {
      for (auto& branch : branches_) {
        const MatrixView<T> own = branch->output.gradient_rows(rows);
        copy(branch->share(output_.gradient_rows(rows)), own);
        branch->output.finish_gradient(own);
      }
    });
  }

  std::vector<std::unique_ptr<Branch>> branches_;
};

const Registration<Parallel> registration("parallel");

}  // namespace
}  // namespace steepest::neural
