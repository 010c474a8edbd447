// Sorts the entries of a CSR matrix by column.
#pragma once

#include <numeric>
#include <utility>

#include "linalg/csr.hpp"

namespace steepest::linalg {

// Has threads map the pages of a new array, each its own share. A sort's first writes would
// otherwise all wait for the same pages.
template <class T>
void touch_pages(Array<T>& array) {
  constexpr size_t kPage = 4096 / sizeof(T), kGrain = (1 << 20) / sizeof(T);
  if (count_parts(array.size(), kGrain) == 1) return;
  parallel_ranges(array.size(), kGrain, [&](Range own) {
    for (size_t k = own.begin; k < own.end; k += kPage) array[k] = T{};
  });
}

// How many parts should each count the columns of some rows. A part is long enough to repay its
// table of counts. Past a few parts, the tables take much less room than the matrix.
inline size_t count_column_tables(size_t n_entries, size_t n_columns, size_t grain) {
  constexpr size_t kFewParts = 16, kEntriesPerCount = 4;
  const size_t n_affordable = std::max(kFewParts, n_entries / kEntriesPerCount / (n_columns + 1));
  return std::min(count_parts(n_entries, std::max(kCsrGrain, grain)), n_affordable);
}

// A counting sort. Each part counts the columns of its rows, and so learns where its entries go.
// A part has more entries than there are columns, so the counts take less room than the matrix.
template <class Index>
class ColumnSort {
 public:
  // `starts` may be those of some consecutive rows. Throws std::invalid_argument if a column is out
  // of range.
  ColumnSort(span<const int64_t> starts, span<const Index> columns, size_t n_columns)
      : starts_(starts),
        columns_(columns),
        n_columns_(n_columns),
        places_(count_column_tables(starts.back() - starts.front(), n_columns, n_columns)) {
    parallel_for(places_.size(), [&](size_t part) { count(part); });
  }

  // Returns where each column starts, and the end of the last. Calls put(place, row, entry) on each
  // entry, and expect(place) a little earlier, since nearly every write misses the cache.
  template <class Put, class Expect>
  Array<int64_t> run(const Put& put, const Expect& expect) && {
    Array<int64_t> column_starts = assign_places();
    parallel_for(places_.size(), [&](size_t part) {
      const auto [begin, end] = rows_of(part);
      const Index* columns = columns_.data();
      const int64_t last = starts_[end];
      int64_t* next = places_[part].data();
      for (size_t i = begin; i < end; ++i) {
        for (int64_t k = starts_[i], stop = starts_[i + 1]; k < stop; ++k) {
          if (k + kAhead < last) expect(next[columns[k + kAhead]]);
          put(next[columns[k]]++, i, k);
        }
        if (i % kCheckPeriod == 0) checkpoint();
      }
      places_[part] = Array<int64_t>();
    });
    return column_starts;
  }

 private:
  static constexpr int64_t kAhead = 16;        // entries
  static constexpr size_t kCheckPeriod = 512;  // rows

  Range rows_of(size_t part) const {
    return balanced_part(starts_.size() - 1, part, places_.size(),
                         [&](size_t i) { return starts_[i] - starts_[0]; });
  }

  void count(size_t part) {
    places_[part].assign(n_columns_, 0);
    int64_t* counts = places_[part].data();
    const size_t limit = n_columns_;
    const auto [begin, end] = rows_of(part);
    for (const Index column : columns_.subspan(starts_[begin], starts_[end] - starts_[begin])) {
      if (static_cast<size_t>(column) >= limit) {
        throw std::invalid_argument("a column index is out of range");
      }
      ++counts[column];
    }
  }

  // Turns each part's counts into its first place in each column.
  Array<int64_t> assign_places() {
    const size_t n_runs = count_parts(n_columns_ * places_.size(), kCsrGrain / 2);
    Array<int64_t> column_starts(n_columns_ + 1);
    std::vector<int64_t> before(n_runs + 1, 0);
    parallel_for(n_runs, [&](size_t run) {
      const auto [begin, end] = even_part(n_columns_, run, n_runs);
      int64_t* sizes = column_starts.data();
      std::fill(sizes + begin, sizes + end, 0);
      for (const Array<int64_t>& counts : places_) {
        for (size_t j = begin; j < end; ++j) sizes[j] += counts[j];
      }
      before[run + 1] = std::reduce(sizes + begin, sizes + end);
    });
    std::partial_sum(before.begin(), before.end(), before.begin());
    parallel_for(n_runs, [&](size_t run) {
      const auto [begin, end] = even_part(n_columns_, run, n_runs);
      int64_t* own = column_starts.data() + begin;
      std::exclusive_scan(own, own + (end - begin), own, before[run]);
      std::vector<int64_t> next(own, own + (end - begin));
      for (Array<int64_t>& counts : places_) {
        for (size_t j = begin; j < end; ++j) {
          next[j - begin] += std::exchange(counts[j], next[j - begin]);
        }
      }
    });
    column_starts.back() = before.back();
    return column_starts;
  }

  span<const int64_t> starts_;
  span<const Index> columns_;
  size_t n_columns_;
  std::vector<Array<int64_t>> places_;  // for each part and column
};

}  // namespace steepest::linalg
