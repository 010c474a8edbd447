#include "kernels/agents/updates.hpp"

#include <cmath>

namespace steepest::agents {
namespace {

constexpr float kMaxLogRatio = 20;         // keeps the ratio of probabilities finite
constexpr size_t kParallelWork = 1 << 23;  // multiplications in a batch that are worth more threads

constexpr float kMinLogStd = -5, kMaxLogStd = 2, kHalfLogTwoPi = 0.9189385332f;

using Rows = span<const int64_t>;
using Row = span<float>;

size_t count_parameters(const Net& net) {
  size_t count = 0;
  neural::each_stage<float>(net.stages, [&](const auto& stage) {
    for (const auto& parameter : stage.parameters) count += parameter.rows * parameter.stride;
  });
  return count;
}

// A net, and the outputs of its last batch.
class Runner {
 public:
  Runner(const Net& net, size_t n_threads)
      : network_(net), width_(net.stages.back().output.size()), n_threads_(n_threads) {}

  bool run(const neural::Input<float>& input, Rows rows) {
    if (!network_.load(input, rows, n_threads_)) return false;
    network_.forward(true, 0);
    outputs_.resize(rows.size() * width_);
    network_.read_output(outputs_.data());
    return true;
  }

  Row row(size_t i) { return {&outputs_[i * width_], width_}; }

  // prepare(rows) comes before each batch. loss(i, row, outputs) returns the loss of the batch's
  // i-th row, and overwrites its outputs with the gradient.
  template <class Prepare, class Loss>
  double train(const Minibatches& batches, const neural::Input<float>& input,
               const Prepare& prepare, const Loss& loss) {
    double total = 0;
    for (size_t b = 0; b < batches.rates.size(); ++b, checkpoint()) {
      const Rows rest = batches.order.subspan(b * batches.batch_size);
      const Rows rows = rest.first(std::min(batches.batch_size, rest.size()));
      if (!prepare(rows) || !run(input, rows)) return NAN;
      const float unit = 1.0f / rows.size();
      for (size_t i = 0; i < rows.size(); ++i) total += unit * loss(i, rows[i], row(i));
      for (float& slope : outputs_) slope *= unit;
      if (!network_.write_output_gradient(outputs_.data())) return NAN;
      network_.descend(batches.training, batches.rates[b], batches.n_steps + b + 1, 1, false);
    }
    return total;
  }

 private:
  neural::Network<float> network_;
  const size_t width_, n_threads_;
  Array<float> outputs_;
};

// The clipped objective of one row, and its slope by the action's log probability.
struct Surrogate {
  Surrogate(float log_ratio, float advantage, float clip) {
    const float ratio = std::exp(std::min(log_ratio, kMaxLogRatio));
    const float unclipped = ratio * advantage;
    const float clipped = std::clamp(ratio, 1 - clip, 1 + clip) * advantage;
    value = std::min(unclipped, clipped);
    slope = unclipped <= clipped ? unclipped : 0;
  }
  float value, slope;
};

float softmax_loss(const Rollout& rollout, size_t row, Row scores, float clip, float weight,
                   float* probabilities) {
  const float most = std::ranges::max(scores);
  float sum = 0, entropy = 0;
  for (size_t a = 0; a < scores.size(); ++a) {
    scores[a] -= most;
    probabilities[a] = std::exp(scores[a]);
    sum += probabilities[a];
  }
  const float log_sum = std::log(sum);
  for (size_t a = 0; a < scores.size(); ++a) {
    probabilities[a] /= sum;
    scores[a] -= log_sum;
    entropy -= probabilities[a] * scores[a];
  }
  const Surrogate gain(scores[rollout.choices[row]] - rollout.old_log_probabilities[row],
                       rollout.advantages[row], clip);
  for (size_t a = 0; a < scores.size(); ++a)
    scores[a] = probabilities[a] * (gain.slope + weight * (scores[a] + entropy));
  scores[rollout.choices[row]] -= gain.slope;
  return -gain.value - weight * entropy;
}

float gaussian_loss(const Rollout& rollout, size_t row, Row outputs, float clip, float weight,
                    float* unclamped) {
  const size_t k = outputs.size() / 2;
  float log_probability = 0, entropy = 0;
  for (size_t j = 0; j < k; ++j) {
    const float log = std::clamp(outputs[k + j], kMinLogStd, kMaxLogStd);
    const float inverse = std::exp(-log);
    const float z = (rollout.actions[row * k + j] - outputs[j]) * inverse;
    log_probability -= z * z / 2 + log + kHalfLogTwoPi;
    entropy += log + kHalfLogTwoPi + 0.5f;
    unclamped[j] = log == outputs[k + j];
    outputs[j] = z * inverse;
    outputs[k + j] = z * z - 1;
  }
  const Surrogate gain(log_probability - rollout.old_log_probabilities[row],
                       rollout.advantages[row], clip);
  for (size_t j = 0; j < k; ++j) {
    outputs[j] *= -gain.slope;
    outputs[k + j] = -unclamped[j] * (gain.slope * outputs[k + j] + weight);
  }
  return -gain.value - weight * entropy;
}

}  // namespace

double q_steps(const Net& net, const ReplayBuffer& replay, const Minibatches& batches,
               bool double_q) {
  Runner runner(net, thread_count());
  const size_t n_actions = net.stages.back().output.size();
  Array<float> targets(batches.batch_size);
  const auto find_targets = [&](Rows rows) {
    if (double_q && !runner.run(replay.next_inputs, rows)) return false;
    for (size_t i = 0; i < rows.size(); ++i) {
      const float* values = replay.target_values + rows[i] * n_actions;
      const float* selecting = double_q ? runner.row(i).data() : values;
      const float future = values[std::max_element(selecting, selecting + n_actions) - selecting];
      targets[i] = replay.rewards[rows[i]] + replay.discounts[rows[i]] * future;
    }
    return true;
  };
  return runner.train(batches, replay.inputs, find_targets, [&](size_t i, size_t row, Row values) {
    const float error = values[replay.actions[row]] - targets[i];
    const float slope = std::clamp(error, -1.0f, 1.0f);
    for (size_t a = 0; a < n_actions; ++a) values[a] = slope * (int64_t(a) == replay.actions[row]);
    return slope * (error - slope / 2);
  });
}

std::array<double, 2> policy_steps(const Net& actor, const Net& critic, const Rollout& rollout,
                                   const Minibatches& batches, float clip, float entropy) {
  Array<float> scratch(actor.stages.back().output.size());
  const auto actors_loss = [&](size_t, size_t row, Row outputs) {
    return (rollout.choices ? softmax_loss : gaussian_loss)(rollout, row, outputs, clip, entropy,
                                                            scratch.data());
  };
  const auto critics_loss = [&](size_t, size_t row, Row value) {
    value[0] -= rollout.returns[row];
    return value[0] * value[0] / 2;
  };
  // The two nets share nothing, so each has a thread, unless they can use more than that.
  const bool apart =
      thread_count() == 2 || count_parameters(actor) * batches.batch_size < kParallelWork;
  const size_t n_threads = apart ? 1 : thread_count();
  const auto ready = [](Rows) { return true; };
  std::array<double, 2> totals;
  parallel_ranges(2, apart ? 1 : 2, [&](Range nets) {
    if (nets.begin == 0)
      totals[0] = Runner(actor, n_threads).train(batches, rollout.inputs, ready, actors_loss);
    if (nets.end == 2)
      totals[1] = Runner(critic, n_threads).train(batches, rollout.inputs, ready, critics_loss);
  });
  return totals;
}

}  // namespace steepest::agents
