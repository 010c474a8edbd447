// B is copied a panel at a time, which stays in the first-level cache. A row of A has a mask with a
// bit for each of the panel's rows, and each set bit adds one of those to sums held in registers.
#include "linalg/product_skipping.hpp"

#include <type_traits>

#include "core/tiles.hpp"
#include "linalg/product.hpp"

namespace steepest::STEEPEST_ISA {
namespace {

using linalg::Factor, linalg::SkippingProduct;
using Mask = uint64_t;

constexpr size_t kDepth = 64;      // of a panel: the bits of a mask
constexpr size_t kMostRows = 288;  // that share a copy of a panel
constexpr size_t kRowsAhead = 4;   // of C, which are claimed before they are written

// Eight sums keep the multipliers busy, and fourteen leave a register for the factor. A panel of
// the widest vectors would outgrow the cache with more than eight.
constexpr size_t kBusyVectors = 8;
constexpr size_t kMostVectors = kVectorBytes == 64 ? kBusyVectors : 14;

STEEPEST_INLINE size_t pieces(size_t size, size_t piece) { return (size + piece - 1) / piece; }
STEEPEST_INLINE Mask lowest_bits(size_t count) { return ~Mask{0} >> (kDepth - count); }

// The rows from `row` and the columns from `column` of a factor.
template <class T>
STEEPEST_INLINE Factor<T> block_of(const Factor<T>& factor, size_t row, size_t n_rows,
                                   size_t column, size_t n_columns) {
  const MatrixView<T>& m = factor.stored;
  if (factor.transposed) return {{m.row(column) + row, n_columns, n_rows, m.stride}, true};
  return {{m.row(row) + column, n_rows, n_columns, m.stride}, false};
}

// Bit k of masks[i] is set unless element k of row i is zero.
template <class T>
void mark_rows(const MatrixView<T> a, Mask* masks) {
  for (size_t i = 0; i < a.rows; ++i) {
    Mask mask = 0;
#pragma GCC unroll 8
    for (size_t k = 0; k < a.columns; k += kLanes<T>)
      mask |= lane_bits(load(a.row(i) + k) != 0) << k;
    masks[i] = mask & lowest_bits(a.columns);
  }
}

// The same for columns. Each lane gathers the bits of one, half a mask at a time.
template <class T>
void mark_columns(const MatrixView<T> a, Mask* masks) {
  using Bits = Vector<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;
  constexpr size_t kHalf = kDepth / 2;
  for (size_t j = 0; j < a.columns; j += kLanes<T>) {
    const auto gather = [&](size_t begin, size_t end) {
      Bits bits = {}, bit = bits + 1;
#pragma GCC unroll 4
      for (size_t k = begin; k < end; ++k, bit += bit) {
        bits |= bit & reinterpret_cast<Bits>(load(a.row(k) + j) != 0);
      }
      return bits;
    };
    const Bits low = gather(0, smaller(a.rows, kHalf)), high = gather(kHalf, a.rows);
    for (size_t lane = 0; lane < kLanes<T>; ++lane) {
      masks[j + lane] = low[lane] | Mask{high[lane]} << kHalf;
    }
  }
}

// Fills a panel with a block of B, and returns whether that is surely finite.
template <class T, size_t Vectors>
STEEPEST_INLINE bool pack(const Factor<T> b, size_t depth, T* panel) {
  constexpr size_t kWidth = Vectors * kLanes<T>;
  const MatrixView<T> packed{panel, depth, kWidth, kWidth};
  if (b.transposed) linalg::transpose<Target>(b.stored, packed);
  const MatrixView<T> from = b.transposed ? packed : b.stored;
  Tile<T, 1, Vectors> sums;
  for (size_t k = 0; k < depth; ++k) {
    sums.each([&](size_t, size_t v, Vector<T>& sum) {
      const Vector<T> lanes = load(from.row(k) + v * kLanes<T>);
      store(packed.row(k) + v * kLanes<T>, lanes);
      sum += lanes;
    });
  }
  Vector<T> total = {};
  sums.each([&](size_t, size_t, Vector<T> sum) { total += sum; });
  return lane_bits(total - total != 0) == 0;
}

// Starts to take these vectors from the caches of other cores, for which a store would wait.
template <size_t Vectors, class T>
STEEPEST_INLINE void claim(const T* first) {
  constexpr size_t kLine = 64 / sizeof(T);
  STEEPEST_UNROLL
  for (size_t j = 0; j < Vectors * kLanes<T>; j += kLine) {
#if defined(__x86_64__)
    // The builtin would ask only to read. A CPU that lacks this instruction ignores it.
    asm volatile("prefetchw %0" : : "m"(first[j]));
#else
    __builtin_prefetch(first + j, 1);
#endif
  }
}

// The part of a product that some of its depth makes.
template <class T>
struct Block {
  Factor<T> a, b;
  MatrixView<T> c;
  bool continues;   // the sums start from C's values, and not from zero
  const T* addend;  // if there is one, it joins the sums last
  size_t addend_stride;
};

// Runs a block that is one panel wide.
template <class T, size_t Vectors>
[[gnu::noinline]] void run_panel(const Block<T> block, const Mask* masks) {
  constexpr size_t kWidth = Vectors * kLanes<T>;
  alignas(64) T panel[kDepth * kWidth];
  const auto [a, b, c, continues, addend, addend_stride] = block;
  const Mask forced = pack<T, Vectors>(b, a.columns(), panel) ? 0 : lowest_bits(a.columns());
  const bool fresh = !continues && addend != c.data;
  const bool only_adds = continues ? addend == nullptr : !fresh;
  const size_t row_step = a.transposed ? 1 : a.stored.stride;
  const size_t depth_step = a.transposed ? a.stored.stride : 1;
  for (size_t i = 0; i < c.rows; ++i) {
    if (fresh && i + kRowsAhead < c.rows) claim<Vectors>(c.row(i + kRowsAhead));
    Mask mask = masks[i] | forced;
    if (mask == 0 && only_adds) continue;
    const T* factors = a.stored.data + i * row_step;
    T* to = c.row(i);
    Tile<T, 1, Vectors> tile;
    if (continues) tile.each([&](size_t, size_t v, auto& sum) { sum = load(to + v * kLanes<T>); });
    for (; mask != 0; mask &= mask - 1) {
      const size_t k = __builtin_ctzll(mask);
      const T factor = factors[k * depth_step];
      const T* row = panel + k * kWidth;
      // With its address in one register, a load fuses with its multiplication.
      asm("" : "+r"(row));
      tile.each([&](size_t, size_t v, auto& sum) { sum += factor * load(row + v * kLanes<T>); });
    }
    if (addend) {
      const T* row = addend + i * addend_stride;
      tile.each([&](size_t, size_t v, auto& sum) { sum += load(row + v * kLanes<T>); });
    }
    tile.each([&](size_t, size_t v, auto sum) { store(to + v * kLanes<T>, sum); });
  }
}

// Cuts a block into panels of even width, which share its masks.
template <class T>
void run_block(const Block<T>& block) {
  Mask masks[kMostRows];
  block.a.transposed ? mark_columns(block.a.stored, masks) : mark_rows(block.a.stored, masks);
  const size_t n_vectors = pieces(block.c.columns, kLanes<T>);
  const size_t n_panels = pieces(n_vectors, kMostVectors);
  for (size_t panel = 0; panel < n_panels; ++panel) {
    const size_t first = n_vectors * panel / n_panels, last = n_vectors * (panel + 1) / n_panels;
    const size_t begin = first * kLanes<T>, end = smaller(last * kLanes<T>, block.c.columns);
    Block<T> own = block;
    own.b = block_of(block.b, 0, block.a.columns(), begin, end - begin);
    own.c = block.c.some_columns(begin, end);
    if (own.addend) own.addend += begin;
    with_count<kMostVectors>(last - first,
                             [&]<size_t Vectors>() { run_panel<T, Vectors>(own, masks); });
  }
}

// Clears the whole vectors of padding, which no panel reaches.
template <class T>
void clear_padding(const MatrixView<T> c) {
  const size_t end = linalg::padded(c.columns);
  for (size_t j = pieces(c.columns, kLanes<T>) * kLanes<T>; j < end; j += kLanes<T>) {
    for (size_t i = 0; i < c.rows; ++i) store(c.row(i) + j, Vector<T>{});
  }
}

// The share of a matrix that is not zero, from a few of its rows.
template <class T>
double estimate_density(const MatrixView<T> matrix) {
  constexpr size_t kSampledRows = 8;
  const size_t n_rows = smaller(kSampledRows, matrix.rows);
  const size_t whole = matrix.columns / kLanes<T> * kLanes<T>;
  double count = 0;
  for (size_t i = 0; i < n_rows; ++i) {
    const T* row = matrix.row(i * matrix.rows / n_rows);
    Vector<T> counts = {};
    for (size_t j = 0; j < whole; j += kLanes<T>) counts += load(row + j) != 0 ? T{1} : T{0};
    for (size_t j = whole; j < matrix.columns; ++j) count += row[j] != 0;
    count += sum_lanes<T>(counts);
  }
  return count / (n_rows * matrix.columns);
}

}  // namespace
}  // namespace steepest::STEEPEST_ISA

