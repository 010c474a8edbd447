#include "kernels/text/term_counter.hpp"

#include <numeric>
#include <stdexcept>

#include "kernels/text/batch_parts.hpp"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace steepest::text {
namespace {

// The local tables may hold this many terms in all, however few the shards hold.
constexpr size_t kLocalTerms = 1 << 19;
// In prose, about one in so many terms that come to a shard is new to it, or more.
constexpr size_t kDeliveredPerNew = 3;
// Up to so many threads leave too little in their heaps to repay a search for it.
constexpr size_t kFewThreads = 16;

}  // namespace

void TermCounter::add(const Analyzer& analyzer, const Batch& batch) {
  if ((n_texts_ += batch.size()) > INT32_MAX) {
    throw std::invalid_argument("one fit takes at most 2^31 - 1 texts. Use partial_fit.");
  }
  if (are_locals_large()) empty_locals();
  const size_t n_parts = count_batch_parts(batch);
  while (locals_.size() < n_parts) begin_numbering(locals_.emplace_back());
  const auto fill = [&](size_t part, Range texts, Chunk& chunk) {
    add_part(analyzer, batch, texts, locals_[part], chunk);
  };
  fill_chunks(batch, n_parts, rows_, fill);
  if (!keep_rows_) return rows_.chunks.clear();
  for (const Local& local : span(locals_).first(n_parts)) {
    numbering_of_chunk_.push_back(local.numbering);
  }
}

void TermCounter::add_part(const Analyzer& analyzer, const Batch& batch, Range texts, Local& local,
                           Chunk& chunk) const {
  if (keep_rows_) reserve_cells(analyzer, batch, texts, chunk);
  OpenRow row;
  Scanner scanner(analyzer, [&](span<const Term> terms) {
    uint32_t numbers[kTermBlock];
    local.table.insert(terms, numbers);
    local.seen.resize(local.table.size(), Seen{0, 0});
    for (size_t k = 0; k < terms.size(); ++k) __builtin_prefetch(&local.seen[numbers[k]]);
    Cell* cells = row.make_room();
    auto size = static_cast<uint32_t>(row.size);
    // Whether a term is new to the row is a coin toss, so there is no branch: a stale place
    // holds another term, and sends this one to the fresh cell at the end.
    for (size_t k = 0; k < terms.size(); ++k) {
      Seen& seen = local.seen[numbers[k]];
      cells[size] = {numbers[k], 0};
      const uint32_t guess = std::min(seen.place, size);
      const uint32_t place = size - ((size - guess) & -uint32_t{cells[guess].column == numbers[k]});
      ++cells[place].count;
      seen = {seen.n_texts + (place == size), place};
      size += place == size;
    }
    row.size = size;
  });
  for (size_t i = texts.begin; i < texts.end; ++i) {
    row.size = 0;
    scanner.scan(batch[i]);
    if (keep_rows_) row.append_to(chunk);
    if (keep_totals_) {
      local.totals.resize(local.table.size(), 0);
      for (const Cell& cell : span(row.cells).first(row.size)) {
        local.totals[cell.column] += cell.count;
      }
    }
  }
}

CountedTerms TermCounter::take_terms(Local& local) {
  CountedTerms list{local.table.take_keys(), {{}, std::move(local.totals)}};
  const Array<Seen> seen = std::move(local.seen);
  local.delivery = {};
  list.counts.text_counts.resize(seen.size());
  std::ranges::transform(seen, list.counts.text_counts.begin(), &Seen::n_texts);
  return list;
}

// One or two tables never are, since they hold each term at most twice.
bool TermCounter::are_locals_large() const {
  size_t total = 0, largest = 0, in_shards = 0;
  for (const Local& local : locals_) {
    total += local.table.size();
    largest = std::max(largest, local.table.size());
  }
  for (const Shard& shard : shards_) in_shards += shard.table.size();
  check_term_count(in_shards);
  return total > std::max({kLocalTerms, 2 * largest, in_shards / 4});
}

void TermCounter::begin_numbering(Local& local) {
  local.numbering = numberings_.size();
  if (keep_rows_) numberings_.emplace_back();
}

// The tables keep their room, since new pages would cost a third as much as the counting.
void TermCounter::empty_locals() {
  if (shards_.empty()) shards_.resize(thread_count());
  parallel_for(locals_.size(), [&](size_t t) { plan_delivery(locals_[t]); });
  parallel_for(shards_.size(), [&](size_t shard) {
    make_room(shard);
    for (Local& local : locals_) receive(shard, local);
  });
  parallel_for(locals_.size(), [&](size_t t) {
    Local& local = locals_[t];
    if (keep_rows_) numberings_[local.numbering] = numbering_of(local.delivery);
    local.table.clear();
    local.seen.clear();
    local.totals.clear();
  });
  for (Local& local : locals_) begin_numbering(local);
}

