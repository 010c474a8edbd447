#include "kernels/sparse/narrow.hpp"

#include <bit>

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "linalg/tables.hpp"

namespace steepest::sparse {
namespace {

constexpr size_t kGrain = 1 << 15;        // entries worth a thread
constexpr size_t kTableGrain = 1 << 14;   // numbers of a table worth one
constexpr size_t kCheckPeriod = 1 << 22;  // entries between checkpoints
// With several vectors, the cost of an entry depends much on its row. So the parts take runs of so
// many entries in turn, and have even shares even if the rows are sorted by length.
constexpr size_t kRunEntries = 1 << 14;
// A thread with so many entries for each column copies a vector sooner than it fetches another
// core's copy.
constexpr size_t kEntriesForOwnCopy = 8;

// So many threads may always have a table each. They gain too little from a copy in shards.
constexpr size_t kFewTables = 4;

// A table holds `width` doubles for each slot. One slot more stands for the empty columns.
Array<double> new_table(const PackedMatrix& matrix, size_t width) {
  return Array<double>((matrix.n_slots() + 1) * width);
}

// The threads' tables, uninitialised. They share large blocks, whose pages are kept for the next
// product. Many small blocks would each go back to the system, and be faulted in again.
struct Targets {
  Targets(const PackedMatrix& matrix, size_t width, size_t count) {
    constexpr size_t kBlock = 1 << 21, kLine = 8;  // numbers
    const size_t size = (matrix.n_slots() + 1) * width, stride = (size + kLine - 1) / kLine * kLine;
    const size_t per_block = std::max<size_t>(kBlock / stride, 1);
    for (size_t t = 0; t < count; ++t) {
      if (t % per_block == 0) blocks.emplace_back(std::min(per_block, count - t) * stride);
      tables.push_back(span(blocks.back()).subspan(t % per_block * stride, size));
    }
  }

