// A convolution along sequences: a dense layer on copies of a few windows at a time.
//
// Words recur. So after an embedding, each different word may be multiplied by each tap just once,
// and a window is then a sum of such terms.
//
// If a global max pool comes next, a packed sample's output is just the row of its peaks, which the
// pool passes on. That is sound because no activation decreases. Either way, most of the gradient
// behind such a pool is zero, and the backward pass visits only the rest.
#include <limits>

#include "kernels/neural/layer.hpp"
#include "kernels/neural/layers/gradient_cut.hpp"
#include "kernels/neural/layers/runs.hpp"
#include "kernels/neural/sequences.hpp"
#include "linalg/product.hpp"

namespace steepest::neural {
namespace {

template <class T>
class SequenceConvolution final : public Layer<T> {
 public:
  SequenceConvolution(const Stage<T>& stage, Tensor<T>& input, Tensor<T>& output)
      : Layer<T>(stage, input, output),
        taps_{stage.settings.count("window"), stage.settings.count("dilation"),
              stage.input.channels},
        step_(stage.settings.count("step")),
        before_(stage.settings.pair("padding")[0]),
        after_(stage.settings.pair("padding")[1]),
        weights_(this->parameter(0, taps_.count * taps_.channels, stage.output.channels)),
        bias_(this->parameter(1, 1, stage.output.channels)),
        depth_(padded(weights_.rows)),
        width_(padded(weights_.columns)) {
    require_fit(depth_ > 0 && width_ > 0 && step_ > 0 && taps_.dilation > 0);
    require_fit(stage.input.height == 1 && stage.output.height == 1 &&
                stage.output.width == count_windows(stage.input.width));
  }

  void arrange(Pass<T>& pass) override {
    Array<size_t>& starts = output_.starts();
    starts.assign(pass.n_samples + 1, 0);
    for (size_t i = 0; i < pass.n_samples; ++i) {
      const size_t count = count_windows(length_of(i));
      starts[i + 1] = starts[i] + (gives_peaks() ? count > 0 : count);
    }
  }

  bool follows_queue() const override { return true; }

  void forward(Pass<T>& pass) override {
    starts_.assign(pass.n_samples + 1, 0);
    for (size_t i = 0; i < pass.n_samples; ++i) {
      starts_[i + 1] = starts_[i] + count_windows(length_of(i));
    }
    windows_.resize(starts_.back());
    if (gives_peaks()) places_.assign(pass.n_samples * width_, 0);
    sums_terms_ = terms_pay();
    if (sums_terms_) find_terms(pass);
    queue_runs(pass, input_, row_cost(), [this](Range samples, Part& part) {
      for (size_t i = samples.begin; i < samples.end; ++i) place_windows(i);
      if (gives_peaks()) return find_peaks(samples, part);
      in_chunks(windows_of(samples), [&](Range chunk) {
        convolve(chunk, output_.value_rows(chunk), part);
        output_.finish_values(output_.value_rows(chunk));
      });
    });
  }

  void backward(Pass<T>& pass, bool input_wanted) override {
    const bool learns = pass.learning != Learning::none;
    if (input_wanted) turn_filters(pass);
    const auto before = [&](size_t sample) { return rows_before(input_, sample); };
    const size_t n_parts = pass.count_parts(before(pass.n_samples) * row_cost(), pass.n_samples);
    const GradientCut cut(n_parts, good_groups(pass), width_ / kPad);
    if (learns) grown(sums_, cut.n_groups * sums_size());
    pass.run(n_parts, [&](size_t number, Part& part) {
      const auto go_back = [&](size_t group, size_t n_groups, Wanted wanted) {
        if (wanted.sums) clear_sums(wanted);
        each_sample_run(input_, sample_part(pass.n_samples, group, n_groups, before),
                        [&](Range samples) { back_from(samples, wanted, part); });
      };
      T* sums = learns && number < cut.n_parts() ? sums_of(cut.group(number)) : nullptr;
      if (cut.n_strips == 1) return go_back(number, n_parts, {{0, width_}, sums, input_wanted});
      if (input_wanted) go_back(number, n_parts, {{0, width_}, nullptr, true});
      const Range strip = line_part(width_, cut.strip(number), cut.n_strips);
      if (sums) go_back(cut.group(number), cut.n_groups, {strip, sums, false});
    });
    if (learns) postpone_learning(pass, cut.n_groups);
  }

