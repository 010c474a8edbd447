// What the layers share during one pass over a batch: threads, scratch space, and the optimiser.
//
// Threads meet at a barrier after each `run`. To need fewer, work that treats each sample alone is
// queued, and a thread then takes its samples through the whole queue. Steps of the weights, which
// nothing in a pass waits for, are postponed to its end. On one thread nothing waits.
#pragma once

#include <functional>

#include "core/pool.hpp"
#include "core/subnormals.hpp"
#include "kernels/neural/tensor.hpp"
#include "kernels/neural/update.hpp"

namespace steepest::neural {

// A part of [0, size) that starts on a whole cache line. The first thread starts soonest, so no
// part is longer than the first.
inline Range line_part(size_t size, size_t part, size_t n_parts) {
  const size_t n_lines = padded(size) / kPad;
  const auto start = [&](size_t p) { return (n_lines * p + n_parts - 1) / n_parts * kPad; };
  return {std::min(start(part), size), std::min(start(part + 1), size)};
}

// A part of the samples with an even share of the work. A sample goes where its middle lies.
template <class Work>
Range sample_part(size_t n_samples, size_t part, size_t n_parts, const Work& work_before) {
  return balanced_part(n_samples, part, n_parts, [&](size_t sample) {
    return (work_before(sample) + work_before(std::min(sample + 1, n_samples))) / 2;
  });
}

// What becomes of the gradient by the parameters.
enum class Learning { none, accumulate, update };

template <class T>
class Pass {
 public:
  // A thread's own. Its arrays keep their size, so that only the first step allocates.
  struct alignas(64) Part {
    Array<T> spares[3];
    Array<T> partial;    // its term of a sum, which the next queue adds up
    double squares = 0;  // of the weights that it has updated
    double loss = 0;     // of its samples
    double total = 0;    // of whatever a task adds up
    size_t work = 0;

    // Lets Ctrl-C in, after every millisecond or so of multiplications.
    void count_work(size_t amount) {
      constexpr size_t kCheckWork = 1 << 25;
      work += amount;
      if (work < kCheckWork) return;
      work = 0;
      const FlushSubnormals paused(false);
      checkpoint();
    }
  };

  // These outlive the call that hands them over, so they may not refer to its variables.
  using RangeTask = std::function<void(Range, Part&)>;
  using PieceTask = std::function<void(size_t, Part&)>;

  size_t n_samples = 0, n_threads = 1;
  bool training = false;
  uint64_t batch_key = 0;
  uint64_t key = 0;  // of the layer whose forward pass is running
  Learning learning = Learning::none;
  Step step{};
  std::vector<Part> parts;

  Range samples() const { return {0, n_samples}; }

  // `work` counts multiplications, which a vector unit does about 32 at a time.
  size_t count_parts(size_t work, size_t most) const {
    return std::max<size_t>(std::min({work / kGrain, most, n_threads}), 1);
  }

  // Work that shares its barrier with other work pays in smaller pieces.
  size_t count_pieces(size_t work, size_t most) const {
    return count_parts(kPiecesPerGrain * work, most);
  }

  // Runs the queue, and then task(number, part).
  template <class Task>
  void run(size_t n_parts, const Task& task) {
    run_queue();
    run_now(n_parts, task);
  }

  // Queues task(samples, part), which reads and writes the rows of those samples alone.
  void queue_samples(size_t work, RangeTask task);

  // The same for samples of different lengths, where each of the tensor's rows has this cost.
  void queue_sequences(const Tensor<T>& tensor, size_t cost, RangeTask task);

  // The same for task(rows, part). It runs at once if whole samples would make uneven shares.
  void queue_rows(const Tensor<T>& tensor, size_t work, RangeTask task);

  void run_queue();

  // Has task(piece, part) run on each piece by the end of the backward pass, and after the queue.
  void postpone(size_t work, size_t n_pieces, PieceTask task);

  // Has `finish` run task(piece, part) on each piece too, on the threads that are done soonest.
  void fill_in(size_t n_pieces, PieceTask task) { filler_ = {n_pieces, std::move(task)}; }

  // Runs all that waits.
  void finish();

  // Forgets what an error has left waiting.
  void abandon();

  // Returns the sum of a field of the parts, and clears it.
  double collect(double Part::* field) {
    double sum = 0;
    for (Part& part : parts) sum += std::exchange(part.*field, 0);
    return sum;
  }

  // Runs task(samples, part) on a few samples at a time, which stay in cache.
  template <class Task>
  size_t over_samples(size_t size, size_t cost, const Task& task) {
    return over_items(n_samples, size, cost, task);
  }