  std::vector<Array<double>> blocks;
  std::vector<span<double>> tables;
};

// Calls call.template operator()<count>(), so that the loops over a term's values unroll.
template <size_t Count = kMostNarrow, class Call>
void with_vectors(size_t count, const Call& call) {
  if constexpr (Count > 1) {
    if (count < Count) return with_vectors<Count - 1>(count, call);
  }
  call.template operator()<Count>();
}

Array<double> own_source(const PackedMatrix& matrix, const double* vector) {
  Array<double> table = new_table(matrix, 1);
  const auto slots = matrix.slot_of_column();
#pragma GCC unroll 4
  for (size_t j = 0; j < slots.size(); ++j) table[slots[j]] = vector[j];
  return table;
}

Array<double> shared_source(const PackedMatrix& matrix, const double* vectors, size_t n_vectors) {
  const auto columns = matrix.column_of_slot();
  Array<double> table = new_table(matrix, std::bit_ceil(n_vectors));
  with_vectors(n_vectors, [&]<size_t Used>() {
    static constexpr size_t kWidth = std::bit_ceil(Used);
    parallel_ranges(columns.size(), kTableGrain / kWidth, [&](Range slots) {
      for (size_t s = slots.begin; s < slots.end; ++s) {
        const double* from = vectors + columns[s] * Used;
        for (size_t c = 0; c < kWidth; ++c) table[s * kWidth + c] = c < Used ? from[c] : 0;
      }
    });
  });
  return table;
}

// Adds up the threads' tables, in the order of the columns.
void add_targets(const PackedMatrix& matrix, std::vector<span<double>> tables, size_t n_vectors,
                 double* result) {
  // Many tables are summed in their own order first, so that only one is read at random.
  if (tables.size() > kFewTables) {
    linalg::add_tables(tables, tables[0].data());
    tables.resize(1);
  }
  const auto slots = matrix.slot_of_column();
  with_vectors(n_vectors, [&]<size_t Used>() {
    static constexpr size_t kWidth = std::bit_ceil(Used);
    parallel_ranges(slots.size(), kTableGrain / kWidth, [&](Range columns) {
      for (size_t j = columns.begin; j < columns.end; ++j) {
        double sums[Used] = {};
        for (const span<double> table : tables) {
          for (size_t c = 0; c < Used; ++c) sums[c] += table[slots[j] * kWidth + c];
        }
        for (size_t c = 0; c < Used; ++c) result[j * Used + c] = sums[c];
      }
    });
  });
}

void sweep_part(const PackedMatrix& matrix, const Sweep& sweep, size_t part, size_t n_parts) {
  const bool squares = sweep.kind == Sweep::gather_squares || sweep.kind == Sweep::scatter_squares;
  const bool in_turn = sweep.width > 1 && n_parts > 1;
  const size_t step_entries = in_turn ? kRunEntries : kCheckPeriod;
  const size_t n_steps = matrix.n_entries() / (n_parts * step_entries) + 1;
  for (size_t step = 0; step < n_steps; ++step) {
    const size_t run = in_turn ? step * n_parts + part : part * n_steps + step;
    const Range rows = matrix.row_part(run, n_parts * n_steps);
    if (sweep.width == 1 && !squares) {
      STEEPEST_DISPATCH(sweep_vector, matrix.layout(), sweep, rows);
    } else {
      STEEPEST_DISPATCH(sweep_rows, matrix.layout(), sweep, rows);
    }
    checkpoint();
  }
}

}  // namespace

bool narrow_needs_shards(const PackedMatrix& matrix, size_t n_vectors) {
  const size_t n_parts = count_parts(matrix.n_entries(), kGrain);
  return n_parts > kFewTables &&
         outgrows_tables(matrix, n_parts, matrix.n_slots() * std::bit_ceil(n_vectors));
}

void run_narrow(const PackedMatrix& matrix, const Operands& operands) {
  const size_t n_vectors = operands.n_vectors, width = std::bit_ceil(n_vectors);
  if (n_vectors == 0) return;
  // A thread that scatters has its own table, so it needs more entries than there are slots.
  const size_t grain = std::max(kGrain, operands.column_output ? matrix.n_slots() : 0);
  const size_t n_parts = count_parts(matrix.n_entries(), grain);
  const bool one_scatter = operands.kind == Sweep::scatter && n_vectors == 1;
  const SlicedTranspose* slices = one_scatter ? matrix.sliced_transpose(n_parts) : nullptr;
  const bool own_copies = operands.column_input && n_vectors == 1 &&
                          matrix.n_entries() / n_parts >= kEntriesForOwnCopy * matrix.n_columns();
  Array<double> shared;
  if (operands.column_input && !own_copies) {
    shared = shared_source(matrix, operands.column_input, n_vectors);
  }
  double offsets[kMostNarrow] = {};
  if (operands.offsets) std::copy_n(operands.offsets, n_vectors, offsets);

  const Targets targets(matrix, width, operands.column_output ? n_parts : 0);
  Array<double> totals(n_parts * kMostNarrow, 0.0);
  parallel_for(n_parts, [&](size_t part) {
    const span<double> target = operands.column_output ? targets.tables[part] : span<double>();
    std::ranges::fill(target, 0.0);
    if (slices) return slices->add_part(part, operands.row_input, target.data());
    const auto own = own_copies ? own_source(matrix, operands.column_input) : Array<double>();
    const Sweep sweep{.kind = operands.kind,
                      .width = width,
                      .used = n_vectors,
                      .source = own_copies ? own.data() : shared.data(),
                      .target = target.data(),
                      .row_input = operands.row_input,
                      .row_output = operands.row_output,
                      .offsets = offsets,
                      .totals = &totals[part * kMostNarrow]};
    sweep_part(matrix, sweep, part, n_parts);
  });
  if (operands.column_output)
    add_targets(matrix, targets.tables, n_vectors, operands.column_output);
  for (size_t c = 0; operands.totals && c < n_vectors; ++c) {
    operands.totals[c] = 0;
    for (size_t part = 0; part < n_parts; ++part)
      operands.totals[c] += totals[part * kMostNarrow + c];
  }
}

}  // namespace steepest::sparse
