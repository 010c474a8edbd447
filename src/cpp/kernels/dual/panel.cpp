#include "kernels/dual/panel.hpp"

#include <cmath>

#include "core/isa.hpp"
#include "core/random.hpp"

namespace steepest::dual {
namespace {

constexpr size_t kGrain = 1 << 12;
constexpr size_t kFillGrain = 1 << 15;
constexpr size_t kCheckEntries = 1 << 20;  // between two looks for Ctrl-C
// The sums of all an audit's parts may take this many bytes for each entry of the matrix.
constexpr size_t kAuditBytes = 6;
constexpr double kMaxMargin = 40;

// Calls `call` with the caller's sums in their own type.
template <class Call>
void with_sums(const State& state, const Call& call) {
  if (state.holds_floats) return call(static_cast<float*>(state.sums));
  call(static_cast<double*>(state.sums));
}

template <class T>
Array<T> filled(size_t size, T value) {
  Array<T> array(size);
  parallel_ranges(size, kFillGrain, [&](Range own) {
    std::fill(array.begin() + own.begin, array.begin() + own.end, value);
  });
  return array;
}

// Two sums for each score.
using SumPairs = std::array<PerScore, 2>;

// Adds up what task(range) returns for even parts of [0, size).
template <class Task>
SumPairs sum_ranges(size_t size, size_t max_parts, const Task& task) {
  std::vector<SumPairs> parts(std::clamp<size_t>(size / kGrain, 1, max_parts));
  parallel_for(parts.size(),
               [&](size_t part) { parts[part] = task(even_part(size, part, parts.size())); });
  SumPairs sums{};
  for (const SumPairs& part : parts) {
    for (size_t c = 0; c < kPanel; ++c) sums[0][c] += part[0][c];
    for (size_t c = 0; c < kPanel; ++c) sums[1][c] += part[1][c];
  }
  return sums;
}

// Returns twice the penalty of some weights, and twice their terms of the gap.
template <class T>
SumPairs penalty_terms(const T* weights, const T* implied, Range slots, const Rows& rows) {
  PerScore squares{}, drifts{};
  if (rows.width == kPanel) {
    for (size_t s = slots.begin * kPanel; s < slots.end * kPanel; s += kPanel) {
      for (size_t c = 0; c < kPanel; ++c) {
        const double weight = weights[s + c], difference = weight - implied[s + c];
        squares[c] += weight * weight;
        drifts[c] += difference * difference;
      }
    }
    return {squares, drifts};
  }
  const DeadZone zone = rows.dead_zone;
  for (size_t s = slots.begin; s < slots.end; ++s) {
    const double weight = weights[s], wanted = zone.weight(implied[s]);
    const double linear = zone.upper * std::abs(weight), difference = weight - wanted;
    squares[0] += weight * weight + 2 * linear;
    drifts[0] += difference * difference + 2 * std::abs(linear - weight * (implied[s] - wanted));
  }
  return {squares, drifts};
}

template <class Slot>
void round_values(sparse::Segments<Slot>& segments, size_t n_rows, Array<float>& rounded) {
  const auto* values = static_cast<const double*>(segments.values);
  rounded.resize(segments.starts[n_rows]);
  parallel_ranges(rounded.size(), kFillGrain, [&](Range own) {
    std::copy(values + own.begin, values + own.end, rounded.data() + own.begin);
  });
  segments.values = rounded.data();
}

}  // namespace

void Matrix::round() {
  if (rounded_.kind != sparse::ValueKind::float64) return;
  rounded_.kind = sparse::ValueKind::float32;
  round_values(rounded_.hot, packed.n_rows(), hot_values_);
  if (rounded_.cold.starts != nullptr) round_values(rounded_.cold, packed.n_rows(), cold_values_);
}

size_t Matrix::rows_per_check() const {
  return std::max<size_t>(kCheckEntries / (packed.n_entries() / (packed.n_rows() + 1) + 64), 1);
}

Tally& operator+=(Tally& sum, const Tally& other) {
  for (size_t c = 0; c < kPanel; ++c) {
    sum.estimate[c] += other.estimate[c];
    sum.total[c] += other.total[c];
    sum.size[c] += other.size[c];
  }
  sum.gain += other.gain;
  sum.largest_move = std::max(sum.largest_move, other.largest_move);
  return sum;
}

void shuffle(span<int64_t> rows, uint64_t key, uint64_t& n_draws) {
  for (size_t i = 0; i < rows.size(); ++i) {
    const auto place = static_cast<size_t>(random_uniform(key, n_draws + i) * (i + 1));
    std::swap(rows[i], rows[place]);
  }
  n_draws += rows.size();
}

Panel::Panel(const Matrix& matrix, const Problem& problem, const Schedule& schedule,
             const State& state, size_t first_score)
    : matrix_(matrix),
      problem_(problem),
      schedule_(schedule),
      state_(state),
      first_score_(first_score),
      n_scores_(std::min(panel_width(problem), problem.n_scores() - first_score)),
      weighted_(weighted_rows(problem, matrix.packed.n_rows())) {
  const size_t n_rows = matrix.packed.n_rows(), width = panel_width(problem);
  targets_.resize(n_rows * width);
  duals_ = filled(n_rows * width, 0.0);
  if (problem.loss == Loss::logistic) margins_ = filled(n_rows * width, kMaxMargin);
  is_idle_.assign(n_rows, false);
  rows_ = {.loss = problem.loss,
           .width = width,
           .n_scores = n_scores_,
           .dead_zone = problem.dead_zone,
           .intercept_step = problem.intercept_step,
           .factors = {},
           .costs = problem.costs,
           .curvatures = problem.curvatures,
           .is_idle = is_idle_.data(),
           .targets = targets_.data(),
           .duals = duals_.data(),
           .margins = margins_.data()};
  load_targets();
  if (state.duals != nullptr) load_duals();
}

void Panel::load_targets() {
  parallel_ranges(is_idle_.size(), kGrain, [&](Range rows) {
    for (size_t i = rows.begin; i < rows.end; ++i) {
      std::fill_n(&targets_[i * width()], width(), problem_.targets[i]);
    }
  });
  for (size_t c = 0; c < width(); ++c) {
    const size_t score = score_of(c);
    rows_.factors[c] = problem_.factors[score];
    intercepts_[c] = state_.intercepts[score];
    for (auto k = problem_.positive_starts[score]; k < problem_.positive_starts[score + 1]; ++k) {
      targets_[problem_.positive_rows[k] * width() + c] = 1;
    }
  }
}

void Panel::load_duals() {
  const SumPairs sums = sum_ranges(weighted_.size(), schedule_.n_parts, [&](Range own) {
    PerScore totals{}, sizes{};
    for (const int64_t i : span(weighted_).subspan(own.begin, own.end - own.begin)) {
      for (size_t c = 0; c < width(); ++c) {
        const size_t place = i * width() + c;
        const double target = targets_[place];
        const double cost = problem_.costs[i] * (target > 0 ? rows_.factors[c] : 1);
        if (!(cost > 0)) continue;
        double dual = state_.duals[i * problem_.n_scores() + score_of(c)];
        if (problem_.loss != Loss::squared) {
          const double limit = problem_.loss == Loss::squared_hinge ? INFINITY : cost;
          dual = target * std::clamp(target * dual, 0.0, limit);
        }
        if (problem_.loss == Loss::logistic && dual != 0) {
          const double odds = cost / std::abs(dual) - 1;
          margins_[place] = std::clamp(std::log(odds), -kMaxMargin, kMaxMargin);
        }
        duals_[place] = dual;
        totals[c] += dual;
        sizes[c] += dual * target;
      }
    }
    return SumPairs{totals, sizes};
  });
  totals_ = sums[0];
  sizes_ = sums[1];
}

template <class T>
void Panel::store(const Array<T>& sums) const {
  const auto columns = matrix_.packed.column_of_slot();
  with_sums(state_, [&](auto* all) {
    parallel_ranges(columns.size(), kGrain, [&](Range slots) {
      for (size_t c = 0; c < n_scores_; ++c) {
        auto* score = all + static_cast<ptrdiff_t>(score_of(c)) * state_.score_stride;
        for (size_t s = slots.begin; s < slots.end; ++s) {
          score[columns[s] * state_.column_stride] = sums[s * width() + c];
        }
      }
    });
  });
  std::copy_n(intercepts_.begin(), n_scores_, state_.intercepts + first_score_);
  if (state_.duals == nullptr) return;
  parallel_ranges(is_idle_.size(), kGrain, [&](Range rows) {
    for (size_t i = rows.begin; i < rows.end; ++i) {
      double* row = state_.duals + i * problem_.n_scores();
      std::copy_n(&duals_[i * width()], n_scores_, row + first_score_);
    }
  });
}

template <class T>
Array<T> Panel::implied_sums() const {
  if (std::ranges::all_of(duals_, [](double dual) { return dual == 0; })) {
    return filled(matrix_.packed.n_slots() * width(), T{0});
  }
  DualScales ones;
  std::ranges::fill(ones.positive, 1);
  std::ranges::fill(ones.negative, 1);
  Measurement unused;
  if (!schedule_.exact) return audit<T>(nullptr, ones, unused);
  const Array<double> exact = audit<double>(nullptr, ones, unused);
  Array<T> sums(exact.size());
  parallel_ranges(sums.size(), kGrain, [&](Range own) {
    std::copy(exact.begin() + own.begin, exact.begin() + own.end, sums.begin() + own.begin);
  });
  return sums;
}

double Panel::relative_estimate(const Tally& tally) const {
  // At the minimum a squared loss makes the objective half the size. For the others it is a guess.
  const double factor = problem_.loss == Loss::logistic ? 2 : 0.5;
  double largest = 0;
  for (size_t c = 0; c < n_scores_; ++c) {
    if (std::isnan(tally.estimate[c])) return NAN;
    if (tally.estimate[c] == 0) continue;
    largest = std::max(largest, tally.estimate[c] / (factor * std::abs(sizes_[c])));
  }
  return largest;
}

// The best intercept has duals that sum to its penalty's slope. Those of one sign shrink to fit.
DualScales Panel::balancing_scales(PerScore& totals) const {
  const SumPairs sums = sum_ranges(is_idle_.size(), schedule_.n_parts, [&](Range rows) {
    PerScore positives{}, negatives{};
    for (size_t i = rows.begin; i < rows.end; ++i) {
      for (size_t c = 0; c < width(); ++c) {
        positives[c] += std::max(duals_[i * width() + c], 0.0);
        negatives[c] += std::min(duals_[i * width() + c], 0.0);
      }
    }
    return SumPairs{positives, negatives};
  });
  const PerScore &positives = sums[0], &negatives = sums[1];
  DualScales scales{};
  for (size_t c = 0; c < width(); ++c) {
    const double slope = problem_.intercept_penalty * intercepts_[c];
    const double excess = problem_.intercept_step > 0 ? positives[c] + negatives[c] - slope : 0;
    const auto scale = [&](double sum) {
      const bool shrinks = sum != 0 && (excess > 0) == (sum > 0);
      return shrinks ? std::max(1 - excess / sum, 0.0) : 1;
    };
    scales.positive[c] = scale(positives[c]);
    scales.negative[c] = scale(negatives[c]);
    totals[c] = scales.positive[c] * positives[c] + scales.negative[c] * negatives[c];
  }
  return scales;
}

// Returns the sums that the scaled duals give. If there are weights, adds the rows' terms to
// `found`.
template <class T>
Array<T> Panel::audit(const T* weights, const DualScales& scales, Measurement& found) const {
  const size_t size = matrix_.packed.n_slots() * width();
  const size_t n_affordable = kAuditBytes * matrix_.packed.n_entries() / sizeof(T) / (size + 1);
  const size_t n_parts = std::min(schedule_.n_parts, std::max<size_t>(n_affordable, 2));
  const size_t period = matrix_.rows_per_check();
  // One block comes in huge pages and is kept for reuse, where small ones would each be mapped
  // anew.
  Array<T> sums(size), further((n_parts - 1) * size);
  std::vector<Audit<T>> audits(n_parts);
  parallel_for(n_parts, [&](size_t part) {
    T* const own_sums = part == 0 ? sums.data() : further.data() + (part - 1) * size;
    std::fill_n(own_sums, size, 0);
    Audit<T> own{{}, weights, intercepts_.data(), scales, own_sums};
    const auto [begin, end] = matrix_.packed.row_part(part, n_parts);
    for (size_t i = begin; i < end; i += period) {
      own.rows = {i, std::min(i + period, end)};
      STEEPEST_DISPATCH(audit_rows, matrix_.layout<T>(), rows_, own);
      checkpoint();
    }
    audits[part] = own;
  });
  for (size_t part = 0; part < n_parts; ++part) {
    for (size_t c = 0; c < width(); ++c) {
      found.objectives[c] += audits[part].losses[c];
      found.gaps[c] += audits[part].gaps[c];
    }
  }
  parallel_ranges(size, kGrain, [&](Range own) {
    for (size_t part = 1; part < n_parts; ++part) {
      for (size_t s = own.begin; s < own.end; ++s) sums[s] += audits[part].sums[s];
    }
  });
  return sums;
}

template <class Exact, class T>
Measurement Panel::measure(const Array<T>& sums) const {
  const DeadZone zone = problem_.dead_zone;
  Array<Exact> weights(sums.size());
  parallel_ranges(sums.size(), kGrain, [&](Range own) {
    for (size_t s = own.begin; s < own.end; ++s) weights[s] = zone.weight(sums[s]);
  });
  Measurement found;
  PerScore totals;
  const Array<Exact> implied = audit(weights.data(), balancing_scales(totals), found);
  const auto [squares, drifts] = sum_ranges(
      matrix_.packed.n_slots(), schedule_.n_parts,
      [&](Range slots) { return penalty_terms(weights.data(), implied.data(), slots, rows_); });
  for (size_t c = 0; c < width(); ++c) {
    const double penalty = problem_.intercept_penalty, slope = penalty * intercepts_[c];
    found.objectives[c] += (squares[c] + slope * intercepts_[c]) / 2;
    found.gaps[c] += drifts[c] / 2;
    if (penalty > 0) found.gaps[c] += (totals[c] - slope) * ((totals[c] - slope) / penalty) / 2;
  }
  return found;
}

template void Panel::store(const Array<float>&) const;
template void Panel::store(const Array<double>&) const;
template Array<float> Panel::implied_sums() const;
template Array<double> Panel::implied_sums() const;
template Measurement Panel::measure<float>(const Array<float>&) const;
template Measurement Panel::measure<double>(const Array<float>&) const;
template Measurement Panel::measure<double>(const Array<double>&) const;

}  // namespace steepest::dual
