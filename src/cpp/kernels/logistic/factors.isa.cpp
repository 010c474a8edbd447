#include "kernels/logistic/factors.hpp"

#include "core/tiles.hpp"

namespace steepest::logistic {

using namespace STEEPEST_ISA;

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

template void substitute<Target>(const Equations<float>&);
template void substitute<Target>(const Equations<double>&);

}  // namespace steepest::logistic
