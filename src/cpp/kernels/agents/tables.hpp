// Q-learning and Sarsa in a decision process. kernels/agents/reference.py defines the fields.
#pragma once

#include "core/array.hpp"

namespace steepest::agents {

struct World {
  const int64_t* first_pair;
  const int64_t* first_entry;
  const int32_t* successors;
  const double* sums;
  const double* rewards;
  span<const double> start_sums;
  int64_t episode_limit;
};

struct Habit {
  bool on_policy;
  double discount, rate, rate_decay, first_epsilon, epsilon_slope, last_epsilon;
  uint64_t key;
};

struct Table {
  double* q;
  double* visits;
  double* episode;
};

struct Episodes {
  Array<double> returns;
  Array<int64_t> lengths;
};

Episodes temporal_differences(const World& world, const Habit& habit, const Table& table,
                              Range steps);

}  // namespace steepest::agents
