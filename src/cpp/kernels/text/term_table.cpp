#include "kernels/text/term_table.hpp"

#include <random>
#include <stdexcept>

#include "core/pool.hpp"
#include "core/random.hpp"

namespace steepest::text {
namespace {

// A table that is emptier than this was made for an earlier, longer text.
constexpr size_t kMostSlotsPerTerm = 8;

// Secret, so that no text can be written to collide. No result depends on it.
const uint64_t secret = std::random_device{}();
const uint64_t salts[2] = {random_bits(secret, 0), random_bits(secret, 1)};

uint64_t mix(uint64_t a, uint64_t b) {
  const auto product = static_cast<unsigned __int128>(a ^ salts[0]) * (b ^ salts[1]);
  return (static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64)) *
         0x9E3779B97F4A7C15;
}

uint64_t hash_long(Term term) {
  uint64_t state = term.size();
  for (size_t offset = 0; offset < term.size(); offset += 16) {
    uint64_t words[2];
    std::memcpy(words, term.data() + std::min(offset, term.size() - 16), 16);
    state = mix(words[0] ^ state, words[1]);
  }
  return state;
}

uint64_t hash_of(Term term, const TermKey& key) {
  return key.is_long() ? hash_long(term) : mix(key.head, key.tail);
}

}  // namespace

void check_term_count(size_t n_terms) {
  constexpr size_t kMaxTerms = 1'000'000'000;
  if (n_terms > kMaxTerms) {
    throw std::invalid_argument(
        "the texts hold more than a billion distinct terms. Use HashingVectorizer.");
  }
}

// A table uses the upper half of the hash, and this the 16 bits below it.
size_t shard_of(Term term, size_t n_shards) {
  return (hash_of(term, TermKey::of_prefix(term)) >> 16 & 0xFFFF) * n_shards >> 16;
}

TermTable::TermTable(const GivenTerms& terms) {
  reserve(terms.size());
  Term block[kTermBlock];
  uint32_t unused[kTermBlock];
  for (size_t first = 0; first < terms.size(); first += kTermBlock) {
    const size_t size = std::min(kTermBlock, terms.size() - first);
    for (size_t k = 0; k < size; ++k) block[k] = terms[first + k];
    insert({block, size}, unused);
    checkpoint();
  }
}

void TermTable::prepare(span<const Term> terms, Probe* probes) const {
  for (size_t k = 0; k < terms.size(); ++k) {
    const TermKey key = TermKey::of_prefix(terms[k]);
    const uint32_t hash = hash_of(terms[k], key) >> 32;
    probes[k] = {key, hash};
    __builtin_prefetch(&slots_[hash >> shift_]);
  }
  for (size_t k = 0; k < terms.size(); ++k) {
    const Slot slot = slots_[probes[k].hash >> shift_];
    __builtin_prefetch(keys_.data() + (slot.number & -uint32_t{slot.number != kAbsent}));
  }
}

// The slot that holds the term, or the free one where it belongs.
inline size_t TermTable::locate(Term term, const Probe& probe) const {
  for (size_t place = probe.hash >> shift_;; place = (place + 1) & (slots_.size() - 1)) {
    const Slot slot = slots_[place];
    if (slot.number == kAbsent) return place;
    if (slot.hash != probe.hash) continue;
    const TermKey& key = keys_.data()[slot.number];
    if (key.is_long() ? keys_.long_term(key) == term : key == probe.key) return place;
  }
}

void TermTable::find(span<const Term> terms, uint32_t* numbers) const {
  Probe probes[kTermBlock];
  prepare(terms, probes);
  for (size_t k = 0; k < terms.size(); ++k) numbers[k] = slots_[locate(terms[k], probes[k])].number;
}

void TermTable::insert(span<const Term> terms, uint32_t* numbers) {
  grow_slots(size() + terms.size());
  Probe probes[kTermBlock];
  prepare(terms, probes);
  for (size_t k = 0; k < terms.size(); ++k) {
    Slot& slot = slots_[locate(terms[k], probes[k])];
    if (slot.number == kAbsent) {
      keys_.push_back(terms[k], probes[k].key);
      slot = {probes[k].hash, static_cast<uint32_t>(keys_.size() - 1)};
    }
    numbers[k] = slot.number;
  }
}

void TermTable::reserve(size_t n_terms) {
  grow_slots(n_terms);
  keys_.reserve(n_terms);
}

void TermTable::clear() {
  if (slots_.size() > kMostSlotsPerTerm * size()) *this = TermTable();
  std::ranges::fill(slots_, Slot{0, kAbsent});
  keys_.clear();
}

// Keeps the table at most half full.
void TermTable::grow_slots(size_t n_terms) {
  if (2 * n_terms <= slots_.size()) return;
  check_term_count(n_terms);
  Array<Slot> slots(std::bit_ceil(2 * n_terms), Slot{0, kAbsent});
  shift_ = 32 - std::countr_zero(slots.size());
  // Whether a slot is taken is a coin toss, so those that are taken move up with no branch.
  size_t n_taken = 0;
  for (const Slot slot : slots_) {
    slots_[n_taken] = slot;
    n_taken += slot.number != kAbsent;
  }
  for (const Slot& slot : span(slots_).first(n_taken)) {
    size_t place = slot.hash >> shift_;
    while (slots[place].number != kAbsent) place = (place + 1) & (slots.size() - 1);
    slots[place] = slot;
  }
  slots_ = std::move(slots);
}

}  // namespace steepest::text
