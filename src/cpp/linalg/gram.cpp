#include "linalg/gram.hpp"

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "core/sums.hpp"

namespace steepest::linalg {
namespace {

// The multiplications that are worth a thread, and those between checks for Ctrl-C.
constexpr size_t kGrain = 1 << 22, kCheckedWork = 1 << 24;
// A table of sums is cleared and added up, which a thread's rows must repay.
constexpr size_t kRowsPerTable = 512;
// Threads that share a table each pack all the columns, and need this many panels to repay that.
constexpr size_t kLeastPanels = 6;

}  // namespace

template <class Real>
Triangle triangle_for(size_t side) {
  return with_active_isa([&](auto target) { return triangle_of<decltype(target), Real>(side); });
}

template <class Real>
GramAdder<Real>::GramAdder(const Triangle& triangle)
    : triangle_(triangle),
      strips_((triangle.side + triangle.lanes - 1) / triangle.lanes * strip_step(triangle.lanes)),
      lists_((triangle.side + triangle.tile_rows - 1) / triangle.tile_rows) {
  // The last strip's spare lanes are multiplied too.
  std::fill(strips_.end() - strip_step(triangle.lanes), strips_.end(), Real{0});
}

template <class Real>
template <class T>
void GramAdder<Real>::add(const ShiftedRows<T, Real>& B, Range rows, double* sums,
                          size_t first_panel, size_t panel_step) {
  for (size_t first = rows.begin; first < rows.end; first += kGramRows) {
    const size_t count = std::min(kGramRows, rows.end - first);
    const PackedRows<Real> packed{count, strips_.data(), lists_.data()};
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
  const size_t n_threads = count_parts(n_rows * triangle.size(), kGrain);
  const size_t n_tables =
      std::min({n_threads, n_rows / kRowsPerTable + 1,
                most_tables(triangle.size() * sizeof(double), n_rows * B.width() * sizeof(T))});
  std::vector<Array<double>> tables(n_tables);
  for (Array<double>& table : tables) table.resize(triangle.size());
  // Threads that get no table of their own share one, by panel.
  const size_t n_groups =
      std::clamp<size_t>(triangle.n_panels() / kLeastPanels, 1, n_threads / n_tables);
  parallel_for(n_tables * n_groups, [&](size_t task) {
    const size_t part = task / n_groups, group = task % n_groups;
    double* sums = tables[part].data();
    for (size_t p = group; p < triangle.n_panels(); p += n_groups) {
      std::fill(sums + triangle.start(p), sums + triangle.start(p + 1), 0.0);
    }
    GramAdder<Real>(triangle).add(B, even_part(n_rows, part, n_tables), sums, group, n_groups);
  });
  for (const Array<double>& table : span(tables).subspan(1)) {
    for (size_t i = 0; i < table.size(); ++i) tables[0][i] += table[i];
  }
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
