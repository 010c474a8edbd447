// Terms as lists of bytes, and as keys of one size.
#pragma once

#include <bit>
#include <cstring>
#include <string_view>

#include "core/array.hpp"

namespace steepest::text {

static_assert(std::endian::native == std::endian::little);

// UTF-8, with sixteen readable bytes at its start however short it is.
using Term = std::string_view;

inline constexpr size_t kTermBlock = 256;  // the most terms in one call

// Terms end to end, with the offset of each and the end of the last.
struct TermList {
  Array<uint8_t> bytes;
  Array<int64_t> starts = Array<int64_t>(1, 0);

  size_t size() const { return starts.size() - 1; }
  void push_back(std::string_view term) {
    bytes.insert(bytes.end(), term.begin(), term.end());
    starts.push_back(static_cast<int64_t>(bytes.size()));
  }
  std::string_view operator[](size_t i) const {
    return {reinterpret_cast<const char*>(bytes.data()) + starts[i],
            static_cast<size_t>(starts[i + 1] - starts[i])};
  }
};

// A caller's terms, in the form of a TermList.
class GivenTerms {
 public:
  // Throws std::invalid_argument if `starts` does not fit `bytes`.
  GivenTerms(span<const uint8_t> bytes, span<const int64_t> starts);

  size_t size() const { return starts_.size() - 1; }

  Term operator[](size_t i) const {
    const size_t start = starts_[i], size = starts_[i + 1] - start;
    const uint8_t* first = start < tail_start_ ? &bytes_[start] : &tail_[start - tail_start_];
    return {reinterpret_cast<const char*>(first), size};
  }

 private:
  static constexpr size_t kReadable = 16;

  span<const uint8_t> bytes_;
  span<const int64_t> starts_;
  size_t tail_start_;
  uint8_t tail_[2 * kReadable] = {};  // the last bytes, with room to read past them
};

// A term of up to 15 bytes lies in its key, padded with zeros, with its length in the last byte. A
// longer one has its number among the long terms there, and kLong in the last byte.
struct TermKey {
  static constexpr uint64_t kLong = 0xFF;
  uint64_t head, tail;

  static TermKey of_prefix(Term term) {
    static constexpr uint8_t kMasks[32] = {255, 255, 255, 255, 255, 255, 255, 255,
                                           255, 255, 255, 255, 255, 255, 255};
    const size_t size = term.size() < 15 ? term.size() : 15;
    TermKey key, mask;
    std::memcpy(&key, term.data(), 16);
    std::memcpy(&mask, kMasks + 15 - size, 16);
    return {key.head & mask.head, (key.tail & mask.tail) | (term.size() > 15 ? kLong : size) << 56};
  }

  bool is_long() const { return tail >> 56 == kLong; }
  Term short_term() const { return {reinterpret_cast<const char*>(this), tail >> 56}; }
  bool operator==(const TermKey&) const = default;
};

class TermKeys {
 public:
  size_t size() const { return keys_.size(); }
  const TermKey* data() const { return keys_.data(); }
  Term long_term(const TermKey& key) const { return long_terms_[key.head]; }

  Term operator[](size_t number) const {
    const TermKey& key = keys_[number];
    return key.is_long() ? long_term(key) : key.short_term();
  }

  void clear() {
    keys_.clear();
    long_terms_.bytes.clear();
    long_terms_.starts.resize(1);
  }
  void reserve(size_t n_terms) { keys_.reserve(n_terms); }
  void push_back(Term term, TermKey prefix) {
    if (prefix.is_long()) {
      prefix.head = long_terms_.size();
      long_terms_.push_back(term);
    }
    keys_.push_back(prefix);
  }

 private:
  Array<TermKey> keys_;
  TermList long_terms_;
};

}  // namespace steepest::text
