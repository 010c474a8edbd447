#include "kernels/logistic/factors.hpp"

#include <cmath>

#include "core/pool.hpp"
#include "core/subnormals.hpp"
#include "kernels/smooth/algebra.hpp"

namespace steepest::logistic {
namespace {

constexpr size_t kGrain = 1 << 17;  // entries worth a thread
// A pivot that was replaced leaves the diagonal of U'U further than this share from the matrix's.
constexpr double kDiagonalError = 1e-6;

}  // namespace

template <class T>
bool factorise(MatrixView<const T> gram, MatrixView<T> upper) {
  const size_t side = gram.rows;
  smooth::Symmetric matrix(side);
  for (size_t i = 0; i < side; ++i) std::copy_n(gram.row(i) + i, side - i, matrix.row(i) + i);
  matrix.factorise();
  Array<double> diagonal(side, 0.0);
  bool is_definite = true;
  for (size_t i = 0; i < side; ++i) {
    const double* row = matrix.row(i);
    std::fill_n(upper.row(i), i, 0);
    std::copy_n(row + i, side - i, upper.row(i) + i);
    for (size_t j = i; j < side; ++j) diagonal[j] += row[j] * row[j];
    is_definite &= std::abs(diagonal[i] - gram.row(i)[i]) <= kDiagonalError * gram.row(i)[i];
  }
  return is_definite;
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
