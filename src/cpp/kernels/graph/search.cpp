#include "kernels/graph/search.hpp"

#include <bit>

#include "core/pool.hpp"

namespace steepest::graph {
namespace {

using bellman::Model;

constexpr size_t kAhead = 32;  // states of the queue
constexpr size_t kStatesPerCheck = 1 << 12;
constexpr size_t kShardsPerPart = 4;  // at most, and at least half as many

// Items grouped by a key, in the order of their sources.
template <class Item>
class Groups {
 public:
  // list(source, add) calls add(key, item) for each item of a source.
  template <class List>
  void fill(size_t n_keys, size_t n_sources, const List& list) {
    const size_t n_parts = count_parts(n_sources, kStatesPerCheck);
    const auto for_items = [&](size_t part, const auto& add) {
      const Range sources = even_part(n_sources, part, n_parts);
      for (size_t source = sources.begin; source < sources.end; ++source) {
        if (source % kStatesPerCheck == 0) checkpoint();
        list(source, add);
      }
    };
    first_.resize(n_keys + 1);
    first_[0] = 0;
    if (n_parts > 1) return fill_by_shards(n_keys, n_parts, for_items);
    const auto for_all = [&](const auto& add) { for_items(0, add); };
    items_.resize(count({0, n_keys}, 0, for_all));
    place(for_all);
  }

  span<const Item> operator[](size_t key) const {
    return {items_.data() + first_[key], items_.data() + first_[key + 1]};
  }

  [[gnu::always_inline]] void prefetch(size_t soon, size_t later) const {
    __builtin_prefetch(items_.data() + first_[soon]);
    __builtin_prefetch(&first_[later]);
  }

 private:
  // Leaves each key's start where its end will be. Returns the end of the last.
  template <class ForItems>
  size_t count(Range keys, size_t start, const ForItems& for_items) {
    size_t* const ends = first_.data() + 1;
    std::fill(ends + keys.begin, ends + keys.end, 0);
    for_items([ends](size_t key, Item) { ++ends[key]; });
    for (size_t key = keys.begin; key < keys.end; ++key) start += std::exchange(ends[key], start);
    return start;
  }

  template <class ForItems>
  void place(const ForItems& for_items) {
    for_items([&, ends = first_.data() + 1](size_t key, Item item) { items_[ends[key]++] = item; });
  }

  // Sorts by ranges of keys and then within each, so that no part needs a count for every key.
  template <class ForItems>
  void fill_by_shards(size_t n_keys, size_t n_parts, const ForItems& for_items) {
    struct Keyed {
      uint32_t key;
      Item item;
    };
    const int shift = std::bit_width(n_keys / (kShardsPerPart * n_parts));
    const size_t n_shards = (n_keys >> shift) + 1;
    std::vector<Array<size_t>> next(n_parts);
    parallel_for(n_parts, [&](size_t part) {
      next[part].resize(n_shards, 0);
      for_items(part, [=, own = next[part].data()](size_t key, Item) { ++own[key >> shift]; });
    });
    std::vector<size_t> starts(n_shards + 1);
    for (size_t shard = 0, end = 0; shard < n_shards; ++shard) {
      for (auto& own : next) end += std::exchange(own[shard], end);
      starts[shard + 1] = end;
    }
    Array<Keyed> keyed(starts.back());
    items_.resize(keyed.size());
    parallel_for(n_parts, [&](size_t part) {
      for_items(part, [&, shift, own = next[part].data()](size_t key, Item item) {
        keyed[own[key >> shift]++] = {uint32_t(key), item};
      });
    });
    parallel_for(n_shards, [&](size_t shard) {
      const auto for_own = [&](const auto& add) {
        for (size_t i = starts[shard], end = starts[shard + 1]; i < end; ++i)
          add(keyed[i].key, keyed[i].item);
      };
      count({shard << shift, std::min((shard + 1) << shift, n_keys)}, starts[shard], for_own);
      place(for_own);
      checkpoint();
    });
  }

