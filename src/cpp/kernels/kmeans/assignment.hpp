// Each point's nearest centre as the centres move. Bounds skip the distances that cannot matter.
//
// Wide, dense points keep a lower bound for each centre (Elkan, 2003), if those fit a budget or
// take no more room than the points. Other points keep one for all centres (Hamerly, 2010).
#pragma once

#include <cmath>
#include <limits>

#include "core/isa.hpp"
#include "kernels/kmeans/points.hpp"

namespace steepest::kmeans {

template <class T>
class Assignment {
 public:
  Assignment(Points<T>& points, MatrixView<const T> centres, Label* labels)
      : points_(points),
        centres_(centres),
        labels_(labels),
        slack_(points.error()),
        width_(count_bounds(points, centres.rows)),
        upper_(points.n_rows),
        lower_(points.n_rows * width_),
        shifts_(padded_size<T>(centres.rows), T{0}) {
    points.measure_from(centres);
    points.for_tables(centres.rows, [&](Range block, const T* table) {
      take_nearest(table, block.end - block.begin, [&](size_t r) { return block.begin + r; });
      if (bounds_each_centre()) take_bounds(table, block);
    });
  }

  bool bounds_each_centre() const { return width_ > 1; }

  // Gives each point its nearest centre, after the centres have moved by these squared distances.
  void follow(span<const double> squared_shifts) {
    for (size_t c = 0; c < centres_.rows; ++c) {
      shifts_[c] = static_cast<T>(std::sqrt(squared_shifts[c])) * (1 + slack_);
    }
    points_.measure_from(centres_);
    if (!bounds_each_centre()) return follow_by_one_bound();
    const CentreBounds<T> bounds{
        labels_, upper_.data(), {lower_.data(), points_.n_rows, width_}, shifts_.data(), slack_};
    points_.for_chunks(centres_.rows, [&](Range chunk, T*) {
      STEEPEST_DISPATCH(relabel, points_.wide(), chunk, centres_, bounds);
    });
  }

  // Puts a point in a cluster that need not be its nearest.
  void place(size_t i, Label label) {
    labels_[i] = label;
    upper_[i] = kInfinity;
    std::fill_n(&lower_[i * width_], std::min(width_, centres_.rows), T{0});
  }

 private:
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();
  static constexpr size_t kBudgetBytes = size_t{64} << 20;

  static size_t count_bounds(const Points<T>& points, size_t n_centres) {
    const size_t width = padded_size<T>(n_centres);
    const bool fits = points.n_rows * width <= std::max(points.n_entries, kBudgetBytes / sizeof(T));
    return points.wide().rows != 0 && fits ? width : 1;
  }

  template <class RowAt>
  void take_nearest(const T* table, size_t count, const RowAt& row_at) {
    NearestTwo<T> nearest;
    STEEPEST_DISPATCH(find_nearest_two, table, centres_.rows, count, nearest);
    for (size_t r = 0; r < count; ++r) {
      const size_t i = row_at(r);
      labels_[i] = nearest.labels[r];
      upper_[i] = std::sqrt(nearest.first[r]) * (1 + slack_);
      lower_[i * width_] = lower_bound(nearest.second[r]);
    }
  }

  // A square that has overflowed says only that the distance is large.
  T lower_bound(T squared) const {
    return std::sqrt(std::min(squared, std::numeric_limits<T>::max())) * (1 - slack_);
  }

  void take_bounds(const T* table, Range block) {
    for (size_t i = block.begin; i < block.end; ++i, ++table) {
      T* lower = &lower_[i * width_];
      for (size_t c = 0; c < centres_.rows; ++c) lower[c] = lower_bound(table[c * kBlock]);
      std::fill(lower + centres_.rows, lower + width_, kInfinity);
      lower[labels_[i]] = kInfinity;
    }
  }

  void follow_by_one_bound() {
    // For each centre, the longest shift of any other.
    const size_t longest = std::ranges::max_element(shifts_) - shifts_.begin();
    std::vector<T> others(shifts_.size(), shifts_[longest]);
    others[longest] = 0;
    for (size_t c = 0; c < centres_.rows; ++c) {
      if (c != longest) others[longest] = std::max(others[longest], shifts_[c]);
    }
    points_.for_chunks(centres_.rows, [&](Range chunk, T* table) {
      const T grow = 1 + slack_, shrink = 1 - slack_;
      size_t open[kChunk], n_open = 0;
      for (size_t i = chunk.begin; i < chunk.end; ++i) {
        const T upper = upper_[i] * grow + shifts_[labels_[i]];
        const T lower = lower_[i] * shrink - others[labels_[i]];
        upper_[i] = upper;
        lower_[i] = lower;
        open[n_open] = i;
        n_open += lower <= upper;
      }
      for (size_t first = 0; first < n_open; first += kBlock) {
        const size_t count = std::min(kBlock, n_open - first);
        points_.fill(open + first, count, table);
        take_nearest(table, count, [&](size_t r) { return open[first + r]; });
      }
    });
  }

  Points<T>& points_;
  const MatrixView<const T> centres_;
  Label* const labels_;
  const T slack_;
  const size_t width_;  // lower bounds for each point
  Array<T> upper_, lower_, shifts_;
};

}  // namespace steepest::kmeans
