// Turns many strings into UTF-8 and back, on threads. A lone surrogate takes three bytes.
#pragma once

#include "kernels/text/segments.hpp"
#include "kernels/text/string.hpp"

namespace steepest::stream {

// Strings as their bytes, end to end.
struct Encoded {
  span<const uint8_t> bytes;
  span<const int64_t> starts;  // of each string, and the end of the last

  size_t size() const { return starts.size() - 1; }
  span<const uint8_t> operator[](size_t i) const {
    return bytes.subspan(starts[i], starts[i + 1] - starts[i]);
  }
};

// The room that a decoded string needs.
struct Shape {
  size_t length;
  char32_t bound;  // 0x7F, 0xFF, 0xFFFF or 0x10FFFF: the least of these that no character exceeds
};

text::Segments<uint8_t> encode(span<const text::String> strings);

Array<Shape> shapes_of(const Encoded& encoded);

// Each place has room for its shape, at one, two or four bytes for each character.
void decode(const Encoded& encoded, span<const Shape> shapes, span<void* const> places);

// For each string, a bit for each of the signs that it holds.
Array<uint64_t> find_signs(const Encoded& encoded, span<const uint8_t> signs);

}  // namespace steepest::stream
