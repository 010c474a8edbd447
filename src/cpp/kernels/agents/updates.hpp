// The updates of DQN and PPO. kernels/agents/reference.py defines the fields.
#pragma once

#include "kernels/neural/network.hpp"

namespace steepest::agents {

using Net = neural::Model<float>;

struct Course {
  span<const int64_t> order;
  size_t batch_size;
  neural::Training training;
  span<const double> rates;
  uint64_t n_steps;
};

struct Replayed {
  neural::Input<float> inputs;
  const int64_t* actions;
  const float* rewards;
  const float* discounts;
  neural::Input<float> following;
  const float* target_values;
};

struct Tried {
  neural::Input<float> inputs;
  const int64_t* choices;  // null if the actions are continuous
  const float* actions;
  const float* old_logs;
  const float* advantages;
  const float* returns;
};

// Each returns NaN for a loss that is not finite.
double q_steps(const Net& net, const Replayed& replayed, const Course& course, bool doubled);

std::array<double, 2> policy_steps(const Net& actor, const Net& critic, const Tried& tried,
                                   const Course& course, float clip, float entropy);

}  // namespace steepest::agents
