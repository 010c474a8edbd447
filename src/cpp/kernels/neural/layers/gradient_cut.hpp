// Shares out the gradient by a layer's weights.
//
// Each group of samples has its own copy of that gradient, which costs memory and time to add up.
// So where there are more threads than copies are worth, each takes a strip of a group's copy.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

namespace steepest::neural {

struct GradientCut {
  size_t n_groups, n_strips;

  // There may be up to twice `good_groups`, and more only if the strips run out.
  GradientCut(size_t n_threads, size_t good_groups, size_t most_strips) {
    n_strips = std::bit_floor(std::clamp<size_t>(n_threads / good_groups, 1, most_strips));
    n_groups = n_threads / n_strips;
  }

  size_t n_parts() const { return n_groups * n_strips; }
  size_t group(size_t part) const { return part / n_strips; }
  size_t strip(size_t part) const { return part % n_strips; }
  size_t part(size_t group, size_t strip) const { return group * n_strips + strip; }
};

}  // namespace steepest::neural
