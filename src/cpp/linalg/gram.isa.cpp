#include "linalg/gram.hpp"

#include "core/tiles.hpp"

namespace steepest::STEEPEST_ISA {
namespace {

using linalg::RowList;
using linalg::ShiftedRows;

// A tile's rows are columns of one strip, so one packed copy serves both sides of the product.
// On AVX2, four rows by three vectors and their operands fill the 16 registers.
template <class Real>
constexpr size_t kTileRows = kLanes<Real> < kRegisters / 4 ? kLanes<Real> : kRegisters / 4;
template <class Real>
constexpr size_t kTileVectors = (kRegisters - 1) / (kTileRows<Real> + 1);
template <class Real>
constexpr size_t kPanel = kTileVectors<Real> * kLanes<Real>;

// A list of rows is made if one of a few evenly spaced rows can be spared, and if this many tiles
// would use it.
constexpr size_t kProbeStep = 24, kLeastTilesForList = 3;

// Where the rows of a block lie in a matrix, and their factors.
template <class Real>
struct Block {
  size_t count;
  size_t step;  // of the strips into which it is packed
  ptrdiff_t rows[linalg::kGramRows];
  Real roots[linalg::kGramRows];
};

// Packs whole strips of a matrix whose rows have no gaps.
template <class T, class Real>
void pack_by_rows(const ShiftedRows<T, Real>& B, const Block<Real>& block, size_t n_strips,
                  Real* strips) {
  constexpr size_t kN = kLanes<Real>;
  const Real* shift = B.shift;
  const size_t step = block.step;
  for (size_t k = 0; k < block.count; ++k) {
    const T* from = B.X.data + block.rows[k] * B.X.row_step;
    const Real root = block.roots[k];
    Real* to = strips + k * kN;
    for (size_t j = 0; j < n_strips * kN; j += kN, to += step) {
      const auto values = __builtin_convertvector((load<T, kN>(from + j)), Vector<Real>);
      store(to, root * (values - load(shift + j)));
    }
  }
}

template <class T, class Real, size_t... Lane>
void pack_by_columns(const ShiftedRows<T, Real>& B, const Block<Real>& block, size_t n_strips,
                     Real* strips, std::index_sequence<Lane...>) {
  constexpr size_t kN = kLanes<Real>;
  const ptrdiff_t row_step = B.X.row_step;
  for (size_t j = 0; j < n_strips * kN; j += kN, strips += block.step) {
    const T* const columns[] = {B.X.column(j + Lane)...};
    const Vector<Real> shift = load(B.shift + j);
    for (size_t k = 0; k < block.count; ++k) {
      const ptrdiff_t place = block.rows[k] * row_step;
      store(strips + k * kN, block.roots[k] * (Vector<Real>{columns[Lane][place]...} - shift));
    }
  }
}

template <class T, class Real>
void pack_lane(const Strided<T>& matrix, size_t column, Real shift, const Block<Real>& block,
               Real* lane) {
  const T* from = matrix.column(column);
  for (size_t k = 0; k < block.count; ++k) {
    const auto gap = static_cast<Real>(from[block.rows[k] * matrix.row_step] - shift);
    lane[k * kLanes<Real>] = block.roots[k] * gap;
  }
}

template <class Real>
STEEPEST_INLINE void add_to_doubles(Vector<Real> sum, double* to) {
  constexpr size_t kN = kLanes<double>;
  Vector<double> parts[kLanes<Real> / kN];
  const auto wide = __builtin_convertvector(sum, Vector<double, kLanes<Real>>);
  __builtin_memcpy(parts, &wide, sizeof wide);
  STEEPEST_UNROLL
  for (size_t h = 0; h < kLanes<Real> / kN; ++h) store(to + h * kN, load(to + h * kN) + parts[h]);
}

// Lists the rows in which a tile's lanes, from `lane` on, are not all zero.
template <class Real>
void list_rows(const Real* strip, size_t lane, size_t n_rows, RowList& list) {
  constexpr size_t kN = kLanes<Real>;
  const uint64_t own_lanes = ((uint64_t{1} << kTileRows<Real>)-1) << lane;
  const auto is_needed = [&](size_t k) {
    return (lane_bits(load(strip + k * kN) != 0) & own_lanes) != 0;
  };
  list.is_used = false;
  for (size_t k = 0; k < n_rows; k += kProbeStep) list.is_used |= !is_needed(k);
  if (!list.is_used) return;
  size_t count = 0;
  for (size_t k = 0; k < n_rows; ++k) {
    list.places[count] = static_cast<uint16_t>(k * kN);
    count += is_needed(k);
  }
  list.count = static_cast<uint16_t>(count);
}

// `left` is the first of the tile's lanes in its strip, and `right` the first of its strips.
template <class Real, size_t Vectors, bool Listed>
[[gnu::noinline]] void add_tile(const Real* left, const Real* right, size_t step, size_t n_rows,
                                const uint16_t* places, double* sums) {
  constexpr size_t kN = kLanes<Real>;
  Tile<Real, kTileRows<Real>, Vectors> tile;
#pragma GCC unroll 4
  for (size_t row = 0; row < n_rows; ++row) {
    const size_t k = Listed ? places[row] : row * kN;
    Vector<Real> vectors[Vectors];
    STEEPEST_UNROLL
    for (size_t v = 0; v < Vectors; ++v) vectors[v] = load(right + v * step + k);
    tile.each([&](size_t r, size_t v, Vector<Real>& sum) { sum += left[k + r] * vectors[v]; });
  }
  tile.each([&](size_t r, size_t v, Vector<Real> sum) {
    add_to_doubles<Real>(sum, sums + r * kPanel<Real> + v * kN);
  });
}

}  // namespace
}  // namespace steepest::STEEPEST_ISA

