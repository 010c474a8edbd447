#include "kernels/coordinate/rows.hpp"

#include <cfloat>
#include <cmath>

#include "kernels/vectors/arithmetic.hpp"

namespace steepest::coordinate {
namespace {

// Members are named in 16 bits, and the padding has names of its own.
constexpr size_t kMostMembers = (1 << 16) - kRowGroup;
constexpr size_t kLeastRowEntries = 4;
// A tile is written within the cache, unless it needs more entries to repay a visit to each column.
constexpr size_t kTileEntries = 1 << 17, kTileEntriesPerColumn = 32;
constexpr size_t kAhead = 4;  // columns

const float* values_of(const Column& copy) { return static_cast<const float*>(copy.values); }

size_t count_sparse_entries(const Hessian& hessian, span<const size_t> members) {
  size_t total = 0;
  for (size_t m : members) total += hessian[m].copy.rows != nullptr ? hessian[m].copy.size : 0;
  return total;
}

// A counting sort, from the shortest column to the longest.
std::vector<size_t> by_length(const Hessian& hessian, span<const size_t> members) {
  size_t longest = 0;
  for (size_t m : members) longest = std::max(longest, hessian[m].copy.size);
  std::vector<uint32_t> next(longest + 1, 0);
  for (size_t m : members) ++next[hessian[m].copy.size];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), uint32_t{0});
  std::vector<size_t> sorted(members.size());
  for (size_t m : members) sorted[next[hessian[m].copy.size]++] = m;
  return sorted;
}

}  // namespace

bool WorkingRows::suit(const Hessian& hessian, span<const size_t> members) {
  return hessian.has_one_score() && hessian.size() <= kMostMembers &&
         count_sparse_entries(hessian, members) >= kLeastRowEntries * hessian.n_rows();
}

WorkingRows::WorkingRows(const Hessian& hessian, span<const size_t> members) : hessian_(hessian) {
  std::vector<char> is_member(hessian.size(), false);
  for (size_t m : members) is_member[m] = true;
  for (size_t m = 0; m < hessian.size(); ++m) {
    scales_.push_back(hessian[m].scale);
    alongs_.push_back(hessian[m].along);
    const Column& copy = hessian[m].copy;
    if (!is_member[m] || copy.size == 0) continue;
    if (copy.rows != nullptr) {
      sparse_.push_back(m);
    } else {
      whole_.push_back({m, values_of(copy)});
    }
  }
  sparse_ = by_length(hessian, sparse_);
  const size_t n_entries = count_sparse_entries(hessian, members);
  const size_t tile_entries = std::max(kTileEntries, kTileEntriesPerColumn * hessian.size());
  const size_t n_parts = count_parts(n_entries, kGrain + hessian.size());
  tiles_.resize(n_parts * (n_entries / n_parts / tile_entries + 1));
  tile_rows_ = (hessian.n_rows() + tiles_.size() - 1) / tiles_.size();
  parallel_for(n_parts, [&](size_t part) {
    const auto [begin, end] = even_part(tiles_.size(), part, n_parts);
    const auto first_row = static_cast<int32_t>(rows_of(begin).begin);
    std::vector<size_t> cursors;
    for (size_t m : sparse_) {
      const Column& copy = hessian[m].copy;
      cursors.push_back(std::lower_bound(copy.rows, copy.rows + copy.size, first_row) - copy.rows);
    }
    for (size_t tile = begin; tile < end; ++tile) {
      fill(tile, cursors);
      checkpoint();
    }
  });
}

WorkingRows::Row WorkingRows::row(size_t i) const {
  const Storage& tile = tiles_[i / tile_rows_];
  const size_t begin = tile.starts[i % tile_rows_], end = tile.starts[i % tile_rows_ + 1];
  return {{tile.members.data() + begin, end - begin}, tile.values.data() + begin};
}

Range WorkingRows::rows_of(size_t tile) const {
  const size_t n_rows = hessian_.n_rows();
  return {std::min(tile * tile_rows_, n_rows), std::min((tile + 1) * tile_rows_, n_rows)};
}

