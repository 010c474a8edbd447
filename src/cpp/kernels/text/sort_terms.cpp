// A sample sort: the lists are dealt into buckets of like size, each of which is sorted in cache.
#include "kernels/text/sort_terms.hpp"

#include <numeric>
#include <stdexcept>

#include "core/pool.hpp"
#include "kernels/text/term_table.hpp"
#include "linalg/transpose.hpp"

namespace steepest::text {
namespace {

constexpr size_t kTermsPerThread = 1 << 12, kTermsPerCheck = 1 << 16;
constexpr size_t kLeastBucket = 1 << 10, kMostBuckets = 1 << 9, kSamplesPerBucket = 8;
constexpr size_t kFewItems = 24;  // for an insertion sort

// The first 15 bytes and the length byte, in big-endian order: so prefixes compare as their terms
// do, except that two long terms may tie.
using Prefix = unsigned __int128;

struct Item {
  uint64_t high, low;  // of the prefix
  uint32_t list;
  uint32_t number;  // in the list

  Prefix prefix() const { return Prefix{high} << 64 | low; }
  bool is_long() const { return (low & 0xFF) == TermKey::kLong; }
};

class Sorter {
 public:
  explicit Sorter(span<const CountedTerms> lists) : lists_(lists) {}

  Item item(uint32_t list, uint32_t number) const {
    const TermKeys& terms = lists_[list].terms;
    TermKey key = terms.data()[number];
    if (key.is_long()) key = TermKey::of_prefix(terms.long_term(key));
    return {__builtin_bswap64(key.head), __builtin_bswap64(key.tail), list, number};
  }

  Term term(const Item& item) const { return lists_[item.list].terms[item.number]; }

  bool less(const Item& a, const Item& b) const {
    if (a.prefix() == b.prefix() && a.is_long()) return term(a) < term(b);
    return a.prefix() < b.prefix();
  }

  // Whether one of some sorted items is the first of its term.
  bool is_first(span<const Item> items, size_t k) const {
    return k == 0 || less(items[k - 1], items[k]);
  }

  // A radix sort from the first byte in which the items differ.
  void sort(span<Item> items) {
    if (items.size() <= kFewItems) return sort_by_insertion(items);
    uint64_t high = 0, low = 0;
    for (const Item& item : items) {
      high |= item.high ^ items[0].high;
      low |= item.low ^ items[0].low;
    }
    if ((high | low) == 0) {
      if (items[0].is_long()) std::ranges::sort(items, {}, [&](const Item& a) { return term(a); });
      return;
    }
    if (items.size() > kTermsPerCheck) checkpoint();
    const auto word = high != 0 ? &Item::high : &Item::low;
    const int shift = std::max<int>(std::bit_width(high != 0 ? high : low), 8) - 8;
    uint32_t next[256] = {};
    for (const Item& item : items) ++next[item.*word >> shift & 0xFF];
    std::exclusive_scan(next, next + 256, next, uint32_t{0});
    spare_.assign(items.begin(), items.end());
    for (const Item& item : spare_) items[next[item.*word >> shift & 0xFF]++] = item;
    for (size_t digit = 0, begin = 0; begin < items.size(); begin = next[digit++]) {
      if (next[digit] - begin > 1) sort(items.subspan(begin, next[digit] - begin));
    }
  }

 private:
  void sort_by_insertion(span<Item> items) const {
    for (size_t i = 1; i < items.size(); ++i) {
      const Item item = items[i];
      size_t j = i;
      for (; j > 0 && less(item, items[j - 1]); --j) items[j] = items[j - 1];
      items[j] = item;
    }
  }

  span<const CountedTerms> lists_;
  Array<Item> spare_;
};

// The least prefix of each bucket. Their number is a power of two.
class Splitters {
 public:
  Splitters(span<const CountedTerms> lists, size_t n_items)
      : least_(std::bit_floor(std::clamp<size_t>(n_items / kLeastBucket, 1, kMostBuckets))) {
    if (size() == 1) return;
    const size_t stride = n_items / (size() * kSamplesPerBucket);
    Sorter sorter(lists);
    Array<Item> sample;
    for (size_t list = 0, number = 0; list < lists.size(); number -= lists[list++].terms.size()) {
      for (; number < lists[list].terms.size(); number += stride) {
        sample.push_back(sorter.item(list, number));
      }
    }
    sorter.sort(sample);
    for (size_t b = 1; b < size(); ++b) least_[b] = sample[b * sample.size() / size()].prefix();
  }

