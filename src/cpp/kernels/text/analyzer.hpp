// Cuts a text into terms: n-grams of words, of characters, or of tokens that the caller cut.
#pragma once

#include <functional>
#include <string>

#include "kernels/text/review_words.hpp"
#include "kernels/text/string.hpp"
#include "kernels/text/term_table.hpp"

namespace steepest::text {

inline constexpr size_t kMaxStem = 15;
inline constexpr size_t kMaxCharacters = 7;  // in an n-gram of a review
inline constexpr size_t kMaxFields = 64;

enum class Unit {
  word,
  spaced,
  punctuated,
  token,
  whole,
  character,
  character_in_word,
  review,
  review_token
};

// Which chunks of a review give n-grams of characters.
enum class Characters { none, unspaced, all };

struct Analyzer {
  Unit unit;
  bool normalize;  // done by the bindings
  bool lowercase;
  bool single_letters;  // whether one character makes a word
  size_t min_n, max_n;
  TermTable stop_words;
  std::vector<size_t> stem_lengths;  // in characters, each at most kMaxStem
  Characters characters;
  size_t min_characters, max_characters;
  size_t n_fields;

  bool reads_reviews() const { return unit == Unit::review || unit == Unit::review_token; }
  bool reads_tokens() const { return unit == Unit::token || unit == Unit::review_token; }
};

// One thread's buffers for applying an analyzer.
class Scanner {
 public:
  using Sink = std::function<void(span<const Term>)>;

  Scanner(const Analyzer& analyzer, Sink sink) : analyzer_(analyzer), sink_(std::move(sink)) {}

  // Passes all the text's terms to the sink, at most kTermBlock at a time.
  void scan(span<const String> text);

 private:
  static Term term_at(const uint8_t* bytes, size_t begin, size_t end) {
    return {reinterpret_cast<const char*>(bytes) + begin, end - begin};
  }
  static size_t total_length(span<const String> strings);

  size_t cut_words(const String& text);
  size_t cut_words_and_signs(const String& text);
  size_t copy_tokens(span<const String> tokens);
  size_t words_end(size_t n_words) const { return n_words == 0 ? 0 : edges_[2 * n_words - 1]; }
  void emit_word_terms(size_t n_words, size_t n_bytes);
  size_t drop_stop_words(size_t n_words);
  void join(size_t n_words, size_t n_bytes);
  void emit_stems(size_t n_words, size_t length);
  void scan_characters(const String& text);
  void scan_characters_in_words(const String& text);
  void emit_ngrams(const uint8_t* bytes, size_t n_units, size_t min_n, size_t max_n, size_t gap);
  void flush();

  void scan_review(span<const String> text);
  void scan_field(span<const String> strings);
  size_t copy_tidied_tokens(span<const String> tokens);
  void scan_chunks(span<const String> strings);
  void sink_marked();

  const Analyzer& analyzer_;
  Sink sink_;
  ReviewCutter cutter_;
  std::string mark_;  // of the namespace of the pending terms
  Array<uint8_t> bytes_, joined_, stems_, marked_;
  Array<uint32_t> edges_;   // of each word in bytes_: its start and its end
  Array<uint32_t> starts_;  // of each unit of an n-gram
  Term block_[kTermBlock];
  size_t n_pending_ = 0;
  size_t bytes_since_check_ = 0;
};

}  // namespace steepest::text
