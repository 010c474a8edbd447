// 2-D convolution. Each thread takes some of the images.
//
// Each pass goes the way that costs least. That depends on the shapes and the batch alone, so a fit
// repeats exactly.
#include <optional>

#include "kernels/neural/layer.hpp"
#include "kernels/neural/layers/direct_convolver.hpp"
#include "kernels/neural/layers/gradient_cut.hpp"
#include "kernels/neural/layers/skipping_convolver.hpp"
#include "kernels/neural/layers/winograd_convolver.hpp"

namespace steepest::neural {
namespace {

template <class T>
class Convolution final : public Layer<T> {
 public:
  Convolution(const Stage<T>& stage, Tensor<T>& input, Tensor<T>& output)
      : Layer<T>(stage, input, output) {
    const Pair window = stage.settings.pair("window");
    weights_ =
        &this->parameter(0, window[0] * window[1] * stage.input.channels, stage.output.channels);
    bias_ = &this->parameter(1, 1, stage.output.channels);
    // Padding would make a grey image 16 times as large.
    if (input.is_input && stage.input.channels < kPad / 2) input.stride = stage.input.channels;
    const ConvolutionPlan<T> plan{.window = window,
                                  .step = stage.settings.pair("step"),
                                  .padding = stage.settings.pair("padding"),
                                  .weights = weights_->view(),
                                  .bias = bias_->values,
                                  .input = input,
                                  .output = output};
    plan_.emplace(plan);
    frames_.emplace(plan);
    convolvers_.push_back(std::make_unique<DirectConvolver<T>>(plan, *frames_));
    if (WinogradConvolver<T>::suits(plan)) {
      convolvers_.push_back(std::make_unique<WinogradConvolver<T>>(plan));
    }
    if (SkippingConvolver<T>::suits(plan)) {
      convolvers_.push_back(std::make_unique<SkippingConvolver<T>>(plan, *frames_));
    }
  }

  void forward(Pass<T>& pass) override {
    const Estimate best = quickest([&](auto& own) { return own.forward_cost(pass); });
    Convolver<T>& convolver = *best.convolver;
    convolver.prepare_forward(pass);
    pass.queue_samples(best.cost, [&convolver](Range samples, Part& part) {
      in_pieces(samples, convolver.group_size(),
                [&](Range some) { convolver.forward(some, part); });
    });
  }

  void backward(Pass<T>& pass, bool input_wanted) override {
    const Estimate best =
        quickest([&](auto& own) { return own.backward_cost(pass, input_wanted); });
    Convolver<T>& convolver = *best.convolver;
    if (input_wanted) convolver.prepare_input_gradient(pass);
    const bool learns = pass.learning != Learning::none;
    const size_t n_parts = pass.count_parts(best.cost, pass.n_samples);
    const GradientCut cut(n_parts, good_groups(pass, convolver), padded(bias_->columns) / kPad);
    pass.run(n_parts, [&](size_t number, Part& part) {
      const auto go_back = [&](size_t group, size_t n_groups, Wanted wanted) {
        back_from(convolver, even_part(pass.n_samples, group, n_groups), wanted, part);
      };
      const Range all = plan_->filters();
      if (cut.n_strips == 1) return go_back(number, n_parts, {all, learns, input_wanted});
      if (input_wanted) go_back(number, n_parts, {all, false, true});
      if (!learns || number >= cut.n_parts()) return;
      go_back(cut.group(number), cut.n_groups, {filters_of(cut, cut.strip(number)), true, false});
    });
    if (!learns) return;
    add_up(pass, convolver, cut);
    for (size_t strip = 0; strip < cut.n_strips; ++strip) {
      const Range filters = filters_of(cut, strip);
      const MatrixView<T> by_bias = bias_sums(pass.parts[cut.part(0, strip)], filters);
      learn(pass, *bias_, by_bias, filters);
      T* sums = by_bias.data + by_bias.columns;
      learn(pass, *weights_, convolver.weight_gradient(pass, filters, sums), filters);
    }
  }

 private:
  using Part = typename Pass<T>::Part;
  using Layer<T>::output_;

