#include "kernels/sgd/descent.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "core/random.hpp"

namespace steepest::sgd {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kAdaptiveDivisor = 5, kAdaptiveFloor = 1e-6;
constexpr double kRescaledDivisor = 3;
constexpr size_t kRescaledPatience = 2;

// Several running sums hide the latency of an addition.
template <class Term>
double sum_of(size_t size, const Term& term) {
  constexpr size_t kSums = 8;
  double sums[kSums] = {};
  size_t j = 0;
  for (; j + kSums <= size; j += kSums) {
    for (size_t s = 0; s < kSums; ++s) sums[s] += term(j + s);
  }
  for (; j < size; ++j) sums[0] += term(j);
  return std::accumulate(sums, sums + kSums, 0.0);
}

// The least error so far, and the epochs in a row that have not bettered it by the tolerance.
struct Progress {
  double least = kInfinity;
  size_t n_stalls = 0;

  void judge(double error, double tol) {
    n_stalls = error > least - tol ? n_stalls + 1 : 0;
    least = std::min(least, error);
  }
};

// What the two descents share. A model is active while its factor is not zero.
class Descent {
 protected:
  Descent(const Work& work, const Course& course, double factor)
      : work_(work),
        course_(course),
        n_models_(work.models.size()),
        n_rows_(work.rule.n_steps),
        n_columns_(work.rule.n_columns),
        n_taken_(course.n_taken),
        factors_(n_models_, factor),
        losses_(n_models_),
        errors_(n_models_),
        order_(n_rows_),
        rates_(n_rows_) {
    record_.intercept_sums.resize(n_models_);
  }

  // Calls epoch() until every model has stopped or one has failed.
  template <class RunEpoch>
  Record repeat(const RunEpoch& epoch) {
    try {
      while (!record_.converged && record_.loss_curve.size() < course_.max_iter) {
        epoch();
        record_.converged = std::ranges::all_of(factors_, [](double f) { return f == 0; });
        checkpoint();
      }
    } catch (const Failure& failure) {
      record_.failure = failure;
    }
    return std::move(record_);
  }

  template <class Visit>
  void each_active(const Visit& visit) const {
    for (size_t m = 0; m < n_models_; ++m) {
      if (factors_[m] != 0) visit(m);
    }
  }

  // Runs the active models, each after prepare(m, model), and keeps their sums of losses.
  template <class Prepare>
  void pass(const Epoch& epoch, std::vector<double>& totals, const Prepare& prepare) {
    active_.clear();
    each_active([&](size_t m) { prepare(m, active_.emplace_back(work_.models[m])); });
    work_.run_epoch(epoch, active_);
    const Model* model = active_.data();
    each_active([&](size_t m) {
      if (model->stopped || !std::isfinite(model->total_loss)) {
        throw Failure{model->last_score, model->last_target};
      }
      totals[m] = model->total_loss;
      if (epoch.rates != nullptr) record_.intercept_sums[m] = model->tail_sum;
      ++model;
    });
  }

  // Takes some of the steps in order_ and rates_, which must be the next ones.
  void step(Epoch epoch, Range steps) {
    epoch.order = order_.data() + steps.begin;
    epoch.rates = rates_.data() + steps.begin;
    epoch.n_steps = steps.end - steps.begin;
    const size_t unsummed = course_.average > n_taken_ ? course_.average - 1 - n_taken_ : 0;
    epoch.first_summed = std::min(unsummed, epoch.n_steps);
    pass(epoch, losses_, [&](size_t m, Model& model) {
      model.rate_factor = factors_[m];
      if (course_.average != 0) course_.n_summed[m] += epoch.n_steps - epoch.first_summed;
    });
    n_taken_ += epoch.n_steps;
  }

  void measure_losses() {
    Epoch epoch = work_.rule;
    epoch.rates = nullptr;
    pass(epoch, losses_, [](size_t, Model& model) { model.sums = model.shrinkage = nullptr; });
  }

  void measure_held_out_errors() {
    const HeldOut& held_out = *course_.held_out;
    Epoch epoch = work_.rule;
    epoch.loss = held_out.loss;
    epoch.row_weights = held_out.row_weights;
    epoch.order = held_out.rows.data();
    epoch.n_steps = held_out.rows.size();
    epoch.rates = nullptr;
    const size_t width = n_columns_ + 1;
    Array<double> means(course_.average != 0 ? n_models_ * width : 0);
    pass(epoch, errors_, [&](size_t m, Model& model) {
      if (model.sums && !means.empty() && course_.n_summed[m] != 0) {
        model.weights = means.data() + m * width;
        for (size_t j = 0; j < width; ++j) model.weights[j] = model.sums[j] / course_.n_summed[m];
      }
      model.sums = model.shrinkage = nullptr;
      model.class_weight = 1;
    });
    each_active([&](size_t m) { errors_[m] /= held_out.divisors[m]; });
  }

