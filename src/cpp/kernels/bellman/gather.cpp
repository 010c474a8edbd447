#include "kernels/bellman/gather.hpp"

#include <cmath>
#include <numeric>

#include "core/isa.hpp"
#include "kernels/bellman/scan.hpp"

namespace steepest::bellman {
namespace {

constexpr size_t kAhead = 12;  // rows
constexpr double kUnit = 0x1p-53;

template <class Read>
size_t count_entries(const typename Read::Row& row) {
  if constexpr (Read::kDense) return STEEPEST_DISPATCH(count_nonzero, row.data, row.size);
  return row.size;
}

// Returns the sum, or NaN if an entry is negative or out of range.
template <class Row>
double copy_sparse(const Row& from, size_t n_columns, int32_t* successors, double* probabilities) {
  double sum = 0, least = 0;
  size_t largest = 0;
  for (size_t k = 0; k < from.size; ++k) {
    const auto index = from.indices[k];
    const double chance = from.data[k];
    successors[k] = static_cast<int32_t>(index);
    probabilities[k] = chance;
    sum += chance;
    least = std::min(least, chance);
    largest = std::max(largest, static_cast<size_t>(index));
  }
  return least < 0 || largest >= n_columns ? NAN : sum;
}

template <class Row>
double copy_dense(const Row& from, size_t size, int32_t* successors, double* probabilities) {
  if (size == from.size)
    return STEEPEST_DISPATCH(copy_positive, from.data, size, successors, probabilities);
  return STEEPEST_DISPATCH(copy_nonzero, from.data, from.size, size, successors, probabilities);
}

// Returns the new sum.
double rescale(span<double> chances, double sum) {
  for (double& chance : chances) chance /= sum;
  return std::accumulate(chances.begin(), chances.end(), 0.0);
}

// Leaves each row's size in place of its end, and returns the largest.
template <class Read>
size_t measure(const Read read, Range rows, int64_t* ends, size_t& total) {
  size_t longest = 0, sum = 0;
  Pacer pacer;
  for (size_t i = rows.begin; i < rows.end; ++i) {
    const auto row = read(i);
    const size_t size = count_entries<Read>(row);
    ends[i] = size;
    sum += size;
    longest = std::max(longest, size);
    if constexpr (Read::kDense) pacer.add(row.size);
  }
  total = sum;
  return longest;
}

template <class Read>
Sums copy_rows(const Read read, Range rows, size_t next, size_t n_columns, double tolerance,
               bool is_scattered, Rows& to) {
  const double rounding = 2 * (to.longest + 1) * kUnit;
  Sums sums;
  Pacer pacer;
  for (size_t i = rows.begin; i < rows.end; ++i) {
    if (is_scattered && i + kAhead < rows.end) {
      const auto later = read(i + kAhead);
      __builtin_prefetch(later.data);
      __builtin_prefetch(later.data + later.size);
      __builtin_prefetch(later.indices);
    }
    const auto from = read(i);
    const size_t size = to.first_entry[i + 1];
    int32_t* successors = to.successors.data() + next;
    double* probabilities = to.probabilities.data() + next;
    double sum;
    if constexpr (Read::kDense) {
      sum = copy_dense(from, size, successors, probabilities);
    } else {
      // Another thread may have changed the source since it was measured.
      if (from.size != size) refuse_index();
      sum = copy_sparse(from, n_columns, successors, probabilities);
    }
    to.first_entry[i + 1] = next += size;
    pacer.add(from.size + 1);
    if (!(std::abs(sum - 1) <= rounding)) {
      if (sum > 0 && sum < INFINITY && std::abs(sum - 1) <= tolerance) {
        sum = rescale({probabilities, size}, sum);
      } else {
        if (sums.faulty < 0) sums = {sums.least, sums.most, int64_t(i), sum};
        continue;
      }
    }
    sums.least = std::min(sums.least, sum);
    sums.most = std::max(sums.most, sum);
  }
  return sums;
}

}  // namespace

Rows gather_rows(const Sources& sources, Integers rows, size_t n_rows, double tolerance) {
  const size_t n_parts = count_parts(sources.work_of(n_rows), 2 * kGrain);
  const bool is_scattered = rows.data && sources.matrices.size() == 1;
  Rows to;
  to.first_entry.resize(n_rows + 1);
  to.first_entry[0] = 0;
  std::vector<size_t> starts(n_parts + 1), longest(n_parts);
  std::vector<Sums> parts(n_parts);
  with_reader(sources, rows, [&](const auto& read) {
    parallel_for(n_parts, [&](size_t part) {
      const Range own = even_part(n_rows, part, n_parts);
      longest[part] = measure(read, own, to.first_entry.data() + 1, starts[part + 1]);
    });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    to.longest = *std::max_element(longest.begin(), longest.end());
    to.successors.resize(starts.back());
    to.probabilities.resize(starts.back());
    parallel_for(n_parts, [&](size_t part) {
      const Range own = even_part(n_rows, part, n_parts);
      parts[part] = copy_rows(read, own, starts[part], sources.width, tolerance, is_scattered, to);
    });
  });
  for (const Sums& part : parts) {
    const Sums& first = to.sums.faulty < 0 ? part : to.sums;
    to.sums = {std::min(to.sums.least, part.least), std::max(to.sums.most, part.most), first.faulty,
               first.faulty_sum};
  }
  return to;
}

}  // namespace steepest::bellman
