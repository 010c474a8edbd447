#include "kernels/manifold/order.hpp"

#include <bit>
#include <tuple>

#include "core/pool.hpp"

namespace steepest::manifold {
namespace {

constexpr size_t kPointGrain = 1 << 9;  // points worth a thread

// A key is a coordinate's rank among all floats, above its point's number. Even a NaN has a place.
constexpr uint64_t kNumber = UINT32_MAX;

uint64_t key_of(float coordinate, uint64_t number) {
  const uint32_t bits = std::bit_cast<uint32_t>(coordinate + 0.0f);
  return uint64_t{bits >> 31 ? ~bits : bits | 1u << 31} << 32 | number;
}

size_t widest_axis(MatrixView<const float> points, span<const uint64_t> keys) {
  size_t widest = 0;
  float most = 0;
  for (size_t axis = 0; axis < points.columns; ++axis) {
    const auto at = [&](uint64_t key) { return points.row(key & kNumber)[axis]; };
    float low = at(keys[0]), high = low;
    for (uint64_t key : keys) {
      low = std::min(low, at(key));
      high = std::max(high, at(key));
    }
    if (high - low > most) {
      most = high - low;
      widest = axis;
    }
  }
  return widest;
}

using Keys = span<uint64_t>;

// Parts the points along their widest axis.
std::pair<Keys, Keys> halve(MatrixView<const float> points, size_t leaf, Keys keys) {
  constexpr size_t kCheckedPoints = 1 << 12;
  if (keys.size() >= kCheckedPoints) checkpoint();
  const size_t axis = widest_axis(points, keys), half = first_half(keys.size(), leaf);
  for (uint64_t& key : keys) {
    key = key_of(points.row(key & kNumber)[axis], key & kNumber);
  }
  std::ranges::nth_element(keys, keys.begin() + half);
  return {keys.first(half), keys.subspan(half)};
}

void split(MatrixView<const float> points, size_t leaf, Keys keys) {
  if (keys.size() <= leaf) {
    for (uint64_t& key : keys) key &= kNumber;
    return std::sort(keys.begin(), keys.end());
  }
  const auto [low, high] = halve(points, leaf, keys);
  split(points, leaf, low);
  split(points, leaf, high);
}

}  // namespace

Array<int64_t> spatial_order(MatrixView<const float> points, size_t leaf) {
  Array<int64_t> order(points.rows);
  for (size_t i = 0; i < order.size(); ++i) order[i] = i;
  // The top of the tree is cut a level at a time, until each thread has a branch.
  std::vector<Keys> branches{{reinterpret_cast<uint64_t*>(order.data()), order.size()}};
  const auto has_halves = [&](Keys keys) { return keys.size() > leaf; };
  while (branches.size() < count_parts(order.size(), kPointGrain) &&
         std::ranges::all_of(branches, has_halves)) {
    std::vector<Keys> halves(2 * branches.size());
    parallel_for(branches.size(), [&](size_t b) {
      std::tie(halves[2 * b], halves[2 * b + 1]) = halve(points, leaf, branches[b]);
    });
    branches = std::move(halves);
  }
  parallel_for(branches.size(), [&](size_t b) { split(points, leaf, branches[b]); });
  return order;
}

}  // namespace steepest::manifold
