// Weighted least squares with an elastic-net penalty, for one penalty after another.
#pragma once

#include "kernels/coordinate/descent.hpp"

namespace steepest::coordinate {

struct Limits {
  double gap_share;  // of the objective
  size_t max_iter;   // an iteration is up to ten sweeps over the working set
  uint64_t key;      // shuffles the order of the sweeps, unless it is zero
};

struct Outcome {
  double gap;
  size_t n_iter;
  bool converged;
};

class Lasso {
 public:
  Lasso(const Columns& columns, const double* targets, const double* weights, bool fit_intercept,
        const double* start);

  // Goes on from the last solution.
  Outcome solve(const Penalty& penalty, const Limits& limits);

  span<const double> coef() const { return coef_; }
  double intercept() const { return intercept_; }
  span<const double> residuals() const { return residuals_; }  // of rows with no weight too

 private:
  struct Certificate {
    double gap;
    double shrink;  // the factor that makes the residuals a dual point
  };
  // What the gaps need of some columns.
  struct GapTerms {
    double steepest = 0, pairing = 0, mismatches = 0, kinks = 0;
  };
  struct WorkingSet {
    std::vector<size_t> columns;
    size_t n_entering;
  };
  struct Solved {
    double l1;
    std::vector<double> coef;
  };

  bool extrapolate();
  void update_residuals(span<const size_t> possible);
  void update_slopes(span<const size_t> chosen);
  double pull_of(size_t j) const;
  void find_contenders();
  double objective() const;
  double trusted_slope(size_t j) const;
  GapTerms gap_terms(span<const size_t> columns) const;
  Certificate certify() const;
  Outcome minimize(const Limits& limits);
  void screen(const Certificate& certificate);
  WorkingSet choose_working_set(uint64_t key) const;
  size_t step(const WorkingSet& working, const Aim& aim);

  const Columns& columns_;
  const double *targets_, *weights_;
  bool fit_intercept_;
  Hessian hessian_;
  Penalty penalty_{};
  std::vector<double> coef_, slopes_, lengths_;
  std::vector<size_t> members_;     // each column's place in the Hessian
  std::vector<size_t> varying_;     // the columns that are not all zero
  std::vector<size_t> candidates_;  // those of them that screening has not proved to be zero
  std::vector<size_t> contenders_;  // the candidates that are not zero, or that may soon enter
  std::vector<size_t> support_;     // the columns whose coefficients are not zero
  std::vector<Solved> recent_;      // the last two solutions, the earlier first
  Array<double> residuals_, weighted_residuals_;
  double intercept_ = 0, loss_ = 0, null_loss_ = 0;
  double magnitude_ = 0;  // of the terms of the residuals, which sets their rounding
};

}  // namespace steepest::coordinate