  size_t size() const { return least_.size(); }

  // Searches for several prefixes in step, so that their loads overlap.
  void find_buckets(span<const Prefix> prefixes, uint32_t* buckets) const {
    std::fill_n(buckets, prefixes.size(), 0);
    for (uint32_t step = size() / 2; step != 0; step /= 2) {
      for (size_t k = 0; k < prefixes.size(); ++k) {
        buckets[k] += step & -uint32_t{prefixes[k] >= least_[buckets[k] + step]};
      }
    }
  }

 private:
  std::vector<Prefix> least_;
};

// Where a bucket lies among the items, among the distinct terms, and among their bytes.
struct Start {
  size_t item = 0, term = 0, byte = 0;
};

class Merger {
 public:
  Merger(span<const CountedTerms> lists, size_t n_items)
      : lists_(lists), reader_(lists), items_(n_items) {}

  SortedTerms merge() {
    deal();
    measure_buckets();
    const size_t n_terms = starts_.back().term;
    check_term_count(n_terms);
    sorted_.terms.starts.resize(n_terms + 1);
    sorted_.terms.bytes.resize(starts_.back().byte);
    for (const CountedTerms& list : lists_) {
      if (!list.counts.text_counts.empty()) sorted_.counts.text_counts.resize(n_terms);
      if (!list.counts.totals.empty()) sorted_.counts.totals.resize(n_terms);
    }
    // The buckets go in waves, so that the items give up their memory as the terms take theirs.
    const size_t wave = std::max<size_t>(kMostBuckets / 8, 8 * thread_count());
    for (size_t first = 0; first < n_buckets(); first += wave) {
      discard_bytes(items_.data(), starts_[first].item * sizeof(Item));
      run(std::min(wave, n_buckets() - first), [&](size_t b) { write_bucket(first + b); });
    }
    return std::move(sorted_);
  }

 private:
  size_t n_buckets() const { return starts_.size() - 1; }
  span<Item> bucket(size_t b) {
    return span(items_).subspan(starts_[b].item, starts_[b + 1].item - starts_[b].item);
  }

  template <class Task>
  void run(size_t n_tasks, const Task& task) const {
    if (count_parts(items_.size(), kTermsPerThread) > 1) return parallel_for(n_tasks, task);
    for (size_t i = 0; i < n_tasks; ++i) task(i);
  }

  // Puts each item in its bucket. Meanwhile the ranks hold the numbers of the buckets.
  void deal() {
    const Splitters splitters(lists_, items_.size());
    starts_.resize(splitters.size() + 1);
    sorted_.ranks.resize(lists_.size());
    std::vector<std::vector<uint32_t>> next(lists_.size());
    run(lists_.size(), [&](size_t list) { next[list] = choose_buckets(splitters, list); });
    for (size_t b = 0, total = 0; b < n_buckets(); starts_[++b].item = total) {
      for (auto& own : next) total += std::exchange(own[b], total);
    }
    linalg::touch_pages(items_);
    run(lists_.size(), [&](size_t list) {
      const Array<uint32_t>& buckets = sorted_.ranks[list];
      for (size_t number = 0; number < buckets.size(); ++number) {
        items_[next[list][buckets[number]]++] = reader_.item(list, number);
        if (number % kTermsPerCheck == 0) checkpoint();
      }
    });
  }

  // Returns how many of the list's terms go to each bucket.
  std::vector<uint32_t> choose_buckets(const Splitters& splitters, size_t list) {
    Array<uint32_t>& buckets = sorted_.ranks[list];
    buckets.resize(lists_[list].terms.size());
    std::vector<uint32_t> sizes(splitters.size(), 0);
    Prefix prefixes[kTermBlock];
    for (size_t first = 0; first < buckets.size(); first += kTermBlock) {
      const size_t size = std::min(kTermBlock, buckets.size() - first);
      for (size_t k = 0; k < size; ++k) prefixes[k] = reader_.item(list, first + k).prefix();
      splitters.find_buckets({prefixes, size}, &buckets[first]);
      for (size_t k = 0; k < size; ++k) ++sizes[buckets[first + k]];
      if (first % kTermsPerCheck == 0) checkpoint();
    }
    return sizes;
  }