  Array<size_t> first_;
  Array<Item> items_;
};

class Search {
 public:
  Search(const Model& model, const bool* usable, double share, Rule rule)
      : model_(model),
        usable_(usable),
        share_(share),
        rule_(rule),
        marks_(model.n_states, kNew),
        order_(model.n_states),
        spent_(model.rows || rule == Rule::all ? model.n_rows : 0, false) {}

  Found find_pairs(span<const int64_t> seeds) && {
    list_edges();
    pairs_.resize(model_.n_states);
    missing_.resize(rule_ == Rule::all ? model_.n_states : 0);
    parallel_ranges(model_.n_states, bellman::kGrain, [&](Range states) {
      std::fill(pairs_.data() + states.begin, pairs_.data() + states.end, -1);
      for (size_t s = states.begin; rule_ == Rule::all && s < states.end; ++s) {
        missing_[s] =
            std::count(usable_ + model_.first_pair[s], usable_ + model_.first_pair[s + 1], true);
      }
    });
    for (int64_t seed : seeds) add(seed, -1);
    spread([&](Range places) { take_edges_into(places); });
    order_.resize(n_found_);
    return {std::move(order_), std::move(pairs_)};
  }

  Levels find_levels(span<const int64_t> seeds) && {
    model_.rows ? list_edges() : list_sources();
    const auto take = [&](Range places) {
      model_.rows ? take_edges_into(places) : take_sources_of(places);
    };
    for (int64_t seed : seeds) add(seed, -1);
    spread(take);
    const size_t n_seeded = level_starts_.size();
    for (size_t start = 0; n_found_ < model_.n_states; ++start) {
      size_t s = start;
      for (; marks_[s] == kNew; s = following(s)) marks_[s] = kOnPath;
      add(s, -1);
      spread(take);
    }
    return {std::move(order_), std::move(level_starts_), n_seeded};
  }

 private:
  enum Mark : uint8_t { kNew, kOnPath, kFound };
  struct Edge {
    int32_t state;
    int32_t pair;
  };

  void list_edges() {
    if (!model_.rows) {
      edges_.fill(model_.n_states, model_.n_states,
                  [&](size_t s, const auto& add) { for_distinct_moves(s, add); });
      return;
    }
    rows_into_.fill(model_.n_states, model_.n_rows, [&](size_t row, const auto& add) {
      for_successors(row, [&](int32_t successor) { add(successor, int32_t(row)); });
    });
    edges_.fill(model_.n_rows, model_.n_states, [&](size_t s, const auto& add) {
      for_edges(s, [&](Edge edge) { add(model_.rows[edge.pair], edge); });
    });
  }

  // Threads cannot share the queue, and it waits on memory. Without their pairs, edges take half.
  void list_sources() {
    sources_.fill(model_.n_states, model_.n_states, [&](size_t s, const auto& add) {
      for_distinct_moves(s, [&](int32_t successor, Edge edge) { add(successor, edge.state); });
    });
  }

  template <class Visit>
  void for_edges(size_t s, const Visit& visit) const {
    for (int64_t pair = model_.first_pair[s]; pair < model_.first_pair[s + 1]; ++pair) {
      if (usable_[pair]) visit(Edge{int32_t(s), int32_t(pair)});
    }
  }

  template <class Visit>
  void for_successors(size_t row, const Visit& visit) const {
    const int64_t first = model_.first_entry[row], last = model_.first_entry[row + 1];
    double largest = 0;
    for (int64_t k = first; k < last; ++k) largest = std::max(largest, model_.probabilities[k]);
    for (int64_t k = first; k < last; ++k) {
      const double chance = model_.probabilities[k];
      if (chance >= share_ * largest && chance > 0) visit(model_.successors[k]);
    }
  }

