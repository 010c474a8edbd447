#include "bindings/model.hpp"
#include "kernels/bellman/backup.hpp"
#include "kernels/bellman/gather.hpp"
#include "kernels/bellman/walk.hpp"

namespace steepest::bindings::for_bellman {
namespace {

using bellman::Model;

bellman::Integers integers_of(const py::array& array, size_t size) {
  if (holds<int32_t>(array)) return {sized<const int32_t>(array, size), false};
  return {sized<const int64_t>(array, size), true};
}

py::tuple gather_rows(const std::vector<py::tuple>& matrices, const py::array& rows,
                      size_t n_columns) {
  require(!matrices.empty() && array_at(matrices[0], 0).size() > 0 && n_columns > 0,
          "there is no matrix");
  const size_t height = array_at(matrices[0], 0).size() - 1;
  std::vector<bellman::Source> sources;
  for (const py::tuple& matrix : matrices) {
    const auto data = span_of<const double>(array_at(matrix, 2));
    sources.push_back({integers_of(array_at(matrix, 0), height + 1),
                       integers_of(array_at(matrix, 1), data.size()), data.data(), data.size()});
  }
  const auto wanted = span_of<const int64_t>(rows);
  auto got = without_gil([&] { return bellman::gather_rows(sources, height, wanted, n_columns); });
  return py::make_tuple(to_numpy(std::move(got.first_entry)), to_numpy(std::move(got.successors)),
                        to_numpy(std::move(got.probabilities)), to_numpy(std::move(got.sums)));
}

py::array action_values(const py::tuple& arrays, const py::array& values) {
  const Model model = model_of(arrays);
  const double* old = sized<const double>(values, model.n_states);
  Array<double> q(model.n_pairs);
  without_gil([&] { bellman::action_values(model, old, q.data()); });
  return to_numpy(std::move(q));
}

std::unique_ptr<bellman::Tiling> arrange(const py::tuple& arrays) {
  const Model model = model_of(arrays);
  return without_gil([&] { return std::make_unique<bellman::Tiling>(model); });
}

py::tuple backup(const py::tuple& arrays, const py::array& values, int detail,
                 const bellman::Tiling* tiling) {
  const Model model = model_of(arrays);
  require(
      !tiling || (tiling->of.first_pair == model.first_pair &&
                  tiling->of.first_entry == model.first_entry &&
                  tiling->of.successors == model.successors && tiling->of.rewards == model.rewards),
      "the tiling is of another model");
  const double* old = sized<const double>(values, model.n_states);
  Array<double> best(model.n_states);
  Array<int64_t> choices(detail > 0 ? model.n_states : 0);
  Array<float> gaps(detail > 1 ? model.n_pairs : 0);
  const bellman::Outputs outputs{best.data(), detail > 0 ? choices.data() : nullptr,
                                 detail > 1 ? gaps.data() : nullptr};
  const auto found = without_gil([&] { return bellman::backup(model, tiling, old, outputs); });
  return py::make_tuple(to_numpy(std::move(best)), to_numpy(std::move(choices)),
                        to_numpy(std::move(gaps)), found.least_change, found.most_change,
                        found.magnitude);
}

py::tuple walk(const py::tuple& arrays, const py::array& weights, const py::array& starts,
               size_t n_steps, uint64_t key) {
  const Model model = model_of(arrays);
  const double* chances = sized<const double>(weights, model.n_pairs);
  const auto first = indices_below(starts, model.n_states);
  const py::array pairs = new_array<int64_t>({first.size(), n_steps});
  const py::array entries = new_array<int64_t>({first.size(), n_steps});
  const auto chosen = matrix_of<int64_t>(pairs), taken = matrix_of<int64_t>(entries);
  without_gil([&] { bellman::walk(model, chances, first.data(), key, chosen, taken); });
  return py::make_tuple(pairs, entries);
}

}  // namespace

void bind(py::module_& module) {
  module.def("gather_rows", gather_rows);
  module.def("action_values", action_values);
  py::class_<bellman::Tiling>(module, "Tiling");
  module.def("arrange", arrange, py::keep_alive<0, 1>());
  module.def("backup", backup);
  module.def("walk", walk);
}

}  // namespace steepest::bindings::for_bellman
