#include "bindings/arrays.hpp"
#include "kernels/coordinate/lasso.hpp"

namespace steepest::bindings::for_coordinate {
namespace {

struct HeldColumns {
  coordinate::Columns columns;
  py::object viewed;  // the array of a dense matrix, or the whole of which this is a part
};

template <class T>
MatrixView<T> shaped(const py::array& array, size_t rows, size_t columns) {
  const auto matrix = matrix_of<T>(array);
  require(matrix.rows == rows && matrix.columns == columns, "an array has the wrong shape");
  return matrix;
}

HeldColumns sparse_columns(const py::array& starts, const py::array& indices,
                           const py::array& values, size_t n_columns) {
  return with_index_type(indices, [&]<class Index>(Index) {
    return with_float_type(values, [&]<class Value>(Value) {
      const linalg::Csr<Index, const Value> csr{span_of<const int64_t>(starts),
                                                span_of<const Index>(indices),
                                                span_of<const Value>(values)};
      return HeldColumns{without_gil([&] { return coordinate::Columns(csr, n_columns); }), {}};
    });
  });
}

HeldColumns dense_columns(const py::array& transposed, const py::array& origins) {
  return with_float_type(transposed, [&]<class Value>(Value) {
    const auto matrix = matrix_of<const Value>(transposed);
    return HeldColumns{{matrix, sized<const double>(origins, matrix.rows)}, transposed};
  });
}

HeldColumns some_columns(const py::object& whole, const py::array& chosen) {
  const auto& columns = whole.cast<const HeldColumns&>().columns;
  const auto indices = indices_below(chosen, columns.n_columns());
  return {{columns, std::vector<size_t>(indices.begin(), indices.end())}, whole};
}

py::array multiply(const HeldColumns& held, const py::array& vectors) {
  const auto& columns = held.columns;
  const size_t n_scores = matrix_of<const double>(vectors).rows;
  const auto coef = shaped<const double>(vectors, n_scores, columns.n_columns());
  const auto result = new_array<double>({n_scores, columns.n_rows()});
  const auto scores = matrix_of<double>(result);
  without_gil([&] {
    for (size_t k = 0; k < n_scores; ++k) columns.multiply(coef.row(k), scores.row(k));
  });
  return result;
}

py::array multiply_transposed(const HeldColumns& held, const py::array& vectors) {
  const auto& columns = held.columns;
  const size_t n_scores = matrix_of<const double>(vectors).rows;
  const auto factors = shaped<const double>(vectors, n_scores, columns.n_rows());
  const auto result = new_array<double>({n_scores, columns.n_columns()});
  const auto sums = matrix_of<double>(result);
  without_gil([&] { columns.multiply_transposed(factors, sums); });
  return result;
}

template <auto Sum>
py::array column_sums(const HeldColumns& held, const py::array& weights) {
  const double* row_weights = sized<const double>(weights, held.columns.n_rows());
  const auto result = new_array<double>({held.columns.n_columns()});
  double* sums = data_of<double>(result, 1);
  without_gil([&] { (held.columns.*Sum)(row_weights, sums); });
  return result;
}

using Quadratic = std::tuple<double, py::array, py::array, std::optional<py::array>>;
using Penalty = std::tuple<double, double, bool>;
using Aim = std::tuple<double, double, size_t>;

void newton_step(const HeldColumns& held, const Quadratic& quadratic, const Penalty& penalty,
                 const py::array& places, const py::array& model, const Aim& aim) {
  const auto& columns = held.columns;
  const auto& probabilities = std::get<3>(quadratic);
  const size_t n_scores = probabilities ? matrix_of<const double>(*probabilities).rows : 1;
  require(n_scores > 0, "there must be a score");
  const size_t width = columns.n_columns() + 1;
  const auto slopes = shaped<const double>(std::get<1>(quadratic), n_scores, width);
  const double* weights = sized<const double>(std::get<2>(quadratic), columns.n_rows());
  const auto shares = probabilities
                          ? shaped<const double>(*probabilities, n_scores, columns.n_rows())
                          : MatrixView<const double>{};
  const auto values = shaped<double>(model, n_scores, width);
  std::vector<coordinate::Place> chosen;
  bool fit_intercept = false;
  for (size_t place : indices_below(places, n_scores * width)) {
    chosen.push_back({place / width, place % width});
    fit_intercept |= place % width == columns.n_columns();
  }
  without_gil([&] {
    coordinate::Hessian hessian(columns, weights, shares, fit_intercept);
    coordinate::newton_step(hessian, std::move(chosen), slopes, values,
                            {get<0>(penalty), get<1>(penalty), get<2>(penalty)}, get<0>(quadratic),
                            {get<0>(aim), get<1>(aim), get<2>(aim)});
  });
}

using Paths = std::tuple<py::array, py::array, py::array, py::array, py::array>;
using Options = std::tuple<bool, bool, double, size_t, uint64_t>;

double squared_error(span<const double> residuals, const double* weights) {
  double total = 0;
  for (size_t i = 0; i < residuals.size(); ++i) total += weights[i] * residuals[i] * residuals[i];
  return total;
}

// Paths side by side have a thread each, and should choose their methods for one.
class OneThread {
 public:
  OneThread() : before_(own_threads()) { set_own_threads(1); }
  OneThread(const OneThread&) = delete;
  ~OneThread() { set_own_threads(before_); }

