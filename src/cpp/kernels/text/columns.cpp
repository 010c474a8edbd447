// A counting sort, of which each thread takes a part.
#include "kernels/text/columns.hpp"

#include <array>

#include "core/pool.hpp"
#include "kernels/text/term_table.hpp"

namespace steepest::text {
namespace {

constexpr size_t kTermsPerThread = 1 << 14, kKeys = 256;

using ByKey = std::array<uint32_t, kKeys>;

// Neighbours often have the same key, so they go to different counters.
ByKey count_keys(span<const uint8_t> keys) {
  constexpr size_t kWays = 4;
  ByKey ways[kWays] = {};
  for (size_t i = 0; i < keys.size(); ++i) ++ways[i % kWays][keys[i]];
  ByKey counts{};
  for (const ByKey& way : ways) {
    for (size_t key = 0; key < kKeys; ++key) counts[key] += way[key];
  }
  return counts;
}

// `next` has the first column of the range's terms of each key.
void place_terms(span<const uint8_t> keys, Range range, ByKey next, ChosenColumns& chosen) {
  uint32_t block[kTermBlock];
  for (size_t first = range.begin; first < range.end; first += kTermBlock) {
    // Whether a term is kept is a coin toss, so those that are kept are listed with no branch.
    size_t size = 0;
    for (size_t i = first; i < std::min(first + kTermBlock, range.end); ++i) {
      chosen.columns[i] = -1;
      block[size] = i;
      size += keys[i] != 0;
    }
    for (uint32_t term : span(block, size)) {
      const uint32_t column = next[keys[term]]++;
      chosen.kept[column] = term;
      chosen.columns[term] = static_cast<int32_t>(column);
    }
  }
}

}  // namespace

ChosenColumns choose_columns(span<const uint8_t> keys) {
  check_term_count(keys.size());
  std::vector<ByKey> next(count_parts(keys.size(), kTermsPerThread));
  const auto range_of = [&](size_t part) { return even_part(keys.size(), part, next.size()); };
  parallel_for(next.size(), [&](size_t part) {
    const Range range = range_of(part);
    next[part] = count_keys(keys.subspan(range.begin, range.end - range.begin));
  });
  uint32_t n_kept = 0;
  for (size_t key = 1; key < kKeys; ++key) {
    for (ByKey& own : next) n_kept += std::exchange(own[key], n_kept);
  }
  ChosenColumns chosen{Array<int64_t>(n_kept), Array<int32_t>(keys.size())};
  parallel_for(next.size(),
               [&](size_t part) { place_terms(keys, range_of(part), next[part], chosen); });
  return chosen;
}

}  // namespace steepest::text
