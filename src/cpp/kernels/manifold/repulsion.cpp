#include "kernels/manifold/repulsion.hpp"

#include <bit>
#include <cstring>

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "kernels/manifold/forces.hpp"
#include "kernels/manifold/order.hpp"

namespace steepest::manifold {
namespace {

// Three coordinates, and a lane that holds a mass or is zero.
using Point = float __attribute__((vector_size(16)));
constexpr Point kPlace = {1, 1, 1, 0}, kUnitMass = {0, 0, 0, 1};

Point larger(Point a, Point b) { return a > b ? a : b; }

struct Box {
  Point low, high;

  void include(const Box& other) {
    low = -larger(-low, -other.low);
    high = larger(high, other.high);
  }
  float squared_gap(const Box& other) const {
    const Point gap = larger(larger(low - other.high, other.low - high), Point{}), g = gap * gap;
    return g[0] + g[1] + g[2];
  }
};

Point point_at(OrderedPoints set, size_t place) {
  const float* at = set.points.row(set.order[place]);
  return Point{at[0], at[1], set.points.columns == 3 ? at[2] : 0, 0};
}

// A node comes before its two halves. The walk of the tree needs only the first of these arrays.
class Tree {
 public:
  Tree(OrderedPoints sources, float angle)
      : sources_(sources),
        angle_(angle),
        bodies_(sources.points.rows + kLeaf),
        nodes_(count_nodes(sources.points.rows)) {
    constexpr size_t kSourceGrain = 1 << 11;
    const size_t n_sources = sources.points.rows;
    std::fill(bodies_.begin() + n_sources, bodies_.end(), Point{});
    // The threads grow whole branches, and the few nodes above those then join them.
    const size_t n_parts = std::bit_ceil(count_parts(n_sources, kSourceGrain));
    std::vector<Branch> branches{{0, 0, n_sources}};  // as a heap, with the root first
    for (size_t b = 0; b + 1 < n_parts; ++b) {
      const auto [low, high] = halves_of(branches[b]);
      branches.insert(branches.end(), {low, high});
    }
    std::vector<Box> boxes(branches.size());
    parallel_for(n_parts, [&](size_t part) {
      boxes[n_parts - 1 + part] = grow(branches[n_parts - 1 + part]);
    });
    for (size_t b = n_parts - 1; b-- > 0;) {
      boxes[b] = join(branches[b], boxes[2 * b + 1], boxes[2 * b + 2]);
    }
  }

  size_t most_bodies() const { return bodies_.size(); }

  // Lists bodies that stand for all the sources, as seen from anywhere in the box.
  size_t list_bodies(const Box& box, Point* listed) const {
    size_t size = 0;
    for (size_t n = 0; n < nodes_.size();) {
      const Node& node = nodes_[n];
      if (box.squared_gap({node.centre * kPlace, node.centre * kPlace}) > node.far) {
        listed[size++] = node.centre;
        n = node.next;
      } else if (node.next == ++n) {
        std::memcpy(listed + size, &bodies_[node.first], kLeaf * sizeof(Point));
        size += node.count;
      }
    }
    return size;
  }

 private:
  struct Node {
    Point centre;  // and mass
    float far;     // the squared distance past which the centre stands for the node
    uint32_t next, first, count;
  };

  // A node, and the sources below it.
  struct Branch {
    size_t node, first, count;
  };

  static size_t count_nodes(size_t n_sources) { return 2 * ((n_sources + kLeaf - 1) / kLeaf) - 1; }

  static std::pair<Branch, Branch> halves_of(Branch whole) {
    const size_t half = first_half(whole.count, kLeaf);
    return {{whole.node + 1, whole.first, half},
            {whole.node + 1 + count_nodes(half), whole.first + half, whole.count - half}};
  }

  Box grow(Branch branch) {
    if (branch.count > kLeaf) {
      const auto [low, high] = halves_of(branch);
      const Box low_box = grow(low);
      return join(branch, low_box, grow(high));
    }
    const Point origin = point_at(sources_, branch.first) + kUnitMass;
    Box box{origin, origin};
    Point moment = {};
    for (size_t i = branch.first; i < branch.first + branch.count; ++i) {
      const Point body = point_at(sources_, i) + kUnitMass;
      bodies_[i] = body;
      box.include({body, body});
      moment += body - origin;
    }
    set_node(branch, box, origin, moment);
    return box;
  }

  // Makes a node whose halves are grown.
  Box join(Branch branch, Box box, const Box& other_box) {
    const auto [low, high] = halves_of(branch);
    const Point origin = nodes_[low.node].centre, other = nodes_[high.node].centre;
    box.include(other_box);
    set_node(branch, box, origin, (other - origin) * other[3]);
    return box;
  }

  void set_node(Branch branch, const Box& box, Point origin, Point moment) {
    const auto [n, first, count] = branch;
    Point centre = origin + moment / static_cast<float>(count);
    centre[3] = count;
    const Point sides = box.high - box.low;
    const float ratio = std::max({sides[0], sides[1], sides[2]}) / angle_;
    // The kernel is flat near zero, so a tiny node may stand for its points even up close. With an
    // angle of zero this is infinite or NaN, and no node does.
    nodes_[n] = {centre, ratio * ratio - 0.01f, uint32_t(n + count_nodes(count)), uint32_t(first),
                 uint32_t(count)};
  }

  const OrderedPoints sources_;
  const float angle_;
  Array<Point> bodies_;
  Array<Node> nodes_;
};

}  // namespace

void repulsion(OrderedPoints targets, OrderedPoints sources, float angle, float* forces,
               float* totals) {
  const Tree tree(sources, angle);
  const size_t n_targets = targets.points.rows, n_dimensions = targets.points.columns;
  const size_t n_leaves = (n_targets + kLeaf - 1) / kLeaf;
  // Leaves differ in their cost, so each thread takes several parts.
  constexpr size_t kLeafGrain = 8, kPartsPerThread = 8;
  const size_t n_parts =
      std::clamp<size_t>(n_leaves / kLeafGrain, 1, kPartsPerThread * thread_count());
  parallel_for(n_parts, [&](size_t part) {
    Array<Point> bodies(tree.most_bodies());
    const Range leaves = even_part(n_leaves, part, n_parts);
    for (size_t first = leaves.begin * kLeaf; first < leaves.end * kLeaf; first += kLeaf) {
      const size_t count = std::min(kLeaf, n_targets - first);
      Leaf leaf;
      Box box{point_at(targets, first), point_at(targets, first)};
      for (size_t i = 0; i < kLeaf; ++i) {
        const Point point = point_at(targets, first + std::min(i, count - 1));
        box.include({point, point});
        for (size_t c = 0; c < 3; ++c) leaf.at[c][i] = point[c];
      }
      const size_t n_bodies = tree.list_bodies(box, bodies.data());
      STEEPEST_DISPATCH(repel_leaf, reinterpret_cast<const Body*>(bodies.data()), n_bodies,
                        n_dimensions, leaf);
      for (size_t i = 0; i < count; ++i) {
        const size_t target = targets.order[first + i];
        totals[target] = leaf.totals[i];
        for (size_t c = 0; c < n_dimensions; ++c)
          forces[target * n_dimensions + c] = leaf.forces[c][i];
      }
      if (first % (16 * kLeaf) == 0) checkpoint();
    }
  });
}

}  // namespace steepest::manifold
