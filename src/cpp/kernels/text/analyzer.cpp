#include "kernels/text/analyzer.hpp"

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "kernels/text/words.hpp"

namespace steepest::text {

std::atomic<uint32_t> character::table[0x110000];

void Scanner::scan(span<const String> text) {
  if (analyzer_.reads_reviews()) return scan_review(text);
  if (analyzer_.unit == Unit::character) {
    scan_characters(text[0]);
  } else if (analyzer_.unit == Unit::character_in_word) {
    scan_characters_in_words(text[0]);
  } else {
    const bool is_cut = analyzer_.unit == Unit::token || analyzer_.unit == Unit::whole;
    const size_t n_words = is_cut                               ? copy_tokens(text)
                           : analyzer_.unit == Unit::punctuated ? cut_words_and_signs(text[0])
                                                                : cut_words(text[0]);
    emit_word_terms(n_words, words_end(n_words));
  }
  flush();
}

// The words lie among the first n_bytes of bytes_.
void Scanner::emit_word_terms(size_t n_words, size_t n_bytes) {
  if (analyzer_.stop_words.size() != 0) n_words = drop_stop_words(n_words);
  join(n_words, n_bytes);
  emit_ngrams(joined_.data(), n_words, analyzer_.min_n, analyzer_.max_n, 1);
  for (size_t length : analyzer_.stem_lengths) emit_stems(n_words, length);
}

size_t Scanner::cut_words(const String& text) {
  const bool spaced = analyzer_.unit == Unit::spaced;
  size_t size = text.length;
  uint8_t* bytes = room(bytes_, text.ascii ? size : 4 * size);
  if (text.ascii) {
    std::memcpy(bytes, text.data, size);
  } else {
    // Blanks out every other character past ASCII, so that each high byte left is in a word.
    uint8_t* to = bytes;
    const bool lowercase = analyzer_.lowercase;
    text.each([&](char32_t code) {
      if (code < 0x80) {
        *to++ = code;
        return;
      }
      const uint32_t facts = character::facts(code);
      const bool follows_word = (facts & character::kMark) && to != bytes &&
                                (to[-1] > 0x7F || (character::facts(to[-1]) & character::kWord));
      const bool in_word =
          spaced ? !(facts & character::kSpace) : (facts & character::kWord) || follows_word;
      to = put_utf8(to, !in_word ? ' ' : lowercase ? facts & character::kLowerBits : code);
    });
    size = to - bytes;
  }
  uint32_t* edges = room(edges_, size);
  const size_t n_words =
      STEEPEST_DISPATCH(find_words, bytes, size, spaced, analyzer_.lowercase, edges);
  if (analyzer_.single_letters) return n_words;
  size_t n_kept = 0;
  for (size_t w = 0; w < n_words; ++w) {
    const uint32_t begin = edges[2 * w], end = edges[2 * w + 1];
    edges[2 * n_kept] = begin;
    edges[2 * n_kept + 1] = end;
    const uint8_t lead = bytes[begin];
    n_kept += end - begin > 1u + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0);
  }
  return n_kept;
}

// Puts a space before and after each sign, so that blanks alone part the units.
size_t Scanner::cut_words_and_signs(const String& text) {
  using namespace character;
  uint8_t* const bytes = room(bytes_, (text.ascii ? 2 : 5) * size_t{text.length});
  const bool lowercase = analyzer_.lowercase;
  uint8_t* to = bytes;
  bool in_word = false;
  text.each([&](char32_t code) {
    const uint32_t known = facts(code);
    const bool is_mark = known & kMark, is_letter = known & kWord;
    // The space stays unless the character goes on from the last. A branch would be a coin toss.
    *to = ' ';
    to += !(is_mark | (in_word & is_letter));
    in_word = is_letter | (in_word & is_mark);
    to = put_utf8(to, known & kSpace ? ' ' : lowercase ? known & kLowerBits : code);
  });
  const size_t size = to - bytes;
  return STEEPEST_DISPATCH(find_words, bytes, size, true, false, room(edges_, size));
}

size_t Scanner::total_length(span<const String> strings) {
  size_t length = 0;
  for (const String& string : strings) length += string.length;
  return length;
}

size_t Scanner::copy_tokens(span<const String> tokens) {
  uint8_t* const bytes = room(bytes_, 4 * total_length(tokens));
  uint32_t* edges = room(edges_, 2 * tokens.size());
  uint8_t* to = bytes;
  for (const String& token : tokens) {
    *edges++ = to - bytes;
    if (token.ascii) {
      to = std::copy_n(static_cast<const uint8_t*>(token.data), token.length, to);
    } else {
      token.each([&](char32_t code) { to = put_utf8(to, code); });
    }
    *edges++ = to - bytes;
  }
  return tokens.size();
}

size_t Scanner::drop_stop_words(size_t n_words) {
  uint32_t numbers[kTermBlock];
  size_t n_kept = 0;
  for (size_t first = 0; first < n_words; first += kTermBlock) {
    const size_t size = std::min(kTermBlock, n_words - first);
    const uint32_t* edges = &edges_[2 * first];
    for (size_t k = 0; k < size; ++k) {
      block_[k] = term_at(bytes_.data(), edges[2 * k], edges[2 * k + 1]);
    }
    analyzer_.stop_words.find({block_, size}, numbers);
    for (size_t k = 0; k < size; ++k) {
      edges_[2 * n_kept] = edges[2 * k];
      edges_[2 * n_kept + 1] = edges[2 * k + 1];
      n_kept += numbers[k] == TermTable::kAbsent;
    }
  }
  return n_kept;
}

