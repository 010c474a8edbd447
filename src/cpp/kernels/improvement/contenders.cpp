#include "kernels/improvement/contenders.hpp"

#include <cmath>

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "kernels/bellman/sweep.hpp"
#include "kernels/improvement/ranges.hpp"

namespace steepest::improvement {
namespace {

using bellman::Model;

constexpr double kTie = 0x1p-50;
constexpr size_t kBlock = 512;   // pairs, whose action values are found before any is compared
constexpr size_t kAhead = 8;     // pairs
constexpr size_t kShortRow = 4;  // entries, so few that the hardware fetches the next row itself
constexpr size_t kLongRow = 32;  // entries
constexpr size_t kSkip = 16;     // gaps, which are looked at together

[[gnu::noinline]] double long_expectation(const Model& model, size_t row, const double* values) {
  double expected;
  STEEPEST_DISPATCH(bellman::expect_rows, model, values, Range{row, row + 1}, &expected);
  return expected;
}

inline double expectation(const Model& model, size_t row, const double* values) {
  const size_t end = model.first_entry[row + 1];
  double even = 0, odd = 0;
  size_t k = model.first_entry[row];
  if (end - k > kLongRow) return long_expectation(model, row, values);
  for (; k + 1 < end; k += 2) {
    even += model.probabilities[k] * values[model.successors[k]];
    odd += model.probabilities[k + 1] * values[model.successors[k + 1]];
  }
  if (k < end) even += model.probabilities[k] * values[model.successors[k]];
  return even + odd;
}

size_t length(const Model& model, int32_t row) {
  return row < 0 ? 0 : model.first_entry[row + 1] - model.first_entry[row];
}

inline void prefetch_row(const Model& model, size_t row) {
  const size_t first = model.first_entry[row];
  __builtin_prefetch(model.probabilities + first);
  __builtin_prefetch(model.probabilities + first + 8);
  __builtin_prefetch(model.successors + first);
}

bool any_within(const float* gaps, float margin) {
  int count = 0;
#pragma GCC unroll 1
  for (size_t i = 0; i < kSkip; ++i) count += gaps[i] <= margin;
  return count > 0;
}

}  // namespace

Contenders::Contenders(const Model& model, const int64_t* choices, const float* gaps)
    : model_(model),
      gaps_(gaps),
      parts_(count_parts(model.first_entry[model.n_rows] + model.n_pairs, 2 * bellman::kGrain)),
      chosen_(model.n_states),
      rows_(model.n_states),
      expected_(model.rows ? model.n_rows : 0) {
  parallel_for(parts_.size(), [&](size_t p) {
    Part part{};
    part.states = balanced_part(model.n_states, p, parts_.size(),
                                [&](size_t s) { return model.first_pair[s] + s; });
    for (size_t s = part.states.begin; s < part.states.end; ++s) {
      const size_t count = model.first_pair[s + 1] - model.first_pair[s];
      part.has_terminal |= count == 0;
      chosen_[s] = rows_[s] = -1;
      if (count > 0) choose(part, s, model.first_pair[s] + std::min<size_t>(choices[s], count - 1));
    }
    parts_[p] = std::move(part);
  });
}

void Contenders::choose(Part& part, size_t state, int32_t pair) {
  const int32_t row = model_.row(pair);
  part.n_policy_entries += length(model_, row) - length(model_, rows_[state]);
  chosen_[state] = pair;
  rows_[state] = row;
}

void Contenders::list(Part& part, float margin) {
  const int64_t* first_pair = model_.first_pair;
  part.pairs.resize(first_pair[part.states.end] - first_pair[part.states.begin]);
  part.contests.resize(part.states.end - part.states.begin);
  int32_t* next = part.pairs.data();
  Contest* contest = part.contests.data();
  for (size_t s = part.states.begin; s < part.states.end; ++s) {
    int32_t* const start = next;
    const size_t last = first_pair[s + 1], chosen = chosen_[s];
    for (size_t begin = first_pair[s]; begin < last; begin += kSkip) {
      const size_t end = std::min(begin + kSkip, last);
      const bool may_skip = gaps_ && end - begin == kSkip && chosen - begin >= kSkip;
      if (may_skip && !any_within(gaps_ + begin, margin)) continue;
      for (size_t pair = begin; pair < end; ++pair) {
        *next = pair;
        next += !gaps_ || (gaps_[pair] <= margin) | (pair == chosen);
      }
    }
    *contest = {int32_t(s), int32_t(next - start)};
    const bool is_contested = next - start > 1;
    contest += is_contested;
    next = is_contested ? next : start;
  }
  part.pairs.resize(next - part.pairs.data());
  part.gaps.resize(part.pairs.size());
  part.contests.resize(contest - part.contests.data());
}

void Contenders::thin(Part& part, float margin) {
  size_t seen = 0, n_pairs = 0, n_contests = 0;
  for (const Contest contest : part.contests) {
    const size_t start = n_pairs;
    for (const size_t end = seen + contest.n_pairs; seen < end; ++seen) {
      part.pairs[n_pairs] = part.pairs[seen];
      n_pairs += part.gaps[seen] <= margin;
    }
    part.contests[n_contests] = {contest.state, int32_t(n_pairs - start)};
    const bool is_contested = n_pairs - start > 1;
    n_contests += is_contested;
    n_pairs = is_contested ? n_pairs : start;
  }
  part.pairs.resize(n_pairs);
  part.contests.resize(n_contests);
}

// Returns the work. A pair of -1 is worth 0.
size_t Contenders::value_pairs(span<const int32_t> pairs, const double* values, double* q) const {
  const Model model = model_;
  const bool prefetches = size_t(model.first_entry[model.n_rows]) > kShortRow * model.n_rows;
  size_t work = 2 * pairs.size();
  for (size_t i = 0; i < pairs.size(); ++i) {
    const int32_t pair = pairs[i];
    if (pair < 0) {
      q[i] = 0;
    } else if (model.rows) {
      q[i] = model.rewards[pair] + model.discount * expected_[model.rows[pair]];
    } else {
      if (prefetches && i + kAhead < pairs.size())
        prefetch_row(model, std::max(pairs[i + kAhead], 0));
      q[i] = model.rewards[pair] + model.discount * expectation(model, pair, values);
      work += length(model, pair);
    }
  }
  return work;
}

size_t Contenders::follow(const Part& part, const double* values, double* best) const {
  const size_t first = part.states.begin;
  return value_pairs({chosen_.data() + first, part.states.end - first}, values, best + first);
}

Contenders::Improvement Contenders::compare(Part& part, const double* values, double* best) {
  Array<double> spare;
  const int32_t* pairs = part.pairs.data();
  float* gaps = part.gaps.data();
  Improvement found;
  size_t checked = 0;
  for (auto contest = part.contests.begin(), end = contest; end != part.contests.end();) {
    size_t size = 0;
    while (end != part.contests.end() && size < kBlock) size += end++->n_pairs;
    spare.resize(std::max(spare.size(), size));
    const double* q = spare.data();
    found.work += value_pairs({pairs, size}, values, spare.data());
    for (; contest != end; ++contest) {
      const auto [state, count] = *contest;
      double top = q[0];
      for (int32_t i = 1; i < count; ++i) top = std::max(top, q[i]);
      const double tied = top - kTie * std::abs(top);
      const int32_t chosen = chosen_[state];
      bool stays = false;
#pragma GCC unroll 1
      for (int32_t i = 0; i < count; ++i) {
        gaps[i] = tied - q[i];
        stays |= (pairs[i] == chosen) & (q[i] >= tied);
      }
      if (!stays) choose(part, state, pairs[std::max_element(q, q + count) - q]);
      found.n_switched += !stays;
      best[state] = top;
      pairs += count;
      gaps += count;
      q += count;
    }
    if (found.work - checked < bellman::kCheckPeriod) continue;
    checkpoint();
    checked = found.work;
  }
  return found;
}

Contenders::Improvement Contenders::improve(const double* values, double* best, float margin,
                                            bool renewed) {
  Improvement all;
  if (model_.rows) {
    all.work = model_.first_entry[model_.n_rows];
    const size_t n_parts = count_parts(all.work, bellman::kGrain);
    parallel_for(n_parts, [&](size_t p) {
      const Range own = balanced_part(model_.n_rows, p, n_parts,
                                      [&](size_t row) { return model_.first_entry[row] + row; });
      STEEPEST_DISPATCH(bellman::expect_rows, model_, values, own, expected_.data() + own.begin);
    });
  }
  parallel_for(parts_.size(), [&](size_t p) {
    Part& part = parts_[p];
    is_listed_ ? thin(part, margin) : list(part, margin);
    const size_t renewal = renewed ? follow(part, values, best) : 0;
    part.last = compare(part, values, best);
    part.last.work += renewal;
    part.last.changes = range_of_changes(part.states, values, best);
  });
  is_listed_ = true;
  for (const Part& part : parts_) {
    all.n_switched += part.last.n_switched;
    all.work += part.last.work;
    all.changes = hull(all.changes, part.last.changes);
  }
  return all;
}

size_t Contenders::n_policy_entries() const {
  size_t n_entries = 0;
  for (const Part& part : parts_) n_entries += part.n_policy_entries;
  return std::min<size_t>(n_entries, model_.first_entry[model_.n_rows]);
}

bool Contenders::has_terminal() const {
  return std::any_of(parts_.begin(), parts_.end(), [](const Part& p) { return p.has_terminal; });
}

}  // namespace steepest::improvement
