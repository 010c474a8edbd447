#include "kernels/sparse/wide.hpp"

#include "core/isa.hpp"
#include "kernels/sparse/batches.hpp"
#include "linalg/tables.hpp"

namespace steepest::sparse {
namespace {

// A result of up to so many numbers stays in a core's own cache, where a copy for each thread is
// cheap.
constexpr size_t kSmallResult = 1 << 16;

size_t count_wide_parts(const PackedMatrix& matrix, size_t n_vectors) {
  return count_parts(matrix.n_entries() * n_vectors, kWideGrain);
}

// Copies the entries of a row, and returns how many they are.
template <class Stored, class Slot>
size_t copy_entries(const Segments<Slot> segments, size_t row, const uint32_t* column_of,
                    uint32_t* terms, double* values) {
  constexpr size_t kGroup = 8, kLead = 512;
  size_t size = 0;
  const auto copy = [&](size_t k) {
    terms[size] = column_of[segments.slots[k]];
    values[size++] = value_at<Stored>(segments.values, k);
  };
  size_t k = segments.starts[row];
  const size_t end = segments.starts[row + 1];
  for (; k + kGroup <= end; k += kGroup) {
    fetch_element(segments.slots, k + kLead);
    if constexpr (!std::is_void_v<Stored>) {
      fetch_element(static_cast<const Stored*>(segments.values), k + kLead);
    }
#pragma GCC unroll 8
    for (size_t lane = 0; lane < kGroup; ++lane) copy(k + lane);
  }
  for (; k < end; ++k) copy(k);
  return size;
}

// Calls use(batch, rows) on the entries of some rows.
template <class Use>
void for_batches_of(const PackedMatrix& matrix, Range rows, bool squared, const Use& use) {
  const Layout layout = matrix.layout();
  const uint32_t* column_of = matrix.column_of_slot().data();
  const auto length = [&](size_t i) {
    return matrix.entries_before(i + 1) - matrix.entries_before(i);
  };
  const auto copy_row = [&](size_t i, uint32_t* terms, double* values) {
    size_t size = 0;
    with_stored_type(layout.kind, [&]<class Stored>(Stored*) {
      size = copy_entries<Stored>(layout.hot, i, column_of, terms, values);
      if (layout.cold.starts == nullptr) return;
      size += copy_entries<Stored>(layout.cold, i, column_of, terms + size, values + size);
    });
    for (size_t k = 0; squared && k < size; ++k) values[k] *= values[k];
    return size;
  };
  for_batches(rows, length, copy_row, use);
}

// result += A' vectors, over some rows of A.
void scatter(const PackedMatrix& matrix, Range own_rows, MatrixView<const double> vectors,
             bool squared, MatrixView<double> result) {
  for_passes(vectors.columns, [&](size_t begin, size_t end) {
    for_batches_of(matrix, own_rows, squared, [&](Batch batch, Range rows) {
      STEEPEST_DISPATCH(scatter_batch, batch,
                        vectors.some_rows(rows.begin, rows.end).some_columns(begin, end),
                        result.some_columns(begin, end));
    });
  });
}

}  // namespace

void multiply_wide(const PackedMatrix& matrix, MatrixView<const double> vectors,
                   MatrixView<double> result) {
  const size_t n_parts = count_wide_parts(matrix, vectors.columns);
  parallel_for(n_parts, [&](size_t part) {
    const Range own = matrix.row_part(part, n_parts);
    for_passes(vectors.columns, [&](size_t begin, size_t end) {
      for_batches_of(matrix, own, false, [&](Batch batch, Range rows) {
        STEEPEST_DISPATCH(gather_batch, batch, vectors.some_columns(begin, end),
                          result.some_rows(rows.begin, rows.end).some_columns(begin, end));
      });
    });
  });
}

bool wide_needs_shards(const PackedMatrix& matrix, size_t n_vectors) {
  const size_t n_parts = count_wide_parts(matrix, n_vectors), size = matrix.n_columns() * n_vectors;
  if (n_parts == 1 || (n_parts == 2 && size <= kSmallResult)) return false;
  return outgrows_tables(matrix, n_parts, size);
}

void multiply_wide_transposed(const PackedMatrix& matrix, MatrixView<const double> vectors,
                              bool squared, MatrixView<double> result) {
  const size_t n_parts = count_wide_parts(matrix, vectors.columns);
  const size_t size = result.rows * result.columns;
  if (n_parts == 1) {
    std::fill_n(result.data, size, 0.0);
    return scatter(matrix, {0, matrix.n_rows()}, vectors, squared, result);
  }
  std::vector<Array<double>> tables(n_parts);
  parallel_for(n_parts, [&](size_t part) {
    tables[part].assign(size, 0.0);
    scatter(matrix, matrix.row_part(part, n_parts), vectors, squared,
            {tables[part].data(), result.rows, result.columns});
  });
  linalg::add_tables(tables, result.data);
}

}  // namespace steepest::sparse
