#include "bindings/arrays.hpp"
#include "core/isa.hpp"
#include "kernels/kmeans/lloyd.hpp"
#include "kernels/kmeans/sums.hpp"

namespace steepest::bindings::for_kmeans {
namespace {

using namespace kmeans;

// Calls `call` with the points of a dense matrix, or of (starts, columns, values, n_columns).
template <class Call>
py::object with_points(const py::object& X, const Call& call) {
  const auto checked = [&](auto points) -> py::object {
    require(points->n_rows != 0 && points->n_columns != 0, "there are no points");
    return call(*points);
  };
  if (py::isinstance<py::array>(X)) {
    return with_float_type(
        X, [&]<class T>(T) { return checked(dense_points(matrix_of<const T>(X))); });
  }
  const auto [starts, columns, values, width] =
      X.cast<std::tuple<py::array, py::array, py::array, size_t>>();
  return checked(sparse_points({span_of<const int64_t>(starts), span_of<const int32_t>(columns),
                                span_of<const double>(values)},
                               width));
}

template <class T>
MatrixView<T> centres_of(const py::array& array, size_t n_columns) {
  const auto centres = matrix_of<T>(array);
  require(centres.columns == n_columns && centres.rows != 0 && centres.rows <= INT32_MAX,
          "the centres do not fit the points");
  return centres;
}

py::object seeds_of(const py::object& X, const py::array& weights, double first,
                    const py::array& draws) {
  return with_points(X, [&]<class T>(Points<T>& points) {
    const double* each = sized<const double>(weights, points.n_rows);
    const auto uniforms = matrix_of<const double>(draws);
    require(uniforms.columns != 0, "a seed needs a candidate");
    const auto seeds = new_array<int64_t>({uniforms.rows + 1});
    int64_t* rows = data_of<int64_t>(seeds, 1);
    without_gil([&] { choose_seeds(points, each, first, uniforms, rows); });
    return seeds;
  });
}

py::object lloyd(const py::object& X, const py::array& weights, const py::array& centres,
                 size_t max_iter, double tol) {
  return with_points(X, [&]<class T>(Points<T>& points) {
    const double* each = sized<const double>(weights, points.n_rows);
    const auto moving = centres_of<T>(centres, points.n_columns);
    Array<Label> labels(points.n_rows);
    const Outcome outcome =
        without_gil([&] { return run_lloyd(points, each, moving, max_iter, tol, labels.data()); });
    return py::make_tuple(to_numpy(std::move(labels)), outcome.inertia, outcome.n_iter,
                          outcome.elkan ? "elkan" : "hamerly");
  });
}

py::object nearest_centres(const py::object& X, const py::array& centres) {
  return with_points(X, [&]<class T>(Points<T>& points) {
    const auto fixed = centres_of<const T>(centres, points.n_columns);
    Array<Label> labels(points.n_rows);
    Array<T> distances(points.n_rows);
    without_gil([&] {
      points.measure_from(fixed);
      points.for_tables(fixed.rows, [&](Range block, const T* table) {
        const size_t count = block.end - block.begin;
        NearestTwo<T> nearest;
        STEEPEST_DISPATCH(find_nearest_two, table, fixed.rows, count, nearest);
        std::copy_n(nearest.labels, count, &labels[block.begin]);
        std::copy_n(nearest.first, count, &distances[block.begin]);
      });
    });
    return py::make_tuple(to_numpy(std::move(labels)), to_numpy(std::move(distances)));
  });
}

py::object centre_distances(const py::object& X, const py::array& centres) {
  return with_points(X, [&]<class T>(Points<T>& points) {
    const auto fixed = centres_of<const T>(centres, points.n_columns);
    const auto result = new_array<T>({points.n_rows, fixed.rows});
    const auto distances = matrix_of<T>(result);
    without_gil([&] {
      points.measure_from(fixed);
      points.for_tables(fixed.rows, [&](Range block, const T* table) {
        for (size_t i = block.begin; i < block.end; ++i, ++table) {
          for (size_t c = 0; c < fixed.rows; ++c) distances.row(i)[c] = table[c * kBlock];
        }
      });
    });
    return result;
  });
}

py::object move_to_means(const py::object& X, const py::array& weights, const py::array& labels,
                         const py::array& centres) {
  return with_points(X, [&]<class T>(Points<T>& points) {
    const double* each = sized<const double>(weights, points.n_rows);
    const auto moving = centres_of<T>(centres, points.n_columns);
    const span clusters(sized<const Label>(labels, points.n_rows), points.n_rows);
    for (Label c : clusters) require(size_t(c) < moving.rows, "a label is out of range");
    without_gil([&] {
      ClusterSums<T> sums(points, each, moving.rows);
      sums.update(clusters.data());
      for (size_t c = 0; c < moving.rows; ++c) sums.move_to_mean(c, moving.row(c));
    });
    return py::none();
  });
}

}  // namespace

void bind(py::module_& module) {
  module.def("choose_seeds", seeds_of);
  module.def("run_lloyd", lloyd);
  module.def("nearest_centres", nearest_centres);
  module.def("centre_distances", centre_distances);
  module.def("move_to_means", move_to_means);
}

}  // namespace steepest::bindings::for_kmeans
