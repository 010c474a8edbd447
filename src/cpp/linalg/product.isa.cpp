#include "linalg/product.hpp"

#include "core/shuffles.hpp"
#include "core/tiles.hpp"

namespace steepest::STEEPEST_ISA {
namespace {

using linalg::Product;

constexpr size_t kMostVectors = kRegisters / 8;

// The sums leave registers for one row of B. Past ten rows, A's addresses would not fit theirs.
constexpr size_t most_rows(size_t n_vectors) {
  return n_vectors == 1 ? 10 : n_vectors == kMostVectors ? 6 : 8;
}

// How a tile reads. A panel of B that is too large for the first-level cache has a page for each
// row or so, which the CPU's own prefetcher cannot follow. The same goes for a transposed A.
enum class Reading { near, far, tabled };
constexpr size_t kAhead = 8, kNearBytes = 1 << 16;

template <class T, size_t Rows, size_t Vectors, Reading How>
[[gnu::noinline]] void run_tile(const Product<T>& p, size_t row, size_t column) {
  const T* a[Rows];
  STEEPEST_UNROLL
  for (size_t r = 0; r < Rows; ++r) a[r] = p.a + p.a_rows[row + r];
  Tile<T, Rows, Vectors> tile;
  const T* b = p.b.data + column;
  const size_t b_stride = p.b.stride, step = p.a_depth.step, depth = p.b.rows;
  for (size_t k = 0, even = 0; k < depth; ++k, even += step, b += b_stride) {
    const size_t place = How == Reading::tabled ? p.a_depth.table[k] : even;
    if constexpr (How == Reading::far) {
      __builtin_prefetch(a[Rows - 1] + even + kAhead * step);
      STEEPEST_UNROLL
      for (size_t byte = 0; byte < Vectors * kVectorBytes; byte += 64) {
        __builtin_prefetch(b + kAhead * b_stride + byte / sizeof(T));
      }
    }
    tile.add_outer([&](size_t r) { return a[r][place]; }, b);
  }
  T* c[Rows];
  STEEPEST_UNROLL
  for (size_t r = 0; r < Rows; ++r) c[r] = p.c + p.c_rows[row + r] + column;
  const T* bias = p.bias ? p.bias + column : nullptr;
  if (p.adds) {
    tile.each([&](size_t r, size_t v, Vector<T> sum) {
      store(c[r] + v * kLanes<T>, sum + load(c[r] + v * kLanes<T>));
    });
    return;
  }
  if (bias) tile.each([&](size_t, size_t v, Vector<T>& sum) { sum += load(bias + v * kLanes<T>); });
  tile.each([&](size_t r, size_t v, Vector<T> sum) { store(c[r] + v * kLanes<T>, sum); });
}

// The next of the fewest pieces that cover `left`, made even so that none is too small to be quick.
STEEPEST_INLINE size_t next_piece(size_t left, size_t most) {
  return left <= most ? left : left < 2 * most ? (left + 1) / 2 : most;
}

template <class T, size_t Vectors, Reading How>
void run_panel(const Product<T>& p, size_t column) {
  for (size_t row = 0, count; row < p.n_rows; row += count) {
    count = next_piece(p.n_rows - row, most_rows(Vectors));
    with_count<most_rows(Vectors)>(
        count, [&]<size_t Rows>() { run_tile<T, Rows, Vectors, How>(p, row, column); });
  }
}

// Within each group of lanes, takes runs from a and b in turn, out of the group's given half.
template <class T, size_t Group, size_t Run, size_t Half>
STEEPEST_INLINE Vector<T> mix(Vector<T> a, Vector<T> b) {
  return [&]<size_t... Lane>(std::index_sequence<Lane...>) {
    return pick<T, (Lane / Group * Group + Half * Group / 2 + Lane % Group / (2 * Run) * Run +
                    Lane % Run + Lane / Run % 2 * kLanes<T>)...>(a, b);
  }(std::make_index_sequence<kLanes<T>>{});
}

// Transposes each square of Group rows and lanes, as one of smaller squares whose side is Run.
template <class T, size_t Group, size_t Run>
STEEPEST_INLINE void transpose_groups(Vector<T> (&rows)[kLanes<T>]) {
  STEEPEST_UNROLL
  for (size_t round = Run; round < Group; round *= 2) {
    Vector<T> mixed[kLanes<T>];
    STEEPEST_UNROLL
    for (size_t pair = 0; pair < kLanes<T> / 2; ++pair) {
      const size_t group = pair / (Group / 2) * Group, r = pair % (Group / 2);
      const Vector<T> a = rows[group + r], b = rows[group + r + Group / 2];
      const size_t place = group + r / Run * 2 * Run + r % Run;
      mixed[place] = mix<T, Group, Run, 0>(a, b);
      mixed[place + Run] = mix<T, Group, Run, 1>(a, b);
    }
    STEEPEST_UNROLL
    for (size_t r = 0; r < kLanes<T>; ++r) rows[r] = mixed[r];
  }
}

// A shuffle is one instruction if it stays within 16 bytes, or moves 16 at a time.
template <class T>
STEEPEST_INLINE void transpose_square(Vector<T> (&rows)[kLanes<T>]) {
  constexpr size_t kNear = 16 / sizeof(T);
  transpose_groups<T, kNear, 1>(rows);
  if constexpr (kLanes<T> > kNear) transpose_groups<T, kLanes<T>, kNear>(rows);
}

}  // namespace
}  // namespace steepest::STEEPEST_ISA

namespace steepest::linalg {

using namespace STEEPEST_ISA;

template <class, class T>
void multiply(const Product<T>& product) {
  for (size_t column = 0, count; column < product.b.columns; column += count * kLanes<T>) {
    const size_t n_vectors = (product.b.columns - column + kLanes<T> - 1) / kLanes<T>;
    count = next_piece(n_vectors, kMostVectors);
    with_count<kMostVectors>(count, [&]<size_t Vectors>() {
      if (product.a_depth.table) return run_panel<T, Vectors, Reading::tabled>(product, column);
      if constexpr (Vectors == kMostVectors) {
        const bool far = product.b.rows * product.b.stride * sizeof(T) > kNearBytes;
        if (far) return run_panel<T, Vectors, Reading::far>(product, column);
      }
      run_panel<T, Vectors, Reading::near>(product, column);
    });
  }
}

template <class, class T>
void transpose(const MatrixView<T>& source, const MatrixView<T>& target) {
  const MatrixView<T> from = source, to = target;
  for (size_t i = 0; i < to.columns; i += kLanes<T>) {
    for (size_t j = 0; j < to.rows; j += kLanes<T>) {
      Vector<T> square[kLanes<T>];
      STEEPEST_UNROLL
      for (size_t r = 0; r < kLanes<T>; ++r) {
        square[r] = i + r < from.rows ? load(from.row(i + r) + j) : Vector<T>{};
      }
      transpose_square<T>(square);
      STEEPEST_UNROLL
      for (size_t r = 0; r < kLanes<T>; ++r) {
        if (j + r < to.rows) store(to.row(j + r) + i, square[r]);
      }
    }
  }
}

template void multiply<Target>(const Product<float>&);
template void multiply<Target>(const Product<double>&);
template void transpose<Target>(const MatrixView<float>&, const MatrixView<float>&);
template void transpose<Target>(const MatrixView<double>&, const MatrixView<double>&);

}  // namespace steepest::linalg
