#include "kernels/text/term_keys.hpp"

#include "linalg/csr.hpp"

namespace steepest::text {

GivenTerms::GivenTerms(span<const uint8_t> bytes, span<const int64_t> starts)
    : bytes_(bytes), starts_(starts), tail_start_(std::max(bytes.size(), kReadable) - kReadable) {
  linalg::check_starts(starts, bytes.size());
  std::ranges::copy(bytes.subspan(tail_start_), tail_);
}

}  // namespace steepest::text
