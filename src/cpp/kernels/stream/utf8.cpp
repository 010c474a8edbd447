#include "kernels/stream/utf8.hpp"

#include <bit>
#include <cstring>

namespace steepest::stream {
namespace {

constexpr size_t kGrain = 1 << 17, kStringWork = 64;  // bytes
constexpr size_t kStringsPerCheck = 1 << 10;
// Most characters are ASCII, and so many of them are copied at once.
constexpr size_t kRun = 16;

// Calls visit(i) for each string, given where they start.
template <class Visit>
void each_string(span<const int64_t> starts, const Visit& visit) {
  const size_t n_strings = starts.size() - 1;
  const auto work_before = [&](size_t i) { return starts[i] + i * kStringWork; };
  const size_t n_parts = count_parts(work_before(n_strings), kGrain);
  parallel_for(n_parts, [&](size_t part) {
    const auto [begin, end] = balanced_part(n_strings, part, n_parts, work_before);
    for (size_t i = begin; i < end; ++i) {
      visit(i);
      if ((i + 1) % kStringsPerCheck == 0) checkpoint();
    }
  });
}

template <class Visit>
void with_units(const text::String& string, const Visit& visit) {
  if (string.width == 1)
    return visit(span(static_cast<const uint8_t*>(string.data), string.length));
  if (string.width == 2) {
    return visit(span(static_cast<const uint16_t*>(string.data), string.length));
  }
  visit(span(static_cast<const uint32_t*>(string.data), string.length));
}

// Copies a run if it is all ASCII, and returns whether it was.
template <class From, class To>
bool copy_ascii(const From* from, To* to) {
  From run[kRun], all = 0;
  std::memcpy(run, from, sizeof run);
  for (const From unit : run) all |= unit;
  if (all >= 0x80) return false;
  for (size_t k = 0; k < kRun; ++k) to[k] = static_cast<To>(run[k]);
  return true;
}

size_t count_bytes(const text::String& string) {
  size_t size = string.length;
  if (string.ascii) return size;
  string.each([&](char32_t code) { size += (code >= 0x80) + (code >= 0x800) + (code >= 0x10000); });
  return size;
}

template <class Unit>
void encode_units(span<const Unit> units, uint8_t* to) {
  for (size_t first = 0; first < units.size(); first += kRun) {
    const auto run = units.subspan(first, std::min(kRun, units.size() - first));
    if (run.size() == kRun && copy_ascii(run.data(), to)) {
      to += kRun;
    } else {
      for (const Unit unit : run) to = text::put_utf8(to, unit);
    }
  }
}

bool continues(uint8_t byte) { return (byte & 0xC0) == 0x80; }

Shape shape_of(span<const uint8_t> bytes) {
  uint8_t highest = 0;
  for (const uint8_t byte : bytes) highest = std::max(highest, byte);
  if (highest < 0x80) return {bytes.size(), 0x7F};
  const size_t length = bytes.size() - std::ranges::count_if(bytes, continues);
  return {length, highest < 0xC4 ? U'\xFF' : highest < 0xF0 ? U'\xFFFF' : U'\x10FFFF'};
}

// Whatever the bytes, this writes one character for each that does not continue another.
template <class Unit>
void decode_units(span<const uint8_t> bytes, Unit* to) {
  for (size_t k = 0; k < bytes.size();) {
    if (k + kRun <= bytes.size() && copy_ascii(&bytes[k], to)) {
      k += kRun;
      to += kRun;
      continue;
    }
    for (const size_t end = std::min(k + kRun, bytes.size()); k < end;) {
      const uint8_t lead = bytes[k++];
      const int n_bytes = std::countl_one(lead);
      char32_t code = lead & (0x7F >> n_bytes);
      const size_t last = k + std::max(n_bytes - 1, 0);
      while (k < bytes.size() && continues(bytes[k])) code = code << 6 | (bytes[k++] & 0x3F);
      if (k != last || continues(lead) || code > 0x10FFFF) {
        throw std::invalid_argument("the bytes are not UTF-8");
      }
      *to++ = static_cast<Unit>(code);
    }
  }
}

}  // namespace

text::Segments<uint8_t> encode(span<const text::String> strings) {
  Array<int64_t> characters_before(strings.size() + 1, 0), starts(strings.size() + 1, 0);
  for (size_t i = 0; i < strings.size(); ++i) {
    characters_before[i + 1] = characters_before[i] + strings[i].length;
  }
  each_string(characters_before, [&](size_t i) { starts[i + 1] = count_bytes(strings[i]); });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  Array<uint8_t> bytes(starts.back());
  each_string(starts, [&](size_t i) {
    const text::String& string = strings[i];
    uint8_t* to = bytes.data() + starts[i];
    if (string.ascii) {
      std::copy_n(static_cast<const uint8_t*>(string.data), string.length, to);
    } else {
      with_units(string, [&](auto units) { encode_units(units, to); });
    }
  });
  return {std::move(bytes), std::move(starts)};
}

Array<Shape> shapes_of(const Encoded& encoded) {
  Array<Shape> shapes(encoded.size());
  each_string(encoded.starts, [&](size_t i) { shapes[i] = shape_of(encoded[i]); });
  return shapes;
}

void decode(const Encoded& encoded, span<const Shape> shapes, span<void* const> places) {
  each_string(encoded.starts, [&](size_t i) {
    const char32_t bound = shapes[i].bound;
    if (bound == 0x7F) {
      std::ranges::copy(encoded[i], static_cast<uint8_t*>(places[i]));
    } else if (bound == 0xFF) {
      decode_units(encoded[i], static_cast<uint8_t*>(places[i]));
    } else if (bound == 0xFFFF) {
      decode_units(encoded[i], static_cast<uint16_t*>(places[i]));
    } else {
      decode_units(encoded[i], static_cast<uint32_t*>(places[i]));
    }
  });
}

Array<uint64_t> find_signs(const Encoded& encoded, span<const uint8_t> signs) {
  if (signs.size() > 64) throw std::invalid_argument("there are more signs than bits");
  Array<uint64_t> found(encoded.size());
  each_string(encoded.starts, [&](size_t i) {
    const auto bytes = encoded[i];
    uint64_t bits = 0;
    for (size_t s = 0; s < signs.size() && !bytes.empty(); ++s) {
      bits |= uint64_t{std::memchr(bytes.data(), signs[s], bytes.size()) != nullptr} << s;
    }
    found[i] = bits;
  });
  return found;
}

}  // namespace steepest::stream
