#include "kernels/coordinate/descent.hpp"

#include <deque>

#include "kernels/coordinate/cholesky.hpp"
#include "kernels/coordinate/conjugate.hpp"

namespace steepest::coordinate {
namespace {

constexpr size_t kMemory = 6;       // the sweeps that an extrapolation combines
constexpr size_t kWholePeriod = 4;  // the other sweeps pass over the coefficients that are zero
// Runs of conjugate gradients take turns with sweeps, which are quicker to settle near copies.
constexpr size_t kFirstSweeps = 2, kLaterSweeps = 6;
// A Cholesky factor of side n takes as long as reading n^3 over this many sparse entries,
// and this many more for each of its own.
constexpr size_t kCholeskySpeed = 40, kCholeskyOverhead = 4;

struct Sweep {
  Point end;
  std::vector<double> steps;  // of each unknown, times the root of its curvature
};

class Descent : Model {
 public:
  Descent(Hessian& hessian, span<const Unknown> unknowns, double objective, const Aim& aim)
      : Model(hessian, unknowns, objective, aim) {}

  Descended run() {
    if (work_to_form_ == 0) form_hessian();
    ConjugateGradients conjugate(*this);
    // A sweep has one thread. It is still the better way to the last digits, which have no aim.
    const bool skips_sweeps = conjugate.is_threaded() && !hessian_.is_formed() && aim_.gap > 0;
    if (skips_sweeps) settle_constant_columns();
    if (!(skips_sweeps && conjugate.run())) alternate(conjugate);
    std::vector<double> values;
    for (const Unknown& unknown : unknowns_) values.push_back(value_of(unknown, point_));
    return {std::move(values), n_sweeps_};
  }

 private:
  // Conjugate gradients leave them where they are.
  void settle_constant_columns() {
    for (const Unknown& unknown : unknowns_) {
      if (hessian_[unknown.member].curvature == 0) minimize_along(unknown);
    }
  }

  // Takes turns between sweeps and conjugate gradients, or sweeps and exact solves.
  void alternate(ConjugateGradients& conjugate) {
    size_t conjugate_at = n_sweeps_ + kFirstSweeps;
    bool was_enough = false;
    while (n_sweeps_ < aim_.max_sweeps) {
      const bool whole = was_enough || n_sweeps_ % kWholePeriod == 0;
      const Progress progress = sweep(whole);
      if (n_sweeps_++ == 0) first_gain_ = progress.gain;
      was_enough = is_enough(progress);
      if (was_enough && whole) break;
      if (!hessian_.is_formed() && work_ >= work_to_form_) form_hessian();
      if (hessian_.is_formed() && work_ >= work_to_factor()) {
        solve_support();
      } else {
        extrapolate();
      }
      if (!hessian_.is_formed() && n_sweeps_ >= conjugate_at) {
        history_.clear();
        if (conjugate.run()) break;
        conjugate_at = n_sweeps_ + kLaterSweeps;
      }
    }
  }

  // Moves one unknown to its minimum, and returns the step.
  double minimize_along(const Unknown& unknown) {
    const double curvature = curvature_of(unknown), value = value_of(unknown, point_);
    const double slope = smooth_slope(unknown), pull = curvature * value - slope;
    const double absorbed = unknown.penalty.absorbed(pull);
    if (absorbed == pull || curvature == 0) {
      move_to_zero(unknown, point_);
      return -value;
    }
    const double step = -(slope + absorbed) / curvature;
    move(unknown, step, point_);
    return step;
  }

  Progress sweep(bool whole) {
    Progress progress;
    std::vector<double> steps(unknowns_.size());
    for (size_t u = 0; u < unknowns_.size(); ++u) {
      const Unknown& unknown = unknowns_[u];
      if (!whole && is_held(unknown)) continue;
      const double step = minimize_along(unknown), curvature = curvature_of(unknown);
      steps[u] = step * std::sqrt(curvature);
      progress.count(step * curvature, curvature, value_of(unknown, point_));
      const size_t work = hessian_.work_of(unknown.member) * (step == 0 ? 1 : 2);
      work_ += work;
      pacer_.did(work);
    }
    work_ += point_.image.size();
    if (history_.size() == kMemory) history_.pop_front();
    history_.push_back({point_, std::move(steps)});
    return progress;
  }

  // The weights, of sum one, with which the remembered steps come nearest to cancelling.
  std::vector<double> mixing_weights() const {
    std::vector<double> lengths;
    for (const Sweep& past : history_) {
      lengths.push_back(std::sqrt(inner(past.steps, past.steps.data())));
    }
    Cholesky factor(lengths.size(), [&](size_t a, size_t b) {
      return inner(history_[a].steps, history_[b].steps.data()) / lengths[a] / lengths[b];
    });
    std::vector<double> weights;
    for (double length : lengths) weights.push_back(lengths.back() / length);
    factor.solve(weights);
    double total = 0;
    for (size_t k = 0; k < weights.size(); ++k) total += weights[k] *= lengths.back() / lengths[k];
    for (double& weight : weights) weight /= total;
    return weights;
  }

