#include "kernels/exported/table.hpp"

#include <cmath>

#include "core/isa.hpp"
#include "kernels/bellman/sweep.hpp"
#include "kernels/neural/pointwise.hpp"
#include "kernels/neural/product.hpp"
#include "kernels/sparse/dot.hpp"
#include "kernels/sparse/single_row.hpp"

namespace steepest::exported {
namespace {

using neural::Activation, neural::kPad, neural::Patch, neural::Product;

double sparse_dot(size_t size, const int32_t* indices, const double* values,
                  const double* weights) {
  return STEEPEST_DISPATCH(sparse::row_dot, size, indices, values, weights);
}

void sparse_update(size_t size, const int32_t* indices, const double* values, double scale,
                   double* weights) {
  STEEPEST_DISPATCH(sparse::add_row, size, indices, values, scale, weights);
}

double sparse_pair_dot(size_t a_size, const int32_t* a_indices, const double* a_values,
                       size_t b_size, const int32_t* b_indices, const double* b_values) {
  return sparse::dot<int32_t, double>({{a_indices, a_size}, {a_values, a_size}},
                                      {{b_indices, b_size}, {b_values, b_size}});
}

// The product takes whole vectors, so the last few columns go through padded copies.
template <class T>
void last_columns(const Patch<const T>& x, const Patch<T>& weights, const T* bias,
                  const Activation& activation, const Patch<T>& output) {
  constexpr size_t kRows = 4 * neural::kRowMultiple, kDepth = 128;
  alignas(64) T panel[kDepth * kPad] = {}, sums[kRows * kPad];
  for (size_t row = 0; row < x.rows; row += kRows) {
    const Patch<T> own{sums, std::min(kRows, x.rows - row), kPad, kPad};
    std::fill_n(sums, own.rows * kPad, T{0});
    for (size_t i = 0; i < own.rows; ++i) std::copy_n(bias, output.width, own.row(i));
    for (size_t k = 0; k < x.width; k += kDepth) {
      const Patch<T> part{panel, std::min(kDepth, x.width - k), kPad, kPad};
      for (size_t j = 0; j < part.rows; ++j)
        std::copy_n(weights.row(k + j), output.width, part.row(j));
      STEEPEST_DISPATCH(
          neural::multiply,
          Product<T>{x.row(row) + k, {x.stride}, {1}, part, sums, {kPad}, own.rows, nullptr, true});
    }
    STEEPEST_DISPATCH(neural::activate, activation, own);
    for (size_t i = 0; i < own.rows; ++i)
      std::copy_n(own.row(i), output.width, output.row(row + i));
  }
}

template <class T>
void dense_forward(size_t n_rows, size_t n_inputs, size_t n_outputs, const T* x, const T* weights,
                   const T* bias, int kind, T* output) {
  const Activation activation{kind == STEEPEST_RELU      ? Activation::relu
                              : kind == STEEPEST_TANH    ? Activation::tanh
                              : kind == STEEPEST_SIGMOID ? Activation::sigmoid
                                                         : Activation::identity};
  const size_t whole = n_outputs / kPad * kPad;
  const Patch<T> w{const_cast<T*>(weights), n_inputs, n_outputs, n_outputs};
  const Patch<T> y{output, n_rows, n_outputs, n_outputs};
  STEEPEST_DISPATCH(
      neural::multiply,
      Product<T>{x, {n_inputs}, {1}, w.some_columns(0, whole), output, {n_outputs}, n_rows, bias});
  STEEPEST_DISPATCH(neural::activate, activation, y.some_columns(0, whole));
  if (whole == n_outputs) return;
  last_columns({x, n_rows, n_inputs, n_inputs}, w.some_columns(whole, n_outputs), bias + whole,
               activation, y.some_columns(whole, n_outputs));
}

// It makes no checkpoint, which could throw into the caller's C.
double bellman_backup(size_t n_states, const int64_t* first_pair, const int64_t* first_entry,
                      const int32_t* successors, const double* probabilities, const double* rewards,
                      double discount, const double* values, double* new_values,
                      int64_t* choices) try {
  const bellman::Model model{n_states,   size_t(first_pair[n_states]),
                             first_pair, first_entry,
                             successors, probabilities,
                             rewards,    discount};
  bellman::Extremes found{0, 0};
  std::vector<double> spare;
  for (size_t begin = 0, end; begin < n_states; begin = end) {
    end = std::min(begin + 256, n_states);
    spare.resize(first_pair[end] - first_pair[begin]);
    STEEPEST_DISPATCH(bellman::sweep_states, model, values, Range{begin, end}, spare.data(),
                      bellman::Outputs{new_values, choices, nullptr}, found);
  }
  return std::max(found.most_change, -found.least_change);
} catch (const std::bad_alloc&) {
  return NAN;
}

}  // namespace

const steepest_table table{
    STEEPEST_API_VERSION,  sparse_dot,           sparse_update, sparse_pair_dot,
    dense_forward<double>, dense_forward<float>, bellman_backup};

}  // namespace steepest::exported
