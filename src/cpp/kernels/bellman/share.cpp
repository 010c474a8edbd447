#include "kernels/bellman/share.hpp"

#include <atomic>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/isa.hpp"
#include "core/random.hpp"
#include "kernels/bellman/scan.hpp"

namespace steepest::bellman {
namespace {

constexpr size_t kRowWork = 2;  // what a row costs beside its entries
constexpr size_t kLeastSaving = 2;
constexpr size_t kLeastSampled = 256;  // rows
constexpr size_t kDrawGrain = 256;     // rows of a sample, which are worth a thread
// Times the square root of the rows. If all differ, about 32 are drawn twice.
constexpr double kSampleFactor = 8;
constexpr double kSampleSaving = 2.5;  // what a sample must promise, to repay the survey
constexpr size_t kBlock = 32;          // rows that are compared at once
constexpr size_t kLongRow = 32;        // entries, from which a row is read as bytes
constexpr size_t kHead = 2;            // entries, which are enough to tell most full rows apart
// Rows of so few entries take longer to look up than to sweep many times, so they must save more.
constexpr size_t kShortRow = 2;
constexpr double kShortSaving = 16;

template <class Real>
auto bits_of(const Real* number) {
  std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t> bits;
  std::memcpy(&bits, number, sizeof(bits));
  return bits;
}

uint64_t mixed(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15;
  return hash ^ hash >> 32;
}

// The distinct rows seen so far, numbered as they came.
template <class Read>
class Kinds {
 public:
  using Row = typename Read::Row;

  struct Kind {
    Row row;
    uint32_t hash;
    int32_t place;  // where it was last looked up
  };

  size_t size() const { return kinds_.size(); }
  Kind& operator[](size_t kind) { return kinds_[kind]; }
  const Kind& operator[](size_t kind) const { return kinds_[kind]; }

  [[gnu::always_inline]] static bool are_equal(const Row& one, const Row& other) {
    if (one.size != other.size) return false;
    if (one.size >= kLongRow) {
      if constexpr (!Read::kDense) {
        if (std::memcmp(one.indices, other.indices, one.size * sizeof(*one.indices))) return false;
      }
      return std::memcmp(one.data, other.data, one.size * sizeof(*one.data)) == 0;
    }
#pragma GCC unroll 1
    for (size_t k = 0; k < one.size; ++k) {
      uint64_t difference = bits_of(one.data + k) ^ bits_of(other.data + k);
      if constexpr (!Read::kDense) difference |= one.indices[k] ^ other.indices[k];
      if (difference) return false;
    }
    return true;
  }

  int32_t find_or_add(const Row& row, size_t place) {
    return find_or_add({row, hash_of(row), int32_t(place)});
  }

  int32_t find_or_add(const Kind& wanted) {
    if (2 * size() >= slots_.size()) grow();
    const size_t mask = slots_.size() - 1;
    for (size_t slot = wanted.hash & mask;; slot = (slot + 1) & mask) {
      const int32_t kind = slots_[slot];
      if (kind < 0) {
        kinds_.push_back(wanted);
        return slots_[slot] = size() - 1;
      }
      if (kinds_[kind].hash == wanted.hash && are_equal(kinds_[kind].row, wanted.row)) return kind;
    }
  }

  static uint32_t hash_of(const Row& row) {
    uint64_t hash = row.size;
    if (row.size >= kLongRow) {
      if constexpr (!Read::kDense)
        hash += STEEPEST_DISPATCH(hash_bytes, row.indices, row.size * sizeof(*row.indices));
      hash = mixed(hash, STEEPEST_DISPATCH(hash_bytes, row.data, row.size * sizeof(*row.data)));
      return mixed(hash, 0);
    }
    for (size_t k = 0; k < row.size; ++k) {
      uint64_t column = k;
      if constexpr (!Read::kDense) column = row.indices[k];
      hash += mixed(mixed(column, 0), bits_of(row.data + k));
    }
    return mixed(hash, 0);
  }

 private:
  void grow() {
    slots_.assign(std::max(4 * slots_.size(), 2 * kLeastSampled), -1);
    const size_t mask = slots_.size() - 1;
    for (size_t kind = 0; kind < size(); ++kind) {
      size_t slot = kinds_[kind].hash & mask;
      while (slots_[slot] >= 0) slot = (slot + 1) & mask;
      slots_[slot] = kind;
    }
  }