void TermCounter::plan_delivery(Local& local) const {
  const TermKeys& terms = local.table.keys();
  auto& [order, starts, places] = local.delivery;
  order.resize(terms.size());
  places.resize(terms.size());
  const span<uint32_t> owners = places;  // until the shards fill them in
  for (size_t number = 0; number < terms.size(); ++number) {
    owners[number] = shard_of(terms[number], shards_.size());
  }
  starts.assign(shards_.size() + 1, 0);
  for (uint32_t owner : owners) ++starts[owner + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<size_t> next = starts;
  for (size_t number = 0; number < terms.size(); ++number) order[next[owners[number]]++] = number;
  checkpoint();
}

// Saves a shard from growing by small steps.
void TermCounter::make_room(size_t shard) {
  size_t n_delivered = 0;
  for (const Local& local : locals_) {
    n_delivered += local.delivery.starts[shard + 1] - local.delivery.starts[shard];
  }
  TermTable& table = shards_[shard].table;
  table.reserve(std::bit_ceil(table.size() + n_delivered / kDeliveredPerNew));
}

void TermCounter::receive(size_t shard, Local& local) {
  auto& [table, sums] = shards_[shard];
  const TermKeys& terms = local.table.keys();
  Delivery& delivery = local.delivery;
  const size_t end = delivery.starts[shard + 1];
  Term block[kTermBlock];
  for (size_t first = delivery.starts[shard]; first < end; first += kTermBlock) {
    const size_t size = std::min(kTermBlock, end - first);
    const uint32_t* numbers = &delivery.order[first];
    uint32_t* places = &delivery.places[first];
    for (size_t k = 0; k < size; ++k) {
      __builtin_prefetch(terms.data() + numbers[k]);
      __builtin_prefetch(&local.seen[numbers[k]]);
    }
    for (size_t k = 0; k < size; ++k) block[k] = terms[numbers[k]];
    table.insert({block, size}, places);
    sums.text_counts.resize(table.size(), 0);
    for (size_t k = 0; k < size; ++k) sums.text_counts[places[k]] += local.seen[numbers[k]].n_texts;
    if (!keep_totals_) continue;
    sums.totals.resize(table.size(), 0);
    for (size_t k = 0; k < size; ++k) sums.totals[places[k]] += local.totals[numbers[k]];
  }
  checkpoint();
}

Array<uint32_t> TermCounter::numbering_of(const Delivery& delivery) const {
  Array<uint32_t> numbering(delivery.order.size());
  for (size_t shard = 0; shard < shards_.size(); ++shard) {
    for (size_t k = delivery.starts[shard]; k < delivery.starts[shard + 1]; ++k) {
      numbering[delivery.order[k]] = delivery.places[k] * shards_.size() + shard;
    }
  }
  return numbering;
}

Statistics TermCounter::finish() {
  if (!shards_.empty() && are_locals_large()) empty_locals();
  const uint32_t n_shards = shards_.size();
  std::vector<CountedTerms> lists(n_shards + locals_.size());
  parallel_for(lists.size(), [&](size_t t) {
    lists[t] = t < n_shards
                   ? CountedTerms{shards_[t].table.take_keys(), std::move(shards_[t].counts)}
                   : take_terms(locals_[t - n_shards]);
  });
  release_freed_memory();
  SortedTerms sorted = sort_terms(std::move(lists));
  n_terms_ = sorted.terms.size();
  if (keep_rows_) {
    // The numberings of the tables that are still local come last.
    const size_t n_emptied = numberings_.size() - locals_.size();
    parallel_for(n_emptied, [&](size_t n) {
      for (uint32_t& term : numberings_[n]) term = sorted.ranks[term % n_shards][term / n_shards];
      checkpoint();
    });
    std::ranges::move(span(sorted.ranks).subspan(n_shards), numberings_.begin() + n_emptied);
  }
  return {std::move(sorted.terms), std::move(sorted.counts)};
}

void TermCounter::release_freed_memory() const {
  if (shards_.size() <= kFewThreads) return;
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

CountRows TermCounter::take_rows(span<const int32_t> columns) {
  if (columns.size() != n_terms_) throw std::invalid_argument("each term needs one column");
  std::vector<int32_t> last_columns(numberings_.size());
  parallel_for(numberings_.size(), [&](size_t n) {
    int32_t last = 0;
    for (uint32_t& term : numberings_[n]) {
      last = std::max(last, columns[term]);
      term = static_cast<uint32_t>(columns[term]);
    }
    last_columns[n] = last;
    checkpoint();
  });
  parallel_for(rows_.chunks.size(), [&](size_t c) {
    const size_t n = numbering_of_chunk_[c];
    RowSorter sorter(last_columns[n] + size_t{1});
    rows_.chunks[c].renumber(numberings_[n].data(), sorter);
    checkpoint();
  });
  numberings_.clear();
  return std::move(rows_);
}

}  // namespace steepest::text
