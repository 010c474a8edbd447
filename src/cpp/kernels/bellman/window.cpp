#include "kernels/bellman/window.hpp"

#include <cmath>
#include <stdexcept>

#include "core/pool.hpp"
#include "core/subnormals.hpp"

namespace steepest::bellman {
namespace {

constexpr size_t kKeptRounds = 3;
constexpr size_t kAhead = 6;  // states

// A block of states, copied as it enters the window, so that its many updates read one short run
// of memory. Successors are places in the order, and the discount and the chance of staying put
// are folded into the other numbers.
class Packed {
 public:
  void pack(const Model& model, span<const int32_t> order, Range places, const int32_t* place_of) {
    places_ = places;
    size_t n_pairs = 0, n_entries = 0;
    for (size_t i = places.begin; i < places.end; ++i) {
      const int64_t first = model.first_pair[order[i]], last = model.first_pair[order[i] + 1];
      n_pairs += last - first + 1;
      for (int64_t p = first; p < last; ++p)
        n_entries += model.entries(p).end - model.entries(p).begin;
    }
    states_.resize(places.end - places.begin);
    pairs_.resize(n_pairs);
    entries_.resize(n_entries);
    Pair* pair = pairs_.data();
    Entry* entry = entries_.data();
    for (size_t i = places.begin; i < places.end; ++i) {
      if (i + kAhead < places.end) prefetch(model, order[i + kAhead]);
      const int32_t s = order[i];
      Pair* const start = pair;
      if (model.first_pair[s] == model.first_pair[s + 1]) *pair++ = {0, entry, entry};
      for (int64_t p = model.first_pair[s]; p < model.first_pair[s + 1]; ++p) {
        Entry* const first = entry;
        double stay = 0;
        for (size_t k = model.entries(p).begin; k < model.entries(p).end; ++k) {
          const double weight = model.discount * model.probabilities[k];
          if (model.successors[k] == s) {
            stay += weight;
          } else {
            *entry++ = {weight, place_of[model.successors[k]]};
          }
        }
        *pair = {model.rewards[p], first, entry};
        if (stay >= 1) continue;
        if (stay > 0) {
          for (Entry* own = first; own < entry; ++own) own->weight /= 1 - stay;
          pair->reward /= 1 - stay;
        }
        ++pair;
      }
      states_[i - places.begin] = {start, pair, start};
    }
  }

  size_t n_states() const { return states_.size(); }
  size_t work() const { return entries_.size() + pairs_.size(); }

  // Returns the largest change.
  double choose(double* values) {
    double largest = 0, *own = values + places_.begin;
    for (State& state : states_) {
      double best = state.first < state.last ? -INFINITY : *own;
      const Pair* chosen = state.first;
      for (const Pair* pair = state.first; pair < state.last; ++pair) {
        const double q = pair->value(values);
        chosen = q > best ? pair : chosen;
        best = std::max(best, q);
      }
      state.chosen = chosen;
      largest = std::max(largest, std::abs(best - *own));
      *own++ = best;
    }
    return largest;
  }

  void follow(double* values) const {
    double* own = values + places_.begin;
    for (const State& state : states_) {
      if (state.first < state.last) *own = state.chosen->value(values);
      ++own;
    }
  }

 private:
  struct [[gnu::packed]] Entry {
    double weight;
    int32_t place;
  };
  struct Pair {
    double reward;
    const Entry* first;
    const Entry* last;

    double value(const double* values) const {
      double q = reward;
      for (const Entry* entry = first; entry < last; ++entry)
        q += entry->weight * values[entry->place];
      return q;
    }
  };
  struct State {
    const Pair* first;
    const Pair* last;
    const Pair* chosen;
  };

  static void prefetch(const Model& model, int32_t s) {
    if (model.rows) return;
    const int64_t pair = model.first_pair[s], entry = model.first_entry[pair];
    __builtin_prefetch(model.rewards + pair);
    __builtin_prefetch(model.successors + entry);
    __builtin_prefetch(model.probabilities + entry);
    __builtin_prefetch(model.probabilities + model.first_entry[model.first_pair[s + 1]]);
  }

  Range places_;
  Array<State> states_;
  Array<Pair> pairs_;
  Array<Entry> entries_;
};

}  // namespace

size_t gauss_seidel(const Model& model, double* values, const int32_t* order,
                    const Window& window) {
  const size_t n = model.n_states, n_blocks = (n + window.block_size - 1) / window.block_size;
  Array<int32_t> place_of(n, -1);
  Array<double> placed(n);
  for (size_t i = 0; i < n; ++i) {
    if (static_cast<size_t>(order[i]) >= n || place_of[order[i]] >= 0)
      throw std::invalid_argument("the order is not a permutation");
    place_of[order[i]] = i;
    placed[i] = values[order[i]];
  }
  std::vector<Packed> ring(std::min(window.width, n_blocks));
  size_t front = 0, end = 0, n_updates = 0, work = 0;
  const FlushSubnormals flushed;
  for (size_t n_rounds = 0; front < n_blocks;) {
    const bool choose = n_rounds % (kKeptRounds + 1) == 0;
    const size_t entered = std::exchange(end, std::min(front + window.width, n_blocks));
    size_t settled = front;
    for (size_t b = front; b < end; ++b) {
      Packed& block = ring[b % ring.size()];
      if (b >= entered) {
        block.pack(model, {order, n},
                   {b * window.block_size, std::min((b + 1) * window.block_size, n)},
                   place_of.data());
      }
      if (choose || b >= entered) {
        settled += block.choose(placed.data()) <= window.threshold && choose && settled == b;
      } else {
        block.follow(placed.data());
      }
      n_updates += block.n_states();
      work += block.work();
      if (work < kCheckPeriod) continue;
      const FlushSubnormals restored(false);
      checkpoint();
      work = 0;
    }
    const double pace = std::floor(++n_rounds * window.stride) - window.width + 1;
    front = std::max(settled, static_cast<size_t>(std::clamp<double>(pace, 0, end)));
  }
  for (size_t i = 0; i < n; ++i) values[order[i]] = placed[i];
  return n_updates;
}

}  // namespace steepest::bellman