  // The training loss, plus the penalty on the coefficients, of which coef(j) gives one.
  template <class Coef>
  double objective(size_t m, const Coef& coef) const {
    const Epoch& rule = work_.rule;
    double penalty = 0;
    if (rule.l2 != 0 && rule.passive == 0) {
      penalty += rule.l2 / 2 * sum_of(n_columns_, [&](size_t j) { return coef(j) * coef(j); });
    }
    if (rule.l1 != 0 && rule.passive == 0) {
      penalty += rule.l1 * sum_of(n_columns_, [&](size_t j) { return std::abs(coef(j)); });
    }
    return losses_[m] + n_rows_ * penalty;
  }

  void note_mean_loss(bool with_stopped) {
    double loss = 0, weight = 0;
    for (size_t m = 0; m < n_models_; ++m) {
      if (factors_[m] == 0 && !with_stopped) continue;
      loss += losses_[m];
      weight += course_.total_weights[m];
    }
    record_.loss_curve.push_back(loss / weight);
    if (course_.report) course_.report(loss / weight);
  }

  // Fills order_ with places among the training rows.
  void shuffle() {
    const size_t length = course_.run_length;
    if (length == 0) return std::iota(order_.begin(), order_.end(), 0);
    if (length == 1) return random_permutation(course_.key, n_taken_, order_);
    Array<int64_t> runs((n_rows_ + length - 1) / length);
    random_permutation(course_.key, n_taken_, runs);
    int64_t* next = order_.data();
    for (const size_t run : runs) {
      const size_t end = std::min((run + 1) * length, n_rows_);
      for (size_t place = run * length; place < end; ++place) *next++ = place;
    }
  }

  const Work& work_;
  const Course& course_;
  const size_t n_models_, n_rows_, n_columns_;
  size_t n_taken_;
  std::vector<double> factors_, losses_, errors_;
  Array<int64_t> order_;
  Array<double> rates_;

 private:
  std::vector<Model> active_;
  Record record_;
};

class Scheduled : Descent {
 public:
  Scheduled(const Work& work, const Course& course, const Rates& rates)
      : Descent(work, course, 1), schedule_(rates), progress_(n_models_) {}

  Record run() {
    return repeat([&] {
      shuffle();
      for (int64_t& place : order_) place = work_.rule.order[place];
      STEEPEST_DISPATCH(fill_rates, schedule_, n_taken_, rates_.data(), n_rows_);
      step(work_.rule, {0, n_rows_});
      note_mean_loss(false);
      if (!course_.tol) return;
      if (course_.held_out) measure_held_out_errors();
      each_active([&](size_t m) { judge(m); });
    });
  }

 private:
  void judge(size_t m) {
    const auto coef = [weights = work_.models[m].weights](size_t j) { return weights[j]; };
    const double error =
        course_.held_out ? errors_[m] : objective(m, coef) / course_.total_weights[m];
    progress_[m].judge(error, *course_.tol);
    if (progress_[m].n_stalls < course_.patience) return;
    progress_[m].n_stalls = 0;
    const bool slows =
        schedule_.decay == Decay::adaptive && schedule_.eta0 * factors_[m] > kAdaptiveFloor;
    factors_[m] = slows ? factors_[m] / kAdaptiveDivisor : 0;
  }

  const Rates schedule_;
  std::vector<Progress> progress_;
};

// A model's factor is its rate.
class Rescaled : Descent {
 public:
  Rescaled(const Work& work, const Course& course, const Rescaling& rescaling)
      : Descent(work, course, rescaling.first_rate),
        plan_(rescaling),
        drawn_(n_rows_),
        inverse_scales_(n_columns_) {
    for (size_t j = 0; j < n_columns_; ++j) inverse_scales_[j] = 1 / plan_.scales[j];
  }

  Record run() {
    Record record = repeat([&] {
      if (plan_.negligible && standings_.empty()) begin_standings();
      draw();
      for (size_t stretch = 0; stretch < plan_.n_stretches; ++stretch) {
        step_and_charge(even_part(n_rows_, stretch, plan_.n_stretches));
      }
      measure_losses();
      note_mean_loss(true);
      if (standings_.empty()) return;
      if (course_.held_out) measure_held_out_errors();
      each_active([&](size_t m) { judge(m); });
    });
    for (size_t m = 0; m < standings_.size(); ++m) go_back_to_best(m);
    return record;
  }

