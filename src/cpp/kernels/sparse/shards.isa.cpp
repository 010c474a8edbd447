#include "kernels/sparse/shards.hpp"

#include "core/tiles.hpp"
#include "kernels/sparse/entries.hpp"
#include "kernels/sparse/prefetch.hpp"

namespace steepest::STEEPEST_ISA {
namespace {

using sparse::Cell;
using sparse::Patch;

constexpr size_t kMostUnrolled = 8;  // vectors
constexpr size_t kLead = 16;         // entries by which the sums are fetched ahead

// to += value * from, for Count numbers, in the widest registers that they fill.
template <size_t Count, size_t Step = kLanes<double>>
STEEPEST_INLINE void add_few(double value, const double* from, double* to) {
  if constexpr (Count == 1) {
    *to += value * *from;
  } else if constexpr (Count >= Step) {
    store(to, load<double, Step>(to) + value * load<double, Step>(from));
    if constexpr (Count > Step) add_few<Count - Step, Step>(value, from + Step, to + Step);
  } else {
    add_few<Count, Step / 2>(value, from, to);
  }
}

// A row has some whole groups of kMostUnrolled vectors if it is wide, and then Rest more.
template <class Stored, bool kWide, size_t Rest>
[[gnu::noinline]] void run(const Patch patch, const MatrixView<const double> factors,
                           const bool squared, const MatrixView<double> sums) {
  const size_t width = kWide ? sums.columns : Rest, n_grouped = width - Rest;
  for (size_t k = patch.entries.begin; k < patch.entries.end; ++k) {
    const Cell cell = patch.cells[k];
    double value = sparse::value_at<Stored>(patch.values, k);
    if (squared) value *= value;
    const double* from = factors.data + cell.row * width;
    double* to = sums.data + cell.column * width;
    if constexpr (Rest > 1 || kWide) {
      const Cell later = patch.cells[smaller(k + kLead, patch.entries.end - 1)];
      const double* upcoming = sums.data + later.column * width;
      for (size_t c = 0; c < n_grouped; c += kMostUnrolled) {
        prefetch(address(upcoming + c));
        add_few<kMostUnrolled>(value, from + c, to + c);
      }
      prefetch(address(upcoming + n_grouped));
    }
    add_few<Rest>(value, from + n_grouped, to + n_grouped);
  }
}

}  // namespace
}  // namespace steepest::STEEPEST_ISA

namespace steepest::sparse {

template <class Target>
void add_patch(const Patch& patch, MatrixView<const double> factors, bool squared,
               MatrixView<double> sums) {
  using namespace STEEPEST_ISA;
  with_stored_type(patch.kind, [&]<class Stored>(Stored*) {
    with_count<kMostUnrolled>((sums.columns - 1) % kMostUnrolled + 1, [&]<size_t Rest>() {
      if (sums.columns == Rest) return run<Stored, false, Rest>(patch, factors, squared, sums);
      run<Stored, true, Rest>(patch, factors, squared, sums);
    });
  });
}

template void add_patch<STEEPEST_ISA::Target>(const Patch&, MatrixView<const double>, bool,
                                              MatrixView<double>);

}  // namespace steepest::sparse
