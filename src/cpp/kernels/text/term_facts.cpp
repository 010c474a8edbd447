#include "kernels/text/term_facts.hpp"

#include <array>

#include "core/pool.hpp"

namespace steepest::text {
namespace {

constexpr size_t kTermsPerThread = 1 << 12;

constexpr auto kCrcRemainders = [] {
  constexpr uint32_t kPolynomial = 0xEDB88320;
  std::array<uint32_t, 256> remainders{};
  for (uint32_t byte = 0; byte < remainders.size(); ++byte) {
    uint32_t bits = byte;
    for (int k = 0; k < 8; ++k) bits = (bits >> 1) ^ (bits & 1 ? kPolynomial : 0);
    remainders[byte] = bits;
  }
  return remainders;
}();

template <class Result, class Describe>
Array<Result> describe_each(const GivenTerms& terms, const Describe& describe) {
  Array<Result> results(terms.size());
  parallel_ranges(terms.size(), kTermsPerThread, [&](Range range) {
    for (size_t i = range.begin; i < range.end; ++i) {
      results[i] = describe(terms[i]);
      if ((i + 1) % kTermsPerThread == 0) checkpoint();
    }
  });
  return results;
}

}  // namespace

Array<uint32_t> checksums_of(const GivenTerms& terms) {
  return describe_each<uint32_t>(terms, [](Term term) {
    uint32_t bits = UINT32_MAX;
    for (uint8_t byte : term) bits = (bits >> 8) ^ kCrcRemainders[(bits ^ byte) & 0xFF];
    return ~bits;
  });
}

Array<uint8_t> byte_sums_of(const GivenTerms& terms, const uint8_t* values) {
  return describe_each<uint8_t>(terms, [values](Term term) {
    uint8_t sum = 0;
    for (uint8_t byte : term) sum += values[byte];
    return sum;
  });
}

Array<uint8_t> kinds_of(const GivenTerms& terms) {
  enum Kind : uint8_t { word, phrase, stem, characters };
  return describe_each<uint8_t>(terms, [](Term term) {
    if (term.starts_with(kFieldMark)) term.remove_prefix(std::min<size_t>(term.size(), 2));
    if (term.starts_with(kCharactersMark)) return characters;
    if (term.ends_with(' ')) return stem;
    return term.find(' ') == Term::npos ? word : phrase;
  });
}

}  // namespace steepest::text