  // The same for the rows of a tensor, whichever samples they belong to.
  template <class Task>
  size_t over_rows(const Tensor<T>& tensor, size_t cost, const Task& task) {
    return over_items(tensor.start(n_samples), padded(tensor.shape.channels), cost, task);
  }

  // As over_samples and over_rows, but queued.
  template <class Task>
  void queue_over_samples(size_t size, size_t cost, const Task& task) {
    queue_samples(n_samples * size * cost, in_cached_runs(size, cost, task));
  }

  template <class Task>
  void queue_over_rows(const Tensor<T>& tensor, size_t cost, const Task& task) {
    const size_t size = padded(tensor.shape.channels);
    queue_rows(tensor, tensor.start(n_samples) * size * cost, in_cached_runs(size, cost, task));
  }

  // Takes the whole gradient by some of a parameter's values, from the given row and column on.
  void learn(const Parameter<T>& parameter, const MatrixView<T>& gradient, size_t row,
             size_t column, Part& part) {
    if (learning == Learning::update) return update(parameter, gradient, row, column, part);
    const MatrixView<T> sums = parameter.gradient_view().some_rows(row, row + gradient.rows);
    STEEPEST_DISPATCH(linalg::add, gradient, sums.some_columns(column, column + gradient.columns));
    if (parameter.touched) std::fill_n(parameter.touched + row, gradient.rows, 1);
  }

  // Steps some rows of a parameter along the accumulated gradient, and clears that.
  void update_and_clear(const Parameter<T>& parameter, Range rows, Part& part) {
    constexpr size_t kCachedParameters = 2048;
    const size_t few = std::max<size_t>(kCachedParameters / parameter.stride, 1);
    for (size_t row = rows.begin; row < rows.end; row += few) {
      const auto own = parameter.gradient_view().some_rows(row, std::min(row + few, rows.end));
      update(parameter, own, row, 0, part);
      std::fill_n(own.data, own.rows * own.stride, 0);
      part.count_work(kPassCost * own.rows * own.columns);
    }
  }

  // A pass over an element takes about as long as this many multiplications.
  static constexpr size_t kPassCost = 16;

 private:
  static constexpr size_t kGrain = 1 << 18, kPiecesPerGrain = 4;

  struct Job {
    size_t n_pieces = 0;
    PieceTask task;
  };

  // Moments that decay would otherwise end as subnormal numbers.
  template <class Task>
  void run_now(size_t n_parts, const Task& task) {
    if (parts.size() < n_parts) parts.resize(n_parts);
    parallel_for(n_parts, [&](size_t number) {
      const FlushSubnormals flush;
      task(number, parts[number]);
    });
  }

  template <class Task>
  static auto in_cached_runs(size_t size, size_t cost, const Task& task) {
    constexpr size_t kCachedValues = 8192;
    const size_t few = std::max<size_t>(kCachedValues / std::max<size_t>(size, 1), 1);
    return [=](Range items, Part& part) {
      for (size_t i = items.begin; i < items.end; i += few) {
        task(Range{i, std::min(i + few, items.end)}, part);
        part.count_work(few * size * cost);
      }
    };
  }

  template <class Task>
  size_t over_items(size_t n_items, size_t size, size_t cost, const Task& task) {
    const size_t n_parts = count_parts(n_items * size * cost, n_items);
    const auto in_runs = in_cached_runs(size, cost, task);
    run(n_parts,
        [&](size_t number, Part& part) { in_runs(even_part(n_items, number, n_parts), part); });
    return n_parts;
  }

  void update(const Parameter<T>& parameter, const MatrixView<T>& gradient, size_t row,
              size_t column, Part& part) {
    const size_t place = row * parameter.stride + column;
    const Variables<T> variables{
        {parameter.values + place, gradient.rows, gradient.columns, parameter.stride},
        parameter.first + place,
        parameter.second + place};
    if (parameter.penalized) {
      part.squares += STEEPEST_DISPATCH(apply_step, step, gradient, variables);
      return;
    }
    Step unpenalized = step;
    unpenalized.l2 = 0;
    STEEPEST_DISPATCH(apply_step, unpenalized, gradient, variables);
  }

  std::vector<RangeTask> queued_;
  std::vector<Job> postponed_;
  Job filler_;
  std::vector<size_t> uneven_work_;  // queued before each sample, or empty if all is even
  size_t queued_work_ = 0, postponed_work_ = 0;
};

}  // namespace steepest::neural
