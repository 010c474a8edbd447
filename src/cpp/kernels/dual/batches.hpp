// Sweeps in which all the rows of a batch step from the same weights, on any number of threads.
// _backends/dual/batches.py defines them.
//
// A round has two phases. In the first, each part steps on some of its own rows. It sums their
// changes to the hot slots, and posts those to the cold slots to the parts that own these. In the
// second, each part moves the weights that it owns. So no part has a copy of the model.
#pragma once

#include "kernels/dual/metric.hpp"
#include "kernels/dual/panel.hpp"

namespace steepest::dual {

template <class T, size_t Width>
class Batches {
 public:
  Batches(Panel& panel, const SplitRows<T>& matrix, Array<T> sums);

  const Array<T>& sums() const { return weights_; }
  size_t n_active_rows() const;
  void wake_rows();

  // Steps on the active rows, and drops those that lie `slack` beyond a bound.
  Tally sweep(double slack);

  // Whether the rows conflict too much, or the weights lag too far, for batches to pay.
  bool has_failed() const;

  // Prepares the intercepts for weights from which nothing is withheld.
  void hand_over();

 private:
  using Lanes = std::array<double, Width>;

  struct Post {
    uint32_t slot;
    std::array<T, Width> changes;
  };

  // Sums over the changes of a round's duals.
  struct Steps {
    Lanes total{}, projection{};
    double alone = 0;    // the squared move of the model, if no rows overlapped
    double damping = 0;  // what the losses add to it
  };

  struct alignas(64) Part {
    std::vector<int64_t> weighted, active;
    bool wakes = true;
    uint64_t n_draws = 0;
    size_t work = 0, work_done = 0, n_done = 0;  // in this sweep
    Tally tally;
    Array<double> changes;
    Array<T> hot_sums, old_weights;
    std::vector<std::vector<Post>> posts;  // to each part
    Steps steps;
    Moves moves;
  };

  size_t work_of(size_t row) const;
  void begin_sweep(size_t number);
  void step(Part& part, double progress, double slack);
  void post(Part& part, span<const int64_t> rows);
  void move_cold(size_t owner);
  double merge(double release);

  Panel& panel_;
  const SplitRows<T>& matrix_;
  const Metric& metric_;
  Rows rows_;
  Array<T> weights_;
  Array<double> withheld_;  // from the hot weights: the sums less the weights
  Moves moves_;
  std::vector<Part> parts_;
  std::vector<const T*> hot_sums_;  // of each part
  double batch_rows_;
  size_t n_lagging_sweeps_ = 0;
};

}  // namespace steepest::dual
