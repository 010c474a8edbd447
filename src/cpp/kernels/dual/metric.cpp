#include "kernels/dual/metric.hpp"

#include <cmath>

#include "core/pool.hpp"

namespace steepest::dual {
namespace {

// The reference explains these.
constexpr double kColumnLoad = 0.8;
constexpr double kMeanLoad = 0.6;
constexpr double kLogisticBend = 1.0 / 8;
constexpr size_t kRefinements = 4;

constexpr size_t kGrain = 1 << 14;
constexpr size_t kSlotGrain = 1 << 9;
constexpr size_t kCopiesPerThread = 4;  // short tasks even out the first touches of new pages
constexpr size_t kCheckRows = 1 << 10;

// Sums over as many rows as a batch has. Each row counts by its response.
struct Moments {
  Array<double> sums, squares;  // of each hot slot
  double responses = 0, curvatures = 0;
  size_t n_rows = 0;
};

template <class Stored>
void add_row(const sparse::Layout& layout, const Problem& problem, size_t row, Moments& moments) {
  const double bend = problem.costs[row] * (problem.loss == Loss::logistic ? kLogisticBend : 1);
  const double response = bend / (1 + bend * problem.curvatures[row]);
  moments.responses += response;
  moments.curvatures += response * problem.curvatures[row];
  ++moments.n_rows;
  // A cold slot goes to a spare place, since a branch would be guessed wrong.
  const size_t spare = moments.sums.size() - 1;
  sparse::each_in_row<Stored>(layout, row, [&](size_t slot, double value) {
    moments.sums[std::min(slot, spare)] += response * value;
    moments.squares[std::min(slot, spare)] += response * value * value;
  });
}

Moments sample_moments(const sparse::PackedMatrix& matrix, const Problem& problem,
                       const Schedule& schedule, size_t n_hot) {
  const std::vector<int64_t> rows = weighted_rows(problem, matrix.n_rows());
  const size_t n_sampled = std::min(schedule.batch_rows, rows.size());
  const sparse::Layout layout = matrix.layout();
  std::vector<Moments> parts(schedule.n_parts);
  parallel_for(parts.size(), [&](size_t part) {
    Moments own;
    own.sums.assign(n_hot + 1, 0);
    own.squares.assign(n_hot + 1, 0);
    const Range sampled = even_part(n_sampled, part, parts.size());
    sparse::with_stored_type(layout.kind, [&]<class Stored>(Stored*) {
      for (size_t k = sampled.begin; k < sampled.end; ++k) {
        add_row<Stored>(layout, problem, rows[k * rows.size() / n_sampled], own);
      }
    });
    parts[part] = std::move(own);
  });
  Moments& all = parts[0];
  parallel_ranges(n_hot, kSlotGrain, [&](Range slots) {
    for (const Moments& part : span(parts).subspan(1)) {
      for (size_t s = slots.begin; s < slots.end; ++s) all.sums[s] += part.sums[s];
      for (size_t s = slots.begin; s < slots.end; ++s) all.squares[s] += part.squares[s];
    }
  });
  for (const Moments& part : span(parts).subspan(1)) {
    all.responses += part.responses;
    all.curvatures += part.curvatures;
    all.n_rows += part.n_rows;
  }
  return std::move(all);
}

}  // namespace

Metric::Metric(const sparse::PackedMatrix& matrix, const Problem& problem, const Schedule& schedule)
    : scales(std::min({schedule.n_hot, matrix.n_slots(), sparse::kHotSlots - 1})),
      axis(n_hot()),
      means(n_hot()),
      intercept_scale(problem.intercept_step) {
  const Moments moments = sample_moments(matrix, problem, schedule, n_hot());
  double growth = 1;
  for (size_t turn = 0; turn < kRefinements; ++turn) {
    double lost = 0;
    for (size_t s = 0; s < n_hot(); ++s)
      scales[s] = 1 / (1 + growth / kColumnLoad * moments.squares[s]);
    for (size_t s = 0; s < n_hot(); ++s) lost += (1 - scales[s]) * moments.squares[s];
    growth = 1 / (1 - std::min(lost, moments.curvatures) / (moments.n_rows + 1));
  }
  double mean_square = intercept_scale;
  for (size_t s = 0; s < n_hot(); ++s) {
    means[s] = moments.sums[s] / moments.responses;
    mean_square += scales[s] * means[s] * means[s];
  }
  const double mean_load = growth * moments.responses * mean_square;
  const double factor =
      mean_load > kMeanLoad ? std::sqrt((1 - kMeanLoad / mean_load) / mean_square) : 0;
  for (size_t s = 0; s < n_hot(); ++s) axis[s] = factor * scales[s] * means[s];
  intercept_axis = factor * intercept_scale;
}

template <class T>
SplitRows<T>::SplitRows(const sparse::PackedMatrix& matrix, const Problem& problem,
                        const Metric& given)
    : metric(given),
      heads(matrix.n_rows()),
      curvatures(matrix.n_rows()),
      projections(matrix.n_rows()) {
  const size_t n_parts = count_parts(matrix.n_entries(), kGrain) * kCopiesPerThread;
  std::vector<Room> starts(n_parts);
  parallel_for(n_parts, [&](size_t part) {
    starts[part] = count_entries(matrix, problem.costs, matrix.row_part(part, n_parts));
  });
  Room total;
  for (Room& start : starts) {
    const Room own = std::exchange(start, total);
    total = {total.hot + own.hot, total.cold + own.cold};
  }
  hot.resize(total.hot);
  cold.resize(total.cold);
  const sparse::Layout source = matrix.layout();
  parallel_for(n_parts, [&](size_t part) {
    sparse::with_stored_type(source.kind, [&]<class Stored>(Stored*) {
      copy_rows<Stored>(source, matrix.row_part(part, n_parts), starts[part]);
    });
  });
}

template <class T>
auto SplitRows<T>::count_entries(const sparse::PackedMatrix& matrix, const double* costs,
                                 Range rows) -> Room {
  const sparse::Segments<uint16_t> source = matrix.layout().hot;
  const auto n_hot_slots = static_cast<uint16_t>(metric.n_hot());
  Room room;
  for (size_t row = rows.begin; row < rows.end; ++row) {
    RowHead& head = heads[row] = {};
    if (!(costs[row] > 0)) continue;
    uint32_t count = 0;
    for (auto k = source.starts[row]; k < source.starts[row + 1]; ++k) {
      count += source.slots[k] < n_hot_slots;
    }
    head.hot.n_entries = count;
    head.cold.n_entries = matrix.entries_before(row + 1) - matrix.entries_before(row) - count;
    room = {room.hot + head.hot.n_blocks(), room.cold + head.cold.n_blocks()};
  }
  return room;
}

template <class T>
template <class Stored>
void SplitRows<T>::copy_rows(const sparse::Layout& source, Range rows, Room start) {
  const size_t n_hot_slots = metric.n_hot();
  Array<Entry> spare;
  for (size_t row = rows.begin; row < rows.end; ++row) {
    RowHead& head = heads[row];
    head.hot.first_block = std::exchange(start.hot, start.hot + head.hot.n_blocks());
    head.cold.first_block = std::exchange(start.cold, start.cold + head.cold.n_blocks());
    const size_t n_padded = head.hot.n_blocks() * kBlockEntries;
    const size_t end = n_padded + head.cold.n_entries;
    if (spare.size() < end + kBlockEntries) spare.resize(end + kBlockEntries);
    Entry* const entries = spare.data();
    std::fill_n(entries + head.hot.n_entries, kBlockEntries, Entry{});
    std::fill_n(entries + end, kBlockEntries, Entry{});
    if (end > 0) {
      // Arithmetic picks the place, since a branch would be guessed wrong.
      size_t next_hot = 0, next_cold = n_padded;
      sparse::each_in_row<Stored>(source, row, [&](size_t slot, double value) {
        const size_t is_hot = slot < n_hot_slots;
        entries[next_cold + (-is_hot & (next_hot - next_cold))] = {uint32_t(slot), T(value)};
        next_hot += is_hot;
        next_cold += 1 - is_hot;
      });
    }
    keep_row(row, entries);
    if (row % kCheckRows == 0) checkpoint();
  }
}

// Stores and measures a row. `entries` has the hot ones and then the cold, each in whole blocks.
template <class T>
void SplitRows<T>::keep_row(size_t row, const Entry* entries) {
  const auto fill = [&](auto& blocks, Extent extent, const auto& measure) {
    for (auto& block : span(blocks).subspan(extent.first_block, extent.n_blocks())) {
      for (size_t k = 0; k < kBlockEntries; ++k, ++entries) {
        block.slots[k] = entries->slot;
        block.values[k] = entries->value;
        measure(k % 2, entries->slot, entries->value);
      }
    }
  };
  // Two sums of each kind halve the wait for an addition.
  double squares[2] = {metric.intercept_scale}, along[2] = {metric.intercept_axis};
  fill(hot, heads[row].hot, [&](size_t lane, size_t slot, double value) {
    squares[lane] += metric.scales[slot] * value * value;
    along[lane] += metric.axis[slot] * value;
  });
  fill(cold, heads[row].cold,
       [&](size_t lane, size_t, double value) { squares[lane] += value * value; });
  projections[row] = along[0] + along[1];
  curvatures[row] = std::max(squares[0] + squares[1] - projections[row] * projections[row], 0.0);
}

template class SplitRows<float>;
template class SplitRows<double>;

}  // namespace steepest::dual
