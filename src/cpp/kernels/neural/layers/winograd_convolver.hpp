// A convolution by Winograd's method, some tiles at a time.
#pragma once

#include "kernels/neural/layers/convolver.hpp"
#include "kernels/neural/windows.hpp"
#include "kernels/neural/winograd.hpp"
#include "linalg/product.hpp"

namespace steepest::neural {

template <class T>
class WinogradConvolver final : public Convolver<T> {
 public:
  using Part = typename Pass<T>::Part;

  static bool suits(const ConvolutionPlan<T>& plan) {
    const size_t step = plan.step[0], window = window_of(plan);
    const bool is_padded = (step == 1 ? plan.input.stride : plan.input.shape.channels) % kPad == 0;
    const bool uses_all_phases = step <= std::min(plan.window[0], plan.window[1]);
    return step == plan.step[1] && uses_all_phases && is_padded &&
           winograd::kLeastWindow <= window && window <= winograd::kMostWindow;
  }

  explicit WinogradConvolver(const ConvolutionPlan<T>& plan)
      : plan_(plan),
        tiling_{.window = window_of(plan),
                .input = image_of(plan.input, plan.padding, plan.step[0]),
                .output = image_of(plan.output, {0, 0}, 1),
                .down = count_tiles(plan, plan.output.shape.height),
                .across = count_tiles(plan, plan.output.shape.width)},
        channels_(tiling_.input.depth()),
        filters_(tiling_.output.depth()) {}

  size_t group_size() const override {
    return std::max<size_t>(2 * winograd::kMostTiles / tiles_per_image(), 1);
  }

  // Also chooses how many tiles a thread takes at a time.
  size_t forward_cost(Pass<T>& pass) override {
    most_tiles_ = tiles_that_fit(pass);
    // A point's transform, of a pixel or of a weight, takes as long as this many multiplications.
    constexpr size_t kPixelCost = 6, kWeightCost = 24;
    const size_t products = channels_ * width(filters_);
    const size_t of_tile = products + kPixelCost * (width(channels_) + width(filters_));
    return winograd::kPoints *
           (pass.n_samples * tiles_per_image() * of_tile + kWeightCost * products);
  }

  void prepare_forward(Pass<T>& pass) override {
    MatrixView<T> taps = plan_.weights;
    if (!has_own_order()) {
      taps = tap_matrix(channels_, filters_);
      each_tap(pass, taps, [&](size_t tap, size_t first, Range rows) {
        copy(plan_.weights.some_rows(rows.begin, rows.end), taps.row(tap * channels_ + first));
      });
    }
    transform(pass, filters_of(taps, channels_, filters_, grown(points_, n_points())));
  }

  void forward(Range samples, Part& part) override {
    const MatrixView<T> y = plan_.output.values(samples);
    if (width(filters_) < y.columns) clear(y);
    each_tiles(tiling_, samples, part, [&](const winograd::Tiles<T>& tiles) {
      STEEPEST_DISPATCH(winograd::convolve, tiling_, tiles,
                        winograd::Forward<T>{plan_.input.values(samples).data, points_.data(),
                                             plan_.bias, y.data});
    });
    plan_.output.finish_values(y);
  }

  size_t sums_size(Range filters) const override {
    return winograd::kPoints * winograd::point_stride(channels_, count_of(filters));
  }

  // The forward pass is over, so the transposed filters take the place of its own.
  void prepare_input_gradient(Pass<T>& pass) override {
    const MatrixView<T> turned = tap_matrix(filters_, channels_);
    each_tap(pass, turned, [&](size_t tap, size_t first, Range rows) {
      const MatrixView<T> weights = plan_.weights.some_rows(rows.begin, rows.end);
      const MatrixView<T> own = turned.some_rows(tap * filters_, (tap + 1) * filters_);
      STEEPEST_DISPATCH(linalg::transpose, weights,
                        own.some_columns(first, first + padded(weights.rows)));
    });
    T* points = grown(points_, winograd::kPoints * winograd::point_stride(filters_, channels_));
    transform(pass, filters_of(turned, filters_, channels_, points));
  }

  void backward(Range samples, Range filters, T* sums, bool input_wanted, Part& part) override {
    winograd::Tiling tiling = tiling_;
    tiling.output.channels = count_of(filters);
    winograd::Backward<T> arrays{
        .input = plan_.input.values(samples).data,
        .output_gradient = plan_.output.gradient(samples).data + filters.begin,
        .transposed_points = points_.data(),
        .input_gradient = nullptr,
        .point_gradient = sums};
    if (input_wanted) {
      arrays.input_gradient = plan_.input.gradient(samples).data;
      clear(plan_.input.gradient(samples));
    }
    each_tiles(tiling, samples, part, [&](const winograd::Tiles<T>& tiles) {
      STEEPEST_DISPATCH(winograd::add_gradients, tiling, tiles, arrays);
    });
    if (input_wanted) plan_.input.finish_gradient(plan_.input.gradient(samples));
  }

