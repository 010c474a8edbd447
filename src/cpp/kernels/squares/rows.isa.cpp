#include "core/tiles.hpp"
#include "kernels/squares/residuals.hpp"

namespace steepest::STEEPEST_ISA {
namespace {

using Doubles = Vector<double>;
using Sum = squares::Compensated<Doubles>;

// Keeps the first 26 bits of each number, so that the product of two heads is exact.
STEEPEST_INLINE Doubles head_of(Doubles x) {
  constexpr uint64_t kHead = ~uint64_t{0} << 27;
  return __builtin_bit_cast(Doubles, __builtin_bit_cast(Vector<uint64_t>, x) & kHead);
}

// An exact product is the same whether or not the compiler fuses it with an addition.
STEEPEST_INLINE void add_product(Sum& sum, Doubles a, Doubles b) {
  const Doubles a_head = head_of(a), b_head = head_of(b);
  sum.add(a_head * b_head, a_head * (b - b_head) + (a - a_head) * b);
}

}  // namespace
}  // namespace steepest::STEEPEST_ISA

namespace steepest::squares {

using namespace STEEPEST_ISA;

template <class>
void add_residual(const double* row, double target, double weight, const ResidualSums& sums) {
  const auto [coef, high, low, width] = sums;
  Sum scores;
  for (size_t j = 0; j < width; j += kLanes<double>) {
    add_product(scores, load(row + j), load(coef + j));
  }
  Compensated<double> error{-target, sum_lanes<double>(scores.low)};
  for (size_t lane = 0; lane < kLanes<double>; ++lane) error.add(scores.high[lane]);
  const Doubles residual = Doubles{} - weight * (error.high + error.low);
  for (size_t j = 0; j < width; j += kLanes<double>) {
    Sum sum{load(high + j), load(low + j)};
    add_product(sum, load(row + j), residual);
    store(high + j, sum.high);
    store(low + j, sum.low);
  }
}

template void add_residual<Target>(const double*, double, double, const ResidualSums&);

}  // namespace steepest::squares
