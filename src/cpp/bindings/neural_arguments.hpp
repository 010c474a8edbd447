// Reads and checks the arguments of the neural kernels.
#pragma once

#include "bindings/arrays.hpp"
#include "kernels/neural/network.hpp"
#include "linalg/csr.hpp"

namespace steepest::bindings {

template <class Kind>
Kind named(const py::handle& name, std::initializer_list<const char*> names) {
  const auto found = std::ranges::find(names, name.cast<std::string>());
  require(found != names.end(), "unknown kind");
  return static_cast<Kind>(found - names.begin());
}

inline linalg::Activation activation_of(const py::handle& name, double slope) {
  return {
      named<linalg::Activation::Kind>(name, {"identity", "relu", "leaky_relu", "tanh", "sigmoid"}),
      slope};
}

// A negative length stands for any, and alone for ids.
inline neural::Shape shape_of(const py::handle& given) {
  auto sides = given.cast<std::vector<int64_t>>();
  if (sides == std::vector<int64_t>{-1}) return {1, 0, 0};
  require(!sides.empty() && sides.size() <= 3, "a shape is malformed");
  const bool is_packed = sides.size() == 2 && sides[0] == -1;
  if (is_packed) sides[0] = 1;
  sides.insert(sides.begin(), 3 - sides.size(), 1);
  double size = 1;
  for (int64_t side : sides) size *= side < 1 ? 0x1p31 : static_cast<double>(side);
  require(size < 0x1p31, "a size is out of range");
  const auto side = [&](size_t axis) { return static_cast<size_t>(sides[axis]); };
  return {side(0), is_packed ? 0 : side(1), side(2)};
}

inline neural::Settings settings_of(const py::dict& given) {
  neural::Settings settings;
  for (const auto& [name, value] : given) {
    settings.entries.push_back(
        {name.cast<std::string>(), py::isinstance<py::tuple>(value)
                                       ? value.cast<std::vector<double>>()
                                       : std::vector<double>{value.cast<double>()}});
  }
  return settings;
}

// The kernels may let go of it without the GIL.
inline std::shared_ptr<void> shared_reference(py::object object) {
  return {object.release().ptr(), [](PyObject* held) {
            const py::gil_scoped_acquire acquired;
            Py_DECREF(held);
          }};
}

// Reads a memory.Model, which must outlive what is read.
template <class T>
class ModelReader {
 public:
  explicit ModelReader(const py::handle& model)
      : model_(model),
        store_(matrix_of<T>(model.attr("arrays"))),
        statistics_(span_of<T>(model.attr("statistics"))),
        touched_(span_of<uint8_t>(model.attr("touched"))) {
    require(store_.rows == 4 && store_.columns % linalg::kPad == 0, "the model is malformed");
  }

  std::vector<neural::Stage<T>> stages_of(const py::handle& given) const {
    std::vector<neural::Stage<T>> stages;
    for (const py::handle stage : given) stages.push_back(stage_of(stage));
    require(!stages.empty(), "a list has no stages");
    return stages;
  }

 private:
  neural::Stage<T> stage_of(const py::handle& given) const {
    neural::Stage<T> stage;
    stage.kind = given.attr("kind").cast<std::string>();
    stage.number = given.attr("number").cast<size_t>();
    stage.input = shape_of(given.attr("input"));
    stage.output = shape_of(given.attr("output"));
    stage.activation = activation_of(given.attr("activation"), given.attr("slope").cast<double>());
    stage.settings = settings_of(py::dict(given.attr("settings")));
    stage.takes_sparse = given.attr("takes_sparse").cast<bool>();
    const py::object layout = model_.attr("layouts")[given.attr("number")];
    for (const py::handle slot : layout.attr("parameters"))
      stage.parameters.push_back(parameter_of(slot));
    for (const py::handle part : layout.attr("statistics"))
      stage.statistics.push_back(part_of(statistics_, part));
    for (const py::handle branch : given.attr("branches"))
      stage.branches.push_back(stages_of(branch));
    if (!given.attr("function").is_none()) {
      const auto callback = py::module_::import("steepest._backends.neural.callback");
      stage.callback = shared_reference(callback.attr("Callback")(model_, given));
    }
    return stage;
  }

  neural::Parameter<T> parameter_of(const py::handle& slot) const {
    const auto [offset, rows, columns, stride, penalized, marks] =
        slot.cast<std::tuple<size_t, size_t, size_t, size_t, bool, py::object>>();
    require(0 < columns && columns <= stride && stride % linalg::kPad == 0 &&
                offset <= store_.columns && rows <= (store_.columns - offset) / stride,
            "a parameter does not fit");
    const span<uint8_t> touched = marks.is_none() ? span<uint8_t>() : part_of(touched_, marks);
    require(marks.is_none() || touched.size() == rows, "a parameter's marks do not fit");
    return {store_.row(0) + offset,
            store_.row(1) + offset,
            store_.row(2) + offset,
            store_.row(3) + offset,
            rows,
            columns,
            stride,
            penalized,
            touched.data()};
  }

