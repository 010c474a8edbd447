#include "bindings/model.hpp"
#include "kernels/bellman/backup.hpp"
#include "kernels/bellman/gather.hpp"
#include "kernels/bellman/pairs.hpp"
#include "kernels/bellman/share.hpp"
#include "kernels/bellman/walk.hpp"

namespace steepest::bindings::for_bellman {
namespace {

using bellman::Model;

using Optional = std::optional<py::array>;

bellman::Integers integers_of(const Optional& array, size_t size) {
  if (!array) return {};
  if (holds<int32_t>(*array)) return {sized<const int32_t>(*array, size), false};
  return {sized<const int64_t>(*array, size), true};
}

py::object or_none(std::optional<Array<int32_t>>&& array) {
  return array ? py::object(to_numpy(std::move(*array))) : py::none();
}

// Each is a tuple of CSR arrays, or of one dense matrix.
bellman::Sources sources_of(const std::vector<py::tuple>& matrices, size_t n_columns) {
  using enum bellman::Sources::Layout;
  require(!matrices.empty() && !matrices[0].empty() && n_columns > 0, "there is no matrix");
  const py::array lead = array_at(matrices[0], 0);
  const size_t n_arrays = matrices[0].size();
  const auto layout = n_arrays == 1                              ? dense
                      : holds<int32_t>(array_at(matrices[0], 1)) ? narrow
                                                                 : wide;
  require(lead.size() > 0, "a matrix is empty");
  const size_t height = layout == dense ? lead.shape(0) : lead.size() - 1;
  const bool is_single = holds<float>(array_at(matrices[0], n_arrays - 1));
  bellman::Sources sources{{}, height, n_columns, layout, is_single};
  for (const py::tuple& matrix : matrices) {
    const py::array data = array_at(matrix, n_arrays - 1);
    const int n_axes = layout == dense ? 2 : 1;
    bellman::Source source{{}, nullptr, nullptr, size_t(data.size())};
    source.data = is_single ? static_cast<const void*>(data_of<const float>(data, n_axes))
                            : data_of<const double>(data, n_axes);
    if (layout == dense) {
      require(source.size == height * n_columns, "a matrix has the wrong shape");
    } else {
      const auto indices = integers_of(array_at(matrix, 1), source.size);
      require(indices.wide == (layout == wide), "the matrices differ in type");
      source.indptr = integers_of(array_at(matrix, 0), height + 1);
      source.indices = indices.data;
    }
    sources.matrices.push_back(source);
  }
  return sources;
}

size_t count_rows(const bellman::Sources& sources, const Optional& rows) {
  return rows ? rows->size() : sources.height * sources.matrices.size();
}

py::object sort_pairs(const py::array& states, const py::array& actions, size_t n_states) {
  const size_t n_pairs = states.size();
  require(n_pairs > 0 && std::max(n_pairs, n_states) < INT32_MAX, "too few pairs, or too many");
  const auto state = integers_of(states, n_pairs), action = integers_of(actions, n_pairs);
  auto got = without_gil([&] { return bellman::sort_pairs(state, action, n_pairs, n_states); });
  if (!got) return py::none();
  return py::make_tuple(to_numpy(std::move(got->first_pair)), to_numpy(std::move(got->actions)),
                        got->order.empty() ? py::none() : or_none(std::move(got->order)),
                        got->n_actions, got->repeated);
}

py::tuple keep_pairs(const py::array& offsets, const Optional& actions, const py::array& rewards,
                     const Optional& rows, const Optional& allowed, const py::array& terminal,
                     size_t n_rows, double sign) {
  const auto first_pair = span_of<const int64_t>(offsets);
  require(!first_pair.empty(), "a model needs a state");
  const size_t n_pairs = first_pair.back();
  const bellman::Offered offered{first_pair,
                                 actions ? sized<const int32_t>(*actions, n_pairs) : nullptr,
                                 sized<const double>(rewards, n_pairs),
                                 integers_of(rows, n_pairs),
                                 allowed ? sized<const bool>(*allowed, n_pairs) : nullptr,
                                 sized<const bool>(terminal, first_pair.size() - 1),
                                 n_rows,
                                 sign};
  auto kept = without_gil([&] { return bellman::keep_pairs(offered); });
  return py::make_tuple(to_numpy(std::move(kept.first_pair)),
                        kept.actions ? or_none(std::move(kept.actions)) : py::object(*actions),
                        to_numpy(std::move(kept.rewards)), or_none(std::move(kept.rows)),
                        to_numpy(std::move(kept.used)), kept.is_sound);
}

py::object share_rows(const std::vector<py::tuple>& matrices, const Optional& rows,
                      size_t n_columns) {
  const auto sources = sources_of(matrices, n_columns);
  const size_t n_rows = count_rows(sources, rows);
  const auto wanted = integers_of(rows, n_rows);
  auto got = without_gil([&] { return bellman::share_rows(sources, wanted, n_rows); });
  if (!got) return py::none();
  return py::make_tuple(to_numpy(std::move(got->distinct)), to_numpy(std::move(got->kinds)));
}

py::tuple gather_rows(const std::vector<py::tuple>& matrices, const Optional& rows,
                      size_t n_columns, double tolerance) {
  const auto sources = sources_of(matrices, n_columns);
  const size_t n_rows = count_rows(sources, rows);
  const auto wanted = integers_of(rows, n_rows);
  auto got = without_gil([&] { return bellman::gather_rows(sources, wanted, n_rows, tolerance); });
  return py::make_tuple(to_numpy(std::move(got.first_entry)), to_numpy(std::move(got.successors)),
                        to_numpy(std::move(got.probabilities)), got.longest, got.sums.least,
                        got.sums.most, got.sums.faulty, got.sums.faulty_sum);
}

py::array action_values(const py::tuple& arrays, const py::array& values) {
  const Model model = model_of(arrays);
  const double* old = sized<const double>(values, model.n_states);
  Array<double> q(model.n_pairs);
  without_gil([&] { bellman::action_values(model, old, q.data()); });
  return to_numpy(std::move(q));
}

py::array shaped_rewards(const py::tuple& arrays, const py::array& rates, const py::array& inside,
                         double weight) {
  const Model model = model_of(arrays);
  const double* own = sized<const double>(rates, model.n_states);
  const bool* mask = sized<const bool>(inside, model.n_states);
  Array<double> rewards(model.n_pairs);
  without_gil([&] { bellman::shaped_rewards(model, own, mask, weight, rewards.data()); });
  return to_numpy(std::move(rewards));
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
  module.def("sort_pairs", sort_pairs);
  module.def("keep_pairs", keep_pairs);
  module.def("share_rows", share_rows);
  module.def("gather_rows", gather_rows);
  module.def("action_values", action_values);
  module.def("shaped_rewards", shaped_rewards);
  py::class_<bellman::Tiling>(module, "Tiling");
  module.def("arrange", arrange, py::keep_alive<0, 1>());
  module.def("backup", backup);
  module.def("walk", walk);
}

}  // namespace steepest::bindings::for_bellman
