#include "kernels/sparse/matrix.hpp"

#include <cfloat>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "core/pool.hpp"
#include "linalg/transpose.hpp"

namespace steepest::sparse {
namespace {

constexpr size_t kGrain = 1 << 16;        // entries worth a thread
constexpr size_t kColumnGrain = 1 << 13;  // columns worth one

// Whether every value passes. A run has no branch, so that it can be tested in vector registers.
template <class Value, class Test>
bool all_pass(span<const Value> values, const Test& passes) {
  constexpr size_t kRun = 512;
  std::atomic<bool> failed{false};
  parallel_ranges(values.size(), kGrain, [&](Range own) {
    for (size_t begin = own.begin; begin < own.end && !failed; begin += kRun) {
      unsigned n_passed = 0;
      const auto run = values.subspan(begin, std::min(kRun, own.end - begin));
      for (Value value : run) n_passed += passes(value);
      if (n_passed != run.size()) failed = true;
    }
  });
  return !failed;
}

template <class Value>
ValueKind narrowest_kind(span<const Value> values) {
  const auto is_one = [](Value value) { return value == 1; };
  const auto fits_float = [](Value value) {
    return std::abs(static_cast<double>(value)) <= FLT_MAX && static_cast<float>(value) == value;
  };
  if (all_pass(values, is_one)) return ValueKind::ones;
  if (sizeof(Value) <= 4 || all_pass(values, fits_float)) return ValueKind::float32;
  return ValueKind::float64;
}

}  // namespace

template <class Index, class Value>
PackedMatrix::PackedMatrix(const linalg::Csr<Index, const Value>& csr, size_t n_columns) {
  linalg::check(csr);
  if (n_columns > INT32_MAX) throw std::invalid_argument("a matrix has at most 2^31 - 1 columns");
  const auto parts = count_columns(csr.starts, csr.columns, n_columns);
  assign_slots(parts);
  checkpoint();
  kind_ = narrowest_kind(csr.values);
  with_stored_type(kind_, [&]<class Stored>(Stored*) { copy_entries<Stored>(csr, parts); });
}

template <class Index>
std::vector<PackedMatrix::Part> PackedMatrix::count_columns(span<const int64_t> starts,
                                                            span<const Index> columns,
                                                            size_t n_columns) {
  // A part is short enough for its counts to fit 32 bits.
  const size_t n_repaid = linalg::count_column_tables(columns.size(), n_columns, n_columns / 2);
  const size_t n_parts = std::max(n_repaid, columns.size() / INT32_MAX + 1);
  std::vector<Part> parts(n_parts);
  parallel_for(n_parts, [&](size_t p) {
    const Range rows =
        balanced_part(starts.size() - 1, p, n_parts, [&](size_t i) { return starts[i]; });
    const auto own = columns.subspan(starts[rows.begin], starts[rows.end] - starts[rows.begin]);
    if (own.size() > UINT32_MAX) throw std::invalid_argument("a row has at most 2^31 - 1 entries");
    parts[p] = {rows, Array<uint32_t>(n_columns, 0)};
    uint32_t* count = parts[p].frequencies.data();
    const size_t limit = n_columns;
#pragma GCC unroll 4
    for (const Index column : own) {
      if (static_cast<size_t>(column) >= limit) {
        throw std::invalid_argument("a column index is out of range");
      }
      ++count[column];
    }
  });
  return parts;
}

template <class Index, class Value>
PackedMatrix PackedMatrix::transpose_of(const linalg::Csr<Index, const Value>& csr,
                                        size_t n_columns) {
  linalg::check(csr);
  const size_t n_rows = csr.starts.size() - 1, n_hot = std::min(n_rows, kHotSlots);
  if (n_rows > INT32_MAX) throw std::invalid_argument("a matrix has at most 2^31 - 1 rows");
  PackedMatrix packed;
  packed.kind_ = narrowest_kind(csr.values);
  packed.slot_of_.resize(n_rows);
  std::iota(packed.slot_of_.begin(), packed.slot_of_.end(), 0);
  packed.column_of_.resize(n_rows);
  std::iota(packed.column_of_.begin(), packed.column_of_.end(), 0);
  with_stored_type(packed.kind_, [&]<class Stored>(Stored*) {
    transpose_rows<Stored>(csr, n_columns, {0, n_hot}, packed.hot_);
    if (n_hot < n_rows) transpose_rows<Stored>(csr, n_columns, {n_hot, n_rows}, packed.cold_);
  });
  return packed;
}

template <class Stored, class Slot, class Index, class Value>
void PackedMatrix::transpose_rows(const linalg::Csr<Index, const Value>& csr, size_t n_columns,
                                  Range rows, Storage<Slot>& to) {
  const auto starts = csr.starts.subspan(rows.begin, rows.end - rows.begin + 1);
  linalg::ColumnSort sort(starts, csr.columns, n_columns);
  to.template resize<Stored>(starts.back() - starts.front());
  linalg::touch_pages(to.slots);
  linalg::touch_pages(to.values);
  Slot* slots = to.slots.data();
  void* values = to.values.data();
  const auto put = [=, from = csr.values.data()](size_t place, size_t row, size_t k) {
    slots[place] = static_cast<Slot>(rows.begin + row);
    put_value<Stored>(values, place, from[k]);
  };
  to.starts = std::move(sort).run(put, [=](size_t place) __attribute__((always_inline)) {
    fetch_element(slots, place);
    if constexpr (!std::is_void_v<Stored>) fetch_element(static_cast<Stored*>(values), place);
  });
}

// A counting sort by frequency. Columns above its cap are few, so their order does not matter.
void PackedMatrix::assign_slots(const std::vector<Part>& parts) {
  static constexpr uint32_t kCap = 4095;
  const size_t n_columns = parts[0].frequencies.size();
  const size_t n_runs = count_parts(n_columns, kColumnGrain);
  // How many columns of each run have each rank, and then the next slot for them.
  std::vector<std::vector<uint32_t>> next(n_runs);
  // Until a column has its slot, that place holds its rank.
  slot_of_.resize(n_columns);
  parallel_for(n_runs, [&](size_t run) {
    const auto [begin, end] = even_part(n_columns, run, n_runs);
    const auto ranks = span(slot_of_).subspan(begin, end - begin);
    std::ranges::fill(ranks, kCap);
    for (const Part& part : parts) {
      std::ranges::transform(ranks, span(part.frequencies).subspan(begin), ranks.begin(),
                             [](uint32_t rank, uint32_t n) { return rank - std::min(rank, n); });
    }
    next[run].assign(kCap, 0);
    for (uint32_t rank : ranks) {
      if (rank != kCap) ++next[run][rank];
    }
  });
  std::vector<uint32_t> firsts(kCap + 1, 0);
  for (const std::vector<uint32_t>& own : next) {
    for (uint32_t rank = 0; rank < kCap; ++rank) firsts[rank] += own[rank];
  }
  std::exclusive_scan(firsts.begin(), firsts.end(), firsts.begin(), uint32_t{0});
  for (std::vector<uint32_t>& own : next) {
    for (uint32_t rank = 0; rank < kCap; ++rank) {
      firsts[rank] += std::exchange(own[rank], firsts[rank]);
    }
  }
  const uint32_t n_used = firsts[kCap];
  column_of_.resize(n_used);
  parallel_for(n_runs, [&, n_used](size_t run) {
    const auto [begin, end] = even_part(n_columns, run, n_runs);
    for (size_t j = begin; j < end; ++j) {
      const uint32_t rank = slot_of_[j];
      slot_of_[j] = rank == kCap ? n_used : next[run][rank]++;
      if (rank != kCap) column_of_[slot_of_[j]] = static_cast<uint32_t>(j);
    }
  });
}

// Returns how many lie before each part, and how many there are in all.
std::vector<size_t> PackedMatrix::count_cold_entries(const std::vector<Part>& parts) const {
  std::vector<size_t> before(parts.size() + 1, 0);
  if (n_slots() <= kHotSlots) return before;
  parallel_for(parts.size(), [&](size_t p) {
    const uint32_t *slots = slot_of_.data(), *counts = parts[p].frequencies.data();
    uint32_t total = 0;
    for (size_t j = 0; j < n_columns(); ++j) total += counts[j] * (slots[j] >= kHotSlots);
    before[p + 1] = total;
  });
  std::partial_sum(before.begin(), before.end(), before.begin());
  return before;
}

template <class Stored, class Index, class Value>
void PackedMatrix::copy_entries(const linalg::Csr<Index, const Value>& csr,
                                const std::vector<Part>& parts) {
  const bool has_cold = n_slots() > kHotSlots;
  const std::vector<size_t> cold_before = count_cold_entries(parts);
  hot_.resize<Stored>(csr.columns.size() - cold_before.back());
  cold_.resize<Stored>(cold_before.back());
  hot_.starts.resize(csr.starts.size());
  cold_.starts.resize(has_cold ? csr.starts.size() : 0);
  hot_.starts[0] = 0;
  if (has_cold) cold_.starts[0] = 0;
  parallel_for(parts.size(), [&](size_t p) {
    const uint32_t* slot_of = slot_of_.data();
    const Index* columns = csr.columns.data();
    const Value* values = csr.values.data();
    uint16_t* hot_slots = hot_.slots.data();
    void* hot_values = hot_.values.data();
    size_t n_hot = csr.starts[parts[p].rows.begin] - cold_before[p];
    for (size_t i = parts[p].rows.begin; i < parts[p].rows.end; ++i) {
      const size_t end = csr.starts[i + 1];
      for (size_t k = csr.starts[i]; k < end; ++k) {
        const uint32_t slot = slot_of[columns[k]];
        if (slot < kHotSlots) [[likely]] {
          hot_slots[n_hot] = static_cast<uint16_t>(slot);
          put_value<Stored>(hot_values, n_hot++, values[k]);
        } else {
          cold_.put<Stored>(k - n_hot, slot, values[k]);
        }
      }
      hot_.starts[i + 1] = n_hot;
      if (has_cold) cold_.starts[i + 1] = end - n_hot;
      if (i % 4096 == 0) checkpoint();
    }
  });
}

void PackedMatrix::scale(const double* rows, const double* columns) {
  Array<double> by_slot(n_slots());
  parallel_ranges(n_slots(), kColumnGrain, [&](Range slots) {
    for (size_t s = slots.begin; s < slots.end; ++s) by_slot[s] = columns[column_of_[s]];
  });
  const auto fill = [&](auto& storage) {
    if (storage.starts.empty()) return;
    storage.template resize<float>(storage.slots.size());
    auto* values = reinterpret_cast<float*>(storage.values.data());
    linalg::for_row_parts(storage.starts, [&](Range part) {
      for (size_t i = part.begin; i < part.end; ++i) {
        for (int64_t k = storage.starts[i], end = storage.starts[i + 1]; k < end; ++k) {
          values[k] = static_cast<float>(rows[i] * by_slot[storage.slots[k]]);
        }
      }
    });
  };
  fill(hot_);
  fill(cold_);
  kind_ = ValueKind::float32;
  transpose_ = std::make_shared<LazyTranspose>();
  shards_ = std::make_shared<LazyShards>();
}

Range PackedMatrix::row_part(size_t part, size_t n_parts) const {
  // The end of a row costs about as much as a dozen entries.
  return balanced_part(n_rows(), part, n_parts,
                       [&](size_t i) { return 12 * i + entries_before(i); });
}

#define STEEPEST_INSTANTIATE(Index, Value)                                             \
  template PackedMatrix::PackedMatrix(const linalg::Csr<Index, const Value>&, size_t); \
  template PackedMatrix PackedMatrix::transpose_of(const linalg::Csr<Index, const Value>&, size_t);
STEEPEST_INSTANTIATE(int32_t, bool)
STEEPEST_INSTANTIATE(int32_t, float)
STEEPEST_INSTANTIATE(int32_t, double)
STEEPEST_INSTANTIATE(int64_t, bool)
STEEPEST_INSTANTIATE(int64_t, float)
STEEPEST_INSTANTIATE(int64_t, double)

}  // namespace steepest::sparse
