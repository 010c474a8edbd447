// The points that k-means clusters, dense or sparse, and their distances from centres.
#pragma once

#include <memory>
#include <numeric>

#include "core/pool.hpp"
#include "kernels/kmeans/distances.hpp"
#include "linalg/csr.hpp"

namespace steepest::kmeans {

inline constexpr size_t kChunk = 8 * kBlock;  // points between two checkpoints
inline constexpr size_t kGrain = 1 << 17;     // multiplications worth a thread

template <class T>
size_t padded_size(size_t size) {
  constexpr size_t kStep = kPadBytes / sizeof(T);
  return (size + kStep - 1) / kStep * kStep;
}

template <class T>
class Points {
 public:
  Points(size_t rows, size_t columns, size_t entries)
      : n_rows(rows), n_columns(columns), n_entries(entries) {}
  virtual ~Points() = default;

  // Sets the centres that distances are from. Call it again after they change.
  virtual void measure_from(MatrixView<const T> centres) = 0;
  // Fills the table of squared distances for up to kBlock points.
  virtual void fill(const size_t* rows, size_t count, T* table) const = 0;
  // Writes distances[i], the squared distance from centre labels[i], for each i in the range.
  virtual void fill_own(Range rows, const Label* labels, T* distances) const = 0;
  // The relative error of a distance.
  virtual T error() const = 0;

  virtual void copy(size_t row, T* to) const = 0;
  // Sets the origin for sums of points that lie near this one.
  virtual void set_anchor(size_t row, double* anchor) const = 0;
  // Adds weight * (point - anchor) to the sums, and returns the point's L1 norm.
  virtual double add(size_t row, double weight, const double* anchor, double* sums) const = 0;

  // The matrix of points that are dense and wide, or else an empty one.
  virtual MatrixView<const T> wide() const { return {}; }

  size_t n_chunks() const { return (n_rows + kChunk - 1) / kChunk; }

  // Runs task(rows, table) on each chunk, with room for a table of that many centres.
  template <class Task>
  void for_chunks(size_t n_centres, const Task& task) const {
    // Bounds spare some chunks more work than others, so each thread has several parts.
    constexpr size_t kPartsEach = 8;
    const size_t n_worthwhile = (n_entries + n_rows) * n_centres / kGrain;
    const size_t n_parts =
        std::max<size_t>(std::min({n_worthwhile, kPartsEach * thread_count(), n_chunks()}), 1);
    parallel_for(n_parts, [&](size_t part) {
      Array<T> table(n_centres * kBlock, T{0});
      const Range chunks = even_part(n_chunks(), part, n_parts);
      for (size_t c = chunks.begin; c < chunks.end; ++c, checkpoint()) {
        task(Range{c * kChunk, std::min((c + 1) * kChunk, n_rows)}, table.data());
      }
    });
  }

  // Runs task(rows, table) on each block, with its table filled. One thread takes a whole chunk.
  template <class Task>
  void for_tables(size_t n_centres, const Task& task) const {
    for_chunks(n_centres, [&](Range chunk, T* table) {
      for (size_t first = chunk.begin; first < chunk.end; first += kBlock) {
        const size_t count = std::min(kBlock, chunk.end - first);
        size_t rows[kBlock];
        std::iota(rows, rows + count, first);
        fill(rows, count, table);
        task(Range{first, first + count}, table);
      }
    });
  }

  const size_t n_rows, n_columns, n_entries;
};

template <class T>
std::unique_ptr<Points<T>> dense_points(MatrixView<const T> matrix);

// No row may repeat a column. Throws std::invalid_argument if an index is out of range.
std::unique_ptr<Points<double>> sparse_points(linalg::Csr<int32_t, const double> matrix,
                                              size_t n_columns);

}  // namespace steepest::kmeans
