#include "kernels/squares/positive.hpp"

#include <cmath>
#include <numeric>
#include <optional>

#include "core/pool.hpp"

namespace steepest::squares {
namespace {

double dot(const double* a, const double* b, size_t size) {
  return std::transform_reduce(a, a + size, b, 0.0);
}

struct Rotation {
  double cosine, sine;

  void apply(double* pair) const {
    const double first = pair[0], second = pair[1];
    pair[0] = cosine * first + sine * second;
    pair[1] = cosine * second - sine * first;
  }
};

// The columns and the target, rotated so that the free columns form an upper triangle.
class Rotated {
 public:
  Rotated(MatrixView<const double> columns, const double* target)
      : n_(columns.rows), height_(columns.columns), values_((n_ + 1) * height_), is_free_(n_ + 1) {
    std::copy_n(columns.data, n_ * height_, values_.begin());
    std::copy_n(target, height_, column(n_));
  }

  const std::vector<size_t>& free() const { return free_; }

  // Returns the fixed column of steepest slope, among those that rounding does not explain.
  std::optional<size_t> steepest(const double* least_slopes, const double* least_distances) {
    std::optional<size_t> best;
    double best_slope = 0;
    for (size_t j = 0; j < n_; ++j) {
      if (is_free_[j]) continue;
      const double slope = dot(below(j), below(n_), n_below());
      if (slope > std::max(best_slope, least_slopes[j]) && distance(j) > least_distances[j]) {
        best = j;
        best_slope = slope;
      }
    }
    return best;
  }

  // A reflection clears the column below the triangle's new corner.
  void release(size_t entering) {
    double* normal = below(entering);
    const size_t size = n_below();
    const double corner = -std::copysign(distance(entering), normal[0]);
    normal[0] -= corner;
    is_free_[entering] = true;
    for (size_t j = 0; j <= n_; ++j) {
      if (is_free_[j]) continue;
      double* own = below(j);
      const double multiple = dot(normal, own, size) / corner / normal[0];
      for (size_t i = 0; i < size; ++i) own[i] += multiple * normal[i];
    }
    std::fill_n(normal, size, 0.0);
    normal[0] = corner;
    free_.push_back(entering);
  }

  // Each later free column moves up a place, and a rotation clears its entry below the diagonal.
  void fix(size_t place) {
    is_free_[free_[place]] = false;
    free_.erase(free_.begin() + static_cast<ptrdiff_t>(place));
    std::vector<Rotation> rotations;
    const auto rotate = [&](double* own) {
      for (size_t r = 0; r < rotations.size(); ++r) rotations[r].apply(own + place + r);
    };
    for (size_t k = place; k < free_.size(); ++k) {
      double* own = column(free_[k]);
      rotate(own);
      // With two arguments this would need a symbol of glibc 2.35, and narrow where the wheel runs.
      const double length = std::hypot(own[k], own[k + 1], 0.0);
      rotations.push_back({own[k] / length, own[k + 1] / length});
      own[k] = length;
      own[k + 1] = 0;
    }
    for (size_t j = 0; j <= n_; ++j) {
      if (!is_free_[j]) rotate(column(j));
    }
  }

  // Returns the best coefficients of the free columns, whatever their signs.
  std::vector<double> solve() {
    std::vector<double> goal(column(n_), column(n_) + free_.size());
    for (size_t k = free_.size(); k-- > 0;) {
      const double* own = column(free_[k]);
      const double value = goal[k] /= own[k];
      for (size_t i = 0; i < k; ++i) goal[i] -= value * own[i];
    }
    return goal;
  }

 private:
  double* column(size_t j) { return values_.data() + j * height_; }
  double* below(size_t j) { return column(j) + free_.size(); }
  size_t n_below() const { return height_ - free_.size(); }
  double distance(size_t j) { return std::sqrt(dot(below(j), below(j), n_below())); }

  size_t n_, height_;
  Array<double> values_;  // the target comes after the last column
  std::vector<bool> is_free_;
  std::vector<size_t> free_;
};

// Moves toward the goal as far as the bounds allow. Returns whether it got there.
bool move_toward(const std::vector<double>& goal, Rotated& rotated, double* coef) {
  const std::vector<size_t>& free = rotated.free();
  std::optional<size_t> blocking;
  double length = 1;
  for (size_t k = 0; k < free.size(); ++k) {
    if (goal[k] > 0) continue;
    const double now = coef[free[k]], own = now > 0 ? now / (now - goal[k]) : 0;
    if (!blocking || own < length) {
      blocking = k;
      length = own;
    }
  }
  for (size_t k = free.size(); k-- > 0;) {
    double& value = coef[free[k]];
    value = blocking ? value + length * (goal[k] - value) : goal[k];
    if (k == blocking || !(value > 0)) {
      value = 0;
      rotated.fix(k);
    }
  }
  return !blocking;
}

}  // namespace

Search lawson_hanson(MatrixView<const double> columns, const double* target,
                     const double* least_slopes, const double* least_distances, size_t max_solves,
                     double* coef) {
  Rotated rotated(columns, target);
  std::fill_n(coef, columns.rows, 0.0);
  bool at_minimum = true;
  for (size_t n_solves = 0; n_solves < max_solves; ++n_solves) {
    if (at_minimum) {
      const auto entering = rotated.steepest(least_slopes, least_distances);
      if (!entering) return {n_solves, true};
      rotated.release(*entering);
    }
    at_minimum = move_toward(rotated.solve(), rotated, coef);
    checkpoint();
  }
  return {max_solves, false};
}

}  // namespace steepest::squares
