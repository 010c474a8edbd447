// An order of the states, dealt into lanes that each take their share of every level.
#pragma once

#include "core/pool.hpp"
#include "kernels/graph/window.hpp"

namespace steepest::graph {

// The states of a lane lie together and keep their order, so no two lanes write a line of cache.
class Lanes {
 public:
  Lanes(span<const int32_t> order, const Window& window)
      : window_(window),
        n_blocks_(window.ends.size()),
        order_(order.size()),
        starts_(window.n_lanes * n_blocks_ + 1, 0) {
    const size_t grain = bellman::kGrain / window.block_size + 1;
    parallel_ranges(n_blocks_, grain, [&](Range blocks) {
      for_runs(blocks, [&](size_t lane, size_t block, Range run) {
        starts_[lane * n_blocks_ + block + 1] += run.end - run.begin;
      });
    });
    for (size_t i = 1; i < starts_.size(); ++i) starts_[i] += starts_[i - 1];
    parallel_ranges(n_blocks_, grain, [&](Range blocks) {
      std::vector<size_t> next(window.n_lanes);
      for (size_t lane = 0; lane < next.size(); ++lane) next[lane] = places(lane, blocks).begin;
      for_runs(blocks, [&](size_t lane, size_t, Range run) {
        std::copy(order.data() + run.begin, order.data() + run.end, order_.data() + next[lane]);
        next[lane] += run.end - run.begin;
      });
    });
  }

  span<const int32_t> order() const { return order_; }

  // Of a lane's share of some blocks.
  Range places(size_t lane, Range blocks) const {
    return {starts_[lane * n_blocks_ + blocks.begin], starts_[lane * n_blocks_ + blocks.end]};
  }
  Range places(size_t lane) const { return places(lane, {0, n_blocks_}); }

 private:
  // Calls visit(lane, block, run) for the runs of the given order that stay in a lane and a block.
  template <class Visit>
  void for_runs(Range blocks, const Visit& visit) const {
    const span<const int64_t> levels = window_.level_starts;
    const size_t n_lanes = window_.n_lanes, block_size = window_.block_size;
    const size_t last = std::min(blocks.end * block_size, order_.size());
    size_t begin = blocks.begin * block_size;
    for (auto next = std::ranges::upper_bound(levels, int64_t(begin)); begin < last;) {
      while (size_t(*next) <= begin) ++next;
      const size_t first = next[-1];
      const size_t width = std::max<size_t>(*next - first, n_lanes * window_.least_width);
      const size_t lane = (begin - first) * n_lanes / width, block = begin / block_size;
      const size_t lane_end = first + ((lane + 1) * width + n_lanes - 1) / n_lanes;
      const size_t end = std::min({lane_end, size_t(*next), (block + 1) * block_size});
      visit(lane, block, Range{std::exchange(begin, end), end});
    }
  }

  const Window window_;
  const size_t n_blocks_;
  Array<int32_t> order_;
  Array<uint32_t> starts_;  // of each lane's share of each block
};

}  // namespace steepest::graph