  template <class Item>
  static span<Item> part_of(span<Item> whole, const py::handle& slice) {
    const auto begin = slice.attr("start").cast<size_t>(), end = slice.attr("stop").cast<size_t>();
    require(begin <= end && end <= whole.size(), "a slice does not fit");
    return whole.subspan(begin, end - begin);
  }

  py::handle model_;
  MatrixView<T> store_;
  span<T> statistics_;
  span<uint8_t> touched_;
};

template <class T>
neural::Model<T> model_of(const py::handle& given) {
  neural::Model<T> model{ModelReader<T>(given).stages_of(given.attr("stages"))};
  require(!model.stages.back().output.is_packed(), "the output has no set length");
  return model;
}

// The rows of a contiguous array, of any number of dimensions, that has `size` numbers in each.
template <class T>
const T* rows_of(const py::array& array, size_t size) {
  require(array.ndim() > 0 && static_cast<size_t>(array.size()) == array.shape(0) * size,
          "an array has the wrong shape");
  return data_of<const T>(array, static_cast<int>(array.ndim()));
}

inline neural::Ids ids_of(const py::array& array) {
  const py::dtype type = array.dtype();
  const auto item_size = static_cast<size_t>(type.itemsize());
  require((type.kind() == 'i' || type.kind() == 'u') && type.attr("isnative").cast<bool>() &&
              array.ndim() == 2 && (array.flags() & py::array::c_style) &&
              reinterpret_cast<uintptr_t>(array.data()) % item_size == 0,
          "ids must be an aligned, contiguous matrix of integers");
  return {array.data(), static_cast<size_t>(array.shape(1)), item_size, type.kind() == 'i'};
}

// X is an array, or the three arrays of a CSR matrix.
template <class T>
neural::Input<T> input_of(const py::handle& X, const neural::Stage<T>& first) {
  if (py::isinstance<py::array>(X)) {
    const auto array = py::reinterpret_borrow<py::array>(X);
    if (first.input.is_ids()) {
      const neural::Ids ids = ids_of(array);
      return {.n_rows = static_cast<size_t>(array.shape(0)), .ids = ids};
    }
    const float* singles =
        holds<float>(array) ? rows_of<float>(array, first.input.size()) : nullptr;
    const double* doubles = singles ? nullptr : rows_of<double>(array, first.input.size());
    return {static_cast<size_t>(array.shape(0)), singles, doubles};
  }
  const auto [indptr, indices, data] = X.cast<std::tuple<py::array, py::array, py::array>>();
  const auto starts = span_of<const int64_t>(indptr);
  const auto columns = span_of<const int32_t>(indices);
  linalg::check_starts(starts, columns.size());
  uint32_t last = 0;
  for (int32_t column : columns) last = std::max<uint32_t>(last, column);
  require(first.takes_sparse && last < first.input.channels,
          "sparse rows do not fit the first layer");
  return {starts.size() - 1,
          nullptr,
          nullptr,
          {starts.data(), columns.data(), sized<const T>(data, columns.size()), nullptr}};
}

inline neural::Training training_of(const py::tuple& given) {
  const auto [rule, clip_norm, alpha] = given.cast<std::tuple<py::tuple, double, double>>();
  const auto [kind, beta_1, beta_2, epsilon, nesterov, decay] =
      rule.cast<std::tuple<py::str, double, double, double, bool, double>>();
  return {{named<neural::Rule::Kind>(kind, {"sgd", "adagrad", "adam"}), beta_1, beta_2, epsilon,
           nesterov, decay},
          clip_norm,
          alpha};
}

template <class T>
neural::Targets<T> targets_of(const py::tuple& given, size_t n_rows, const neural::Shape& output) {
  using Targets = neural::Targets<T>;
  const auto [name, values, weights] = given.cast<std::tuple<py::str, py::array, py::array>>();
  const auto loss = named<typename Targets::Loss>(
      name, {"squared_error", "cross_entropy", "binary_cross_entropy", "poisson"});
  require(
      values.ndim() > 0 && static_cast<size_t>(values.shape(0)) == n_rows && output.pixels() == 1,
      "the targets do not fit");
  const bool classes = loss == Targets::cross_entropy;
  return {loss, classes ? indices_below(values, output.channels).data() : nullptr,
          classes ? nullptr : rows_of<T>(values, output.channels),
          sized<const double>(weights, n_rows)};
}

}  // namespace steepest::bindings
