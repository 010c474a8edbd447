// A convolution that skips the zeros of its input or of its output's gradient. A block of windows
// is unfolded into the rows of a matrix, which then meets the weights as in a dense layer.
#pragma once

#include "kernels/neural/layers/frames.hpp"
#include "kernels/neural/windows.hpp"
#include "linalg/product_skipping.hpp"

namespace steepest::neural {

template <class T>
class SkippingConvolver final : public Convolver<T> {
 public:
  using Part = typename Pass<T>::Part;

  // A narrow window leaves too little to skip, and a vast one would need too much room.
  static bool suits(const ConvolutionPlan<T>& plan) {
    constexpr size_t kLeastDepth = 24, kMostDepth = 1 << 13;
    return kLeastDepth <= plan.weights.rows && plan.weights.rows <= kMostDepth;
  }

  SkippingConvolver(const ConvolutionPlan<T>& plan, const Frames<T>& frames)
      : plan_(plan),
        frames_(frames),
        depth_(plan.weights.rows),
        filters_(plan.output.shape.channels) {
    const size_t stride = plan.input.stride, channels = plan.input.shape.channels;
    const size_t joined = stride == channels ? plan.window[1] : 1;
    runs_ = grid({plan.window[0], plan.window[1] / joined}, {frames.line(), stride});
    run_length_ = joined * channels;
  }

  size_t group_size() const override { return frames_.group_size(); }

  size_t forward_cost(Pass<T>& pass) override {
    return cost_of(pass, share(inputs(pass), kBlock, depth_, filters_), 1);
  }

  void forward(Range samples, Part& part) override {
    T* frames = frames_.values(samples, part);
    const MatrixView<T> outputs = plan_.output.values(samples);
    frames_.each_block(outputs.rows, part, [&](Range pixels) {
      const MatrixView<T> y = outputs.some_rows(pixels.begin, pixels.end);
      multiply({.a = {unfolded(frames, pixels, part)},
                .b = {real(plan_.weights)},
                .c = real(y),
                .bias = plan_.bias});
      plan_.output.finish_values(y);
    });
  }

  // Also chooses whose zeros the gradient by the weights skips, and whether that by the input does.
  size_t backward_cost(Pass<T>& pass, bool input_wanted) override {
    const double by_inputs = share(inputs(pass), depth_, kBlock, filters_);
    const MatrixView<T> slopes = real(plan_.output.gradient(pass.samples()));
    const double by_slopes = share(slopes, filters_, kBlock, depth_);
    const double to_input = share(slopes, kBlock, filters_, turned_width());
    sums_turned_ = by_slopes < by_inputs;
    input_skips_ = to_input < 1;
    const bool learns = pass.learning != Learning::none;
    return cost_of(pass,
                   learns * std::min(by_inputs, by_slopes) + input_wanted * std::min(to_input, 1.0),
                   learns + input_wanted);
  }

  size_t sums_size(Range filters) const override {
    return padded(depth_) * padded(count_of(filters));
  }

  void prepare_input_gradient(Pass<T>& pass) override {
    grown(turned_, filters_ * spread_stride(turned_width()));
    const size_t n_parts =
        pass.count_parts(Pass<T>::kPassCost * sums_size(plan_.filters()), runs_.size());
    pass.run(n_parts, [&](size_t number, Part&) {
      const auto [begin, end] = even_part(runs_.size(), number, n_parts);
      for (size_t run = begin, width = padded(run_length_); run < end; ++run) {
        STEEPEST_DISPATCH(linalg::transpose,
                          plan_.weights.some_rows(run * run_length_, (run + 1) * run_length_),
                          turned().some_columns(run * width, (run + 1) * width));
      }
    });
  }

  void backward(Range samples, Range filters, T* sums, bool input_wanted, Part& part) override {
    if (sums) add_weight_gradient(samples, filters, sums, part);
    if (input_wanted) find_input_gradient(samples, part);
  }

  MatrixView<T> weight_gradient(Pass<T>& pass, Range filters, T* sums) override {
    const size_t n_filters = count_of(filters);
    if (!sums_turned_) return {sums, depth_, padded(n_filters)};
    const MatrixView<T> turned{sums, n_filters, padded(depth_)};
    const MatrixView<T> gradient{grown(gradient_, sums_size(filters)), depth_, padded(n_filters)};
    const size_t n_parts =
        pass.count_parts(Pass<T>::kPassCost * sums_size(filters), padded(depth_) / kPad);
    pass.run(n_parts, [&](size_t number, Part&) {
      const Range own = line_part(depth_, number, n_parts);
      STEEPEST_DISPATCH(linalg::transpose, turned.some_columns(own.begin, own.end),
                        gradient.some_rows(own.begin, own.end));
    });
    return gradient;
  }

 private:
  static constexpr size_t kBlock = Frames<T>::kBlock;

  static void multiply(const linalg::SkippingProduct<T>& product) {
    STEEPEST_DISPATCH(linalg::multiply_skipping, product);
  }

  MatrixView<T> real(const MatrixView<T>& by_filter) const {
    return by_filter.some_columns(0, filters_);
  }

