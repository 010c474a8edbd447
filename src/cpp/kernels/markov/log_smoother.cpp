#include <cmath>
#include <limits>

#include "kernels/markov/smoothers.hpp"

namespace steepest::markov {
namespace {

using Move = LogSmoother::Move;

// Takes the log of the sum of exponentials from each value, and returns it.
double normalize(span<double> logs) {
  const double most = std::ranges::max(logs);
  if (!(most > -INFINITY)) return -INFINITY;
  double sum = 0;
  for (double log : logs) sum += std::exp(log - most);
  for (double& log : logs) log = log - most - std::log(sum);
  return most + std::log(sum);
}

// Sets result[head] to the log of the sum of exp(values[tail] + move.log).
void spread(span<const Move> moves, size_t Move::* tail, size_t Move::* head, const double* values,
            span<double> result, span<double> sums) {
  std::ranges::fill(result, -INFINITY);
  std::ranges::fill(sums, 0.0);
  for (const Move& m : moves) result[m.*head] = std::max(result[m.*head], values[m.*tail] + m.log);
  for (const Move& m : moves) {
    const double gap = values[m.*tail] + m.log - result[m.*head];
    if (gap > -45) sums[m.*head] += std::exp(gap);
  }
  for (size_t j = 0; j < result.size(); ++j) result[j] += std::log(sums[j]);
  checkpoint();
}

}  // namespace

LogSmoother::Model::Model(const Chain& chain) {
  for (size_t k = 0, n = chain.n_states; k < n * n; ++k) {
    if (chain.transitions[k] > 0) moves.push_back({k / n, k % n, std::log(chain.transitions[k])});
  }
}

Message LogSmoother::start() const {
  Message logs(chain_.n_states);
  for (size_t j = 0; j < logs.size(); ++j) logs[j] = std::log(chain_.start[j]);
  return logs;
}

// Each step keeps a row of its filtered distribution, and then the log of its probability.
double LogSmoother::filter(Range steps, Message& predicted, Array<double>& kept) {
  const size_t n = chain_.n_states;
  kept.resize((keeps_ ? length(steps) : 1) * (n + 1));
  double total = 0;
  for (size_t t = steps.begin; t < steps.end; ++t) {
    double* row = &kept[keeps_ ? (t - steps.begin) * (n + 1) : 0];
    for (size_t j = 0; j < n; ++j) row[j] = predicted[j] + emitted(t)[j];
    row[n] = normalize({row, n});
    total += row[n];
    if (total == -INFINITY) return total;
    spread(model_.moves, &Move::from, &Move::to, row, predicted, sums_);
  }
  return total;
}

void LogSmoother::smooth(Range steps, bool opens, const Array<double>& kept, Message& message,
                         const Expected& expected) {
  const size_t n = chain_.n_states;
  for (size_t t = steps.end; t-- > steps.begin;) {
    const double* filtered = &kept[(t - steps.begin) * (n + 1)];
    if (message.empty()) {
      std::ranges::fill(row_, 0.0);
      message.resize(n);
    } else {
      for (const Move& m : model_.moves) {
        expected.moves[m.from * n + m.to] += std::exp(filtered[m.from] + m.log + message[m.to]);
      }
      spread(model_.moves, &Move::to, &Move::from, message.data(), row_, sums_);
    }
    double* occupancy = expected.rows + chain_.row_of(t) * n;
    for (size_t j = 0; j < n; ++j) {
      const double posterior = std::exp(filtered[j] + row_[j]);
      occupancy[j] = chain_.symbols ? occupancy[j] + posterior : posterior;
      if (opens && t == steps.begin) expected.first[j] += posterior;
      message[j] = row_[j] + emitted(t)[j] - filtered[n];
    }
  }
}

Message LogSmoother::warm_up(Range steps, Direction direction) {
  const bool forward = direction == Direction::forward;
  Message incoming(chain_.n_states, 0.0);
  for (size_t i = 0; i < length(steps); ++i) {
    const double* logs = emitted(forward ? steps.begin + i : steps.end - 1 - i);
    for (size_t j = 0; j < row_.size(); ++j) row_[j] = incoming[j] + logs[j];
    if (normalize(row_) == -INFINITY) return {};
    spread(model_.moves, forward ? &Move::from : &Move::to, forward ? &Move::to : &Move::from,
           row_.data(), incoming, sums_);
  }
  return forward ? incoming : row_;
}

bool LogSmoother::rescale(Message& message, const Message& predicted) {
  Message joint(message.size());
  for (size_t j = 0; j < joint.size(); ++j) joint[j] = message[j] + predicted[j];
  const double log_total = normalize(joint);
  for (size_t j = 0; j < joint.size(); ++j) {
    message[j] = predicted[j] == -INFINITY ? -INFINITY : message[j] - log_total;
  }
  return std::isfinite(log_total);
}

bool LogSmoother::agree(double a, double b) {
  constexpr double kRounding = 8 * std::numeric_limits<double>::epsilon();
  return a == b || std::abs(a - b) <= kSeamTolerance + kRounding * std::abs(std::max(a, b));
}

}  // namespace steepest::markov
