#include "kernels/dual/steps.hpp"

#include "kernels/dual/row_step.hpp"
#include "kernels/sparse/rows.hpp"

namespace steepest::STEEPEST_ISA {
namespace {

using dual::kPanel;
using dual::Loss;

// `read` gives the weights of a slot.
template <class T, size_t Width, class Matrix, class Ahead, class Read>
STEEPEST_INLINE void score_row(const Matrix& matrix, size_t row, Ahead&& ahead, const Read& read,
                               const double* intercepts, double* scores) {
  // Independent sums hide the latency of an addition.
  constexpr size_t kSums = Scores<T, Width>::kParts >= 4 ? 2 : 4;
  Scores<T, Width> sums[kSums];
  matrix.template each<8>(row, ahead, [&](size_t lane, size_t slot, auto value) {
    sums[lane % kSums].add(static_cast<T>(value), read(slot));
  });
  for (size_t s = 1; s < kSums; ++s) sums[0].add(1, sums[s]);
  T products[Width];
  sums[0].put(products);
  for (size_t c = 0; c < Width; ++c) scores[c] = products[c] + intercepts[c];
}

// Adds the row times each multiple, unless all are zero.
template <class T, size_t Width, class Matrix, class Ahead>
STEEPEST_INLINE void add_row(const Matrix& matrix, size_t row, Ahead&& ahead,
                             const double* multiples, T* sums) {
  Scores<T, Width> scale;
  if (!scale.round_from(multiples)) return;
  matrix.template each<8>(row, ahead, [&](size_t, size_t slot, auto value) {
    T* const place = sums + slot * Width;
    Scores<T, Width>::at(place).add(static_cast<T>(value), scale).put(place);
  });
}

// Adds up a row's losses and gaps. `values` holds the scores, and receives the scaled duals.
template <Loss kLoss, size_t Width>
void audit_row(const dual::Rows& rows, size_t row, const dual::DualScales& scales,
               double* __restrict values, double* __restrict losses, double* __restrict gaps) {
#pragma GCC unroll 1
  for (size_t c = 0; c < Width; ++c) {
    DualTerm term = term_of<Width>(rows, row, c, values[c]);
    const double positive = scales.positive[c], negative = scales.negative[c];
    term.dual *= term.dual > 0 ? positive : negative;
    values[c] = term.dual;
    losses[c] += loss_of<kLoss>(term);
    gaps[c] += gap_of<kLoss>(term);
  }
}

// In the order of Loss.
template <size_t Width>
constexpr decltype(&audit_row<Loss::squared, Width>) kAuditRow[] = {
    audit_row<Loss::squared, Width>, audit_row<Loss::logistic, Width>,
    audit_row<Loss::hinge, Width>, audit_row<Loss::squared_hinge, Width>};

template <size_t Width, bool kHasDeadZone, class Matrix, class T>
[[gnu::noinline]] void step_rows(const Matrix matrix, const dual::Rows& rows,
                                 const dual::Share<T> own, dual::Tally& tally) {
  const auto step = kStepRow<Width>[static_cast<int>(rows.loss)];
  [[maybe_unused]] const auto zone = rows.dead_zone;
  const auto read = [=](size_t slot) {
    auto weights = Scores<T, Width>::at(own.sums + slot * Width);
    if constexpr (kHasDeadZone) weights.parts[0] = zone.weight(weights.parts[0]);
    return weights;
  };
  for (size_t k = 0; k < own.n_rows; ++k) {
    Upcoming ahead = matrix.after(own.rows, k, own.n_rows);
    const size_t row = own.rows[k], later = own.rows[k + 2 < own.n_rows ? k + 2 : k];
    fetch_terms<Width>(rows, later);
    double values[Width];
    score_row<T, Width>(matrix, row, ahead, read, own.intercepts, values);
    step(rows, row, own.slack, values, tally);
    for (size_t c = 0; c < Width; ++c) own.intercepts[c] += values[c] * rows.intercept_step;
    add_row<T, Width>(matrix, row, ahead, values, own.sums);
    ahead.finish();
  }
}

template <size_t Width, class Matrix, class T>
[[gnu::noinline]] void audit_range(const Matrix matrix, const dual::Rows& rows,
                                   dual::Audit<T>& audit) {
  const auto add_up = kAuditRow<Width>[static_cast<int>(rows.loss)];
  const auto read = [weights = audit.weights](size_t slot) {
    return Scores<T, Width>::at(weights + slot * Width);
  };
  for (size_t row = audit.rows.begin; row < audit.rows.end; ++row) {
    if (rows.costs[row] == 0) continue;
    if (audit.weights == nullptr) {
      add_row<T, Width>(matrix, row, InOrder{}, rows.duals + row * Width, audit.sums);
      continue;
    }
    double values[Width];
    score_row<T, Width>(matrix, row, InOrder{}, read, audit.intercepts, values);
    add_up(rows, row, audit.scales, values, audit.losses, audit.gaps);
    add_row<T, Width>(matrix, row, Cached{}, values, audit.sums);
  }
}

// As with_rows, but there is no code for float sums of double values.
template <class T, class Call>
STEEPEST_INLINE void with_rows_for(const sparse::Layout& layout, const Call& call) {
  if (layout.kind == sparse::ValueKind::ones) return call(PackedRows<void>(layout));
  if (layout.kind == sparse::ValueKind::float32) return call(PackedRows<float>(layout));
  call(PackedRows<T>(layout));
}

}  // namespace
}  // namespace steepest::STEEPEST_ISA

namespace steepest::dual {

using namespace STEEPEST_ISA;

template <class Target, class T>
void take_steps(const sparse::Layout& layout, const Rows& rows, const Share<T>& share,
                Tally& tally) {
  with_rows_for<T>(layout, [&](const auto& matrix) {
    if (rows.width == kPanel) return step_rows<kPanel, false>(matrix, rows, share, tally);
    if (rows.dead_zone.is_empty()) return step_rows<1, false>(matrix, rows, share, tally);
    step_rows<1, true>(matrix, rows, share, tally);
  });
}

template <class Target, class T>
void audit_rows(const sparse::Layout& layout, const Rows& rows, Audit<T>& audit) {
  with_rows_for<T>(layout, [&](const auto& matrix) {
    if (rows.width == kPanel) return audit_range<kPanel>(matrix, rows, audit);
    audit_range<1>(matrix, rows, audit);
  });
}

template void take_steps<Target>(const sparse::Layout&, const Rows&, const Share<float>&, Tally&);
template void take_steps<Target>(const sparse::Layout&, const Rows&, const Share<double>&, Tally&);
template void audit_rows<Target>(const sparse::Layout&, const Rows&, Audit<float>&);
template void audit_rows<Target>(const sparse::Layout&, const Rows&, Audit<double>&);

}  // namespace steepest::dual
