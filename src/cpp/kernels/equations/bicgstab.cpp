#include "kernels/equations/bicgstab.hpp"

#include <cmath>

#include "core/pool.hpp"
#include "core/subnormals.hpp"

namespace steepest::equations {
namespace {

constexpr size_t kGrain = 1 << 15;  // entries and states, for a thread
constexpr uint32_t kGolden = 2654435769;

// What a pass over the states gathers.
struct Totals {
  double dot = 0;
  double square = 0;
  double largest = 0;
};

// The vector that residuals are tested against. One with few entries would break the method down.
double shadow(size_t state) {
  const uint32_t mixed = static_cast<uint32_t>(state + 1) * kGolden;
  return static_cast<uint32_t>((mixed ^ (mixed >> 15)) * kGolden) * 0x1p-32;
}

class Solver {
 public:
  Solver(const Chain& chain, const Factors* factors)
      : chain_(chain),
        factors_(factors),
        parts_(count_parts(chain.n_entries() + chain.n_states, kGrain)),
        residual_(chain.n_states),
        direction_(chain.n_states),
        direction_image_(chain.n_states),
        step_(factors ? chain.n_states : 0),
        step_image_(chain.n_states) {}

  // Sets the residual of x. Returns its largest entry, or infinity if one is not finite.
  double measure(const double* right, const double* x) {
    const Totals totals = pass([&](size_t i, Totals& own) {
      residual_[i] = right[i] - product(i, x);
      own.dot += 0 * residual_[i];
      own.largest = std::max(own.largest, std::abs(residual_[i]));
    });
    return totals.dot == 0 ? totals.largest : INFINITY;
  }

  // Improves x, whose residual has been measured as `size`. Returns the number of products.
  size_t improve(double* x, double size, double goal, size_t max_products) {
    // The residual is kept in units of its first size, so that squares stay in range.
    double rho = pass([&](size_t i, Totals& own) {
                   residual_[i] /= size;
                   direction_[i] = residual_[i];
                   own.dot += shadow(i) * residual_[i];
                 }).dot;
    size_t n_products = 0;
    while (n_products < max_products) {
      checkpoint();
      const double* step = precondition(direction_);
      ++n_products;
      const double alpha = rho / pass([&](size_t i, Totals& own) {
                                   direction_image_[i] = product(i, step);
                                   own.dot += shadow(i) * direction_image_[i];
                                 }).dot;
      if (!std::isfinite(alpha)) break;
      if (advance(x, size, alpha, step, direction_image_).largest * size <= goal) break;
      step = precondition(residual_);
      ++n_products;
      const Totals fit = pass([&](size_t i, Totals& own) {
        step_image_[i] = product(i, step);
        own.dot += step_image_[i] * residual_[i];
        own.square += step_image_[i] * step_image_[i];
      });
      const double omega = fit.dot / fit.square;
      if (!std::isfinite(omega)) break;
      const Totals left = advance(x, size, omega, step, step_image_);
      const double beta = left.dot / rho * alpha / omega;
      if (left.largest * size <= goal || !std::isfinite(beta)) break;
      rho = left.dot;
      pass([&, beta, omega](size_t i, Totals&) {
        direction_[i] = residual_[i] + beta * (direction_[i] - omega * direction_image_[i]);
      });
    }
    return n_products;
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
      all = {all.dot + own.dot, all.square + own.square, std::max(all.largest, own.largest)};
    }
    return all;
  }

  // One entry of (I - discount * P) x.
  double product(size_t state, const double* x) const {
    double expected = 0;
    for (int64_t k = chain_.first_entry[state]; k < chain_.first_entry[state + 1]; ++k) {
      expected += chain_.probabilities[k] * x[chain_.successors[k]];
    }
    return x[state] - chain_.discount * expected;
  }

  const double* precondition(const Array<double>& vector) {
    if (!factors_) return vector.data();
    // The last step's image has been used by now, so it lends its memory.
    factors_->solve(vector.data(), step_image_.data(), step_.data());
    return step_.data();
  }

  // Moves x along the step.
  Totals advance(double* x, double size, double length, const double* step,
                 const Array<double>& image) {
    return pass([&, size, length](size_t i, Totals& own) {
      const double left = residual_[i] - length * image[i];
      x[i] += size * length * step[i];
      residual_[i] = left;
      own.dot += shadow(i) * left;
      own.largest = std::max(own.largest, std::abs(left));
    });
  }

  const Chain chain_;
  const Factors* factors_;
  std::vector<Totals> parts_;
  Array<double> residual_, direction_, direction_image_, step_, step_image_;
};

}  // namespace

Progress bicgstab(const Chain& chain, const Factors* factors, const double* right,
                  const double* start, double goal, size_t max_products, double* solution) {
  Solver solver(chain, factors);
  std::copy_n(start, chain.n_states, solution);
  const double before = solver.measure(right, start);
  if (before <= goal || max_products == 0) return {before, before, 0};
  const size_t n_products = solver.improve(solution, before, goal, max_products);
  const double after = solver.measure(right, solution);
  if (after < before) return {before, after, n_products};
  std::copy_n(start, chain.n_states, solution);
  return {before, before, n_products};
}

}  // namespace steepest::equations
