// Each cluster's weighted sum, kept up to date from the points that join and leave it.
#pragma once

#include "kernels/kmeans/points.hpp"

namespace steepest::kmeans {

inline constexpr Label kNoLabel = -1;

template <class T>
class ClusterSums {
 public:
  ClusterSums(const Points<T>& points, const double* weights, size_t n_clusters)
      : points_(points),
        weights_(weights),
        totals_(n_clusters),
        counted_(points.n_rows, kNoLabel),
        anchors_(n_clusters * points.n_columns, 0.0),
        sums_(anchors_.size(), 0.0) {}

  // Follows the labels, and returns the number of points with weight that have changed cluster.
  size_t update(const Label* labels) {
    const size_t n_moved = find_moved(labels);
    const size_t work = n_moved * (points_.n_entries / points_.n_rows + 1);
    const size_t n_parts = std::min(count_parts(work, kMoveGrain), totals_.size());
    // A cluster takes its points in order and on one thread, so threads do not change its sums.
    parallel_for(n_parts, [&](size_t part) { apply_moves(labels, part, n_parts); });
    for (size_t i : moved_) counted_[i] = labels[i];
    recount_cancelled();
    return n_moved;
  }

  size_t size(size_t c) const { return totals_[c].size; }
  double weight(size_t c) const { return totals_[c].size == 0 ? 0 : totals_[c].weight; }

  // Moves a centre to its cluster's mean, if it has one, and returns the squared shift.
  double move_to_mean(size_t c, T* centre) {
    if (!std::exchange(totals_[c].changed, false) || size(c) == 0) return 0;
    const size_t first = c * points_.n_columns;
    double shift = 0;
    for (size_t j = 0; j < points_.n_columns; ++j) {
      const T mean = static_cast<T>(anchors_[first + j] + sums_[first + j] / totals_[c].weight);
      const double step = double{mean} - centre[j];
      shift += step * step;
      centre[j] = mean;
    }
    return shift;
  }

 private:
  // A sum that falls below this share of its peak has lost digits to the points that left.
  static constexpr double kCancelled = 1e-3;
  // Worth a thread: labels to compare, and entries of points, which come from all over the memory.
  static constexpr size_t kLabelGrain = 1 << 13, kMoveGrain = 1 << 13;

  struct alignas(kPadBytes) Totals {
    size_t size = 0;
    double weight = 0, peak_weight = 0;
    double mass = 0, peak_mass = 0;  // the weighted sum of L1 norms
    bool changed = false;

    bool has_cancelled() const {
      return weight < kCancelled * peak_weight || mass < kCancelled * peak_mass;
    }
  };

  // Each part lists its points at its own place, and then the lists close up.
  size_t find_moved(const Label* labels) {
    moved_.resize(points_.n_rows);
    std::vector<Range> lists(count_parts(points_.n_rows, kLabelGrain));
    parallel_for(lists.size(), [&](size_t part) {
      const Range rows = even_part(points_.n_rows, part, lists.size());
      size_t end = rows.begin;
      for (size_t i = rows.begin; i < rows.end; ++i) {
        if (labels[i] != counted_[i] && weights_[i] > 0) moved_[end++] = i;
      }
      lists[part] = {rows.begin, end};
    });
    size_t n_moved = lists[0].end;
    for (const Range& list : span(lists).subspan(1)) {
      for (size_t m = list.begin; m < list.end; ++m) moved_[n_moved++] = moved_[m];
    }
    moved_.resize(n_moved);
    return n_moved;
  }

  void apply_moves(const Label* labels, size_t part, size_t n_parts) {
    const Range own = even_part(totals_.size(), part, n_parts);
    const auto owns = [&](Label c) { return size_t(c) - own.begin < own.end - own.begin; };
    for (size_t first = 0; first < moved_.size(); first += kChunk, checkpoint()) {
      // Which points concern this part is too hard to predict, so they are listed with no branch.
      size_t listed[kChunk], count = 0;
      for (size_t i : span(moved_).subspan(first, std::min(kChunk, moved_.size() - first))) {
        listed[count] = i;
        count += owns(labels[i]) + owns(counted_[i]) > 0;
      }
      for (size_t i : span(listed, count)) {
        if (owns(labels[i])) add(i, labels[i], 1);
        if (owns(counted_[i])) add(i, counted_[i], -1);
      }
    }
  }

  void add(size_t i, size_t c, int sign) {
    Totals& totals = totals_[c];
    double* anchor = &anchors_[c * points_.n_columns];
    double* sums = &sums_[c * points_.n_columns];
    if (totals.size == 0) {
      totals = {};
      points_.set_anchor(i, anchor);
      std::fill_n(sums, points_.n_columns, 0.0);
    }
    const double weight = sign * weights_[i];
    totals.size += sign;
    totals.weight += weight;
    totals.mass += weight * points_.add(i, weight, anchor, sums);
    totals.peak_weight = std::max(totals.peak_weight, totals.weight);
    totals.peak_mass = std::max(totals.peak_mass, totals.mass);
    totals.changed = true;
  }

  void recount_cancelled() {
    std::vector<bool> recounted(totals_.size());
    bool any = false;
    for (size_t c = 0; c < totals_.size(); ++c) {
      if (size(c) == 0 || !totals_[c].has_cancelled()) continue;
      totals_[c].size = 0;
      recounted[c] = any = true;
    }
    for (size_t i = 0; any && i < points_.n_rows; ++i) {
      if (counted_[i] != kNoLabel && recounted[counted_[i]]) add(i, counted_[i], 1);
    }
  }

  const Points<T>& points_;
  const double* weights_;
  std::vector<Totals> totals_;
  Array<Label> counted_;  // the cluster whose sums hold each point
  Array<size_t> moved_;
  Array<double> anchors_, sums_;
};

}  // namespace steepest::kmeans
