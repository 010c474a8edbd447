#include "kernels/equations/bicgstab.hpp"

#include <cmath>

#include "core/pool.hpp"
#include "core/subnormals.hpp"

namespace steepest::equations {
namespace {

constexpr size_t kGrain = 1 << 15;  // entries and states, for a thread
constexpr uint32_t kGolden = 2654435769;
constexpr double kMostLeak = 1e-3;  // of a row that counts as summing to 1, beside 1 - discount

// What a pass over the states gathers.
struct Totals {
  double sum = 0;
  double dot = 0;
  double square = 0;
  double largest = 0;
};

// The vector that residuals are tested against. A sparse one would break the method down.
double shadow(size_t state) {
  const uint32_t mixed = static_cast<uint32_t>(state + 1) * kGolden;
  return static_cast<uint32_t>((mixed ^ (mixed >> 15)) * kGolden) * 0x1p-32;
}

class Solver {
 public:
  Solver(const Chain& chain, const Factors* factors, const double* right, double* solution)
      : chain_(chain),
        factors_(factors),
        right_(right),
        solution_(solution),
        parts_(count_parts(chain.n_entries() + chain.n_states, kGrain)),
        residual_(chain.n_states),
        direction_(chain.n_states),
        direction_image_(chain.n_states),
        step_(factors ? chain.n_states : 0),
        image_(chain.n_states) {}

  // Returns the largest residual of the start, or infinity if one is not finite.
  double begin(const double* start) {
    const Totals totals = pass([&](size_t i, Totals& own) {
      double leak = 1;
      for (int64_t k = chain_.first_entry[i]; k < chain_.first_entry[i + 1]; ++k) {
        leak -= chain_.probabilities[k];
      }
      own.square += std::abs(leak) >= kMostLeak * (1 - chain_.discount);
      solution_[i] = start[i];
      measure(i, start, own);
    });
    deflates_ = totals.square == 0;
    first_mean_ = mean_of(totals);
    return std::isfinite(totals.sum) ? totals.largest : INFINITY;
  }

  // Returns the number of products. Residuals are in units of `size`, so squares stay in range.
  size_t improve(double size, double goal, size_t max_products) {
    size_ = size;
    const Totals first = pass([&, size, mean = first_mean_](size_t i, Totals& own) {
      direction_[i] = residual_[i] = (residual_[i] - mean) / size;
      own.sum += shadow(i);
      own.dot += shadow(i) * residual_[i];
    });
    double rho = first.dot;
    size_t n_products = 0;
    while (n_products < max_products) {
      checkpoint();
      const double* step = precondition(direction_);
      ++n_products;
      const Totals along = pass([&](size_t i, Totals& own) {
        const double image = direction_image_[i] = product(i, step);
        own.sum += image;
        own.dot += shadow(i) * image;
      });
      const double mean = mean_of(along);
      const double alpha = rho / (along.dot - mean * first.sum);
      if (!std::isfinite(alpha)) break;
      if (advance(alpha, step, direction_image_, mean).largest * size <= goal) break;
      ++n_products;
      const auto [omega, left] = stabilize();
      const double beta = left.dot / rho * alpha / omega;
      if (left.largest * size <= goal || !std::isfinite(beta)) break;
      rho = left.dot;
      pass([&, beta, weight = omega, mean](size_t i, Totals&) {
        direction_[i] =
            residual_[i] + beta * (direction_[i] - weight * (direction_image_[i] - mean));
      });
    }
    return n_products;
  }

  // Solves for the constant that was left out, and returns the largest residual.
  double finish() {
    const auto measure_all = [&] {
      return pass([&](size_t i, Totals& own) { measure(i, solution_, own); });
    };
    Totals totals = measure_all();
    if (deflates_) {
      const double shift = mean_of(totals) / (1 - chain_.discount);
      pass([&, shift](size_t i, Totals&) { solution_[i] += shift; });
      totals = measure_all();
    }
    return std::isfinite(totals.sum) ? totals.largest : INFINITY;
  }

 private:
  template <class Visit>
  Totals pass(const Visit& visit) {
    parallel_for(parts_.size(), [&](size_t part) {
      const FlushSubnormals flush;
      const Range range = even_part(chain_.n_states, part, parts_.size());
      Totals own;
      for (size_t i = range.begin; i < range.end; ++i) visit(i, own);
      parts_[part] = own;
    });
    Totals all;
    for (const Totals& own : parts_) {
      all.sum += own.sum;
      all.dot += own.dot;
      all.square += own.square;
      all.largest = std::max(all.largest, own.largest);
    }
    return all;
  }

  double mean_of(const Totals& totals) const {
    return deflates_ ? totals.sum / chain_.n_states : 0;
  }

  // One entry of (I - discount * P) x.
  double product(size_t state, const double* x) const {
    double expected = 0;
    for (int64_t k = chain_.first_entry[state]; k < chain_.first_entry[state + 1]; ++k) {
      expected += chain_.probabilities[k] * x[chain_.successors[k]];
    }
    return x[state] - chain_.discount * expected;
  }

  void measure(size_t state, const double* x, Totals& totals) {
    const double residual = residual_[state] = right_[state] - product(state, x);
    totals.sum += residual;
    totals.largest = std::max(totals.largest, std::abs(residual));
  }

  const double* precondition(const Array<double>& vector) {
    if (!factors_) return vector.data();
    // The last step's image has been used by now, so it lends its memory.
    factors_->solve(vector.data(), image_.data(), step_.data());
    return step_.data();
  }

  // Takes the step that leaves the least residual. Returns its length, which is 0 if there is none.
  std::pair<double, Totals> stabilize() {
    const double* step = precondition(residual_);
    const Totals fit = pass([&](size_t i, Totals& own) {
      const double image = image_[i] = product(i, step);
      own.sum += image;
      own.dot += image * residual_[i];
      own.square += image * image;
    });
    const double mean = mean_of(fit);
    const double omega = fit.dot / (fit.square - mean * fit.sum);
    if (!std::isfinite(omega)) return {0, {}};
    return {omega, advance(omega, step, image_, mean)};
  }

  Totals advance(double length, const double* step, const Array<double>& image, double mean) {
    return pass([&, length, mean, stride = size_ * length](size_t i, Totals& own) {
      const double left = residual_[i] - length * (image[i] - mean);
      solution_[i] += stride * step[i];
      residual_[i] = left;
      own.dot += shadow(i) * left;
      own.largest = std::max(own.largest, std::abs(left));
    });
  }

  const Chain chain_;
  const Factors* factors_;
  const double* right_;
  double* solution_;
  bool deflates_ = false;
  double first_mean_ = 0, size_ = 1;
  std::vector<Totals> parts_;
  Array<double> residual_, direction_, direction_image_, step_, image_;
};

}  // namespace

Progress bicgstab(const Chain& chain, const Factors* factors, const double* right,
                  const double* start, double goal, size_t max_products, double* solution) {
  Solver solver(chain, factors, right, solution);
  const double before = solver.begin(start);
  if (before <= goal || max_products == 0) return {before, before, 0};
  const size_t n_products = solver.improve(before, goal, max_products);
  const double after = solver.finish();
  if (after < before) return {before, after, n_products};
  std::copy_n(start, chain.n_states, solution);
  return {before, before, n_products};
}

}  // namespace steepest::equations