 private:
  using Part = typename Pass<T>::Part;
  using Layer<T>::input_, Layer<T>::output_;

  struct Wanted {
    Range filters;  // with their padding, and all of them if the input's gradient is wanted
    T* sums;        // of the gradient by the weights and the bias, or null
    bool input;
  };

  static constexpr size_t kChunk = 4 * linalg::kRowMultiple;  // windows
  static constexpr size_t kMostDepth = 512;                   // of one product
  // A slope on its own costs as much as this many in a product.
  static constexpr size_t kLoneCost = 4;
  static constexpr size_t kTermCost = 8;         // to add a term, in multiplications
  static constexpr size_t kMostTerms = 1 << 24;  // numbers, past which memory costs more
  static constexpr size_t kSlopes = 1024;        // that are listed at a time

  bool gives_peaks() const {
    return output_.only_peaks_are_read && output_.shape.is_packed() && output_.addends.empty();
  }

  size_t row_cost() const { return depth_ * width_ / step_; }

  size_t length_of(size_t sample) const { return input_.start(sample + 1) - input_.start(sample); }

  // A sequence that is shorter than a window still has one, unless it is empty.
  size_t count_windows(size_t length) const {
    const size_t span = (taps_.count - 1) * taps_.dilation + 1;
    return length == 0 ? 0 : (std::max(before_ + length + after_, span) - span) / step_ + 1;
  }

  void place_windows(size_t sample) {
    const size_t dilation = taps_.dilation, end = before_ + length_of(sample);
    const size_t reach = (taps_.count - 1) * dilation;
    // Positions count from the first of the zeros before the sequence.
    for (size_t w = starts_[sample], first = 0; w < starts_[sample + 1]; ++w, first += step_) {
      const auto taps_before = [&](size_t position) {
        if (position <= first) return size_t{0};
        return position > first + reach ? taps_.count : (position - first - 1) / dilation + 1;
      };
      const size_t begin = taps_before(before_);
      windows_[w] = {input_.start(sample) + first + begin * dilation - before_,
                     static_cast<uint32_t>(begin), static_cast<uint32_t>(taps_before(end))};
    }
  }

  template <class Visit>
  static void in_chunks(Range all, const Visit& visit) {
    for (size_t i = all.begin; i < all.end; i += kChunk)
      visit(Range{i, std::min(i + kChunk, all.end)});
  }

  Range windows_of(Range samples) const { return {starts_[samples.begin], starts_[samples.end]}; }

  MatrixView<T> room_for(Range chunk, size_t columns, Array<T>& spare) const {
    const size_t rows = chunk.end - chunk.begin;
    return {grown(spare, rows * columns), rows, columns};
  }

  // The backward pass has a row for each filter, in the weights and in each group's sums.
  MatrixView<T> filters_in(T* array) const { return {array, weights_.columns, depth_}; }
  MatrixView<T> bias_sums(T* sums) const {
    return {sums + weights_.columns * depth_, 1, width_, 0};
  }
  size_t sums_size() const { return weights_.columns * depth_ + width_; }
  T* sums_of(size_t group) { return sums_.data() + group * sums_size(); }

