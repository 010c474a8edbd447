// A hash table that numbers byte strings in the order of their arrival.
#pragma once

#include "kernels/text/term_keys.hpp"

namespace steepest::text {

// Throws std::invalid_argument if there are more terms than a vocabulary may have.
void check_term_count(size_t n_terms);

// Deals terms evenly among up to 65,536 shards, independently of their places in a table.
size_t shard_of(Term term, size_t n_shards);

class TermTable {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;

  TermTable() = default;
  explicit TermTable(const GivenTerms& terms);

  // Each takes at most kTermBlock terms, so that their cache misses overlap.
  void find(span<const Term> terms, uint32_t* numbers) const;
  void insert(span<const Term> terms, uint32_t* numbers);

  size_t size() const { return keys_.size(); }
  const TermKeys& keys() const { return keys_; }

  // Makes room for so many terms in all.
  void reserve(size_t n_terms);

  // Leaves the table empty.
  TermKeys take_keys() { return std::exchange(*this, TermTable()).keys_; }

  // Forgets the terms, and keeps room for about as many again.
  void clear();

 private:
  struct Slot {
    uint32_t hash;
    uint32_t number;
  };
  struct Probe {
    TermKey key;
    uint32_t hash;
  };

  void prepare(span<const Term> terms, Probe* probes) const;
  size_t locate(Term term, const Probe& probe) const;
  void grow_slots(size_t n_terms);

  // A slot's place comes from the high bits of its hash, so growth moves slots in order.
  int shift_ = 31;
  Array<Slot> slots_ = Array<Slot>(2, Slot{0, kAbsent});
  TermKeys keys_;
};

}  // namespace steepest::text
