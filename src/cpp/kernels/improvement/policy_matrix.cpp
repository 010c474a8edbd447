#include "kernels/improvement/policy_matrix.hpp"

#include <numeric>

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "core/subnormals.hpp"
#include "kernels/improvement/ranges.hpp"

namespace steepest::improvement {
namespace {

constexpr int32_t kUnset = -2;
constexpr size_t kMostPadding = 3;  // places for each entry
constexpr int64_t kLongRow = 8;     // entries

// Entries and rows that are worth a thread: to copy, and to multiply.
constexpr size_t kPackGrain = bellman::kGrain / 2, kProductGrain = 2 * bellman::kGrain;
constexpr size_t kLongestBatch = 12, kShortestBatch = 3;  // products
constexpr size_t kLongestRun = 64;  // slices, so that a change is felt only so far back
constexpr size_t kFewTasks = 3;     // whose gain would not repay finding the reach

bool shares_long_rows(const bellman::Model& model) {
  for (size_t row = 0; model.rows && row < model.n_rows; ++row) {
    if (model.first_entry[row + 1] - model.first_entry[row] > kLongRow) return true;
  }
  return false;
}

}  // namespace

SlicedRows::SlicedRows(const Source& source, size_t size, size_t n_entries)
    : source_(source),
      size_(size),
      work_(n_entries + size),
      n_tasks_(count_parts(work_, kProductGrain)),
      rows_(padded(size)),
      slices_(padded(size) / kSlice),
      parts_(count_parts(work_, kPackGrain)) {
  for (size_t p = 0; p < parts_.size(); ++p) {
    Part& part = parts_[p];
    part.slices = even_part(slices_.size(), p, parts_.size());
    // Memory that is not touched costs nothing, and growing would copy.
    part.weights.reserve((n_entries + n_entries / 4 + 2 * size) / parts_.size());
    part.successors.reserve(part.weights.capacity());
  }
}

Range SlicedRows::entries(int32_t row) const {
  if (row < 0) return {0, 0};
  return {size_t(source_.first_entry[row]), size_t(source_.first_entry[row + 1])};
}

Shape SlicedRows::shape_of(const Range* rows, size_t width, size_t n_entries) const {
  if (width * kSlice > kMostPadding * (n_entries + kSlice)) return Shape::ragged;
  if (width == 0 || width * kSlice != n_entries) return Shape::scattered;
  const int32_t* first = source_.successors + rows[0].begin;
  const int64_t step = source_.successors[rows[1].begin] - first[0];
  if (step != 0 && step != 1) return Shape::scattered;
  for (size_t i = 1; i < kSlice; ++i) {
    const int32_t* own = source_.successors + rows[i].begin;
    int32_t differs = 0;
    for (size_t k = 0; k < width; ++k) differs |= (own[k] - first[k]) ^ int32_t(i * step);
    if (differs) return Shape::scattered;
  }
  return step == 0 ? Shape::aligned : Shape::shifted;
}

void SlicedRows::pack(Part& part, size_t index) {
  Range rows[kSlice];
  size_t width = 0, n_entries = 0, any_entry = 0;
  for (size_t i = 0; i < kSlice; ++i) {
    rows[i] = entries(rows_[index * kSlice + i]);
    __builtin_prefetch(source_.successors + rows[i].begin);
    __builtin_prefetch(source_.probabilities + rows[i].begin);
    width = std::max(width, rows[i].end - rows[i].begin);
    n_entries += rows[i].end - rows[i].begin;
    if (rows[i].end > rows[i].begin) any_entry = rows[i].begin;
  }
  Slice& slice = slices_[index];
  slice.shape = shape_of(rows, width, n_entries);
  slice.width = width;
  const bool is_ragged = slice.shape == Shape::ragged;
  if (const size_t size = is_ragged ? kSlice + n_entries : kSlice * width; size > slice.room) {
    slice.first = part.weights.size();
    slice.room = std::max(size, slice.room + slice.room / 2);
    part.weights.resize(slice.first + slice.room);
    part.successors.resize(slice.first + slice.room);
  }
  float* weights = part.weights.data() + slice.first;
  int32_t* successors = part.successors.data() + slice.first;
  const bool keeps_successors = is_ragged || slice.shape == Shape::scattered;
  if (!keeps_successors) std::copy_n(source_.successors + rows[0].begin, width, successors);
  for (size_t i = 0, place = kSlice; i < kSlice; ++i) {
    if (is_ragged) {
      successors[i] = rows[i].end - rows[i].begin;
    } else {
      place = i;
    }
    for (size_t k = rows[i].begin; k < rows[i].end; ++k, place += is_ragged ? 1 : kSlice) {
      weights[place] = source_.scale * source_.probabilities[k];
      if (keeps_successors) successors[place] = source_.successors[k];
    }
    for (; !is_ragged && place < width * kSlice; place += kSlice) {
      weights[place] = 0;
      successors[place] = source_.successors[any_entry];  // which is within reach
    }
  }
}

// The later slices of the part must have their counts.
uint8_t SlicedRows::count_alike(const Part& part, size_t index) const {
  const Slice& own = slices_[index];
  if (own.shape != Shape::shifted) return 0;
  const float* weights = part.weights.data();
  for (size_t k = own.first; k < own.first + own.width * kSlice; k += kSlice) {
    if (std::count(weights + k, weights + k + kSlice, weights[k]) != kSlice) return 0;
  }
  if (index + 1 == part.slices.end) return 1;
  const Slice& next = slices_[index + 1];
  if (next.n_alike == 0 || next.width != own.width) return 1;
  for (size_t k = 0; k < own.width; ++k) {
    const int32_t step = part.successors[next.first + k] - part.successors[own.first + k];
    if (step != kSlice || weights[next.first + k * kSlice] != weights[own.first + k * kSlice])
      return 1;
  }
  return std::min<size_t>(next.n_alike + 1, kLongestRun);
}

void SlicedRows::widen_reach(Part& part, size_t slice) const {
  int32_t lowest = slice * kSlice, highest = lowest;
  for (size_t i = slice * kSlice; i < (slice + 1) * kSlice; ++i) {
    const auto [first, last] = entries(rows_[i]);
    for (size_t k = first; k < last; ++k) {
      lowest = std::min(lowest, source_.successors[k]);
      highest = std::max(highest, source_.successors[k]);
    }
  }
  part.reach = std::max({part.reach, slice - lowest / kSlice, highest / kSlice - slice});
}

// The most tasks that are each wide enough for a batch, and have work for a thread in its halves.
SlicedRows::Batch SlicedRows::plan_batch() const {
  size_t reach = 1;
  for (const Part& part : parts_) reach = std::max(reach, part.reach);
  for (size_t n_tasks = thread_count(); n_tasks > std::max(n_tasks_, kFewTasks); --n_tasks) {
    const size_t n_products = std::min(slices_.size() / n_tasks / (2 * reach) + 1, kLongestBatch);
    if (n_products >= kShortestBatch && n_products * work_ >= 2 * n_tasks * kProductGrain)
      return {n_products, n_tasks, reach};
  }
  return {};
}

void SlicedRows::assign(const int32_t* rows) {
  // A reach never shrinks, so once there is no batch there will be none.
  const bool may_batch = (!is_assigned_ || batch_.n_products > 1) && plan_batch().n_products > 1;
  parallel_for(parts_.size(), [&](size_t p) {
    Part& part = parts_[p];
    Range changed{part.slices.end, part.slices.begin};
    for (size_t slice = part.slices.begin; slice < part.slices.end; ++slice) {
      if (!is_assigned_) {
        slices_[slice] = {};
        std::fill_n(rows_.data() + slice * kSlice, kSlice, kUnset);
      }
      int32_t differs = 0;
      for (size_t i = slice * kSlice; i < (slice + 1) * kSlice; ++i) {
        const int32_t row = rows[std::min(i, size_ - 1)];
        differs |= std::exchange(rows_[i], row) ^ row;
      }
      if (!differs) continue;
      pack(part, slice);
      if (may_batch) widen_reach(part, slice);
      changed = {std::min(changed.begin, slice), slice + 1};
    }
    const size_t first = std::max(changed.begin, part.slices.begin + kLongestRun) - kLongestRun;
    for (size_t slice = changed.end; slice-- > first;)
      slices_[slice].n_alike = count_alike(part, slice);
  });
  is_assigned_ = true;
  batch_ = may_batch ? plan_batch() : Batch{};
}

Interval SlicedRows::multiply(Range slices, const float* vector, float* product,
                              float* sums) const {
  const FlushSubnormals flushed;
  Interval range;
  for (size_t p = slices.begin * parts_.size() / slices_.size(); slices.begin < slices.end; ++p) {
    const Part& part = parts_[p];
    const size_t end = std::min(slices.end, part.slices.end), row = slices.begin * kSlice;
    if (end <= slices.begin) continue;
    const Slices own{slices_.data() + slices.begin, end - slices.begin, part.weights.data(),
                     part.successors.data()};
    range = hull(range, STEEPEST_DISPATCH(multiply_slices, own, vector, product + row,
                                          sums ? sums + row : nullptr));
    slices.begin = end;
  }
  return range;
}

Interval SlicedRows::multiply(const float* vector, float* product, float* sums) const {
  if (n_tasks_ == 1) return multiply({0, slices_.size()}, vector, product, sums);
  std::vector<Interval> ranges(n_tasks_);
  parallel_for(n_tasks_, [&](size_t task) {
    ranges[task] = multiply(even_part(slices_.size(), task, n_tasks_), vector, product, sums);
  });
  return hull_of(ranges);
}

// First each task takes the rows that need nothing from the others, which are fewer by the reach
// with each product. Then the wedges between them are filled in. No row is computed twice.
Interval SlicedRows::multiply_in_turn(size_t n_products, float* even, float* odd,
                                      float* sums) const {
  const size_t n_slices = slices_.size(), n_tasks = batch_.n_tasks;
  std::vector<Interval> ranges(2 * n_tasks);
  const auto in_turn = [&](const auto& slices_at) {
    Interval range;
    for (size_t i = 0; i < n_products; ++i)
      range = multiply(slices_at(i * batch_.reach), i % 2 ? odd : even, i % 2 ? even : odd, sums);
    return range;
  };
  // The first task and the last lose a margin on one side only, so they start narrower.
  const size_t mean_margin = (n_products - 1) * batch_.reach / 2;
  const auto cut_before = [&](size_t task) {
    const size_t cut = even_part(n_slices + 2 * mean_margin, task, n_tasks).begin;
    return std::clamp(cut, mean_margin, n_slices + mean_margin) - mean_margin;
  };
  parallel_for(n_tasks, [&](size_t task) {
    const size_t begin = cut_before(task), end = cut_before(task + 1);
    ranges[task] = in_turn([begin, end, n_slices](size_t margin) {
      return Range{begin == 0 ? begin : begin + margin, end == n_slices ? end : end - margin};
    });
  });
  const size_t wedge_work = work_ / n_slices * batch_.reach * n_products * n_products;
  parallel_ranges(n_tasks - 1, kProductGrain / (wedge_work + 1) + 1, [&](Range wedges) {
    for (size_t wedge = wedges.begin; wedge < wedges.end; ++wedge) {
      const size_t cut = cut_before(wedge + 1);
      ranges[n_tasks + wedge] =
          in_turn([cut](size_t margin) { return Range{cut - margin, cut + margin}; });
    }
  });
  return hull_of(ranges);
}

PolicyMatrix::PolicyMatrix(const bellman::Model& model, size_t n_entries) : model_(model) {
  const SlicedRows::Source source{model.first_entry, model.successors, model.probabilities,
                                  model.discount};
  if (!shares_long_rows(model)) {
    by_state_.emplace(source, model.n_states, n_entries);
    return;
  }
  const size_t size = std::min(model.n_rows, model.n_states);
  identity_offsets_.resize(size + 1);
  identity_columns_.resize(size);
  std::iota(identity_offsets_.begin(), identity_offsets_.end(), 0);
  std::iota(identity_columns_.begin(), identity_columns_.end(), 0);
  ones_.resize(size, 1.0);
  by_row_.resize(padded(size));
  distinct_.emplace(source, size, n_entries);
  const SlicedRows::Source identity{identity_offsets_.data(), identity_columns_.data(),
                                    ones_.data(), 1.0};
  by_state_.emplace(identity, model.n_states, model.n_states);
}

void PolicyMatrix::assign(const int32_t* rows) {
  if (!distinct_) return by_state_->assign(rows);
  Array<int32_t> place_of(model_.n_rows, -1), used(ones_.size(), -1), places(model_.n_states, -1);
  int32_t n_used = 0;
  for (size_t s = 0; s < model_.n_states; ++s) {
    if (rows[s] < 0) continue;
    if (place_of[rows[s]] < 0) {
      place_of[rows[s]] = n_used;
      used[n_used++] = rows[s];
    }
    places[s] = place_of[rows[s]];
  }
  distinct_->assign(used.data());
  by_state_->assign(places.data());
}

Interval PolicyMatrix::sweep(size_t n_sweeps, Array<float>& term, Array<float>& spare,
                             float* sums) {
  Interval range;
  if (n_sweeps > 1) {
    range = by_state_->multiply_in_turn(n_sweeps, term.data(), spare.data(), sums);
  } else if (distinct_) {
    distinct_->multiply(term.data(), by_row_.data(), nullptr);
    range = by_state_->multiply(by_row_.data(), spare.data(), sums);
  } else {
    range = by_state_->multiply(term.data(), spare.data(), sums);
  }
  if (n_sweeps % 2 == 1) term.swap(spare);
  return range;
}

}  // namespace steepest::improvement
