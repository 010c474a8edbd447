#include "kernels/graph/window.hpp"

#include "core/pool.hpp"
#include "core/subnormals.hpp"
#include "kernels/graph/block.hpp"
#include "kernels/graph/places.hpp"

namespace steepest::graph {
namespace {

using bellman::Model;

// The reference gives the reasons for these three.
constexpr size_t kKeptRounds = 3;
constexpr size_t kBlocksPerPart = 8;
constexpr double kHeadStart = 0.25;

constexpr size_t kMostRepeats = 4;  // of a shared row, on average, for blocks to copy them

// Counts as a block does when it chooses.
size_t work_of_sweep(const Model& model) {
  size_t work = model.n_pairs;
  for (size_t s = 0; s < model.n_states; ++s)
    work += model.first_pair[s] == model.first_pair[s + 1];
  if (!model.rows) return work + model.first_entry[model.n_rows];
  for (size_t pair = 0; pair < model.n_pairs; ++pair)
    work += model.entries(pair).end - model.entries(pair).begin;
  return work;
}

class Pass {
 public:
  Pass(const OrderedModel& source, double* values, const Window& window)
      : source_(source), values_(values), window_(window) {
    size_t widest = 0;
    for (size_t b = 0; b < window.ends.size(); ++b) widest = std::max(widest, window.ends[b] - b);
    ring_.resize(widest);
  }

  // Returns the work.
  size_t run(double budget) {
    const size_t n_blocks = window_.ends.size();
    const auto allowance = [&] {
      const double progress = double(front_ + window_.ends[front_]) / (2 * n_blocks);
      return budget * (kHeadStart + (1 - kHeadStart) * progress);
    };
    size_t work = 0;
    for (size_t n_rounds = 0; front_ < n_blocks; ++n_rounds) {
      const bool is_fresh = front_ >= end_;
      if (is_fresh) n_rounds = 0;
      chooses_ = n_rounds % (kKeptRounds + 1) == 0;
      first_new_ = std::max(front_, std::exchange(end_, window_.ends[front_]));
      n_parts_ = std::clamp<size_t>((end_ - front_) / kBlocksPerPart, 1, window_.n_parts);
      enter_new_blocks();
      for (size_t b = front_; b < end_; ++b) work += work_of_update(b);
      update_all();
      while (chooses_ && front_ < end_ && block(front_).is_settled()) ++front_;
      if (is_fresh && front_ == end_) {
        while (front_ < n_blocks && !window_.pending[front_]) ++front_;
      }
      while (front_ < end_ && work > allowance()) ++front_;
      checkpoint();
    }
    return work;
  }

 private:
  Block& block(size_t b) { return ring_[b % ring_.size()]; }

  size_t start_of(size_t b) const {
    return std::min(b * window_.block_size, source_.model.n_states);
  }

  void enter_new_blocks() {
    if (first_new_ == end_) return;
    const size_t n_parts = std::min(n_parts_, end_ - first_new_);
    parallel_for(n_parts, [&](size_t part) {
      const Range own = even_part(end_ - first_new_, part, n_parts);
      for (size_t b = first_new_ + own.begin; b < first_new_ + own.end; ++b) {
        block(b).enter(source_, {start_of(b), start_of(b + 1)}, start_of(front_));
        checkpoint();
      }
    });
  }

  size_t work_of_update(size_t b) {
    if (chooses_ || b >= first_new_) return block(b).work_to_choose();
    return block(b).is_settled() ? 0 : block(b).work_to_follow();
  }

  // Each part has two segments.
  size_t first_block(size_t segment) const {
    return front_ + (end_ - front_) * segment / (2 * n_parts_);
  }

  // Whether no segment reads from another in the window that is not its neighbour.
  bool segments_are_apart() {
    const size_t n_segments = 2 * n_parts_;
    for (size_t j = 0; j < n_segments; ++j) {
      const size_t lowest = j < 2 ? 0 : start_of(first_block(j - 1));
      const size_t highest = j + 2 >= n_segments ? SIZE_MAX : start_of(first_block(j + 2));
      for (size_t b = first_block(j); b < first_block(j + 1); ++b) {
        if (block(b).reads().begin < lowest || block(b).reads().end > highest) return false;
      }
    }
    return true;
  }

  // Segments that are apart give the same values at once as in turn.
  void update_all() {
    const bool is_parallel = n_parts_ > 1 && segments_are_apart();
    for (size_t half = 0; half < 2; ++half) {
      const auto task = [&](size_t part) { update_segment(2 * part + half); };
      if (is_parallel) {
        parallel_for(n_parts_, task);
      } else {
        for (size_t part = 0; part < n_parts_; ++part) task(part);
      }
    }
  }

  void update_segment(size_t segment) {
    const FlushSubnormals flushed;
    size_t work = 0;
    for (size_t b = first_block(segment), end = first_block(segment + 1); b < end; ++b) {
      Block& own = block(b);
      if (chooses_ || b >= first_new_) {
        own.choose(source_, values_, window_.threshold, window_.relative);
      } else if (!own.is_settled()) {
        own.follow(values_);
      }
      work += own.work_to_choose();
      if (work < bellman::kCheckPeriod) continue;
      const FlushSubnormals restored(false);
      checkpoint();
      work = 0;
    }
  }

  const OrderedModel source_;
  double* const values_;  // by place
  const Window window_;
  std::vector<Block> ring_;
  size_t front_ = 0;
  size_t first_new_ = 0;
  size_t end_ = 0;
  size_t n_parts_ = 1;
  bool chooses_ = true;
};

}  // namespace

double gauss_seidel(const Model& model, double* values, const int32_t* order,
                    const Window& window) {
  const size_t n = model.n_states;
  const Array<int32_t> place_of = places_in({order, n});
  Array<double> placed(n);
  parallel_ranges(n, bellman::kGrain, [&](Range states) {
    for (size_t s = states.begin; s < states.end; ++s) placed[place_of[s]] = values[s];
  });
  const size_t sweep = work_of_sweep(model);
  const size_t stored = n + model.n_pairs + model.first_entry[model.n_rows];
  const OrderedModel source{model, order, place_of.data(), sweep <= kMostRepeats * stored};
  const size_t work = Pass(source, placed.data(), window).run(window.max_sweeps * sweep);
  parallel_ranges(n, bellman::kGrain, [&](Range states) {
    for (size_t s = states.begin; s < states.end; ++s) values[s] = placed[place_of[s]];
  });
  return double(work) / sweep;
}

}  // namespace steepest::graph
