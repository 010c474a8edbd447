#include "bindings/model.hpp"
#include "kernels/improvement/rounds.hpp"

namespace steepest::bindings::for_improvement {
namespace {

py::tuple policy_rounds(const py::tuple& arrays, const py::array& values, const py::array& best,
                        const py::array& choices, const py::array& gaps, double nearness,
                        double goal, double max_work, double effort) {
  const bellman::Model model = for_bellman::model_of(arrays);
  const improvement::Start start{
      sized<const double>(values, model.n_states), sized<const double>(best, model.n_states),
      sized<const int64_t>(choices, model.n_states),
      gaps.size() > 0 ? sized<const float>(gaps, model.n_pairs) : nullptr};
  auto found = without_gil(
      [&] { return improvement::policy_rounds(model, start, {nearness, goal, max_work, effort}); });
  return py::make_tuple(to_numpy(std::move(found.values)), found.work, found.n_sweeps);
}

}  // namespace

void bind(py::module_& module) { module.def("policy_rounds", policy_rounds); }

}  // namespace steepest::bindings::for_improvement
