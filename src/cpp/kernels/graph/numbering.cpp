#include "kernels/graph/numbering.hpp"

#include <numeric>

#include "core/pool.hpp"
#include "kernels/graph/places.hpp"

namespace steepest::graph {
namespace {

using bellman::Model;

constexpr size_t kAhead = 4;  // states
constexpr size_t kRowsAhead = 24;
constexpr size_t kStatesPerCheck = 1 << 10;

// Fetches, in three stages, what leads to the successors of the states that come next.
// A compiler may drop a call that does nothing else.
[[gnu::always_inline]] inline void prefetch(const Model& model, const int32_t* states) {
  __builtin_prefetch(model.first_pair + states[3 * kAhead]);
  if (model.rows) return;
  __builtin_prefetch(model.first_entry + model.first_pair[states[2 * kAhead]]);
  __builtin_prefetch(model.successors + model.first_entry[model.first_pair[states[kAhead]]]);
}

// Returns the old row of each new pair.
Array<int32_t> permute_pairs(const Model& model, const int32_t* order, Permuted& permuted) {
  auto& first_pair = permuted.first_pair;
  first_pair.resize(model.n_states + 1);
  first_pair[0] = 0;
  for (size_t i = 0; i < model.n_states; ++i)
    first_pair[i + 1] = first_pair[i] + model.first_pair[order[i] + 1] - model.first_pair[order[i]];
  permuted.rewards.resize(model.n_pairs);
  Array<int32_t> rows(model.n_pairs);
  parallel_ranges(model.n_states, kStatesPerCheck, [&](Range places) {
    for (size_t i = places.begin; i < places.end; ++i) {
      if (i % kStatesPerCheck == 0) checkpoint();
      size_t old = model.first_pair[order[i]];
      for (int64_t pair = first_pair[i]; pair < first_pair[i + 1]; ++pair, ++old) {
        permuted.rewards[pair] = model.rewards[old];
        rows[pair] = model.row(old);
      }
    }
  });
  return rows;
}

// Numbers shared rows by their first use, and returns the old number of each.
Array<int32_t> renumber_rows(Array<int32_t>& rows, size_t n_rows) {
  Array<int32_t> places(n_rows, -1), old_rows;
  old_rows.reserve(n_rows);
  for (int32_t& row : rows) {
    if (places[row] < 0) {
      places[row] = old_rows.size();
      old_rows.push_back(row);
    }
    row = places[row];
  }
  return old_rows;
}

void copy_rows(const Model& model, span<const int32_t> rows, const int32_t* place_of,
               Permuted& permuted) {
  auto& first_entry = permuted.first_entry;
  first_entry.resize(rows.size() + 1);
  first_entry[0] = 0;
  Array<int64_t> sources(rows.size());
  parallel_ranges(rows.size(), bellman::kGrain, [&](Range own) {
    for (size_t i = own.begin; i < own.end; ++i) {
      sources[i] = model.first_entry[rows[i]];
      first_entry[i + 1] = model.first_entry[rows[i] + 1] - sources[i];
    }
  });
  std::partial_sum(first_entry.begin(), first_entry.end(), first_entry.begin());
  permuted.successors.resize(first_entry.back());
  permuted.probabilities.resize(first_entry.back());
  parallel_ranges(rows.size(), kStatesPerCheck, [&](Range own) {
    for (size_t i = own.begin; i < own.end; ++i) {
      if (i % kStatesPerCheck == 0) checkpoint();
      const size_t later = sources[std::min(i + kRowsAhead, own.end - 1)];
      __builtin_prefetch(model.successors + later);
      __builtin_prefetch(model.probabilities + later);
      for (int64_t k = first_entry[i], old = sources[i]; k < first_entry[i + 1]; ++k, ++old) {
        permuted.successors[k] = place_of[model.successors[old]];
        permuted.probabilities[k] = model.probabilities[old];
      }
    }
  });
}

}  // namespace

Array<int32_t> search_forward(const Model& model, size_t widest) {
  // One more, since a state is written before it is known to be new.
  Array<int32_t> queue(model.n_states + 1);
  Array<uint8_t> is_found(model.n_states, false), is_read(model.rows ? model.n_rows : 0, false);
  size_t n_found = 0, root = 0;
  const auto add = [&](size_t s) {
    queue[n_found] = s;
    n_found += !std::exchange(is_found[s], true);
  };
  for (size_t next = 0; next < model.n_states; ++next) {
    if (next % kStatesPerCheck == 0) checkpoint();
    while (next == n_found) add(root++);
    if (n_found - next > widest) return {};
    if (next + 3 * kAhead < n_found) prefetch(model, &queue[next]);
    const int64_t* pairs = model.first_pair + queue[next];
    for (int64_t pair = pairs[0]; pair < pairs[1]; ++pair) {
      if (model.rows && std::exchange(is_read[model.rows[pair]], true)) continue;
      const auto [first, last] = model.entries(pair);
      for (size_t k = first; k < last; ++k) add(model.successors[k]);
    }
  }
  queue.pop_back();
  return queue;
}

Permuted permute_states(const Model& model, const int32_t* order) {
  const Array<int32_t> place_of = places_in({order, model.n_states});
  Permuted permuted;
  Array<int32_t> rows = permute_pairs(model, order, permuted);
  if (model.rows) {
    permuted.rows = std::move(rows);
    rows = renumber_rows(permuted.rows, model.n_rows);
  }
  copy_rows(model, rows, place_of.data(), permuted);
  return permuted;
}

}  // namespace steepest::graph
