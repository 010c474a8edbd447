// Cuts a dense layer's weights into a grid of tiles, one for each thread.
#pragma once

#include "kernels/neural/pass.hpp"

namespace steepest::neural {

// Some rows and columns of the weights.
struct WeightTile {
  Range inputs, outputs;
};

class WeightGrid {
 public:
  // Takes the grid of at most `most` tiles whose largest tile is the quickest.
  WeightGrid(size_t n_inputs, size_t n_outputs, size_t most, bool cuts_outputs = true)
      : n_inputs_(n_inputs), n_outputs_(n_outputs) {
    // A tile reads or writes the batch along each side. That costs as much as being this many
    // cache lines longer.
    constexpr size_t kSideCost = 1;
    const size_t input_lines = padded(n_inputs) / kPad, output_lines = padded(n_outputs) / kPad;
    size_t least = SIZE_MAX;
    for (size_t across = 1; across <= (cuts_outputs ? std::min(most, output_lines) : 1); ++across) {
      const size_t down = std::min(most / across, input_lines);
      const size_t height = (input_lines + down - 1) / down;
      const size_t width = (output_lines + across - 1) / across;
      const size_t cost = (height + kSideCost) * (width + kSideCost);
      if (cost >= least) continue;
      least = cost;
      down_ = down;
      across_ = across;
    }
  }

  size_t down() const { return down_; }
  size_t across() const { return across_; }
  size_t size() const { return down_ * across_; }

  // The tiles are numbered down each column of the grid.
  WeightTile operator[](size_t number) const {
    return {line_part(n_inputs_, number % down_, down_),
            line_part(n_outputs_, number / down_, across_)};
  }

 private:
  size_t n_inputs_, n_outputs_;
  size_t down_ = 1, across_ = 1;
};

}  // namespace steepest::neural
