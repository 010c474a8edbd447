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

// Returns where each of some segments starts, and where the last ends.
template <class SizeOf>
Array<int64_t> offsets_of(size_t n_segments, const SizeOf& size_of) {
  Array<int64_t> offsets;
  offsets.reserve(n_segments + 2);  // so that one more costs no copy
  offsets.resize(n_segments + 1);
  offsets[0] = 0;
  const size_t n_parts = count_parts(n_segments, bellman::kGrain / 2);
  std::vector<int64_t> totals(n_parts);
  parallel_for(n_parts, [&](size_t part) {
    const Range own = even_part(n_segments, part, n_parts);
    int64_t total = 0;
    for (size_t i = own.begin; i < own.end; ++i) offsets[i + 1] = total += size_of(i);
    totals[part] = total;
  });
  std::partial_sum(totals.begin(), totals.end(), totals.begin());
  parallel_for(n_parts - 1, [&](size_t part) {
    const Range own = even_part(n_segments, part + 1, n_parts);
    const int64_t start = totals[part];
    for (size_t i = own.begin; i < own.end; ++i) offsets[i + 1] += start;
  });
  return offsets;
}

// Returns the old row of each new pair.
Array<int32_t> permute_pairs(const Model& model, span<const int32_t> order, Permuted& permuted) {
  permuted.first_pair = offsets_of(order.size(), [&](size_t i) {
    return model.first_pair[order[i] + 1] - model.first_pair[order[i]];
  });
  const auto& first_pair = permuted.first_pair;
  permuted.rewards.resize(first_pair.back());
  Array<int32_t> rows(first_pair.back());
  parallel_ranges(order.size(), kStatesPerCheck, [&](Range places) {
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
  Array<int64_t> sources(rows.size());
  permuted.first_entry = offsets_of(rows.size(), [&](size_t i) {
    sources[i] = model.first_entry[rows[i]];
    return model.first_entry[rows[i] + 1] - sources[i];
  });
  const auto& first_entry = permuted.first_entry;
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

Permuted renumber(const Model& model, span<const int32_t> order, const int32_t* place_of) {
  Permuted permuted;
  Array<int32_t> rows = permute_pairs(model, order, permuted);
  if (model.rows) {
    permuted.rows = std::move(rows);
    rows = renumber_rows(permuted.rows, model.n_rows);
  }
  copy_rows(model, rows, place_of, permuted);
  return permuted;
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
  const span<const int32_t> states{order, model.n_states};
  return renumber(model, states, places_in(states).data());
}

Permuted keep_states(const Model& model, const bool* inside) {
  const Array<int64_t> n_before = offsets_of(model.n_states, [&](size_t s) { return inside[s]; });
  Array<int32_t> states(n_before.back()), place_of(model.n_states);
  parallel_ranges(model.n_states, bellman::kGrain, [&](Range own) {
    for (size_t s = own.begin; s < own.end; ++s) {
      const bool is_kept = n_before[s + 1] > n_before[s];
      place_of[s] = is_kept ? n_before[s] : states.size();
      if (is_kept) states[n_before[s]] = s;
    }
  });
  Permuted kept = renumber(model, states, place_of.data());
  kept.first_pair.resize(states.size() + 2, int64_t(kept.rewards.size()));
  return kept;
}

}  // namespace steepest::graph
