// Sweeps in which each step sees the one before it, on one copy of the model for each part.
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
  Tally step_on_rows(double slack);

  // The same, after the intercepts' penalty is centred on their latest values.
  Tally sweep(double slack);

  bool has_failed() const { return false; }

 private:
  std::vector<std::vector<int64_t>> deal(size_t n_parts);
  void replicate(size_t n_parts);

  Panel& panel_;
  std::vector<Array<T>> replicas_;  // between sweeps the first is current
  std::vector<int64_t> active_;
  size_t max_parts_, n_current_replicas_ = 1;
  uint64_t n_draws_ = 0;
  double last_gain_ = INFINITY;
};

}  // namespace steepest::dual
