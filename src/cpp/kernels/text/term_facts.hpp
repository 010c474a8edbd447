// A number for each of some terms, from its bytes.
#pragma once

#include "kernels/text/term_keys.hpp"

namespace steepest::text {

// What comes before an n-gram of characters, and before the byte that names a field.
inline constexpr char kCharactersMark = 1, kFieldMark = 2;

// The CRC-32, as zlib defines it.
Array<uint32_t> checksums_of(const GivenTerms& terms);

// The sum of values[byte] over the term's bytes, modulo 256.
Array<uint8_t> byte_sums_of(const GivenTerms& terms, const uint8_t* values);

// Word, phrase, stem or characters, as Python's `review_terms` numbers them.
Array<uint8_t> kinds_of(const GivenTerms& terms);

}  // namespace steepest::text
