#include "kernels/neural/pass.hpp"

namespace steepest::neural {

template <class T>
void Pass<T>::queue_samples(size_t work, RangeTask task) {
  queued_.push_back(std::move(task));
  queued_work_ += work;
  if (n_threads == 1) run_queue();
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
  const size_t n_parts = count_parts(std::exchange(queued_work_, 0), n_samples);
  const std::vector<RangeTask> tasks = std::exchange(queued_, {});
  run_now(n_parts, [&](size_t number, Part& part) {
    for (const RangeTask& task : tasks) task(even_part(n_samples, number, n_parts), part);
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
  if (postponed_.empty()) return;
  const size_t n_parts = count_parts(std::exchange(postponed_work_, 0), n_threads);
  const std::vector<Job> jobs = std::exchange(postponed_, {});
  run_now(n_parts, [&](size_t number, Part& part) {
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
  postponed_.clear();
  queued_work_ = postponed_work_ = 0;
  collect(&Part::loss);
}

template class Pass<float>;
template class Pass<double>;

}  // namespace steepest::neural
