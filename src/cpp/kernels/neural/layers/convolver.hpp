// What the ways of computing a 2-D convolution have in common.
#pragma once

#include "kernels/neural/pass.hpp"

namespace steepest::neural {

// A convolution's shapes and arrays. The weights have a row for each channel of each tap.
template <class T>
struct ConvolutionPlan {
  Pair window, step, padding;
  MatrixView<T> weights;
  const T* bias;
  Tensor<T>& input;
  Tensor<T>& output;

  Range filters() const { return {0, output.shape.channels}; }

  // The numbers in the input and the output.
  size_t batch_room(const Pass<T>& pass) const {
    return input.start(pass.n_samples) * input.stride +
           output.start(pass.n_samples) * output.stride;
  }
};

inline size_t count_of(Range range) { return range.end - range.begin; }

// A thread calls `forward` and `backward` on a group of its images at a time.
template <class T>
class Convolver {
 public:
  using Part = typename Pass<T>::Part;

  virtual ~Convolver() = default;

  virtual size_t group_size() const = 0;

  // About as long as this many multiplications, for the pass's batch. Each comes before its pass.
  virtual size_t forward_cost(Pass<T>& pass) = 0;
  virtual size_t backward_cost(Pass<T>& pass, bool input_wanted) {
    return forward_cost(pass) * ((pass.learning != Learning::none) + input_wanted);
  }

  virtual void prepare_forward(Pass<T>&) {}
  virtual void forward(Range samples, Part& part) = 0;

  // A thread sums the gradient by some filters in this many numbers, in the convolver's own form.
  // The filters start on a cache line, and leave the padding out.
  virtual size_t sums_size(Range filters) const = 0;
  virtual void prepare_input_gradient(Pass<T>& pass) = 0;

  // `sums` is null if the weights do not learn. The input's gradient needs all the filters.
  virtual void backward(Range samples, Range filters, T* sums, bool input_wanted, Part& part) = 0;

  // Returns the gradient by those filters, from the sums of all threads. It may lie in `sums`.
  virtual MatrixView<T> weight_gradient(Pass<T>& pass, Range filters, T* sums) = 0;
};

template <class T>
void clear(const MatrixView<T>& matrix) {
  std::fill_n(matrix.data, matrix.rows * matrix.stride, 0);
}

// Calls visit(range) on the fewest even pieces of a range that have at most `most` items each.
template <class Visit>
void in_pieces(Range whole, size_t most, const Visit& visit) {
  const size_t size = whole.end - whole.begin, n_pieces = (size + most - 1) / most;
  for (size_t piece = 0; piece < n_pieces; ++piece) {
    const auto [begin, end] = even_part(size, piece, n_pieces);
    visit(Range{whole.begin + begin, whole.begin + end});
  }
}

}  // namespace steepest::neural
