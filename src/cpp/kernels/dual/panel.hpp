// The scores that descend together: their duals, their intercepts and their duality gaps.
#pragma once

#include <array>
#include <cmath>

#include "core/pool.hpp"
#include "kernels/dual/descent.hpp"

namespace steepest::dual {

using PerScore = std::array<double, kPanel>;

// Parts are dealt the rows in runs of this many, so that few cache lines of duals are shared.
inline constexpr size_t kRunRows = 16;

Tally& operator+=(Tally& sum, const Tally& other);

// Takes one draw for each row, from the position `n_draws` on, and advances that.
void shuffle(span<int64_t> rows, uint64_t key, uint64_t& n_draws);

struct Measurement {
  PerScore gaps{}, objectives{};
};

// A matrix, and the same with its values in float32 if any pass needs that.
class Matrix {
 public:
  explicit Matrix(const sparse::PackedMatrix& given) : packed(given), rounded_(given.layout()) {}
  Matrix(const Matrix&) = delete;

  // Call this before any pass in float32. Only the values are copied, and only once.
  void round();

  template <class T>
  sparse::Layout layout() const {
    return sizeof(T) == sizeof(float) ? rounded_ : packed.layout();
  }
  size_t rows_per_check() const;  // between two looks for Ctrl-C

  const sparse::PackedMatrix& packed;

 private:
  sparse::Layout rounded_;
  Array<float> hot_values_, cold_values_;
};

inline size_t panel_width(const Problem& problem) {
  return problem.n_scores() > 1 && problem.dead_zone.is_empty() ? kPanel : 1;
}

class Panel {
 public:
  Panel(const Matrix& matrix, const Problem& problem, const Schedule& schedule, const State& state,
        size_t first_score);

  size_t width() const { return rows_.width; }
  size_t n_scores() const { return n_scores_; }
  const Matrix& matrix() const { return matrix_; }
  const Schedule& schedule() const { return schedule_; }
  const Rows& rows() const { return rows_; }
  const std::vector<int64_t>& weighted() const { return weighted_; }

  // A sweep keeps these up to date.
  PerScore& intercepts() { return intercepts_; }
  PerScore& totals() { return totals_; }
  void record_sizes(const Tally& tally) {
    for (size_t c = 0; c < width(); ++c) sizes_[c] += tally.size[c];
  }

  // At the minimum the duals sum to the slope of the intercept's penalty, and this is zero.
  double intercept_pull(size_t lane) const {
    return totals_[lane] - problem_.intercept_penalty * intercepts_[lane];
  }

  template <class T>
  void store(const Array<T>& sums) const;

  // The sums that the duals give: on the exact data, if the schedule is exact.
  template <class T>
  Array<T> implied_sums() const;

  // The largest ratio of a score's estimated gap to a guess at its objective.
  double relative_estimate(const Tally& tally) const;

  // Works in the type Exact.
  template <class Exact, class T>
  Measurement measure(const Array<T>& sums) const;

 private:
  // Lanes past the last score repeat it.
  size_t score_of(size_t lane) const { return first_score_ + std::min(lane, n_scores_ - 1); }
  void load_targets();
  void load_duals();
  DualScales balancing_scales(PerScore& totals) const;
  template <class T>
  Array<T> audit(const T* weights, const DualScales& scales, Measurement& found) const;

  const Matrix& matrix_;
  const Problem& problem_;
  const Schedule& schedule_;
  const State& state_;
  const size_t first_score_, n_scores_;
  Array<double> targets_, duals_, margins_;
  Array<uint8_t> is_idle_;
  const std::vector<int64_t> weighted_;
  PerScore intercepts_{}, totals_{}, sizes_{};
  Rows rows_;
};

}  // namespace steepest::dual
