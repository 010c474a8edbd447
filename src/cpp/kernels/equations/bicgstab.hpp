// The stabilised biconjugate gradient method (van der Vorst, 1992).
#pragma once

#include "kernels/equations/factors.hpp"

namespace steepest::equations {

struct Progress {
  double first_residual;
  double residual;
  size_t n_products;
};

// `factors` may be null.
Progress bicgstab(const Chain& chain, const Factors* factors, const double* right,
                  const double* start, double goal, size_t max_products, double* solution);

}  // namespace steepest::equations
