// The dense layer.
//
// The threads cut the work so that the smaller matrices cross between their caches. As a rule each
// owns some inputs, and so some rows of the weights, in all three products and in the update. If
// the batch has many more rows than the weights, each takes some rows of the batch instead.
#include "kernels/neural/layer.hpp"
#include "kernels/neural/layers/dense_products.hpp"
#include "kernels/neural/pointwise.hpp"

namespace steepest::neural {
namespace {

template <class T>
class Dense final : public Layer<T> {
 public:
  Dense(const Stage<T>& stage, Tensor<T>& input, Tensor<T>& output)
      : Layer<T>(stage, input, output),
        weights_(this->parameter(0, stage.input.channels, stage.output.channels)),
        bias_(this->parameter(1, 1, stage.output.channels)) {
    require_fit(stage.input.pixels() == stage.output.pixels());
  }

  void forward(Pass<T>& pass) override {
    if (input_.sparse()) return forward_sparse(pass);
    const Cut cut = cut_of(pass);
    const bool whole_sums = cut.by_rows || cut.n_parts == 1;
    pass.run(cut.n_parts, [&](size_t number, Part& part) {
      const Block block = cut.block(number);
      const bool first = block.inputs.begin == 0;
      MatrixView<T> y = output_.value_rows(block.rows);
      if (!first) y.data = grown(part.spares[0], y.rows * y.stride);
      multiply_values(values(block), weights(block), first ? bias_.values : nullptr, y, part,
                      [&](const MatrixView<T>& rows) {
                        if (whole_sums) output_.finish_values(rows);
                      });
    });
    if (!whole_sums) add_partial_outputs(pass, cut.n_parts);
  }

  void backward(Pass<T>& pass, bool input_wanted) override {
    const Cut cut = cut_of(pass);
    const bool learns = pass.learning != Learning::none;
    if (cut.by_rows && shares_.size() < cut.n_parts) shares_.resize(cut.n_parts);
    pass.run(cut.n_parts, [&](size_t number, Part& part) {
      const Block block = cut.block(number);
      if (input_wanted) find_input_gradient(block, part);
      if (!learns) return;
      cut.by_rows ? find_share(block, number, part) : learn(pass, block, part);
    });
    if (learns && cut.by_rows) learn_from_shares(pass, cut.n_parts);
  }

 private:
  using Part = typename Pass<T>::Part;
  using Layer<T>::input_, Layer<T>::output_;

  // The rows and columns of the input that one thread takes.
  struct Block {
    Range rows, inputs;
  };

  struct Cut {
    size_t n_rows, n_inputs, n_parts;
    bool by_rows;

    Block block(size_t number) const {
      if (by_rows) return {even_part(n_rows, number, n_parts), {0, n_inputs}};
      return {{0, n_rows}, line_part(n_inputs, number, n_parts)};
    }
  };

  Cut cut_of(const Pass<T>& pass) const {
    constexpr size_t kRowsPerInput = 2;  // from which a batch is cut by its rows
    const size_t n_rows = input_.start(pass.n_samples), n_inputs = weights_.rows;
    const size_t work = (n_rows + Pass<T>::kPassCost) * n_inputs * padded(weights_.columns);
    const bool tall = !input_.sparse() && n_rows >= kRowsPerInput * n_inputs;
    const size_t n_parts = pass.count_parts(work, tall ? n_rows : padded(n_inputs) / kPad);
    return {n_rows, n_inputs, n_parts, tall && n_parts > 1};
  }

  // A block's matrices, without their padding.
  MatrixView<T> values(Block block) const {
    return input_.value_rows(block.rows).some_columns(block.inputs.begin, block.inputs.end);
  }
  MatrixView<T> weights(Block block) const {
    const MatrixView<T> rows = weights_.view().some_rows(block.inputs.begin, block.inputs.end);
    return rows.some_columns(0, weights_.columns);
  }
  MatrixView<T> output_gradient(Block block) const {
    return output_.gradient_rows(block.rows).some_columns(0, weights_.columns);
  }

  // The first part has written to the output, and each other one to its spare array.
  void add_partial_outputs(Pass<T>& pass, size_t n_parts) {
    constexpr size_t kCachedRows = 8;
    const MatrixView<T> y = output_.values(pass.samples());
    const size_t n_sums =
        pass.count_parts(Pass<T>::kPassCost * n_parts * y.rows * y.columns, y.columns / kPad);
    pass.run(n_sums, [&](size_t number, Part&) {
      const auto [begin, end] = line_part(y.columns, number, n_sums);
      for (size_t i = 0; i < y.rows; i += kCachedRows) {
        const MatrixView<T> own =
            y.some_columns(begin, end).some_rows(i, std::min(i + kCachedRows, y.rows));
        for (size_t other = 1; other < n_parts; ++other) {
          MatrixView<T> partial = own;
          partial.data = pass.parts[other].spares[0].data() + (own.data - y.data);
          STEEPEST_DISPATCH(linalg::add, partial, own);
        }
        output_.finish_values(own);
      }
    });
  }

