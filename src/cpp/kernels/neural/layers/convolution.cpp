// 2-D convolution. Each thread takes some of the images.
//
// Each pass goes the way that costs least. That depends on the shapes and the batch alone, so a fit
// repeats exactly.
#include <optional>

#include "kernels/neural/layer.hpp"
#include "kernels/neural/layers/direct_convolver.hpp"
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
    const size_t n_parts = pass.count_parts(best.cost, pass.n_samples);
    pass.run(n_parts, [&](size_t number, Part& part) {
      in_pieces(even_part(pass.n_samples, number, n_parts), convolver.group_size(),
                [&](Range samples) { convolver.forward(samples, part); });
    });
  }

  void backward(Pass<T>& pass, bool input_wanted) override {
    const Estimate best =
        quickest([&](auto& own) { return own.backward_cost(pass, input_wanted); });
    Convolver<T>& convolver = *best.convolver;
    if (input_wanted) convolver.prepare_input_gradient(pass);
    const bool learns = pass.learning != Learning::none;
    // A part's sums are those of the bias, and then those of the weights.
    const size_t width = padded(bias_->columns), size = width + convolver.sums_size();
    const size_t most_parts = std::min(std::max(kMostSums / size, kLeastParts), pass.n_samples);
    const size_t n_parts = pass.count_parts(best.cost, most_parts);
    pass.run(n_parts, [&](size_t number, Part& part) {
      T* sums = learns ? grown(part.spares[0], size) : nullptr;
      if (learns) std::fill_n(sums, size, 0);
      in_pieces(even_part(pass.n_samples, number, n_parts), convolver.group_size(),
                [&](Range samples) {
                  convolver.backward(samples, learns ? sums + width : nullptr, input_wanted, part);
                  if (learns)
                    STEEPEST_DISPATCH(linalg::add, output_.gradient(samples),
                                      MatrixView<T>{sums, 1, width, 0});
                });
    });
    if (!learns) return;
    T* sums = add_up(pass, size, n_parts);
    learn(pass, *bias_, {sums, 1, width});
    learn(pass, *weights_, convolver.weight_gradient(pass, sums + width));
  }

 private:
  using Part = typename Pass<T>::Part;
  using Layer<T>::output_;

  // Fewer threads work on a layer whose sums, over all of them, would pass this many numbers.
  static constexpr size_t kMostSums = 1 << 24, kLeastParts = 4;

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

  // Adds the sums of the other parts to those of the first, and returns them.
  static T* add_up(Pass<T>& pass, size_t size, size_t n_sums) {
    const size_t n_parts = pass.count_parts(Pass<T>::kPassCost * size * (n_sums - 1), size / kPad);
    pass.run(n_parts, [&](size_t number, Part&) {
      const Range own = line_part(size, number, n_parts);
      const auto share = [&](size_t of) {
        return MatrixView<T>{pass.parts[of].spares[0].data() + own.begin, 1, own.end - own.begin};
      };
      for (size_t other = 1; other < n_sums; ++other)
        STEEPEST_DISPATCH(linalg::add, share(other), share(0));
    });
    return pass.parts[0].spares[0].data();
  }

  static void learn(Pass<T>& pass, const Parameter<T>& parameter, const MatrixView<T>& gradient) {
    const size_t n_parts =
        pass.count_parts(Pass<T>::kPassCost * gradient.rows * gradient.columns, gradient.rows);
    pass.run(n_parts, [&](size_t number, Part& part) {
      const auto [begin, end] = even_part(gradient.rows, number, n_parts);
      pass.learn(parameter, gradient.some_rows(begin, end), begin, 0, part);
    });
  }

  const Parameter<T>* weights_;
  const Parameter<T>* bias_;
  std::optional<Frames<T>> frames_;
  std::vector<std::unique_ptr<Convolver<T>>> convolvers_;
};

const Registration<Convolution> registration("convolution");

}  // namespace
}  // namespace steepest::neural
