#include <limits>

#include "kernels/kmeans/lloyd.hpp"

namespace steepest::kmeans {
namespace {

// Potentials within this share of each other are equal, so that rounding does not choose a seed.
constexpr double kTie = 1e-10;

// A point's potential is its weight times its squared distance from the nearest seed.
template <class T>
class Seeding {
 public:
  Seeding(Points<T>& points, const double* weights, size_t most_candidates)
      : points_(points),
        weights_(weights),
        nearest_(points.n_rows, T{1}),
        potentials_(points.n_chunks()),
        candidates_(most_candidates * points.n_columns),
        trials_(most_candidates) {
    for (Array<T>& trial : trials_) trial.resize(points.n_rows);
    for (size_t first = 0; first < points.n_rows; first += kChunk) {
      const size_t end = std::min(first + kChunk, points.n_rows);
      potentials_[first / kChunk] = std::accumulate(weights + first, weights + end, 0.0);
    }
  }

  // Draws the first seed by weight alone.
  size_t start(double uniform) {
    const size_t row = draw(uniform);
    std::ranges::fill(nearest_, std::numeric_limits<T>::infinity());
    return keep_best({row});
  }

  size_t extend(span<const double> uniforms) {
    std::vector<size_t> rows;
    for (double uniform : uniforms) rows.push_back(draw(uniform));
    return keep_best(rows);
  }

 private:
  // The point at which the running potential passes a share of the whole, or else the last with
  // weight.
  size_t draw(double uniform) const {
    double left = uniform * std::accumulate(potentials_.begin(), potentials_.end(), 0.0);
    size_t chunk = 0;
    while (chunk + 1 < potentials_.size() && left >= potentials_[chunk])
      left -= potentials_[chunk++];
    for (size_t i = chunk * kChunk; i < points_.n_rows; ++i) {
      left -= weights_[i] * nearest_[i];
      if (left < 0) return i;
    }
    size_t last = points_.n_rows - 1;
    while (last > 0 && weights_[last] == 0) --last;
    return last;
  }

  // Makes a seed of the candidate that leaves the least potential.
  size_t keep_best(const std::vector<size_t>& rows) {
    const size_t d = points_.n_columns, n_chunks = points_.n_chunks();
    for (size_t c = 0; c < rows.size(); ++c) points_.copy(rows[c], &candidates_[c * d]);
    points_.measure_from({candidates_.data(), rows.size(), d});
    std::vector<double> sums(rows.size() * n_chunks);
    points_.for_tables(rows.size(), [&](Range block, const T* table) {
      const size_t first = block.begin, count = block.end - first;
      for (size_t c = 0; c < rows.size(); ++c) {
        T* after = &trials_[c][first];
        for (size_t r = 0; r < count; ++r)
          after[r] = std::min(nearest_[first + r], table[c * kBlock + r]);
        sums[c * n_chunks + first / kChunk] +=
            std::transform_reduce(after, after + count, weights_ + first, 0.0);
      }
    });
    size_t best = 0;
    double least = std::numeric_limits<double>::infinity();
    for (size_t c = 0; c < rows.size(); ++c) {
      const double total =
          std::accumulate(&sums[c * n_chunks], &sums[c * n_chunks] + n_chunks, 0.0);
      if (!(total < (1 - kTie) * least)) continue;
      best = c;
      least = total;
    }
    nearest_.swap(trials_[best]);
    std::copy_n(&sums[best * n_chunks], n_chunks, potentials_.data());
    return rows[best];
  }

  Points<T>& points_;
  const double* weights_;
  Array<T> nearest_;
  std::vector<double> potentials_;  // of each chunk
  Array<T> candidates_;
  std::vector<Array<T>> trials_;  // what nearest_ would be with each candidate
};

}  // namespace

template <class T>
void choose_seeds(Points<T>& points, const double* weights, double first,
                  MatrixView<const double> draws, int64_t* seeds) {
  Seeding<T> seeding(points, weights, draws.columns);
  seeds[0] = seeding.start(first);
  for (size_t s = 0; s < draws.rows; ++s)
    seeds[s + 1] = seeding.extend({draws.row(s), draws.columns});
}

template void choose_seeds(Points<float>&, const double*, double, MatrixView<const double>,
                           int64_t*);
template void choose_seeds(Points<double>&, const double*, double, MatrixView<const double>,
                           int64_t*);

}  // namespace steepest::kmeans