  struct Wanted {
    Range filters;
    bool weights, input;
  };

  struct Estimate {
    Convolver<T>* convolver;
    size_t cost;
  };

  template <class Cost>
  Estimate quickest(const Cost& cost_of) const {
    Estimate best{};
    for (const auto& convolver : convolvers_) {
      const size_t cost = cost_of(*convolver);
      if (!best.convolver || cost < best.cost) best = {convolver.get(), cost};
    }
    return best;
  }

  // The copies of the sums take no more room than the batch, unless they are small.
  size_t good_groups(const Pass<T>& pass, const Convolver<T>& convolver) const {
    constexpr size_t kSmallCopies = 1 << 20, kLeastGroups = 2;
    const size_t room = std::max(plan_->batch_room(pass), kSmallCopies);
    return std::max(room / convolver.sums_size(plan_->filters()), kLeastGroups);
  }

  Range filters_of(const GradientCut& cut, size_t strip) const {
    return line_part(bias_->columns, strip, cut.n_strips);
  }

  // A part's sums are those of the bias, and then those of the weights.
  static size_t sums_size(const Convolver<T>& convolver, Range filters) {
    return padded(count_of(filters)) + convolver.sums_size(filters);
  }
  static MatrixView<T> bias_sums(Part& part, Range filters) {
    return {part.spares[0].data(), 1, padded(count_of(filters)), 0};
  }

  void back_from(Convolver<T>& convolver, Range samples, Wanted wanted, Part& part) const {
    const Range filters = wanted.filters;
    const size_t size = wanted.weights ? sums_size(convolver, filters) : 0;
    std::fill_n(grown(part.spares[0], size), size, 0);
    const MatrixView<T> by_bias = bias_sums(part, filters);
    T* sums = wanted.weights ? by_bias.data + by_bias.columns : nullptr;
    in_pieces(samples, convolver.group_size(), [&](Range some) {
      convolver.backward(some, filters, sums, wanted.input, part);
      if (!wanted.weights) return;
      const MatrixView<T> slopes = output_.gradient(some);
      STEEPEST_DISPATCH(linalg::add, slopes.some_columns(filters.begin, padded(filters.end)),
                        by_bias);
    });
  }

  // Adds the sums of the other groups to those of the first.
  void add_up(Pass<T>& pass, const Convolver<T>& convolver, const GradientCut& cut) const {
    const size_t total = sums_size(convolver, plan_->filters());
    const size_t n_parts =
        pass.count_parts(Pass<T>::kPassCost * total * (cut.n_groups - 1), total / kPad);
    pass.run(n_parts, [&](size_t number, Part&) {
      for (size_t strip = 0; strip < cut.n_strips; ++strip) {
        const Range own = line_part(sums_size(convolver, filters_of(cut, strip)), number, n_parts);
        const auto share = [&](size_t group) {
          T* sums = pass.parts[cut.part(group, strip)].spares[0].data();
          return MatrixView<T>{sums + own.begin, 1, count_of(own)};
        };
        for (size_t group = 1; group < cut.n_groups; ++group) {
          STEEPEST_DISPATCH(linalg::add, share(group), share(0));
        }
      }
    });
  }

  static void learn(Pass<T>& pass, const Parameter<T>& parameter, const MatrixView<T>& gradient,
                    Range filters) {
    const size_t n_parts =
        pass.count_parts(Pass<T>::kPassCost * gradient.rows * gradient.columns, gradient.rows);
    pass.run(n_parts, [&](size_t number, Part& part) {
      const auto [begin, end] = even_part(gradient.rows, number, n_parts);
      pass.learn(parameter, gradient.some_rows(begin, end), begin, filters.begin, part);
    });
  }

  const Parameter<T>* weights_;
  const Parameter<T>* bias_;
  std::optional<ConvolutionPlan<T>> plan_;
  std::optional<Frames<T>> frames_;
  std::vector<std::unique_ptr<Convolver<T>>> convolvers_;
};

const Registration<Convolution> registration("convolution");

}  // namespace
}  // namespace steepest::neural
