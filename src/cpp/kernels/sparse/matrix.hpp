// A sparse matrix that owns its entries, packed for repeated products. See layout.hpp.
#pragma once

#include "kernels/sparse/entries.hpp"
#include "kernels/sparse/shards.hpp"
#include "kernels/sparse/slices.hpp"
#include "linalg/csr.hpp"

namespace steepest::sparse {

class PackedMatrix {
 public:
  // Throws std::invalid_argument if an index is out of range.
  template <class Index, class Value>
  PackedMatrix(const linalg::Csr<Index, const Value>& csr, size_t n_columns);

  // Packs the transpose, whose slots are the rows of `csr` in their own order.
  template <class Index, class Value>
  static PackedMatrix transpose_of(const linalg::Csr<Index, const Value>& csr, size_t n_columns);

  // Sets each stored entry (i, j) to rows[i] * columns[j], in float32.
  void scale(const double* rows, const double* columns);

  size_t n_rows() const { return hot_.starts.size() - 1; }
  size_t n_columns() const { return slot_of_.size(); }
  size_t n_slots() const { return column_of_.size(); }
  size_t n_entries() const { return hot_.slots.size() + cold_.slots.size(); }
  span<const uint32_t> column_of_slot() const { return column_of_; }

  // A column without a slot maps to n_slots().
  span<const uint32_t> slot_of_column() const { return slot_of_; }

  Layout layout() const { return {kind_, hot_.view(), cold_.view()}; }

  // Consecutive rows that hold an even share of the entries.
  Range row_part(size_t part, size_t n_parts) const;

  size_t entries_before(size_t row) const {
    return hot_.starts[row] + (cold_.starts.empty() ? 0 : cold_.starts[row]);
  }

  // Counts one product with the transpose, and returns the copy that serves it if there is one.
  const SlicedTranspose* sliced_transpose(size_t n_parts) const {
    return transpose_->for_product(*this, n_parts);
  }

  // The copy for products with the transpose on many threads. The matrix has an entry.
  const Shards& shards() const { return shards_->of(*this); }

 private:
  template <class Slot>
  struct Storage {
    Array<int64_t> starts;
    Array<Slot> slots;
    Array<std::byte> values;

    // Stored is the type of the values, or void for a matrix of ones.
    template <class Stored>
    void resize(size_t size) {
      slots.resize(size);
      if constexpr (!std::is_void_v<Stored>) values.resize(size * sizeof(Stored));
    }
    template <class Stored>
    void put(size_t place, size_t slot, double value) {
      slots[place] = static_cast<Slot>(slot);
      put_value<Stored>(values.data(), place, value);
    }
    Segments<Slot> view() const {
      return {starts.empty() ? nullptr : starts.data(), slots.data(), values.data()};
    }
  };

  PackedMatrix() = default;

  // Fills `to` with the transpose of some rows.
  template <class Stored, class Slot, class Index, class Value>
  static void transpose_rows(const linalg::Csr<Index, const Value>& csr, size_t n_columns,
                             Range rows, Storage<Slot>& to);
  // Some rows that one thread packs, and how often each column occurs in them.
  struct Part {
    Range rows;
    Array<uint32_t> frequencies;
  };

  template <class Index>
  static std::vector<Part> count_columns(span<const int64_t> starts, span<const Index> columns,
                                         size_t n_columns);
  void assign_slots(const std::vector<Part>& parts);
  std::vector<size_t> count_cold_entries(const std::vector<Part>& parts) const;
  template <class Stored, class Index, class Value>
  void copy_entries(const linalg::Csr<Index, const Value>& csr, const std::vector<Part>& parts);

  ValueKind kind_;
  Array<uint32_t> slot_of_;
  Array<uint32_t> column_of_;
  Storage<uint16_t> hot_;
  Storage<uint32_t> cold_;
  std::shared_ptr<LazyTranspose> transpose_ = std::make_shared<LazyTranspose>();
  std::shared_ptr<LazyShards> shards_ = std::make_shared<LazyShards>();
};

// Calls visit(row, slot, value) on each entry, with rows counted from the first of the range.
template <class Stored, class Visit>
void each_entry(const Layout& layout, Range rows, const Visit& visit) {
  constexpr size_t kCheckPeriod = 256;  // rows
  for (size_t i = rows.begin; i < rows.end; ++i) {
    each_in_row<Stored>(layout, i,
                        [&](size_t slot, double value) { visit(i - rows.begin, slot, value); });
    if (i % kCheckPeriod == 0) checkpoint();
  }
}

}  // namespace steepest::sparse
