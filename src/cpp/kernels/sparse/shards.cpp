#include "kernels/sparse/shards.hpp"

#include <numeric>

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "kernels/sparse/matrix.hpp"

namespace steepest::sparse {
namespace {

constexpr size_t kLongestSide = 1 << 16;  // of a tile or a shard, whose cells have 16 bits for it
constexpr size_t kGrain = 1 << 14;        // entries worth a shard, and columns worth a thread
// Spare shards even out the errors of the sample, and the cache misses of rare columns.
constexpr size_t kShardsPerThread = 4, kSamplesPerShard = 16;
constexpr size_t kCheckPeriod = 1 << 22;  // multiplications

// Cuts the columns into ranges with about even shares of the entries, judged from a sample.
std::vector<size_t> column_bounds(const PackedMatrix& matrix) {
  constexpr double kGoldenRatio = 0.6180339887498949;  // whose multiples match no length of row
  const size_t n_shares =
      std::clamp<size_t>(matrix.n_entries() / kGrain, 1, thread_count()) * kShardsPerThread;
  const Layout layout = matrix.layout();
  const size_t n_hot = layout.hot.starts[matrix.n_rows()];
  std::vector<uint32_t> sample(n_shares * kSamplesPerShard);
  for (size_t s = 0; s < sample.size(); ++s) {
    const double turns = s * kGoldenRatio, share = turns - static_cast<size_t>(turns);
    const auto k = static_cast<size_t>(share * (matrix.n_entries() - 1));
    sample[s] =
        matrix.column_of_slot()[k < n_hot ? layout.hot.slots[k] : layout.cold.slots[k - n_hot]];
  }
  std::ranges::sort(sample);
  std::vector<size_t> bounds{0};
  for (size_t share = 1; share <= n_shares; ++share) {
    const size_t end = share < n_shares ? sample[share * kSamplesPerShard] : matrix.n_columns();
    while (bounds.back() < end) bounds.push_back(std::min(end, bounds.back() + kLongestSide));
  }
  return bounds;
}

}  // namespace

bool outgrows_tables(const PackedMatrix& matrix, size_t n_tables, size_t table_size) {
  return n_tables * table_size * sizeof(double) > matrix.n_entries() * sizeof(Cell);
}

Shards::Shards(const PackedMatrix& matrix)
    : kind_(matrix.layout().kind), bounds_(column_bounds(matrix)), cells_(matrix.n_entries()) {
  const size_t n_parts = count_parts(matrix.n_entries(), kGrain);
  for (size_t part = 0; part < n_parts; ++part) {
    const auto [begin, end] = matrix.row_part(part, n_parts);
    for (size_t first = begin; first < end; first += kLongestSide) {
      tiles_.push_back({{first, std::min(first + kLongestSide, end)}, {}});
    }
  }
  const Array<Home> homes = find_homes(matrix);
  with_stored_type(kind_, [&]<class Stored>(Stored*) {
    if constexpr (!std::is_void_v<Stored>) values_.resize(cells_.size() * sizeof(Stored));
    parallel_for(tiles_.size(), [&](size_t t) { fill<Stored>(matrix, homes.data(), tiles_[t]); });
  });
}

Array<Shards::Home> Shards::find_homes(const PackedMatrix& matrix) const {
  Array<Home> homes(matrix.n_slots());
  const auto slots = matrix.slot_of_column();
  parallel_ranges(slots.size(), kGrain, [&](Range columns) {
    size_t shard = 0;
    for (size_t j = columns.begin; j < columns.end; ++j) {
      while (j >= bounds_[shard + 1]) ++shard;
      if (slots[j] == homes.size()) continue;
      homes[slots[j]] = {static_cast<uint16_t>(shard), static_cast<uint16_t>(j - bounds_[shard])};
    }
  });
  return homes;
}

// A counting sort of the tile's entries by shard.
template <class Stored>
void Shards::fill(const PackedMatrix& matrix, const Home* homes, Tile& tile) {
  const Layout layout = matrix.layout();
  std::vector<size_t> next(n_shards() + 1, 0);
  each_entry<void>(layout, tile.rows,
                   [&](size_t, size_t slot, double) { ++next[homes[slot].shard]; });
  std::exclusive_scan(next.begin(), next.end(), next.begin(),
                      matrix.entries_before(tile.rows.begin));
  tile.starts = next;
  Cell* cells = cells_.data();
  void* values = values_.data();
  each_entry<Stored>(layout, tile.rows, [&](size_t row, size_t slot, double value) {
    const Home home = homes[slot];
    const size_t place = next[home.shard]++;
    cells[place] = {static_cast<uint16_t>(row), home.column};
    put_value<Stored>(values, place, value);
  });
}

void Shards::multiply_transposed(MatrixView<const double> vectors, bool squared,
                                 MatrixView<double> result) const {
  const size_t stride = kCheckPeriod / vectors.columns + 1;
  parallel_for(n_shards(), [&](size_t shard) {
    const MatrixView<double> sums = result.some_rows(bounds_[shard], bounds_[shard + 1]);
    std::fill(sums.row(0), sums.row(sums.rows), 0.0);
    for (const Tile& tile : tiles_) {
      const size_t end = tile.starts[shard + 1];
      for (size_t k = tile.starts[shard]; k < end; k += stride) {
        const Patch patch{kind_, {k, std::min(k + stride, end)}, cells_.data(), values_.data()};
        STEEPEST_DISPATCH(add_patch, patch, vectors.some_rows(tile.rows.begin, tile.rows.end),
                          squared, sums);
        if (patch.entries.end < end) checkpoint();
      }
    }
    checkpoint();
  });
}

const Shards& LazyShards::of(const PackedMatrix& matrix) {
  const Shards* known = copy_.load();
  if (known != nullptr) return *known;
  auto own = std::make_unique<const Shards>(matrix);
  return copy_.compare_exchange_strong(known, own.get()) ? *own.release() : *known;
}

}  // namespace steepest::sparse
