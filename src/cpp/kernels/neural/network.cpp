#include "kernels/neural/network.hpp"

#include <atomic>
#include <cstring>
#include <numeric>

#include "core/random.hpp"
#include "linalg/product.hpp"

namespace steepest::neural {
namespace {

template <class T>
Tensor<T> input_tensor(const Model<T>& model) {
  Tensor<T> tensor(model.stages.front().input);
  tensor.is_input = true;
  return tensor;
}

// Ends a step before any weight moves.
struct NonFiniteLoss {
  double loss;
};

// What one sample costs in all the layers.
struct Demand {
  size_t values = 0, work = 0;
  bool calls_back = false;
};

template <class T>
Demand demand_of(const Model<T>& model, const Input<T>& input) {
  Demand demand{.values = input.sparse.starts ? 0 : model.stages.front().input.size()};
  each_stage<T>(model.stages, [&](const Stage<T>& stage) {
    const size_t n_rows = stage.output.is_packed() ? input.ids.columns : stage.output.pixels();
    const size_t size = n_rows * padded(stage.output.channels);
    size_t depth = Pass<T>::kPassCost;
    for (const Parameter<T>& parameter : stage.parameters) {
      if (!parameter.touched) depth += parameter.rows;
    }
    demand.values += size;
    demand.work += size * depth;
    demand.calls_back |= stage.callback != nullptr;
  });
  return demand;
}

}  // namespace

template <class T>
Network<T>::Network(const Model<T>& model)
    : input_(input_tensor(model)), loader_(pass_, input_), chain_(model.stages, input_) {
  each_stage<T>(model.stages, [&](const Stage<T>& stage) {
    for (const Parameter<T>& parameter : stage.parameters) parameters_.push_back(&parameter);
  });
}

template <class T>
bool Network<T>::load(const Input<T>& input, span<const int64_t> chosen, size_t n_threads) {
  return loader_.load(input, {chosen, chosen.size()}, 0, n_threads);
}

template <class T>
void Network<T>::forward(bool training, uint64_t key) {
  start_forward(training, key);
  pass_.run_queue();
}

// Some of its work may still be queued.
template <class T>
void Network<T>::start_forward(bool training, uint64_t key) {
  pass_.training = training;
  pass_.batch_key = key;
  chain_.forward(pass_);
}

template <class T>
void Network<T>::backward(Learning learning, bool input_wanted) {
  pass_.learning = learning;
  try {
    chain_.backward(pass_, input_wanted);
    pass_.finish();
  } catch (...) {
    pass_.abandon();
    throw;
  }
}

template <class T>
void Network<T>::read_output(T* to) {
  const Tensor<T>& last = chain_.output();
  read_rows(last.values(pass_.samples()), last.shape.channels, to);
}

template <class T>
void Network<T>::write_output(const T* from) {
  Tensor<T>& last = chain_.output();
  last.make_room_for_values(pass_.n_samples);
  write_rows(from, last.shape.channels, last.values(pass_.samples()));
}

template <class T>
bool Network<T>::write_output_gradient(const T* from) {
  Tensor<T>& last = chain_.output();
  last.make_room_for_gradient(pass_.n_samples);
  const bool finite = write_rows(from, last.shape.channels, last.gradient(pass_.samples()));
  last.finish_gradient(last.gradient(pass_.samples()));
  return finite;
}

template <class T>
void Network<T>::read_input_gradient(T* to) {
  read_rows(input_.gradient(pass_.samples()), input_.shape.channels, to);
}

template <class T>
void Network<T>::set_step(const Training& training, double rate, uint64_t t, double unit) {
  const auto correction = [&](double beta) {
    return training.rule.kind == Rule::adam ? 1 - std::pow(beta, static_cast<double>(t)) : 1;
  };
  pass_.step = {training.rule, rate, correction(training.rule.beta_1),
                correction(training.rule.beta_2), training.alpha * unit};
}

template <class T>
template <class Task>
void Network<T>::over_waiting_rows(const Task& task) {
  for (const Parameter<T>* parameter : parameters_) {
    const size_t n_parts = pass_.count_parts(
        2 * Pass<T>::kPassCost * parameter->rows * parameter->stride, parameter->rows);
    pass_.run(n_parts, [&](size_t number, auto& part) {
      const Range rows = even_part(parameter->rows, number, n_parts);
      const uint8_t* marks = parameter->touched;
      if (!marks) return task(*parameter, rows, part);
      for (size_t row = rows.begin; row < rows.end; ++row) {
        const void* next = std::memchr(marks + row, 1, rows.end - row);
        if (!next) break;
        row = static_cast<const uint8_t*>(next) - marks;
        task(*parameter, Range{row, row + 1}, part);
      }
    });
  }
}

template <class T>
double Network<T>::gradient_norm() {
  over_waiting_rows([](const Parameter<T>& parameter, Range rows, auto& part) {
    const MatrixView<T> own = parameter.gradient_view().some_rows(rows.begin, rows.end);
    part.total += STEEPEST_DISPATCH(sum_squares, own.data, own.rows * own.stride);
  });
  return std::sqrt(pass_.collect(&Pass<T>::Part::total));
}

template <class T>
void Network<T>::update(const Training& training, double rate, uint64_t t, double unit,
                        size_t n_threads) {
  pass_.n_threads = n_threads;
  set_step(training, rate, t, unit);
  if (training.clip_norm > 0)
    pass_.step.scale = std::min(training.clip_norm / gradient_norm(), 1.0);
  over_waiting_rows([&](const Parameter<T>& parameter, Range rows, auto& part) {
    pass_.update_and_clear(parameter, rows, part);
    if (parameter.touched) parameter.touched[rows.begin] = 0;
  });
}

template <class T>
void Network<T>::queue_loss(const Targets<T>& targets, const int64_t* chosen, double unit,
                            bool checked) {
  Tensor<T>& last = chain_.output();
  last.make_room_for_gradient(pass_.n_samples);
  const auto add_losses = [=, &last](Range samples, auto& part) {
    part.loss += find_losses(last, samples, targets, chosen, unit);
    if (checked && !std::isfinite(part.loss)) throw NonFiniteLoss{part.loss};
  };
  pass_.queue_over_samples(last.stride, 8 * Pass<T>::kPassCost, add_losses);
}

template <class T>
double Network<T>::find_loss(const Targets<T>& targets, const int64_t* chosen, double unit) {
  queue_loss(targets, chosen, unit, false);
  pass_.run_queue();
  return pass_.collect(&Pass<T>::Part::loss);
}

template <class T>
void Network<T>::descend(const Training& training, double rate, uint64_t t, double unit,
                         bool input_wanted) {
  // Clipping needs the whole gradient before any weight moves.
  const bool fused = training.clip_norm == 0;
  set_step(training, rate, t, unit);
  backward(fused ? Learning::update : Learning::accumulate, input_wanted);
  if (!fused) update(training, rate, t, unit, pass_.n_threads);
}

template <class T>
Totals Network<T>::train(const Input<T>& input, const Targets<T>& targets,
                         span<const int64_t> order, size_t batch_size, const Training& training,
                         span<const double> rates, uint64_t n_steps, uint64_t key) {
  const size_t n_threads = thread_count();
  pass_.collect(&Pass<T>::Part::squares);
  const Batches batches{order, batch_size};
  Totals totals;
  for (size_t b = 0; b < rates.size(); ++b) {
    const auto chosen = batches[b];
    double weight = 0;
    for (int64_t row : chosen) weight += targets.weights[row];
    const double unit = weight > 0 ? 1 / weight : 0;
    if (!loader_.load(input, batches, b, n_threads)) return {NAN, 0};
    start_forward(true, random_bits(key, n_steps + b));
    try {
      queue_loss(targets, chosen.data(), unit, true);
      loader_.look_ahead(input, batches, b + 1);
      descend(training, rates[b], n_steps + b + 1, unit, false);
    } catch (const NonFiniteLoss& error) {
      return {error.loss, totals.penalty};
    }
    totals.loss += pass_.collect(&Pass<T>::Part::loss);
    const double squares = pass_.collect(&Pass<T>::Part::squares);
    if (training.alpha > 0 && weight > 0) totals.penalty += training.alpha / 2 * squares;
    checkpoint();
  }
  return totals;
}

template <class T>
double Network<T>::accumulate(const Input<T>& input, const Targets<T>& targets,
                              span<const int64_t> rows, size_t batch_size, double unit) {
  const size_t n_threads = thread_count();
  const Batches batches{rows, batch_size};
  double loss = 0;
  for (size_t b = 0; b < batches.count(); ++b) {
    if (!loader_.load(input, batches, b, n_threads)) return NAN;
    start_forward(true, 0);
    loss += find_loss(targets, batches[b].data(), unit);
    if (!std::isfinite(loss)) break;
    loader_.look_ahead(input, batches, b + 1);
    backward(Learning::accumulate, false);
    checkpoint();
  }
  return loss;
}

template <class T>
bool predict(const Model<T>& model, std::vector<std::unique_ptr<Network<T>>>& spares,
             const Input<T>& input, T* outputs) {
  const Demand demand = demand_of(model, input);
  constexpr size_t kMostRows = 8 * linalg::kRowMultiple;
  constexpr size_t kTileRows = 6;
  constexpr size_t kBatchValues = 1 << 19;      // of all layers, so that a batch stays in cache
  constexpr size_t kPredictionGrain = 1 << 21;  // multiplications worth a thread
  const size_t few =
      std::clamp(kBatchValues / demand.values / kTileRows * kTileRows, kTileRows, kMostRows);
  // A layer in Python is called from the caller's thread alone, so the other layers share the
  // threads.
  const size_t most_parts = demand.calls_back ? 1 : input.n_rows;
  const size_t n_threads = demand.calls_back ? thread_count() : 1;
  const size_t n_parts =
      std::min(count_parts(input.n_rows * demand.work, kPredictionGrain), most_parts);
  while (spares.size() < n_parts) spares.push_back(std::make_unique<Network<T>>(model));
  std::atomic<bool> finite{true};
  const auto predict_part = [&](size_t part) {
    Network<T>& network = *spares[part];
    const auto [begin, end] = even_part(input.n_rows, part, n_parts);
    int64_t rows[kMostRows];
    for (size_t i = begin; i < end && finite; i += few) {
      const span chosen(rows, std::min(few, end - i));
      std::iota(chosen.begin(), chosen.end(), i);
      if (!network.load(input, chosen, n_threads)) {
        finite = false;
        return;
      }
      network.forward(false, 0);
      network.read_output(outputs + i * model.stages.back().output.size());
    }
  };
  demand.calls_back ? predict_part(0) : parallel_for(n_parts, predict_part);
  return finite;
}

template class Network<float>;
template class Network<double>;
template bool predict(const Model<float>&, std::vector<std::unique_ptr<Network<float>>>&,
                      const Input<float>&, float*);
template bool predict(const Model<double>&, std::vector<std::unique_ptr<Network<double>>>&,
                      const Input<double>&, double*);

}  // namespace steepest::neural