  // Sorts each bucket, and finds where its distinct terms will start.
  void measure_buckets() {
    run(n_buckets(), [&](size_t b) {
      const span<Item> items = bucket(b);
      Sorter(lists_).sort(items);
      size_t n_terms = 0, n_bytes = 0;
      for (size_t k = 0; k < items.size(); ++k) {
        const bool is_first = reader_.is_first(items, k);
        const size_t size =
            items[k].is_long() ? reader_.term(items[k]).size() : items[k].low & 0xFF;
        n_terms += is_first;
        n_bytes += is_first * size;
      }
      starts_[b + 1].term = n_terms;
      starts_[b + 1].byte = n_bytes;
      checkpoint();
    });
    for (size_t b = 0; b < n_buckets(); ++b) {
      starts_[b + 1].term += starts_[b].term;
      starts_[b + 1].byte += starts_[b].byte;
    }
  }

  void write_bucket(size_t b) {
    const span<const Item> items = bucket(b);
    Array<uint32_t> ranks(items.size());
    size_t n_terms = starts_[b].term, n_bytes = starts_[b].byte;
    for (size_t k = 0; k < items.size(); ++k) {
      prefetch(items[k]);
      if (reader_.is_first(items, k)) {
        n_bytes += write_term(items[k], {n_bytes, starts_[b + 1].byte});
        sorted_.terms.starts[++n_terms] = static_cast<int64_t>(n_bytes);
      }
      ranks[k] = static_cast<uint32_t>(n_terms - 1);
    }
    for (size_t k = 0; k < items.size(); ++k) {
      sorted_.ranks[items[k].list][items[k].number] = ranks[k];
    }
    for (const auto kind : {&TermCounts::text_counts, &TermCounts::totals}) {
      Array<int64_t>& sums = sorted_.counts.*kind;
      if (sums.empty()) continue;
      std::fill(sums.data() + starts_[b].term, sums.data() + n_terms, 0);
      for (size_t k = 0; k < items.size(); ++k) {
        sums[ranks[k]] += (lists_[items[k].list].counts.*kind)[items[k].number];
      }
    }
    checkpoint();
  }

  // The items of a bucket come from all over their lists.
  void prefetch(const Item& item) const {
    __builtin_prefetch(&sorted_.ranks[item.list][item.number], 1, 2);
    const Array<int64_t>& text_counts = lists_[item.list].counts.text_counts;
    if (!text_counts.empty()) __builtin_prefetch(&text_counts[item.number], 0, 2);
  }

  // Writes a term at the start of the bytes that its bucket has left, and returns its size.
  size_t write_term(const Item& item, Range room) {
    const TermKey key{__builtin_bswap64(item.high), __builtin_bswap64(item.low)};
    const Term term = item.is_long() ? reader_.term(item) : key.short_term();
    uint8_t* to = sorted_.terms.bytes.data() + room.begin;
    if (!item.is_long() && room.begin + sizeof(key) <= room.end) {
      std::memcpy(to, &key, sizeof(key));
    } else {
      std::ranges::copy(term, to);
    }
    return term.size();
  }

  span<const CountedTerms> lists_;
  const Sorter reader_;
  Array<Item> items_;
  std::vector<Start> starts_;  // of each bucket, and the end of the last
  SortedTerms sorted_;
};

}  // namespace

void append_lists(const GivenTerms& terms, span<const int64_t> text_counts,
                  span<const int64_t> totals, std::vector<CountedTerms>& lists) {
  const size_t first = lists.size(), n_parts = count_parts(terms.size(), kTermsPerThread);
  lists.resize(first + n_parts);
  parallel_for(n_parts, [&](size_t part) {
    const Range range = even_part(terms.size(), part, n_parts);
    const auto part_of = [&](span<const int64_t> counts) {
      if (counts.empty()) return Array<int64_t>();
      return Array<int64_t>(counts.begin() + range.begin, counts.begin() + range.end);
    };
    CountedTerms list{{}, {part_of(text_counts), part_of(totals)}};
    list.terms.reserve(range.end - range.begin);
    for (size_t i = range.begin; i < range.end; ++i) {
      list.terms.push_back(terms[i], TermKey::of_prefix(terms[i]));
      if (i % kTermsPerCheck == 0) checkpoint();
    }
    lists[first + part] = std::move(list);
  });
}

SortedTerms sort_terms(std::vector<CountedTerms> lists) {
  size_t n_items = 0;
  for (const CountedTerms& list : lists) n_items += list.terms.size();
  if (n_items > UINT32_MAX) throw std::invalid_argument("one sort takes at most 2^32 - 1 terms");
  return Merger(lists, n_items).merge();
}

}  // namespace steepest::text
