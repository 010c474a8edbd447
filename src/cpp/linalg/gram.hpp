// Sums of products of columns, with a shift taken from each row on the way.
#pragma once

#include "core/array.hpp"
#include "linalg/strided.hpp"

namespace steepest::linalg {

// The matrix B = roots * [[X, extra] - shift, 1], which is never formed. Real is the precision of
// its entries and of their products.
template <class T, class Real>
struct ShiftedRows {
  Strided<T> X;
  Strided<double> extra{};
  const Real* shift;
  const double* roots = nullptr;   // one for each row of B, or none for ones
  const size_t* chosen = nullptr;  // the rows of X and `extra` that B has, or none for all

  [[gnu::always_inline]] size_t width() const { return X.columns + extra.columns + 1; }
};

// The upper triangle of a symmetric matrix, in the order in which the kernel visits it: panels of
// columns, each with the rows down to its last column.
struct Triangle {
  size_t side;
  size_t lanes;      // columns in a strip: one vector
  size_t panel;      // columns in a panel: a few strips
  size_t tile_rows;  // rows that are summed in registers at once

  [[gnu::always_inline]] size_t n_panels() const { return (side + panel - 1) / panel; }
  [[gnu::always_inline]] size_t start(size_t p) const { return p * (p + 1) / 2 * panel * panel; }
  [[gnu::always_inline]] size_t size() const { return start(n_panels()); }
};

// The most rows that are packed at a time. A panel and a strip of them fit the first-level cache.
inline constexpr size_t kGramRows = 192;

// The elements from one packed strip to the next. The spare rows keep strips in different sets of
// the cache.
[[gnu::always_inline]] inline size_t strip_step(size_t height, size_t lanes) {
  return (height + 2) * lanes;
}

// The rows in which a few neighbouring columns are not all zero. Only they need be multiplied.
struct RowList {
  bool is_used;  // false where too few rows would be spared
  uint16_t count;
  uint16_t places[kGramRows];  // in a strip
};

// A block of rows of B, ready to be multiplied.
template <class Real>
struct PackedRows {
  size_t count;
  size_t step;  // from one strip to the next
  Real* strips;
  RowList* lists;  // one for each tile's rows
};

template <class Target, class Real>
Triangle triangle_of(size_t side);

// Packs the rows of B from `first` on. There are at most kGramRows.
template <class Target, class T, class Real>
void pack_rows(const ShiftedRows<T, Real>& B, size_t first, const PackedRows<Real>& packed);

// Adds the products of the packed rows to one panel of the sums.
template <class Target, class Real>
void add_panel(const PackedRows<Real>& packed, const Triangle& triangle, size_t panel,
               double* sums);

// The layout for the active instruction set.
template <class Real>
Triangle triangle_for(size_t side);

// Adds up B'B on one thread. It keeps the packed rows, and the caller keeps the sums.
template <class Real>
class GramAdder {
 public:
  // It packs `height` rows at a time.
  explicit GramAdder(const Triangle& triangle, size_t height = kGramRows);

  // Adds the products of these rows to every `panel_step`-th panel, from `first_panel` on.
  template <class T>
  void add(const ShiftedRows<T, Real>& B, Range rows, double* sums, size_t first_panel = 0,
           size_t panel_step = 1);

 private:
  Triangle triangle_;
  size_t height_, step_;
  Array<Real> strips_;
  Array<RowList> lists_;
  size_t unchecked_work_ = 0;
};

// Writes the whole symmetric matrix, by rows.
void unfold(const Triangle& triangle, const double* sums, double* matrix);

// Writes B'B, on all threads. A NaN or an infinity in a column reaches its place on the diagonal.
template <class T, class Real>
void shifted_gram(const ShiftedRows<T, Real>& B, double* gram);

}  // namespace steepest::linalg
