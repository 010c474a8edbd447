// A copy by rows of some members of a Hessian B'B.
//
// One pass over it gives both B v and B'B v. What it reads at random has an element for each
// member, not for each row, and so stays in the nearest cache.
#pragma once

#include "kernels/coordinate/hessian.hpp"
#include "kernels/coordinate/tile.hpp"

namespace steepest::coordinate {

class WorkingRows {
 public:
  // Whether the Hessian is of one score, with rows that are sparse but not nearly empty.
  static bool suit(const Hessian& hessian, span<const size_t> members);

  WorkingRows(const Hessian& hessian, span<const size_t> members);

  // Returns the image of a vector that is zero outside the members, and writes its product.
  Image multiply(span<const double> vector, span<double> product);

  // product -= the Hessian times these terms, of sparse members. It reads only their rows.
  void subtract_columns(span<const Term> terms, span<double> product) const;

  span<const WholeColumn> whole_columns() const { return whole_; }

  // A row's entries in the sparse columns, from the shortest column to the longest, and then
  // padding whose members are past the Hessian's.
  struct Row {
    span<const uint16_t> members;
    const float* values;
  };
  Row row(size_t i) const;

 private:
  struct Storage {
    Array<size_t> starts;
    Array<uint16_t> members;
    Array<float> values;
    Array<float> sums;  // its part of the latest product
  };

  Range rows_of(size_t tile) const;
  void fill(size_t tile, span<size_t> cursors);
  void add_up_tiles(double unit, double along, span<double> product) const;

  const Hessian& hessian_;
  std::vector<double> scales_, alongs_;  // those of the members, side by side
  std::vector<size_t> sparse_;
  std::vector<WholeColumn> whole_;
  size_t tile_rows_;
  std::vector<Storage> tiles_;
};

}  // namespace steepest::coordinate