  // The time of a product as a share of the dense one's, if A has the zeros of the given matrix.
  double share(const MatrixView<T>& like, size_t n_rows, size_t depth, size_t n_columns) {
    constexpr size_t kRows = 8, kMostColumns = 64, kScatter = 2654435761;
    const size_t width = std::min(depth, kMostColumns);
    const MatrixView<T> a{grown(sample_, kRows * width), kRows, width};
    // Evenly spaced pixels would all be the same corner of their images.
    for (size_t done = 0, draw = 1; done < kRows * width; ++draw) {
      const size_t first = draw * kPad % padded(like.columns);
      const size_t count = std::min({kPad, like.columns - first, kRows * width - done});
      std::copy_n(like.row(draw * kScatter % like.rows) + first, count, a.data + done);
      done += count;
    }
    const linalg::SkippingProduct<T> product{.a = {a}, .b = {}, .c = {nullptr, n_rows, n_columns}};
    return STEEPEST_DISPATCH(linalg::skipping_cost, product);
  }

  MatrixView<T> inputs(const Pass<T>& pass) const {
    return plan_.input.values(pass.samples()).some_columns(0, plan_.input.shape.channels);
  }

  // `share` is that of the time of one dense product, for all of the products together.
  size_t cost_of(const Pass<T>& pass, double share, size_t n_products) const {
    constexpr size_t kFoldingCost = 4;  // multiplications, for each number of a window
    const size_t folding = frames_.is_pointwise() ? 0 : kFoldingCost * depth_;
    const double of_window =
        share * depth_ * filters_ + n_products * (folding + Pass<T>::kPassCost * filters_);
    return static_cast<size_t>(of_window * plan_.output.start(pass.n_samples));
  }

  Runs runs_of(Range pixels) const {
    return {frames_.starts(pixels.begin), runs_.data(), runs_.size(), run_length_};
  }

  // A row for each window, of the given width.
  MatrixView<T> window_rows(T* frames, Range pixels, size_t width, Part& part) const {
    const size_t n_rows = pixels.end - pixels.begin;
    if (frames_.is_pointwise())
      return {frames + *frames_.starts(pixels.begin), n_rows, width, plan_.input.stride};
    const size_t stride = spread_stride(width + kPad);
    return {grown(part.spares[2], n_rows * stride), n_rows, width, stride};
  }

  MatrixView<T> unfolded(T* frames, Range pixels, Part& part) const {
    const MatrixView<T> rows = window_rows(frames, pixels, depth_, part);
    if (!frames_.is_pointwise()) STEEPEST_DISPATCH(unfold, runs_of(pixels), frames, rows);
    return rows;
  }

  void add_weight_gradient(Range samples, Range filters, T* sums, Part& part) const {
    T* frames = frames_.values(samples, part);
    const MatrixView<T> all_slopes =
        plan_.output.gradient(samples).some_columns(filters.begin, filters.end);
    frames_.each_block(all_slopes.rows, part, [&](Range pixels) {
      const MatrixView<T> windows = unfolded(frames, pixels, part);
      const MatrixView<T> slopes = all_slopes.some_rows(pixels.begin, pixels.end);
      const MatrixView<T> a = sums_turned_ ? slopes : windows, b = sums_turned_ ? windows : slopes;
      multiply({.a = {a, true},
                .b = {b},
                .c = {sums, a.columns, b.columns, padded(b.columns)},
                .adds = true});
    });
  }

  // The transposed weights, with each run padded.
  size_t turned_width() const { return runs_.size() * padded(run_length_); }
  MatrixView<T> turned() {
    return {turned_.data(), filters_, turned_width(), spread_stride(turned_width())};
  }

  void find_input_gradient(Range samples, Part& part) {
    T* frames = frames_.start_gradient(samples, part);
    const MatrixView<T> all_slopes = real(plan_.output.gradient(samples));
    frames_.each_block(all_slopes.rows, part, [&](Range pixels) {
      const MatrixView<T> slopes = all_slopes.some_rows(pixels.begin, pixels.end);
      const MatrixView<T> rows = window_rows(frames, pixels, turned_width(), part);
      if (input_skips_) {
        multiply({.a = {slopes}, .b = {turned()}, .c = rows});
      } else {
        STEEPEST_DISPATCH(linalg::multiply, linalg::Product<T>{.a = slopes.data,
                                                               .a_rows = {slopes.stride},
                                                               .a_depth = {1},
                                                               .b = turned(),
                                                               .c = rows.data,
                                                               .c_rows = {rows.stride},
                                                               .n_rows = rows.rows});
      }
      if (!frames_.is_pointwise()) STEEPEST_DISPATCH(fold, runs_of(pixels), rows, frames);
    });
    frames_.finish_gradient(samples, frames);
  }

  ConvolutionPlan<T> plan_;
  const Frames<T>& frames_;
  size_t depth_, filters_, run_length_;
  std::vector<size_t> runs_;
  bool sums_turned_ = false, input_skips_ = false;
  Array<T> turned_, gradient_, sample_;
};

}  // namespace steepest::neural
