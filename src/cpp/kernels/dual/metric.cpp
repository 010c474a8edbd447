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
    const auto [begin, end] = even_part(n_sampled, part, parts.size());
    sparse::with_stored_type(layout.kind, [&]<class Stored>(Stored*) {
      for (size_t k = begin; k < end; ++k) {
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

// Copies the entries that `is_wanted` picks, until the row is full. Each entry is written, and kept
// only if it is wanted, which takes no branch.
template <class Stored, class Slot, class Storage, class Wanted>
int64_t copy_entries(const sparse::Segments<Slot> from, size_t row, Storage& to, int64_t place,
                     const Wanted& is_wanted) {
  const int64_t last = from.starts[row + 1], full = to.starts[row + 1];
  auto* slots = to.slots.data();
  auto* values = to.values.data();
  for (int64_t k = from.starts[row]; k < last && place < full; ++k) {
    const Slot slot = from.slots[k];
    slots[place] = slot;
    values[place] = sparse::value_at<Stored>(from.values, k);
    place += is_wanted(slot);
  }
  return place;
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
    : metric(given), curvatures(matrix.n_rows()), projections(matrix.n_rows()) {
  find_starts(matrix, problem.costs);
  const auto make_room = [](auto& storage) {
    storage.slots.resize(storage.starts.back());
    storage.values.resize(storage.starts.back());
  };
  make_room(hot);
  make_room(cold);
  const sparse::Layout source = matrix.layout();
  const size_t n_parts = count_parts(matrix.n_entries(), kGrain) * kCopiesPerThread;
  parallel_for(n_parts, [&](size_t part) {
    const auto [begin, end] = balanced_part(matrix.n_rows(), part, n_parts, [&](size_t row) {
      return hot.starts[row] + cold.starts[row] + row;
    });
    sparse::with_stored_type(source.kind, [&]<class Stored>(Stored*) {
      for (size_t row = begin; row < end; ++row) {
        copy_row<Stored>(source, row);
        measure_row(row);
        if (row % kCheckRows == 0) checkpoint();
      }
    });
  });
}

template <class T>
void SplitRows<T>::find_starts(const sparse::PackedMatrix& matrix, const double* costs) {
  const size_t n_rows = matrix.n_rows(), n_parts = count_parts(matrix.n_entries(), kGrain);
  const sparse::Segments<uint16_t> source = matrix.layout().hot;
  const auto n_hot = static_cast<uint16_t>(metric.n_hot());
  hot.starts.resize(n_rows + 1);
  cold.starts.resize(n_rows + 1);
  parallel_for(n_parts, [&](size_t part) {
    const auto [begin, end] = matrix.row_part(part, n_parts);
    for (size_t row = begin; row < end; ++row) {
      uint32_t count = 0;
      for (auto k = source.starts[row]; k < source.starts[row + 1]; ++k) {
        count += source.slots[k] < n_hot;
      }
      const size_t length = matrix.entries_before(row + 1) - matrix.entries_before(row);
      hot.starts[row + 1] = costs[row] > 0 ? count : 0;
      cold.starts[row + 1] = costs[row] > 0 ? length - count : 0;
    }
  });
  int64_t n_hot_entries = hot.starts[0] = 0, n_cold_entries = cold.starts[0] = 0;
  for (size_t row = 1; row <= n_rows; ++row) {
    hot.starts[row] = n_hot_entries += hot.starts[row];
    cold.starts[row] = n_cold_entries += cold.starts[row];
  }
}

template <class T>
template <class Stored>
void SplitRows<T>::copy_row(const sparse::Layout& source, size_t row) {
  const auto is_hot = [n_hot = metric.n_hot()](size_t slot) { return slot < n_hot; };
  const auto is_cold = [=](size_t slot) { return !is_hot(slot); };
  copy_entries<Stored>(source.hot, row, hot, hot.starts[row], is_hot);
  const int64_t place = copy_entries<Stored>(source.hot, row, cold, cold.starts[row], is_cold);
  if (source.cold.starts != nullptr) copy_entries<Stored>(source.cold, row, cold, place, is_cold);
}

template <class T>
void SplitRows<T>::measure_row(size_t row) {
  double square = metric.intercept_scale, projection = metric.intercept_axis;
  for (auto k = hot.starts[row]; k < hot.starts[row + 1]; ++k) {
    const double value = hot.values[k];
    square += metric.scales[hot.slots[k]] * value * value;
    projection += metric.axis[hot.slots[k]] * value;
  }
  for (auto k = cold.starts[row]; k < cold.starts[row + 1]; ++k) {
    square += double{cold.values[k]} * cold.values[k];
  }
  curvatures[row] = std::max(square - projection * projection, 0.0);
  projections[row] = projection;
}

template class SplitRows<float>;
template class SplitRows<double>;

}  // namespace steepest::dual
