// The dense layer.
//
// Each thread owns some rows of the weights, in all three products and in the update, so that
// weights and moments never leave its cache. Only the small matrices of the batch cross over.
#include "kernels/neural/layer.hpp"
#include "kernels/neural/pointwise.hpp"
#include "linalg/product.hpp"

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
    const MatrixView<T> y = output_.values(pass.samples());
    const size_t n_parts = count_parts(pass);
    pass.run(n_parts, [&](size_t number, Part& part) {
      MatrixView<T> own = y;
      if (number > 0) own.data = grown(part.spares[0], y.rows * y.stride);
      multiply_forward(pass, line_part(weights_.rows, number, n_parts), own, n_parts == 1, part);
    });
    if (n_parts == 1) return;
    const size_t n_sums =
        pass.count_parts(Pass<T>::kPassCost * n_parts * y.rows * y.columns, y.columns / kPad);
    pass.run(n_sums, [&](size_t number, Part&) {
      const auto [begin, end] = line_part(y.columns, number, n_sums);
      for (size_t i = 0; i < y.rows; i += 8) {
        const MatrixView<T> own = y.some_columns(begin, end).some_rows(i, std::min(i + 8, y.rows));
        for (size_t other = 1; other < n_parts; ++other) {
          MatrixView<T> share = own;
          share.data = pass.parts[other].spares[0].data() + (own.data - y.data);
          STEEPEST_DISPATCH(linalg::add, share, own);
        }
        output_.finish_values(own);
      }
    });
  }

  void backward(Pass<T>& pass, bool input_wanted) override {
    const size_t n_parts = count_parts(pass);
    pass.run(n_parts, [&](size_t number, Part& part) {
      const Range rows = line_part(weights_.rows, number, n_parts);
      if (input_wanted) find_input_gradient(pass, rows, part);
      if (pass.learning == Learning::none) return;
      input_.sparse() ? learn_sparse(pass, rows, part) : learn_weights(pass, rows, part);
      if (number > 0) return;
      const MatrixView<T> slopes = output_.gradient(pass.samples());
      const MatrixView<T> sums{grown(part.spares[0], slopes.columns), 1, slopes.columns, 0};
      std::fill_n(sums.data, sums.columns, 0);
      STEEPEST_DISPATCH(linalg::add, slopes, sums);
      pass.learn(bias_, sums, 0, 0, part);
    });
  }

 private:
  using Part = typename Pass<T>::Part;
  using Layer<T>::stage_, Layer<T>::input_, Layer<T>::output_;

  // Blocks whose operands share the second-level cache.
  static constexpr size_t kDepth = 512, kRows = 12 * linalg::kRowMultiple, kPanel = 64;

  size_t count_parts(const Pass<T>& pass) const {
    const size_t size = weights_.rows * padded(stage_.output.channels);
    return pass.count_parts((input_.start(pass.n_samples) + Pass<T>::kPassCost) * size,
                            padded(weights_.rows) / kPad);
  }

  void multiply_forward(Pass<T>& pass, Range inputs, MatrixView<T> y, bool whole, Part& part) {
    const MatrixView<T> x = input_.values(pass.samples()), w = weights_.view();
    for (size_t i = 0; i < y.rows; i += kRows) {
      const MatrixView<T> own = y.some_rows(i, std::min(i + kRows, y.rows));
      for (size_t k = inputs.begin; k < inputs.end; k += kDepth) {
        const MatrixView<T> b = w.some_rows(k, std::min(k + kDepth, inputs.end));
        STEEPEST_DISPATCH(linalg::multiply,
                          linalg::Product<T>{.a = x.row(i) + k,
                                             .a_rows = {x.stride},
                                             .a_depth = {1},
                                             .b = b,
                                             .c = own.data,
                                             .c_rows = {own.stride},
                                             .n_rows = own.rows,
                                             .bias = k == 0 ? bias_.values : nullptr,
                                             .adds = k > inputs.begin});
        part.count_work(own.rows * b.rows * b.columns);
      }
      if (whole) output_.finish_values(own);
    }
  }

  void find_input_gradient(Pass<T>& pass, Range inputs, Part& part) {
    const MatrixView<T> slopes = output_.gradient(pass.samples());
    const size_t depth = stage_.output.channels;
    T* spare = grown(part.spares[0], depth * kPanel);
    for (size_t k = inputs.begin; k < inputs.end; k += kPanel) {
      const MatrixView<T> w = weights_.view().some_rows(k, std::min(k + kPanel, inputs.end));
      const MatrixView<T> panel{spare, depth, padded(w.rows), padded(w.rows)};
      STEEPEST_DISPATCH(linalg::transpose, w, panel);
      for (size_t i = 0; i < slopes.rows; i += kRows) {
        const MatrixView<T> own = input_.gradient_rows({i, std::min(i + kRows, slopes.rows)})
                                      .some_columns(k, k + panel.columns);
        STEEPEST_DISPATCH(linalg::multiply, linalg::Product<T>{.a = slopes.row(i),
                                                               .a_rows = {slopes.stride},
                                                               .a_depth = {1},
                                                               .b = panel,
                                                               .c = own.data,
                                                               .c_rows = {own.stride},
                                                               .n_rows = own.rows});
        input_.finish_gradient(own);
        part.count_work(own.rows * depth * kPanel);
      }
    }
  }

  // A strip of the gradient goes to the optimiser while it is in the first-level cache.
  void learn_weights(Pass<T>& pass, Range inputs, Part& part) {
    const MatrixView<T> x = input_.values(pass.samples()),
                        slopes = output_.gradient(pass.samples());
    constexpr size_t kColumns = 4 * kPanel;
    T* spare = grown(part.spares[0], linalg::kRowMultiple * kColumns);
    for (size_t j = 0; j < slopes.columns; j += kColumns) {
      const MatrixView<T> b = slopes.some_columns(j, std::min(j + kColumns, slopes.columns));
      for (size_t k = inputs.begin; k < inputs.end; k += linalg::kRowMultiple) {
        const MatrixView<T> strip{spare, std::min(linalg::kRowMultiple, inputs.end - k), b.columns,
                                  b.columns};
        if (b.rows == 0) std::fill_n(strip.data, strip.rows * strip.stride, 0);
        for (size_t i = 0; i < b.rows; i += kDepth) {
          STEEPEST_DISPATCH(linalg::multiply,
                            linalg::Product<T>{.a = x.row(i) + k,
                                               .a_rows = {1},
                                               .a_depth = {x.stride},
                                               .b = b.some_rows(i, std::min(i + kDepth, b.rows)),
                                               .c = strip.data,
                                               .c_rows = {strip.stride},
                                               .n_rows = strip.rows,
                                               .adds = i > 0});
        }
        pass.learn(weights_, strip, k, j, part);
        part.count_work(strip.rows * strip.columns * (b.rows + Pass<T>::kPassCost));
      }
    }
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
};

const Registration<Dense> registration("dense");

}  // namespace
}  // namespace steepest::neural
