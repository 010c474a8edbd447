#include "kernels/dual/descent.hpp"

#include <cmath>
#include <optional>

#include "kernels/dual/batches.hpp"
#include "kernels/dual/replicas.hpp"

namespace steepest::dual {
namespace {

// The reference explains these.
constexpr double kSlack = 0.02;
constexpr double kWakeFall = 0.01;
constexpr double kWakeEpochs = 5;
constexpr double kOptimism = 2;
constexpr double kLeastFall = 0.9;
constexpr size_t kMeasureEpochs = 50;
// Rounding to float32 shows in a relative gap this small. A hinge's gap is of first order in it.
constexpr double kSingleFloor = 1e-10;
constexpr double kSingleHingeFloor = 1e-6;

// Why a descent has stopped.
enum class End { done, needs_doubles, batches_failed };

// Decides when a panel's idle rows wake, when its gap is measured, and when it is done.
class Descent {
 public:
  Descent(Panel& panel, const Schedule& schedule, Loss loss)
      : panel_(panel),
        schedule_(schedule),
        single_floor_(loss == Loss::hinge ? kSingleHingeFloor : kSingleFloor),
        threshold_(kOptimism * schedule.goal) {}

  // Sweeps is Replicas or Batches. If the descent is done, the panel is stored.
  template <class Sweeps>
  End run(Sweeps& sweeps) {
    constexpr bool kIsSingle = sizeof(sweeps.sums()[0]) == sizeof(float);
    const double floor = kIsSingle ? single_floor_ : 0;
    for (double last_ratio = INFINITY;;) {
      const double estimate = sweep_until(std::max(threshold_, floor), sweeps);
      if (threshold_ < estimate && estimate <= floor) return End::needs_doubles;
      const double ratio = measure(sweeps.sums());
      if (ratio <= schedule_.goal || n_epochs() >= schedule_.max_epochs) break;
      if (sweeps.has_failed()) return End::batches_failed;
      if (std::isnan(ratio) && !kIsSingle) break;
      if (std::isnan(ratio)) return End::needs_doubles;
      threshold_ = estimate * std::min(schedule_.goal / ratio, kLeastFall);
      if (kIsSingle && !(ratio < kLeastFall * last_ratio)) return End::needs_doubles;
      last_ratio = ratio;
    }
    panel_.store(sweeps.sums());
    return End::done;
  }

  void report(const Outcome& outcome, size_t first_score) const {
    std::copy_n(found_.gaps.begin(), panel_.n_scores(), outcome.gaps + first_score);
    std::copy_n(found_.objectives.begin(), panel_.n_scores(), outcome.objectives + first_score);
    std::fill_n(outcome.n_epochs + first_score, panel_.n_scores(), std::ceil(n_epochs()));
  }

 private:
  // An epoch is as many steps as there are rows with a cost.
  double n_epochs() const { return double(n_steps_) / panel_.weighted().size(); }

  template <class Sweeps>
  double sweep_until(double threshold, Sweeps& sweeps) {
    const double end = std::min<double>(n_epochs() + kMeasureEpochs, schedule_.max_epochs);
    double estimate = 0, wake_epoch = 0, wake_estimate = 0;
    while (n_epochs() < end) {
      const bool wakes =
          n_epochs() >= wake_epoch || estimate <= wake_estimate || sweeps.n_active_rows() == 0;
      if (wakes) sweeps.wake_rows();
      n_steps_ += sweeps.n_active_rows();
      const Tally tally = sweeps.sweep(slack_);
      slack_ = kSlack * tally.largest_move;
      estimate = panel_.relative_estimate(tally);
      if (!(estimate > threshold) || sweeps.has_failed()) break;
      if (wakes) {
        wake_epoch = n_epochs() + kWakeEpochs;
        wake_estimate = kWakeFall * estimate;
      }
    }
    return estimate;
  }