  MatrixView<T> weight_gradient(Pass<T>& pass, Range filters, T* sums) override {
    const size_t n_filters = count_of(filters);
    const MatrixView<T> gradient = tap_matrix(channels_, n_filters);
    if (width(n_filters) < gradient.columns) clear(gradient);
    const auto points = filters_of(gradient, channels_, n_filters, sums);
    in_parts(pass, points.rows, [&](Range rows) {
      STEEPEST_DISPATCH(winograd::find_tap_gradient, points, rows.begin, rows.end);
    });
    if (has_own_order()) return gradient;
    const MatrixView<T> ordered{sums, plan_.weights.rows, gradient.columns};
    each_tap(pass, {}, [&](size_t tap, size_t first, Range rows) {
      const size_t row = tap * channels_ + first;
      copy(gradient.some_rows(row, row + rows.end - rows.begin), ordered.row(rows.begin));
    });
    return ordered;
  }

 private:
  static size_t width(size_t size) { return STEEPEST_DISPATCH(whole_vectors, size, sizeof(T)); }

  static size_t window_of(const ConvolutionPlan<T>& plan) {
    return (std::max(plan.window[0], plan.window[1]) + plan.step[0] - 1) / plan.step[0];
  }

  static winograd::Image image_of(const Tensor<T>& tensor, Pair padding, size_t step) {
    const Shape shape = tensor.shape;
    return {shape.height, shape.width, shape.channels, tensor.stride, padding[0], padding[1], step};
  }

  static size_t count_tiles(const ConvolutionPlan<T>& plan, size_t n_pixels) {
    const size_t side = winograd::kSide + 1 - window_of(plan);
    return (n_pixels + side - 1) / side;
  }

  // Copies rows, and leaves no gaps between them.
  static void copy(const MatrixView<T>& from, T* to) {
    for (size_t i = 0; i < from.rows; ++i)
      std::copy_n(from.row(i), from.columns, to + i * from.columns);
  }

  size_t n_points() const { return sums_size(plan_.filters()); }
  size_t tiles_per_image() const { return tiling_.down * tiling_.across; }

  // The scratch of all threads takes no more room than the batch, unless it is small.
  size_t tiles_that_fit(const Pass<T>& pass) const {
    constexpr size_t kSmallScratch = 1 << 22, kRegisterTiles = 6;
    const size_t room = std::max(plan_.batch_room(pass), kSmallScratch) / pass.n_threads;
    const size_t count = room / winograd::scratch_size(tiling_, kRegisterTiles) * kRegisterTiles;
    return std::clamp(count, kRegisterTiles, winograd::kMostTiles);
  }

  // Whether the tiles' taps are those of the layer, with no phases.
  bool has_own_order() const { return plan_.window == Pair{tiling_.window, tiling_.window}; }

  // A matrix of this shape for each of the tiles' taps.
  MatrixView<T> tap_matrix(size_t rows, size_t columns) {
    const size_t n_rows = tiling_.window * tiling_.window * rows;
    return {grown(taps_, n_rows * padded(columns)), n_rows, padded(columns)};
  }

  // Calls visit(the tiles' tap, its first channel, rows of the weights) on each of the layer's
  // taps. `target` is first cleared if they will not fill it.
  template <class Visit>
  void each_tap(Pass<T>& pass, const MatrixView<T>& target, const Visit& visit) const {
    const size_t step = tiling_.input.step, size = tiling_.input.channels;
    if (plan_.window != Pair{step * tiling_.window, step * tiling_.window}) clear(target);
    in_parts(pass, plan_.window[0] * plan_.window[1], [&](Range taps) {
      for (size_t tap = taps.begin; tap < taps.end; ++tap) {
        const size_t y = tap / plan_.window[1], x = tap % plan_.window[1];
        visit(y / step * tiling_.window + x / step, (y % step * step + x % step) * size,
              Range{tap * size, (tap + 1) * size});
      }
    });
  }

  winograd::Filters<T> filters_of(const MatrixView<T>& taps, size_t rows, size_t columns,
                                  T* points) const {
    return {tiling_.window, rows, columns, taps.data, taps.stride, points};
  }

  template <class Task>
  void in_parts(Pass<T>& pass, size_t count, const Task& task) const {
    const size_t n_parts = pass.count_parts(Pass<T>::kPassCost * n_points(), count);
    pass.run(n_parts, [&](size_t number, Part&) { task(even_part(count, number, n_parts)); });
  }

  void transform(Pass<T>& pass, const winograd::Filters<T>& filters) const {
    in_parts(pass, filters.rows, [&](Range rows) {
      STEEPEST_DISPATCH(winograd::transform_filters, filters, rows.begin, rows.end);
    });
  }

  template <class Visit>
  void each_tiles(const winograd::Tiling& tiling, Range samples, Part& part,
                  const Visit& visit) const {
    const size_t n_tiles = (samples.end - samples.begin) * tiles_per_image();
    in_pieces({0, n_tiles}, most_tiles_, [&](Range some) {
      T* scratch = grown(part.spares[1], winograd::scratch_size(tiling, count_of(some)));
      visit(winograd::Tiles<T>{some.begin, some.end - some.begin, scratch});
      part.count_work((some.end - some.begin) * n_points());
    });
  }

  ConvolutionPlan<T> plan_;
  winograd::Tiling tiling_;
  size_t channels_, filters_;  // the channels are those of all phases
  size_t most_tiles_ = winograd::kMostTiles;
  Array<T> points_, taps_;
};

}  // namespace steepest::neural
