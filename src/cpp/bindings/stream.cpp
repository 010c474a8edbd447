#include "bindings/arrays.hpp"
#include "kernels/stream/steps.hpp"
#include "kernels/stream/utf8.hpp"

namespace steepest::bindings::for_stream {
namespace {

using namespace stream;

// A field of a named tuple, which owns the array and outlives the call.
py::array array_in(const py::tuple& owner, const char* name) {
  const py::object value = owner.attr(name);
  if (!py::isinstance<py::array>(value)) throw py::type_error("expected an array");
  return value;
}

Encoded encoded_of(const py::array& utf8, const py::array& starts) {
  const Encoded encoded{span_of<const uint8_t>(utf8), span_of<const int64_t>(starts)};
  linalg::check_starts(encoded.starts, encoded.bytes.size());
  return encoded;
}

py::tuple encode_strings(const py::tuple& strings) {
  std::vector<text::String> views;
  views.reserve(strings.size());
  for (const py::handle string : strings) {
    PyObject* object = string.ptr();
    if (!PyUnicode_Check(object)) throw py::type_error("expected strings");
    const size_t length = PyUnicode_GetLength(object);
    require(length <= UINT32_MAX, "a string is too long");
    views.push_back({PyUnicode_DATA(object), static_cast<uint32_t>(length),
                     static_cast<uint8_t>(PyUnicode_KIND(object)),
                     PyUnicode_IS_ASCII(object) != 0});
  }
  auto encoded = without_gil([&] { return encode(views); });
  return py::make_tuple(to_numpy(std::move(encoded.values)), to_numpy(std::move(encoded.starts)));
}

// Only this thread may make strings. No one else sees them yet, so other threads may fill them.
py::list decode_strings(const py::array& utf8, const py::array& starts) {
  const Encoded encoded = encoded_of(utf8, starts);
  const Array<Shape> shapes = without_gil([&] { return shapes_of(encoded); });
  std::vector<py::object> strings;
  strings.reserve(shapes.size());
  Array<void*> places(shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    PyObject* string = PyUnicode_New(shapes[i].length, shapes[i].bound);
    if (string == nullptr) throw py::error_already_set();
    strings.push_back(py::reinterpret_steal<py::object>(string));
    places[i] = PyUnicode_DATA(string);
  }
  without_gil([&] { decode(encoded, shapes, places); });
  py::list listed(strings.size());
  for (size_t i = 0; i < strings.size(); ++i) {
    PyList_SET_ITEM(listed.ptr(), i, strings[i].release().ptr());
  }
  return listed;
}

py::array find_signs_in(const py::array& utf8, const py::array& starts, const py::array& signs) {
  const Encoded encoded = encoded_of(utf8, starts);
  const auto wanted = span_of<const uint8_t>(signs);
  return to_numpy(without_gil([&] { return find_signs(encoded, wanted); }));
}

Presence presence_of(const py::array& indptr, const py::array& columns) {
  const Presence presence{span_of<const int64_t>(indptr), span_of<const int32_t>(columns)};
  linalg::check_starts(presence.starts, presence.columns.size());
  return presence;
}

Banding banding_of(const py::tuple& fields, size_t n_columns) {
  const Banding banding{span_of<const int64_t>(array_in(fields, "bounds")),
                        fields.attr("round_rows").cast<size_t>()};
  linalg::check_starts(banding.bounds, n_columns);
  require(n_columns <= INT32_MAX && banding.n_bands() > 0, "the bands do not fit the columns");
  require(0 < banding.round_rows && banding.round_rows <= INT32_MAX, "bad size of a round");
  return banding;
}

Model model_of(const py::tuple& fields) {
  const auto intercepts = span_of<double>(array_in(fields, "intercepts"));
  const auto squares = span_of<const float>(array_in(fields, "squares"));
  const py::array sums = array_in(fields, "sums");
  const Model model{data_of<float>(sums, 3), intercepts.data(), squares.data(), squares.size(),
                    intercepts.size()};
  require(model.n_outputs > 0 && model.n_columns <= INT32_MAX &&
              size_t(sums.size()) == model.n_panels() * model.n_columns * model.width(),
          "the sums do not fit");
  return model;
}

RowLists lists_of(const py::array& starts, const py::array& rows, size_t n_outputs) {
  const auto listed = span_of<const int64_t>(rows);
  const RowLists lists{{sized<const int64_t>(starts, n_outputs + 1), n_outputs + 1}, listed.data()};
  linalg::check_starts(lists.starts, listed.size());
  return lists;
}

Batch batch_of(const py::tuple& fields, size_t n_bands, size_t n_outputs) {
  const auto array = [&](const char* name) { return array_in(fields, name); };
  const size_t n_rows = array("costs").size();
  const auto by_row = [&](const char* name) { return sized<const double>(array(name), n_rows); };
  const Presence banded = presence_of(array("starts"), array("columns"));
  require(banded.n_rows() == n_bands * n_rows, "the rows do not fit the bands");
  return {banded,
          n_rows,
          by_row("scales"),
          by_row("curvatures"),
          by_row("costs"),
          by_row("targets"),
          lists_of(array("positive_starts"), array("positive_rows"), n_outputs)};
}

span<const int64_t> permutation_of(const py::array& array, size_t size) {
  const auto order = indices_below(array, size);
  std::vector<bool> seen(size);
  for (const int64_t i : order) seen[i] = true;
  require(order.size() == size && std::ranges::find(seen, false) == seen.end(),
          "expected a permutation");
  return order;
}

py::tuple cut_rows(const py::array& indptr, const py::array& columns, const py::array& order,
                   const py::tuple& banding_fields, const py::array& squares) {
  const Presence presence = presence_of(indptr, columns);
  const auto rows = permutation_of(order, presence.n_rows());
  const auto by_column = span_of<const float>(squares);
  const Banding banding = banding_of(banding_fields, by_column.size());
  BandedRows cut =
      without_gil([&] { return cut_into_bands(presence, rows, banding, by_column.data()); });
  return py::make_tuple(to_numpy(std::move(cut.starts)), to_numpy(std::move(cut.columns)),
                        to_numpy(std::move(cut.lengths)), to_numpy(std::move(cut.crowded_lengths)));
}

py::tuple step_on_bands(const py::tuple& model_fields, const py::tuple& batch_fields,
                        const py::tuple& plan_fields, const py::tuple& duals) {
  const Model model = model_of(model_fields);
  const Banding banding = banding_of(plan_fields.attr("banding"), model.n_columns);
  const Batch batch = batch_of(batch_fields, banding.n_bands(), model.n_outputs);
  const Plan plan{
      banding, permutation_of(array_in(plan_fields, "rounds"), banding.n_rounds(batch.n_rows)),
      permutation_of(array_in(plan_fields, "visits"), std::min(banding.round_rows, batch.n_rows)),
      plan_fields.attr("intercept_step").cast<double>(), plan_fields.attr("hinged").cast<bool>()};
  const auto rows = lists_of(array_in(duals, "starts"), array_in(duals, "rows"), model.n_outputs);
  const double* values = sized<const double>(array_in(duals, "values"), rows.starts.back());
  auto [found, gain] = without_gil([&] { return step_on_batch(model, batch, plan, rows, values); });
  return py::make_tuple(to_numpy(std::move(found.starts)), to_numpy(std::move(found.rows)),
                        to_numpy(std::move(found.values)), gain);
}

py::array multiply_by_sums(const py::tuple& model_fields, const py::array& indptr,
                           const py::array& columns) {
  const Model model = model_of(model_fields);
  const Presence presence = presence_of(indptr, columns);
  return to_numpy(without_gil([&] { return multiply_sums(model, presence); }))
      .reshape({presence.n_rows(), model.n_outputs});
}

}  // namespace

void bind(py::module_& module) {
  module.def("encode_strings", encode_strings);
  module.def("decode_strings", decode_strings);
  module.def("find_signs", find_signs_in);
  module.def("cut_into_bands", cut_rows);
  module.def("step_on_bands", step_on_bands);
  module.def("multiply_sums", multiply_by_sums);
}

}  // namespace steepest::bindings::for_stream