  std::vector<Kind> kinds_;
  std::vector<int32_t> slots_;
};

// Fills part of a sample, and returns the entries of its rows before they are cut short.
template <class Read>
size_t draw_rows(const Read& read, size_t n_rows, size_t most_entries, size_t first_draw,
                 span<typename Kinds<Read>::Kind> sample) {
  size_t n_entries = 0;
  for (size_t i = 0; i < sample.size(); ++i) {
    auto& row = sample[i].row = read(random_uniform(0, first_draw + i) * n_rows);
    n_entries += row.size;
    row.size = std::min(row.size, most_entries);
    __builtin_prefetch(row.indices, 0, 1);
    __builtin_prefetch(row.data, 0, 1);
  }
  Pacer pacer;
  for (auto& drawn : sample) {
    drawn.hash = Kinds<Read>::hash_of(drawn.row);
    pacer.add(drawn.row.size);
  }
  return n_entries;
}

// Rows that a sample holds often cost nothing once shared. How many of the others it holds twice
// tells how many copies each has, as birthdays tell the length of the year.
// Rows are compared only up to `most_entries`.
template <class Read>
bool looks_shared(const Read& read, size_t n_rows, size_t most_entries = SIZE_MAX) {
  if (n_rows <= kLeastSampled) return true;
  const size_t n_draws = kSampleFactor * std::sqrt(n_rows);
  Kinds<Read> kinds;
  std::vector<size_t> counts(n_draws);
  Pacer pacer;
  using Kind = typename Kinds<Read>::Kind;
  std::vector<Kind> sample(n_draws);
  std::atomic<size_t> n_drawn_entries = 0;
  parallel_ranges(n_draws, kDrawGrain, [&](Range draws) {
    const span<Kind> own(sample.data() + draws.begin, draws.end - draws.begin);
    n_drawn_entries += draw_rows<Read>(read, n_rows, most_entries, draws.begin, own);
  });
  for (const Kind& drawn : sample) {
    ++counts[kinds.find_or_add(drawn)];
    pacer.add(drawn.row.size);
  }
  double all = 0, once = 0, twice = 0;
  for (size_t kind = 0; kind < kinds.size(); ++kind) {
    const double work = counts[kind] * (kinds[kind].row.size + kRowWork);
    all += work;
    if (counts[kind] <= 2) (counts[kind] == 1 ? once : twice) += work;
  }
  if (once == 0) return true;
  const double n_copies = std::max(twice / once * n_rows / n_draws, 1.0);
  const bool are_short = n_drawn_entries <= kShortRow * n_draws;
  return (are_short ? kShortSaving : kSampleSaving) * once / n_copies <= all;
}

template <class Read>
struct Survey {
  Kinds<Read> kinds;
  std::vector<int32_t> followers;            // a kind that came after each
  size_t work = 0;                           // of all the rows
  std::vector<std::vector<int32_t>> shards;  // the kinds in each range of hashes
};

// Goes on while the rows repeat those `lag` before them, and returns where it stopped.
template <class Read>
size_t repeat(const Read read, Range rows, size_t lag, int32_t* found, size_t& all_work) {
  size_t i = rows.begin, work = 0;
  for (; read.is_unbroken() && i + kBlock <= rows.end && work < kCheckPeriod; i += kBlock) {
    if (!read.have_same_sizes(i, i - lag, kBlock)) break;
    const auto block = read.joined(i, kBlock);
    if (!Kinds<Read>::are_equal(block, read.joined(i - lag, kBlock))) break;
    for (size_t k = i; k < i + kBlock; ++k) found[k] = found[k - lag];
    work += block.size + kBlock * kRowWork;
  }
  for (; i < rows.end && work < kCheckPeriod; ++i) {
    const auto row = read(i);
    if (!Kinds<Read>::are_equal(row, read(i - lag))) break;
    found[i] = found[i - lag];
    work += row.size + kRowWork;
  }
  all_work += work;
  return i;
}

// A state's rows mostly repeat a run of an earlier state's, so only the first of a run is hashed.
template <class Read>
Survey<Read> survey(const Read& read, Range rows, int32_t* found) {
  Survey<Read> seen;
  Pacer pacer;
  for (size_t i = rows.begin; i < rows.end;) {
    const size_t before = seen.work;
    const auto row = read(i);
    found[i] = seen.kinds.find_or_add(row, i);
    seen.followers.resize(seen.kinds.size(), -1);
    if (i > rows.begin) seen.followers[found[i - 1]] = found[i];
    seen.work += row.size + kRowWork;
    const size_t lag = i - std::exchange(seen.kinds[found[i]].place, i);
    i = lag == 0 ? i + 1 : repeat(read, {i + 1, rows.end}, lag, found, seen.work);
    pacer.add(seen.work - before);
  }
  return seen;
}

// The kinds of all the parts, numbered part after part. One that an earlier part has is a copy.
struct Merged {
  std::vector<size_t> starts;  // of each part's kinds
  Array<int32_t> originals;    // of each kind
  Array<int32_t> followers;    // of each original, and perhaps a copy
  size_t work = 0;             // of the originals
};

template <class Read>
void list_by_shard(Survey<Read>& part, size_t n_shards) {
  part.shards.resize(n_shards);
  for (size_t kind = 0; kind < part.kinds.size(); ++kind)
    part.shards[uint64_t{part.kinds[kind].hash} * n_shards >> 32].push_back(kind);
}

// Returns the work of the shard's originals.
template <class Read>
size_t merge_shard(const std::vector<Survey<Read>>& parts, size_t shard, Merged& merged) {
  Kinds<Read> seen;
  Pacer pacer;
  size_t work = 0;
  for (size_t p = 0; p < parts.size(); ++p) {
    for (const int32_t kind : parts[p].shards[shard]) {
      auto wanted = parts[p].kinds[kind];
      const int32_t own = wanted.place = merged.starts[p] + kind;
      const int32_t original = parts.size() == 1 ? own : seen[seen.find_or_add(wanted)].place;
      merged.originals[own] = original;
      if (original == own) {
        merged.followers[own] = -1;
        work += wanted.row.size + kRowWork;
      }
      if (const int32_t follower = parts[p].followers[kind]; follower >= 0)
        merged.followers[original] = merged.starts[p] + follower;
      pacer.add(wanted.row.size + kRowWork);
    }
  }
  return work;
}

// Equal rows have equal hashes, so each thread merges a range of those.
template <class Read>
Merged merge(const std::vector<Survey<Read>>& parts) {
  Merged merged;
  merged.starts = {0};
  for (const auto& part : parts) merged.starts.push_back(merged.starts.back() + part.kinds.size());
  merged.originals.resize(merged.starts.back());
  merged.followers.resize(merged.starts.back());
  std::vector<size_t> works(parts.size());
  parallel_for(works.size(),
               [&](size_t shard) { works[shard] = merge_shard(parts, shard, merged); });
  merged.work = std::reduce(works.begin(), works.end());
  return merged;
}

// Numbers each original just before its follower where it can, so that a sweep reads them as
// vectors. Returns their count too.
std::pair<Array<int32_t>, size_t> chained(const Merged& merged) {
  Array<int32_t> numbers(merged.originals.size(), -1);
  int32_t next = 0;
  for (size_t start = 0; start < numbers.size(); ++start) {
    if (size_t(merged.originals[start]) != start) continue;
    for (int32_t kind = start; numbers[kind] < 0;) {
      numbers[kind] = next++;
      if (merged.followers[kind] >= 0) kind = merged.originals[merged.followers[kind]];
    }
  }
  return {std::move(numbers), next};
}

template <class Read>
std::optional<Sharing> share(const Read& read, Integers rows, size_t n_rows, size_t n_parts) {
  if (Read::kDense && !looks_shared(read, n_rows, kHead)) return std::nullopt;
  if (n_rows == 0 || !looks_shared(read, n_rows)) return std::nullopt;
  Sharing sharing{{}, Array<int32_t>(n_rows)};
  std::vector<Survey<Read>> parts(n_parts);
  parallel_for(n_parts, [&](size_t part) {
    parts[part] = survey(read, even_part(n_rows, part, n_parts), sharing.kinds.data());
    list_by_shard(parts[part], n_parts);
  });
  const Merged merged = merge(parts);
  size_t all_work = 0;
  for (const auto& part : parts) all_work += part.work;
  if (kLeastSaving * merged.work > all_work) return std::nullopt;
  const auto chain = chained(merged);
  sharing.distinct.resize(chain.second);
  parallel_for(n_parts, [&](size_t part) {
    const Survey<Read> seen = std::move(parts[part]);
    std::vector<int32_t> numbers(seen.kinds.size());
    for (size_t kind = 0; kind < numbers.size(); ++kind) {
      const size_t own = merged.starts[part] + kind, original = merged.originals[own];
      numbers[kind] = chain.first[original];
      if (original == own) sharing.distinct[numbers[kind]] = rows[seen.kinds[kind].place];
    }
    const Range own = even_part(n_rows, part, n_parts);
    for (size_t i = own.begin; i < own.end; ++i) sharing.kinds[i] = numbers[sharing.kinds[i]];
  });
  return sharing;
}

}  // namespace

std::optional<Sharing> share_rows(const Sources& sources, Integers rows, size_t n_rows) {
  const size_t n_parts = count_parts(sources.work_of(n_rows), 2 * kGrain);
  return with_reader(sources, rows,
                     [&](const auto& read) { return share(read, rows, n_rows, n_parts); });
}

}  // namespace steepest::bellman