  // Returns the largest ratio of a gap to its objective.
  template <class T>
  double measure(const Array<T>& sums) {
    found_ = schedule_.exact ? panel_.measure<double>(sums) : panel_.measure<T>(sums);
    double largest = 0;
    for (size_t c = 0; c < panel_.n_scores(); ++c) {
      if (!std::isfinite(found_.gaps[c] + found_.objectives[c])) return NAN;
      if (found_.gaps[c] > 0) largest = std::max(largest, found_.gaps[c] / found_.objectives[c]);
    }
    return largest;
  }

  Panel& panel_;
  const Schedule& schedule_;
  const double single_floor_;
  double threshold_, slack_ = INFINITY;
  size_t n_steps_ = 0;
  Measurement found_;
};

size_t count_panels(const Problem& problem) {
  return (problem.n_scores() + panel_width(problem) - 1) / panel_width(problem);
}

template <class T>
End run_replicas(Panel& panel, Descent& descent) {
  Replicas<T> replicas(panel, panel.implied_sums<T>());
  return descent.run(replicas);
}

void finish_by_replicas(Panel& panel, Descent& descent, bool single) {
  if (!single || run_replicas<float>(panel, descent) != End::done) {
    run_replicas<double>(panel, descent);
  }
}

template <class T>
End run_batches(Panel& panel, Descent& descent, const SplitRows<T>& matrix) {
  const auto run = [&](auto batches) {
    const End end = descent.run(batches);
    if (end != End::done) batches.hand_over();
    return end;
  };
  if (panel.width() == 1) return run(Batches<T, 1>(panel, matrix, panel.implied_sums<T>()));
  return run(Batches<T, kPanel>(panel, matrix, panel.implied_sums<T>()));
}

// The panels take turns, and all the threads share each.
void solve_by_batches(const sparse::PackedMatrix& packed, const Problem& problem,
                      const Schedule& schedule, const State& state, const Outcome& outcome) {
  const Metric metric(packed, problem, schedule);
  std::optional<SplitRows<float>> rounded;
  std::optional<SplitRows<double>> exact;
  if (schedule.single) rounded.emplace(packed, problem, metric);
  Matrix matrix(packed);
  if (schedule.single && !schedule.exact) matrix.round();
  for (size_t first = 0; first < problem.n_scores(); first += panel_width(problem)) {
    Panel panel(matrix, problem, schedule, state, first);
    Descent descent(panel, schedule, problem.loss);
    End end = rounded ? run_batches(panel, descent, *rounded) : End::needs_doubles;
    const bool single = end == End::batches_failed;
    if (end == End::needs_doubles) {
      if (!exact) exact.emplace(packed, problem, metric);
      end = run_batches(panel, descent, *exact);
    }
    if (single) matrix.round();
    if (end != End::done) finish_by_replicas(panel, descent, single);
    descent.report(outcome, first);
  }
}

}  // namespace

std::vector<int64_t> weighted_rows(const Problem& problem, size_t n_rows) {
  std::vector<int64_t> rows(n_rows);
  size_t count = 0;
  for (size_t i = 0; i < n_rows; ++i) {
    rows[count] = i;
    count += problem.costs[i] > 0;
  }
  rows.resize(count);
  return rows;
}

void solve(const sparse::PackedMatrix& packed, const Problem& problem, const Schedule& schedule,
           const State& state, const Outcome& outcome) {
  if (schedule.batch_rows > 0) return solve_by_batches(packed, problem, schedule, state, outcome);
  Matrix matrix(packed);
  if (schedule.single) matrix.round();
  parallel_for(count_panels(problem), [&](size_t number) {
    const size_t first_score = number * panel_width(problem);
    Panel panel(matrix, problem, schedule, state, first_score);
    Descent descent(panel, schedule, problem.loss);
    finish_by_replicas(panel, descent, schedule.single);
    descent.report(outcome, first_score);
  });
}

}  // namespace steepest::dual
