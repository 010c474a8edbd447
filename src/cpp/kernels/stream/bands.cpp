#include "kernels/stream/bands.hpp"

#include <numeric>

#include "kernels/text/segments.hpp"

namespace steepest::stream {
namespace {

constexpr size_t kSumGrain = 1 << 14;  // rows times bands

// Returns where each band of each row starts, row by row.
Array<int64_t> find_cuts(const Presence& presence, const Banding& banding) {
  const size_t n_bands = banding.n_bands();
  Array<int64_t> cuts(presence.n_rows() * n_bands + 1);
  linalg::for_row_parts(presence.starts, [&](Range rows) {
    for (size_t i = rows.begin; i < rows.end; ++i) {
      const auto row = presence[i];
      auto cut = row.begin();
      cuts[i * n_bands] = presence.starts[i];
      for (size_t band = 1; band < n_bands; ++band) {
        cut = std::find_if(cut, row.end(), [&](int32_t j) { return j >= banding.bounds[band]; });
        cuts[i * n_bands + band] = presence.starts[i] + (cut - row.begin());
      }
    }
  });
  cuts.back() = presence.columns.size();
  return cuts;
}

text::Segments<int32_t> by_band(const Presence& presence, span<const int64_t> order,
                                const Banding& banding) {
  const size_t n_bands = banding.n_bands();
  Array<int64_t> places(n_bands * order.size());
  for (size_t band = 0; band < n_bands; ++band) {
    std::ranges::transform(order, places.begin() + band * order.size(),
                           [&](int64_t row) { return row * n_bands + band; });
  }
  return text::take_segments<int32_t>(presence.columns, find_cuts(presence, banding), places);
}

// What one band adds to the two squared lengths of a row.
struct Lengths {
  double plain, crowded;
};

void measure_hot(const Presence& hot, Range rows, Band band, const float* squares, Lengths* found) {
  for (size_t i = rows.begin; i < rows.end; ++i) {
    double length = 0;
    for (const int32_t column : hot[i]) {
      band.check(column);
      length += squares[column];
    }
    found[i] = {length, length};
  }
  checkpoint();
}

void measure_cold(const Presence& cold, const Banding& banding, Band band, const float* squares,
                  Lengths* found) {
  Array<uint16_t> counts(band.end - band.first, 0);
  for (size_t round = 0; round < banding.n_rounds(cold.n_rows()); ++round) {
    const auto [begin, end] = banding.rows_of(round, cold.n_rows());
    const auto all = cold.columns.first(cold.starts[end]).subspan(cold.starts[begin]);
    for (const int32_t column : all) {
      band.check(column);
      ++counts[column - band.first];
    }
    for (size_t i = begin; i < end; ++i) {
      Lengths lengths{0, 0};
      for (const int32_t column : cold[i]) {
        lengths.plain += squares[column];
        lengths.crowded += double{squares[column]} * counts[column - band.first];
      }
      found[i] = lengths;
    }
    for (const int32_t column : all) counts[column - band.first] = 0;
    checkpoint();
  }
}

}  // namespace

BandedRows cut_into_bands(const Presence& presence, span<const int64_t> order,
                          const Banding& banding, const float* squares) {
  const size_t n_rows = order.size(), n_bands = banding.n_bands();
  if (n_bands > 1 && banding.round_rows > UINT16_MAX) {
    throw std::invalid_argument("a round has too many rows");
  }
  auto [columns, starts] = by_band(presence, order, banding);
  BandedRows rows{std::move(starts), std::move(columns), Array<double>(n_rows),
                  Array<double>(n_rows)};
  Array<Lengths> parts(n_bands * n_rows);
  const auto rows_in = [&](size_t band) {
    return Presence{span(rows.starts).subspan(band * n_rows, n_rows + 1), rows.columns};
  };
  const size_t n_hot_parts = count_parts(rows.starts[n_rows], linalg::kCsrGrain);
  parallel_for(n_bands - 1 + n_hot_parts, [&](size_t task) {
    if (const size_t band = task + 1; band < n_bands) {
      return measure_cold(rows_in(band), banding, banding[band], squares,
                          parts.data() + band * n_rows);
    }
    const Range own = even_part(n_rows, task + 1 - n_bands, n_hot_parts);
    measure_hot(rows_in(0), own, banding[0], squares, parts.data());
  });
  parallel_ranges(n_rows, kSumGrain / n_bands + 1, [&](Range own) {
    for (size_t i = own.begin; i < own.end; ++i) {
      rows.lengths[i] = rows.crowded_lengths[i] = 0;
      for (size_t band = 0; band < n_bands; ++band) {
        rows.lengths[i] += parts[band * n_rows + i].plain;
        rows.crowded_lengths[i] += parts[band * n_rows + i].crowded;
      }
    }
  });
  return rows;
}

}  // namespace steepest::stream
