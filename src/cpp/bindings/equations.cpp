#include "bindings/arrays.hpp"
#include "kernels/equations/bicgstab.hpp"

namespace steepest::bindings::for_equations {
namespace {

using equations::Chain;
using equations::Factors;

// The indices are trusted: they come from a model, and no user holds them.
Chain chain_of(const py::tuple& chain) {
  const auto array_at = [&](size_t place) {
    require(py::isinstance<py::array>(chain[place]), "expected an array");
    return py::reinterpret_borrow<py::array>(chain[place]);
  };
  const auto first_entry = span_of<const int64_t>(array_at(0));
  require(first_entry.size() > 1, "a chain needs a state");
  return {first_entry.size() - 1, first_entry.data(),
          sized<const int32_t>(array_at(1), first_entry.back()),
          sized<const double>(array_at(2), first_entry.back()), chain[3].cast<double>()};
}

py::tuple factor_chain(const py::tuple& arrays, double threshold, double relaxation,
                       size_t max_work, size_t max_entries) {
  const Chain chain = chain_of(arrays);
  const equations::Limits limits{max_work, max_entries};
  auto factors =
      without_gil([&] { return std::make_unique<Factors>(chain, threshold, relaxation, limits); });
  const size_t work = factors->work(), n_entries = factors->n_entries();
  if (!factors->is_complete()) return py::make_tuple(py::none(), 0, work);
  return py::make_tuple(std::move(factors), n_entries, work);
}

py::tuple bicgstab(const py::tuple& arrays, const Factors* factors, const py::array& right,
                   const py::array& start, double goal, size_t max_products) {
  const Chain chain = chain_of(arrays);
  require(!factors || factors->scales.size() == chain.n_states, "the factors have the wrong size");
  const double* constants = sized<const double>(right, chain.n_states);
  const double* first = sized<const double>(start, chain.n_states);
  Array<double> solution(chain.n_states);
  const auto progress = without_gil([&] {
    return equations::bicgstab(chain, factors, constants, first, goal, max_products,
                               solution.data());
  });
  return py::make_tuple(to_numpy(std::move(solution)), progress.first_residual, progress.residual,
                        progress.n_products);
}

}  // namespace

void bind(py::module_& module) {
  py::class_<Factors>(module, "ChainFactors");
  module.def("factor_chain", factor_chain);
  module.def("bicgstab", bicgstab);
}

}  // namespace steepest::bindings::for_equations
