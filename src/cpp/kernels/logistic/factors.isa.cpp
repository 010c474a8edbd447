#include "kernels/logistic/factors.hpp"

#include "core/tiles.hpp"

namespace steepest::logistic {

using namespace STEEPEST_ISA;

namespace {

// Takes the rows above row i out of so many of its vectors, from a column on.
template <size_t Vectors, class T>
STEEPEST_INLINE void subtract_above(const MatrixView<T>& band, size_t i, size_t column) {
  Tile<T, 1, Vectors> tile;
  for (size_t k = 0; k < i; ++k) {
    tile.add_outer([&](size_t) { return band.row(k)[i]; }, band.row(k) + column);
  }
  tile.each([&](size_t, size_t v, Vector<T> sum) {
    T* const place = band.row(i) + column + v * kLanes<T>;
    store(place, load(place) - sum);
  });
}

}  // namespace

template <class, class T>
bool eliminate(const MatrixView<T>& band) {
  constexpr size_t kStep = kLanes<T>, kVectors = 6;
  for (size_t i = 0; i < band.rows; ++i) {
    size_t j = i / kStep * kStep;
    for (; j + kVectors * kStep <= band.columns; j += kVectors * kStep) {
      subtract_above<kVectors>(band, i, j);
    }
    for (; j < band.columns; j += kStep) subtract_above<1>(band, i, j);
    T* const row = band.row(i);
    if (!(row[i] > 0)) return false;
    const auto inverse = static_cast<T>(1 / __builtin_sqrt(row[i]));
    for (j = 0; j < i; ++j) row[j] = 0;
    for (; j < band.columns; ++j) row[j] *= inverse;
  }
  return true;
}

template <class, class T>
void substitute(const Equations<T>& system) {
  constexpr size_t kStep = kLanes<T>;
  const size_t side = system.upper.rows;
  T* x = system.vector;
  for (size_t i = 0; i < side; ++i) {
    const T* row = system.upper.row(i);
    const T solved = x[i] /= row[i];
    // Whole vectors end with the row, so that a load meets the store of the row before.
    size_t j = side;
    for (; j > i + kStep; j -= kStep) {
      store(x + j - kStep, load(x + j - kStep) - solved * load(row + j - kStep));
    }
    while (--j > i) x[j] -= solved * row[j];
  }
  for (size_t i = side; i-- > 0;) {
    const T* row = system.upper.row(i);
    Vector<T> even = {}, odd = {};
    size_t j = side;
    for (; j > i + 2 * kStep; j -= 2 * kStep) {
      even += load(row + j - kStep) * load(x + j - kStep);
      odd += load(row + j - 2 * kStep) * load(x + j - 2 * kStep);
    }
    T sum = sum_lanes<T>(even + odd);
    while (--j > i) sum += row[j] * x[j];
    x[i] = (x[i] - sum) / row[i];
  }
}

template bool eliminate<Target>(const MatrixView<float>&);
template bool eliminate<Target>(const MatrixView<double>&);
template void substitute<Target>(const Equations<float>&);
template void substitute<Target>(const Equations<double>&);

}  // namespace steepest::logistic
