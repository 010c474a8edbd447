#include "kernels/dual/round.hpp"

#include "core/tiles.hpp"
#include "kernels/dual/row_step.hpp"
#include "kernels/sparse/prefetch.hpp"

namespace steepest::STEEPEST_ISA {
namespace {

using dual::Block;
using dual::Extent;
using dual::kBlockEntries;
using dual::kPanel;
using dual::RowHead;

// How many rows ahead the entries are fetched, and the heads that say where they lie.
constexpr size_t kEntriesAhead = 3, kHeadsAhead = 6;

// Calls visit(lane, slot, value) on each entry.
template <class T, class Slot, class Ahead, class Visit>
STEEPEST_INLINE void each_entry(const Block<T, Slot>* blocks, Extent extent, Ahead&& ahead,
                                const Visit& visit) {
  const Block<T, Slot>* block = blocks + extent.first_block;
  for (const auto* end = block + extent.n_blocks(); block < end; ++block) {
    ahead.tick();
    // Loads are scarcer than shifts, so one load brings several slots.
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
    constexpr size_t kPerWord = sizeof(uint32_t) / sizeof(Slot);
    uint32_t words[kBlockEntries / kPerWord];
    __builtin_memcpy(words, block->slots, sizeof words);
    STEEPEST_UNROLL
    for (size_t k = 0; k < kBlockEntries; ++k) {
      const auto slot = static_cast<Slot>(words[k / kPerWord] >> (k % kPerWord * 8 * sizeof(Slot)));
      visit(k, size_t{slot}, block->values[k]);
    }
  }
}

template <class T, class Slot>
STEEPEST_INLINE Upcoming upcoming(const Block<T, Slot>* blocks, Extent extent) {
  return {blocks + extent.first_block, blocks + extent.first_block + extent.n_blocks()};
}

template <class T, size_t Width>
STEEPEST_INLINE void score_row(const dual::SplitView<T>& matrix, const RowHead& head,
                               const dual::BatchShare<T>& share, Upcoming& hot_ahead,
                               Upcoming& cold_ahead, double* scores) {
  // Independent sums hide the latency of an addition.
  constexpr size_t kSums = Scores<T, Width>::kParts >= 4 ? 2 : 4;
  Scores<T, Width> sums[kSums];
  const auto add = [&, weights = share.weights](size_t lane, size_t slot, T value) {
    sums[lane % kSums].add(value, Scores<T, Width>::at(weights + slot * Width));
  };
  each_entry(matrix.cold, head.cold, cold_ahead, add);
  each_entry(matrix.hot, head.hot, hot_ahead, add);
  for (size_t s = 1; s < kSums; ++s) sums[0].add(1, sums[s]);
  T products[Width];
  sums[0].put(products);
  for (size_t c = 0; c < Width; ++c) scores[c] = products[c] + share.intercepts[c];
}

// Adds the row's hot entries times each change, unless all are zero.
template <class T, size_t Width>
STEEPEST_INLINE void add_hot(const dual::SplitView<T>& matrix, const RowHead& head,
                             const double* changes, Upcoming& ahead, T* sums) {
  Scores<T, Width> scale;
  if (!scale.round_from(changes)) return;
  each_entry(matrix.hot, head.hot, ahead, [&](size_t, size_t slot, T value) {
    T* const place = sums + slot * Width;
    Scores<T, Width>::at(place).add(value, scale).put(place);
  });
}

template <size_t Width, class T>
[[gnu::noinline]] void step_rows(const dual::SplitView<T> matrix, const dual::Rows& rows,
                                 const dual::BatchShare<T> share, dual::Tally& tally) {
  const auto step = kStepRow<Width>[static_cast<int>(rows.loss)];
  const auto row_at = [&](size_t k) { return share.rows[smaller(k, share.n_rows - 1)]; };
  // A row is scored while the step on the one before it waits for its divisions.
  for (size_t k = 0; k <= share.n_rows; ++k) {
    __builtin_prefetch(matrix.heads + row_at(k + kHeadsAhead));
    const size_t later = row_at(k + kEntriesAhead);
    fetch_terms<Width>(rows, later);
    Upcoming ahead = upcoming(matrix.hot, matrix.heads[later].hot);
    Upcoming cold_ahead = upcoming(matrix.cold, matrix.heads[later].cold);
    cold_ahead.tick();
    cold_ahead.tick();
    double* const scores = share.changes + k * Width;
    if (k > 0) step(rows, share.rows[k - 1], share.slack, scores - Width, tally);
    if (k < share.n_rows) {
      score_row<T, Width>(matrix, matrix.heads[share.rows[k]], share, ahead, cold_ahead, scores);
    }
    if (k > 0) {
      add_hot<T, Width>(matrix, matrix.heads[share.rows[k - 1]], scores - Width, ahead,
                        share.hot_sums);
    }
    ahead.finish();
  }
}

// Moves `size` weights, up to kPanel: those of one slot, or of that many slots of a lone score.
// `moves` has a sum for each of their places.
template <size_t Width, class T>
STEEPEST_INLINE void move_group(const dual::HotMerge<T>& merge, size_t first, size_t size,
                                const T* __restrict changes, dual::Moves& __restrict moves) {
  T* __restrict const weights = merge.weights + first;
  double* __restrict const withheld = merge.withheld + first;
  const double *scales = merge.scales + first / Width, *axis = merge.axis + first / Width;
#pragma GCC unroll 1
  for (size_t k = 0; k < size; ++k) {
    const double change = changes[k], scale = scales[Width == 1 ? k : 0];
    const double along = axis[Width == 1 ? k : 0], pull = merge.pull[Width == 1 ? 0 : k];
    const T before = weights[k];
    const T after = before + (scale * (change + merge.release * withheld[k]) - along * pull);
    const double left = withheld[k] + (change - (double{after} - before));
    weights[k] = after;
    withheld[k] = left;
    moves.projection[k] += along * left;
    moves.lag[k] += left * left;
    moves.square[k] += scale * change * change;
  }
}

template <size_t Width, class T>
dual::Moves move_weights(const dual::HotMerge<T> merge, Range slots) {
  constexpr size_t kRun = 512;
  dual::Moves by_place, moves;
  for (size_t first = slots.begin * Width; first < slots.end * Width; first += kRun) {
    const size_t size = smaller(kRun, slots.end * Width - first);
    T changes[kRun] = {};
    for (size_t part = 0; part < merge.n_parts; ++part) {
      const T* own = merge.sums[part] + first;
      for (size_t k = 0; k < size; ++k) changes[k] += own[k];
    }
    size_t k = 0;
    for (; k + kPanel <= size; k += kPanel) {
      move_group<Width>(merge, first + k, kPanel, changes + k, by_place);
    }
    if (k < size) move_group<Width>(merge, first + k, size - k, changes + k, by_place);
  }
  for (size_t k = 0; k < kPanel; ++k) {
    moves.projection[k % Width] += by_place.projection[k];
    moves.lag[k % Width] += by_place.lag[k];
    moves.square[k % Width] += by_place.square[k];
  }
  return moves;
}

template <class T>
STEEPEST_INLINE void merge_group(T* __restrict first, T* __restrict second, T* __restrict offsets,
                                 size_t size, T release, T* __restrict lags) {
#pragma GCC unroll 1
  for (size_t k = 0; k < size; ++k) {
    const T mean = (first[k] + second[k]) / 2, withheld = offsets[k] + mean;
    const T next = mean + release * withheld, left = withheld - (next - mean);
    first[k] = second[k] = next;
    offsets[k] = left - next;
    lags[k] += left * left;
  }
}

}  // namespace
}  // namespace steepest::STEEPEST_ISA

