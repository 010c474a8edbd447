#include "kernels/kmeans/lloyd.hpp"

#include "kernels/kmeans/assignment.hpp"
#include "kernels/kmeans/sums.hpp"

namespace steepest::kmeans {
namespace {

// A squared distance below this share of the centre's squared norm is the rounding of a mean.
constexpr double kRounding = 1e-26;

template <class T>
class Lloyd {
 public:
  Lloyd(Points<T>& points, const double* weights, MatrixView<T> centres, Label* labels)
      : points_(points),
        weights_(weights),
        centres_{centres.data, centres.rows, centres.columns},
        moving_(centres),
        labels_(labels),
        assignment_(points, centres_, labels),
        sums_(points, weights, centres.rows),
        shifts_(centres.rows),
        distances_(points.n_rows) {}

  Outcome run(size_t max_iter, double tol) {
    size_t n_iter = 0;
    double least_shift = 0;
    while (n_iter < max_iter) {
      ++n_iter;
      const size_t n_moved = sums_.update(labels_);
      const size_t n_placed = fill_empty_clusters();
      if (n_moved + n_placed == 0) break;
      const double shift = move_centres();
      if (n_iter == 1 && tol > 0) least_shift = tol * mean_variance();
      assignment_.follow(shifts_);
      if (!(shift > least_shift)) break;
    }
    return {inertia(), n_iter, assignment_.bounds_each_centre()};
  }

 private:
  double move_centres() {
    parallel_ranges(centres_.rows, kGrain / centres_.columns + 1, [&](Range some) {
      for (size_t c = some.begin; c < some.end; ++c)
        shifts_[c] = sums_.move_to_mean(c, moving_.row(c));
    });
    return std::accumulate(shifts_.begin(), shifts_.end(), 0.0);
  }

  void measure_own_distances() {
    points_.for_chunks(
        1, [&](Range chunk, T*) { points_.fill_own(chunk, labels_, distances_.data()); });
  }

  double inertia() {
    measure_own_distances();
    return std::transform_reduce(weights_, weights_ + points_.n_rows, distances_.data(), 0.0);
  }

  // The scatter within the clusters and that between them, while the centres are their means.
  double mean_variance() {
    points_.measure_from(centres_);
    double scatter = inertia(), total = 0;
    std::vector<double> mean(centres_.columns);
    for (size_t c = 0; c < centres_.rows; ++c) {
      const double weight = sums_.weight(c), before = total;
      if (weight == 0) continue;
      total += weight;
      const double share = weight / total;
      for (size_t j = 0; j < centres_.columns; ++j) {
        const double gap = centres_.row(c)[j] - mean[j];
        mean[j] += share * gap;
        scatter += before * share * gap * gap;
      }
    }
    return scatter / total / static_cast<double>(centres_.columns);
  }

  // The points with weight that are not on their centres, as a heap with the farthest on top.
  std::vector<std::pair<T, int64_t>> outlying_points() {
    measure_own_distances();
    std::vector<double> floors(centres_.rows);
    for (size_t c = 0; c < centres_.rows; ++c) {
      for (double value : span(centres_.row(c), centres_.columns))
        floors[c] += kRounding * value * value;
    }
    std::vector<std::pair<T, int64_t>> heap;
    for (size_t i = 0; i < points_.n_rows; ++i) {
      // The row is negated, so that the first of equals is on top.
      if (weights_[i] > 0 && distances_[i] > floors[labels_[i]])
        heap.emplace_back(distances_[i], -int64_t(i));
    }
    std::ranges::make_heap(heap);
    return heap;
  }

  // Each empty cluster takes the farthest point that is not alone. Returns how many did.
  size_t fill_empty_clusters() {
    std::vector<size_t> sizes(centres_.rows);
    for (size_t c = 0; c < centres_.rows; ++c) sizes[c] = sums_.size(c);
    if (std::ranges::count(sizes, size_t{0}) == 0) return 0;
    auto heap = outlying_points();
    for (size_t c = 0; c < centres_.rows; ++c) {
      while (sizes[c] == 0 && !heap.empty()) {
        std::ranges::pop_heap(heap);
        const size_t i = -heap.back().second;
        heap.pop_back();
        if (sizes[labels_[i]] == 1) continue;
        --sizes[labels_[i]];
        ++sizes[c];
        assignment_.place(i, static_cast<Label>(c));
      }
    }
    return sums_.update(labels_);
  }

  Points<T>& points_;
  const double* weights_;
  const MatrixView<const T> centres_;
  const MatrixView<T> moving_;  // the same centres
  Label* labels_;
  Assignment<T> assignment_;
  ClusterSums<T> sums_;
  std::vector<double> shifts_;  // squared
  Array<T> distances_;
};

}  // namespace

template <class T>
Outcome run_lloyd(Points<T>& points, const double* weights, MatrixView<T> centres, size_t max_iter,
                  double tol, Label* labels) {
  return Lloyd<T>(points, weights, centres, labels).run(max_iter, tol);
}

template Outcome run_lloyd(Points<float>&, const double*, MatrixView<float>, size_t, double,
                           Label*);
template Outcome run_lloyd(Points<double>&, const double*, MatrixView<double>, size_t, double,
                           Label*);

}  // namespace steepest::kmeans