  void extrapolate() {
    if (history_.size() < 2) return;
    const std::vector<double> weights = mixing_weights();
    Point mixed{std::vector<double>(hessian_.size()), hessian_.zero_image()};
    for (size_t k = 0; k < weights.size(); ++k) {
      if (!std::isfinite(weights[k])) return history_.clear();
      add_scaled(history_[k].end.changes, weights[k], mixed.changes.data());
      add_scaled(history_[k].end.image, weights[k], mixed.image.data());
    }
    // The objective is smooth only while the signs stay as they are.
    for (const Unknown& unknown : unknowns_) {
      if (is_held(unknown) || flips(unknown, mixed)) move_to_zero(unknown, mixed);
    }
    if (rise_at(mixed) < rise_at(point_)) {
      point_ = std::move(mixed);
    } else {
      history_.erase(history_.begin(), history_.end() - 1);
    }
  }

  void form_hessian() {
    hessian_.form();
    point_.image = hessian_.image_of(point_.changes);
    history_.clear();
  }

  size_t work_to_factor() const {
    const size_t side = std::ranges::count_if(unknowns_, [&](auto& u) { return !is_held(u); });
    return side * side * (side / kCholeskySpeed + kCholeskyOverhead);
  }

  // Takes Newton steps on the unknowns that are not zero. A step stops where one of them reaches
  // zero, and the next goes on without it.
  void solve_support() {
    std::vector<const Unknown*> support;
    std::vector<double> scales;
    for (const Unknown& unknown : unknowns_) {
      if (is_held(unknown) || hessian_[unknown.member].curvature == 0) continue;
      support.push_back(&unknown);
      scales.push_back(1 / std::sqrt(curvature_of(unknown)));
    }
    Cholesky factor(support.size(), [&](size_t a, size_t b) {
      const double entry = hessian_.entry(support[a]->member, support[b]->member);
      return (entry + (a == b ? support[a]->penalty.l2 : 0)) * scales[a] * scales[b];
    });
    for (bool stopped = true; stopped;) {
      std::vector<double> steps(support.size());
      for (size_t a = 0; a < support.size(); ++a) {
        if (is_held(*support[a])) continue;
        const double kink = std::copysign(support[a]->penalty.l1, value_of(*support[a], point_));
        steps[a] = -(smooth_slope(*support[a]) + kink) * scales[a];
      }
      factor.solve(steps);
      for (size_t a = 0; a < support.size(); ++a) steps[a] *= scales[a];
      stopped = step_to_boundary(support, steps, factor);
      pacer_.did(support.size() * hessian_.size());
    }
    history_.clear();
    work_ = 0;
  }

  // Returns whether the step was taken, and ended early.
  bool step_to_boundary(span<const Unknown* const> support, span<const double> steps,
                        Cholesky& factor) {
    const auto reach = [&](size_t a) {
      const double length = -value_of(*support[a], point_) / steps[a];
      return has_kink(support[a]->penalty) && length > 0 ? length : INFINITY;
    };
    double length = 1;
    for (size_t a = 0; a < support.size(); ++a) length = std::min(length, reach(a));
    Point next = point_;
    for (size_t a = 0; a < support.size(); ++a) {
      if (reach(a) <= length) {
        move_to_zero(*support[a], next);
      } else {
        move(*support[a], length * steps[a], next);
      }
    }
    if (!(rise_at(next) <= rise_at(point_))) return false;
    for (size_t a = 0; a < support.size(); ++a) {
      if (!is_held(*support[a]) && has_kink(support[a]->penalty) && !value_of(*support[a], next)) {
        factor.isolate(a);
      }
    }
    point_ = std::move(next);
    return length < 1;
  }

  std::deque<Sweep> history_;
  Pacer pacer_;
};

}  // namespace

Descended descend(Hessian& hessian, span<const Unknown> unknowns, double objective,
                  const Aim& aim) {
  return Descent(hessian, unknowns, objective, aim).run();
}

void newton_step(Hessian& hessian, std::vector<Place> places, MatrixView<const double> slopes,
                 MatrixView<double> model, const Penalty& penalty, double objective,
                 const Aim& aim) {
  const size_t last = model.columns - 1;
  if (hessian.eliminates_intercept()) {
    std::erase_if(places, [&](const Place& place) { return place.column == last; });
  }
  hessian.admit(places);
  std::vector<Unknown> unknowns;
  unknowns.reserve(places.size());
  for (size_t m = 0; m < places.size(); ++m) {
    const auto [k, j] = places[m];
    const double slope = slopes.row(k)[j] - hessian[m].mean * slopes.row(k)[last];
    unknowns.push_back({m, model.row(k)[j], slope, j == last ? Penalty{} : penalty});
  }
  const std::vector<double> values = descend(hessian, unknowns, objective, aim).values;
  for (size_t m = 0; m < places.size(); ++m) {
    model.row(places[m].score)[places[m].column] = values[m];
  }
  for (size_t m = 0; m < places.size(); ++m) {
    model.row(places[m].score)[last] -= hessian[m].mean * (values[m] - unknowns[m].start);
  }
  if (hessian.eliminates_intercept() && hessian.total_curvature() > 0) {
    model.data[last] -= slopes.data[last] / hessian.total_curvature();
  }
}

}  // namespace steepest::coordinate