// The cursors are at each sparse column's first entry in the tile, and move past its last.
void WorkingRows::fill(size_t tile, span<size_t> cursors) {
  const auto [begin, end] = rows_of(tile);
  Storage& own = tiles_[tile];
  std::vector<size_t> next(end - begin), stops(sparse_.size());
  for (size_t s = 0; s < sparse_.size(); ++s) {
    const Column copy = hessian_[sparse_[s]].copy;
    if (s + kAhead < sparse_.size()) {
      __builtin_prefetch(hessian_[sparse_[s + kAhead]].copy.rows + cursors[s + kAhead]);
    }
    size_t k = cursors[s];
    for (; k < copy.size && static_cast<size_t>(copy.rows[k]) < end; ++k) {
      ++next[copy.rows[k] - begin];
    }
    stops[s] = k;
  }
  own.starts.assign(next.size() + 1, 0);
  for (size_t i = 0; i < next.size(); ++i) {
    own.starts[i + 1] = own.starts[i] + (next[i] + kRowGroup - 1) / kRowGroup * kRowGroup;
    next[i] = own.starts[i];
  }
  own.members.resize(own.starts.back());
  own.values.assign(own.starts.back(), 0.0f);
  const size_t padding = hessian_.size();
  for (size_t k = 0; k < own.members.size(); ++k) own.members[k] = padding + k % kRowGroup;
  for (size_t s = 0; s < sparse_.size(); ++s) {
    if (s + kAhead < sparse_.size()) {
      const Column& later = hessian_[sparse_[s + kAhead]].copy;
      __builtin_prefetch(later.rows + cursors[s + kAhead]);
      __builtin_prefetch(values_of(later) + cursors[s + kAhead]);
    }
    const size_t m = sparse_[s], stop = stops[s];
    const Column copy = hessian_[m].copy;
    for (size_t k = std::exchange(cursors[s], stop); k < stop; ++k) {
      const size_t place = next[copy.rows[k] - begin]++;
      own.members[place] = static_cast<uint16_t>(m);
      own.values[place] = values_of(copy)[k];
    }
  }
}

void WorkingRows::subtract_columns(span<const Term> terms, span<double> product) const {
  const auto subtract = [&](size_t m, double amount) { product[m] -= scales_[m] * amount; };
  double along = 0;
  for (const Term& term : terms) {
    const Column& copy = hessian_[term.member].copy;
    const double amount = term.amount * scales_[term.member];
    along += amount * alongs_[term.member];
    for (size_t k = 0; k < copy.size; ++k) {
      const double own = amount * values_of(copy)[k];
      const auto [members, values] = row(copy.rows[k]);
      for (size_t at = 0; at < members.size() && members[at] < hessian_.size(); ++at) {
        subtract(members[at], own * values[at]);
      }
      for (const WholeColumn& whole : whole_) {
        subtract(whole.member, own * whole.values[copy.rows[k]]);
      }
    }
  }
  if (along == 0) return;
  for (size_t m = 0; m < hessian_.size(); ++m) subtract(m, -along * alongs_[m]);
}

Image WorkingRows::multiply(span<const double> vector, span<double> product) {
  const size_t size = hessian_.size();
  Array<double> scaled(size);
  for (size_t m = 0; m < size; ++m) scaled[m] = vector[m] * scales_[m];
  const double unit = std::max(vectors::absolute_sum(scaled), DBL_MIN);
  std::vector<float> amounts(size + kRowGroup);
  for (size_t m = 0; m < size; ++m) amounts[m] = scaled[m] * (1 / unit);

  Image image(hessian_.n_rows() + 1);
  parallel_for(tiles_.size(), [&](size_t t) {
    const auto [begin, end] = rows_of(t);
    Storage& own = tiles_[t];
    const Tile tile{
        begin,         end - begin,  own.starts.data(), own.members.data(), own.values.data(),
        whole_.data(), whole_.size()};
    own.sums.assign(amounts.size(), 0.0f);
    STEEPEST_DISPATCH(multiply_tile, tile, amounts.data(), image.data(), own.sums.data());
    for (size_t i = begin; i < end; ++i) image[i] *= unit;
    checkpoint();
  });
  image.back() = inner(scaled, alongs_.data());
  add_up_tiles(unit, image.back(), product);
  return image;
}

void WorkingRows::add_up_tiles(double unit, double along, span<double> product) const {
  parallel_ranges(product.size(), kVectorGrain / tiles_.size() + 1, [&](Range own) {
    for (size_t m = own.begin; m < own.end; ++m) product[m] = -alongs_[m] * along;
    for (const Storage& tile : tiles_) {
      const Column sums{nullptr, tile.sums.data() + own.begin, true, own.end - own.begin};
      STEEPEST_DISPATCH(add, sums, unit, product.data() + own.begin);
    }
    for (size_t m = own.begin; m < own.end; ++m) product[m] *= scales_[m];
  });
}

}  // namespace steepest::coordinate