namespace steepest::dual {

using namespace STEEPEST_ISA;

template <class Target, class T>
void step_together(const SplitView<T>& matrix, const Rows& rows, const BatchShare<T>& share,
                   Tally& tally) {
  if (rows.width == kPanel) return step_rows<kPanel>(matrix, rows, share, tally);
  step_rows<1>(matrix, rows, share, tally);
}

template <class Target, class T>
Moves move_hot(const HotMerge<T>& merge, Range slots) {
  return merge.width == kPanel ? move_weights<kPanel>(merge, slots) : move_weights<1>(merge, slots);
}

template <class Target, class T>
void merge_pair(const Pair<T>& pair, Range elements, double* lags) {
  const auto [first, second, offsets, release] = pair;
  T own[kPanel] = {};
  size_t k = elements.begin;
  for (; k + kPanel <= elements.end; k += kPanel) {
    merge_group(first + k, second + k, offsets + k, kPanel, release, own);
  }
  if (k < elements.end)
    merge_group(first + k, second + k, offsets + k, elements.end - k, release, own);
  for (size_t place = 0; place < kPanel; ++place) lags[place] += own[place];
}

#define STEEPEST_INSTANTIATE(T)                                                               \
  template void step_together<Target>(const SplitView<T>&, const Rows&, const BatchShare<T>&, \
                                      Tally&);                                                \
  template Moves move_hot<Target>(const HotMerge<T>&, Range);                                 \
  template void merge_pair<Target>(const Pair<T>&, Range, double*);
STEEPEST_INSTANTIATE(float)
STEEPEST_INSTANTIATE(double)

}  // namespace steepest::dual