 private:
  int before_;
};

py::tuple lasso_paths(const HeldColumns& held, const Paths& paths, const Options& options,
                      const std::optional<py::array>& held_out) {
  const auto& columns = held.columns;
  const size_t n_rows = columns.n_rows(), n_columns = columns.n_columns();
  const auto l1 = matrix_of<const double>(get<2>(paths));
  const size_t n_paths = l1.rows, length = l1.columns;
  const auto targets = shaped<const double>(get<0>(paths), n_paths, n_rows);
  const auto weights = shaped<const double>(get<1>(paths), n_paths, n_rows);
  const auto l2 = shaped<const double>(get<3>(paths), n_paths, length);
  const auto starts = shaped<const double>(get<4>(paths), n_paths, n_columns);
  const auto tests =
      held_out ? shaped<const double>(*held_out, n_paths, n_rows) : MatrixView<const double>{};
  const bool fit_intercept = get<0>(options), positive = get<1>(options);
  const coordinate::Limits limits{get<2>(options), get<3>(options), get<4>(options)};

  const size_t width = held_out ? 1 : n_columns + 1;
  const auto results = new_array<double>({n_paths, length, width});
  const auto gaps = new_array<double>({n_paths, length});
  const auto n_iter = new_array<int64_t>({n_paths, length});
  const auto converged = new_array<bool>({n_paths, length});
  double *all_results = data_of<double>(results, 3), *all_gaps = data_of<double>(gaps, 2);
  int64_t* all_n_iter = data_of<int64_t>(n_iter, 2);
  bool* all_converged = data_of<bool>(converged, 2);
  const auto follow = [&](size_t path) {
    coordinate::Lasso lasso(columns, targets.row(path), weights.row(path), fit_intercept,
                            starts.row(path));
    for (size_t at = path * length; at < (path + 1) * length; ++at) {
      const coordinate::Outcome outcome = lasso.solve({l1.data[at], l2.data[at], positive}, limits);
      all_gaps[at] = outcome.gap;
      all_n_iter[at] = static_cast<int64_t>(outcome.n_iter);
      all_converged[at] = outcome.converged;
      if (tests.data != nullptr) {
        all_results[at] = squared_error(lasso.residuals(), tests.row(path));
      } else {
        std::ranges::copy(lasso.coef(), all_results + at * width);
        all_results[at * width + n_columns] = lasso.intercept();
      }
      checkpoint();
    }
  };
  without_gil([&] {
    if (n_paths == 1) return follow(0);
    parallel_for(n_paths, [&](size_t path) {
      const OneThread limit;
      follow(path);
    });
  });
  return py::make_tuple(results, gaps, n_iter, converged);
}

}  // namespace

void bind(py::module_& module) {
  py::class_<HeldColumns>(module, "Columns")
      .def("multiply", multiply)
      .def("multiply_transposed", multiply_transposed)
      .def("squares", column_sums<&coordinate::Columns::squares>)
      .def("absolute_sums", column_sums<&coordinate::Columns::absolute_sums>)
      .def("some_columns", some_columns)
      .def("newton_step", newton_step)
      .def("lasso_paths", lasso_paths);
  module.def("sparse_columns", sparse_columns);
  module.def("dense_columns", dense_columns);
}

}  // namespace steepest::bindings::for_coordinate
