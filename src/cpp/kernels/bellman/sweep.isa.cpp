#include "kernels/bellman/sweep.hpp"

#include "core/tiles.hpp"

namespace steepest::STEEPEST_ISA {
namespace {

using bellman::Extremes, bellman::Model, bellman::Outputs;
using Doubles = Vector<double>;
using Integers = Vector<int64_t>;
constexpr double kMaxGap = 1e38;  // fits a float

using bellman::kTie;
constexpr size_t kWidth = kLanes<double>;
// Entries. Scattered reads of the values keep the CPU's own prefetcher from running ahead.
constexpr size_t kAhead = 256;
constexpr size_t kLongRow = 15;    // entries
constexpr size_t kManyPairs = 16;  // of a state, from which they are compared as vectors

STEEPEST_INLINE double magnitude(double x) { return __builtin_fabs(x); }

STEEPEST_INLINE Doubles magnitude(Doubles x) {
  return reinterpret_cast<Doubles>(reinterpret_cast<Integers>(x) & INT64_MAX);
}

// On most CPUs a gather is no quicker than loads of single numbers.
STEEPEST_INLINE double dot(const double* chances, const int32_t* successors, size_t size,
                           const double* values) {
  double even = 0, odd = 0;
  __builtin_prefetch(chances + kAhead);
  __builtin_prefetch(successors + kAhead);
  for (; size >= 8; size -= 8, chances += 8, successors += 8) {
    __builtin_prefetch(chances + kAhead + 8);
    __builtin_prefetch(successors + kAhead + 8);
    STEEPEST_UNROLL
    for (size_t k = 0; k < 8; ++k) (k % 2 ? odd : even) += chances[k] * values[successors[k]];
  }
  STEEPEST_UNROLL
  for (size_t k = 0; k < 7; ++k) {
    if (k == size) break;
    even += chances[k] * values[successors[k]];
  }
  return even + odd;
}

// Reads the table at a vector's worth of indices: in one load if they are consecutive.
STEEPEST_INLINE Doubles look_up(const double* table, const int32_t* indices) {
  static constexpr int32_t kSteps[] = {0, 1, 2, 3, 4, 5, 6, 7};
  const auto places = load<int32_t, kWidth>(indices);
  const auto strays = (places - load<int32_t, kWidth>(kSteps)) != indices[0];
  if (!lane_bits(__builtin_convertvector(strays, Integers))) return load(table + indices[0]);
  Doubles found = {};
  STEEPEST_UNROLL
  for (size_t lane = 0; lane < kWidth; ++lane) found[lane] = table[indices[lane]];
  return found;
}

// Whether each of some numbers, which fill a vector at least, is one more than the last.
STEEPEST_INLINE bool are_consecutive(const int32_t* numbers, size_t size) {
  constexpr size_t kCount = kLanes<int32_t>;
  static constexpr int32_t kSteps[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  if (size_t(numbers[size - 1] - numbers[0]) != size - 1) return false;
  auto wanted = load(kSteps) + numbers[0];
  auto strays = load(numbers + size - kCount) ^ (wanted + int32_t(size - kCount));
  for (size_t k = 0; k + kCount < size; k += kCount, wanted += int32_t(kCount)) {
    __builtin_prefetch(numbers + k + 2 * kAhead);
    strays |= load(numbers + k) ^ wanted;
  }
  return !lane_bits(reinterpret_cast<Integers>(strays) != 0);
}

STEEPEST_INLINE double plain_dot(const double* chances, const double* values, size_t size) {
  constexpr size_t kSums = 4;
  Doubles sums[kSums] = {};
  size_t k = 0;
  for (; k + kSums * kWidth <= size; k += kSums * kWidth) {
    STEEPEST_UNROLL
    for (size_t i = 0; i < kSums; ++i)
      sums[i] += load(chances + k + i * kWidth) * load(values + k + i * kWidth);
  }
  Doubles all = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  for (; k + kWidth <= size; k += kWidth) all += load(chances + k) * load(values + k);
  double sum = 0;
  for (size_t lane = 0; lane < kWidth; ++lane) sum += all[lane];
#pragma GCC unroll 1
  for (; k < size; ++k) sum += chances[k] * values[k];
  return sum;
}

// For a long row whose successors are mostly consecutive, as those of a dense matrix are.
[[gnu::noinline]] double dense_dot(const double* chances, const int32_t* successors, size_t size,
                                   const double* values) {
  if (are_consecutive(successors, size)) return plain_dot(chances, values + successors[0], size);
  Doubles even = {}, odd = {};
  size_t k = 0;
  for (; k + 2 * kWidth <= size; k += 2 * kWidth) {
    even += load(chances + k) * look_up(values, successors + k);
    odd += load(chances + k + kWidth) * look_up(values, successors + k + kWidth);
  }
  even += odd;
  double sum = dot(chances + k, successors + k, size - k, values);
  for (size_t lane = 0; lane < kWidth; ++lane) sum += even[lane];
  return sum;
}

STEEPEST_INLINE double expectation(const Model& model, size_t first, size_t size,
                                   const double* values) {
  const int32_t* successors = model.successors + first;
  if (size > kLongRow && successors[kLongRow] - successors[0] == kLongRow) [[unlikely]]
    return dense_dot(model.probabilities + first, successors, size, values);
  return dot(model.probabilities + first, successors, size, values);
}

// Keeps the extremes of each lane. Lanes that overlap earlier ones do no harm.
class Watch {
 public:
  STEEPEST_INLINE void see(Doubles old, Doubles best) {
    least_ = smaller(least_, best - old);
    most_ = larger(most_, best - old);
    largest_ = larger(largest_, larger(magnitude(old), magnitude(best)));
  }

  STEEPEST_INLINE void add_to(Extremes& extremes) const {
    for (size_t lane = 0; lane < kWidth; ++lane) {
      extremes.least_change = smaller(extremes.least_change, least_[lane]);
      extremes.most_change = larger(extremes.most_change, most_[lane]);
      extremes.magnitude = larger(extremes.magnitude, largest_[lane]);
    }
  }

 private:
  Doubles least_ = Doubles{} + __builtin_inf(), most_ = -least_, largest_ = {};
};

// Calls step(i) for vectors that cover [0, size), which holds at least one. The last may overlap.
template <class Step>
STEEPEST_INLINE void cover(size_t size, const Step& step) {
  for (size_t i = 0; i < size; i += kWidth) step(smaller(i, size - kWidth));
}

// Writes the outputs of a state that has many pairs, given their action values.
[[gnu::noinline]] void choose_among_many(const double* q, const double* rewards, size_t count,
                                         double old, const Outputs& own) {
  Doubles even = load(q), odd = load(q + count - kWidth);
  size_t a = 0;
  for (; a + 2 * kWidth <= count; a += 2 * kWidth) {
    even = larger(even, load(q + a));
    odd = larger(odd, load(q + a + kWidth));
  }
  even = larger(larger(even, odd), load(q + smaller(a, count - kWidth)));
  double top = even[0];
  for (size_t lane = 1; lane < kWidth; ++lane) top = larger(top, even[lane]);
  *own.best = top;
  if (!own.choices) return;
  const double scale = magnitude(top) + magnitude(old);
  *own.choices = count - 1;
  for (size_t next = 0; next < count; next += kWidth) {
    const size_t i = smaller(next, count - kWidth);
    const uint64_t ties =
        lane_bits(top - load(q + i) <= kTie * (scale + magnitude(load(rewards + i))));
    if (!ties) continue;
    *own.choices = i + __builtin_ctzll(ties);
    break;
  }
  if (!own.gaps) return;
  cover(count, [&](size_t i) {
    using Floats = Vector<float, kWidth>;
    const Doubles gaps = smaller(top - load(q + i), Doubles{} + kMaxGap);
    store(own.gaps + i, __builtin_convertvector(gaps, Floats));
  });
}

STEEPEST_INLINE void add_run(const Model& model, const double* values, bellman::Run run,
                             double* sums) {
  const int64_t first = model.first_entry[run.pair], last = model.first_entry[run.pair + 1];
  cover(run.length, [&](size_t i) {
    Doubles sum = {};
    for (int64_t k = first; k < last; ++k)
      sum += model.probabilities[k] * load(values + model.successors[k] + i);
    store(sums + run.place + i, sum);
  });
}

STEEPEST_INLINE void add_bands(const bellman::Tile& tile, const double* values, double* sums) {
  const bellman::Entry* entry = tile.entries;
  for (size_t b = 0; b < tile.n_bands; ++b) {
    const double* near = values + tile.bands[b].first_state;
    const bellman::Entry* end = tile.entries + tile.bands[b].end;
    // The next band's values come in while this one's are used.
    size_t ahead = size_t{1} << bellman::kBandBits;
    for (const size_t last = 2 * ahead; end - entry >= 4; entry += 4) {
      __builtin_prefetch(entry + kAhead);
      __builtin_prefetch(near + ahead, 0, 2);
      ahead = smaller(ahead + 8, last);
      double terms[4];
      size_t places[4];
      STEEPEST_UNROLL
      for (size_t k = 0; k < 4; ++k) {
        terms[k] = entry[k].probability * near[entry[k].successor];
        places[k] = entry[k].place;
      }
      STEEPEST_UNROLL
      for (size_t k = 0; k < 4; ++k) sums[places[k]] += terms[k];
    }
    for (; entry < end; ++entry) sums[entry->place] += entry->probability * near[entry->successor];
  }
}

}  // namespace
}  // namespace steepest::STEEPEST_ISA

namespace steepest::bellman {

template <class Target>
void expect_rows(const Model& shared, const double* values, Range rows, double* expected) {
  using namespace STEEPEST_ISA;
  const Model model = shared;
  for (size_t row = rows.begin; row < rows.end; ++row) {
    const size_t first = model.first_entry[row], size = model.first_entry[row + 1] - first;
    *expected++ = expectation(model, first, size, values);
  }
}

template <class Target>
void value_pairs(const Model& shared, const double* read, Range pairs, double* q) {
  using namespace STEEPEST_ISA;
  const Model model = shared;
  if (model.discount == 0) {
    // Adding zero turns a negative zero into a positive one, as the full sum would.
    for (size_t pair = pairs.begin; pair < pairs.end; ++pair) *q++ = model.rewards[pair] + 0.0;
    return;
  }
  if (model.rows && pairs.end - pairs.begin >= kWidth) {
    cover(pairs.end - pairs.begin, [&](size_t i) {
      const size_t pair = pairs.begin + i;
      store(q + i, load(model.rewards + pair) + model.discount * look_up(read, model.rows + pair));
    });
    return;
  }
  if (model.rows) {
    for (size_t pair = pairs.begin; pair < pairs.end; ++pair)
      *q++ = model.rewards[pair] + model.discount * read[model.rows[pair]];
    return;
  }
  for (size_t pair = pairs.begin, first = model.first_entry[pair], last; pair < pairs.end;
       ++pair, first = last) {
    last = model.first_entry[pair + 1];
    *q++ = model.rewards[pair] + model.discount * expectation(model, first, last - first, read);
  }
}

template <class Target>
void sweep_states(const Model& shared, const double* values, const double* read, Range states,
                  double* spare, const Outputs& outputs, Extremes& extremes) {
  using namespace STEEPEST_ISA;
  const Model model = shared;
  const auto [best, choices, gaps] = outputs;
  const size_t start = model.first_pair[states.begin], size = states.end - states.begin;
  int64_t uneven = choices != nullptr;
  for (size_t i = 0; i <= size && !choices; ++i)
    uneven |= model.first_pair[states.begin + i] ^ (start + i);
  // Under a policy each state has one pair, and there is nothing to choose.
  value_pairs<Target>(model, read, {start, size_t(model.first_pair[states.end])},
                      uneven ? spare : best + states.begin);
  for (size_t s = states.begin; uneven && s < states.end; ++s) {
    const size_t first = model.first_pair[s], count = model.first_pair[s + 1] - first;
    const double* q = spare + (first - start);
    if (count >= kManyPairs) {
      const Outputs own{best + s, choices ? choices + s : nullptr, gaps ? gaps + first : nullptr};
      choose_among_many(q, model.rewards + first, count, values[s], own);
      continue;
    }
    double top = count > 0 ? q[0] : 0;
#pragma GCC unroll 1
    for (size_t a = 1; a < count; ++a) top = larger(top, q[a]);
    best[s] = top;
    if (!choices) continue;
    const double scale = magnitude(top) + magnitude(values[s]);
    int64_t choice = 0, searching = 1;
    for (size_t a = 0; a + 1 < count; ++a) {
      searching &= top - q[a] > kTie * (scale + magnitude(model.rewards[first + a]));
      choice += searching;
    }
    choices[s] = choice;
    for (size_t a = 0; gaps && a < count; ++a) gaps[first + a] = smaller(top - q[a], kMaxGap);
  }
  Watch watch;
  for (size_t s = states.begin; size < kWidth && s < states.end; ++s)
    watch.see(Doubles{} + values[s], Doubles{} + best[s]);
  if (size >= kWidth)
    cover(size, [&](size_t i) {
      watch.see(load(values + states.begin + i), load(outputs.best + states.begin + i));
    });
  watch.add_to(extremes);
}

template <class Target>
void sweep_tile(const Model& shared, const double* values, const Tile& given, double* sums,
                const Outputs& written, Extremes& extremes) {
  using namespace STEEPEST_ISA;
  const Model model = shared;
  const Tile tile = given;
  const Outputs outputs = written;
  __builtin_memset(sums, 0, tile.n_choices * tile.stride * sizeof(double));
  for (size_t r = 0; r < tile.n_runs; ++r) add_run(model, values, tile.runs[r], sums);
  add_bands(tile, values, sums);
  Watch watch;
  cover(tile.states.end - tile.states.begin, [&](size_t i) {
    const auto reward = [&](size_t a) { return load(tile.rewards + a * tile.stride + i); };
    const auto q = [&](size_t a) {
      return reward(a) + model.discount * load(sums + a * tile.stride + i);
    };
    const Doubles old = load(values + tile.states.begin + i);
    Doubles top = q(0);
    for (size_t a = 1; a < tile.n_choices; ++a) top = larger(top, q(a));
    store(outputs.best + tile.states.begin + i, top);
    watch.see(old, top);
    if (!outputs.choices) return;
    const Doubles scale = magnitude(top) + magnitude(old);
    Integers choice = {};
    // A place with no pair comes after those that have one, so it never has the last word.
    for (size_t a = tile.n_choices; a-- > 0;) {
      choice =
          top - q(a) <= kTie * (scale + magnitude(reward(a))) ? Integers{} + int64_t(a) : choice;
    }
    store(outputs.choices + tile.states.begin + i, choice);
  });
  watch.add_to(extremes);
}

using STEEPEST_ISA::Target;
template void value_pairs<Target>(const Model&, const double*, Range, double*);
template void expect_rows<Target>(const Model&, const double*, Range, double*);
template void sweep_states<Target>(const Model&, const double*, const double*, Range, double*,
                                   const Outputs&, Extremes&);
template void sweep_tile<Target>(const Model&, const double*, const Tile&, double*, const Outputs&,
                                 Extremes&);

}  // namespace steepest::bellman
