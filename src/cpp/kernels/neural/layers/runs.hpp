// Shares out samples of different lengths.
#pragma once

#include "kernels/neural/pass.hpp"

namespace steepest::neural {

// A sample weighs one more than its rows, so that empty ones count too.
template <class T>
size_t rows_before(const Tensor<T>& tensor, size_t sample) {
  return tensor.start(sample) + sample;
}

// Calls visit(samples) on short runs of a part's samples, which have an even share of the rows.
template <class T, class Visit>
void each_sample_run(const Tensor<T>& tensor, size_t n_samples, size_t part, size_t n_parts,
                     const Visit& visit) {
  constexpr size_t kRunRows = 512;
  const auto before = [&](size_t sample) { return rows_before(tensor, sample); };
  // A sample goes to the part in which its middle lies.
  const auto middle = [&](size_t sample) {
    return (before(sample) + before(std::min(sample + 1, n_samples))) / 2;
  };
  const Range own = balanced_part(n_samples, part, n_parts, middle);
  for (size_t begin = own.begin, end; begin < own.end; begin = end) {
    end = begin + 1;
    while (end < own.end && before(end + 1) - before(begin) <= kRunRows) ++end;
    visit(Range{begin, end});
  }
}

// How many threads the tensor's rows are worth, if each costs `cost` multiplications.
template <class T>
size_t count_run_parts(const Pass<T>& pass, const Tensor<T>& tensor, size_t cost) {
  return pass.count_parts(rows_before(tensor, pass.n_samples) * cost, pass.n_samples);
}

// Runs task(samples, part) on all the runs.
template <class T, class Task>
void over_runs(Pass<T>& pass, const Tensor<T>& tensor, size_t cost, const Task& task) {
  const size_t n_parts = count_run_parts(pass, tensor, cost);
  pass.run(n_parts, [&](size_t number, auto& part) {
    each_sample_run(tensor, pass.n_samples, number, n_parts,
                    [&](Range samples) { task(samples, part); });
  });
}

template <class T>
void clear_rows(const MatrixView<T>& matrix) {
  std::fill_n(matrix.data, matrix.rows * matrix.stride, 0);
}

}  // namespace steepest::neural
