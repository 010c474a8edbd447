#include "kernels/sparse/slices.hpp"

#include <numeric>

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "kernels/sparse/matrix.hpp"

namespace steepest::sparse {
namespace {

// At most so many, whose factors then stay in the second cache. Each tile visits its columns anew.
constexpr size_t kTileRows = 1 << 14;
// Below this many entries for each column and tile, the ends of the columns cost all the gain.
constexpr size_t kLeastLength = 4;
constexpr double kMostPadding = 0.25;
// The copy costs about what it would have saved so many products.
constexpr size_t kProductsBeforeCopy = 32;
// Far beyond the cache, both layouts wait for memory, and the copy saves much less.
constexpr size_t kLargeEntries = 1 << 23, kProductsBeforeLargeCopy = 256;

size_t count_tiles(Range rows) { return (rows.end - rows.begin + kTileRows - 1) / kTileRows; }

// The slots that occur, longest first. Only repeated entries make a column longer than its tile.
Array<uint32_t> by_falling_length(const Array<size_t>& lengths, size_t n_rows) {
  const auto rank = [&](size_t length) { return n_rows - std::min(length, n_rows); };
  std::vector<uint32_t> next(n_rows + 1, 0);
  for (size_t length : lengths) ++next[rank(length)];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), uint32_t{0});
  Array<uint32_t> slots(next[n_rows]);
  for (uint32_t slot = 0; slot < lengths.size(); ++slot) {
    if (lengths[slot] != 0) slots[next[rank(lengths[slot])]++] = slot;
  }
  return slots;
}

// A tile with its slices chosen, but with no entries yet.
SlicedTile plan_tile(const PackedMatrix& matrix, Range rows) {
  Array<size_t> lengths(matrix.n_slots() + 1, 0);
  each_entry<void>(matrix.layout(), rows, [&](size_t, size_t slot, double) { ++lengths[slot]; });
  SlicedTile tile;
  tile.own_rows = rows;
  tile.slots = by_falling_length(lengths, rows.end - rows.begin);
  const size_t n_slices = (tile.slots.size() + kSliceWidth - 1) / kSliceWidth;
  tile.slots.resize(n_slices * kSliceWidth, static_cast<uint32_t>(matrix.n_slots()));
  tile.starts.assign(n_slices + 1, 0);
  for (size_t slice = 0; slice < n_slices; ++slice) {
    size_t longest = 0;
    for (uint32_t slot : span(tile.slots).subspan(slice * kSliceWidth, kSliceWidth)) {
      longest = std::max(longest, lengths[slot]);
    }
    tile.starts[slice + 1] = tile.starts[slice] + longest * kSliceWidth;
  }
  return tile;
}

template <class Stored>
void fill_tile(const PackedMatrix& matrix, SlicedTile& tile) {
  Array<size_t> next(matrix.n_slots() + 1);
  for (size_t lane = 0; lane < tile.slots.size(); ++lane) {
    next[tile.slots[lane]] = tile.starts[lane / kSliceWidth] + lane % kSliceWidth;
  }
  const auto padding = static_cast<uint16_t>(tile.own_rows.end - tile.own_rows.begin);
  tile.rows.assign(tile.starts.back(), padding);
  if constexpr (!std::is_void_v<Stored>) {
    tile.values.assign(tile.starts.back() * sizeof(Stored), std::byte{0});
  }
  each_entry<Stored>(matrix.layout(), tile.own_rows, [&](size_t row, size_t slot, double value) {
    const size_t place = next[slot];
    next[slot] += kSliceWidth;
    tile.rows[place] = static_cast<uint16_t>(row);
    put_value<Stored>(tile.values.data(), place, value);
  });
}

}  // namespace

std::unique_ptr<SlicedTranspose> SlicedTranspose::of(const PackedMatrix& matrix, size_t n_parts) {
  size_t n_tiles = 0;
  for (size_t part = 0; part < n_parts; ++part) {
    n_tiles += count_tiles(matrix.row_part(part, n_parts));
  }
  if (matrix.n_entries() < kLeastLength * n_tiles * matrix.n_slots()) return nullptr;

  auto copy = std::make_unique<SlicedTranspose>();
  copy->kind_ = matrix.layout().kind;
  copy->tiles_.resize(n_parts);
  std::atomic<size_t> n_places{0};
  parallel_for(n_parts, [&](size_t part) {
    const Range rows = matrix.row_part(part, n_parts);
    for (size_t t = 0, count = count_tiles(rows); t < count; ++t) {
      const auto [begin, end] = even_part(rows.end - rows.begin, t, count);
      copy->tiles_[part].push_back(plan_tile(matrix, {rows.begin + begin, rows.begin + end}));
      n_places += copy->tiles_[part].back().starts.back();
    }
  });
  if (n_places > (1 + kMostPadding) * matrix.n_entries()) return nullptr;

  with_stored_type(copy->kind_, [&]<class Stored>(Stored*) {
    parallel_for(n_parts, [&](size_t part) {
      for (SlicedTile& tile : copy->tiles_[part]) fill_tile<Stored>(matrix, tile);
    });
  });
  return copy;
}

void SlicedTranspose::add_part(size_t part, const double* vector, double* sums) const {
  Array<double> factors;
  for (const SlicedTile& tile : tiles_[part]) {
    factors.resize(tile.own_rows.end - tile.own_rows.begin + 1);
    std::copy(vector + tile.own_rows.begin, vector + tile.own_rows.end, factors.data());
    factors.back() = -0.0;
    const Slices slices{.kind = kind_,
                        .count = tile.starts.size() - 1,
                        .starts = tile.starts.data(),
                        .slots = tile.slots.data(),
                        .rows = tile.rows.data(),
                        .values = tile.values.data()};
    STEEPEST_DISPATCH(add_slices, slices, factors.data(), sums);
    checkpoint();
  }
}

const SlicedTranspose* LazyTranspose::for_product(const PackedMatrix& matrix, size_t n_parts) {
  const bool large = matrix.n_entries() > kLargeEntries;
  if (n_products_++ == (large ? kProductsBeforeLargeCopy : kProductsBeforeCopy)) {
    try {
      copy_ = SlicedTranspose::of(matrix, n_parts);
    } catch (const std::bad_alloc&) {
      return nullptr;  // The rows give the same answer.
    }
    ready_ = copy_ != nullptr;
  }
  return ready_ && copy_->n_parts() == n_parts ? copy_.get() : nullptr;
}

}  // namespace steepest::sparse
