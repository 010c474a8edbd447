#include "kernels/improvement/policy_matrix.hpp"

#include <numeric>

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "core/subnormals.hpp"

namespace steepest::improvement {
namespace {

constexpr int32_t kUnset = -2;
constexpr size_t kMostPadding = 3;  // places for each entry
constexpr int64_t kLongRow = 8;     // entries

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
      rows_(padded(size), kUnset),
      slices_(padded(size) / kSlice),
      parts_(count_parts(n_entries + size, 2 * bellman::kGrain)) {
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
  size_t width = 0, n_entries = 0;
  for (size_t i = 0; i < kSlice; ++i) {
    rows[i] = entries(rows_[index * kSlice + i]);
    __builtin_prefetch(source_.successors + rows[i].begin);
    __builtin_prefetch(source_.probabilities + rows[i].begin);
    width = std::max(width, rows[i].end - rows[i].begin);
    n_entries += rows[i].end - rows[i].begin;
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
      successors[place] = 0;
    }
  }
}

void SlicedRows::assign(const int32_t* rows) {
  parallel_for(parts_.size(), [&](size_t p) {
    Part& part = parts_[p];
    for (size_t slice = part.slices.begin; slice < part.slices.end; ++slice) {
      int32_t differs = 0;
      for (size_t i = slice * kSlice; i < (slice + 1) * kSlice; ++i) {
        const int32_t row = rows[std::min(i, size_ - 1)];
        differs |= std::exchange(rows_[i], row) ^ row;
      }
      if (differs) pack(part, slice);
    }
  });
}

Interval SlicedRows::multiply(const float* vector, float* product, float* sums) const {
  parallel_for(parts_.size(), [&](size_t p) {
    const FlushSubnormals flushed;
    Part& part = parts_[p];
    const Slices own{slices_.data() + part.slices.begin, part.slices.end - part.slices.begin,
                     part.weights.data(), part.successors.data()};
    const size_t row = part.slices.begin * kSlice;
    part.range =
        STEEPEST_DISPATCH(multiply_slices, own, vector, product + row, sums ? sums + row : nullptr);
  });
  Interval range;
  for (const Part& part : parts_) range = hull(range, part.range);
  return range;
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

Interval PolicyMatrix::multiply(const float* vector, float* product, float* sums) {
  if (!distinct_) return by_state_->multiply(vector, product, sums);
  distinct_->multiply(vector, by_row_.data(), nullptr);
  return by_state_->multiply(by_row_.data(), product, sums);
}

}  // namespace steepest::improvement
