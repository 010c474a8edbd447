// Minimises a quadratic model plus an elastic-net penalty, over a working set.
//
// Sweeps of coordinate descent, extrapolated by Anderson's method, find which coefficients are
// zero. Conjugate gradients then converge sooner. They alone use threads, so a large working set
// starts with them if there are several. Both crawl on correlated columns, so once they have cost
// as much as forming the Hessian would, it is formed, and sweeps then alternate with exact solves
// for the coefficients that are not zero.
#pragma once

#include "kernels/coordinate/hessian.hpp"

namespace steepest::coordinate {

// l1 |coef|_1 + l2 |coef|^2 / 2
struct Penalty {
  double l1, l2;
  bool positive;

  // The nearest subgradient at zero: what the L1 term and the bound can resist of a pull.
  double absorbed(double pull) const { return std::min(positive ? pull : std::max(pull, -l1), l1); }
};

// A descent ends when any of these holds.
struct Aim {
  double share;  // a sweep gains this share of what the first did
  double gap;    // a sweep's steps suggest that the duality gap is below this
  size_t max_sweeps;
};

struct Unknown {
  size_t member;  // of the Hessian
  double start;
  double slope;  // of the losses at the start, along the centred column
  Penalty penalty;
};

struct Descended {
  std::vector<double> values;  // of the unknowns
  size_t n_sweeps;
};

// `objective` is the value at the start, which an estimate of the gap needs.
Descended descend(Hessian& hessian, span<const Unknown> unknowns, double objective, const Aim& aim);

// Moves the places of `model` to the minimum. Both matrices have a row for each score, and a last
// column for the intercepts.
void newton_step(Hessian& hessian, std::vector<Place> places, MatrixView<const double> slopes,
                 MatrixView<double> model, const Penalty& penalty, double objective,
                 const Aim& aim);

}  // namespace steepest::coordinate