namespace steepest::linalg {

using namespace STEEPEST_ISA;

template <class, class Real>
Triangle triangle_of(size_t side) {
  return {side, kLanes<Real>, kPanel<Real>, kTileRows<Real>};
}

template <class, class T, class Real>
void pack_rows(const ShiftedRows<T, Real>& B, size_t first, const PackedRows<Real>& packed) {
  constexpr size_t kN = kLanes<Real>;
  Real* strips = packed.strips;
  Block<Real> block;
  block.count = packed.count;
  block.step = packed.step;
  for (size_t k = 0, i = first; k < block.count; ++k, ++i) {
    block.rows[k] = static_cast<ptrdiff_t>(B.chosen ? B.chosen[i] : i);
    block.roots[k] = B.roots ? static_cast<Real>(B.roots[i]) : 1;
  }
  const size_t n = B.X.columns, n_whole = n / kN, last = B.width() - 1;
  if (B.X.column_step == 1) {
    pack_by_rows(B, block, n_whole, strips);
  } else {
    pack_by_columns(B, block, n_whole, strips, std::make_index_sequence<kN>{});
  }
  const auto lane = [&](size_t j) { return strips + j / kN * packed.step + j % kN; };
  for (size_t j = n_whole * kN; j < n; ++j) pack_lane(B.X, j, B.shift[j], block, lane(j));
  for (size_t j = n; j < last; ++j) pack_lane(B.extra, j - n, B.shift[j], block, lane(j));
  for (size_t k = 0; k < block.count; ++k) lane(last)[k * kN] = block.roots[k];
  for (size_t j = 0; j <= last; j += kTileRows<Real>) {
    RowList& list = packed.lists[j / kTileRows<Real>];
    list.is_used = false;
    if (j + kLeastTilesForList * kPanel<Real> > last) continue;
    list_rows(lane(j / kN * kN), j % kN, block.count, list);
  }
}

template <class, class Real>
void add_panel(const PackedRows<Real>& packed, const Triangle& triangle, size_t panel,
               double* sums) {
  constexpr size_t kN = kLanes<Real>;
  const size_t first = panel * kPanel<Real>, end = smaller(first + kPanel<Real>, triangle.side);
  sums += triangle.start(panel);
  for (size_t i = 0; i < end; i += kTileRows<Real>) {
    const size_t j = larger(first, i / kN * kN);  // no strip is wholly below the diagonal
    const Real* left = packed.strips + i / kN * packed.step + i % kN;
    const Real* right = packed.strips + j / kN * packed.step;
    const RowList& list = packed.lists[i / kTileRows<Real>];
    double* to = sums + i * kPanel<Real> + (j - first);
    with_count<kTileVectors<Real>>((end - j + kN - 1) / kN, [&]<size_t Vectors>() {
      if (list.is_used)
        return add_tile<Real, Vectors, true>(left, right, packed.step, list.count, list.places, to);
      add_tile<Real, Vectors, false>(left, right, packed.step, packed.count, nullptr, to);
    });
  }
}

template Triangle triangle_of<Target, float>(size_t);
template Triangle triangle_of<Target, double>(size_t);
template void pack_rows<Target>(const ShiftedRows<float, float>&, size_t, const PackedRows<float>&);
template void pack_rows<Target>(const ShiftedRows<float, double>&, size_t,
                                const PackedRows<double>&);
template void pack_rows<Target>(const ShiftedRows<double, double>&, size_t,
                                const PackedRows<double>&);
template void add_panel<Target>(const PackedRows<float>&, const Triangle&, size_t, double*);
template void add_panel<Target>(const PackedRows<double>&, const Triangle&, size_t, double*);

}  // namespace steepest::linalg
