// Brings a caller's rows into a network's input, a batch at a time.
//
// Loading does not depend on the weights. So with many threads it is done ahead, where it needs no
// barrier of its own, or where there are several batches to share out.
#pragma once

#include <atomic>

#include "kernels/neural/pass.hpp"
#include "kernels/neural/pointwise.hpp"

namespace steepest::neural {

// A matrix of integers, in which zeros are padding.
struct Ids {
  const void* data = nullptr;
  size_t columns = 0;
  size_t item_size = 0;  // in bytes
  bool is_signed = false;
};

// A caller's rows, of which one kind is given.
template <class T>
struct Input {
  size_t n_rows;
  const float* singles = nullptr;
  const double* doubles = nullptr;
  SparseRows<T> sparse = {};
  Ids ids = {};
};

// One or more rows of an input, in batches of one size. The last may be shorter.
struct Batches {
  span<const int64_t> rows;
  size_t size;

  size_t count() const { return (rows.size() - 1) / size + 1; }
  span<const int64_t> operator[](size_t number) const {
    return rows.subspan(number * size, std::min(size, rows.size() - number * size));
  }
};

// Calls visit(padded, offset, size) on each run of numbers that an unpadded copy has at `offset`.
template <class T, class Visit>
void each_unpadded_run(const MatrixView<T>& matrix, size_t channels, const Visit& visit) {
  if (matrix.stride == channels) return visit(matrix.data, size_t{0}, matrix.rows * channels);
  for (size_t i = 0; i < matrix.rows; ++i) visit(matrix.row(i), i * channels, channels);
}

template <class T>
void read_rows(const MatrixView<T>& matrix, size_t channels, T* to) {
  each_unpadded_run(matrix, channels,
                    [&](T* from, size_t at, size_t size) { std::copy_n(from, size, to + at); });
}

// Returns whether the numbers are finite.
template <class T, class From>
bool write_rows(const From* from, size_t channels, const MatrixView<T>& matrix) {
  bool finite = true;
  each_unpadded_run(matrix, channels, [&](T* to, size_t at, size_t size) {
    finite &= STEEPEST_DISPATCH(convert, from + at, size, to);
  });
  return finite;
}

template <class T>
class Loader {
 public:
  Loader(Pass<T>& pass, Tensor<T>& tensor) : pass_(pass), tensor_(tensor), next_(tensor.shape) {}

  // Starts a pass over a batch. They come in order, from the first. Returns whether it is finite.
  bool load(const Input<T>& input, const Batches& batches, size_t number, size_t n_threads);

  // May have the coming backward pass load the next batch too.
  void look_ahead(const Input<T>& input, const Batches& batches, size_t next_number);

 private:
  using Part = typename Pass<T>::Part;

  struct Cut {
    size_t n_parts;
    bool by_columns;
  };

  Cut cut_for(size_t n_samples) const;
  void load_part(const Input<T>& input, span<const int64_t> chosen, Cut cut, size_t number,
                 Tensor<T>& to, Part& part);
  void load_words(const Ids& ids, const Batches& batches, size_t number);

  Pass<T>& pass_;
  Tensor<T>& tensor_;
  Tensor<T> next_;
  bool has_next_ = false;
  std::atomic<bool> is_finite_{true};
  SparseRows<T> sparse_{};
  std::vector<Words> next_words_;
  std::vector<Array<size_t>> slots_;  // for each part that numbers words
};

}  // namespace steepest::neural
