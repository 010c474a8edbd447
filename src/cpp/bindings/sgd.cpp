// The arguments are the named tuples of _backends/sgd/__init__.py, which keep their arrays alive.
#include <limits>

#include "bindings/arrays.hpp"
#include "kernels/sgd/descent.hpp"
#include "kernels/sgd/epoch.hpp"
#include "kernels/sgd/padded.hpp"
#include "kernels/sgd/small.hpp"

namespace steepest::bindings::for_sgd {
namespace {

py::array array_in(const py::tuple& fields, const char* name) {
  const py::object field = fields.attr(name);
  if (!py::isinstance<py::array>(field)) throw py::type_error(std::string(name) + " is no array");
  return field;
}

sgd::Loss loss_of(const py::tuple& loss) {
  const int number = loss.attr("kind").cast<int>();
  require(0 <= number && number <= static_cast<int>(sgd::Kind::mistake), "the loss is unknown");
  const auto kind = static_cast<sgd::Kind>(number);
  const auto function = [&](const char* name) -> sgd::Loss::Function {
    if (kind != sgd::Kind::custom) return nullptr;
    return reinterpret_cast<sgd::Loss::Function>(loss.attr(name).attr("address").cast<uintptr_t>());
  };
  return {kind, loss.attr("epsilon").cast<double>(), function("value"), function("derivative")};
}

sgd::Epoch epoch_of(const py::tuple& loss, const py::tuple& task, const py::tuple& steps,
                    size_t n_rows, size_t n_columns) {
  const auto order = indices_below(array_in(steps, "order"), n_rows);
  const int passive = steps.attr("passive").cast<int>();
  return {
      .loss = loss_of(loss),
      .targets = sized<const double>(array_in(task, "targets"), n_rows),
      .row_weights = sized<const double>(array_in(task, "row_weights"), n_rows),
      .one_against_rest = array_in(task, "classes").size() != 0,
      .order = order.data(),
      .rates = nullptr,
      .n_steps = order.size(),
      .l2 = steps.attr("l2").cast<double>(),
      .l1 = steps.attr("l1").cast<double>(),
      .fit_intercept = steps.attr("fit_intercept").cast<bool>(),
      .first_summed = steps.attr("first_summed").cast<size_t>(),
      .n_tail = steps.attr("n_tail").cast<size_t>(),
      .passive = passive,
      .row_squares = sized<const double>(array_in(steps, "row_squares"), passive ? n_rows : 0),
      .n_columns = n_columns,
  };
}

// The models whose factor is not zero.
std::vector<sgd::Model> models_of(const sgd::Epoch& epoch, const py::tuple& task,
                                  const py::tuple& models, span<const double> factors) {
  const size_t width = epoch.n_columns + 1, n_classes = epoch.one_against_rest ? factors.size() : 0;
  const auto block = [&](const char* name, bool optional) {
    const auto found = matrix_of<double>(array_in(models, name));
    require(found.rows == factors.size() &&
                (found.columns == width || (optional && found.columns == 0)),
            "the models do not fit the matrix");
    return [=](size_t m) { return found.columns == 0 ? nullptr : found.data + m * width; };
  };
  const auto weights = block("weights", false), sums = block("sums", true),
             shrinkage = block("shrinkage", true);
  const double* classes = sized<const double>(array_in(task, "classes"), n_classes);
  const double* class_weights = sized<const double>(array_in(task, "class_weights"), n_classes);
  std::vector<sgd::Model> active;
  for (size_t m = 0; m < factors.size(); ++m) {
    if (factors[m] == 0) continue;
    active.push_back({weights(m), sums(m), shrinkage(m), n_classes ? classes[m] : 0,
                      n_classes ? class_weights[m] : 1, factors[m]});
  }
  return active;
}

template <class Call>
auto with_csr(const py::tuple& matrix, const Call& call) {
  const py::array data = array_in(matrix, "data");
  return with_float_type(data, [&]<class Value>(Value) {
    const linalg::Csr<int32_t, const Value> csr{span_of<const int64_t>(array_in(matrix, "indptr")),
                                                span_of<const int32_t>(array_in(matrix, "indices")),
                                                span_of<const Value>(data)};
    require(!csr.starts.empty(), "offsets must not be empty");
    return call(csr, csr.starts.size() - 1, matrix.attr("n_columns").cast<size_t>());
  });
}

// A matrix of any form, as its shape and a function that runs an epoch on it.
struct Rows {
  std::function<void(const sgd::Epoch&, span<sgd::Model>)> run_epoch;
  size_t n_rows;
  size_t n_columns;
};

Rows rows_of(const py::object& matrix) {
  const auto of_view = [](const auto& view, size_t n_rows, size_t n_columns) {
    const auto run = [view](auto& epoch, auto models) { sgd::run_epoch(view, epoch, models); };
    return Rows{run, n_rows, n_columns};
  };
  const auto of_owner = [](const auto& owner) {
    const auto run = [&owner](auto& epoch, auto models) { sgd::run_epoch(owner, epoch, models); };
    return Rows{run, owner.n_rows(), owner.n_columns()};
  };
  if (py::isinstance<py::array>(matrix)) {
    return with_float_type(matrix, [&]<class Value>(Value) {
      const auto block = matrix_of<const Value>(matrix);
      return of_view(block, block.rows, block.columns);
    });
  }
  if (py::isinstance<py::tuple>(matrix)) {
    return with_csr(matrix, [&](const auto& csr, size_t n_rows, size_t n_columns) {
      linalg::check(csr);
      sgd::check_columns(csr.columns, n_columns);
      return of_view(csr, n_rows, n_columns);
    });
  }
  if (py::isinstance<sgd::PaddedRows>(matrix)) {
    return of_owner(matrix.cast<const sgd::PaddedRows&>());
  }
  return of_owner(matrix.cast<const sparse::PackedMatrix&>());
}

sgd::SmallRows small_rows_of(const py::array& matrix) {
  return with_float_type(
      matrix, [&]<class Value>(Value) { return sgd::SmallRows(matrix_of<const Value>(matrix)); });
}

sgd::PaddedRows pad_rows(const py::tuple& matrix, const py::array& order) {
  return with_csr(matrix, [&](const auto& csr, size_t n_rows, size_t n_columns) {
    const auto listed = indices_below(order, n_rows);
    return without_gil([&] { return sgd::PaddedRows(csr, n_columns, listed); });
  });
}

py::array sgd_epoch(const py::object& matrix, const py::tuple& loss, const py::tuple& task,
                    const py::tuple& steps, const py::tuple& models,
                    const py::array& rate_factors) {
  const auto factors = span_of<const double>(rate_factors);
  const Rows rows = rows_of(matrix);
  sgd::Epoch epoch = epoch_of(loss, task, steps, rows.n_rows, rows.n_columns);
  epoch.rates = sized<const double>(array_in(steps, "rates"), epoch.n_steps);
  auto done = models_of(epoch, task, models, factors);
  without_gil([&] { rows.run_epoch(epoch, done); });
  const py::array_t<double> result({factors.size(), size_t{4}});
  double* outcome = data_of<double>(result, 2);
  std::fill_n(outcome, result.size(), 0.0);
  for (size_t m = 0, next = 0; m < factors.size() && next < done.size(); ++m, outcome += 4) {
    if (factors[m] == 0) continue;
    const sgd::Model& model = done[next++];
    outcome[0] = model.stopped ? std::numeric_limits<double>::quiet_NaN() : model.total_loss;
    outcome[1] = model.tail_sum;
    outcome[2] = model.last_score;
    outcome[3] = model.last_target;
  }
  return result;
}

sgd::Course course_of(const py::tuple& course, size_t n_rows, size_t n_models) {
  sgd::Course found{
      .key = course.attr("key").cast<uint64_t>(),
      .n_taken = course.attr("n_taken").cast<size_t>(),
      .run_length = course.attr("run_length").cast<size_t>(),
      .average = course.attr("average").cast<size_t>(),
      .n_summed = sized<int64_t>(array_in(course, "n_summed"), n_models),
      .max_iter = course.attr("max_iter").cast<size_t>(),
      .tol = course.attr("tol").cast<std::optional<double>>(),
      .patience = course.attr("patience").cast<size_t>(),
      .total_weights = sized<const double>(array_in(course, "total_weights"), n_models),
      .held_out = {},
      .report = {},
  };
  if (const py::object held_out = course.attr("held_out"); !held_out.is_none()) {
    found.held_out = {loss_of(held_out.attr("loss")),
                      sized<const double>(array_in(held_out, "row_weights"), n_rows),
                      indices_below(array_in(held_out, "rows"), n_rows),
                      sized<const double>(array_in(held_out, "divisors"), n_models)};
  }
  if (const py::object report = course.attr("report"); !report.is_none()) {
    found.report = [function = py::handle(report)](double loss) {
      const Held held;
      call_python(function, py::make_tuple(loss));
    };
  }
  return found;
}

sgd::Rates rates_of(const py::tuple& rates, const sgd::Work&) {
  return {static_cast<sgd::Decay>(rates.attr("decay").cast<int>()),
          rates.attr("eta0").cast<double>(), rates.attr("power_t").cast<double>(),
          rates.attr("alpha").cast<double>()};
}

sgd::Rescaling rescaling_of(const py::tuple& plan, const sgd::Work& work) {
  const py::array negligible = array_in(plan, "negligible");
  const size_t n_judged = negligible.size() ? work.models.size() : 0;
  return {
      .scales = sized<const double>(array_in(plan, "scales"), work.rule.n_columns),
      .bounds = sized<const double>(array_in(plan, "bounds"), work.rule.n_steps),
      .corrections = sized<const double>(array_in(plan, "corrections"), work.rule.n_steps),
      .n_stretches = plan.attr("n_stretches").cast<size_t>(),
      .first_rate = plan.attr("first_rate").cast<double>(),
      .last_rate = plan.attr("last_rate").cast<double>(),
      .negligible = n_judged ? sized<const double>(negligible, n_judged) : nullptr,
      .near_zero = sized<const double>(array_in(plan, "near_zero"), n_judged),
  };
}

template <auto plan_of>
py::tuple descend(const py::object& matrix, const py::tuple& loss, const py::tuple& task,
                  const py::tuple& rule, const py::tuple& models, const py::tuple& course,
                  const py::tuple& plan) {
  const Rows rows = rows_of(matrix);
  const sgd::Epoch epoch = epoch_of(loss, task, rule, rows.n_rows, rows.n_columns);
  require(epoch.n_steps != 0, "a descent needs a row");
  const std::vector<double> ones(py::len(models.attr("weights")), 1.0);
  const auto all = models_of(epoch, task, models, ones);
  sgd::Work work{rows.run_epoch, epoch, all};
  if (py::isinstance<py::array>(matrix) && sgd::SmallRows::suits(rows.n_rows, rows.n_columns) &&
      !all.empty() && sgd::are_plain(epoch, all[0])) {
    work.run_epoch = [copy = small_rows_of(matrix)](auto& next, auto active) {
      sgd::run_epoch(copy, next, active);
    };
  }
  const sgd::Course own_course = course_of(course, rows.n_rows, all.size());
  const auto own_plan = plan_of(plan, work);
  const sgd::Record record = without_gil([&] { return sgd::descend(work, own_course, own_plan); });
  py::object failure = py::none();
  if (record.failure) failure = py::make_tuple(record.failure->score, record.failure->target);
  return py::make_tuple(record.loss_curve, record.intercept_sums, record.converged, failure);
}

}  // namespace

void bind(py::module_& module) {
  py::class_<sgd::PaddedRows>(module, "PaddedRows")
      .def_property_readonly("n_columns", &sgd::PaddedRows::n_columns);
  module.def("pad_rows", pad_rows);
  module.def("sgd_epoch", sgd_epoch);
  module.def("sgd_descend", descend<rates_of>);
  module.def("sgd_descend_rescaled", descend<rescaling_of>);
}

}  // namespace steepest::bindings::for_sgd
