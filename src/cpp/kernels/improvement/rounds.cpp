#include "kernels/improvement/rounds.hpp"

#include <cmath>

#include "core/pool.hpp"
#include "kernels/improvement/contenders.hpp"
#include "kernels/improvement/policy_matrix.hpp"
#include "kernels/improvement/ranges.hpp"

namespace steepest::improvement {
namespace {

// The reference explains these.
constexpr double kSweepSaving = 3, kSweepOverhead = 32, kRoundOverhead = 3;
constexpr double kLeastEffort = 0.25, kBusyEffort = 1.5, kUsualEffort = 3, kSettledEffort = 12;
constexpr double kBusy = 0.1, kSettled = 0.001;
constexpr double kLoosest = 0.1, kTightest = 1e-6;
constexpr double kCalm = 0.05, kSlow = 0.25;
constexpr size_t kSample = 1024;
constexpr double kDrift = 0x1p-21;
constexpr double kLeastSpread = 1e-300, kLargestMargin = 1e37;

template <class Real>
void copy_part(const Real* from, Range states, Array<Real>& to) {
  std::copy(from + states.begin, from + states.end, to.data() + states.begin);
}

double most_effort(double switched) {
  if (switched > kBusy) return kBusyEffort;
  return switched < kSettled ? kSettledEffort : kUsualEffort;
}

// What some sweeps have made of changes whose spread was 1.
struct Series {
  double left = 1;   // the spread of the last sweep's changes
  double total = 0;  // of the spreads before it
  // A change of 1 in every state: the last term, the sum, and the sum since the mark.
  double constant_term = 1, constant_sum = 0, constant_late = 0;
};

class Rounds {
 public:
  Rounds(const bellman::Model& model, const Start& start, const Limits& limits)
      : model_(model),
        limits_(limits),
        contenders_(model, start.choices, start.gaps),
        matrix_(model, contenders_.n_policy_entries()),
        values_(model.n_states),
        best_(model.n_states),
        term_(padded(model.n_states)),
        next_(term_.size()),
        sums_(term_.size()),
        ranges_(count_parts(model.n_states, bellman::kGrain)) {
    std::fill(sums_.begin() + model.n_states, sums_.end(), 0.0f);
    in_parts([&](size_t p, Range states) {
      copy_part(start.values, states, values_);
      copy_part(start.best, states, best_);
      ranges_[p] = range_of_changes(states, start.values, start.best);
    });
  }

