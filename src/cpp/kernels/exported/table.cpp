#include "kernels/exported/table.hpp"

#include <cmath>

#include "core/isa.hpp"
#include "kernels/bellman/sweep.hpp"
#include "kernels/sparse/dot.hpp"
#include "kernels/sparse/single_row.hpp"
#include "linalg/elementwise.hpp"
#include "linalg/product.hpp"

namespace steepest::exported {
namespace {

using linalg::Activation, linalg::kPad, linalg::Product;

constexpr size_t kSweptStates = 256;  // states in each call of the sweep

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
void last_columns(const MatrixView<const T>& x, const MatrixView<T>& weights, const T* bias,
                  const Activation& activation, const MatrixView<T>& output) {
  constexpr size_t kRows = 4 * linalg::kRowMultiple, kDepth = 128;
  alignas(64) T panel[kDepth * kPad] = {}, sums[kRows * kPad];
  for (size_t row = 0; row < x.rows; row += kRows) {
    const MatrixView<T> own{sums, std::min(kRows, x.rows - row), kPad};
    std::fill_n(sums, own.rows * kPad, T{0});
    for (size_t i = 0; i < own.rows; ++i) std::copy_n(bias, output.columns, own.row(i));
    for (size_t k = 0; k < x.columns; k += kDepth) {
      const MatrixView<T> part{panel, std::min(kDepth, x.columns - k), kPad};
      for (size_t j = 0; j < part.rows; ++j)
        std::copy_n(weights.row(k + j), output.columns, part.row(j));
      STEEPEST_DISPATCH(linalg::multiply, Product<T>{.a = x.row(row) + k,
                                                     .a_rows = {x.stride},
                                                     .a_depth = {1},
                                                     .b = part,
                                                     .c = sums,
                                                     .c_rows = {kPad},
                                                     .n_rows = own.rows,
                                                     .adds = true});
    }
    STEEPEST_DISPATCH(linalg::activate, activation, own);
    for (size_t i = 0; i < own.rows; ++i)
      std::copy_n(own.row(i), output.columns, output.row(row + i));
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
  const MatrixView<T> w{const_cast<T*>(weights), n_inputs, n_outputs};
  const MatrixView<T> y{output, n_rows, n_outputs};
  STEEPEST_DISPATCH(linalg::multiply, Product<T>{.a = x,
                                                 .a_rows = {n_inputs},
                                                 .a_depth = {1},
                                                 .b = w.some_columns(0, whole),
                                                 .c = output,
                                                 .c_rows = {n_outputs},
                                                 .n_rows = n_rows,
                                                 .bias = bias});
  STEEPEST_DISPATCH(linalg::activate, activation, y.some_columns(0, whole));
  if (whole == n_outputs) return;
  last_columns({x, n_rows, n_inputs}, w.some_columns(whole, n_outputs), bias + whole, activation,
               y.some_columns(whole, n_outputs));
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
    end = std::min(begin + kSweptStates, n_states);
    spare.resize(first_pair[end] - first_pair[begin]);
    STEEPEST_DISPATCH(bellman::sweep_states, model, values, values, Range{begin, end}, spare.data(),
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