namespace steepest::linalg {

using namespace STEEPEST_ISA;

template <class, class T>
void multiply_skipping(const SkippingProduct<T>& p) {
  const size_t depth = p.a.columns();
  for (size_t i = 0; i < p.c.rows; i += kMostRows) {
    const MatrixView<T> c = p.c.some_rows(i, smaller(i + kMostRows, p.c.rows));
    for (size_t k = 0; k < depth; k += kDepth) {
      const size_t count = smaller(kDepth, depth - k);
      const T* bias = k + count == depth ? p.bias : nullptr;
      run_block<T>({.a = block_of(p.a, i, c.rows, k, count),
                    .b = block_of(p.b, k, count, 0, c.columns),
                    .c = c,
                    .continues = k > 0 && !p.adds,
                    .addend = p.adds ? c.data : bias,
                    .addend_stride = p.adds ? c.stride : 0});
    }
    clear_padding(c);
  }
}

template <class, class T>
double skipping_cost(const SkippingProduct<T>& p) {
  // Measured with AVX2, in the time that the dense product takes to multiply two vectors.
  constexpr double kEntry = 1.05;                   // for each vector of a row of B that is added
  constexpr double kPanelRow = 5;                   // for each vector of C, at each panel
  constexpr double kPacking = 2, kTransposing = 3;  // for each vector of B
  constexpr double kMarking = 0.6;                  // for each element of A
  if (p.c.rows == 0 || p.a.columns() == 0) return 1;
  const double n_vectors = pieces(p.c.columns, kLanes<T>);
  const double waiting = larger(kBusyVectors / n_vectors, 1.0);
  const double copying = kPacking + (p.b.transposed ? kTransposing : 0);
  const double overhead = waiting * kPanelRow / smaller(p.a.columns(), kDepth) +
                          copying / smaller(p.c.rows, kMostRows) + kMarking / n_vectors;
  return overhead >= 1 ? overhead : overhead + waiting * kEntry * estimate_density(p.a.stored);
}

template void multiply_skipping<Target>(const SkippingProduct<float>&);
template void multiply_skipping<Target>(const SkippingProduct<double>&);
template double skipping_cost<Target>(const SkippingProduct<float>&);
template double skipping_cost<Target>(const SkippingProduct<double>&);

}  // namespace steepest::linalg
