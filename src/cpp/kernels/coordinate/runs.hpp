// Shares the loops over columns, and over long vectors, among threads.
#pragma once

#include <numeric>
#include <utility>

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "kernels/coordinate/column.hpp"

namespace steepest::coordinate {

inline constexpr size_t kGrain = 1 << 14;        // sparse entries worth a thread
inline constexpr size_t kVectorGrain = 1 << 15;  // the same for a dense vector
inline constexpr size_t kItemGrain = 1 << 11;    // and for columns that are only looked up
// The vector units read this many dense entries in the time of a sparse one.
inline constexpr size_t kDenseSpeed = 4;
inline constexpr size_t kColumnOverhead = 16;  // reaching a column costs as much as these entries

// Calls checkpoint() about once a millisecond.
class Pacer {
 public:
  void did(size_t entries) {
    work_ += entries + kColumnOverhead;
    if (work_ < kPeriod) return;
    work_ = 0;
    checkpoint();
  }

 private:
  static constexpr size_t kPeriod = 1 << 20;
  size_t work_ = 0;
};

// Cuts the items into runs of about equal work, at most `per_thread` for each thread.
template <class Work>
std::vector<Range> even_runs(size_t n_items, const Work& work_of, size_t grain = kGrain,
                             size_t per_thread = 1) {
  const size_t n_threads = thread_count();
  if (n_threads == 1) return {{0, n_items}};
  // The work is summed by blocks, on threads, and only a block with a cut in it is read again.
  constexpr size_t kBlock = 32, kBlockGrain = 128;
  std::vector<size_t> before((n_items + kBlock - 1) / kBlock + 1, 0);
  parallel_ranges(before.size() - 1, kBlockGrain, [&](Range blocks) {
    for (size_t b = blocks.begin; b < blocks.end; ++b) {
      size_t work = 0;
      for (size_t item = b * kBlock; item < std::min((b + 1) * kBlock, n_items); ++item) {
        work += work_of(item) + kColumnOverhead;
      }
      before[b + 1] = work;
    }
  });
  std::partial_sum(before.begin(), before.end(), before.begin());
  const size_t n_runs = std::clamp<size_t>(before.back() / grain, 1, n_threads * per_thread);
  std::vector<Range> runs;
  size_t begin = 0;
  for (size_t run = 1; run < n_runs; ++run) {
    const size_t target = before.back() / n_runs * run;
    const size_t block = std::ranges::upper_bound(before, target) - before.begin() - 1;
    size_t item = block * kBlock;
    for (size_t done = before[block]; done < target;) done += work_of(item++) + kColumnOverhead;
    if (item > begin) runs.push_back({std::exchange(begin, item), item});
  }
  runs.push_back({begin, n_items});
  return runs;
}

// Spare runs make up for work that was misjudged.
inline constexpr size_t kRunsPerThread = 4;

// Runs task(item) for each item, on threads.
template <class Work, class Task>
void for_each_item(size_t n_items, const Work& work_of, const Task& task) {
  const std::vector<Range> runs = even_runs(n_items, work_of, kGrain, kRunsPerThread);
  parallel_for(runs.size(), [&](size_t run) {
    Pacer pacer;
    for (size_t item = runs[run].begin; item < runs[run].end; ++item) {
      task(item);
      pacer.did(work_of(item));
    }
  });
}

// Writes the sum of some items into `total`. add_item(item, table) adds one to a table of that
// size.
template <class Work, class Add>
void sum_items(size_t n_items, const Work& work_of, const Add& add_item, span<double> total) {
  // Each run has a table of its own, which is cleared and then added to the total.
  const std::vector<Range> runs = even_runs(n_items, work_of, kGrain + total.size() / kDenseSpeed);
  // One block is kept from call to call, where many small ones would be mapped anew each time.
  const size_t size = total.size();
  Array<double> spare((runs.size() - 1) * size);
  parallel_for(runs.size(), [&](size_t run) {
    const span<double> table = run == 0 ? total : span(spare).subspan((run - 1) * size, size);
    std::ranges::fill(table, 0.0);
    Pacer pacer;
    for (size_t item = runs[run].begin; item < runs[run].end; ++item) {
      add_item(item, table);
      pacer.did(work_of(item));
    }
  });
  parallel_ranges(size, kVectorGrain / runs.size() + 1, [&](Range own) {
    for (size_t first = 0; first < spare.size(); first += size) {
      const Column part = as_column(spare.data() + first + own.begin, own.end - own.begin);
      STEEPEST_DISPATCH(add, part, 1.0, total.data() + own.begin);
    }
  });
}

// Whether threads should share a sum of columns that have every row by rows, which needs no tables.
inline bool is_tall(size_t n_rows) {
  constexpr size_t kLeastRows = 1 << 10;  // for each thread
  return n_rows >= kLeastRows * thread_count();
}

// total = the sum of amount_of(item) * column_of(item). Each column has every row, or none.
template <class ColumnOf, class AmountOf>
void sum_by_rows(size_t n_items, const ColumnOf& column_of, const AmountOf& amount_of,
                 span<double> total) {
  parallel_ranges(total.size(), 2 * kVectorGrain / (n_items + 1) + 1, [&](Range rows) {
    std::fill(total.data() + rows.begin, total.data() + rows.end, 0.0);
    Pacer pacer;
    for (size_t item = 0; item < n_items; ++item) {
      Column column = column_of(item);
      const double amount = amount_of(item);
      if (amount == 0 || column.size == 0) continue;
      const size_t bytes = column.single ? sizeof(float) : sizeof(double);
      column.values = static_cast<const std::byte*>(column.values) + rows.begin * bytes;
      column.size = rows.end - rows.begin;
      STEEPEST_DISPATCH(add, column, amount, total.data() + rows.begin);
      pacer.did(column.size);
    }
  });
}

// The results of find(item, found), which may add to `found`, for each item in order.
template <class Found, class Find>
std::vector<Found> collect(size_t n_items, const Find& find) {
  std::vector<std::vector<Found>> parts(count_parts(n_items, kItemGrain));
  parallel_for(parts.size(), [&](size_t part) {
    const auto [begin, end] = even_part(n_items, part, parts.size());
    std::vector<Found> found;
    for (size_t item = begin; item < end; ++item) find(item, found);
    parts[part] = std::move(found);
  });
  for (const auto& part : span(parts).subspan(1)) {
    parts[0].insert(parts[0].end(), part.begin(), part.end());
  }
  return std::move(parts[0]);
}

inline double inner(span<const double> a, const double* b) {
  const auto over = [&](Range own) {
    const Column column = as_column(a.data() + own.begin, own.end - own.begin);
    return STEEPEST_DISPATCH(dot, column, b + own.begin);
  };
  if (a.size() < 2 * kVectorGrain) return over({0, a.size()});
  std::vector<double> sums(count_parts(a.size(), kVectorGrain));
  parallel_for(sums.size(),
               [&](size_t part) { sums[part] = over(even_part(a.size(), part, sums.size())); });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

// to += amount * from
inline void add_scaled(span<const double> from, double amount, double* to) {
  const auto over = [&](Range own) {
    const Column column = as_column(from.data() + own.begin, own.end - own.begin);
    STEEPEST_DISPATCH(add, column, amount, to + own.begin);
  };
  if (from.size() < 2 * kVectorGrain) return over({0, from.size()});
  parallel_ranges(from.size(), kVectorGrain, over);
}

}  // namespace steepest::coordinate
