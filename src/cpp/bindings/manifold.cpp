#include <cmath>
#include <numeric>

#include "bindings/arrays.hpp"
#include "core/isa.hpp"
#include "kernels/manifold/forces.hpp"
#include "kernels/manifold/neighbors.hpp"
#include "kernels/manifold/order.hpp"
#include "kernels/manifold/paths.hpp"
#include "kernels/manifold/repulsion.hpp"
#include "kernels/manifold/step.hpp"

namespace steepest::bindings::for_manifold {
namespace {

using namespace manifold;

constexpr size_t kCalibrationGrain = 256;  // rows worth a thread
constexpr size_t kEdgeGrain = 1 << 14;     // edges in each part of the attraction

template <class T>
MatrixView<const T> points_of(const py::array& array) {
  const auto points = matrix_of<const T>(array);
  require(1 <= points.rows && points.rows <= INT32_MAX && points.columns >= 1,
          "too few or too many points");
  return points;
}

const int64_t* order_of(const py::array& order, size_t n_points) {
  require(indices_below(order, n_points).size() == n_points, "each point needs a place");
  return data_of<const int64_t>(order, 1);
}

py::array order_points(const py::array& points, size_t leaf) {
  const auto block = points_of<float>(points);
  require(1 <= leaf && leaf <= INT32_MAX, "the leaf's size is out of range");
  return to_numpy(without_gil([&] { return spatial_order(block, leaf); }));
}

py::tuple find_neighbors(const py::array& queries, const py::array& points, const py::array& order,
                         size_t k, size_t n_probes) {
  return with_float_type(points, [&]<class T>(T) -> py::tuple {
    const auto asking = points_of<T>(queries), known = points_of<T>(points);
    require(asking.columns == known.columns, "the queries do not fit the points");
    require(1 <= k && k <= known.rows && n_probes >= 1, "too few or too many neighbours");
    const int64_t* places = order_of(order, known.rows);
    const auto neighbors = new_array<int32_t>({asking.rows, k});
    const auto distances = new_array<T>({asking.rows, k});
    const auto numbers = matrix_of<int32_t>(neighbors);
    T* squares = data_of<T>(distances, 2);
    without_gil([&] { nearest_neighbors(asking, known, places, n_probes, numbers, squares); });
    return py::make_tuple(neighbors, distances);
  });
}

py::array find_paths(const py::array& indptr, const py::array& indices, const py::array& lengths,
                     const py::array& sources) {
  const Graph graph{span_of<const int64_t>(indptr), span_of<const int32_t>(indices),
                    span_of<const double>(lengths)};
  linalg::check(graph);
  const size_t n_nodes = graph.starts.size() - 1;
  for (uint32_t node : graph.columns) require(node < n_nodes, "an edge is out of range");
  for (double length : graph.values) require(length >= 0, "an edge has a negative length");
  const auto from = indices_below(sources, n_nodes);
  const auto result = new_array<double>({from.size(), n_nodes});
  double* distances = data_of<double>(result, 2);
  without_gil([&] { shortest_paths(graph, from, distances); });
  return result;
}

py::array calibrate(const py::array& distances, double perplexity) {
  const auto squares = points_of<float>(distances);
  const size_t k = squares.columns;
  const auto result = new_array<float>({squares.rows, k});
  float* probabilities = data_of<float>(result, 2);
  const float entropy = std::log(perplexity);
  without_gil([&] {
    parallel_ranges(squares.rows, kCalibrationGrain, [&](Range rows) {
      for (size_t i = rows.begin; i < rows.end; ++i, checkpoint()) {
        STEEPEST_DISPATCH(calibrate_row, squares.row(i), k, entropy, probabilities + i * k);
      }
    });
  });
  return result;
}

void require_maps(MatrixView<const float> targets, MatrixView<const float> sources) {
  require(targets.columns == sources.columns && (sources.columns == 2 || sources.columns == 3),
          "a map has two dimensions or three");
}

py::tuple attraction(const py::array& indptr, const py::array& indices, const py::array& weights,
                     const py::array& targets, const py::array& sources, bool with_loss) {
  const auto others = span_of<const int32_t>(indices);
  const auto here = points_of<float>(targets);
  const span starts(sized<const int64_t>(indptr, here.rows + 1), here.rows + 1);
  linalg::check_starts(starts, others.size());
  const Springs springs{starts.data(), others.data(), sized<const float>(weights, others.size()),
                        here, points_of<float>(sources)};
  require_maps(here, springs.sources);
  const py::array_t<float> result({here.rows, here.columns});
  float* forces = data_of<float>(result, 2);
  std::vector<double> losses(others.size() / kEdgeGrain + 1);
  without_gil([&] {
    parallel_for(losses.size(), [&](size_t part) {
      const Range rows =
          balanced_part(here.rows, part, losses.size(), [&](size_t i) { return starts[i]; });
      losses[part] = STEEPEST_DISPATCH(attract_rows, springs, rows, with_loss, forces);
      checkpoint();
    });
  });
  return py::make_tuple(result, std::accumulate(losses.begin(), losses.end(), 0.0));
}

py::tuple repel(const py::array& targets, const py::array& target_order, const py::array& sources,
                const py::array& source_order, float angle) {
  const auto here = points_of<float>(targets), there = points_of<float>(sources);
  require_maps(here, there);
  const OrderedPoints moved{here, order_of(target_order, here.rows)};
  const OrderedPoints fixed{there, order_of(source_order, there.rows)};
  const py::array_t<float> forces({here.rows, here.columns}), totals(here.rows);
  float *pushes = data_of<float>(forces, 2), *sums = data_of<float>(totals, 1);
  without_gil([&] { repulsion(moved, fixed, angle, pushes, sums); });
  return py::make_tuple(forces, totals);
}

bool take_step(const py::array& map, const py::array& step, const py::array& gains,
               const py::array& gradient, float momentum, float rate, float limit) {
  const span<float> coordinates = span_of<float>(map);
  const size_t size = coordinates.size();
  const Descent descent{size, coordinates.data(), sized<float>(step, size),
                        sized<float>(gains, size), sized<float>(gradient, size)};
  return without_gil([&] { return step_map(descent, momentum, rate, limit); });
}

}  // namespace

void bind(py::module_& module) {
  module.def("spatial_order", order_points);
  module.def("nearest_neighbors", find_neighbors);
  module.def("shortest_paths", find_paths);
  module.def("calibrate", calibrate);
  module.def("attraction", attraction);
  module.def("repulsion", repel);
  module.def("step_map", take_step);
}

}  // namespace steepest::bindings::for_manifold
