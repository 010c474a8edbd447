// The hot loops of a round, after which threads merge their steps. See batches.hpp and
// replicas.hpp.
#pragma once

#include "kernels/dual/steps.hpp"

namespace steepest::dual {

inline constexpr size_t kBlockEntries = 8;

// Some entries of a row. Zeros in the first slot fill its last block, which spares the loops a
// tail.
template <class T, class Slot>
struct Block {
  T values[kBlockEntries];
  Slot slots[kBlockEntries];
};

// Where a row's hot entries lie, or its cold ones.
struct Extent {
  size_t first_block, n_entries;

  [[gnu::always_inline]] size_t n_blocks() const {
    return (n_entries + kBlockEntries - 1) / kBlockEntries;
  }
};

struct RowHead {
  Extent hot, cold;
};

template <class T>
struct SplitView {
  const RowHead* heads;
  const Block<T, uint16_t>* hot;
  const Block<T, uint32_t>* cold;
};

// A part's rows in a batch. There is at least one.
template <class T>
struct BatchShare {
  const int64_t* rows;
  size_t n_rows;
  double slack;
  const T* weights;
  const double* intercepts;
  T* hot_sums;      // gain the steps
  double* changes;  // receives those of the duals, `width` for each row
};

template <class Target, class T>
void step_together(const SplitView<T>& matrix, const Rows& rows, const BatchShare<T>& share,
                   Tally& tally);

// Sums over the weights after a round, for each score.
struct Moves {
  double projection[kPanel] = {},
         lag[kPanel] = {};     // of what is withheld: on the axis, and squared
  double square[kPanel] = {};  // of the round's change, by the scales
};

// The arrays have an element for each hot slot, or `width` if they depend on the score.
template <class T>
struct HotMerge {
  size_t width;
  const T* const* sums;  // of each part
  size_t n_parts;
  const double *scales, *axis;
  double release;
  double pull[kPanel];  // the projection on the axis of the round's change and of what is released
  T* weights;
  double* withheld;
};

// Moves some hot weights by the parts' sums, in the metric.
template <class Target, class T>
Moves move_hot(const HotMerge<T>& merge, Range slots);

template <class T>
struct Pair {
  T *first, *second;
  T* offsets;  // with both replicas added, they are the sums that the duals give
  T release;
};

// Gives both replicas their mean, and a share of what that withholds. The square of the rest is
// added to `lags`, at each element's place in its run of kPanel.
template <class Target, class T>
void merge_pair(const Pair<T>& pair, Range elements, double* lags);

}  // namespace steepest::dual
