#include "bindings/arrays.hpp"
#include "kernels/dual/epoch.hpp"

namespace steepest::bindings::for_dual {
namespace {

double dual_epoch(const sparse::PackedMatrix& matrix, bool logistic, const py::array& targets,
                  const py::array& costs, const py::array& curvatures, double intercept_step,
                  const py::array& duals, const py::array& margins, const py::array& weights,
                  const py::array& rows, size_t n_rounds, size_t n_parts) {
  const size_t n_rows = matrix.n_rows();
  const dual::Problem problem{logistic,
                              sized<const double>(targets, n_rows),
                              sized<const double>(costs, n_rows),
                              sized<const double>(curvatures, n_rows),
                              intercept_step,
                              sized<double>(duals, n_rows),
                              sized<double>(margins, n_rows)};
  const span model(sized<double>(weights, matrix.n_columns() + 1), matrix.n_columns() + 1);
  const auto order = indices_below(rows, n_rows);
  require(1 <= n_parts && n_parts <= kMaxThreads && 1 <= n_rounds && n_rounds <= order.size() + 1,
          "too few or too many parts or rounds");
  return without_gil(
      [&] { return dual::run_epoch(matrix, problem, order, n_rounds, n_parts, model); });
}

}  // namespace

void bind(py::module_& module) { module.def("dual_epoch", dual_epoch); }

}  // namespace steepest::bindings::for_dual
