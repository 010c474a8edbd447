#include "bindings/strided.hpp"
#include "kernels/logistic/factors.hpp"
#include "kernels/logistic/products.hpp"
#include "kernels/logistic/softmax.hpp"
#include "linalg/gram.hpp"

namespace steepest::bindings::for_logistic {
namespace {

using logistic::Pass;

struct Shape {
  size_t rows, columns;
};

Shape shape_of(const py::array& X) {
  require(X.ndim() == 2 && X.size() > 0, "X must be a matrix with entries");
  return {static_cast<size_t>(X.shape(0)), static_cast<size_t>(X.shape(1))};
}

const double* by_class(const py::array& array, size_t n_classes, size_t size) {
  const auto block = matrix_of<const double>(array);
  require(block.rows == n_classes && block.columns == size, "an array has the wrong shape");
  return block.data;
}

void run_centred(const py::array& X, const py::array& means, const Pass& pass) {
  with_float_type(X, [&]<class Value>(Value) {
    constexpr auto kSize = static_cast<ptrdiff_t>(sizeof(Value));
    const auto [rows, columns] = shape_of(X);
    require(holds<Value>(X) && (X.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_) != 0,
            "X must hold aligned floats");
    const logistic::Strided<Value> matrix{static_cast<const Value*>(X.data()), rows, columns,
                                          X.strides(0) / kSize, X.strides(1) / kSize};
    const double* centres = sized<const double>(means, columns);
    without_gil([&] { logistic::run_centred(matrix, centres, pass); });
  });
}

py::array centred_scores(const py::array& X, const py::array& means, const py::array& vectors) {
  const size_t n_classes = shape_of(vectors).rows;
  const auto scores = new_array<double>({n_classes, shape_of(X).rows});
  run_centred(X, means,
              {.n_classes = n_classes,
               .vectors = by_class(vectors, n_classes, shape_of(X).columns),
               .scores = data_of<double>(scores, 2)});
  return scores;
}

py::array centred_sums(const py::array& X, const py::array& means, const py::array& factors,
                       bool squared) {
  const size_t n_classes = shape_of(factors).rows;
  const auto sums = new_array<double>({n_classes, shape_of(X).columns});
  run_centred(X, means,
              {.n_classes = n_classes,
               .factors = by_class(factors, n_classes, shape_of(X).rows),
               .sums = data_of<double>(sums, 2),
               .squared = squared});
  return sums;
}

py::tuple hessian_product(const py::array& X, const std::optional<py::array>& means,
                          const py::array& vectors, const py::array& offsets,
                          const py::array& probabilities, const py::array& weights) {
  const auto [n_classes, n_rows] = shape_of(probabilities);
  const auto sums = new_array<double>({n_classes, shape_of(X).columns});
  const auto totals = new_array<double>({n_classes});
  const Pass pass{.n_classes = n_classes,
                  .vectors = by_class(vectors, n_classes, shape_of(X).columns),
                  .sums = data_of<double>(sums, 2),
                  .offsets = sized<const double>(offsets, n_classes),
                  .probabilities = data_of<const double>(probabilities, 2),
                  .weights = sized<const double>(weights, n_rows),
                  .totals = data_of<double>(totals, 1)};
  if (means) {
    require(shape_of(X).rows == n_rows, "each row needs its probabilities");
    run_centred(X, *means, pass);
  } else {
    const auto matrix = matrix_of<const float>(X);
    without_gil([&, n = n_rows] { logistic::run_padded(matrix, n, pass); });
  }
  return py::make_tuple(sums, totals);
}

py::array sampled_gram(const py::array& X, const py::array& shift, const py::array& rows,
                       const py::array& roots) {
  return with_float_type(X, [&]<class T>(T) -> py::array {
    const auto sample = indices_below(rows, shape_of(X).rows);
    const std::vector<size_t> chosen(sample.begin(), sample.end());
    linalg::ShiftedRows<T, T> B{.X = strided_of<T>(X),
                                .shift = sized<const T>(shift, shape_of(X).columns),
                                .roots = sized<const double>(roots, chosen.size()),
                                .chosen = chosen.data()};
    B.X.rows = chosen.size();
    const auto gram = new_array<T>({B.width(), B.width()});
    T* output = data_of<T>(gram, 2);
    without_gil([&] {
      Array<double> sums(B.width() * B.width());
      linalg::shifted_gram(B, sums.data());
      std::ranges::copy(sums, output);
    });
    return gram;
  });
}

py::tuple upper_factor(const py::array& gram) {
  return with_float_type(gram, [&]<class T>(T) -> py::tuple {
    const auto matrix = matrix_of<const T>(gram);
    require(matrix.rows == matrix.columns, "the matrix must be square");
    const auto upper = new_array<T>({matrix.rows, matrix.rows});
    const auto output = matrix_of<T>(upper);
    return py::make_tuple(upper, without_gil([&] { return logistic::factorise(matrix, output); }));
  });
}

void solve_factored(const std::vector<py::array>& uppers, const std::vector<py::array>& vectors) {
  require(!uppers.empty() && uppers.size() == vectors.size(), "each factor needs one vector");
  with_float_type(uppers[0], [&]<class T>(T) {
    std::vector<logistic::Equations<T>> systems;
    for (size_t k = 0; k < uppers.size(); ++k) {
      const auto upper = matrix_of<const T>(uppers[k]);
      require(upper.rows == upper.columns, "a factor must be square");
      systems.push_back({upper, sized<T>(vectors[k], upper.rows)});
    }
    without_gil([&] { logistic::solve_all<T>(systems); });
  });
}

py::tuple softmax_terms(const py::array& scores, const py::array& targets, bool is_by_class) {
  const auto [height, width] = shape_of(scores);
  const size_t n_rows = is_by_class ? width : height, n_classes = is_by_class ? height : width;
  const auto values = new_array<double>({n_rows}), derivatives = new_array<double>({height, width});
  const logistic::SoftmaxRows rows{.targets = indices_below(targets, n_classes),
                                   .n_classes = n_classes,
                                   .row_step = is_by_class ? 1 : width,
                                   .class_step = is_by_class ? width : 1,
                                   .scores = data_of<const double>(scores, 2),
                                   .values = data_of<double>(values, 1),
                                   .derivatives = data_of<double>(derivatives, 2)};
  require(rows.targets.size() == n_rows, "each row needs its class");
  without_gil([&] { logistic::softmax_terms(rows); });
  return py::make_tuple(values, derivatives);
}

}  // namespace

void bind(py::module_& module) {
  module.def("sampled_gram", sampled_gram);
  module.def("upper_factor", upper_factor);
  module.def("solve_factored", solve_factored);
  module.def("softmax_terms", softmax_terms);
  module.def("centred_scores", centred_scores);
  module.def("centred_sums", centred_sums);
  module.def("hessian_product", hessian_product);
}

}  // namespace steepest::bindings::for_logistic
