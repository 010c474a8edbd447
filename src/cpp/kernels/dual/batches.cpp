#include "kernels/dual/batches.hpp"

#include <cmath>

#include "core/isa.hpp"
#include "core/random.hpp"

namespace steepest::dual {
namespace {

// The reference explains these.
constexpr uint64_t kDrawsPerPart = uint64_t{1} << 48;
constexpr size_t kRowWork = 16;
constexpr double kRelease = 2;
constexpr double kMostRelease = 0.5;
constexpr double kMostOverlap = 1.7;
constexpr double kSafeOverlap = 1.35;
constexpr double kMostShrink = 4;
constexpr double kRegrowth = 1.05;
constexpr double kLeastBatchShare = 1.0 / 16;
constexpr double kMostLag = 100;
constexpr double kLagFall = 0.7;
constexpr size_t kLaggingSweeps = 3;

constexpr size_t kLineSlots = 16;  // that have one owner, so that no two write to a cache line
constexpr size_t kRowsAhead = 4;
constexpr uintptr_t kPostBytesAhead = 128;

// Multiples of the golden ratio spread any run of lines evenly, whose use falls with their number.
size_t owner_of(uint32_t slot, size_t n_parts) {
  const uint32_t turn = slot / uint32_t{kLineSlots} * 0x9E3779B9u;
  return turn * uint64_t{n_parts} >> 32;
}

Range hot_slots_of(size_t owner, size_t n_parts, size_t n_hot) {
  const Range lines = even_part((n_hot + kLineSlots - 1) / kLineSlots, owner, n_parts);
  return {std::min(lines.begin * kLineSlots, n_hot), std::min(lines.end * kLineSlots, n_hot)};
}

// The least curvature of a dual's own term in the objective, times its cost.
double damping_of(Loss loss) { return loss == Loss::hinge ? 0 : loss == Loss::logistic ? 4 : 1; }

}  // namespace

template <class T, size_t Width>
Batches<T, Width>::Batches(Panel& panel, const SplitRows<T>& matrix, Array<T> sums)
    : panel_(panel),
      matrix_(matrix),
      metric_(matrix.metric),
      rows_(panel.rows()),
      weights_(std::move(sums)),
      withheld_(metric_.n_hot() * Width, 0),
      parts_(panel.schedule().n_parts),
      batch_rows_(panel.schedule().batch_rows) {
  rows_.curvatures = matrix.curvatures.data();
  rows_.intercept_step = 0;
  const span<const int64_t> weighted = panel.weighted();
  parallel_for(parts_.size(), [&](size_t number) {
    Part& part = parts_[number];
    for (size_t k = number * kRunRows; k < weighted.size(); k += parts_.size() * kRunRows) {
      const auto run = weighted.subspan(k, std::min(kRunRows, weighted.size() - k));
      part.weighted.insert(part.weighted.end(), run.begin(), run.end());
    }
    part.n_draws = number * kDrawsPerPart;
    part.hot_sums.resize(withheld_.size());
    part.posts.resize(parts_.size());
  });
  for (const Part& part : parts_) hot_sums_.push_back(part.hot_sums.data());
}

template <class T, size_t Width>
size_t Batches<T, Width>::n_active_rows() const {
  size_t count = 0;
  for (const Part& part : parts_) count += (part.wakes ? part.weighted : part.active).size();
  return count;
}

template <class T, size_t Width>
void Batches<T, Width>::wake_rows() {
  for (Part& part : parts_) part.wakes = true;
}

template <class T, size_t Width>
size_t Batches<T, Width>::work_of(size_t row) const {
  const RowHead& head = matrix_.heads[row];
  return head.hot.n_entries + head.cold.n_entries + kRowWork;
}

template <class T, size_t Width>
void Batches<T, Width>::begin_sweep(size_t number) {
  Part& part = parts_[number];
  if (std::exchange(part.wakes, false)) part.active = part.weighted;
  part.work = part.work_done = part.n_done = 0;
  for (const int64_t row : part.active) part.work += work_of(row);
  shuffle(part.active, panel_.schedule().key, part.n_draws);
  part.tally = {};
}

// Goes on until the part has done the share `progress` of its work in this sweep.
template <class T, size_t Width>
void Batches<T, Width>::step(Part& part, double progress, double slack) {
  const size_t first = part.n_done;
  while (part.work_done < progress * part.work) {
    part.work_done += work_of(part.active[part.n_done++]);
  }
  const auto rows = span(part.active).subspan(first, part.n_done - first);
  part.changes.resize(rows.size() * Width);
  std::ranges::fill(part.hot_sums, 0);
  const BatchShare<T> share{.rows = rows.data(),
                            .n_rows = rows.size(),
                            .slack = slack,
                            .weights = weights_.data(),
                            .intercepts = panel_.intercepts().data(),
                            .hot_sums = part.hot_sums.data(),
                            .changes = part.changes.data()};
  if (!rows.empty()) STEEPEST_DISPATCH(step_together, matrix_.view(), rows_, share, part.tally);
  post(part, rows);
  if (progress < 1) return;
  std::erase_if(part.active, [&](int64_t row) {
    // A needless write would take the cache line from the other parts.
    return rows_.is_idle[row] && std::exchange(rows_.is_idle[row], false);
  });
}

template <class T, size_t Width>
void Batches<T, Width>::post(Part& part, span<const int64_t> rows) {
  for (auto& posts : part.posts) posts.clear();
  const size_t n_parts = parts_.size();
  std::vector<Post>* posts = part.posts.data();
  Steps steps;
  for (size_t k = 0; k < rows.size(); ++k) {
    const size_t row = rows[k];
    if (k + kRowsAhead < rows.size())
      __builtin_prefetch(&matrix_.projections[rows[k + kRowsAhead]]);
    std::array<T, Width> changes;
    double square = 0;
    for (size_t c = 0; c < Width; ++c) {
      const double change = part.changes[k * Width + c];
      changes[c] = static_cast<T>(change);
      steps.total[c] += change;
      steps.projection[c] += change * matrix_.projections[row];
      square += c < rows_.n_scores ? change * change : 0;
    }
    if (changes == std::array<T, Width>{}) continue;
    steps.alone += square * rows_.curvatures[row];
    steps.damping += square / rows_.costs[row];
    const Extent cold = matrix_.heads[row].cold;
    const auto* blocks = matrix_.cold.data() + cold.first_block;
    for (size_t e = 0; e < cold.n_entries; ++e) {
      const auto& block = blocks[e / kBlockEntries];
      Post post{block.slots[e % kBlockEntries], changes};
      for (T& change : post.changes) change *= block.values[e % kBlockEntries];
      const Post& sent = posts[owner_of(post.slot, n_parts)].emplace_back(post);
      // There are too many short lists for the hardware to see them coming.
      sparse::fetch_element(reinterpret_cast<const char*>(&sent), kPostBytesAhead);
    }
  }
  part.steps = steps;
}

template <class T, size_t Width>
void Batches<T, Width>::move_cold(size_t owner) {
  Part& own = parts_[owner];
  size_t n_posts = 0;
  for (const Part& part : parts_) n_posts += part.posts[owner].size();
  own.old_weights.resize(n_posts * Width);
  T *old = own.old_weights.data(), *weights = weights_.data();
  for (const Part& part : parts_) {
    for (const Post& post : part.posts[owner]) {
      for (size_t c = 0; c < Width; ++c) *old++ = weights[post.slot * Width + c];
    }
  }
  old = own.old_weights.data();
  Lanes squares{};
  for (const Part& part : parts_) {
    for (const Post& post : part.posts[owner]) {
      for (size_t c = 0; c < Width; ++c) {
        T& weight = weights[post.slot * Width + c];
        const T change = post.changes[c], earlier = weight - *old++;
        squares[c] += double{change} * (2 * earlier + change);
        weight += change;
      }
    }
  }
  for (size_t c = 0; c < Width; ++c) own.moves.square[c] += squares[c];
}

// Moves the model by the round's steps, and returns their overlap.
template <class T, size_t Width>
double Batches<T, Width>::merge(double release) {
  Steps steps;
  for (const Part& part : parts_) {
    for (size_t c = 0; c < Width; ++c) steps.total[c] += part.steps.total[c];
    for (size_t c = 0; c < Width; ++c) steps.projection[c] += part.steps.projection[c];
    steps.alone += part.steps.alone;
    steps.damping += part.steps.damping * damping_of(rows_.loss);
  }
  HotMerge<T> hot{.width = Width,
                  .sums = hot_sums_.data(),
                  .n_parts = parts_.size(),
                  .scales = metric_.scales.data(),
                  .axis = metric_.axis.data(),
                  .release = release,
                  .pull = {},
                  .weights = weights_.data(),
                  .withheld = withheld_.data()};
  double square = 0;
  for (size_t c = 0; c < Width; ++c) {
    const double total = steps.total[c], projection = steps.projection[c];
    const double released = release * panel_.intercept_pull(c);
    hot.pull[c] = projection + release * moves_.projection[c] + metric_.intercept_axis * released;
    panel_.intercepts()[c] +=
        metric_.intercept_scale * (total + released) - metric_.intercept_axis * hot.pull[c];
    panel_.totals()[c] += total;
    if (c < rows_.n_scores)
      square += metric_.intercept_scale * total * total - projection * projection;
  }
  parallel_for(parts_.size(), [&](size_t owner) {
    const Range slots = hot_slots_of(owner, parts_.size(), metric_.n_hot());
    parts_[owner].moves = STEEPEST_DISPATCH(move_hot, hot, slots);
    move_cold(owner);
  });
  moves_ = {};
  for (const Part& part : parts_) {
    for (size_t c = 0; c < Width; ++c) moves_.projection[c] += part.moves.projection[c];
    for (size_t c = 0; c < Width; ++c) moves_.lag[c] += part.moves.lag[c];
    for (size_t c = 0; c < rows_.n_scores; ++c) square += part.moves.square[c];
  }
  return steps.alone > 0 ? (square + steps.damping) / (steps.alone + steps.damping) : 0;
}

template <class T, size_t Width>
Tally Batches<T, Width>::sweep(double slack) {
  const double n_rows = n_active_rows(), most_rows = panel_.schedule().batch_rows;
  const Moves last = moves_;
  for (double done = 0; done < 1;) {
    const double n_rounds = std::ceil((1 - done) * n_rows / batch_rows_);
    const double share = (1 - done) / n_rounds, progress = n_rounds > 1 ? done + share : 1;
    parallel_for(parts_.size(), [&](size_t number) {
      if (done == 0) begin_sweep(number);
      step(parts_[number], progress, slack);
    });
    const double overlap = merge(std::min(kRelease * share, kMostRelease));
    if (overlap > kMostOverlap) {
      batch_rows_ = std::max(share * n_rows / std::min(overlap / kSafeOverlap, kMostShrink), 1.0);
    } else {
      batch_rows_ = std::min(kRegrowth * batch_rows_, most_rows);
    }
    done = progress;
    checkpoint();
  }
  Tally tally;
  for (const Part& part : parts_) tally += part.tally;
  bool lags = false;
  for (size_t c = 0; c < Width; ++c) {
    const double lag = moves_.lag[c];
    lags |= lag > kMostLag * tally.estimate[c] && lag > kLagFall * last.lag[c];
    tally.estimate[c] += lag / 2;
  }
  n_lagging_sweeps_ = lags ? n_lagging_sweeps_ + 1 : 0;
  panel_.record_sizes(tally);
  return tally;
}

template <class T, size_t Width>
bool Batches<T, Width>::has_failed() const {
  return batch_rows_ < kLeastBatchShare * panel_.schedule().batch_rows ||
         n_lagging_sweeps_ >= kLaggingSweeps;
}

template <class T, size_t Width>
void Batches<T, Width>::hand_over() {
  if (metric_.intercept_scale == 0) return;
  for (size_t s = 0; s < metric_.n_hot(); ++s) {
    for (size_t c = 0; c < Width; ++c) {
      panel_.intercepts()[c] -= metric_.means[s] * withheld_[s * Width + c];
    }
  }
}

template class Batches<float, 1>;
template class Batches<double, 1>;
template class Batches<float, kPanel>;
template class Batches<double, kPanel>;

}  // namespace steepest::dual
