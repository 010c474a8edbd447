#include "linalg/gram.hpp"

#include <optional>

#include "bindings/strided.hpp"

namespace steepest::bindings::for_gram {
namespace {

using Optional = std::optional<py::array>;

template <class T, class Real>
py::array gram_in(const py::array& X, const py::array& shift, const Optional& roots,
                  const Optional& extra) {
  linalg::ShiftedRows<T, Real> B{.X = strided_of<T>(X), .shift = nullptr};
  if (extra) B.extra = strided_of<double>(*extra);
  require(!extra || B.extra.rows == B.X.rows, "the extra columns do not fit the matrix");
  B.shift = sized<const Real>(shift, B.width() - 1);
  if (roots) B.roots = sized<const double>(*roots, B.X.rows);
  const py::array_t<double> gram({B.width(), B.width()});
  double* output = data_of<double>(gram, 2);
  without_gil([&] { linalg::shifted_gram(B, output); });
  return gram;
}

py::array shifted_gram(const py::array& X, const py::array& shift, const Optional& roots,
                       const Optional& extra) {
  if (holds<float>(shift)) return gram_in<float, float>(X, shift, roots, extra);
  return with_float_type(X, [&]<class T>(T) { return gram_in<T, double>(X, shift, roots, extra); });
}

}  // namespace

void bind(py::module_& module) { module.def("shifted_gram", shifted_gram); }

}  // namespace steepest::bindings::for_gram
