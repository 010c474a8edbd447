#include "bindings/arrays.hpp"
#include "kernels/dual/descent.hpp"

namespace steepest::bindings::for_dual {
namespace {

using sparse::PackedMatrix;

// The fields of a named tuple. It owns the arrays, and outlives the call.
template <class T>
T field(const py::tuple& owner, const char* name) {
  const py::object value = owner.attr(name);
  if constexpr (std::is_same_v<T, py::array>) {
    if (!py::isinstance<py::array>(value)) throw py::type_error("expected an array");
  }
  return value.cast<T>();
}

dual::Problem problem_of(const py::tuple& problem, size_t n_rows) {
  const auto array = [&](const char* name) { return field<py::array>(problem, name); };
  const auto number = [&](const char* name) { return field<double>(problem, name); };
  const auto loss = field<size_t>(problem, "loss");
  require(loss <= static_cast<size_t>(dual::Loss::squared_hinge), "the loss is unknown");
  const auto starts = span_of<const int64_t>(array("positive_starts"));
  const auto rows = indices_below(array("positive_rows"), n_rows);
  linalg::check_starts(starts, rows.size());
  const double* costs = sized<const double>(array("costs"), n_rows);
  return {static_cast<dual::Loss>(loss),
          sized<const double>(array("targets"), n_rows),
          starts,
          rows.data(),
          sized<const double>(array("factors"), starts.size() - 1),
          costs,
          sized<const double>(array("curvatures"), n_rows),
          number("intercept_step"),
          number("intercept_penalty"),
          {number("lower"), number("upper")}};
}

dual::Schedule schedule_of(const py::tuple& fields) {
  const dual::Schedule schedule{
      field<uint64_t>(fields, "key"),   field<size_t>(fields, "max_epochs"),
      field<size_t>(fields, "n_parts"), field<size_t>(fields, "share_rows"),
      field<double>(fields, "goal"),    field<bool>(fields, "single"),
      field<bool>(fields, "exact"),     field<size_t>(fields, "batch_rows"),
      field<size_t>(fields, "n_hot")};
  require(1 <= schedule.n_parts && schedule.n_parts <= kMaxThreads, "too few or too many parts");
  return schedule;
}

dual::State state_of(const py::tuple& state, const PackedMatrix& matrix, size_t n_scores) {
  double* duals = nullptr;
  if (!state.attr("duals").is_none()) {
    const auto block = matrix_of<double>(field<py::array>(state, "duals"));
    require(block.rows == matrix.n_rows() && block.columns == n_scores, "the duals do not fit");
    duals = block.data;
  }
  // The sums are in either order.
  auto sums = field<py::array>(state, "sums");
  const bool by_score = sums.flags() & py::array::c_style;
  if (!by_score) sums = sums.attr("T").cast<py::array>();
  const auto n_columns = static_cast<ptrdiff_t>(matrix.n_columns());
  void* data = with_float_type(sums, [&]<class T>(T) -> void* {
    const auto block = matrix_of<T>(sums);
    require((by_score ? block.rows : block.columns) == n_scores &&
                (by_score ? block.columns : block.rows) == matrix.n_columns(),
            "the sums do not fit");
    return block.data;
  });
  return {duals,
          data,
          holds<float>(sums),
          by_score ? n_columns : 1,
          by_score ? 1 : static_cast<ptrdiff_t>(n_scores),
          sized<double>(field<py::array>(state, "intercepts"), n_scores)};
}

py::tuple dual_solve(const PackedMatrix& matrix, const py::tuple& problem_fields,
                     const py::tuple& schedule_fields, const py::tuple& state_fields) {
  const auto problem = problem_of(problem_fields, matrix.n_rows());
  const auto schedule = schedule_of(schedule_fields);
  const size_t n_scores = problem.n_scores();
  const auto state = state_of(state_fields, matrix, n_scores);
  require(
      std::any_of(problem.costs, problem.costs + matrix.n_rows(), [](double c) { return c > 0; }),
      "some row must have a cost");
  require(schedule.batch_rows == 0 || problem.dead_zone.is_empty(), "batches take no dead zone");
  const py::array_t<double> gaps(n_scores), objectives(n_scores);
  const py::array_t<int64_t> n_epochs(n_scores);
  const dual::Outcome outcome{data_of<double>(gaps, 1), data_of<double>(objectives, 1),
                              data_of<int64_t>(n_epochs, 1)};
  without_gil([&] { dual::solve(matrix, problem, schedule, state, outcome); });
  return py::make_tuple(gaps, objectives, n_epochs);
}

}  // namespace

void bind(py::module_& module) { module.def("dual_solve", dual_solve); }

}  // namespace steepest::bindings::for_dual
