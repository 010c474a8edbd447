// Shares out samples of different lengths.
#pragma once

#include "kernels/neural/pass.hpp"

namespace steepest::neural {

// Runs task(samples, part) on short runs of whole samples, and returns the number of parts. Each
// part has an even share of the tensor's rows, of which each costs `cost` multiplications.
// start(part) is called first on each.
template <class T, class Start, class Task>
size_t over_runs(Pass<T>& pass, const Tensor<T>& tensor, size_t cost, const Start& start,
                 const Task& task) {
  constexpr size_t kRunRows = 512;
  const auto rows_before = [&](size_t sample) { return tensor.start(sample) + sample; };
  const size_t n_parts = pass.count_parts(rows_before(pass.n_samples) * cost, pass.n_samples);
  pass.run(n_parts, [&](size_t number, auto& part) {
    start(part);
    const Range own = balanced_part(pass.n_samples, number, n_parts, rows_before);
    for (size_t begin = own.begin, end; begin < own.end; begin = end) {
      end = begin + 1;
      while (end < own.end && rows_before(end + 1) - rows_before(begin) <= kRunRows) ++end;
      task(Range{begin, end}, part);
    }
  });
  return n_parts;
}

template <class T, class Task>
void over_runs(Pass<T>& pass, const Tensor<T>& tensor, size_t cost, const Task& task) {
  over_runs(pass, tensor, cost, [](auto&) {}, task);
}

template <class T>
void clear_rows(const MatrixView<T>& matrix) {
  std::fill_n(matrix.data, matrix.rows * matrix.stride, 0);
}

}  // namespace steepest::neural