  void find_input_gradient(Block block, Part& part) {
    const MatrixView<T> by_x =
        input_.gradient_rows(block.rows).some_columns(block.inputs.begin, block.inputs.end);
    multiply_back(output_gradient(block), weights(block), by_x, part,
                  [&](const MatrixView<T>& piece) { input_.finish_gradient(piece); });
  }

  // Writes the sums of the output's gradient over a block's rows.
  MatrixView<T> find_bias_gradient(Block block, T* to) const {
    const MatrixView<T> sums{to, 1, padded(weights_.columns), 0};
    std::fill_n(sums.data, sums.columns, 0);
    STEEPEST_DISPATCH(linalg::add, output_gradient(block), sums);
    return sums;
  }

  // For a block that has all the rows.
  void learn(Pass<T>& pass, Block block, Part& part) {
    if (input_.sparse()) {
      learn_sparse(pass, block.inputs, part);
    } else {
      find_weight_gradient(values(block), output_gradient(block), part,
                           [&](const MatrixView<T>& strip, size_t row, size_t column) {
                             pass.learn(weights_, strip, block.inputs.begin + row, column, part);
                           });
    }
    if (block.inputs.begin > 0) return;
    T* sums = grown(part.spares[0], padded(weights_.columns));
    pass.learn(bias_, find_bias_gradient(block, sums), 0, 0, part);
  }

  // A part's gradient by the weights, with that by the bias as a last row.
  MatrixView<T> share(size_t number) {
    const size_t n_rows = weights_.rows + 1, n_columns = padded(weights_.columns);
    return {grown(shares_[number], n_rows * n_columns), n_rows, n_columns};
  }

  void find_share(Block block, size_t number, Part& part) {
    const MatrixView<T> own = share(number);
    find_weight_gradient(values(block), output_gradient(block), part,
                         [&](const MatrixView<T>& strip, size_t row, size_t column) {
                           for (size_t i = 0; i < strip.rows; ++i) {
                             std::copy_n(strip.row(i), strip.columns, own.row(row + i) + column);
                           }
                         });
    find_bias_gradient(block, own.row(weights_.rows));
  }

  void learn_from_shares(Pass<T>& pass, size_t n_parts) {
    const MatrixView<T> sums = share(0);
    const size_t n_sums =
        pass.count_parts(Pass<T>::kPassCost * n_parts * sums.rows * sums.columns, weights_.rows);
    pass.run(n_sums, [&](size_t number, Part& part) {
      const auto learn_rows = [&](const Parameter<T>& parameter, Range rows, size_t place) {
        const MatrixView<T> own = sums.some_rows(rows.begin, rows.end);
        for (size_t other = 1; other < n_parts; ++other) {
          STEEPEST_DISPATCH(linalg::add, share(other).some_rows(rows.begin, rows.end), own);
        }
        pass.learn(parameter, own, place, 0, part);
      };
      const Range rows = even_part(weights_.rows, number, n_sums);
      learn_rows(weights_, rows, rows.begin);
      if (number == 0) learn_rows(bias_, {weights_.rows, sums.rows}, 0);
    });
  }

  // Calls visit(columns, values, size) on the entries of a sample.
  template <class Visit>
  void with_entries(size_t sample, Part& part, const Visit& visit) const {
    const SparseRows<T>& x = *input_.sparse();
    const size_t begin = x.starts[x.chosen[sample]], size = x.starts[x.chosen[sample] + 1] - begin;
    visit(x.columns + begin, x.values + begin, size);
    part.count_work(Pass<T>::kPassCost * size * weights_.stride);
  }

  void forward_sparse(Pass<T>& pass) {
    const MatrixView<T> w = weights_.view();
    pass.over_samples(w.columns, 16 * Pass<T>::kPassCost, [&](Range samples, Part& part) {
      for (size_t i = samples.begin; i < samples.end; ++i) {
        T* y = output_.values({i, i + 1}).data;
        std::copy_n(bias_.values, w.columns, y);
        with_entries(i, part,
                     [&](auto... entries) { STEEPEST_DISPATCH(gather_rows, entries..., w, y); });
      }
      output_.finish_values(output_.values(samples));
    });
  }

  // Every weight still takes its step, so that sparse and dense input give the same model.
  void learn_sparse(Pass<T>& pass, Range inputs, Part& part) {
    const MatrixView<T> own = weights_.gradient_view().some_rows(inputs.begin, inputs.end);
    for (size_t i = 0; i < pass.n_samples; ++i) {
      const T* slopes = output_.gradient({i, i + 1}).data;
      with_entries(i, part, [&](auto... entries) {
        STEEPEST_DISPATCH(scatter_rows, entries..., slopes, inputs.begin, own);
      });
    }
    if (pass.learning == Learning::update) pass.update_and_clear(weights_, inputs, part);
  }

  const Parameter<T>& weights_;
  const Parameter<T>& bias_;
  std::vector<Array<T>> shares_;  // of the gradient, from each part of a batch that is cut by rows
};

const Registration<Dense> registration("dense");

}  // namespace
}  // namespace steepest::neural