  // Unless all pairs count, only the first that leads to a successor does. Most repeats are
  // skipped.
  template <class Add>
  void for_distinct_moves(size_t s, const Add& add) const {
    constexpr uint32_t kSlotBits = 4, kGolden = 2654435769;
    int32_t seen[1 << kSlotBits];
    std::ranges::fill(seen, -1);
    for_edges(s, [&](Edge edge) {
      for_successors(edge.pair, [&](int32_t successor) {
        int32_t& slot = seen[uint32_t(successor - s) * kGolden >> (32 - kSlotBits)];
        if (std::exchange(slot, successor) != successor || rule_ == Rule::all) add(successor, edge);
      });
    });
  }

  size_t following(size_t s) const {
    int64_t first = -1;
    for_edges(s, [&](Edge edge) {
      if (first >= 0) return;
      for_successors(model_.row(edge.pair),
                     [&](int32_t successor) { first = first < 0 ? successor : first; });
    });
    return first < 0 ? s : first;
  }

  void add(size_t s, int64_t pair) {
    if (std::exchange(marks_[s], kFound) == kFound) return;
    order_[n_found_++] = s;
    if (!pairs_.empty()) pairs_[s] = pair;
  }

  void take(Edge edge) {
    if (rule_ != Rule::all || --missing_[edge.state] == 0) add(edge.state, edge.pair);
  }

  void take_edges_into(size_t successor) {
    if (!model_.rows) {
      for (const Edge edge : edges_[successor]) {
        if (rule_ != Rule::all || !std::exchange(spent_[edge.pair], true)) take(edge);
      }
      return;
    }
    for (const int32_t row : rows_into_[successor]) {
      if (std::exchange(spent_[row], true)) continue;
      for (const Edge edge : edges_[row]) take(edge);
    }
  }

  void take_edges_into(Range places) {
    for (size_t i = places.begin; i < places.end; ++i) {
      if (!model_.rows && i + 2 * kAhead < n_found_)
        edges_.prefetch(order_[i + kAhead], order_[i + 2 * kAhead]);
      take_edges_into(order_[i]);
    }
  }

  void take_sources_of(Range places) {
    int32_t* const queue = order_.data();
    Mark* const marks = marks_.data();
    size_t n_found = n_found_;
    for (size_t i = places.begin; i < places.end; ++i) {
      if (i + 2 * kAhead < n_found) sources_.prefetch(queue[i + kAhead], queue[i + 2 * kAhead]);
      for (const int32_t s : sources_[queue[i]]) {
        if (marks[s] == kFound) continue;
        marks[s] = kFound;
        queue[n_found++] = s;
      }
    }
    n_found_ = n_found;
  }

  // take(places) adds the states that lead to those at some places of the order.
  template <class Take>
  void spread(const Take& take) {
    for (size_t level_end = next_; next_ < n_found_;) {
      if (next_ % kStatesPerCheck == 0) checkpoint();
      if (next_ == level_end) {
        level_starts_.resize(level_starts_.size() + 1, next_);
        level_end = n_found_;
      }
      const size_t end = std::min(level_end, (next_ / kStatesPerCheck + 1) * kStatesPerCheck);
      take(Range{std::exchange(next_, end), end});
    }
  }

  const Model model_;
  const bool* const usable_;
  const double share_;
  const Rule rule_;
  Groups<Edge> edges_;         // by successor, or by row if rows are shared
  Groups<int32_t> rows_into_;  // each state, if rows are shared
  Groups<int32_t> sources_;    // of the edges into each state, where no pair is wanted
  Array<Mark> marks_;
  Array<int32_t> order_;
  Array<uint8_t> spent_;    // of each row
  Array<int32_t> missing_;  // pairs of each state
  Array<int64_t> pairs_;    // that have found the states, if they are wanted
  Array<int64_t> level_starts_;
  size_t next_ = 0;
  size_t n_found_ = 0;
};

}  // namespace

Found search_backward(const Model& model, const bool* usable, span<const int64_t> seeds,
                      double share, Rule rule) {
  return Search(model, usable, share, rule).find_pairs(seeds);
}

Levels search_by_levels(const Model& model, const bool* usable, span<const int64_t> seeds,
                        double share) {
  return Search(model, usable, share, Rule::any).find_levels(seeds);
}

}  // namespace steepest::graph
