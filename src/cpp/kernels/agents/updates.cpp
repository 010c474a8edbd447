#include "kernels/agents/updates.hpp"

#include <cmath>

namespace steepest::agents {
namespace {

constexpr float kLeastLogSpread = -5, kMostLogSpread = 2, kHalfLogTwoPi = 0.9189385332f;

using Rows = span<const int64_t>;
using Row = span<float>;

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
  double follow(const Course& course, const neural::Input<float>& input, const Prepare& prepare,
                const Loss& loss) {
    double total = 0;
    for (size_t b = 0; b < course.rates.size(); ++b, checkpoint()) {
      const Rows rest = course.order.subspan(b * course.batch_size);
      const Rows rows = rest.first(std::min(course.batch_size, rest.size()));
      if (!prepare(rows) || !run(input, rows)) return NAN;
      const float unit = 1.0f / rows.size();
      for (size_t i = 0; i < rows.size(); ++i) total += unit * loss(i, rows[i], row(i));
      for (float& slope : outputs_) slope *= unit;
      if (!network_.write_output_gradient(outputs_.data())) return NAN;
      network_.descend(course.training, course.rates[b], course.n_steps + b + 1, 1, false);
    }
    return total;
  }

 private:
  neural::Network<float> network_;
  const size_t width_, n_threads_;
  Array<float> outputs_;
};

// The clipped objective of one row, and its slope by the action's log chance.
struct Surrogate {
  Surrogate(float log_ratio, float advantage, float clip) {
    const float ratio = std::exp(std::min(log_ratio, 20.0f));
    const float plain = ratio * advantage, held = std::clamp(ratio, 1 - clip, 1 + clip) * advantage;
    value = std::min(plain, held);
    slope = plain <= held ? plain : 0;
  }
  float value, slope;
};

float softmax_loss(const Tried& tried, size_t row, Row scores, float clip, float weight,
                   float* chances) {
  const float most = std::ranges::max(scores);
  float sum = 0, entropy = 0;
  for (size_t a = 0; a < scores.size(); ++a) sum += chances[a] = std::exp(scores[a] -= most);
  const float log_sum = std::log(sum);
  for (size_t a = 0; a < scores.size(); ++a)
    entropy -= (chances[a] /= sum) * (scores[a] -= log_sum);
  const Surrogate gain(scores[tried.choices[row]] - tried.old_logs[row], tried.advantages[row],
                       clip);
  for (size_t a = 0; a < scores.size(); ++a)
    scores[a] = chances[a] * (gain.slope + weight * (scores[a] + entropy));
  scores[tried.choices[row]] -= gain.slope;
  return -gain.value - weight * entropy;
}

float gaussian_loss(const Tried& tried, size_t row, Row outputs, float clip, float weight,
                    float* free) {
  const size_t k = outputs.size() / 2;
  float log_chance = 0, entropy = 0;
  for (size_t j = 0; j < k; ++j) {
    const float log = std::clamp(outputs[k + j], kLeastLogSpread, kMostLogSpread);
    const float inverse = std::exp(-log), z = (tried.actions[row * k + j] - outputs[j]) * inverse;
    log_chance -= z * z / 2 + log + kHalfLogTwoPi;
    entropy += log + kHalfLogTwoPi + 0.5f;
    free[j] = log == outputs[k + j];
    outputs[j] = z * inverse;
    outputs[k + j] = z * z - 1;
  }
  const Surrogate gain(log_chance - tried.old_logs[row], tried.advantages[row], clip);
  for (size_t j = 0; j < k; ++j) {
    outputs[j] *= -gain.slope;
    outputs[k + j] = -free[j] * (gain.slope * outputs[k + j] + weight);
  }
  return -gain.value - weight * entropy;
}

}  // namespace

double q_steps(const Net& net, const Replayed& replayed, const Course& course, bool doubled) {
  Runner runner(net, thread_count());
  const size_t n_actions = net.stages.back().output.size();
  Array<float> targets(course.batch_size);
  const auto find_targets = [&](Rows rows) {
    if (doubled && !runner.run(replayed.following, rows)) return false;
    for (size_t i = 0; i < rows.size(); ++i) {
      const float* values = replayed.target_values + rows[i] * n_actions;
      const float* judged = doubled ? runner.row(i).data() : values;
      const float future = values[std::max_element(judged, judged + n_actions) - judged];
      targets[i] = replayed.rewards[rows[i]] + replayed.discounts[rows[i]] * future;
    }
    return true;
  };
  return runner.follow(course, replayed.inputs, find_targets,
                       [&](size_t i, size_t row, Row values) {
                         const float error = values[replayed.actions[row]] - targets[i];
                         const float slope = std::clamp(error, -1.0f, 1.0f);
                         for (size_t a = 0; a < n_actions; ++a)
                           values[a] = slope * (int64_t(a) == replayed.actions[row]);
                         return slope * (error - slope / 2);
                       });
}

std::array<double, 2> policy_steps(const Net& actor, const Net& critic, const Tried& tried,
                                   const Course& course, float clip, float entropy) {
  Array<float> scratch(actor.stages.back().output.size());
  const auto actors_loss = [&](size_t, size_t row, Row outputs) {
    return (tried.choices ? softmax_loss : gaussian_loss)(tried, row, outputs, clip, entropy,
                                                          scratch.data());
  };
  const auto critics_loss = [&](size_t, size_t row, Row value) {
    value[0] -= tried.returns[row];
    return value[0] * value[0] / 2;
  };
  // The two nets share nothing, so each has a thread, unless they can use more than that.
  const bool apart = thread_count() == 2 || actor.n_parameters * course.batch_size < 1 << 23;
  const size_t n_threads = apart ? 1 : thread_count();
  const auto ready = [](Rows) { return true; };
  std::array<double, 2> totals;
  parallel_ranges(2, apart ? 1 : 2, [&](Range nets) {
    if (nets.begin == 0)
      totals[0] = Runner(actor, n_threads).follow(course, tried.inputs, ready, actors_loss);
    if (nets.end == 2)
      totals[1] = Runner(critic, n_threads).follow(course, tried.inputs, ready, critics_loss);
  });
  return totals;
}

}  // namespace steepest::agents
