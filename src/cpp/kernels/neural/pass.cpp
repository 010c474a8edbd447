#include "kernels/neural/pass.hpp"

namespace steepest::neural {

template <class T>
void Pass<T>::queue_samples(size_t work, RangeTask task) {
  queued_.push_back(std::move(task));
  queued_work_ += work;
  if (n_threads == 1) run_queue();
}

template <class T>
void Pass<T>::queue_sequences(const Tensor<T>& tensor, size_t cost, RangeTask task) {
  uneven_work_.resize(n_samples + 1, 0);
  for (size_t i = 0; i <= n_samples; ++i) uneven_work_[i] += tensor.start(i) * cost;
  // A sample weighs one more than its rows, so that empty ones count too.
  queue_samples(n_samples * cost, std::move(task));
}

template <class T>
void Pass<T>::queue_rows(const Tensor<T>& tensor, size_t work, RangeTask task) {
  const bool samples_share_evenly =
      tensor.shape.pixels() == 1 || (!tensor.shape.is_packed() && n_samples >= n_threads);
  if (samples_share_evenly) {
    return queue_samples(work, [&tensor, task = std::move(task)](Range samples, Part& part) {
      task(tensor.rows(samples), part);
    });
  }
  const size_t n_rows = tensor.start(n_samples), n_parts = count_parts(work, n_rows);
  run(n_parts, [&](size_t number, Part& part) { task(even_part(n_rows, number, n_parts), part); });
}

template <class T>
void Pass<T>::run_queue() {
  if (queued_.empty()) return;
  const std::vector<RangeTask> tasks = std::exchange(queued_, {});
  const std::vector<size_t> uneven = std::exchange(uneven_work_, {});
  const size_t even = std::exchange(queued_work_, 0);
  const size_t n_parts = count_parts(even + (uneven.empty() ? 0 : uneven.back()), n_samples);
  const auto work_before = [&](size_t sample) {
    return uneven[sample] + even / n_samples * sample;
  };
  run_now(n_parts, [&](size_t number, Part& part) {
    const Range own = uneven.empty() || n_parts == 1
                          ? even_part(n_samples, number, n_parts)
                          : sample_part(n_samples, number, n_parts, work_before);
    if (own.begin == own.end) return;
    for (const RangeTask& task : tasks) task(own, part);
  });
}

template <class T>
void Pass<T>::postpone(size_t work, size_t n_pieces, PieceTask task) {
  postponed_.push_back({n_pieces, std::move(task)});
  postponed_work_ += work;
  if (n_threads == 1) finish();
}

template <class T>
void Pass<T>::finish() {
  run_queue();
  const Job filler = std::exchange(filler_, {});
  if (postponed_.empty() && filler.n_pieces == 0) return;
  const size_t n_parts = count_parts(std::exchange(postponed_work_, 0), n_threads);
  const std::vector<Job> jobs = std::exchange(postponed_, {});
  run_now(n_parts + filler.n_pieces, [&](size_t number, Part& part) {
    if (number >= n_parts) return filler.task(number - n_parts, part);
    // The pieces are dealt round, from the first layer on. So that layer, often the largest, has
    // the same threads as in the forward pass.
    size_t first = number;
    for (auto job = jobs.rbegin(); job != jobs.rend(); ++job) {
      for (; first < job->n_pieces; first += n_parts) job->task(first, part);
      first -= job->n_pieces;
    }
  });
}

template <class T>
void Pass<T>::abandon() {
  queued_.clear();
  uneven_work_.clear();
  postponed_.clear();
  filler_ = {};
  queued_work_ = postponed_work_ = 0;
  collect(&Part::loss);
}

template class Pass<float>;
template class Pass<double>;

}  // namespace steepest::neural
