#include <cmath>
#include <numeric>

#include "core/isa.hpp"
#include "core/subnormals.hpp"
#include "kernels/markov/smoothers.hpp"

namespace steepest::markov {
namespace {

constexpr size_t kRowGrain = 1 << 10;  // rows of the table worth a thread, or a checkpoint
constexpr size_t kMinStretch = 16, kMaxStretch = 1024;  // steps

// Many threads take shorter stretches, so that together they need little more memory than a few.
size_t stretch_length(size_t width) {
  constexpr size_t kShared = 1 << 17, kLeast = 1 << 11, kMost = 1 << 14;  // numbers in an array
  const size_t size = std::clamp(kShared / thread_count(), kLeast, kMost);
  return std::clamp(size / width, kMinStretch, kMaxStretch);
}

}  // namespace

ScaledSmoother::Model::Model(const Chain& chain)
    : width((chain.n_states + kPad - 1) / kPad * kPad),
      length(stretch_length(width)),
      transitions(width * width, 0.0),
      transposed(transitions),
      table(chain.log_table.rows * width),
      log_scales(chain.log_table.rows) {
  const size_t n = chain.n_states;
  for (size_t k = 0; k < n * n; ++k) {
    const size_t from = k / n, to = k % n;
    transitions[from * width + to] = chain.transitions[k];
    transposed[to * width + from] = chain.transitions[k];
  }
  parallel_ranges(log_scales.size(), kRowGrain, [&](Range rows) {
    for (size_t r = rows.begin; r < rows.end; ++r) {
      log_scales[r] = STEEPEST_DISPATCH(scale_row, chain.log_table.row(r), n, &table[r * width]);
      if (r % kRowGrain == 0) checkpoint();
    }
  });
}

ScaledSmoother::ScaledSmoother(const Chain& chain, const Model& model, bool keeps)
    : chain_(chain),
      model_(model),
      keeps_(keeps),
      width_(model.width),
      length_(model.length),
      rows_(length_),
      filtered_(length_ * width_),
      scales_(length_) {}

Message ScaledSmoother::start() const {
  Message predicted(width_, 0.0);
  std::copy_n(chain_.start, chain_.n_states, predicted.begin());
  return predicted;
}

double ScaledSmoother::filter(Range steps, Message& predicted, Array<double>& kept) {
  kept.clear();
  double log = 0;
  for (size_t first = steps.begin; first < steps.end; first += length_) {
    if (keeps_) kept.insert(kept.end(), predicted.begin(), predicted.end());
    if (!filter_stretch(first, steps.end, Direction::forward, predicted.data())) return NAN;
    double product = 1, part = 0;
    for (size_t t = 0; t < stretch_.size; ++t) {
      part += model_.log_scales[rows_[t]];
      product *= scales_[t];
      if (product < kLeastProbability) part += std::log(std::exchange(product, 1));
    }
    log += part + std::log(product);
  }
  filtered_end_ = steps.end;
  return log;
}

void ScaledSmoother::smooth(Range steps, bool opens, const Array<double>& kept, Message& message,
                            const Expected& expected) {
  if (moves_.empty()) {
    moves_.assign(width_ * width_, 0.0);
    smoothing_.resize(filtered_.size());
    messages_.resize(filtered_.size() + width_);
  }
  for (size_t k = kept.size() / width_; k-- > 0;) {
    if (std::exchange(filtered_end_, 0) != steps.end) {
      predicted_.assign(&kept[k * width_], &kept[k * width_] + width_);
      filter_stretch(steps.begin + k * length_, steps.end, Direction::forward, predicted_.data());
    }
    smooth_stretch(message, expected.rows);
  }
  for (size_t j = 0; opens && j < chain_.n_states; ++j) expected.first[j] += filtered_[j];
}

void ScaledSmoother::finish(const Expected& expected) {
  if (moves_.empty()) return;
  for (size_t k = 0, n = chain_.n_states; k < n * n; ++k) {
    expected.moves[k] += moves_[k / n * width_ + k % n] * chain_.transitions[k];
  }
  moves_.clear();
}

// Up to a factor, the backward pass is a forward pass in reverse with the moves transposed.
Message ScaledSmoother::warm_up(Range steps, Direction direction) {
  const bool forward = direction == Direction::forward;
  Message incoming(width_, 0.0);
  std::fill_n(incoming.begin(), chain_.n_states, 1.0);
  for (size_t done = 0; done < length(steps); done += length_) {
    const size_t first = steps.begin + (forward ? done : 0), end = steps.end - (forward ? 0 : done);
    if (!filter_stretch(first, end, direction, incoming.data())) return {};
  }
  if (!forward) std::copy_n(&filtered_[(stretch_.size - 1) * width_], width_, incoming.begin());
  return incoming;
}

bool ScaledSmoother::rescale(Message& message, const Message& predicted) {
  const double total = std::inner_product(message.begin(), message.end(), predicted.begin(), 0.0);
  for (double& value : message) value /= total;
  return total > 0;
}

bool ScaledSmoother::agree(double a, double b) {
  constexpr double kNearUnderflow = 1e-200;  // the smoothing of such a value may have lost digits
  return std::abs(a - b) <= kSeamTolerance * a + kNearUnderflow;
}

// Takes as many of the steps as fit, from the end at which the direction begins.
bool ScaledSmoother::filter_stretch(size_t first, size_t end, Direction direction,
                                    double* predicted) {
  checkpoint();
  const bool ahead = direction == Direction::forward;
  filtered_end_ = 0;
  stretch_ = {chain_.n_states,
              width_,
              std::min(length_, end - first),
              rows_.data(),
              model_.table.data(),
              filtered_.data(),
              scales_.data()};
  for (size_t t = 0; t < stretch_.size; ++t) {
    rows_[t] = chain_.row_of(ahead ? first + t : end - 1 - t);
  }
  const Array<double>& moves = ahead ? model_.transitions : model_.transposed;
  const FlushSubnormals flush;
  return STEEPEST_DISPATCH(forward, stretch_, moves.data(), predicted);
}

void ScaledSmoother::smooth_stretch(Message& message, double* occupancy) {
  const FlushSubnormals flush;
  std::ranges::copy(message, &messages_[stretch_.size * width_]);
  STEEPEST_DISPATCH(backward, stretch_, model_.transposed.data(), message.empty(), messages_.data(),
                    smoothing_.data(), moves_.data());
  message.assign(messages_.begin(), messages_.begin() + width_);
  const bool adds = chain_.symbols != nullptr;
  for (size_t t = 0, n = chain_.n_states; t < stretch_.size; ++t) {
    double* __restrict row = occupancy + rows_[t] * n;
    for (size_t j = 0; j < n; ++j) row[j] = (adds ? row[j] : 0) + filtered_[t * width_ + j];
  }
}

}  // namespace steepest::markov
