// A quadratic model plus a penalty, and a point on the way to its minimum.
#pragma once

#include <cmath>

#include "kernels/coordinate/descent.hpp"

namespace steepest::coordinate {

struct Point {
  std::vector<double> changes;  // of each member of the Hessian, from its start
  Image image;
};

// What the steps of a sweep show. A violation is the slope that a step removed.
struct Progress {
  double gain = 0, worst_violation = 0, squared_violations = 0, absolute_values = 0;

  void count(double violation, double curvature, double value) {
    if (violation != 0) gain += violation / curvature * violation;
    worst_violation = std::max(worst_violation, std::abs(violation));
    squared_violations += violation * violation;
    absolute_values += std::abs(value);
  }

  void include(const Progress& other) {
    gain += other.gain;
    worst_violation = std::max(worst_violation, other.worst_violation);
    squared_violations += other.squared_violations;
    absolute_values += other.absolute_values;
  }
};

inline bool has_kink(const Penalty& penalty) { return penalty.l1 > 0 || penalty.positive; }

// What the sweeps and the conjugate gradients share.
class Model {
  friend class ConjugateGradients;

 protected:
  Model(Hessian& hessian, span<const Unknown> unknowns, double objective, const Aim& aim)
      : hessian_(hessian),
        unknowns_(unknowns),
        objective_(objective),
        aim_(aim),
        work_to_form_(hessian.work_to_form()) {
    hessian.use_factors();
    point_ = {std::vector<double>(hessian.size()), hessian.zero_image()};
    for (const Unknown& unknown : unknowns) {
      if (has_kink(unknown.penalty) || unknown.penalty.l2 > 0) penalty_ = unknown.penalty;
    }
  }

  static double value_of(const Unknown& unknown, const Point& point) {
    return unknown.start + point.changes[unknown.member];
  }

  double curvature_of(const Unknown& unknown) const {
    return hessian_[unknown.member].curvature + unknown.penalty.l2;
  }

  // The slope of all but the L1 term.
  double smooth_slope(const Unknown& unknown) {
    const double start = hessian_[unknown.member].curvature > 0 ? unknown.slope : 0;
    return start + hessian_.product_at(unknown.member, point_.image) +
           unknown.penalty.l2 * value_of(unknown, point_);
  }

  void move(const Unknown& unknown, double step, Point& point) const {
    if (step == 0) return;
    point.changes[unknown.member] += step;
    hessian_.add_member(unknown.member, step, point.image);
  }

  void move_to_zero(const Unknown& unknown, Point& point) const {
    move(unknown, -value_of(unknown, point), point);
    point.changes[unknown.member] = -unknown.start;
  }

  bool is_held(const Unknown& unknown) const {
    return has_kink(unknown.penalty) && value_of(unknown, point_) == 0;
  }

  bool flips(const Unknown& unknown, const Point& next) const {
    const bool was_positive = value_of(unknown, point_) > 0;
    return has_kink(unknown.penalty) && (value_of(unknown, next) > 0) != was_positive;
  }

  bool is_enough(const Progress& progress) const {
    return !(progress.gain > aim_.share * first_gain_) || estimated_gap(progress) <= aim_.gap;
  }

  double estimated_gap(const Progress& progress) const {
    double gap = INFINITY;
    if (penalty_.l1 > 0) {
      const double excess = progress.worst_violation / penalty_.l1;
      gap = progress.worst_violation * progress.absolute_values + excess * excess * objective_;
    }
    if (penalty_.l2 > 0) gap = std::min(gap, progress.squared_violations / (2 * penalty_.l2));
    return gap;
  }

  // The objective less that at the start, in a form that is accurate for the smallest changes.
  double rise_at(const Point& point) const {
    double rise = hessian_.quadratic_form(point.changes, point.image) / 2;
    for (const Unknown& unknown : unknowns_) {
      const double change = point.changes[unknown.member], start = unknown.start;
      const double value = start + change, l1 = unknown.penalty.l1;
      const double slope = unknown.slope + unknown.penalty.l2 * (start + change / 2);
      if (start != 0 && (start > 0) == (value > 0)) {
        rise += (slope + std::copysign(l1, start)) * change;
      } else {
        rise += slope * change + l1 * (std::abs(value) - std::abs(start));
      }
    }
    return rise;
  }

  Hessian& hessian_;
  span<const Unknown> unknowns_;
  double objective_;
  Aim aim_;
  size_t work_to_form_, n_sweeps_ = 0;
  size_t work_ = 0;  // of the sweeps since the last exact solve
  double first_gain_ = 0;
  Penalty penalty_{};  // of all but the intercepts
  Point point_;
};

}  // namespace steepest::coordinate
