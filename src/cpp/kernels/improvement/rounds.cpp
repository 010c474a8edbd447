#include "kernels/improvement/rounds.hpp"

#include <numeric>

#include "core/pool.hpp"
#include "kernels/improvement/contenders.hpp"
#include "kernels/improvement/policy_matrix.hpp"

namespace steepest::improvement {
namespace {

// The reference explains these.
constexpr double kSweepSaving = 3, kSweepOverhead = 32, kRoundOverhead = 3;
constexpr double kLeastEffort = 0.25, kMostEffort = 3;
constexpr double kLoosest = 0.1, kTightest = 1e-6;
constexpr double kDrift = 0x1p-21;
constexpr double kLeastSpread = 1e-300, kLargestMargin = 1e37;

double spread_of(Interval range) { return range.most - range.least; }

class Rounds {
 public:
  Rounds(const bellman::Model& model, const Start& start, const Limits& limits)
      : model_(model),
        limits_(limits),
        contenders_(model, start.choices, start.gaps),
        matrix_(model, contenders_.n_policy_entries()),
        values_(start.values, start.values + model.n_states),
        best_(start.best, start.best + model.n_states),
        term_(padded(model.n_states)),
        next_(term_.size()),
        sums_(term_.size(), 0.0f),
        ranges_(count_parts(model.n_states, bellman::kGrain)) {}

  Outcome run() && {
    Contenders::Improvement step{model_.n_states, model_.first_entry[model_.n_rows] +
                                                      2 * (model_.n_pairs + model_.n_states)};
    for (bool is_first = true;; is_first = false) {
      const Interval changes = measure();
      const double spread = spread_of(changes);
      if (!(spread > std::max(is_first ? 0 : limits_.goal, kLeastSpread))) break;
      const double left = evaluate(changes, step);
      if (work_ >= limits_.max_work) break;
      const bool renewed = drift_ > std::max(left, limits_.goal);
      if (renewed) drift_ = 0;
      const float margin = std::min(limits_.nearness * spread, kLargestMargin);
      step = contenders_.improve(values_.data(), best_.data(), margin, renewed);
      step.work += kRoundOverhead * model_.n_states;
      work_ += step.work;
    }
    return {std::move(best_), work_, n_sweeps_};
  }

 private:
  template <class Task>
  void in_parts(const Task& task) {
    parallel_for(ranges_.size(),
                 [&](size_t p) { task(p, even_part(model_.n_states, p, ranges_.size())); });
  }

  Interval measure() {
    in_parts([&](size_t p, Range states) {
      Interval range;
      for (size_t s = states.begin; s < states.end; ++s)
        range = hull(range, {best_[s] - values_[s], best_[s] - values_[s]});
      ranges_[p] = range;
    });
    return std::accumulate(ranges_.begin(), ranges_.end(), Interval{}, hull);
  }

  // Sweeps the policy on the changes alone, centred and scaled so that float32 keeps their
  // differences. Leaves the last two sweeps' values, and returns the spread between them.
  double evaluate(Interval changes, const Contenders::Improvement& step) {
    const double spread = spread_of(changes);
    double centre = contenders_.has_terminal() ? 0 : changes.least + spread / 2;
    matrix_.assign(contenders_.rows());
    in_parts([&, centre, scale = 1 / spread](size_t, Range states) {
      for (size_t s = states.begin; s < states.end; ++s) {
        term_[s] = (best_[s] - values_[s] - centre) * scale;
        sums_[s] = 0;
      }
    });
    const double least = std::max(limits_.goal / spread, kTightest);
    const double enough = std::min(double(step.n_switched) / model_.n_states, kLoosest);
    const double sweep_work =
        (contenders_.n_policy_entries() + model_.n_states) / kSweepSaving + kSweepOverhead;
    double left = 1, work = 0, shift = 0;
    do {
      drift_ += kDrift * left * spread;
      left = spread_of(matrix_.multiply(term_.data(), next_.data(), sums_.data()));
      term_.swap(next_);
      centre *= model_.discount;
      shift += centre;
      work += sweep_work;
      count_sweep(sweep_work);
    } while (left > least && (left > enough || work < kLeastEffort * step.work) &&
             work < kMostEffort * step.work);
    in_parts([&, centre, shift, spread](size_t, Range states) {
      for (size_t s = states.begin; s < states.end; ++s) {
        best_[s] += shift + spread * sums_[s];
        values_[s] = best_[s] - (centre + spread * term_[s]);
      }
    });
    return left * spread;
  }

  void count_sweep(double work) {
    ++n_sweeps_;
    work_ += work;
    if (work_ - checked_ < bellman::kCheckPeriod) return;
    checkpoint();
    checked_ = work_;
  }

  const bellman::Model& model_;
  const Limits limits_;
  Contenders contenders_;
  PolicyMatrix matrix_;
  Array<double> values_, best_;
  Array<float> term_, next_, sums_;
  std::vector<Interval> ranges_;
  double work_ = 0, checked_ = 0;
  double drift_ = 0;  // of best_ from the backup of values_
  size_t n_sweeps_ = 0;
};

}  // namespace

Outcome policy_rounds(const bellman::Model& model, const Start& start, const Limits& limits) {
  return Rounds(model, start, limits).run();
}

}  // namespace steepest::improvement
