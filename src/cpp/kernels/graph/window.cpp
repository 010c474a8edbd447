#include "kernels/graph/window.hpp"

#include <atomic>

#include "core/pool.hpp"
#include "core/subnormals.hpp"
#include "kernels/graph/block.hpp"
#include "kernels/graph/lanes.hpp"
#include "kernels/graph/places.hpp"

namespace steepest::graph {
namespace {

using bellman::Model;

// The reference gives the reasons for these two.
constexpr size_t kKeptRounds = 3;
constexpr double kHeadStart = 0.25;

constexpr size_t kMostRepeats = 4;   // of a shared row, on average, for blocks to copy them
constexpr size_t kEntryGrain = 512;  // states that a thread copies at a time
constexpr size_t kStepGrain = 4096;  // work of choosing, which is worth a thread

// Counts as a block does when it chooses.
size_t work_of_sweep(const Model& model) {
  std::atomic<size_t> total = model.n_pairs + (model.rows ? 0 : model.first_entry[model.n_rows]);
  parallel_ranges(model.n_states, bellman::kGrain, [&](Range states) {
    size_t work = 0;
    for (size_t s = states.begin; s < states.end; ++s)
      work += model.first_pair[s] == model.first_pair[s + 1];
    total += work;
  });
  parallel_ranges(model.rows ? model.n_pairs : 0, bellman::kGrain, [&](Range pairs) {
    size_t work = 0;
    for (size_t pair = pairs.begin; pair < pairs.end; ++pair)
      work += model.entries(pair).end - model.entries(pair).begin;
    total += work;
  });
  return total;
}

// The values by place. A lane reads its own as they change, and the others' as the step found them,
// from a copy that follows. Steps take turns on two such arrays, and each prepares the next one's.
class PlacedValues {
 public:
  PlacedValues(const double* values, span<const int32_t> place_of, bool has_lanes)
      : place_of_(place_of), size_(place_of.size()), all_(has_lanes ? 4 * size_ : size_) {
    now_ = all_.data();
    next_ = has_lanes ? now_ + 2 * size_ : now_;
    parallel_ranges(size_, bellman::kGrain, [&](Range states) {
      for (size_t s = states.begin; s < states.end; ++s) now_[place_of[s]] = values[s];
    });
    if (!has_lanes) return;
    parallel_ranges(size_, bellman::kGrain, [&](Range places) {
      std::copy(now_ + places.begin, now_ + places.end, now_ + size_ + places.begin);
      publish(places);
    });
  }

  double* data() { return now_; }

  // Places that a step changes must be published by that step and by the next.
  void publish(Range places) {
    if (next_ == now_) return;
    std::copy(now_ + places.begin, now_ + places.end, next_ + places.begin);
    std::copy(now_ + places.begin, now_ + places.end, next_ + size_ + places.begin);
  }

  void end_step() { std::swap(now_, next_); }

  void write_to(double* values) const {
    parallel_ranges(size_, bellman::kGrain, [&](Range states) {
      for (size_t s = states.begin; s < states.end; ++s) values[s] = now_[place_of_[s]];
    });
  }

 private:
  const span<const int32_t> place_of_;
  const size_t size_;
  Array<double> all_;
  double *now_, *next_;
};

class Pass {
 public:
  Pass(const OrderedModel& source, const Lanes& lanes, PlacedValues& values, const Window& window)
      : source_(source),
        lanes_(lanes),
        values_(values),
        window_(window),
        n_blocks_(window.ends.size()),
        n_ahead_((thread_count() - 1) * kEntryGrain / window.block_size),
        progress_(window.n_lanes) {
    for (size_t b = 0; b < n_blocks_; ++b) ring_size_ = std::max(ring_size_, window.ends[b] - b);
    ring_size_ = std::min(ring_size_ + n_ahead_, n_blocks_);
  }

  // Returns the work.
  size_t run(size_t sweep, span<const uint8_t> pending) {
    const auto allowance = [&] {
      const double progress = double(front_ + window_.ends[front_]) / (2 * n_blocks_);
      return window_.max_sweeps * sweep * (kHeadStart + (1 - kHeadStart) * progress);
    };
    size_t work = 0;
    while (front_ < n_blocks_) {
      const bool is_fresh = front_ >= end_;
      chooses_ = is_fresh || !chooses_;
      left_.end = std::min(front_, end_);
      first_new_ = std::max(front_, std::exchange(end_, window_.ends[front_]));
      if (end_ > n_entered_) enter_blocks();
      step(sweep / n_blocks_ * (end_ - front_));
      left_.begin = front_;
      size_t n_settled = end_;
      for (const Progress& lane : progress_) {
        work += lane.work;
        n_settled = std::min(n_settled, lane.n_settled);
      }
      if (chooses_) front_ = n_settled;
      if (is_fresh && front_ == end_) {
        while (front_ < n_blocks_ && !pending[front_]) ++front_;
      }
      while (front_ < end_ && work > allowance()) ++front_;
      checkpoint();
    }
    return work;
  }

