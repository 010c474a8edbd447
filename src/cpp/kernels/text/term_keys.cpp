#include "kernels/text/term_keys.hpp"

#include <stdexcept>

#include "core/pool.hpp"

namespace steepest::text {

GivenTerms::GivenTerms(span<const uint8_t> bytes, span<const int64_t> starts)
    : bytes_(bytes), starts_(starts), tail_start_(std::max(bytes.size(), kReadable) - kReadable) {
  constexpr size_t kTermsPerThread = 1 << 15;
  const auto check = [](bool holds) {
    if (!holds) throw std::invalid_argument("offsets must rise from 0 to the number of bytes");
  };
  check(!starts.empty() && starts.front() == 0 && starts.back() == std::ssize(bytes));
  parallel_ranges(size(), kTermsPerThread, [&](Range range) {
    check(std::is_sorted(starts.begin() + range.begin, starts.begin() + range.end + 1));
  });
  std::ranges::copy(bytes.subspan(tail_start_), tail_);
}

}  // namespace steepest::text
