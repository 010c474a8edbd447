// Shares out samples of different lengths.
#pragma once

#include "kernels/neural/pass.hpp"

namespace steepest::neural {

// A sample weighs one more than its rows, so that empty ones count too.
template <class T>
size_t rows_before(const Tensor<T>& tensor, size_t sample) {
  return tensor.start(sample) + sample;
}

// Calls visit(samples) on short runs of some samples.
template <class T, class Visit>
void each_sample_run(const Tensor<T>& tensor, Range own, const Visit& visit) {
  constexpr size_t kRunRows = 512;
  const auto before = [&](size_t sample) { return rows_before(tensor, sample); };
  for (size_t begin = own.begin, end; begin < own.end; begin = end) {
    end = begin + 1;
    while (end < own.end && before(end + 1) - before(begin) <= kRunRows) ++end;
    visit(Range{begin, end});
  }
}

// Queues task(samples, part) on all the runs, where each row costs `cost` multiplications.
template <class T, class Task>
void queue_runs(Pass<T>& pass, const Tensor<T>& tensor, size_t cost, const Task& task) {
  pass.queue_sequences(tensor, cost, [&tensor, task](Range own, auto& part) {
    each_sample_run(tensor, own, [&](Range samples) { task(samples, part); });
  });
}

template <class T>
void clear_rows(const MatrixView<T>& matrix) {
  std::fill_n(matrix.data, matrix.rows * matrix.stride, 0);
}

}  // namespace steepest::neural
