// A batch of a stream's texts, in the form that the steps read. _backends/stream defines it.
#pragma once

#include <stdexcept>

#include "linalg/csr.hpp"

namespace steepest::stream {

// The columns of some rows of ones.
struct Presence {
  span<const int64_t> starts;
  span<const int32_t> columns;

  size_t n_rows() const { return starts.size() - 1; }
  span<const int32_t> operator[](size_t row) const {
    return columns.subspan(starts[row], starts[row + 1] - starts[row]);
  }
};

// A run of columns. Only one task at a time touches their sums.
struct Band {
  uint32_t first, end;

  void check(int32_t column) const {
    if (static_cast<uint32_t>(column) - first >= end - first) [[unlikely]] {
      throw std::invalid_argument("a column is outside its band");
    }
  }
};

struct Banding {
  span<const int64_t> bounds;  // the first column of each band, and the number of columns
  size_t round_rows;

  size_t n_bands() const { return bounds.size() - 1; }
  Band operator[](size_t band) const {
    return {static_cast<uint32_t>(bounds[band]), static_cast<uint32_t>(bounds[band + 1])};
  }
  size_t n_rounds(size_t n_rows) const { return (n_rows + round_rows - 1) / round_rows; }
  Range rows_of(size_t round, size_t n_rows) const {
    return {round * round_rows, std::min((round + 1) * round_rows, n_rows)};
  }
};

// Row i of band b is row `b * n_rows + i` of the presence.
struct BandedRows {
  Array<int64_t> starts;
  Array<int32_t> columns;
  Array<double> lengths, crowded_lengths;  // both squared
};

BandedRows cut_into_bands(const Presence& presence, span<const int64_t> order,
                          const Banding& banding, const float* squares);

}  // namespace steepest::stream
