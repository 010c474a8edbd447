#include "bindings/arrays.hpp"
#include "kernels/boltzmann/steps.hpp"
#include "linalg/matrix.hpp"

namespace steepest::bindings::for_boltzmann {
namespace {

void contrastive_steps(const py::array& weights, const py::array& visible_bias,
                       const py::array& hidden_bias, const py::array& chains, size_t n_hidden,
                       const py::array& X, double rate, size_t n_gibbs_steps, bool persistent,
                       uint64_t key, uint64_t n_steps) {
  with_float_type(weights, [&]<class T>(T) {
    const auto matrix = matrix_of<T>(weights), states = matrix_of<T>(chains);
    const auto rows = matrix_of<const T>(X);
    require(1 <= n_hidden && n_hidden <= matrix.columns &&
                matrix.columns == linalg::padded(n_hidden) && states.columns == matrix.columns,
            "rows of hidden units must be padded");
    require(
        matrix.rows != 0 && rows.columns == matrix.rows && states.rows != 0 && n_gibbs_steps != 0,
        "the data does not fit the machine");
    const boltzmann::Machine<T> machine{matrix, sized<T>(visible_bias, matrix.rows),
                                        sized<T>(hidden_bias, matrix.columns), n_hidden, states};
    without_gil([&] {
      boltzmann::contrastive_steps(machine, rows, {rate, n_gibbs_steps, persistent, key, n_steps});
    });
  });
}

void unit_chances(const py::array& fields, const py::array& bias) {
  with_float_type(fields, [&]<class T>(T) {
    const auto matrix = matrix_of<T>(fields);
    const T* values = sized<const T>(bias, matrix.columns);
    without_gil([&] { boltzmann::unit_chances(matrix, values); });
  });
}

}  // namespace

void bind(py::module_& module) {
  module.def("contrastive_steps", contrastive_steps);
  module.def("unit_chances", unit_chances);
}

}  // namespace steepest::bindings::for_boltzmann
