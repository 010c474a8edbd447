// The dense layer.
//
// The threads cut the work so that the smaller matrices cross between their caches. As a rule each
// owns a tile of the weights, in all three products and in the update. If the weights are few
// beside the batch, each takes some rows of the batch instead, and that needs no barrier.
#include "kernels/neural/layer.hpp"
#include "kernels/neural/layers/dense_products.hpp"
#include "kernels/neural/layers/dense_tiles.hpp"
#include "kernels/neural/layers/gradient_cut.hpp"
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

  bool follows_queue() const override { return true; }

  void forward(Pass<T>& pass) override {
    if (input_.sparse()) return forward_sparse(pass);
    if (!goes_by_rows(pass)) return forward_by_tiles(pass);
    pass.queue_rows(input_, work(pass), [this](Range rows, Part& part) {
      multiply_values(values(rows, whole()), weights(whole()), bias_.values,
                      output_.value_rows(rows), part,
                      [&](const MatrixView<T>& block) { output_.finish_values(block); });
    });
  }

  void backward(Pass<T>& pass, bool input_wanted) override {
    const bool by_rows = goes_by_rows(pass);
    if (input_wanted && !by_rows) return backward_by_tiles(pass);
    if (input_wanted) {
      pass.queue_rows(input_, work(pass), [this](Range rows, Part& part) {
        multiply_back(output_gradient(rows, whole()), weights(whole()),
                      input_gradient(rows, whole()), part,
                      [&](const MatrixView<T>& block) { input_.finish_gradient(block); });
      });
    }
    if (pass.learning == Learning::none) return;
    if (!by_rows) return postpone_learning(pass, grid_of(pass));
    const size_t n_pieces = pass.count_pieces(work(pass), pass.n_threads);
    // The copies of the gradient take about as much room as the output.
    const GradientCut cut(n_pieces, std::max<size_t>(all_rows(pass).end / weights_.rows, 1),
                          padded(weights_.rows) / kPad * padded(weights_.columns) / kPad);
    if (cut.n_groups > 1 && is_tall(pass)) return learn_by_groups(pass, cut);
    postpone_learning(pass, {weights_.rows, weights_.columns, n_pieces});
  }

 private:
  using Part = typename Pass<T>::Part;
  using Layer<T>::input_, Layer<T>::output_;

  Range all_rows(const Pass<T>& pass) const { return input_.rows(pass.samples()); }
  WeightTile whole() const { return {{0, weights_.rows}, {0, weights_.columns}}; }
  size_t n_weights() const { return weights_.rows * padded(weights_.columns); }

  // Of one product, or of the update.
  size_t work(const Pass<T>& pass) const {
    return (all_rows(pass).end + Pass<T>::kPassCost) * n_weights();
  }

  bool is_tall(const Pass<T>& pass) const {
    constexpr size_t kRowsPerInput = 2;
    return all_rows(pass).end >= kRowsPerInput * weights_.rows;
  }

  bool goes_by_rows(const Pass<T>& pass) const {
    constexpr size_t kWeightsPerRow = 384;  // up to which they cross caches sooner than sums do
    if (input_.sparse()) return false;
    return is_tall(pass) || n_weights() <= kWeightsPerRow * all_rows(pass).end;
  }

  WeightGrid grid_of(const Pass<T>& pass) const {
    return {weights_.rows, weights_.columns, pass.count_parts(work(pass), pass.n_threads),
            !input_.sparse()};
  }

  // A tile's matrices, without their padding.
  MatrixView<T> values(Range rows, WeightTile tile) const {
    return input_.value_rows(rows).some_columns(tile.inputs.begin, tile.inputs.end);
  }
  MatrixView<T> weights(WeightTile tile) const {
    const MatrixView<T> rows = weights_.view().some_rows(tile.inputs.begin, tile.inputs.end);
    return rows.some_columns(tile.outputs.begin, tile.outputs.end);
  }
  MatrixView<T> input_gradient(Range rows, WeightTile tile) const {
    return input_.gradient_rows(rows).some_columns(tile.inputs.begin, tile.inputs.end);
  }
  MatrixView<T> output_gradient(Range rows, WeightTile tile) const {
    return output_.gradient_rows(rows).some_columns(tile.outputs.begin, tile.outputs.end);
  }

  // Room for a part's term of a sum, in the shape of the given one.
  static MatrixView<T> partial_like(const MatrixView<T>& sum, Part& part) {
    const size_t stride = spread_stride(sum.columns);
    return {grown(part.partial, sum.rows * stride), sum.rows, sum.columns, stride};
  }

  static void add_partial(Part& from, Range rows, const MatrixView<T>& sum) {
    const size_t stride = spread_stride(sum.columns);
    const MatrixView<T> term{from.partial.data() + rows.begin * stride, sum.rows, sum.columns,
                             stride};
    STEEPEST_DISPATCH(linalg::add, term, sum);
  }

  // The grid's first row of tiles writes to the output, and the queue adds what the others find.
  void forward_by_tiles(Pass<T>& pass) {
    const WeightGrid grid = grid_of(pass);
    const auto outputs = [this, grid](Range rows, size_t number) {
      const Range columns = grid[number].outputs;
      return output_.value_rows(rows).some_columns(columns.begin, padded(columns.end));
    };
    pass.run(grid.size(), [&](size_t number, Part& part) {
      const WeightTile tile = grid[number];
      const bool first = tile.inputs.begin == 0;
      const MatrixView<T> y = outputs(all_rows(pass), number);
      multiply_values(values(all_rows(pass), tile), weights(tile),
                      first ? bias_.values + tile.outputs.begin : nullptr,
                      first ? y : partial_like(y, part), part, [&](const MatrixView<T>& block) {
                        if (grid.down() == 1) output_.finish_values(block);
                      });
    });
    if (grid.down() == 1) return;
    pass.queue_over_rows(output_, grid.down() * Pass<T>::kPassCost,
                         [=, this, &pass](Range rows, Part&) {
                           for (size_t number = 0; number < grid.size(); ++number) {
                             if (number % grid.down() > 0)
                               add_partial(pass.parts[number], rows, outputs(rows, number));
                           }
                           output_.finish_values(output_.value_rows(rows));
                         });
  }

  // Here the grid's first column writes to the input's gradient.
  void backward_by_tiles(Pass<T>& pass) {
    const WeightGrid grid = grid_of(pass);
    pass.run(grid.size(), [&](size_t number, Part& part) {
      const WeightTile tile = grid[number];
      const MatrixView<T> by_x = input_gradient(all_rows(pass), tile);
      multiply_back(output_gradient(all_rows(pass), tile), weights(tile),
                    tile.outputs.begin == 0 ? by_x : partial_like(by_x, part), part,
                    [&](const MatrixView<T>& block) {
                      if (grid.across() == 1) input_.finish_gradient(block);
                    });
      if (pass.learning != Learning::none) learn(pass, tile, part);
    });
    if (grid.across() == 1) return;
    pass.queue_over_rows(
        input_, grid.across() * Pass<T>::kPassCost, [=, this, &pass](Range rows, Part&) {
          for (size_t number = grid.down(); number < grid.size(); ++number) {
            add_partial(pass.parts[number], rows, input_gradient(rows, grid[number]));
          }
          input_.finish_gradient(input_.gradient_rows(rows));
        });
  }

  // Writes the sums of the output's gradient over some rows.
  MatrixView<T> find_bias_gradient(Range rows, WeightTile tile, T* to) const {
    const MatrixView<T> slopes = output_gradient(rows, tile);
    const MatrixView<T> sums{to, 1, padded(slopes.columns), 0};
    std::fill_n(sums.data, sums.columns, 0);
    STEEPEST_DISPATCH(linalg::add, slopes, sums);
    return sums;
  }

  void postpone_learning(Pass<T>& pass, const WeightGrid& grid) {
    pass.postpone(work(pass), grid.size(), [this, &pass, grid](size_t number, Part& part) {
      learn(pass, grid[number], part);
    });
  }

  void learn(Pass<T>& pass, WeightTile tile, Part& part) {
    const Range rows = all_rows(pass);
    if (input_.sparse()) {
      learn_sparse(pass, tile.inputs, part);
    } else {
      find_weight_gradient(values(rows, tile), output_gradient(rows, tile), part,
                           [&](const MatrixView<T>& strip, size_t row, size_t column) {
                             pass.learn(weights_, strip, tile.inputs.begin + row,
                                        tile.outputs.begin + column, part);
                           });
    }
    if (tile.inputs.begin > 0) return;
    T* sums = grown(part.spares[0], padded(weights_.columns));
    pass.learn(bias_, find_bias_gradient(rows, tile, sums), 0, tile.outputs.begin, part);
  }

  // A group's gradient by the weights, with that by the bias as a last row.
  size_t share_size() const { return n_weights() + padded(weights_.columns); }
  MatrixView<T> share(size_t group) {
    return {shares_.data() + group * share_size(), weights_.rows + 1, padded(weights_.columns)};
  }

  void find_share(Range rows, WeightTile tile, const MatrixView<T>& whole_share, Part& part) {
    const MatrixView<T> own = whole_share.some_columns(tile.outputs.begin, tile.outputs.end);
    find_weight_gradient(values(rows, tile), output_gradient(rows, tile), part,
                         [&](const MatrixView<T>& strip, size_t row, size_t column) {
                           for (size_t i = 0; i < strip.rows; ++i) {
                             T* to = own.row(tile.inputs.begin + row + i) + column;
                             std::copy_n(strip.row(i), strip.columns, to);
                           }
                         });
    if (tile.inputs.begin == 0) find_bias_gradient(rows, tile, own.row(weights_.rows));
  }

  void learn_by_groups(Pass<T>& pass, const GradientCut& cut) {
    const WeightGrid grid(weights_.rows, weights_.columns, cut.n_strips);
    const size_t n_groups = cut.n_groups;
    grown(shares_, n_groups * share_size());
    pass.run(n_groups * grid.size(), [&](size_t number, Part& part) {
      const size_t group = number / grid.size();
      find_share(even_part(all_rows(pass).end, group, n_groups), grid[number % grid.size()],
                 share(group), part);
    });
    const size_t sum_work = Pass<T>::kPassCost * n_groups * share_size();
    const size_t n_pieces = pass.count_pieces(sum_work, weights_.rows);
    pass.postpone(sum_work, n_pieces, [=, this, &pass](size_t piece, Part& part) {
      const auto add_up = [&](Range rows) {
        const MatrixView<T> sum = share(0).some_rows(rows.begin, rows.end);
        for (size_t group = 1; group < n_groups; ++group) {
          STEEPEST_DISPATCH(linalg::add, share(group).some_rows(rows.begin, rows.end), sum);
        }
        return sum;
      };
      const Range rows = even_part(weights_.rows, piece, n_pieces);
      pass.learn(weights_, add_up(rows), rows.begin, 0, part);
      if (piece == 0) pass.learn(bias_, add_up({weights_.rows, weights_.rows + 1}), 0, 0, part);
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
    pass.queue_over_samples(w.columns, 16 * Pass<T>::kPassCost,
                            [this, w](Range samples, Part& part) {
                              for (size_t i = samples.begin; i < samples.end; ++i) {
                                T* y = output_.values({i, i + 1}).data;
                                std::copy_n(bias_.values, w.columns, y);
                                with_entries(i, part, [&](auto... entries) {
                                  STEEPEST_DISPATCH(gather_rows, entries..., w, y);
                                });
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
  Array<T> shares_;  // of the gradient, from each group of a tall batch's rows
};

const Registration<Dense> registration("dense");

}  // namespace
}  // namespace steepest::neural
