#include "kernels/bellman/share.hpp"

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

 private:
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
  std::vector<typename Read::Row> sample(n_draws);
  size_t n_drawn_entries = 0;
  for (size_t draw = 0; draw < n_draws; ++draw) {
    sample[draw] = read(random_uniform(0, draw) * n_rows);
    n_drawn_entries += sample[draw].size;
    sample[draw].size = std::min(sample[draw].size, most_entries);
    __builtin_prefetch(sample[draw].indices, 0, 1);
    __builtin_prefetch(sample[draw].data, 0, 1);
  }
  for (const auto& row : sample) {
    ++counts[kinds.find_or_add(row, 0)];
    pacer.add(row.size);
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
  std::vector<int32_t> followers;  // a kind that came after each
  size_t work = 0;                 // of all the rows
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

// Returns the number in `all` of each of the part's kinds.
template <class Read>
std::vector<int32_t> merge(const Survey<Read>& part, Survey<Read>& all) {
  std::vector<int32_t> numbers(part.kinds.size());
  Pacer pacer;
  for (size_t kind = 0; kind < numbers.size(); ++kind) {
    numbers[kind] = all.kinds.find_or_add(part.kinds[kind]);
    pacer.add(part.kinds[kind].row.size + kRowWork);
  }
  all.followers.resize(all.kinds.size(), -1);
  for (size_t kind = 0; kind < numbers.size(); ++kind) {
    if (part.followers[kind] >= 0) all.followers[numbers[kind]] = numbers[part.followers[kind]];
  }
  all.work += part.work;
  return numbers;
}

// Numbers each kind just before its follower where it can, so that a sweep reads them as vectors.
std::vector<int32_t> chained(const std::vector<int32_t>& followers) {
  std::vector<int32_t> numbers(followers.size(), -1);
  int32_t next = 0;
  for (size_t start = 0; start < followers.size(); ++start) {
    for (int32_t kind = start; kind >= 0 && numbers[kind] < 0; kind = followers[kind])
      numbers[kind] = next++;
  }
  return numbers;
}

template <class Read>
std::optional<Sharing> share(const Read& read, Integers rows, size_t n_rows, size_t n_parts) {
  if (Read::kDense && !looks_shared(read, n_rows, kHead)) return std::nullopt;
  if (n_rows == 0 || !looks_shared(read, n_rows)) return std::nullopt;
  Sharing sharing{{}, Array<int32_t>(n_rows)};
  std::vector<Survey<Read>> parts(n_parts);
  parallel_for(n_parts, [&](size_t part) {
    parts[part] = survey(read, even_part(n_rows, part, n_parts), sharing.kinds.data());
  });
  Survey<Read>& all = parts[0];
  std::vector<std::vector<int32_t>> merged(n_parts);
  merged[0].resize(all.kinds.size());
  std::iota(merged[0].begin(), merged[0].end(), 0);
  for (size_t part = 1; part < n_parts; ++part) merged[part] = merge(parts[part], all);
  size_t work = 0;
  for (size_t kind = 0; kind < all.kinds.size(); ++kind)
    work += all.kinds[kind].row.size + kRowWork;
  if (kLeastSaving * work > all.work) return std::nullopt;
  const std::vector<int32_t> numbers = chained(all.followers);
  sharing.distinct.resize(numbers.size());
  for (size_t kind = 0; kind < numbers.size(); ++kind)
    sharing.distinct[numbers[kind]] = rows[all.kinds[kind].place];
  parallel_for(n_parts, [&](size_t part) {
    for (int32_t& kind : merged[part]) kind = numbers[kind];
    const Range own = even_part(n_rows, part, n_parts);
    for (size_t i = own.begin; i < own.end; ++i) sharing.kinds[i] = merged[part][sharing.kinds[i]];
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
