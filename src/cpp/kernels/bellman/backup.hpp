// A Bellman sweep on all threads.
#pragma once

#include "kernels/bellman/tiling.hpp"

namespace steepest::bellman {

void action_values(const Model& model, const double* values, double* q);

void shaped_rewards(const Model& model, const double* rates, const bool* inside, double weight,
                    double* rewards);

// `tiling` may be null.
Extremes backup(const Model& model, const Tiling* tiling, const double* values,
                const Outputs& outputs);

}  // namespace steepest::bellman