  // A copy of the sums needs enough slopes to pay for its clearing and adding, and all the copies
  // take no more room than the batch, unless they are small.
  size_t good_groups(const Pass<T>& pass) const {
    constexpr size_t kRowsPerCopy = 8, kSmallCopies = 1 << 19, kLeastGroups = 2;
    const size_t n_rows = output_.start(pass.n_samples);
    const size_t room =
        std::max(input_.start(pass.n_samples) * input_.stride + n_rows * width_, kSmallCopies);
    return std::max(std::min(n_rows / kRowsPerCopy, room / sums_size()), kLeastGroups);
  }

  MatrixView<T> patches_of(Range chunk, Part& part) const {
    const MatrixView<T> patches = room_for(chunk, depth_, part.spares[0]);
    STEEPEST_DISPATCH(gather_windows, taps_, input_.value_rows({0, 0}), &windows_[chunk.begin],
                      patches);
    return patches;
  }

  // c = a b, plus a bias if one is given.
  static void multiply(const MatrixView<T>& a, const MatrixView<T>& b, const T* bias,
                       const MatrixView<T>& c, Part& part) {
    for (size_t k = 0; k < b.rows; k += kMostDepth) {
      const MatrixView<T> panel = b.some_rows(k, std::min(k + kMostDepth, b.rows));
      STEEPEST_DISPATCH(linalg::multiply, linalg::Product<T>{.a = a.data + k,
                                                             .a_rows = {a.stride},
                                                             .a_depth = {1},
                                                             .b = panel,
                                                             .c = c.data,
                                                             .c_rows = {c.stride},
                                                             .n_rows = c.rows,
                                                             .bias = k == 0 ? bias : nullptr,
                                                             .adds = k > 0});
      part.count_work(c.rows * panel.rows * panel.columns);
    }
  }

  bool terms_pay() const {
    if (!input_.words()) return false;
    const size_t n_kinds = input_.words()->n_kinds(), n_windows = starts_.back();
    const size_t cost = n_kinds * taps_.channels + n_windows * kTermCost;
    return n_kinds > 0 && n_kinds <= kMostTerms / (taps_.count * width_) &&
           cost < n_windows * taps_.channels;
  }

  void find_terms(Pass<T>& pass) {
    const Array<size_t>& firsts = input_.words()->firsts;
    const size_t channels = taps_.channels;
    terms_ = room_for({0, firsts.size()}, taps_.count * width_, term_store_);
    const size_t n_parts = pass.count_parts(firsts.size() * depth_ * width_, firsts.size());
    pass.run(n_parts, [&](size_t number, Part& part) {
      in_chunks(even_part(firsts.size(), number, n_parts), [&](Range chunk) {
        const MatrixView<T> rows = room_for(chunk, channels, part.spares[0]);
        for (size_t i = 0; i < rows.rows; ++i) {
          const size_t first = firsts[chunk.begin + i];
          std::copy_n(input_.value_rows({first, first + 1}).data, channels, rows.row(i));
        }
        const MatrixView<T> own = terms_.some_rows(chunk.begin, chunk.end);
        for (size_t tap = 0; tap < taps_.count; ++tap) {
          multiply(rows, weights_.view().some_rows(tap * channels, (tap + 1) * channels), nullptr,
                   own.some_columns(tap * width_, (tap + 1) * width_), part);
        }
      });
    });
  }

  void convolve(Range chunk, const MatrixView<T>& to, Part& part) const {
    if (!sums_terms_)
      return multiply(patches_of(chunk, part), weights_.view(), bias_.values, to, part);
    STEEPEST_DISPATCH(sum_terms, taps_, terms_, input_.words()->kinds.data(), bias_.values,
                      &windows_[chunk.begin], to);
    part.count_work(kTermCost * to.rows * terms_.columns);
  }

