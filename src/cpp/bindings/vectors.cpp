#include "bindings/arrays.hpp"
#include "kernels/vectors/arithmetic.hpp"

namespace steepest::bindings::for_vectors {
namespace {

using vectors::Shape;

// A matrix's rows and columns, or a vector as one row, as in NumPy's broadcasting.
size_t side(const py::array& array, py::ssize_t from_last) {
  return array.ndim() > from_last ? array.shape(array.ndim() - 1 - from_last) : 1;
}

ptrdiff_t step(const py::array& array, py::ssize_t from_last, size_t length) {
  if (side(array, from_last) == 1) return 0;
  require(side(array, from_last) == length, "the shapes do not fit each other");
  const ptrdiff_t bytes = array.strides(array.ndim() - 1 - from_last), size = sizeof(double);
  require(bytes % size == 0, "an array is not aligned");
  return bytes / size;
}

vectors::Operand operand(const py::array& array, Shape shape) {
  if (!holds<double>(array) || array.ndim() > 2 ||
      reinterpret_cast<uintptr_t>(array.data()) % alignof(double) != 0) {
    throw py::type_error("expected an aligned array of float64 with at most 2 dimensions");
  }
  return {static_cast<const double*>(array.data()), step(array, 1, shape.rows),
          step(array, 0, shape.columns)};
}

Shape shape_of(const py::array& array) { return {side(array, 1), side(array, 0)}; }

vectors::Grid<double> output(py::array array) {
  const vectors::Operand grid = operand(array, shape_of(array));
  return {static_cast<double*>(array.mutable_data()), grid.row_step, grid.column_step};
}

void multiply(const py::array& a, const py::array& b, const py::array& out) {
  const Shape shape = shape_of(out);
  const auto x = operand(a, shape), y = operand(b, shape);
  const auto result = output(out);
  without_gil([&] { vectors::multiply(shape, x, y, result); });
}

void combine(const py::array& a, const py::array& b, const py::array& c, const py::array& d,
             const py::array& out) {
  const Shape shape = shape_of(out);
  const auto w = operand(a, shape), x = operand(b, shape);
  const auto y = operand(c, shape), z = operand(d, shape);
  const auto result = output(out);
  without_gil([&] { vectors::combine(shape, w, x, y, z, result); });
}

py::array column_dots(const py::array& a, const py::array& b) {
  const Shape shape = shape_of(a);
  const auto x = operand(a, shape), y = operand(b, shape);
  const py::array_t<double> result(shape.columns);
  double* sums = data_of<double>(result, 1);
  without_gil([&] { vectors::column_dots(shape, x, y, sums); });
  return result;
}

double absolute_sum(const py::array& array) {
  const auto values = span_of<const double>(array);
  return without_gil([&] { return vectors::absolute_sum(values); });
}

py::tuple log_loss_terms(const py::array& scores, const py::array& targets) {
  const auto own = span_of<const double>(scores);
  const double* signs = sized<const double>(targets, own.size());
  const auto losses = new_array<double>({own.size()}), slopes = new_array<double>({own.size()});
  double *values = data_of<double>(losses, 1), *derivatives = data_of<double>(slopes, 1);
  without_gil([&] { vectors::log_loss_terms(own, signs, values, derivatives); });
  return py::make_tuple(losses, slopes);
}

py::array log_loss_gaps(const py::array& scores, const py::array& duals, const py::array& targets) {
  const auto own = span_of<const double>(scores);
  const double* slopes = sized<const double>(duals, own.size());
  const double* signs = sized<const double>(targets, own.size());
  const auto result = new_array<double>({own.size()});
  double* gaps = data_of<double>(result, 1);
  without_gil([&] { vectors::log_loss_gaps(own, slopes, signs, gaps); });
  return result;
}

bool all_finite(const py::array& array) {
  return with_float_type(array, [&]<class T>(T) {
    const auto values = span_of<const T>(array);
    return without_gil([&] { return vectors::all_finite(values); });
  });
}

}  // namespace

void bind(py::module_& module) {
  module.def("multiply_entries", multiply);
  module.def("combine_entries", combine);
  module.def("column_dots", column_dots);
  module.def("absolute_sum", absolute_sum);
  module.def("log_loss_terms", log_loss_terms);
  module.def("log_loss_gaps", log_loss_gaps);
  module.def("all_finite", all_finite);
}

}  // namespace steepest::bindings::for_vectors
