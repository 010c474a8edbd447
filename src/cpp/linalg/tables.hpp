// Adds up long tables of sums, on threads.
#pragma once

#include "core/pool.hpp"

namespace steepest::linalg {

// The tables are added in their own order. `total` may be the first of them.
template <class Table>
void add_tables(const std::vector<Table>& tables, double* total) {
  constexpr size_t kGrain = 1 << 15;  // additions worth a thread
  parallel_ranges(tables[0].size(), kGrain / tables.size() + 1, [&](Range own) {
    const double* first = tables[0].data();
    if (total != first) std::copy(first + own.begin, first + own.end, total + own.begin);
    for (const Table& table : span(tables).subspan(1)) {
      for (size_t i = own.begin; i < own.end; ++i) total[i] += table[i];
    }
  });
}

}  // namespace steepest::linalg
