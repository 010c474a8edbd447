// A copy of a packed matrix, cut so that many threads can multiply by its transpose.
//
// A shard is a range of columns. The thread that takes it is the only one to write that range of
// the result, so no thread needs a table of its own. A column adds up its entries in the order of
// the rows, so no result depends on where the cuts are.
#pragma once

#include <atomic>

#include "core/array.hpp"
#include "kernels/sparse/layout.hpp"
#include "linalg/matrix.hpp"

namespace steepest::sparse {

class PackedMatrix;

// An entry's row within its tile, and its column within its shard.
struct Cell {
  uint16_t row, column;
};

// The entries that one shard has in one tile of rows.
struct Patch {
  ValueKind kind;
  Range entries;
  const Cell* cells;
  const void* values;
};

// sums += patch' factors, or the same with each entry squared.
template <class Target>
void add_patch(const Patch& patch, MatrixView<const double> factors, bool squared,
               MatrixView<double> sums);

// Whether so many threads should use shards, where each would otherwise sum into its own table.
bool outgrows_tables(const PackedMatrix& matrix, size_t n_tables, size_t table_size);

class Shards {
 public:
  // The matrix has an entry.
  explicit Shards(const PackedMatrix& matrix);

  // result = A' vectors, or the same with each entry of A squared.
  void multiply_transposed(MatrixView<const double> vectors, bool squared,
                           MatrixView<double> result) const;

 private:
  struct Tile {
    Range rows;
    std::vector<size_t> starts;  // of each shard's entries, and the end of the last
  };
  // Where the column of a slot lies.
  struct Home {
    uint16_t shard, column;
  };

  size_t n_shards() const { return bounds_.size() - 1; }
  Array<Home> find_homes(const PackedMatrix& matrix) const;
  template <class Stored>
  void fill(const PackedMatrix& matrix, const Home* homes, Tile& tile);

  ValueKind kind_;
  std::vector<size_t> bounds_;  // each shard's first column, and the end of the last
  std::vector<Tile> tiles_;
  Array<Cell> cells_;
  Array<std::byte> values_;
};

// Builds the copy on first use. Threads may share one, and none waits: each builds, and one wins.
class LazyShards {
 public:
  ~LazyShards() { delete copy_.load(); }
  const Shards& of(const PackedMatrix& matrix);

 private:
  std::atomic<const Shards*> copy_{nullptr};
};

}  // namespace steepest::sparse
