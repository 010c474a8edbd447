#include "kernels/graph/components.hpp"

#include "core/pool.hpp"

namespace steepest::graph {
namespace {

using bellman::Model;

// Gabow's path-based search, which knows that a component is large long before it is complete.
// Shared rows are nodes of their own, numbered after the states, so that each is read once.
class PathSearch {
 public:
  PathSearch(const Model& model, const bool* usable, size_t limit)
      : model_(model),
        usable_(usable),
        limit_(limit),
        marks_(model.n_states + (model.rows ? model.n_rows : 0), kNew) {
    found_.order.reserve(model.n_states);
    found_.starts.reserve(model.n_states + 1);
    found_.starts.resize(1, 0);
  }

  Components run() && {
    for (size_t root = 0; root < model_.n_states; ++root) {
      if (marks_[root] != kNew) continue;
      open(root);
      while (!path_.empty()) {
        const size_t next = next_new(path_.back());
        if (open_states_.size() - roots_.back().n_states_before > limit_) return {};
        if (next == kNone) {
          close();
        } else {
          open(next);
        }
      }
    }
    return std::move(found_);
  }

 private:
  // Any other mark is an open node's number, which rises along the path.
  static constexpr uint32_t kNew = 0, kDone = UINT32_MAX;
  static constexpr size_t kNone = SIZE_MAX;

  // A node on the path, with the pairs and the entries that it has yet to follow.
  struct Step {
    uint32_t node;
    size_t pair;
    Range entries;
  };
  // The first node of what is one component so far.
  struct Root {
    uint32_t mark;
    uint32_t n_states_before;
    uint32_t n_rows_before;
  };

  void open(size_t node) {
    marks_[node] = ++n_opened_;
    roots_.push_back({n_opened_, uint32_t(open_states_.size()), uint32_t(open_rows_.size())});
    if (node < model_.n_states) {
      open_states_.push_back(node);
      path_.push_back({uint32_t(node), size_t(model_.first_pair[node]), {}});
      work_ += model_.first_pair[node + 1] - model_.first_pair[node] + 1;
    } else {
      const int64_t* ends = model_.first_entry + (node - model_.n_states);
      open_rows_.push_back(node);
      path_.push_back({uint32_t(node), 0, {size_t(ends[0]), size_t(ends[1])}});
    }
    if (work_ < bellman::kGrain) return;
    checkpoint();
    work_ = 0;
  }

  // An edge to an open node merges all that were opened after it.
  bool is_new(size_t node) {
    const uint32_t mark = marks_[node];
    if (mark == kNew) return true;
    while (roots_.back().mark > mark) roots_.pop_back();
    return false;
  }

  size_t next_new(Step& step) {
    const size_t last_pair = step.node < model_.n_states ? model_.first_pair[step.node + 1] : 0;
    for (size_t pair = step.pair;; ++pair) {
      for (size_t k = step.entries.begin; k < step.entries.end; ++k) {
        const size_t successor = model_.successors[k];
        if (marks_[successor] == kDone || model_.probabilities[k] <= 0 || !is_new(successor))
          continue;
        step.pair = pair;
        step.entries.begin = k + 1;
        return successor;
      }
      step.entries = {};
      if (pair == last_pair) return kNone;
      if (usable_ && !usable_[pair]) continue;
      if (!model_.rows) {
        step.entries = model_.entries(pair);
      } else if (const size_t row = model_.n_states + model_.rows[pair]; is_new(row)) {
        step.pair = pair + 1;
        return row;
      }
    }
  }

  void close() {
    const uint32_t node = path_.back().node;
    path_.pop_back();
    const Root root = roots_.back();
    if (root.mark != marks_[node]) return;
    roots_.pop_back();
    for (; open_rows_.size() > root.n_rows_before; open_rows_.pop_back())
      marks_[open_rows_.back()] = kDone;
    if (open_states_.size() == root.n_states_before) return;
    for (; open_states_.size() > root.n_states_before; open_states_.pop_back()) {
      marks_[open_states_.back()] = kDone;
      found_.order.push_back(open_states_.back());
    }
    found_.starts.push_back(found_.order.size());
  }

  const Model model_;
  const bool* const usable_;
  const size_t limit_;
  Array<uint32_t> marks_;
  std::vector<Step> path_;
  std::vector<Root> roots_;
  std::vector<uint32_t> open_states_;
  std::vector<uint32_t> open_rows_;
  Components found_;
  uint32_t n_opened_ = 0;
  size_t work_ = 0;
};

}  // namespace

Components strong_components(const Model& model, const bool* usable, size_t limit) {
  return PathSearch(model, usable, limit).run();
}

}  // namespace steepest::graph
