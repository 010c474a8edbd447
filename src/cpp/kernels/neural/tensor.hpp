// The values that pass between two layers, and their gradient.
#pragma once

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "kernels/neural/plan.hpp"
#include "kernels/neural/words.hpp"

namespace steepest::neural {

// The sparse rows of a batch.
template <class T>
struct SparseRows {
  const int64_t* starts;
  const int32_t* columns;
  const T* values;
  const int64_t* chosen;
};

// Rows that are a multiple of this far apart would crowd into a few sets of the cache.
inline constexpr size_t kCrowdedStride = 128;

inline size_t spread_stride(size_t width) {
  return padded(width) + (padded(width) % kCrowdedStride == 0 ? kPad : 0);
}

// Makes an array at least this long. Whatever it gains is zero.
template <class T>
T* grown(Array<T>& array, size_t size) {
  if (array.size() < size) array.resize(size, 0);
  return array.data();
}

template <class T>
void clear_padding(const MatrixView<T>& matrix, size_t channels) {
  for (size_t i = 0; i < matrix.rows; ++i) {
    std::fill(matrix.row(i) + channels, matrix.row(i) + matrix.columns, 0);
  }
}

// A matrix with a row for each position of each sample. The padding of a gradient is always zero.
// The values have been through the activation, and the gradient is by the values before it.
template <class T>
class Tensor {
 public:
  explicit Tensor(Shape own_shape, Activation own_activation = {})
      : shape(own_shape),
        activation(own_activation),
        stride(shape.pixels() == 1 ? spread_stride(shape.channels) : padded(shape.channels)) {}

  Shape shape;
  Activation activation;
  size_t stride;
  bool is_input = false;               // of the network, so that only the first layer reads it
  bool only_peaks_are_read = false;    // that is, each sample's largest value in each channel
  std::vector<const Tensor*> addends;  // which join the values before the activation

  // Sample i has the rows from start(i) to start(i + 1). A packed sample may have none.
  size_t start(size_t i) const {
    return shape.is_packed() ? batch_->starts[i] : i * shape.pixels();
  }
  Range rows(Range samples) const { return {start(samples.begin), start(samples.end)}; }
  Array<size_t>& starts() { return batch_->starts; }

  MatrixView<T> values(Range samples) const { return value_rows(rows(samples)); }
  MatrixView<T> gradient(Range samples) const { return gradient_rows(rows(samples)); }
  MatrixView<T> value_rows(Range some) const { return view(batch_->values, some); }
  MatrixView<T> gradient_rows(Range some) const { return view(*gradient_, some); }

  // Either may stand in for the values of the network's input. An embedding's output has the words
  // too, which say what rows are equal.
  const Words*& words() const { return batch_->words; }
  const SparseRows<T>*& sparse() const { return batch_->sparse; }

  // A layer calls these once on each part that it has just written.
  void finish_values(const MatrixView<T>& part) const {
    for (const Tensor* addend : addends) {
      MatrixView<T> term = part;
      term.data = addend->batch_->values.data() + (part.data - batch_->values.data());
      STEEPEST_DISPATCH(linalg::add, term, part);
    }
    STEEPEST_DISPATCH(linalg::activate, activation, part);
  }
  void finish_gradient(const MatrixView<T>& part) const {
    if (activation.kind == Activation::identity) return;
    MatrixView<T> outputs = part;
    outputs.data = batch_->values.data() + (part.data - gradient_->data());
    STEEPEST_DISPATCH(linalg::differentiate, activation, outputs, part);
  }

  void make_room_for_values(size_t n_samples) { make_room(batch_->values, n_samples); }
  void make_room_for_gradient(size_t n_samples) { make_room(*gradient_, n_samples); }

  void swap_values(Tensor& other) { batch_->values.swap(other.batch_->values); }

  // The same values, as a branch reads them. The branch's gradient is by those values, and is
  // written over this tensor's unless it is to lie `apart`.
  Tensor for_branch(bool apart) const {
    Tensor other(shape);
    other.batch_ = batch_;
    if (!apart) other.gradient_ = gradient_;
    return other;
  }

 private:
  struct Batch {
    Array<T> values;
    Array<size_t> starts;
    const Words* words = nullptr;
    const SparseRows<T>* sparse = nullptr;
  };

  MatrixView<T> view(Array<T>& store, Range some) const {
    return {store.data() + some.begin * stride, some.end - some.begin, padded(shape.channels),
            stride};
  }

  void make_room(Array<T>& store, size_t n_samples) const {
    size_t size;
    if (__builtin_mul_overflow(start(n_samples), stride, &size) || size > store.max_size()) {
      throw std::bad_alloc();
    }
    grown(store, size);
  }

  std::shared_ptr<Batch> batch_ = std::make_shared<Batch>();
  std::shared_ptr<Array<T>> gradient_ = std::make_shared<Array<T>>();
};

}  // namespace steepest::neural
