#include <algorithm>
#include <optional>

#include "bindings/model.hpp"
#include "kernels/graph/components.hpp"
#include "kernels/graph/numbering.hpp"
#include "kernels/graph/search.hpp"
#include "kernels/graph/window.hpp"

namespace steepest::bindings::for_graph {
namespace {

using bellman::Model, for_bellman::model_of;

graph::Window window_of(const py::tuple& fields, size_t n_states) {
  const auto ends = span_of<const int64_t>(for_bellman::array_at(fields, 1));
  const auto levels = span_of<const int64_t>(for_bellman::array_at(fields, 2));
  const double* earlier = fields[8].is_none()
                              ? nullptr
                              : sized<const double>(for_bellman::array_at(fields, 8), n_states);
  const graph::Window window{fields[0].cast<size_t>(),
                             ends,
                             levels,
                             fields[3].cast<size_t>(),
                             fields[4].cast<size_t>(),
                             fields[5].cast<double>(),
                             fields[6].cast<double>(),
                             fields[7].cast<double>(),
                             earlier};
  require(window.block_size > 0 && window.n_lanes > 0, "the window is empty");
  require(!levels.empty() && levels.front() == 0 && size_t(levels.back()) == n_states &&
              std::ranges::is_sorted(levels),
          "the levels do not fit the states");
  const int64_t n_blocks = (n_states + window.block_size - 1) / window.block_size;
  require(std::ssize(window.ends) == n_blocks && window.ends.back() == n_blocks &&
              std::ranges::is_sorted(window.ends),
          "the window does not fit the states");
  for (int64_t b = 0; b < n_blocks; ++b) require(window.ends[b] > b, "the window is empty");
  return window;
}

double gauss_seidel(const py::tuple& arrays, const py::array& values, const py::array& order,
                    const py::tuple& fields) {
  const Model model = model_of(arrays);
  double* own = sized<double>(values, model.n_states);
  const int32_t* states = sized<const int32_t>(order, model.n_states);
  const graph::Window window = window_of(fields, model.n_states);
  return without_gil([&] { return graph::gauss_seidel(model, own, states, window); });
}

py::tuple search_backward(const py::tuple& arrays, const py::array& usable, const py::array& seeds,
                          double share, const std::string& name) {
  using enum graph::Rule;
  const Model model = model_of(arrays);
  const bool* mask = sized<const bool>(usable, model.n_pairs);
  const auto first = indices_below(seeds, model.n_states);
  const auto rule = name == "all" ? all : any;
  auto found = without_gil([&] { return graph::search_backward(model, mask, first, share, rule); });
  return py::make_tuple(to_numpy(std::move(found.order)), to_numpy(std::move(found.pairs)));
}

py::tuple search_by_levels(const py::tuple& arrays, const py::array& usable, const py::array& seeds,
                           double share) {
  const Model model = model_of(arrays);
  const bool* mask = sized<const bool>(usable, model.n_pairs);
  const auto first = indices_below(seeds, model.n_states);
  auto found = without_gil([&] { return graph::search_by_levels(model, mask, first, share); });
  return py::make_tuple(to_numpy(std::move(found.order)), to_numpy(std::move(found.starts)),
                        found.n_seeded);
}

py::tuple strong_components(const py::tuple& arrays, const std::optional<py::array>& usable,
                            size_t limit) {
  const Model model = model_of(arrays);
  const bool* mask = usable ? sized<const bool>(*usable, model.n_pairs) : nullptr;
  auto found = without_gil([&] { return graph::strong_components(model, mask, limit); });
  return py::make_tuple(to_numpy(std::move(found.order)), to_numpy(std::move(found.starts)));
}

// The order is trusted, as the model is: it comes from strong_components.
void solve_components(const py::tuple& arrays, const py::array& values, const py::array& order,
                      const py::array& starts) {
  const Model model = model_of(arrays);
  double* own = sized<double>(values, model.n_states);
  const int32_t* states = sized<const int32_t>(order, model.n_states);
  const auto cuts = indices_below(starts, model.n_states + 1);
  require(std::ranges::is_sorted(cuts), "the starts fall");
  without_gil([&] { graph::solve_components(model, own, states, cuts); });
}

// The order is trusted too: it comes from a search.
void sweep_in_order(const py::tuple& arrays, const py::array& values, const py::array& order) {
  const Model model = model_of(arrays);
  double* own = sized<double>(values, model.n_states);
  const int32_t* states = sized<const int32_t>(order, model.n_states);
  without_gil([&] { graph::sweep_in_order(model, own, {states, model.n_states}); });
}

py::array search_forward(const py::tuple& arrays, size_t widest) {
  const Model model = model_of(arrays);
  return to_numpy(without_gil([&] { return graph::search_forward(model, widest); }));
}

py::tuple fields_of(graph::Permuted got, const Model& model) {
  py::object rows = py::none();
  if (model.rows) rows = to_numpy(std::move(got.rows));
  return py::make_tuple(to_numpy(std::move(got.first_pair)), to_numpy(std::move(got.first_entry)),
                        to_numpy(std::move(got.successors)), to_numpy(std::move(got.probabilities)),
                        to_numpy(std::move(got.rewards)), model.discount, rows);
}

py::tuple permute_states(const py::tuple& arrays, const py::array& order) {
  const Model model = model_of(arrays);
  const int32_t* states = sized<const int32_t>(order, model.n_states);
  return fields_of(without_gil([&] { return graph::permute_states(model, states); }), model);
}

py::tuple keep_states(const py::tuple& arrays, const py::array& inside) {
  const Model model = model_of(arrays);
  const bool* mask = sized<const bool>(inside, model.n_states);
  return fields_of(without_gil([&] { return graph::keep_states(model, mask); }), model);
}

}  // namespace

void bind(py::module_& module) {
  module.def("gauss_seidel", gauss_seidel);
  module.def("search_backward", search_backward);
  module.def("search_by_levels", search_by_levels);
  module.def("strong_components", strong_components);
  module.def("solve_components", solve_components);
  module.def("sweep_in_order", sweep_in_order);
  module.def("search_forward", search_forward);
  module.def("permute_states", permute_states);
  module.def("keep_states", keep_states);
}

}  // namespace steepest::bindings::for_graph
