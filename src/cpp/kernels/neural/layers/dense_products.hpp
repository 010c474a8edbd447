// The three products of a dense layer, on one thread. Each skips the zeros of a factor if that is
// quicker. The views that they are given leave their padding out.
#pragma once

#include "kernels/neural/pass.hpp"
#include "linalg/product.hpp"
#include "linalg/product_skipping.hpp"

namespace steepest::neural {

using linalg::Factor, linalg::SkippingProduct;

// Blocks whose operands share the second-level cache.
inline constexpr size_t kBlockDepth = 512, kBlockRows = 12 * linalg::kRowMultiple;
inline constexpr size_t kBlockColumns = 336;

// The cost of skipping is an estimate, so it must promise to save a tenth.
inline constexpr double kWorthSkipping = 0.9;

// Calls visit(begin, end) on the fewest even blocks of at most `most`, which start on cache lines.
template <class Visit>
void each_block(size_t size, size_t most, const Visit& visit) {
  const size_t n_blocks = (size + most - 1) / most;
  for (size_t number = 0; number < n_blocks; ++number) {
    const auto [begin, end] = line_part(size, number, n_blocks);
    visit(begin, end);
  }
}

// A padded matrix in one of a thread's spare arrays.
template <class T>
MatrixView<T> spare(typename Pass<T>::Part& part, size_t number, size_t n_rows, size_t n_columns) {
  const size_t stride = spread_stride(n_columns);
  return {grown(part.spares[number], n_rows * stride), n_rows, n_columns, stride};
}

template <class T>
double cost_of(const SkippingProduct<T>& product) {
  return STEEPEST_DISPATCH(linalg::skipping_cost, product);
}

// Unless it `skips`, B may not be transposed.
template <class T>
void run_product(const SkippingProduct<T>& p, bool skips, typename Pass<T>::Part& part) {
  if (skips) {
    STEEPEST_DISPATCH(linalg::multiply_skipping, p);
  } else {
    const linalg::Axis down{p.a.stored.stride}, across{1};
    STEEPEST_DISPATCH(linalg::multiply,
                      linalg::Product<T>{.a = p.a.stored.data,
                                         .a_rows = p.a.transposed ? across : down,
                                         .a_depth = p.a.transposed ? down : across,
                                         .b = p.b.stored,
                                         .c = p.c.data,
                                         .c_rows = {p.c.stride},
                                         .n_rows = p.c.rows,
                                         .bias = p.bias,
                                         .adds = p.adds});
  }
  part.count_work(p.c.rows * p.c.columns * (p.a.columns() + Pass<T>::kPassCost));
}

// y = x w + bias. Calls finish(rows) on each block of the padded y while it is in cache. A row has
// the same bits whether or not its zeros are skipped, so they do not depend on the other rows.
template <class T, class Finish>
void multiply_values(const MatrixView<T>& x, const MatrixView<T>& w, const T* bias,
                     const MatrixView<T>& y, typename Pass<T>::Part& part, const Finish& finish) {
  for (size_t i = 0; i < y.rows; i += kBlockRows) {
    const MatrixView<T> c = y.some_rows(i, std::min(i + kBlockRows, y.rows));
    each_block(w.rows, kBlockDepth, [&](size_t first, size_t last) {
      const MatrixView<T> a = x.some_rows(i, i + c.rows).some_columns(first, last);
      const MatrixView<T> b = w.some_rows(first, last);
      const bool skips = cost_of<T>({{a}, {b}, c.some_columns(0, w.columns)}) < kWorthSkipping;
      // The skipping product clears the padding by itself.
      each_block(skips ? w.columns : c.columns, kBlockColumns, [&](size_t begin, size_t end) {
        const MatrixView<T> own = c.some_columns(begin, end);
        SkippingProduct<T> product{{a}, {b.some_columns(begin, end)}, own};
        const bool apart = first > 0 && skips;  // as the dense product sums a block before it adds
        if (apart) product.c = spare<T>(part, 1, own.rows, own.columns);
        if (first == 0 && bias) product.bias = bias + begin;
        product.adds = first > 0 && !apart;
        run_product(product, skips, part);
        if (apart) STEEPEST_DISPATCH(linalg::add, product.c, own);
      });
    });
    finish(c);
  }
}

// by_x = (w by_y')', which spares a few rows the transposing of w.
template <class T>
void multiply_few_back(const MatrixView<T>& by_y, const MatrixView<T>& w, const MatrixView<T>& by_x,
                       typename Pass<T>::Part& part) {
  const MatrixView<T> turned_y = spare<T>(part, 0, w.columns, by_y.rows);
  const MatrixView<T> turned_x = spare<T>(part, 1, w.rows, by_y.rows);
  STEEPEST_DISPATCH(linalg::transpose, by_y, turned_y);
  run_product<T>({{w}, {turned_y}, turned_x}, false, part);
  STEEPEST_DISPATCH(linalg::transpose, turned_x, by_x.some_columns(0, padded(by_x.columns)));
}

// by_x = by_y w'. Calls finish(block) on each padded block of by_x while it is in cache.
template <class T, class Finish>
void multiply_back(const MatrixView<T>& by_y, const MatrixView<T>& w, const MatrixView<T>& by_x,
                   typename Pass<T>::Part& part, const Finish& finish) {
  constexpr size_t kCopiedColumns = 64;  // of w', for the dense product
  const bool skips = cost_of<T>({{by_y}, {w, true}, by_x}) < kWorthSkipping;
  if (!skips && by_y.rows <= kPad) {
    multiply_few_back(by_y, w, by_x, part);
    return finish(by_x.some_columns(0, padded(by_x.columns)));
  }
  each_block(w.rows, skips ? kBlockColumns : kCopiedColumns, [&](size_t begin, size_t end) {
    Factor<T> b{w.some_rows(begin, end), true};
    if (!skips) {
      const MatrixView<T> copy = spare<T>(part, 0, w.columns, padded(end - begin));
      STEEPEST_DISPATCH(linalg::transpose, b.stored, copy);
      b = {copy};
    }
    for (size_t i = 0; i < by_y.rows; i += kBlockRows) {
      const MatrixView<T> a = by_y.some_rows(i, std::min(i + kBlockRows, by_y.rows));
      const MatrixView<T> c = by_x.some_rows(i, i + a.rows).some_columns(begin, end);
      run_product<T>({{a}, b, c}, skips, part);
      finish(c.some_columns(0, padded(c.columns)));
    }
  });
}

// x' by_y, the gradient by the weights, in strips that go to the optimiser while they are in cache.
template <class T, class Take>
class WeightGradient {
 public:
  using Part = typename Pass<T>::Part;

