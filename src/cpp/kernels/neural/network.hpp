// A network's layers and the room for one batch. _backends/neural/reference.py defines its passes.
#pragma once

#include <memory>

#include "kernels/neural/layer.hpp"
#include "kernels/neural/loader.hpp"
#include "kernels/neural/losses.hpp"

namespace steepest::neural {

struct Training {
  Rule rule;
  double clip_norm, alpha;
};

// Sums over the batches, each weighted by its rows' total weight.
struct Totals {
  double loss = 0, penalty = 0;
};

template <class T>
class Network {
 public:
  explicit Network(const Model<T>& model);
  Network(const Network&) = delete;

  size_t n_samples() const { return pass_.n_samples; }

  // Takes the `chosen` rows. Returns false, and does no more, if one of them is not finite.
  bool load(const Input<T>& input, span<const int64_t> chosen, size_t n_threads);
  void forward(bool training, uint64_t key);
  void backward(Learning learning, bool input_wanted);

  // Each copies a batch from or to the caller's unpadded rows.
  void read_output(T* to);
  void write_output(const T* from);
  bool write_output_gradient(const T* from);
  void read_input_gradient(T* to);

  // Takes step `t`, counted from 1, along the accumulated gradient, and clears that.
  void update(const Training& training, double rate, uint64_t t, double unit, size_t n_threads);

  // Sets the output's gradient to that of `unit` times the batch's loss, and returns the loss.
  double find_loss(const Targets<T>& targets, const int64_t* chosen, double unit);

  // The backward pass and step `t` together.
  void descend(const Training& training, double rate, uint64_t t, double unit, bool input_wanted);

  // Takes a step for each batch and rate. It stops at a loss that is not finite.
  Totals train(const Input<T>& input, const Targets<T>& targets, span<const int64_t> order,
               size_t batch_size, const Training& training, span<const double> rates,
               uint64_t n_steps, uint64_t key);

  // Adds the gradient of `unit` times the weighted loss of some rows, and returns that loss.
  double accumulate(const Input<T>& input, const Targets<T>& targets, span<const int64_t> rows,
                    size_t batch_size, double unit);

 private:
  void start_forward(bool training, uint64_t key);
  void queue_loss(const Targets<T>& targets, const int64_t* chosen, double unit, bool checked);
  void set_step(const Training& training, double rate, uint64_t t, double unit);
  double gradient_norm();

  // Runs task(parameter, rows, part) on all the rows that the next step moves.
  template <class Task>
  void over_waiting_rows(const Task& task);

  Pass<T> pass_;
  Tensor<T> input_;
  Loader<T> loader_;
  Chain<T> chain_;
  std::vector<const Parameter<T>*> parameters_;
};

// Each thread takes some rows through every layer, on its own network from `spares`. So a row's
// outputs do not depend on the other rows or on the threads. Returns whether the input is finite.
template <class T>
bool predict(const Model<T>& model, std::vector<std::unique_ptr<Network<T>>>& spares,
             const Input<T>& input, T* outputs);

}  // namespace steepest::neural
