#include "bindings/neural_arguments.hpp"
#include "kernels/agents/tables.hpp"
#include "kernels/agents/updates.hpp"

namespace steepest::bindings::for_agents {
namespace {

using A = py::array;
using MinibatchArrays = std::tuple<A, size_t, py::tuple, A, uint64_t>;

// The transitions' indices are trusted: they are those of an MDP.
py::tuple temporal_differences(
    const std::tuple<A, A, A, A, A, A, int64_t>& arrays,
    const std::tuple<bool, double, double, double, double, double, double, uint64_t>& numbers,
    const A& q, const A& visits, const A& episode, size_t first, size_t last) {
  const auto& [pairs, entries, successors, cumulative, rewards, starts, limit] = arrays;
  const size_t n_pairs = q.size(), n_entries = successors.size();
  const agents::TransitionArrays transitions{sized<const int64_t>(pairs, starts.size() + 1),
                                             sized<const int64_t>(entries, n_pairs + 1),
                                             sized<const int32_t>(successors, n_entries),
                                             sized<const double>(cumulative, n_entries),
                                             sized<const double>(rewards, n_entries),
                                             span_of<const double>(starts),
                                             limit};
  const agents::Table table{sized<double>(q, n_pairs), sized<double>(visits, n_pairs),
                            sized<double>(episode, 3)};
  const auto settings =
      std::apply([](auto... each) { return agents::LearningSettings{each...}; }, numbers);
  auto ended = without_gil(
      [&] { return agents::temporal_differences(transitions, settings, table, {first, last}); });
  return py::make_tuple(to_numpy(std::move(ended.returns)), to_numpy(std::move(ended.lengths)));
}

agents::Minibatches minibatches_of(const MinibatchArrays& given, size_t n_rows) {
  const auto& [order, batch_size, optimizer, rates, n_steps] = given;
  const size_t size = order.size();
  require(0 < batch_size && batch_size <= size &&
              static_cast<size_t>(rates.size()) == (size - 1) / batch_size + 1,
          "each batch needs its rate");
  return {indices_below(order, n_rows), batch_size, training_of(optimizer),
          span_of<const double>(rates), n_steps};
}

const float* floats_of(const A& array, size_t n_rows, size_t width) {
  const auto block = matrix_of<const float>(array);
  require(block.rows == n_rows && block.columns == width, "an array has the wrong shape");
  return block.data;
}

const int64_t* choices_of(const A& array, size_t n_rows, size_t n_actions) {
  indices_below(array, n_actions);
  return sized<const int64_t>(array, n_rows);
}

double q_steps(const py::handle& model, const std::tuple<A, A, A, A, A, A>& columns,
               const MinibatchArrays& schedule, bool double_q) {
  const auto net = model_of<float>(model);
  const auto& [inputs, actions, rewards, discounts, next_inputs, values] = columns;
  const size_t n = rewards.size(), d = net.stages.front().input.size(),
               k = net.stages.back().output.size();
  const agents::ReplayBuffer replay{
      {n, floats_of(inputs, n, d)},      choices_of(actions, n, k),
      sized<const float>(rewards, n),    sized<const float>(discounts, n),
      {n, floats_of(next_inputs, n, d)}, floats_of(values, n, k)};
  const auto batches = minibatches_of(schedule, n);
  return without_gil([&] { return agents::q_steps(net, replay, batches, double_q); });
}

std::array<double, 2> policy_steps(const py::handle& actor_model, const py::handle& critic_model,
                                   const std::tuple<A, A, A, A, A>& columns,
                                   const MinibatchArrays& schedule, float clip, float entropy) {
  const auto actor = model_of<float>(actor_model), critic = model_of<float>(critic_model);
  const auto& [inputs, actions, old_log_probabilities, advantages, returns] = columns;
  const size_t n = old_log_probabilities.size(), d = actor.stages.front().input.size(),
               k = actor.stages.back().output.size();
  const bool discrete = actions.ndim() == 1;
  require(critic.stages.front().input.size() == d && critic.stages.back().output.size() == 1 &&
              (discrete || k % 2 == 0) && clip >= 0,
          "the nets do not fit together");
  const agents::Rollout rollout{{n, floats_of(inputs, n, d)},
                                discrete ? choices_of(actions, n, k) : nullptr,
                                discrete ? nullptr : floats_of(actions, n, k / 2),
                                sized<const float>(old_log_probabilities, n),
                                sized<const float>(advantages, n),
                                floats_of(returns, n, 1)};
  const auto batches = minibatches_of(schedule, n);
  return without_gil(
      [&] { return agents::policy_steps(actor, critic, rollout, batches, clip, entropy); });
}

}  // namespace

void bind(py::module_& module) {
  module.def("temporal_differences", temporal_differences);
  module.def("q_steps", q_steps);
  module.def("policy_steps", policy_steps);
}

}  // namespace steepest::bindings::for_agents