  void find_peaks(Range samples, Part& part) {
    const MatrixView<T> peaks = output_.values(samples);
    for (size_t i = 0; i < peaks.rows; ++i) {
      std::fill_n(peaks.row(i), width_, -std::numeric_limits<T>::infinity());
    }
    size_t sample = samples.begin;
    in_chunks(windows_of(samples), [&](Range chunk) {
      const MatrixView<T> values = room_for(chunk, width_, part.spares[1]);
      convolve(chunk, values, part);
      for (size_t begin = chunk.begin, end; begin < chunk.end; begin = end) {
        while (starts_[sample + 1] <= begin) ++sample;
        end = std::min(starts_[sample + 1], chunk.end);
        STEEPEST_DISPATCH(raise_peaks, values.some_rows(begin - chunk.begin, end - chunk.begin),
                          static_cast<int32_t>(begin - starts_[sample]),
                          output_.values({sample, sample + 1}).data, &places_[sample * width_]);
      }
    });
    output_.finish_values(peaks);
  }

  // Each sample has a share of the filters, so that this needs no barrier of its own.
  void turn_filters(Pass<T>& pass) {
    const MatrixView<T> turned = filters_in(grown(filters_, weights_.columns * depth_));
    const size_t n_samples = pass.n_samples;
    pass.queue_samples(Pass<T>::kPassCost * depth_ * width_, [=, this](Range samples, Part&) {
      const size_t begin = line_part(weights_.columns, samples.begin, n_samples).begin;
      const size_t end = line_part(weights_.columns, samples.end - 1, n_samples).end;
      STEEPEST_DISPATCH(linalg::transpose, weights_.view().some_columns(begin, end),
                        turned.some_rows(begin, end));
    });
  }

  void clear_sums(Wanted wanted) const {
    const auto [begin, end] = wanted.filters;
    clear_rows(filters_in(wanted.sums).some_rows(begin, std::min(end, weights_.columns)));
    std::fill_n(bias_sums(wanted.sums).data + begin, end - begin, 0);
  }

  void back_from(Range samples, Wanted wanted, Part& part) {
    const size_t begin = wanted.filters.begin, end = wanted.filters.end;
    if (wanted.input) clear_rows(input_.gradient(samples));
    if (wanted.sums) {
      STEEPEST_DISPATCH(linalg::add, output_.gradient(samples).some_columns(begin, end),
                        bias_sums(wanted.sums).some_columns(begin, end));
    }
    if (gives_peaks()) {
      back_from_peaks(samples, wanted, part);
    } else {
      in_chunks(windows_of(samples), [&](Range chunk) { back_from_chunk(chunk, wanted, part); });
    }
    if (wanted.input) input_.finish_gradient(input_.gradient(samples));
  }

  void back_from_peaks(Range samples, Wanted wanted, Part& part) {
    Slope<T> slopes[kSlopes];
    for (size_t i = samples.begin; i < samples.end; ++i) {
      const MatrixView<T> gradient = output_.gradient({i, i + 1});
      for (size_t j = wanted.filters.begin; j < wanted.filters.end; j += kSlopes) {
        const Range filters{j, std::min(j + kSlopes, wanted.filters.end)};
        const size_t count = STEEPEST_DISPATCH(list_slopes, gradient, filters, slopes);
        for (Slope<T>& slope : span(slopes, count))
          slope.window = places_[i * width_ + slope.filter];
        back_from_slopes({slopes, count}, starts_[i], wanted, part);
      }
    }
  }

  void back_from_chunk(Range chunk, Wanted wanted, Part& part) {
    const MatrixView<T> gradient = output_.gradient_rows(chunk);
    const MatrixView<T> own = gradient.some_columns(wanted.filters.begin, wanted.filters.end);
    if (kLoneCost * STEEPEST_DISPATCH(count_slopes, own) > own.rows * own.columns) {
      return back_by_products(chunk, wanted, part);
    }
    Slope<T> slopes[kChunk * kPad];
    for (size_t j = wanted.filters.begin; j < wanted.filters.end; j += kPad) {
      const size_t count = STEEPEST_DISPATCH(list_slopes, gradient, Range{j, j + kPad}, slopes);
      back_from_slopes({slopes, count}, chunk.begin, wanted, part);
    }
  }

