#include "kernels/coordinate/neighbors.hpp"

#include "kernels/coordinate/cholesky.hpp"

namespace steepest::coordinate {
namespace {

// The rows in which a column is compared with the others.
constexpr size_t kSparseSample = 8, kWholeSample = 64;
// A neighbour occurs in one of the first few of them.
constexpr size_t kNominatingRows = 2;
// Its values there are, on average, at least this share of the column's own.
constexpr float kLeastLikeness = 0.6f;
// It has at most this many times the entries, which bounds the time to measure it.
constexpr size_t kLargestRatio = 3;
// A column with an entry in one of this many rows is also compared with the whole columns.
constexpr size_t kNearlyWhole = 12;
// What is left of an exact copy is rounding, which must not be magnified without bound.
constexpr double kRidge = 0.02;

constexpr size_t kColumnGrain = 64;  // columns worth a thread

}  // namespace

Neighbors::Neighbors(const Hessian& hessian, const WorkingRows& rows, span<const double> curvatures)
    : hessian_(hessian) {
  for (double curvature : curvatures) roots_.push_back(std::sqrt(curvature));
  for (size_t m = 0; m < hessian.size(); ++m) sizes_.push_back(hessian[m].copy.size);
  sizes_.resize(hessian.size() + kRowGroup, UINT32_MAX);
  // Each part has an image of its own, and they take no more room than the columns.
  const size_t n_entries = std::accumulate(sizes_.begin(), sizes_.end() - kRowGroup, size_t{0});
  const size_t n_parts =
      std::min(count_parts(hessian.size(), kColumnGrain), count_parts(n_entries, hessian.n_rows()));
  groups_.resize(n_parts);
  parallel_for(n_parts, [&](size_t part) {
    std::vector<float> overlaps(hessian.size());
    Image image = hessian.zero_image();
    Pacer pacer;
    for (size_t m = part; m < hessian.size(); m += n_parts) {
      if (roots_[m] == 0 || hessian[m].copy.size == 0) continue;
      Group group = choose(m, rows, overlaps);
      measure(group, image);
      if (group.size > 1) groups_[part].push_back(group);
      pacer.did(kMost * hessian.work_of(m) + hessian.size());
    }
  });
}

// `overlaps` is zero before and after.
Neighbors::Group Neighbors::choose(size_t m, const WorkingRows& rows, span<float> overlaps) const {
  const Column& copy = hessian_[m].copy;
  const size_t n_sampled = std::min(copy.size, copy.rows ? kSparseSample : kWholeSample);
  const size_t most_entries = kLargestRatio * copy.size;
  std::vector<size_t> seen;
  size_t n_compared = 0;
  for (size_t s = 0; s < n_sampled; ++s) {
    const size_t k = s * copy.size / n_sampled, row = copy.rows ? copy.rows[k] : k;
    const float own = static_cast<const float*>(copy.values)[k];
    if (own == 0) continue;
    const float inverse = 1 / own;
    const auto add = [&](size_t other, float value) {
      overlaps[other] += std::clamp(value * inverse, -1.0f, 1.0f);
    };
    if (copy.rows != nullptr) {
      const auto [members, values] = rows.row(row);
      size_t at = std::ranges::find(members, m) - members.begin() + 1;
      for (; at < members.size() && sizes_[members[at]] <= most_entries; ++at) {
        const bool is_known = overlaps[members[at]] != 0;
        if (!is_known && n_compared >= kNominatingRows) continue;
        if (!is_known) seen.push_back(members[at]);
        add(members[at], values[at]);
      }
    }
    if (kNearlyWhole * copy.size >= hessian_.n_rows()) {
      for (const WholeColumn& whole : rows.whole_columns()) {
        if (n_compared == 0) seen.push_back(whole.member);
        add(whole.member, whole.values[row]);
      }
    }
    ++n_compared;
  }

  std::vector<std::pair<float, size_t>> near;
  for (size_t other : seen) {
    const float overlap = std::abs(std::exchange(overlaps[other], 0.0f));
    const bool is_longer = std::pair(sizes_[other], other) > std::pair(sizes_[m], m);
    if (overlap > kLeastLikeness * n_compared && is_longer) near.emplace_back(-overlap, other);
  }
  Group group{};
  group.size = std::min(near.size() + 1, kMost);
  group.members[0] = m;
  std::ranges::partial_sort(near, near.begin() + (group.size - 1));
  for (size_t a = 1; a < group.size; ++a) group.members[a] = near[a - 1].second;
  return group;
}

// `image` is zero before and after, but for rounding.
void Neighbors::measure(Group& group, Image& image) const {
  for (size_t a = 0; a + 1 < group.size; ++a) {
    const size_t m = group.members[a];
    hessian_.add_member(m, 1 / roots_[m], image);
    for (size_t b = a + 1; b < group.size; ++b) {
      const size_t other = group.members[b];
      group.cosines[a][b] = group.cosines[b][a] = hessian_.product_at(other, image) / roots_[other];
    }
    hessian_.add_member(m, -1 / roots_[m], image);
  }
}

void Neighbors::regress(Group& group) {
  const auto is_free = [&](size_t a) { return (group.free_bits >> a & 1) != 0; };
  Cholesky cholesky(group.size, [&](size_t a, size_t b) {
    if (a == b) return 1.0;
    return is_free(a) && is_free(b) ? group.cosines[a][b] / (1 + kRidge) : 0.0;
  });
  group.factor = {1};
  cholesky.solve(span(group.factor).first(group.size));
  const double root = std::sqrt(group.factor[0]);
  for (double& value : group.factor) value /= root;
}

void Neighbors::correct(span<const char> is_free, span<double> steps) {
  const std::vector<double> plain(steps.begin(), steps.end());
  for (std::vector<Group>& own : groups_) {
    for (Group& group : own) correct(group, is_free, plain, steps);
  }
}

void Neighbors::correct(Group& group, span<const char> is_free, span<const double> plain,
                        span<double> steps) const {
  const auto members = span(group.members).first(group.size);
  unsigned free_bits = 0;
  for (size_t a = 0; a < group.size; ++a) free_bits |= unsigned{is_free[members[a]] != 0} << a;
  if (!is_free[members[0]] || free_bits == 1) return;
  if (std::exchange(group.free_bits, free_bits) != free_bits) regress(group);
  double pull = 0;
  for (size_t a = 0; a < group.size; ++a) {
    pull += group.factor[a] * plain[members[a]] * roots_[members[a]];
  }
  steps[members[0]] -= plain[members[0]];
  for (size_t a = 0; a < group.size; ++a) {
    steps[members[a]] += pull * group.factor[a] / roots_[members[a]];
  }
}

}  // namespace steepest::coordinate
