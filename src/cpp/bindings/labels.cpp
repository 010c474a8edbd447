#include "bindings/arrays.hpp"
#include "kernels/labels/curves.hpp"
#include "kernels/labels/gains.hpp"

namespace steepest::bindings::for_labels {
namespace {

py::array label_gains(const py::array& indptr, const py::array& indices, size_t n_terms,
                      const py::array& label_starts, const py::array& texts,
                      const py::array& weights, const py::array& priors) {
  const labels::TextsByLabel by_label{span_of<const int64_t>(label_starts),
                                      span_of<const int64_t>(texts),
                                      span_of<const double>(weights)};
  const double* smoothing = sized<const double>(priors, by_label.starts.size() - 1);
  const auto gains = new_array<double>({n_terms});
  const auto output = span_of<double>(gains);
  with_index_type(indices, [&]<class Index>(Index) {
    const labels::Presence<Index> presence{span_of<const int64_t>(indptr),
                                           span_of<const Index>(indices)};
    without_gil([&] { labels::label_gains(presence, by_label, smoothing, output); });
  });
  return gains;
}

labels::Evidence evidence_of(const py::array& margins, const py::array& truth,
                             const py::array& counts) {
  const auto found = matrix_of<const double>(margins), wanted = matrix_of<const double>(truth);
  require(found.columns > 0, "the margins have no column");
  require(found.rows == wanted.rows && found.columns == wanted.columns,
          "the truth does not fit the margins");
  return {found, wanted, sized<const double>(counts, found.rows)};
}

py::array logistic_curve_loss(const py::array& margins, const py::array& truth,
                              const py::array& counts, const py::array& shifts,
                              const py::array& slopes) {
  const auto evidence = evidence_of(margins, truth, counts);
  const size_t n_outputs = evidence.margins.columns;
  const double* moves = sized<const double>(shifts, n_outputs);
  const double* factors = sized<const double>(slopes, n_outputs);
  const py::array_t<double> sums(1 + 2 * n_outputs);
  const auto output = span_of<double>(sums);
  without_gil([&] { labels::logistic_curve_loss(evidence, moves, factors, output); });
  return sums;
}

py::array softmax_curve_loss(const py::array& margins, const py::array& truth,
                             const py::array& counts, const py::array& shifts, double slope,
                             double bend) {
  const auto evidence = evidence_of(margins, truth, counts);
  const double* moves = sized<const double>(shifts, evidence.margins.columns);
  const py::array_t<double> sums(3 + evidence.margins.columns);
  const auto output = span_of<double>(sums);
  without_gil([&] { labels::softmax_curve_loss(evidence, moves, slope, bend, output); });
  return sums;
}

}  // namespace

void bind(py::module_& module) {
  module.def("label_gains", label_gains);
  module.def("logistic_curve_loss", logistic_curve_loss);
  module.def("softmax_curve_loss", softmax_curve_loss);
}

}  // namespace steepest::bindings::for_labels
