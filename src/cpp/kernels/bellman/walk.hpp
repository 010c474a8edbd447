// Episodes of a decision process under a policy.
#pragma once

#include "core/pool.hpp"
#include "core/random.hpp"
#include "kernels/bellman/model.hpp"
#include "linalg/matrix.hpp"

namespace steepest::bellman {

// Returns -1 if no probability is positive.
inline int64_t pick(const double* probabilities, int64_t first, int64_t last, double draw) {
  int64_t picked = -1;
  double total = 0;
  for (int64_t i = first; i < last && total <= draw; ++i) {
    total += probabilities[i];
    if (probabilities[i] > 0) picked = i;
  }
  return picked;
}

// Fills a row of `pairs` and of `entries` for each start.
inline void walk(const Model& model, const double* weights, const int64_t* starts, uint64_t key,
                 MatrixView<int64_t> pairs, MatrixView<int64_t> entries) {
  constexpr size_t kCheckSteps = 1024;
  parallel_ranges(entries.rows, kGrain / (entries.columns + 1) + 1, [&](Range episodes) {
    for (size_t episode = episodes.begin; episode < episodes.end; ++episode) {
      int64_t s = starts[episode];
      for (size_t i = episode * entries.columns; i < (episode + 1) * entries.columns; ++i) {
        if (i % kCheckSteps == 0) checkpoint();
        const int64_t pair = s < 0 ? -1
                                   : pick(weights, model.first_pair[s], model.first_pair[s + 1],
                                          random_uniform(key, 2 * i));
        const int64_t entry = pair < 0
                                  ? -1
                                  : pick(model.probabilities, model.entries(pair).begin,
                                         model.entries(pair).end, random_uniform(key, 2 * i + 1));
        pairs.data[i] = pair;
        entries.data[i] = entry;
        s = entry < 0 ? -1 : model.successors[entry];
      }
    }
  });
}

}  // namespace steepest::bellman
