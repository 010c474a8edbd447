// The rows of a count matrix, gathered in chunks as threads make them.
#pragma once

#include "core/array.hpp"
#include "core/pool.hpp"
#include "kernels/text/cell.hpp"

namespace steepest::text {

// Sorts rows by column, and adds up the cells that share one.
class RowSorter {
 public:
  explicit RowSorter(size_t n_columns);

  // Returns the new size of the row.
  size_t sort(span<Cell> row);

 private:
  int key_bits_;
  Array<Cell> spare_;
};

// Consecutive rows. Most counts are one, so a cell is a word for its column, and a second word
// for its count only if the first has kCounted set.
class Chunk {
 public:
  size_t n_cells() const { return n_cells_; }
  span<const size_t> row_ends() const { return ends_; }  // in cells

  void reserve(size_t n_cells) { words_.reserve(n_cells + n_cells / 4); }
  void append(span<const Cell> row);

  // Calls visit(place, cell) on each cell in order.
  template <class Visit>
  void each(const Visit& visit) const {
    const uint32_t* word = words_.data();
    for (size_t k = 0; k < n_cells_; ++k) visit(k, read(word));
  }

  // Gives each cell the column column_of[column], drops it if that is above INT32_MAX, and sorts.
  void renumber(const uint32_t* column_of, RowSorter& sorter);

 private:
  static constexpr uint32_t kCounted = uint32_t{1} << 31;

  // Neither has a branch, so each touches one word more than it may need.
  static Cell read(const uint32_t*& word) {
    const uint32_t first = word[0], counted = first >> 31;
    const Cell cell{first & ~kCounted, static_cast<int32_t>(1 + ((word[1] - 1) & -counted))};
    word += 1 + counted;
    return cell;
  }
  static uint32_t* write(span<const Cell> row, uint32_t* word);

  Array<uint32_t> words_ = Array<uint32_t>(1, 0);  // the last is spare
  std::vector<size_t> ends_;
  size_t n_cells_ = 0;
};

struct CountRows {
  std::vector<Chunk> chunks;

  size_t n_rows() const;
  size_t n_cells() const;

  // Writes the rows in CSR form, and frees each chunk once it is written.
  template <class Value>
  void move_to(int64_t* starts, int32_t* columns, Value* values) {
    std::vector<size_t> first_row{0}, first_cell{0};
    for (const Chunk& chunk : chunks) {
      first_row.push_back(first_row.back() + chunk.row_ends().size());
      first_cell.push_back(first_cell.back() + chunk.n_cells());
    }
    starts[0] = 0;
    const size_t n_parts = count_parts(chunks.size(), 1);
    const auto work_before = [&](size_t c) { return first_row[c] + first_cell[c]; };
    parallel_for(n_parts, [&](size_t part) {
      const Range own = balanced_part(chunks.size(), part, n_parts, work_before);
      for (size_t c = own.begin; c < own.end; ++c) {
        const Chunk chunk = std::move(chunks[c]);
        int64_t* ends = starts + first_row[c] + 1;
        for (size_t end : chunk.row_ends()) *ends++ = static_cast<int64_t>(first_cell[c] + end);
        chunk.each([&, first = first_cell[c]](size_t k, Cell cell) {
          columns[first + k] = static_cast<int32_t>(cell.column);
          values[first + k] = static_cast<Value>(cell.count);
        });
        checkpoint();
      }
    });
  }
};

}  // namespace steepest::text