  WeightGradient(const MatrixView<T>& x, const MatrixView<T>& by_y, Part& part, const Take& take)
      : x_(x), by_y_(by_y), part_(part), take_(take) {}

  // Calls take(strip, row, column) on each strip.
  void find() {
    // Transposing a strip takes as long as the dense product does for this many samples.
    constexpr double kTransposing = 5;
    const size_t n_inputs = x_.columns, n_outputs = by_y_.columns;
    if (x_.rows == 0) return skip_nothing();
    const double by_values = cost_of<T>({{x_, true}, {by_y_}, {nullptr, n_inputs, n_outputs}});
    const double by_gradient =
        cost_of<T>({{by_y_, true}, {x_}, {nullptr, n_outputs, n_inputs}}) + kTransposing / x_.rows;
    if (std::min(by_values, by_gradient) >= kWorthSkipping) return skip_nothing();
    by_values <= by_gradient ? skip_values() : skip_gradient();
  }

 private:
  static constexpr size_t kStripRows = 112;  // the widest panel, if the strip is transposed

  void skip_nothing() {
    each_block(by_y_.columns, kBlockColumns, [&](size_t begin, size_t end) {
      for (size_t first = 0; first < x_.columns; first += linalg::kRowMultiple) {
        const size_t last = std::min(first + linalg::kRowMultiple, x_.columns);
        take_(multiply(x_.some_columns(first, last), by_y_.some_columns(begin, end), false), first,
              begin);
      }
    });
  }

  void skip_values() {
    each_block(by_y_.columns, kBlockColumns, [&](size_t begin, size_t end) {
      each_block(x_.columns, kStripRows, [&](size_t first, size_t last) {
        take_(multiply(x_.some_columns(first, last), by_y_.some_columns(begin, end), true), first,
              begin);
      });
    });
  }

  // Only a left factor's zeros can be skipped, so this finds each strip's transpose first.
  void skip_gradient() {
    each_block(by_y_.columns, kBlockColumns, [&](size_t begin, size_t end) {
      each_block(x_.columns, kStripRows, [&](size_t first, size_t last) {
        const MatrixView<T> transposed =
            multiply(by_y_.some_columns(begin, end), x_.some_columns(first, last), true);
        each_block(transposed.columns, kPad, [&](size_t from, size_t to) {
          const MatrixView<T> strip = spare<T>(part_, 1, to - from, transposed.rows);
          STEEPEST_DISPATCH(linalg::transpose, transposed.some_columns(from, to), strip);
          take_(strip, first + from, begin);
        });
      });
    });
  }

  // Returns left' right, in the first spare array.
  MatrixView<T> multiply(const MatrixView<T>& left, const MatrixView<T>& right, bool skips) {
    const MatrixView<T> c = spare<T>(part_, 0, left.columns, right.columns);
    if (left.rows == 0) std::fill_n(c.data, c.rows * c.stride, 0);
    each_block(left.rows, kBlockDepth, [&](size_t begin, size_t end) {
      const Factor<T> a{left.some_rows(begin, end), true};
      run_product<T>({.a = a, .b = {right.some_rows(begin, end)}, .c = c, .adds = begin > 0}, skips,
                     part_);
    });
    return c;
  }

  const MatrixView<T> x_, by_y_;
  Part& part_;
  const Take& take_;
};

template <class T, class Take>
void find_weight_gradient(const MatrixView<T>& x, const MatrixView<T>& by_y,
                          typename Pass<T>::Part& part, const Take& take) {
  WeightGradient<T, Take>(x, by_y, part, take).find();
}

}  // namespace steepest::neural