  void back_from_slopes(span<const Slope<T>> slopes, size_t first_window, Wanted wanted,
                        Part& part) {
    const Window* windows = windows_.data() + first_window;
    if (wanted.sums) {
      STEEPEST_DISPATCH(add_to_filters, taps_, slopes.data(), slopes.size(), windows,
                        input_.value_rows({0, 0}), filters_in(wanted.sums));
    }
    if (wanted.input) {
      STEEPEST_DISPATCH(add_to_windows, taps_, slopes.data(), slopes.size(), windows,
                        input_.gradient_rows({0, 0}), filters_in(filters_.data()));
    }
    part.count_work(2 * kLoneCost * slopes.size() * depth_);
  }

  void back_by_products(Range chunk, Wanted wanted, Part& part) {
    const MatrixView<T> gradient = output_.gradient_rows(chunk);
    if (wanted.sums) {
      const size_t first = wanted.filters.begin;
      const size_t n_filters = std::min(wanted.filters.end, weights_.columns) - first;
      const linalg::Product<T> product{.a = gradient.data + first,
                                       .a_rows = {1},
                                       .a_depth = {gradient.stride},
                                       .b = patches_of(chunk, part),
                                       .c = filters_in(wanted.sums).row(first),
                                       .c_rows = {depth_},
                                       .n_rows = n_filters,
                                       .adds = true};
      STEEPEST_DISPATCH(linalg::multiply, product);
      part.count_work(gradient.rows * depth_ * n_filters);
    }
    if (!wanted.input) return;
    const MatrixView<T> by_patches = room_for(chunk, depth_, part.spares[0]);
    multiply(gradient, filters_in(filters_.data()), nullptr, by_patches, part);
    STEEPEST_DISPATCH(scatter_windows, taps_, by_patches, &windows_[chunk.begin],
                      input_.gradient_rows({0, 0}));
  }

  // Adds the other groups' sums to the first's, and turns them back into strips of the weights.
  void postpone_learning(Pass<T>& pass, size_t n_groups) {
    const size_t row_work = Pass<T>::kPassCost * (n_groups + 2) * width_;
    const size_t n_pieces = pass.count_pieces(depth_ * row_work, depth_ / kPad);
    pass.postpone(depth_ * row_work, n_pieces, [=, this, &pass](size_t piece, Part& part) {
      const auto add_up = [&](const auto& block_of) {
        for (size_t group = 1; group < n_groups; ++group) {
          STEEPEST_DISPATCH(linalg::add, block_of(sums_of(group)), block_of(sums_of(0)));
        }
        return block_of(sums_of(0));
      };
      const Range rows = line_part(weights_.rows, piece, n_pieces);
      for (size_t k = rows.begin; k < rows.end; k += kPad) {
        const MatrixView<T> turned =
            add_up([&](T* sums) { return filters_in(sums).some_columns(k, k + kPad); });
        const MatrixView<T> strip =
            room_for({k, std::min(k + kPad, rows.end)}, width_, part.spares[0]);
        STEEPEST_DISPATCH(linalg::transpose, turned, strip);
        pass.learn(weights_, strip, k, 0, part);
        part.count_work(kPad * row_work);
      }
      if (piece > 0) return;
      pass.learn(bias_, add_up([&](T* sums) { return bias_sums(sums); }), 0, 0, part);
    });
  }

  Taps taps_;
  size_t step_, before_, after_;
  const Parameter<T>& weights_;
  const Parameter<T>& bias_;
  size_t depth_, width_;  // of a window and of the output, with their padding
  Array<size_t> starts_;  // of each sample's windows
  Array<Window> windows_;
  Array<int32_t> places_;  // of each sample's peaks, among its windows
  Array<T> filters_, sums_, term_store_;
  MatrixView<T> terms_;
  bool sums_terms_ = false;
};

const Registration<SequenceConvolution> registration("sequence_convolution");

}  // namespace
}  // namespace steepest::neural
