// The scanner's review units. Python's `review_terms` defines them.
#include "kernels/text/analyzer.hpp"
#include "kernels/text/term_facts.hpp"

namespace steepest::text {
namespace {

constexpr char kFieldZero = 0x40;

// Unicode composes each Hangul syllable from two or three jamo by arithmetic.
constexpr char32_t kFirstSyllable = 0xAC00, kSyllables = 11172, kVowels = 21, kFinals = 28;
constexpr char32_t kFirstInitial = 0x1100, kFirstVowel = 0x1161, kNoFinal = 0x11A7;

bool is_mark(char32_t code) { return code == kCharactersMark || code == kFieldMark; }

// Visits a token without the blanks at its ends, and with a space for each mark of a namespace.
template <class Visit>
void each_tidied(const String& token, const Visit& visit) {
  const auto is_blank = [&](size_t i) {
    return is_mark(token[i]) || Folding::of(token[i]).shape == ' ';
  };
  size_t begin = 0, end = token.length;
  while (begin < end && is_blank(begin)) ++begin;
  while (begin < end && is_blank(end - 1)) --end;
  for (size_t i = begin; i < end; ++i) visit(is_mark(token[i]) ? U' ' : token[i]);
}

}  // namespace

void Scanner::scan_review(span<const String> text) {
  while (!text.empty()) {
    size_t n_strings = 1;
    while (n_strings < text.size() && text[n_strings].field == text[0].field) ++n_strings;
    scan_field(text.first(n_strings));
    text = text.subspan(n_strings);
  }
}

void Scanner::scan_field(span<const String> strings) {
  mark_.clear();
  if (strings[0].field != 0) mark_ = {kFieldMark, static_cast<char>(kFieldZero + strings[0].field)};
  const Characters which = analyzer_.characters;
  bool may_need_characters = true;
  if (analyzer_.unit == Unit::review) {
    const auto found = cutter_.cut(strings[0], which == Characters::none, bytes_, edges_);
    may_need_characters = found.needs_characters;
    emit_word_terms(found.n_words, found.n_bytes);
  } else {
    const size_t n_words = copy_tidied_tokens(strings);
    emit_word_terms(n_words, words_end(n_words));
  }
  flush();
  if (which == Characters::all || (which == Characters::unspaced && may_need_characters)) {
    mark_ += kCharactersMark;
    scan_chunks(strings);
    flush();
  }
}

size_t Scanner::copy_tidied_tokens(span<const String> tokens) {
  uint8_t* const bytes = room(bytes_, 4 * total_length(tokens));
  uint32_t* edges = room(edges_, 2 * tokens.size());
  uint8_t* to = bytes;
  size_t n_words = 0;
  for (const String& token : tokens) {
    edges[2 * n_words] = to - bytes;
    each_tidied(token, [&](char32_t code) { to = put_utf8(to, code); });
    edges[2 * n_words + 1] = to - bytes;
    n_words += edges[2 * n_words + 1] > edges[2 * n_words];
  }
  return n_words;
}

// Emits the n-grams of each chunk between two spaces, and its Han and kana singly.
void Scanner::scan_chunks(span<const String> strings) {
  // A syllable is at most three jamo of three bytes, and may have a space on each side.
  const size_t length = total_length(strings);
  uint8_t* const bytes = room(bytes_, 11 * length);
  uint32_t* starts = room(starts_, 3 * length);
  uint8_t* to = bytes;
  size_t n_characters = 0;
  bool is_wanted = false;
  const auto append = [&](char32_t code) {
    starts[n_characters++] = to - bytes;
    to = put_utf8(to, code);
  };
  const auto add = [&](char32_t code, Folding folding) {
    if (n_characters == 0) append(' ');
    is_wanted |= folding.needs_characters();
    if (const char32_t syllable = code - kFirstSyllable; syllable < kSyllables) {
      append(kFirstInitial + syllable / (kVowels * kFinals));
      append(kFirstVowel + syllable / kFinals % kVowels);
      if (syllable % kFinals != 0) append(kNoFinal + syllable % kFinals);
      return;
    }
    append(code);
    if (folding.shape != 'H') return;
    block_[n_pending_++] = term_at(bytes, starts[n_characters - 1], to - bytes);
    if (n_pending_ == kTermBlock) flush();
  };
  const auto end_chunk = [&] {
    if (n_characters != 0 && (is_wanted || analyzer_.characters == Characters::all)) {
      append(' ');
      starts[n_characters] = to - bytes;
      emit_ngrams(bytes, n_characters, analyzer_.min_characters, analyzer_.max_characters, 0);
    }
    n_characters = 0;
    is_wanted = false;
  };
  for (const String& string : strings) {
    if (analyzer_.unit == Unit::review_token) {
      each_tidied(string, [&](char32_t code) { add(code, Folding::of(code)); });
    } else {
      string.each([&](char32_t code) {
        const char32_t folded = Folding::of(code).folded;
        if (folded == Folding::kDropped) return;
        const Folding folding = Folding::of(folded);
        folding.shape == ' ' ? end_chunk() : add(folded, folding);
      });
    }
    end_chunk();
  }
}

// Passes the pending terms to the sink with the mark before each.
void Scanner::sink_marked() {
  constexpr size_t kUsualRoom = 64 * kTermBlock, kUsualTerm = 32;
  const size_t mark_size = mark_.size();
  uint8_t mark[4] = {};
  std::memcpy(mark, mark_.data(), mark_size);
  for (size_t first = 0, k = 0; first < n_pending_; first = k) {
    const size_t capacity = std::max(kUsualRoom, mark_size + block_[first].size());
    uint8_t* const marked = room(marked_, capacity);
    for (size_t end = 0; k < n_pending_ && end + mark_size + block_[k].size() <= capacity; ++k) {
      const Term term = block_[k];
      const size_t begin = end;
      std::memcpy(marked + begin, mark, sizeof(mark));
      std::memcpy(marked + begin + mark_size, term.data(), kUsualTerm);
      if (term.size() > kUsualTerm)
        std::memcpy(marked + begin + mark_size, term.data(), term.size());
      end += mark_size + term.size();
      block_[k] = term_at(marked, begin, end);
    }
    sink_({block_ + first, k - first});
  }
}

}  // namespace steepest::text
