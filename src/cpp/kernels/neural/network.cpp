#include "kernels/neural/network.hpp"

#include <atomic>
#include <cstring>
#include <numeric>

#include "core/random.hpp"
#include "kernels/neural/pointwise.hpp"
#include "linalg/product.hpp"

namespace steepest::neural {
namespace {

// Calls visit(padded, offset, size) on each run of numbers that an unpadded copy has at `offset`.
template <class T, class Visit>
void each_run(const MatrixView<T>& matrix, size_t channels, const Visit& visit) {
  if (matrix.stride == channels) return visit(matrix.data, size_t{0}, matrix.rows * channels);
  for (size_t i = 0; i < matrix.rows; ++i) visit(matrix.row(i), i * channels, channels);
}

template <class T>
void read(const MatrixView<T>& matrix, size_t channels, T* to) {
  each_run(matrix, channels,
           [&](T* from, size_t at, size_t size) { std::copy_n(from, size, to + at); });
}

template <class T, class From>
bool write(const From* from, size_t channels, const MatrixView<T>& matrix) {
  bool finite = true;
  each_run(matrix, channels, [&](T* to, size_t at, size_t size) {
    finite &= STEEPEST_DISPATCH(convert, from + at, size, to);
  });
  return finite;
}

constexpr size_t kRowsAhead = 2;  // of a batch, which are fetched before they are needed

// The CPU's own prefetcher follows the rest of a long row.
template <class From>
[[gnu::always_inline]] inline void prefetch_row(const From* row, size_t size) {
  constexpr size_t kMostPrefetched = 1024;
  for (size_t j = 0; j < std::min(size, kMostPrefetched); j += 64 / sizeof(From)) {
    __builtin_prefetch(row + j);
  }
}

// A thread loads the columns that its tile of a dense layer reads. It loads whole samples if they
// are images, or if the pieces would be so short that finding them costs more than reading them.
template <class T, class From>
bool load_dense(Pass<T>& pass, Tensor<T>& tensor, const From* rows, const int64_t* chosen) {
  const size_t size = tensor.shape.size(), n_samples = pass.n_samples;
  const bool flat = tensor.shape.pixels() == 1;
  constexpr size_t kLeastColumns = 192;
  const size_t worth = pass.count_parts(4 * Pass<T>::kPassCost * n_samples * size, pass.n_threads);
  const bool by_columns = flat && size >= worth * kLeastColumns;
  const size_t n_parts = by_columns ? worth : std::clamp<size_t>(n_samples, 1, worth);
  std::atomic<bool> finite{true};
  pass.run(n_parts, [&](size_t number, auto& part) {
    const Range columns =
        by_columns ? line_part(size, number, n_parts) : Range{0, tensor.shape.channels};
    const Range samples = by_columns ? pass.samples() : even_part(n_samples, number, n_parts);
    const size_t width = columns.end - columns.begin;
    for (size_t i = samples.begin; i < samples.end; ++i) {
      if (i + kRowsAhead < samples.end) {
        prefetch_row(rows + chosen[i + kRowsAhead] * size + columns.begin, flat ? width : size);
      }
      const MatrixView<T> own = tensor.values({i, i + 1}).some_columns(columns.begin, columns.end);
      if (!write(rows + chosen[i] * size + columns.begin, width, own)) finite = false;
      part.count_work(Pass<T>::kPassCost * size);
    }
  });
  return finite;
}

template <class T, class Id>
void pack_ids(Pass<T>& pass, Tensor<T>& tensor, const Id* rows, size_t columns,
              const int64_t* chosen) {
  constexpr size_t kIdCost = 4 * Pass<T>::kPassCost;  // as they are not read in vectors
  Array<size_t>& starts = tensor.starts();
  starts.assign(pass.n_samples + 1, 0);
  pass.over_samples(columns, kIdCost, [&](Range samples, auto&) {
    for (size_t i = samples.begin; i < samples.end; ++i) {
      if (i + kRowsAhead < samples.end)
        prefetch_row(rows + chosen[i + kRowsAhead] * columns, columns);
      const Id* row = rows + chosen[i] * columns;
      starts[i + 1] = columns - std::count(row, row + columns, Id{0});
    }
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  int64_t* ids = grown(tensor.ids(), starts.back());
  pass.over_samples(columns, kIdCost, [&](Range samples, auto&) {
    for (size_t i = samples.begin; i < samples.end; ++i) {
      const Id* row = rows + chosen[i] * columns;
      const size_t end = starts[i + 1];
      for (size_t j = 0, at = starts[i]; j < columns && at < end; ++j) {
        ids[at] = static_cast<int64_t>(row[j]);
        at += row[j] != 0;
      }
    }
  });
}

template <class T>
void load_ids(Pass<T>& pass, Tensor<T>& tensor, const Ids& ids, const int64_t* chosen) {
  const auto load_if_of = [&]<class Id>(Id) {
    if (ids.item_size != sizeof(Id) || ids.is_signed != std::is_signed_v<Id>) return;
    pack_ids(pass, tensor, static_cast<const Id*>(ids.data), ids.columns, chosen);
  };
  std::apply(
      [&](auto... types) { (load_if_of(types), ...); },
      std::tuple<int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>{});
}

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
    : input_(input_tensor(model)), chain_(model.stages, input_) {
  each_stage<T>(model.stages, [&](const Stage<T>& stage) {
    for (const Parameter<T>& parameter : stage.parameters) parameters_.push_back(&parameter);
  });
}

template <class T>
bool Network<T>::load(const Input<T>& input, span<const int64_t> chosen, size_t n_threads) {
  pass_.abandon();
  pass_.n_samples = chosen.size();
  pass_.n_threads = n_threads;
  sparse_ = input.sparse;
  sparse_.chosen = chosen.data();
  input_.sparse() = sparse_.starts ? &sparse_ : nullptr;
  if (input_.sparse()) return true;
  if (input_.shape.is_ids()) {
    require_fit(input.ids.item_size > 0);
    load_ids(pass_, input_, input.ids, chosen.data());
    return true;
  }
  input_.make_room_for_values(pass_.n_samples);
  if (input.singles) return load_dense(pass_, input_, input.singles, chosen.data());
  return load_dense(pass_, input_, input.doubles, chosen.data());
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
  read(last.values(pass_.samples()), last.shape.channels, to);
}

template <class T>
void Network<T>::write_output(const T* from) {
  Tensor<T>& last = chain_.output();
  last.make_room_for_values(pass_.n_samples);
  write(from, last.shape.channels, last.values(pass_.samples()));
}

template <class T>
bool Network<T>::write_output_gradient(const T* from) {
  Tensor<T>& last = chain_.output();
  last.make_room_for_gradient(pass_.n_samples);
  const bool finite = write(from, last.shape.channels, last.gradient(pass_.samples()));
  last.finish_gradient(last.gradient(pass_.samples()));
  return finite;
}

template <class T>
void Network<T>::read_input_gradient(T* to) {
  read(input_.gradient(pass_.samples()), input_.shape.channels, to);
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
  Totals totals;
  for (size_t b = 0; b < rates.size(); ++b) {
    const auto chosen =
        order.subspan(b * batch_size, std::min(batch_size, order.size() - b * batch_size));
    double weight = 0;
    for (int64_t row : chosen) weight += targets.weights[row];
    const double unit = weight > 0 ? 1 / weight : 0;
    if (!load(input, chosen, n_threads)) return {NAN, 0};
    start_forward(true, random_bits(key, n_steps + b));
    try {
      queue_loss(targets, chosen.data(), unit, true);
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
  double loss = 0;
  for (size_t first = 0; first < rows.size(); first += batch_size) {
    const auto chosen = rows.subspan(first, std::min(batch_size, rows.size() - first));
    if (!load(input, chosen, thread_count())) return NAN;
    start_forward(true, 0);
    loss += find_loss(targets, chosen.data(), unit);
    if (!std::isfinite(loss)) break;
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
