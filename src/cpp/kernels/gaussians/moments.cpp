#include "kernels/gaussians/moments.hpp"

#include <cmath>
#include <limits>

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "core/sums.hpp"
#include "linalg/gram.hpp"
#include "linalg/product.hpp"

namespace steepest::gaussians {
namespace {

constexpr size_t kBlock = 3 * linalg::kGramRows;
constexpr size_t kDiagonalBlock = 128;  // points, whose gaps and squares stay in cache
constexpr size_t kSumGrain = 1 << 15;   // additions worth a thread

// The points of a block that have weight in one component. Most have none to speak of in most.
template <class T>
size_t choose_points(const T* weights, size_t n_components, size_t component, Range block,
                     size_t* chosen) {
  constexpr T kNegligible = std::numeric_limits<T>::epsilon() / 1024;
  size_t count = 0;
  for (size_t i = block.begin; i < block.end; ++i) {
    chosen[count] = i;
    count += weights[i * n_components + component] > kNegligible;
  }
  return count;
}

template <class T>
void sum_full(MatrixView<const T> points, const T* weights, MatrixView<const T> centres,
              Range range, Range components, double* moments) {
  const size_t side = points.columns + 1;
  const linalg::Triangle triangle = linalg::triangle_for<T>(side);
  linalg::GramAdder<T> adder(triangle);
  Array<double> sums((components.end - components.begin) * triangle.size(), 0.0);
  const auto sums_of = [&](size_t k) { return &sums[(k - components.begin) * triangle.size()]; };
  size_t chosen[kBlock];
  double roots[kBlock];
  const Strided<T> X{points.data, points.rows, points.columns,
                     static_cast<ptrdiff_t>(points.stride), 1};
  for (size_t first = range.begin; first < range.end; first += kBlock) {
    const Range block{first, std::min(first + kBlock, range.end)};
    for (size_t k = components.begin; k < components.end; ++k, checkpoint()) {
      const size_t count = choose_points(weights, centres.rows, k, block, chosen);
      for (size_t c = 0; c < count; ++c)
        roots[c] = std::sqrt(weights[chosen[c] * centres.rows + k]);
      const linalg::ShiftedRows<T, T> B{
          .X = X, .shift = centres.row(k), .roots = roots, .chosen = chosen};
      adder.add(B, {0, count}, sums_of(k));
    }
  }
  for (size_t k = components.begin; k < components.end; ++k) {
    double* matrix = moments + k * side * side;
    linalg::unfold(triangle, sums_of(k), matrix);
    std::rotate(matrix, matrix + (side - 1) * side, matrix + side * side);
  }
}

template <class T>
void sum_diagonal(MatrixView<const T> points, const T* weights, MatrixView<const T> centres,
                  Range range, Range components, double* moments) {
  const size_t d = points.columns, width = linalg::padded(d + 1), size = 2 * (d + 1);
  Array<T> left(kDiagonalBlock), right(kDiagonalBlock * 2 * width, T{0}), sums(2 * width);
  std::fill(moments + components.begin * size, moments + components.end * size, 0.0);
  size_t chosen[kDiagonalBlock];
  for (size_t first = range.begin; first < range.end; first += kDiagonalBlock) {
    const Range block{first, std::min(first + kDiagonalBlock, range.end)};
    for (size_t k = components.begin; k < components.end; ++k, checkpoint()) {
      const size_t count = choose_points(weights, centres.rows, k, block, chosen);
      if (count == 0) continue;
      for (size_t c = 0; c < count; ++c) {
        const T* point = points.row(chosen[c]);
        const T* centre = centres.row(k);
        left[c] = weights[chosen[c] * centres.rows + k];
        T* __restrict gap = &right[c * 2 * width];
        T* __restrict square = gap + width;
        for (size_t j = 0; j < d; ++j) gap[j] = point[j] - centre[j];
        for (size_t j = 0; j < d; ++j) square[j] = gap[j] * gap[j];
        gap[d] = 1;
        square[d] = 1;
      }
      const linalg::Product<T> product{.a = left.data(),
                                       .a_rows = {1},
                                       .a_depth = {1},
                                       .b = {right.data(), count, 2 * width},
                                       .c = sums.data(),
                                       .c_rows = {2 * width},
                                       .n_rows = 1};
      STEEPEST_DISPATCH(linalg::multiply, product);
      for (size_t r = 0; r < 2; ++r) {
        for (size_t j = 0; j <= d; ++j) moments[k * size + r * (d + 1) + j] += sums[r * width + j];
      }
    }
  }
}

}  // namespace

template <class T>
void weighted_moments(MatrixView<const T> points, const T* weights, MatrixView<const T> centres,
                      bool full, double* moments) {
  const size_t size = centres.rows * (full ? points.columns + 1 : 2) * (points.columns + 1);
  const size_t n_threads = count_parts(points.rows, 2 * kBlock);
  const size_t input_bytes = points.rows * points.columns * sizeof(T);
  std::vector<Array<double>> parts(
      std::min(n_threads, most_tables(size * sizeof(double), input_bytes)));
  for (Array<double>& part : parts) part.resize(size);
  // Threads that get no table of their own share one, by component.
  const size_t n_groups = std::min(n_threads / parts.size(), centres.rows);
  parallel_for(parts.size() * n_groups, [&](size_t task) {
    const size_t p = task / n_groups;
    const auto sum = full ? sum_full<T> : sum_diagonal<T>;
    sum(points, weights, centres, even_part(points.rows, p, parts.size()),
        even_part(centres.rows, task % n_groups, n_groups), parts[p].data());
  });
  parallel_ranges(size, kSumGrain / parts.size() + 1, [&](Range some) {
    std::copy(&parts[0][some.begin], parts[0].data() + some.end, moments + some.begin);
    for (const Array<double>& part : span(parts).subspan(1)) {
      for (size_t i = some.begin; i < some.end; ++i) moments[i] += part[i];
    }
  });
}

template void weighted_moments(MatrixView<const float>, const float*, MatrixView<const float>, bool,
                               double*);
template void weighted_moments(MatrixView<const double>, const double*, MatrixView<const double>,
                               bool, double*);

}  // namespace steepest::gaussians