 private:
  // What a lane has done in the latest step.
  struct alignas(64) Progress {
    size_t work = 0;
    size_t n_settled = 0;  // blocks before the first that is not
  };

  Block& block(size_t lane, size_t b) { return ring_[lane * ring_size_ + b % ring_size_]; }

  // Copies some blocks ahead of the window too, so that every thread has enough.
  void enter_blocks() {
    const size_t first = std::max(front_, n_entered_), n_lanes = window_.n_lanes;
    n_entered_ = std::min(end_ + n_ahead_, n_blocks_);
    ring_.resize(n_lanes * ring_size_);
    const size_t n_new = n_entered_ - first;
    const size_t n_runs = (count_parts(n_new * window_.block_size, kEntryGrain) - 1) / n_lanes + 1;
    parallel_for(n_runs * n_lanes, [&](size_t task) {
      const size_t lane = task % n_lanes;
      const Range run = even_part(n_new, task / n_lanes, n_runs);
      for (size_t b = first + run.begin; b < first + run.end; ++b) {
        block(lane, b).enter(source_, lanes_.places(lane, {b, b + 1}), lanes_.places(lane));
        checkpoint();
      }
    });
  }

  void step(size_t expected_work) {
    const auto task = [&](size_t lane) {
      update_lane(lane);
      values_.publish(lanes_.places(lane, left_));
      values_.publish(lanes_.places(lane, {front_, end_}));
    };
    if (expected_work >= 2 * kStepGrain) {
      parallel_for(window_.n_lanes, task);
    } else {
      for (size_t lane = 0; lane < window_.n_lanes; ++lane) task(lane);
    }
    values_.end_step();
  }

  void update_lane(size_t lane) {
    const FlushSubnormals flushed;
    size_t work = 0, checked = 0;
    for (size_t round = 0; round < (chooses_ ? 1 : kKeptRounds); ++round) {
      for (size_t b = front_; b < end_; ++b) {
        Block& own = block(lane, b);
        if (chooses_ || (round == 0 && b >= first_new_)) {
          own.choose(source_, values_.data(), window_.threshold, window_.relative);
          work += own.work_to_choose();
        } else if (!own.is_settled()) {
          own.follow(values_.data());
          work += own.work_to_follow();
        }
        if (work - checked < bellman::kCheckPeriod) continue;
        const FlushSubnormals restored(false);
        checkpoint();
        checked = work;
      }
    }
    size_t n_settled = front_;
    while (n_settled < end_ && block(lane, n_settled).is_settled()) ++n_settled;
    progress_[lane] = {work, n_settled};
  }

  const OrderedModel source_;
  const Lanes& lanes_;
  PlacedValues& values_;
  const Window window_;
  const size_t n_blocks_;
  const size_t n_ahead_;  // blocks
  std::vector<Progress> progress_;
  std::vector<Block> ring_;
  size_t ring_size_ = 0;  // of each lane
  Range left_{0, 0};      // the blocks that the window has left since the last step
  size_t front_ = 0;
  size_t first_new_ = 0;
  size_t end_ = 0;
  size_t n_entered_ = 0;
  bool chooses_ = true;
};

Array<uint8_t> pending_blocks(const double* values, span<const int32_t> order,
                              const Window& window) {
  Array<uint8_t> pending(window.ends.size(), true);
  if (!window.earlier) return pending;
  const auto has_changed = [&](int32_t s) {
    return std::abs(values[s] - window.earlier[s]) > window.threshold;
  };
  parallel_ranges(pending.size(), bellman::kGrain / window.block_size + 1, [&](Range blocks) {
    for (size_t b = blocks.begin; b < blocks.end; ++b) {
      const auto rest = order.subspan(b * window.block_size);
      pending[b] =
          std::ranges::any_of(rest.first(std::min(window.block_size, rest.size())), has_changed);
    }
  });
  return pending;
}

}  // namespace

double gauss_seidel(const Model& model, double* values, const int32_t* order,
                    const Window& window) {
  const size_t n = model.n_states;
  const Lanes lanes({order, n}, window);
  const Array<int32_t> place_of = places_in(lanes.order());
  const Array<uint8_t> pending = pending_blocks(values, {order, n}, window);
  PlacedValues placed(values, place_of, window.n_lanes > 1);
  const size_t sweep = work_of_sweep(model);
  const size_t stored = n + model.n_pairs + model.first_entry[model.n_rows];
  const OrderedModel source{model, lanes.order().data(), place_of.data(),
                            sweep <= kMostRepeats * stored};
  const size_t work = Pass(source, lanes, placed, window).run(sweep, pending);
  placed.write_to(values);
  return double(work) / sweep;
}

}  // namespace steepest::graph
