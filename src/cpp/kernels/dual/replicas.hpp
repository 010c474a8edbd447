// Sweeps in which each step sees the one before it, on the model or on one of two copies.
// _backends/dual/replicas.py defines them.
#pragma once

#include "kernels/dual/panel.hpp"

namespace steepest::dual {

template <class T>
class Replicas {
 public:
  Replicas(Panel& panel, Array<T> sums);

  const Array<T>& sums() const { return replicas_[0]; }
  size_t n_active_rows() const { return active_.size(); }
  void wake_rows();

  // Steps on the active rows in a random order, and drops those that lie `slack` beyond a bound.
  Tally sweep(double slack);

  bool has_failed() const { return false; }

 private:
  static constexpr size_t kParts = 2;
  using Hands = std::array<Array<int64_t>, kParts>;

  bool is_split() const { return !offsets_.empty(); }
  void split();
  void join();
  PerScore merge(double release);
  Hands deal();
  void step(span<const int64_t> rows, double slack, Array<T>& replica, PerScore& intercepts,
            Tally& tally) const;
  void drop_idle_rows();
  Tally step_alone(double slack);
  Tally step_in_rounds(double slack);

  Panel& panel_;
  bool may_share_;
  std::array<Array<T>, kParts> replicas_;  // the second counts only while they are split
  Array<T> offsets_;  // what the duals give, less both replicas at the start of a round
  std::vector<int64_t> active_;
  uint64_t n_draws_ = 0;
  double last_gain_ = INFINITY;
  double fall_;  // the latest ratio of a sweep's gain to that of the one before
};

}  // namespace steepest::dual
