// Cuts a text into terms: n-grams of words, of characters, or of tokens that the caller cut.
#pragma once

#include <atomic>
#include <functional>

#include "kernels/text/term_table.hpp"

namespace steepest::text {

// With at most four bytes for each character, offsets into a text fit 32 bits.
inline constexpr size_t kMaxTextLength = 100'000'000;

inline constexpr size_t kMaxStem = 15;

// Code points of one, two or four bytes each, as Python stores them.
struct String {
  const void* data;
  uint32_t length;
  uint8_t width;
  bool ascii;

  template <class Visit>
  void each(const Visit& visit) const {
    const auto loop = [&]<class Unit>(const Unit* units) {
      for (uint32_t i = 0, n = length; i < n; ++i) visit(char32_t{units[i]});
    };
    if (width == 1) return loop(static_cast<const uint8_t*>(data));
    if (width == 2) return loop(static_cast<const uint16_t*>(data));
    loop(static_cast<const uint32_t*>(data));
  }
};

// What is known of a code point: its lower-case form in the low bits, and flags.
namespace character {
inline constexpr uint32_t kLowerBits = (1 << 21) - 1;
inline constexpr uint32_t kKnown = 1 << 21;
inline constexpr uint32_t kWord = 1 << 22;
inline constexpr uint32_t kMark = 1 << 23;
inline constexpr uint32_t kSpace = 1 << 24;
inline constexpr uint32_t kSimple = 1 << 25;  // normalises and lower-cases whatever surrounds it

// The bindings fill in a code point, from Python's own tables, before a kernel meets it.
extern std::atomic<uint32_t> table[0x110000];

inline uint32_t facts(char32_t code) { return table[code].load(std::memory_order_relaxed); }
}  // namespace character

// Several texts. A text is one string, or any number if the unit is `token`.
struct Batch {
  std::vector<String> strings;
  std::vector<size_t> first_string{0};
  std::vector<size_t> work_before{0};  // in characters

  size_t size() const { return first_string.size() - 1; }
  span<const String> operator[](size_t i) const {
    return span(strings).subspan(first_string[i], first_string[i + 1] - first_string[i]);
  }
};

enum class Unit { word, spaced, token, character, character_in_word };

struct Analyzer {
  Unit unit;
  bool normalize;  // done by the bindings
  bool lowercase;
  bool single_letters;  // whether one character makes a word
  size_t min_n, max_n;
  TermTable stop_words;
  std::vector<size_t> stem_lengths;  // in characters, each at most kMaxStem
};

// One thread's buffers for applying an analyzer.
class Scanner {
 public:
  using Sink = std::function<void(span<const Term>)>;

  Scanner(const Analyzer& analyzer, Sink sink) : analyzer_(analyzer), sink_(std::move(sink)) {}

  // Passes all the text's terms to the sink, at most kTermBlock at a time.
  void scan(span<const String> text);

 private:
  size_t cut_words(const String& text);
  size_t copy_tokens(span<const String> tokens);
  size_t drop_stop_words(size_t n_words);
  void join(size_t n_words);
  void emit_stems(size_t n_words, size_t length);
  void scan_characters(const String& text);
  void scan_characters_in_words(const String& text);
  void emit_ngrams(const uint8_t* bytes, size_t n_units, size_t min_n, size_t max_n, size_t gap);
  void flush();

  const Analyzer& analyzer_;
  Sink sink_;
  Array<uint8_t> bytes_, joined_, stems_;
  Array<uint32_t> edges_;   // of each word in bytes_: its start and its end
  Array<uint32_t> starts_;  // of each unit of an n-gram
  Term block_[kTermBlock];
  size_t n_pending_ = 0;
  size_t bytes_since_check_ = 0;
};

}  // namespace steepest::text
