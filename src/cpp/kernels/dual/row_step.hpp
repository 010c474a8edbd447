// The step on one row's duals, for a panel of scores. Only *.isa.cpp files include this.
#pragma once

#include <type_traits>

#include "kernels/dual/losses.hpp"

namespace steepest::STEEPEST_ISA {

// A number for each score of a panel, in as few registers as hold them.
template <class T, size_t Width>
struct Scores {
  static constexpr size_t kStep = Width < kLanes<T> ? Width : kLanes<T>;
  static constexpr size_t kParts = Width / kStep;
  std::conditional_t<Width == 1, T, Vector<T, kStep>> parts[kParts] = {};

  STEEPEST_INLINE static Scores at(const T* from) {
    Scores scores;
    if constexpr (Width == 1) {
      scores.parts[0] = *from;
    } else {
      for (size_t p = 0; p < kParts; ++p) scores.parts[p] = load<T, kStep>(from + p * kStep);
    }
    return scores;
  }
  // Takes the nearest values to some doubles, and returns whether any is not zero.
  STEEPEST_INLINE bool round_from(const double* from) {
    T rounded[Width];
    bool any = false;
    for (size_t c = 0; c < Width; ++c) rounded[c] = static_cast<T>(from[c]);
    for (size_t c = 0; c < Width; ++c) any |= from[c] != 0;
    *this = at(rounded);
    return any;
  }
  STEEPEST_INLINE void put(T* to) const {
    if constexpr (Width == 1) {
      *to = parts[0];
    } else {
      for (size_t p = 0; p < kParts; ++p) store(to + p * kStep, parts[p]);
    }
  }
  STEEPEST_INLINE Scores& add(T scale, const Scores& other) {
    for (size_t p = 0; p < kParts; ++p) parts[p] += scale * other.parts[p];
    return *this;
  }
};

template <size_t Width>
STEEPEST_INLINE DualTerm term_of(const dual::Rows& rows, size_t row, size_t c, double score) {
  const double target = rows.targets[row * Width + c], factor = rows.factors[c];
  return {target, rows.costs[row] * (target > 0 ? factor : 1), score, rows.duals[row * Width + c]};
}

// Steps on each of a row's duals. `values` holds the scores, and receives the changes.
template <dual::Loss kLoss, size_t Width>
void step_row(const dual::Rows& rows, size_t row, double slack, double* __restrict values,
              dual::Tally& __restrict tally) {
  const double curvature = rows.curvatures[row];
  double duals[Width], gains[Width], leeways[Width];
#pragma GCC unroll 1
  for (size_t c = 0; c < Width; ++c) {
    const DualTerm term = term_of<Width>(rows, row, c, values[c]);
    DualStep step;
    if constexpr (kLoss == dual::Loss::logistic) {
      step = logistic_step(term, curvature, rows.margins[row * Width + c]);
    } else {
      step = quadratic_step<kLoss>(term, curvature);
    }
    const double change = step.dual - term.dual;
    duals[c] = step.dual;
    values[c] = change;
    leeways[c] = step.leeway;
    gains[c] = change * (change * (curvature + inverse_or_zero(term.cost)));
    tally.estimate[c] += step.estimate;
    tally.total[c] += change;
    tally.size[c] += change * term.target;
  }
  double leeway = leeways[0], move = 0, gain = 0;
  for (size_t c = 0; c < Width; ++c) {
    rows.duals[row * Width + c] = duals[c];
    leeway = smaller(leeway, leeways[c]);
    move = larger(move, __builtin_fabs(values[c]));
    gain += c < rows.n_scores ? gains[c] : 0;
  }
  tally.gain += gain;
  tally.largest_move = larger(tally.largest_move, move * curvature);
  // A write would take the cache line from the other parts.
  if (leeway > slack) rows.is_idle[row] = true;
}

// In the order of Loss.
template <size_t Width>
constexpr decltype(&step_row<dual::Loss::squared, Width>) kStepRow[] = {
    step_row<dual::Loss::squared, Width>, step_row<dual::Loss::logistic, Width>,
    step_row<dual::Loss::hinge, Width>, step_row<dual::Loss::squared_hinge, Width>};

// Begins to fetch what a step on this row will read.
template <size_t Width>
STEEPEST_INLINE void fetch_terms(const dual::Rows& rows, size_t row) {
  __builtin_prefetch(rows.costs + row);
  __builtin_prefetch(rows.curvatures + row);
  __builtin_prefetch(rows.targets + row * Width);
  __builtin_prefetch(rows.duals + row * Width);
  if (rows.loss == dual::Loss::logistic) __builtin_prefetch(rows.margins + row * Width);
}

}  // namespace steepest::STEEPEST_ISA
