#include "kernels/coordinate/lasso.hpp"

#include <cfloat>
#include <cmath>
#include <functional>

#include "core/random.hpp"

namespace steepest::coordinate {
namespace {

constexpr size_t kAbsent = SIZE_MAX;
constexpr size_t kSweepsPerIteration = 10, kMostSweeps = 1000;
// A working set may double, or grow by this many columns.
constexpr size_t kLeastGrowth = 100;
// A column whose slope is this share of l1 is likely to enter while the others move.
constexpr double kNearlyEntering = 0.9;
// The more of its columns are entering, the less finely a working set is worth solving.
constexpr double kRoughShare = 1e-2, kFineShare = 1e-10;
// A change of the objective below this share of it is lost in rounding.
constexpr double kRounding = 1e-14;
// Steps that gain nothing still shrink the slopes, and so the gap. This many may try.
constexpr size_t kPolishingSteps = 6;
// Once steps gain nothing, a gap of this share of the objective is small, whatever the tolerance.
constexpr double kSmallGap = 1e-8;
constexpr double kLastDigits = 4 * DBL_EPSILON;
// A matrix this small is solved to rounding, which takes only a step more.
constexpr size_t kTiny = 1 << 12;
constexpr size_t kMostHalvings = 30;
// A path is extrapolated by no more than this multiple of its last stretch.
constexpr double kLongestReach = 2;

// Screening repays its pass if it removes this share of the candidates, judged from so many.
constexpr double kLeastScreened = 0.05;
constexpr size_t kProbes = 256;

template <class Test>
std::vector<size_t> select(span<const size_t> columns, const Test& passes) {
  return collect<size_t>(columns.size(), [&](size_t k, std::vector<size_t>& found) {
    if (passes(columns[k])) found.push_back(columns[k]);
  });
}

}  // namespace

Lasso::Lasso(const Columns& columns, const double* targets, const double* weights,
             bool fit_intercept, const double* start)
    : columns_(columns),
      targets_(targets),
      weights_(weights),
      fit_intercept_(fit_intercept),
      hessian_(columns, weights, {}, fit_intercept),
      coef_(columns.n_columns()),
      slopes_(coef_.size()),
      lengths_(coef_.size()),
      members_(coef_.size(), kAbsent),
      residuals_(columns.n_rows()),
      weighted_residuals_(columns.n_rows()) {
  columns.squares(weights, lengths_.data());
  update_residuals({});
  null_loss_ = loss_;
  varying_ = collect<size_t>(coef_.size(), [&](size_t j, auto& found) {
    lengths_[j] = std::sqrt(lengths_[j]);
    if (lengths_[j] == 0) return;
    found.push_back(j);
    coef_[j] = start[j];
  });
  update_residuals(varying_);
  if (!(loss_ <= null_loss_)) {
    std::ranges::fill(coef_, 0.0);
    update_residuals({});
  }
}

// Every coefficient that is not zero is among the `possible` ones.
void Lasso::update_residuals(span<const size_t> possible) {
  support_ = select(possible, [&](size_t j) { return coef_[j] != 0; });
  const size_t n_rows = residuals_.size();
  columns_.multiply(support_, coef_.data(), residuals_.data());
  add_scaled({targets_, n_rows}, -1, residuals_.data());
  intercept_ = 0;
  // The second pass removes the rounding of the first, which a column's mean would magnify.
  for (int pass = 0; pass < 2; ++pass) {
    const double mean =
        fit_intercept_ ? inner(residuals_, weights_) / hessian_.total_curvature() : 0;
    parallel_ranges(n_rows, kVectorGrain, [&, mean](Range rows) {
      for (size_t i = rows.begin; i < rows.end; ++i) {
        residuals_[i] -= mean;
        weighted_residuals_[i] = weights_[i] * residuals_[i];
      }
    });
    intercept_ -= mean;
  }
  loss_ = inner(residuals_, weighted_residuals_.data()) / 2;
  magnitude_ = std::sqrt(2 * null_loss_);
  for (size_t j : support_) magnitude_ += std::abs(coef_[j]) * lengths_[j];
}

void Lasso::update_slopes(span<const size_t> chosen) {
  for_each_item(
      chosen.size(), [&](size_t k) { return columns_.size_of(chosen[k]); },
      [&](size_t k) {
        const size_t j = chosen[k];
        slopes_[j] = STEEPEST_DISPATCH(dot, columns_[j], weighted_residuals_.data());
      });
}

double Lasso::pull_of(size_t j) const {
  return penalty_.positive ? -slopes_[j] : std::abs(slopes_[j]);
}

void Lasso::find_contenders() {
  contenders_ = select(candidates_, [&](size_t j) {
    return coef_[j] != 0 || pull_of(j) > kNearlyEntering * penalty_.l1;
  });
}

double Lasso::objective() const {
  double total = loss_;
  for (size_t j : support_) {
    const double size = std::abs(coef_[j]);
    total += size * (penalty_.l1 + penalty_.l2 * size / 2);
  }
  return total;
}

// The slope, moved towards its value at a minimum by as much as rounding may have moved it away.
// For a huge column, that alone would make the gap huge.
double Lasso::trusted_slope(size_t j) const {
  const double error = kLastDigits * lengths_[j] * magnitude_;
  const double best = coef_[j] == 0
                          ? -penalty_.absorbed(-slopes_[j])
                          : -std::copysign(penalty_.l1, coef_[j]) - penalty_.l2 * coef_[j];
  return std::min(std::max(best, slopes_[j] - error), slopes_[j] + error);
}

Lasso::GapTerms Lasso::gap_terms(span<const size_t> columns) const {
  const auto [l1, l2, positive] = penalty_;
  GapTerms terms;
  for (size_t j : columns) {
    if (coef_[j] == 0 && std::abs(slopes_[j]) <= l1) continue;
    const double slope = trusted_slope(j), absorbed = penalty_.absorbed(-slope);
    const double mismatch = slope + absorbed + l2 * coef_[j];
    terms.steepest = std::max(terms.steepest, positive ? -slope : std::abs(slope));
    terms.pairing += coef_[j] * slope;
    terms.mismatches += mismatch * mismatch;
    terms.kinks += l1 * std::abs(coef_[j]) - absorbed * coef_[j];
  }
  return terms;
}

// The lesser of two gaps. One shrinks the residuals until no slope is steeper than l1, and the
// other leaves the excess to the squared term.
Lasso::Certificate Lasso::certify() const {
  std::vector<GapTerms> parts(count_parts(contenders_.size(), kItemGrain));
  parallel_for(parts.size(), [&](size_t part) {
    const auto [begin, end] = even_part(contenders_.size(), part, parts.size());
    parts[part] = gap_terms(span(contenders_).subspan(begin, end - begin));
  });
  const double l1 = penalty_.l1, l2 = penalty_.l2;
  double steepest = l1, pairing = 0, mismatches = 0, kinks = 0;
  for (const GapTerms& part : parts) {
    steepest = std::max(steepest, part.steepest);
    pairing += part.pairing;
    mismatches += part.mismatches;
    kinks += part.kinks;
  }
  const double shrink = steepest > 0 ? l1 / steepest : 1;
  const double shrunk =
      (1 - shrink) * (1 - shrink) * loss_ + objective() - loss_ + shrink * pairing;
  const double whole = l2 > 0 ? mismatches / (2 * l2) + kinks : INFINITY;
  if (whole < shrunk) return {std::max(whole, 0.0), 1};
  return {std::max(shrunk, 0.0), shrink};
}

// The best dual point is within sqrt(2 gap) of this one (Fercoq, Gramfort and Salmon, 2015).
void Lasso::screen(const Certificate& certificate) {
  const double radius = std::sqrt(2 * (certificate.gap + kRounding * null_loss_));
  const auto is_zero = [&](size_t j) {
    return certificate.shrink * pull_of(j) + radius * lengths_[j] < penalty_.l1 && coef_[j] == 0;
  };
  size_t n_probed = 0, n_zero = 0;
  for (size_t k = 0; k < candidates_.size(); k += candidates_.size() / kProbes + 1, ++n_probed) {
    n_zero += is_zero(candidates_[k]);
  }
  if (n_zero < kLeastScreened * n_probed) return;
  candidates_ = select(candidates_, std::not_fn(is_zero));
  contenders_ = select(contenders_, std::not_fn(is_zero));
}

// The columns whose coefficients are not zero, and as many again of those that most want to move.
Lasso::WorkingSet Lasso::choose_working_set(uint64_t key) const {
  WorkingSet working{};
  const auto rank_of = [&](size_t j) {
    return std::pair((penalty_.l1 - pull_of(j)) / lengths_[j], j);
  };
  auto waiting = collect<std::pair<double, size_t>>(contenders_.size(), [&](size_t k, auto& found) {
    if (coef_[contenders_[k]] == 0) found.push_back(rank_of(contenders_[k]));
  });
  working.n_entering = std::ranges::count_if(waiting, [](auto rank) { return rank.first < 0; });
  const size_t room = std::min(std::max(support_.size(), kLeastGrowth), waiting.size());
  std::ranges::nth_element(waiting, waiting.begin() + room);
  working.columns = select(contenders_, [&](size_t j) {
    return coef_[j] != 0 || room == waiting.size() || rank_of(j) < waiting[room];
  });
  if (key) std::ranges::sort(working.columns, {}, [&](size_t j) { return random_bits(key, j); });
  if (waiting.size() == room && working.columns.size() <= kLeastGrowth) working.n_entering = 0;
  return working;
}

// Returns the number of sweeps.
size_t Lasso::step(const WorkingSet& working, const Aim& aim) {
  std::vector<Place> newcomers;
  std::vector<Unknown> unknowns;
  unknowns.reserve(working.columns.size());
  for (size_t j : working.columns) {
    if (members_[j] == kAbsent) {
      members_[j] = hessian_.size() + newcomers.size();
      newcomers.push_back({0, j});
    }
    unknowns.push_back({members_[j], coef_[j], slopes_[j], penalty_});
  }
  if (!newcomers.empty()) hessian_.admit(newcomers);
  const double before = objective();
  auto [values, n_sweeps] = descend(hessian_, unknowns, before, aim);
  // The whole step fails only on columns so nearly dependent that float32 cannot tell them apart.
  for (size_t halvings = 0; halvings <= kMostHalvings; ++halvings) {
    for (size_t u = 0; u < values.size(); ++u) {
      coef_[working.columns[u]] = halvings < kMostHalvings ? values[u] : unknowns[u].start;
      values[u] = (values[u] + unknowns[u].start) / 2;
    }
    update_residuals(working.columns);
    if (objective() <= before + kRounding * std::sqrt(before) * magnitude_) break;
  }
  update_slopes(candidates_);
  find_contenders();
  return n_sweeps;
}

// While no sign changes, the lasso's solution is linear in l1. Returns whether the line through the
// last two solutions gave a better start.
bool Lasso::extrapolate() {
  if (recent_.size() < 2) return false;
  const Solved &earlier = recent_[0], &last = recent_[1];
  const double reach = (penalty_.l1 - last.l1) / (last.l1 - earlier.l1);
  if (!(reach > 0 && reach <= kLongestReach)) return false;
  const double before = objective();
  const std::vector<size_t> support = support_;
  for (size_t j : support) {
    const double next = last.coef[j] + reach * (last.coef[j] - earlier.coef[j]);
    coef_[j] = next * last.coef[j] > 0 ? next : 0;
  }
  update_residuals(support);
  if (objective() < before) return true;
  coef_ = last.coef;
  update_residuals(support);
  return false;
}

Outcome Lasso::solve(const Penalty& penalty, const Limits& limits) {
  penalty_ = penalty;
  // The slopes of the last solve's candidates are still right, unless the coefficients move.
  std::vector<size_t> screened;
  std::ranges::set_difference(varying_, candidates_, std::back_inserter(screened));
  candidates_ = varying_;
  update_slopes(extrapolate() ? candidates_ : screened);
  find_contenders();
  const Outcome outcome = minimize(limits);
  if (recent_.size() == 2) recent_.erase(recent_.begin());
  recent_.push_back({penalty.l1, coef_});
  return outcome;
}

Outcome Lasso::minimize(const Limits& limits) {
  const bool penalised = penalty_.l1 > 0 || penalty_.l2 > 0;
  double gain = INFINITY;
  for (size_t n_iter = 0, n_idle = 0;;) {
    const double value = objective(), noise = kRounding * std::sqrt(value) * magnitude_;
    const double allowed = limits.gap_share * value + noise;
    const Certificate certificate = certify();
    // Without a penalty there is no dual point short of the minimum, and the gain is an estimate.
    const double gap = penalised || n_idle < 2 ? certificate.gap : std::min(certificate.gap, gain);
    if (gap <= allowed) {
      // The finer model is no worse, so the gap bounds it too. Its slopes also have digits that the
      // objective's rounding hides.
      const bool hidden_by_rounding = gap > limits.gap_share * value;
      if ((columns_.n_entries() <= kTiny || hidden_by_rounding) && n_iter < limits.max_iter) {
        step(choose_working_set(limits.key), {kFineShare, 0, 2 * kSweepsPerIteration});
      }
      return {gap, n_iter, true};
    }
    if (n_idle == kPolishingSteps) return {gap, n_iter, gap <= kSmallGap * value};
    if (n_iter >= limits.max_iter) return {gap, n_iter, false};

    screen(certificate);
    const WorkingSet working = choose_working_set(limits.key);
    const double entering = working.n_entering / (working.columns.size() + 1.0);
    const double share = std::clamp(std::pow(entering, 4), kFineShare, kRoughShare);
    const size_t iterations = std::min(limits.max_iter - n_iter, kMostSweeps / kSweepsPerIteration);
    const Aim aim{share, allowed / 2, iterations * kSweepsPerIteration};
    n_iter += (step(working, aim) + kSweepsPerIteration - 1) / kSweepsPerIteration;
    gain = std::abs(value - objective());
    n_idle = gain > noise ? 0 : n_idle + 1;
    checkpoint();
  }
}

}  // namespace steepest::coordinate
