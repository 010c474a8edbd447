#include "bindings/strided.hpp"
#include "kernels/squares/gram.hpp"
#include "kernels/squares/positive.hpp"
#include "kernels/squares/residuals.hpp"

namespace steepest::bindings::for_squares {
namespace {

py::array sparse_gram(const py::array& indptr, const py::array& indices, const py::array& data,
                      size_t n_columns, const py::array& roots, bool of_rows) {
  const auto starts = span_of<const int64_t>(indptr);
  const auto factors = span_of<const double>(roots);
  require(starts.size() == factors.size() + 1, "the roots do not fit the matrix");
  require(std::max(n_columns, factors.size()) <= INT32_MAX, "the matrix is too large");
  const size_t side = of_rows ? factors.size() : n_columns;
  const py::array_t<double> gram({side, side});
  const auto output = matrix_of<double>(gram);
  with_index_type(indices, [&]<class Index>(Index) {
    with_float_type(data, [&]<class Value>(Value) {
      const linalg::Csr<Index, const Value> X{starts, span_of<const Index>(indices),
                                              span_of<const Value>(data)};
      without_gil([&] { squares::sparse_gram(X, n_columns, factors.data(), of_rows, output); });
    });
  });
  return gram;
}

py::array residual_sums(const py::array& X, const py::array& y, const py::array& weights,
                        const py::array& model) {
  const auto rows = strided_of<double>(X);
  const auto targets = matrix_of<const double>(y), coef = matrix_of<const double>(model);
  require(targets.rows == rows.rows && targets.columns > 0, "the targets do not fit the matrix");
  require(coef.rows == rows.columns + 1 && coef.columns == targets.columns,
          "the model does not fit the matrix and the targets");
  const double* factors = sized<const double>(weights, rows.rows);
  const py::array_t<double> sums({coef.rows, coef.columns});
  const auto output = matrix_of<double>(sums);
  without_gil([&] { squares::residual_sums(rows, targets, factors, coef, output); });
  return sums;
}

py::tuple lawson_hanson(const py::array& columns, const py::array& target,
                        const py::array& least_slopes, const py::array& least_distances,
                        size_t max_solves) {
  const auto matrix = matrix_of<const double>(columns);
  const double* right = sized<const double>(target, matrix.columns);
  const double* slopes = sized<const double>(least_slopes, matrix.rows);
  const double* distances = sized<const double>(least_distances, matrix.rows);
  const py::array_t<double> coef(matrix.rows);
  double* output = data_of<double>(coef, 1);
  const auto search = without_gil(
      [&] { return squares::lawson_hanson(matrix, right, slopes, distances, max_solves, output); });
  return py::make_tuple(coef, search.n_solves, search.converged);
}

}  // namespace

void bind(py::module_& module) {
  module.def("sparse_gram", sparse_gram);
  module.def("residual_sums", residual_sums);
  module.def("lawson_hanson", lawson_hanson);
}

}  // namespace steepest::bindings::for_squares
