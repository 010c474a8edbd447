#include "kernels/bellman/search.hpp"

#include <numeric>

#include "core/pool.hpp"

namespace steepest::bellman {
namespace {

constexpr size_t kAhead = 8;  // states of the queue
constexpr size_t kStatesPerCheck = 1 << 12;

class Search {
 public:
  Search(const Model& model, const bool* usable, double share, Rule rule)
      : model_(model),
        usable_(usable),
        share_(share),
        rule_(rule),
        first_(model.n_states + 2, 0),
        marks_(model.n_states, kNew) {
    for_all_edges([&](int32_t successor, Edge) { ++first_[successor + size_t{2}]; });
    std::partial_sum(first_.begin(), first_.end(), first_.begin());
    edges_.resize(first_.back());
    for_all_edges(
        [&](int32_t successor, Edge edge) { edges_[first_[successor + size_t{1}]++] = edge; });
    found_.order.reserve(model.n_states);
    found_.pairs.resize(model.n_states, -1);
    if (rule != Rule::all) return;
    spent_.resize(model.n_pairs, false);
    missing_.resize(model.n_states);
    for (size_t s = 0; s < model.n_states; ++s) {
      missing_[s] =
          std::count(usable + model.first_pair[s], usable + model.first_pair[s + 1], true);
    }
  }

  Found run(span<const int64_t> seeds) && {
    for (int64_t seed : seeds) add(seed, -1);
    spread();
    for (size_t start = 0; rule_ == Rule::cover && start < model_.n_states; ++start) {
      size_t s = start;
      for (; marks_[s] == kNew; s = following(s)) marks_[s] = kOnPath;
      add(s, -1);
      spread();
    }
    return std::move(found_);
  }

 private:
  enum Mark : uint8_t { kNew, kOnPath, kFound };
  struct Edge {
    int32_t state;
    int32_t pair;
  };

  template <class Visit>
  void for_edges(size_t s, const Visit& visit) const {
    for (int64_t pair = model_.first_pair[s]; pair < model_.first_pair[s + 1]; ++pair) {
      if (!usable_[pair]) continue;
      const auto [first, last] = model_.entries(pair);
      double largest = 0;
      for (size_t k = first; k < last; ++k) largest = std::max(largest, model_.probabilities[k]);
      for (size_t k = first; k < last; ++k) {
        const double chance = model_.probabilities[k];
        if (chance >= share_ * largest && chance > 0)
          visit(model_.successors[k], Edge{int32_t(s), int32_t(pair)});
      }
    }
  }

  template <class Visit>
  void for_all_edges(const Visit& visit) const {
    for (size_t s = 0; s < model_.n_states; ++s) {
      if (s % kStatesPerCheck == 0) checkpoint();
      for_edges(s, visit);
    }
  }

  size_t following(size_t s) const {
    int64_t first = -1;
    for_edges(s, [&](int32_t successor, Edge) { first = first < 0 ? successor : first; });
    return first < 0 ? s : first;
  }

  void add(size_t s, int64_t pair) {
    if (std::exchange(marks_[s], kFound) == kFound) return;
    found_.order.resize(found_.order.size() + 1, s);
    found_.pairs[s] = pair;
  }

  void spread() {
    for (const auto& queue = found_.order; next_ < queue.size(); ++next_) {
      if (next_ % kStatesPerCheck == 0) checkpoint();
      if (next_ + 2 * kAhead < queue.size()) {
        __builtin_prefetch(&first_[queue[next_ + 2 * kAhead]]);
        __builtin_prefetch(edges_.data() + first_[queue[next_ + kAhead]]);
      }
      const size_t successor = queue[next_];
      for (int64_t e = first_[successor]; e < first_[successor + 1]; ++e) {
        const auto [s, pair] = edges_[e];
        if (marks_[s] == kFound) continue;
        if (rule_ == Rule::all && (std::exchange(spent_[pair], true) || --missing_[s] > 0))
          continue;
        add(s, pair);
      }
    }
  }

  const Model model_;
  const bool* const usable_;
  const double share_;
  const Rule rule_;
  Array<int64_t> first_;  // of the edges that lead to each state
  Array<Edge> edges_;
  Array<Mark> marks_;
  Array<uint8_t> spent_;
  Array<int32_t> missing_;
  Found found_;
  size_t next_ = 0;
};

}  // namespace

Found search_backward(const Model& model, const bool* usable, span<const int64_t> seeds,
                      double share, Rule rule) {
  return Search(model, usable, share, rule).run(seeds);
}

}  // namespace steepest::bellman
