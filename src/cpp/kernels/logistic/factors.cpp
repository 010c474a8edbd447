#include "kernels/logistic/factors.hpp"

#include <functional>
#include <numeric>

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "core/subnormals.hpp"
#include "linalg/product.hpp"

namespace steepest::logistic {
namespace {

constexpr size_t kGrain = 1 << 17;  // entries worth a thread
// A factor is made in bands of rows that fill a product's tiles, and start on a whole vector.
constexpr size_t kBand = std::lcm(linalg::kRowMultiple, linalg::kPad);

// Takes the part of some finished rows out of a band. Both views start at the band's diagonal.
template <class T>
void subtract_earlier(const MatrixView<T>& earlier, const MatrixView<T>& band, Array<T>& products) {
  const linalg::Product<T> product{.a = earlier.data,
                                   .a_rows = {1},
                                   .a_depth = {earlier.stride},
                                   .b = earlier,
                                   .c = products.data(),
                                   .c_rows = {band.columns},
                                   .n_rows = band.rows};
  STEEPEST_DISPATCH(linalg::multiply, product);
  for (size_t i = 0; i < band.rows; ++i) {
    const T* own = &products[i * band.columns];
    std::transform(band.row(i), band.row(i) + band.columns, own, band.row(i), std::minus{});
  }
}

}  // namespace

template <class T>
bool factorise(MatrixView<const T> gram, MatrixView<T> upper) {
  const size_t side = gram.rows, width = linalg::padded(side);
  Array<T> values(side * width), products(kBand * width);
  const MatrixView<T> factor{values.data(), side, width};
  for (size_t first = 0; first < side; first += kBand) {
    checkpoint();
    const FlushSubnormals flush;
    const size_t end = std::min(first + kBand, side);
    for (size_t i = first; i < end; ++i) {
      std::fill(factor.row(i) + first, factor.row(i) + width, T{0});
      std::copy(gram.row(i) + i, gram.row(i) + side, factor.row(i) + i);
    }
    const MatrixView<T> columns = factor.some_columns(first, width);
    const MatrixView<T> band = columns.some_rows(first, end);
    if (first > 0) subtract_earlier(columns.some_rows(0, first), band, products);
    if (!STEEPEST_DISPATCH(eliminate, band)) return false;
    for (size_t i = first; i < end; ++i) {
      std::fill_n(upper.row(i), i, T{0});
      std::copy(factor.row(i) + i, factor.row(i) + side, upper.row(i) + i);
    }
  }
  return true;
}

template <class T>
void solve_all(span<const Equations<T>> systems) {
  size_t work = 0;
  for (const auto& system : systems) work += system.upper.rows * system.upper.rows;
  const size_t n_parts = std::min(count_parts(work, kGrain), systems.size());
  parallel_for(n_parts, [&](size_t part) {
    const FlushSubnormals flush;
    const auto [begin, end] = even_part(systems.size(), part, n_parts);
    for (size_t k = begin; k < end; ++k) STEEPEST_DISPATCH(substitute, systems[k]);
  });
}

template bool factorise(MatrixView<const float>, MatrixView<float>);
template bool factorise(MatrixView<const double>, MatrixView<double>);
template void solve_all(span<const Equations<float>>);
template void solve_all(span<const Equations<double>>);

}  // namespace steepest::logistic
