#include "linalg/gram.hpp"

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "core/sums.hpp"
#include "linalg/tables.hpp"

namespace steepest::linalg {
namespace {

// The multiplications that are worth a thread, and those between checks for Ctrl-C.
constexpr size_t kGrain = 1 << 22, kCheckedWork = 1 << 24;
// A table of sums is cleared and added up, which a thread's rows must repay.
constexpr size_t kRowsPerTable = 512;
// Threads that share a table each pack all the columns, and need this many panels to repay that.
constexpr size_t kLeastPanels = 6;
// A table this small stays in the cache, so low blocks of rows cost it little.
constexpr size_t kCachedTableBytes = 1 << 18, kLeastHeight = 32;
// Threads with such tables take this much memory in all, or one part in so many of the input.
constexpr size_t kScratchBytes = 4 << 20, kInputPerScratch = 72;

// The rows are cut into a part for each table, and the groups of a part share its panels.
struct Plan {
  size_t n_tables, n_groups, height;
};

// To fit the budget, the blocks get lower. Then pairs of threads share a table, and then some rest.
Plan plan_for_cached_tables(size_t n_threads, size_t table_bytes, size_t row_bytes, bool may_pair,
                            size_t budget) {
  const auto bytes = [&](size_t n_groups, size_t height) {
    return table_bytes + n_groups * height * row_bytes;
  };
  size_t height = kGramRows;
  while (height > kLeastHeight && n_threads * bytes(1, height) > budget) height -= kLeastHeight;
  const size_t n_alone = budget / bytes(1, height);
  if (n_threads <= n_alone) return {n_threads, 1, height};
  const size_t n_pairs = std::min(n_threads / 2, budget / bytes(2, height));
  // Each of a pair packs all the columns, so a few more threads would not repay that.
  if (may_pair && 3 * n_pairs > 2 * n_alone) return {n_pairs, 2, height};
  return {n_alone, 1, height};
}

Plan plan_for(const Triangle& triangle, size_t n_rows, size_t row_bytes, size_t input_bytes) {
  const size_t n_threads = count_parts(n_rows * triangle.size(), kGrain);
  const size_t table_bytes = triangle.size() * sizeof(double);
  const size_t n_tables =
      std::min({n_threads, n_rows / kRowsPerTable + 1, most_tables(table_bytes, input_bytes)});
  const size_t most_groups = triangle.n_panels() / kLeastPanels;
  if (n_tables == n_threads && table_bytes <= kCachedTableBytes) {
    const size_t budget = std::max(kScratchBytes, input_bytes / kInputPerScratch);
    return plan_for_cached_tables(n_threads, table_bytes, row_bytes, most_groups > 1, budget);
  }
  // Threads that get no table of their own share one, by panel.
  return {n_tables, std::clamp<size_t>(most_groups, 1, n_threads / n_tables), kGramRows};
}

}  // namespace

template <class Real>
Triangle triangle_for(size_t side) {
  return with_active_isa([&](auto target) { return triangle_of<decltype(target), Real>(side); });
}

template <class Real>
GramAdder<Real>::GramAdder(const Triangle& triangle, size_t height)
    : triangle_(triangle),
      height_(height),
      step_(strip_step(height, triangle.lanes)),
      strips_((triangle.side + triangle.lanes - 1) / triangle.lanes * step_),
      lists_((triangle.side + triangle.tile_rows - 1) / triangle.tile_rows) {
  // The last strip's spare lanes are multiplied too.
  std::fill(strips_.end() - step_, strips_.end(), Real{0});
}

template <class Real>
template <class T>
void GramAdder<Real>::add(const ShiftedRows<T, Real>& B, Range rows, double* sums,
                          size_t first_panel, size_t panel_step) {
  for (size_t first = rows.begin; first < rows.end; first += height_) {
    const size_t count = std::min(height_, rows.end - first);
    const PackedRows<Real> packed{count, step_, strips_.data(), lists_.data()};
    STEEPEST_DISPATCH(pack_rows, B, first, packed);
    for (size_t p = first_panel; p < triangle_.n_panels(); p += panel_step) {
      STEEPEST_DISPATCH(add_panel, packed, triangle_, p, sums);
      unchecked_work_ += count * (triangle_.start(p + 1) - triangle_.start(p));
      if (unchecked_work_ < kCheckedWork) continue;
      unchecked_work_ = 0;
      checkpoint();
    }
  }
}

void unfold(const Triangle& triangle, const double* sums, double* matrix) {
  const size_t side = triangle.side;
  for (size_t p = 0; p < triangle.n_panels(); ++p) {
    const size_t first = p * triangle.panel, end = std::min(first + triangle.panel, side);
    const double* row = sums + triangle.start(p);
    for (size_t i = 0; i < end; ++i, row += triangle.panel) {
      for (size_t j = std::max(first, i); j < end; ++j) {
        matrix[i * side + j] = row[j - first];
        matrix[j * side + i] = row[j - first];
      }
    }
  }
}

template <class T, class Real>
void shifted_gram(const ShiftedRows<T, Real>& B, double* gram) {
  const size_t n_rows = B.X.rows;
  const Triangle triangle = triangle_for<Real>(B.width());
  const Plan plan =
      plan_for(triangle, n_rows, B.width() * sizeof(Real), n_rows * B.width() * sizeof(T));
  const size_t n_tables = plan.n_tables, n_groups = plan.n_groups;
  std::vector<Array<double>> tables(n_tables);
  for (Array<double>& table : tables) table.resize(triangle.size());
  parallel_for(n_tables * n_groups, [&](size_t task) {
    const size_t part = task / n_groups, group = task % n_groups;
    double* sums = tables[part].data();
    for (size_t p = group; p < triangle.n_panels(); p += n_groups) {
      std::fill(sums + triangle.start(p), sums + triangle.start(p + 1), 0.0);
    }
    GramAdder<Real> adder(triangle, plan.height);
    adder.add(B, even_part(n_rows, part, n_tables), sums, group, n_groups);
  });
  add_tables(tables, tables[0].data());
  unfold(triangle, tables[0].data(), gram);
}

template Triangle triangle_for<float>(size_t);
template Triangle triangle_for<double>(size_t);
template class GramAdder<float>;
template class GramAdder<double>;

#define STEEPEST_INSTANTIATE(T, Real)                                                              \
  template void GramAdder<Real>::add(const ShiftedRows<T, Real>&, Range, double*, size_t, size_t); \
  template void shifted_gram(const ShiftedRows<T, Real>&, double*);
STEEPEST_INSTANTIATE(float, float)
STEEPEST_INSTANTIATE(float, double)
STEEPEST_INSTANTIATE(double, double)

}  // namespace steepest::linalg
