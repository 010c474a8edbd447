// The passes over the rows that dual coordinate descent makes, for one panel of scores.
#pragma once

#include "core/array.hpp"
#include "kernels/sparse/layout.hpp"

namespace steepest::dual {

// The scores whose weights lie side by side. More would leave fewer rows idle in all of them.
inline constexpr size_t kPanel = 8;

enum class Loss { squared, logistic, hinge, squared_hinge };

// A weight is its sum less the nearest point from `lower` to `upper`.
struct DeadZone {
  double lower, upper;

  [[gnu::always_inline]] bool is_empty() const { return lower == 0 && upper == 0; }
  [[gnu::always_inline]] double weight(double sum) const {
    const double above = sum > lower ? sum : lower;
    return sum - (above < upper ? above : upper);
  }
};

struct Rows {
  Loss loss;
  size_t width;     // 1 or kPanel, and 1 if there is a dead zone
  size_t n_scores;  // the lanes past them repeat the last
  DeadZone dead_zone;
  double intercept_step;
  double factors[kPanel];
  // An element for each row.
  const double* costs;
  const double* curvatures;
  uint8_t* is_idle;
  // `width` elements for each row.
  const double* targets;
  double* duals;
  double* margins;  // for the logistic loss only
};

// What a share of the steps has done, for each score and then for all.
struct Tally {
  double estimate[kPanel] = {};  // of the gap
  double total[kPanel] = {};     // the change in the sum of the duals
  double size[kPanel] = {};      // the same, with each dual times its target
  double gain = 0;
  double largest_move = 0;
};

// T is float or double. With float, the matrix must not hold doubles.
template <class T>
struct Share {
  const int64_t* rows;
  size_t n_rows;
  double slack;
  T* sums;  // `width` for each slot: the weights before any dead zone
  double* intercepts;
};

template <class Target, class T>
void take_steps(const sparse::Layout& layout, const Rows& rows, const Share<T>& share,
                Tally& tally);

// Positive and negative duals count so many times.
struct DualScales {
  double positive[kPanel], negative[kPanel];
};

template <class T>
struct Audit {
  Range rows;
  const T* weights;  // null if only the sums of the duals, unscaled, are wanted
  const double* intercepts;
  DualScales scales;
  T* sums;  // gains each row times its duals
  double losses[kPanel] = {};
  double gaps[kPanel] = {};
};

template <class Target, class T>
void audit_rows(const sparse::Layout& layout, const Rows& rows, Audit<T>& audit);

}  // namespace steepest::dual
