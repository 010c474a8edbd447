// A preconditioner for columns that nearly repeat each other, as the n-grams of one word do.
//
// Each column is regressed on the few longer ones that are most like it, and what is left of it is
// scaled to length one. That is a factored sparse approximate inverse (Kolotilina and Yeremin,
// 1993). With no neighbours it is the inverse of the diagonal.
#pragma once

#include <array>

#include "kernels/coordinate/rows.hpp"

namespace steepest::coordinate {

class Neighbors {
 public:
  // `curvatures` is the diagonal with the penalty's part, and is zero outside the working set.
  Neighbors(const Hessian& hessian, const WorkingRows& rows, span<const double> curvatures);

  // Corrects `steps`, which holds the pulls over the curvatures. Only free members act together.
  void correct(span<const char> is_free, span<double> steps);

 private:
  static constexpr size_t kMost = 5;  // in a group

  // A column, and then its neighbours. All is in units in which the diagonal is one.
  struct Group {
    size_t size = 0;
    std::array<size_t, kMost> members;
    std::array<std::array<double, kMost>, kMost> cosines;
    unsigned free_bits = 0;            // of the members for which `factor` was found
    std::array<double, kMost> factor;  // a row of L, where L'L is about the inverse
  };

  Group choose(size_t m, const WorkingRows& rows, span<float> overlaps) const;
  void measure(Group& group, Image& image) const;
  static void regress(Group& group);
  void correct(Group& group, span<const char> is_free, span<const double> plain,
               span<double> steps) const;

  const Hessian& hessian_;
  std::vector<double> roots_;               // of the curvatures
  std::vector<uint32_t> sizes_;             // of the columns
  std::vector<std::vector<Group>> groups_;  // that each thread found
};

}  // namespace steepest::coordinate
