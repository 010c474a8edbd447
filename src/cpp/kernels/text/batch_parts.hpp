// Cuts a batch of texts among threads, each of which makes one chunk of rows.
#pragma once

#include "kernels/text/analyzer.hpp"
#include "kernels/text/count_rows.hpp"

namespace steepest::text {

inline constexpr size_t kCharactersPerThread = 1 << 15;

inline size_t count_batch_parts(const Batch& batch) {
  return std::min(count_parts(batch.work_before.back(), kCharactersPerThread), batch.size());
}

inline Range texts_of_part(const Batch& batch, size_t part, size_t n_parts) {
  return balanced_part(batch.size(), part, n_parts, [&](size_t i) { return batch.work_before[i]; });
}

// Calls fill(part, texts, chunk) on several threads, with one new chunk for each.
template <class Fill>
void fill_chunks(const Batch& batch, size_t n_parts, CountRows& rows, const Fill& fill) {
  const size_t first = rows.chunks.size();
  rows.chunks.resize(first + n_parts);
  parallel_for(n_parts, [&](size_t part) {
    Chunk chunk;
    fill(part, texts_of_part(batch, part, n_parts), chunk);
    rows.chunks[first + part] = std::move(chunk);
  });
}

// Room for prose, so that a chunk seldom moves. Pages that stay untouched cost nothing.
inline void reserve_cells(const Analyzer& analyzer, const Batch& batch, Range texts, Chunk& chunk) {
  const size_t n_characters = batch.work_before[texts.end] - batch.work_before[texts.begin];
  const size_t n_sizes = std::min<size_t>(analyzer.max_n - analyzer.min_n + 1, 4);
  chunk.reserve(std::min<size_t>(n_characters / 5 * n_sizes, 1 << 23) + kTermBlock);
}

// A row in the making, with room for one more block of terms.
struct OpenRow {
  Array<Cell> cells;
  size_t size = 0;

  Cell* make_room() {
    if (cells.size() < size + kTermBlock) cells.resize(2 * size + kTermBlock);
    return cells.data();
  }
  void append_to(Chunk& chunk) const { chunk.append({cells.data(), size}); }
};

}  // namespace steepest::text
