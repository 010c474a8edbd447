// Learns the terms of texts, and how often each occurs.
//
// Each thread counts in a table of its own, where a common term costs no traffic between cores.
// When many threads' tables would repeat each other, they are emptied into shards, which divide the
// terms by their hash. So the memory follows the number of terms, and not that of threads.
#pragma once

#include "kernels/text/analyzer.hpp"
#include "kernels/text/count_rows.hpp"
#include "kernels/text/sort_terms.hpp"

namespace steepest::text {

struct Statistics {
  TermList terms;
  TermCounts counts;
};

// Call add() for each batch, then finish(), then take_rows().
class TermCounter {
 public:
  TermCounter(bool keep_rows, bool keep_totals)
      : keep_rows_(keep_rows), keep_totals_(keep_totals) {}

  void add(const Analyzer& analyzer, const Batch& batch);
  Statistics finish();

  // `columns` gives each term of the statistics its column, or -1 to leave it out.
  CountRows take_rows(span<const int32_t> columns);

  // Many threads' tables are small, so they come from the C library's heaps, which keep what is
  // freed, though no large array can use it. This gives it back to the system.
  void release_freed_memory() const;

  size_t n_texts() const { return n_texts_; }

 private:
  struct Seen {
    uint32_t n_texts;
    uint32_t place;  // in the last row that held the term
  };

  // A local table's terms on their way to the shards.
  struct Delivery {
    Array<uint32_t> order;       // the terms' numbers, by shard
    std::vector<size_t> starts;  // of each shard's part of the order
    Array<uint32_t> places;      // in that order: a term's number in its shard
  };

  struct alignas(64) Local {
    TermTable table;
    Array<Seen> seen;
    Array<int64_t> totals;
    Delivery delivery;
    size_t numbering = 0;  // its place in numberings_
  };

  struct alignas(64) Shard {
    TermTable table;
    TermCounts counts;
  };

  void add_part(const Analyzer& analyzer, const Batch& batch, Range texts, Local& local,
                Chunk& chunk) const;
  static CountedTerms take_terms(Local& local);
  bool are_locals_large() const;
  void begin_numbering(Local& local);
  void empty_locals();
  void plan_delivery(Local& local) const;
  void make_room(size_t shard);
  void receive(size_t shard, Local& local);
  Array<uint32_t> numbering_of(const Delivery& delivery) const;

  bool keep_rows_, keep_totals_;
  size_t n_texts_ = 0, n_terms_ = 0;
  std::vector<Local> locals_;
  std::vector<Shard> shards_;
  CountRows rows_;

  // A chunk numbers its terms as its local table did, and a numbering says what those stand for.
  // Until finish(), that is a term's number in its shard, times the shards, plus its shard.
  // Afterwards it is the term's place in the statistics.
  std::vector<Array<uint32_t>> numberings_;
  std::vector<size_t> numbering_of_chunk_;
};

}  // namespace steepest::text