  Outcome run() && {
    const size_t backup_work =
        model_.first_entry[model_.n_rows] + 2 * (model_.n_pairs + model_.n_states);
    Contenders::Improvement step{model_.n_states, backup_work, hull_of(ranges_)};
    for (bool is_first = true;; is_first = false) {
      const double spread = spread_of(step.changes);
      if (!(spread > std::max(is_first ? 0 : limits_.goal, kLeastSpread))) break;
      const double left = evaluate(step);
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

  // Sweeps the policy on the changes alone, centred and scaled so that float32 keeps their
  // differences. Leaves the last two sweeps' values, and returns the spread between them.
  double evaluate(const Contenders::Improvement& step) {
    const double spread = spread_of(step.changes);
    double centre = contenders_.has_terminal() ? 0 : step.changes.least + spread / 2;
    if (step.n_switched > 0) matrix_.assign(contenders_.rows());
    in_parts([&, centre, scale = 1 / spread](size_t, Range states) {
      for (size_t s = states.begin; s < states.end; ++s) {
        term_[s] = (best_[s] - values_[s] - centre) * scale;
        sums_[s] = 0;
      }
    });
    const Series series = sum_series(step, std::max(limits_.goal / spread, kTightest));
    const double shift = centre * series.constant_sum;
    centre *= series.constant_term;
    in_parts([&, centre, shift, spread](size_t, Range states) {
      for (size_t s = states.begin; s < states.end; ++s) {
        best_[s] += shift + spread * sums_[s];
        values_[s] = best_[s] - (centre + spread * term_[s]);
      }
    });
    drift_ += kDrift * series.total * spread;
    return series.left * spread;
  }

  Series sum_series(const Contenders::Improvement& step, double least) {
    const double switched = double(step.n_switched) / model_.n_states;
    const double sweep_work =
        (contenders_.n_policy_entries() + model_.n_states) / kSweepSaving + kSweepOverhead;
    const double unit = (switched < kCalm ? 1 : limits_.effort) * step.work;
    const size_t most = 2 * std::ceil(most_effort(switched) * unit / sweep_work / 2);
    const size_t n_late = (most + 2) / 4 * 2;
    const bool is_calm = switched < kCalm && model_.discount < 1;
    Series series;
    double marked = INFINITY;
    for (size_t count = 0; count < most;) {
      const size_t n_early = most - n_late;
      if (is_calm && count == n_early) {
        mark();
        marked = series.left;
      }
      const size_t pause = is_calm && count < n_early ? n_early : most;
      const size_t n_batches = (pause - count - 1) / matrix_.longest_batch() + 1;
      const size_t batch = (pause - count) / n_batches;
      series.total += batch * series.left;
      series.left = spread_of(matrix_.sweep(batch, term_, next_, sums_.data()));
      for (const size_t end = count + batch; count < end; ++count) {
        series.constant_term *= model_.discount;
        series.constant_sum += series.constant_term;
        if (marked < INFINITY) series.constant_late += series.constant_term;
        count_sweep(sweep_work);
      }
      const bool may_stop = count * sweep_work >= kLeastEffort * unit;
      if (series.left <= least || (may_stop && series.left <= std::min(switched, kLoosest)))
        return series;
    }
    if (series.left > kSlow * marked) extrapolate(series, std::pow(model_.discount, n_late));
    return series;
  }

  void mark() {
    marked_term_.resize(model_.n_states);
    marked_sums_.resize(model_.n_states);
    in_parts([&](size_t, Range states) {
      copy_part(term_.data(), states, marked_term_);
      copy_part(sums_.data(), states, marked_sums_);
    });
  }

  size_t sample_step() const { return model_.n_states / kSample | 1; }

  // The multiple of the sweeps since the mark that leaves the least variance in the changes.
  double best_stride() const {
    double n = 0, sum = 0, rises = 0, squares = 0, products = 0;
    const size_t step = sample_step();
    for (size_t s = 0; s < model_.n_states; s += step) {
      const double rise = term_[s] - marked_term_[s];
      ++n;
      sum += term_[s];
      rises += rise;
      squares += rise * rise;
      products += rise * term_[s];
    }
    if (!contenders_.has_terminal()) {
      squares -= rises * rises / n;
      products -= rises * sum / n;
    }
    return squares > 0 ? -products / squares : 0;
  }

  float change_after(float stride, size_t s) const {
    return term_[s] + stride * (term_[s] - marked_term_[s]);
  }

  // It is no more than the spread of all, so it rules most poor strides out at little cost.
  double sampled_spread_after(float stride) const {
    const size_t step = sample_step();
    return spread_of(range_of({0, model_.n_states / step},
                              [&](size_t i) { return change_after(stride, i * step); }));
  }

  // Leaves the changes after that stride in next_.
  double spread_after(float stride) {
    in_parts([&, stride](size_t p, Range states) {
      for (size_t s = states.begin; s < states.end; ++s) next_[s] = change_after(stride, s);
      ranges_[p] = range_of(states, [&](size_t s) { return next_[s]; });
    });
    return spread_of(hull_of(ranges_));
  }

  void extrapolate(Series& series, double decay) {
    const float stride = std::min(best_stride(), 1 / (1 - decay));
    if (!(stride > 0 && sampled_spread_after(stride) < series.left)) return;
    const double left = spread_after(stride);
    if (!(left < series.left)) return;
    term_.swap(next_);
    in_parts([&, stride](size_t, Range states) {
      for (size_t s = states.begin; s < states.end; ++s)
        sums_[s] += stride * (sums_[s] - marked_sums_[s]);
    });
    series.left = left;
    series.total *= 1 + stride;
    series.constant_sum += stride * series.constant_late;
    series.constant_term += stride * series.constant_term * (1 - 1 / decay);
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
  Array<float> term_, next_, sums_, marked_term_, marked_sums_;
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
