#include <bit>
#include <cmath>
#include <functional>

#include "core/isa.hpp"
#include "kernels/markov/pieces.hpp"
#include "kernels/markov/scaled.hpp"

namespace steepest::markov {
namespace {

// In a long sequence, the best score is taken from all the scores once in so many steps. When
// every surviving path has been through such a zero, the scores keep no trace of earlier steps,
// not even in their rounding. So seams must match exactly, and threads do not change a tie.
constexpr size_t kPeriod = 16;
constexpr size_t kCheckedMoves = 1 << 20;  // between checkpoints

// The best paths through some steps.
struct Paths {
  Array<uint16_t> origins;  // for each step, the best state there for each state at the next
  double offset = 0;        // what was taken from the scores
  double last_score = 0;
  size_t last_state = 0;  // the best, if the sequence ends with these steps
};

// A message holds each state's best score before a step's emission.
class Decoder {
 public:
  static constexpr Direction kDirection = Direction::forward;
  static constexpr std::equal_to<double> agree{};

  Decoder(const Chain& chain, double* logs, int64_t* states)
      : chain_(chain),
        plan_(chain, all_sequences(chain), kMaxThreads),
        logs_(logs),
        states_(states),
        n_(chain.n_states),
        width_((n_ + kPad - 1) / kPad * kPad),
        log_moves_(n_ * width_, 0.0),
        start_(width_, 0.0),
        paths_(plan_.pieces.size()) {
    for (size_t k = 0; k < n_ * n_; ++k) {
      log_moves_[k / n_ * width_ + k % n_] = std::log(chain.transitions[k]);
    }
    for (size_t j = 0; j < n_; ++j) start_[j] = std::log(chain.start[j]);
  }

  void decode() {
    parallel_for(plan_.short_parts.size(), [&](size_t part) { decode_short(part); });
    if (plan_.pieces.empty()) return;
    Relay(plan_, *this).run();
    parallel_for(plan_.long_sequences.size(), [&](size_t s) { join(plan_.long_sequences[s]); });
  }

  Message first(size_t) const { return start_; }

  Message warm_up(size_t i, Range steps) const {
    Message scores(width_, 0.0);
    Paths paths;
    Array<double> scratch(2 * width_, 0.0);
    advance(steps, plan_.pieces[i].whole, scores, paths, scratch);
    return scores;
  }

  // Traces the piece's own best path, which join() corrects.
  Message run(size_t i, Message scores) {
    const Piece& piece = plan_.pieces[i];
    Array<double> scratch(2 * width_, 0.0);
    advance(piece.steps, piece.whole, scores, paths_[i], scratch);
    trace(piece.steps, paths_[i]);
    return scores;
  }

 private:
  void decode_short(size_t part) {
    Paths paths;
    Message scores;
    Array<double> scratch(2 * width_, 0.0);
    for (size_t s : plan_.short_parts[part]) {
      const Range steps = chain_.steps_of(s);
      scores = start_;
      advance(steps, steps, scores, paths, scratch);
      trace(steps, paths);
      logs_[s] = paths.offset + paths.last_score;
    }
  }

  void advance(Range steps, Range whole, Message& scores, Paths& paths,
               span<double> scratch) const {
    const size_t n = n_, check_mask = std::bit_ceil(kCheckedMoves / (n * width_)) - 1;
    const bool is_long = length(whole) >= kLeastLong;
    double *best = scratch.data(), *from = best + width_, offset = 0;
    paths.origins.resize(length(steps) * n);
    uint16_t* origins = paths.origins.data();
    for (size_t t = steps.begin; t < steps.end; ++t, origins += n) {
      const double* emitted = chain_.log_table.row(chain_.row_of(t));
      for (size_t j = 0; j < n; ++j) best[j] = scores[j] + emitted[j];
      if (is_long && (t - whole.begin) % kPeriod == 0) offset += take_most({best, n});
      STEEPEST_DISPATCH(best_moves, best, log_moves_.data(), n, width_, scores.data(), from);
      for (size_t j = 0; j < n; ++j) origins[j] = static_cast<int32_t>(from[j]);
      if ((t & check_mask) == 0) checkpoint();
    }
    paths.offset = offset;
    paths.last_state = std::max_element(best, best + n) - best;
    paths.last_score = best[paths.last_state];
  }

  static double take_most(span<double> scores) {
    double most = -INFINITY;
    for (double score : scores) most = std::max(most, score);
    if (!std::isfinite(most)) return 0;
    for (double& score : scores) score -= most;
    return most;
  }

  void trace(Range steps, const Paths& paths) {
    size_t state = paths.last_state;
    states_[steps.end - 1] = state;
    for (size_t t = steps.end - 1; t-- > steps.begin;) {
      state = paths.origins[(t - steps.begin) * n_ + state];
      states_[t] = state;
    }
  }

  // Traces back from each seam until the true path meets the piece's own.
  void join(Range pieces) {
    double log = paths_[pieces.end - 1].offset + paths_[pieces.end - 1].last_score;
    for (size_t i = pieces.end - 1; i-- > pieces.begin;) {
      const Range steps = plan_.pieces[i].steps;
      for (size_t t = steps.end; t-- > steps.begin;) {
        const int64_t state = paths_[i].origins[(t - steps.begin) * n_ + states_[t + 1]];
        if (std::exchange(states_[t], state) == state) break;
      }
      log += paths_[i].offset;
    }
    logs_[plan_.pieces[pieces.begin].sequence] = log;
  }

  const Chain& chain_;
  const Plan plan_;
  double* const logs_;
  int64_t* const states_;
  const size_t n_, width_;
  Array<double> log_moves_, start_;
  std::vector<Paths> paths_;  // of the pieces
};

}  // namespace

void viterbi(const Chain& chain, double* logs, int64_t* states) {
  Decoder(chain, logs, states).decode();
}

}  // namespace steepest::markov