// Puts one space after each word, so that every n-gram is a substring.
void Scanner::join(size_t n_words, size_t n_bytes) {
  const uint32_t* edges = edges_.data();
  const uint8_t* bytes = bytes_.data();
  uint8_t* joined = room(joined_, n_bytes + n_words);
  uint32_t* starts = room(starts_, n_words);
  uint32_t offset = 0;
  for (size_t w = 0; w < n_words; ++w) {
    const uint32_t begin = edges[2 * w], size = edges[2 * w + 1] - begin;
    std::memcpy(joined + offset, bytes + begin, 16);
    if (size > 16) std::memcpy(joined + offset, bytes + begin, size);
    starts[w] = offset;
    joined[offset + size] = ' ';
    offset += size + 1;
  }
  starts[n_words] = offset;
}

// A stem is the start of a word, with a space after it.
void Scanner::emit_stems(size_t n_words, size_t length) {
  constexpr size_t kRoom = 4 * kMaxStem + 4;
  uint8_t* stems = room(stems_, kTermBlock * kRoom);
  const uint64_t high_bits = 0x8080808080808080;
  for (size_t w = 0; w < n_words; ++w) {
    const uint8_t* word = &joined_[starts_[w]];
    const size_t available = starts_[w + 1] - starts_[w] - 1;
    uint8_t* stem = stems + n_pending_ * kRoom;
    uint64_t head[2];
    std::memcpy(head, word, 16);
    std::memcpy(stem, word, 16);
    size_t size = length;
    if ((head[0] | head[1]) & high_bits) {
      // Past the word lies a space, so a word that is too short ends with size > available.
      size = 0;
      for (size_t k = 0; k < length && size <= available; ++k) {
        const uint8_t lead = word[size];
        size += 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0);
      }
      std::memcpy(stem, word, size);
    }
    stem[size] = ' ';
    block_[n_pending_] = term_at(stem, 0, size + 1);
    n_pending_ += size <= available;
    if (n_pending_ == kTermBlock) flush();
  }
}

// Two or more blanks in a row count as one space; a single blank stays as it is.
void Scanner::scan_characters(const String& text) {
  uint8_t* const bytes = room(bytes_, 4 * size_t{text.length});
  uint32_t* starts = room(starts_, text.length);
  uint8_t* to = bytes;
  size_t n_characters = 0;
  bool after_blank = false;
  text.each([&](char32_t code) {
    const uint32_t facts = character::facts(code);
    const bool blank = facts & character::kSpace;
    if (blank && after_blank) {
      to = put_utf8(bytes + starts[n_characters - 1], ' ');
      return;
    }
    after_blank = blank;
    starts[n_characters++] = to - bytes;
    to = put_utf8(to, analyzer_.lowercase ? facts & character::kLowerBits : code);
  });
  starts[n_characters] = to - bytes;
  emit_ngrams(bytes, n_characters, analyzer_.min_n, analyzer_.max_n, 0);
}

// Each run of non-blanks gets a space at both ends, and counts once if it is shorter than min_n.
void Scanner::scan_characters_in_words(const String& text) {
  uint8_t* const bytes = room(bytes_, 6 * size_t{text.length});
  uint32_t* starts = room(starts_, text.length);
  uint8_t* to = bytes;
  size_t n_characters = 0;
  const auto append = [&](char32_t code) {
    starts[n_characters++] = to - bytes;
    to = put_utf8(to, code);
  };
  const auto end_word = [&] {
    if (n_characters == 0) return;
    append(' ');
    starts[n_characters] = to - bytes;
    emit_ngrams(bytes, n_characters, std::min(analyzer_.min_n, n_characters), analyzer_.max_n, 0);
    n_characters = 0;
  };
  text.each([&](char32_t code) {
    const uint32_t facts = character::facts(code);
    if (facts & character::kSpace) return end_word();
    if (n_characters == 0) append(' ');
    append(analyzer_.lowercase ? facts & character::kLowerBits : code);
  });
  end_word();
}

// `gap` bytes lie between the end of one unit and the start of the next.
void Scanner::emit_ngrams(const uint8_t* bytes, size_t n_units, size_t min_n, size_t max_n,
                          size_t gap) {
  const uint32_t* starts = starts_.data();
  for (size_t n = min_n; n <= std::min(max_n, n_units); ++n) {
    for (size_t first = 0, n_grams = n_units - n + 1; first < n_grams;) {
      const size_t size = std::min(kTermBlock - n_pending_, n_grams - first);
      Term* terms = block_ + n_pending_;
      for (size_t k = 0, i = first; k < size; ++k, ++i) {
        terms[k] = term_at(bytes, starts[i], starts[i + n] - gap);
      }
      bytes_since_check_ += n * (starts[first + size] - starts[first]);
      first += size;
      n_pending_ += size;
      if (n_pending_ == kTermBlock) flush();
    }
  }
}

void Scanner::flush() {
  mark_.empty() ? sink_({block_, n_pending_}) : sink_marked();
  n_pending_ = 0;
  if (bytes_since_check_ > 1 << 17) {
    bytes_since_check_ = 0;
    checkpoint();
  }
}

}  // namespace steepest::text