 private:
  struct Standing {
    std::vector<double> best;
    double lowest;
    size_t n_stalls = 0;
    size_t n_stalls_at_rate = 0;
    bool is_slowest = false;
    Progress held_out = {};
  };

  double objective_of(size_t m) const {
    const double* weights = work_.models[m].weights;
    return objective(m, [&](size_t j) { return weights[j] * inverse_scales_[j]; });
  }

  void begin_standings() {
    measure_losses();
    for (size_t m = 0; m < n_models_; ++m) {
      const double* weights = work_.models[m].weights;
      standings_.push_back({{weights, weights + n_columns_ + 1}, objective_of(m)});
    }
  }

  void go_back_to_best(size_t m) { std::ranges::copy(standings_[m].best, work_.models[m].weights); }

  // The evenly spaced points below a row's bound are counted, which takes no search.
  void draw() {
    const double offset = random_uniform(course_.key, n_taken_);
    const double total = plan_.bounds[n_rows_ - 1], density = total > 0 ? n_rows_ / total : 0;
    std::ranges::fill(drawn_, 0);
    for (size_t i = 0; i + 1 < n_rows_; ++i) {
      const double n_points = plan_.bounds[i] * density + (1 - offset);
      if (n_points >= 0 && n_points < n_rows_) ++drawn_[static_cast<int64_t>(n_points)];
    }
    std::partial_sum(drawn_.begin(), drawn_.end(), drawn_.begin());
    shuffle();
    for (size_t k = 0; k < n_rows_; ++k) {
      const int64_t place = drawn_[order_[k]];
      order_[k] = work_.rule.order[place];
      rates_[k] = plan_.corrections[place];
    }
  }

  void step_and_charge(Range stretch) {
    Epoch epoch = work_.rule;
    const double l1 = std::exchange(epoch.l1, 0), l2 = std::exchange(epoch.l2, 0);
    step(epoch, stretch);
    each_active([&](size_t m) {
      double* coef = work_.models[m].weights;
      const double travel = (stretch.end - stretch.begin) * factors_[m];
      const double* inverse = inverse_scales_.data();
      for (size_t j = 0; l1 != 0 && j < n_columns_; ++j) {
        const double most = l1 * (travel * inverse[j]);
        coef[j] -= std::clamp(coef[j], -most, most);
      }
      for (size_t j = 0; j < n_columns_; ++j) coef[j] /= 1 + travel * inverse[j] * l2 * inverse[j];
    });
  }

  void judge(size_t m) {
    Standing& own = standings_[m];
    const double tol = course_.tol.value_or(0), reached = objective_of(m);
    bool improved = reached < own.lowest - tol * (std::abs(own.lowest) + plan_.negligible[m]);
    if (course_.held_out) {
      own.held_out.judge(errors_[m], tol);
      improved &= own.held_out.n_stalls < course_.patience;
    }
    if (reached < own.lowest) {
      std::copy_n(work_.models[m].weights, n_columns_ + 1, own.best.begin());
      own.lowest = reached;
    }
    own.n_stalls = improved ? 0 : own.n_stalls + 1;
    own.n_stalls_at_rate = improved ? 0 : own.n_stalls_at_rate + 1;
    if (own.n_stalls_at_rate >= std::min(kRescaledPatience, course_.patience)) {
      own.n_stalls_at_rate = 0;
      go_back_to_best(m);
      own.is_slowest |= factors_[m] / kRescaledDivisor < plan_.last_rate;
      factors_[m] = std::max(factors_[m] / kRescaledDivisor, plan_.last_rate);
    }
    const bool may_stop = own.is_slowest || own.lowest < plan_.near_zero[m];
    if (course_.tol && may_stop && own.n_stalls >= course_.patience) factors_[m] = 0;
  }

  const Rescaling plan_;
  Array<int64_t> drawn_;
  Array<double> inverse_scales_;
  std::vector<Standing> standings_;
};

}  // namespace

Record descend(const Work& work, const Course& course, const Rates& rates) {
  return Scheduled(work, course, rates).run();
}

Record descend(const Work& work, const Course& course, const Rescaling& rescaling) {
  return Rescaled(work, course, rescaling).run();
}

}  // namespace steepest::sgd
