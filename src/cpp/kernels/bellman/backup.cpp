#include "kernels/bellman/backup.hpp"

#include <cmath>

#include "core/isa.hpp"
#include "core/pool.hpp"

namespace steepest::bellman {
namespace {

// The action values of so many states, or of about so many pairs, stay in cache until the best are
// chosen.
constexpr size_t kChunk = 256, kChunkPairs = 2048;

size_t work_before(const Model& model, size_t state) {
  const size_t pair = model.first_pair[state];
  const bool reads_rows = !model.rows && model.discount != 0;
  return reads_rows ? model.first_entry[pair] + 2 * (pair + state) : pair / 2 + 2 * state;
}

size_t parts_of(const Model& model) {
  return count_parts(work_before(model, model.n_states), kGrain);
}

Range share_of(const Model& model, size_t part, size_t n_parts) {
  return balanced_part(model.n_states, part, n_parts,
                       [&](size_t s) { return work_before(model, s); });
}

// Runs task(states, pairs) on short runs of the states.
template <class Task>
void in_chunks(const Model& model, Range states, const Task& task) {
  size_t checked = work_before(model, states.begin);
  for (size_t begin = states.begin, end; begin < states.end; begin = end) {
    end = std::min(begin + kChunk, states.end);
    const int64_t *first = model.first_pair, full = first[begin] + kChunkPairs;
    if (first[end] > full) end = std::lower_bound(first + begin, first + end, full) - first;
    task(Range{begin, end}, Range{size_t(model.first_pair[begin]), size_t(model.first_pair[end])});
    if (work_before(model, end) - checked < kCheckPeriod) continue;
    checkpoint();
    checked = work_before(model, end);
  }
}

// Returns what the sweeps read: the values, or if rows are shared, each row's expectation of them.
const double* prepare(const Model& model, const double* values, Array<double>& expected) {
  if (!model.rows || model.discount == 0) return values;
  expected.resize(model.n_rows);
  const auto work = [&](size_t row) { return model.first_entry[row] + 2 * row; };
  const size_t n_parts = count_parts(work(model.n_rows), kGrain);
  parallel_for(n_parts, [&](size_t part) {
    const Range own = balanced_part(model.n_rows, part, n_parts, work);
    size_t checked = work(own.begin);
    for (size_t begin = own.begin; begin < own.end; begin += kChunk) {
      const Range rows{begin, std::min(begin + kChunk, own.end)};
      STEEPEST_DISPATCH(expect_rows, model, values, rows, expected.data() + begin);
      if (work(rows.end) - checked < kCheckPeriod) continue;
      checkpoint();
      checked = work(rows.end);
    }
  });
  return expected.data();
}

Extremes sweep(const Model& model, const Tiling* tiling, Range share, const double* values,
               const double* read, const Outputs& outputs) {
  Extremes extremes;
  Array<double> spare;
  const auto room = [&](size_t size) {
    spare.resize(std::max(spare.size(), size));
    return spare.data();
  };
  const auto sweep_rows = [&](Range states, Range pairs) {
    STEEPEST_DISPATCH(sweep_states, model, values, read, states, room(pairs.end - pairs.begin),
                      outputs, extremes);
  };
  if (!tiling || outputs.gaps || model.rows) {
    in_chunks(model, share, sweep_rows);
    return extremes;
  }
  for (const Piece& piece : tiling->pieces) {
    if (piece.states().begin < share.begin || piece.states().begin >= share.end) continue;
    if (const Tile tile = piece.tile(); piece.is_tile()) {
      STEEPEST_DISPATCH(sweep_tile, model, values, tile, room(tile.n_choices * tile.stride),
                        outputs, extremes);
    } else {
      in_chunks(model, piece.states(), sweep_rows);
    }
    checkpoint();
  }
  return extremes;
}

// Rewards that tie are equal.
double difference(double one, double other) {
  return std::abs(one - other) <= kTie * std::abs(other) ? 0 : one - other;
}

}  // namespace

void action_values(const Model& model, const double* values, double* q) {
  Array<double> expected;
  const double* read = prepare(model, values, expected);
  const size_t n_parts = parts_of(model);
  parallel_for(n_parts, [&](size_t part) {
    in_chunks(model, share_of(model, part, n_parts), [&](Range, Range pairs) {
      STEEPEST_DISPATCH(value_pairs, model, read, pairs, q + pairs.begin);
    });
  });
}

void shaped_rewards(const Model& model, const double* rates, const bool* inside, double weight,
                    double* rewards) {
  const size_t n_parts = parts_of(model);
  parallel_for(n_parts, [&](size_t part) {
    const Range states = share_of(model, part, n_parts);
    size_t work = 0;
    for (size_t s = states.begin; s < states.end; ++s) {
      for (int64_t pair = model.first_pair[s]; pair < model.first_pair[s + 1]; ++pair) {
        rewards[pair] = model.rewards[pair];
        if (!inside[s]) continue;
        const auto [first, last] = model.entries(pair);
        double rise = 0;
        for (size_t k = first; k < last; ++k)
          rise += model.probabilities[k] * difference(rates[model.successors[k]], rates[s]);
        rewards[pair] = difference(rewards[pair], rates[s]) + weight * rise;
        work += last - first + 1;
        if (work < kCheckPeriod) continue;
        checkpoint();
        work = 0;
      }
    }
  });
}

Extremes backup(const Model& model, const Tiling* tiling, const double* values,
                const Outputs& outputs) {
  Array<double> expected;
  const double* read = prepare(model, values, expected);
  std::vector<Extremes> parts(parts_of(model));
  parallel_for(parts.size(), [&](size_t part) {
    parts[part] = sweep(model, tiling, share_of(model, part, parts.size()), values, read, outputs);
  });
  Extremes all;
  for (const Extremes& part : parts) {
    all.least_change = std::min(all.least_change, part.least_change);
    all.most_change = std::max(all.most_change, part.most_change);
    all.magnitude = std::max(all.magnitude, part.magnitude);
  }
  return all;
}

}  // namespace steepest::bellman
