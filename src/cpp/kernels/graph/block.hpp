// Some states that are neighbours in an order, ready for many updates in place.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/bellman/model.hpp"

namespace steepest::graph {

struct OrderedModel {
  bellman::Model model;
  const int32_t* order;
  const int32_t* place_of;
  bool is_copied;  // by blocks. It is not if that would repeat shared rows many times.
};

// The rows are copied, so that updates read one short run of memory. Successors become places in
// the order, and the discount and the chance of staying put are folded into the other numbers.
class Block {
 public:
  // A place outside the lane is read from a second array of values, which follows the first.
  void enter(const OrderedModel& source, Range places, Range lane) {
    places_ = places;
    lane_ = lane;
    measure(source);
    const size_t n_states = places.end - places.begin;
    policy_.make_room(n_states, n_longest_);
    if (!source.is_copied) return;
    all_.make_room(n_pairs_, n_entries_);
    counts_.resize(n_states);
    Writer writer = all_.writer();
    for (size_t i = places.begin; i < places.end; ++i) {
      const Row* const first = writer.row;
      const int64_t* pairs = source.model.first_pair + source.order[i];
      for (int64_t pair = pairs[0]; pair < pairs[1]; ++pair) writer.fold(source, lane, i, pair);
      if (writer.row == first) writer.stand_still(source, i);
      counts_[i - places.begin] = writer.row - first;
    }
  }

  size_t work_to_choose() const { return n_pairs_ + n_entries_; }
  size_t work_to_follow() const { return places_.end - places_.begin + n_longest_; }
  bool is_settled() const { return is_settled_; }

  void choose(const OrderedModel& source, double* values, double threshold, double relative) {
    Writer writer = policy_.writer();
    Reader reader = all_.reader();
    bool is_settled = true;
    for (size_t i = places_.begin; i < places_.end; ++i) {
      Reader chosen{writer.row, writer.entry};
      double best;
      if (source.is_copied) {
        best = choose_row(reader, counts_[i - places_.begin], values, writer);
      } else {
        choose_pair(source, i, values, writer);
        best = chosen.next(values);
      }
      is_settled &= std::abs(best - values[i]) <= threshold + relative * std::abs(best);
      values[i] = best;
    }
    is_settled_ = is_settled;
  }

  void follow(double* values) const {
    Reader reader = policy_.reader();
    for (size_t i = places_.begin; i < places_.end; ++i) values[i] = reader.next(values);
  }

 private:
  static constexpr size_t kAhead = 8;  // states

  struct [[gnu::packed]] Entry {
    double weight;
    uint32_t place;
  };
  struct [[gnu::packed]] Row {
    double reward;
    uint32_t size;
  };

  struct Reader {
    const Row* row;
    const Entry* entry;

    double next(const double* values) {
      const auto term = [&](size_t k) { return entry[k].weight * values[entry[k].place]; };
      double q = row->reward;
      size_t left = row++->size;
      for (; left > 3; left -= 4, entry += 4) q += (term(0) + term(1)) + (term(2) + term(3));
      if (left == 3) {
        q = (q + term(0)) + (term(1) + term(2));
      } else if (left == 2) {
        q += term(0) + term(1);
      } else if (left == 1) {
        q += term(0);
      }
      entry += left;
      return q;
    }
  };

  struct Writer {
    Row* row;
    Entry* entry;

    void copy(Reader from) {
      const size_t size = from.row->size;
      *row++ = *from.row;
      // A fixed size needs no loop, and the arrays have room to spare.
      if (size <= kSpare) {
        __builtin_memcpy(entry, from.entry, kSpare * sizeof(Entry));
      } else {
        std::copy_n(from.entry, size, entry);
      }
      entry += size;
    }

    // Writes nothing for a pair that stays put for ever, with no discount.
    void fold(const OrderedModel& source, Range lane, size_t place, size_t pair) {
      const bellman::Model& model = source.model;
      const auto [first, last] = model.entries(pair);
      Entry* end = entry;
      double stay = 0;
      for (size_t k = first; k < last; ++k) {
        const size_t read = source.place_of[model.successors[k]];
        const bool is_outside = read - lane.begin >= lane.end - lane.begin;
        const Entry next{model.discount * model.probabilities[k],
                         uint32_t(is_outside ? read + model.n_states : read)};
        if (next.place == place) {
          stay += next.weight;
        } else {
          *end++ = next;
        }
      }
      if (stay >= 1) return;
      *row = {model.rewards[pair], uint32_t(end - entry)};
      if (stay > 0) {
        for (; entry < end; ++entry) entry->weight /= 1 - stay;
        row->reward /= 1 - stay;
      }
      ++row;
      entry = end;
    }

    // A terminal state is worth 0, and one that cannot be solved for keeps its value.
    void stand_still(const OrderedModel& source, size_t place) {
      const int64_t* pairs = source.model.first_pair + source.order[place];
      const bool is_terminal = pairs[0] == pairs[1];
      *row++ = {0, !is_terminal};
      if (!is_terminal) *entry++ = {1, uint32_t(place)};
    }
  };

  static constexpr size_t kSpare = 4;  // entries

  struct Rows {
    Array<Row> rows;
    Array<Entry> entries;

    void make_room(size_t n_rows, size_t n_entries) {
      rows.resize(n_rows);
      entries.resize(n_entries + kSpare);
    }
    Reader reader() const { return {rows.data(), entries.data()}; }
    Writer writer() { return {rows.data(), entries.data()}; }
  };

  // Counts a terminal state as one pair. It also starts to fetch what `enter` will copy.
  void measure(const OrderedModel& source) {
    const bellman::Model& model = source.model;
    size_t n_pairs = 0, n_entries = 0, n_longest = 0;
    for (size_t i = places_.begin; i < places_.end; ++i) {
      if (i + 2 * kAhead < model.n_states && !model.rows) {
        __builtin_prefetch(model.first_pair + source.order[i + 2 * kAhead]);
        __builtin_prefetch(model.first_entry + model.first_pair[source.order[i + kAhead]]);
      }
      const int64_t* pairs = model.first_pair + source.order[i];
      n_pairs += std::max<size_t>(pairs[1] - pairs[0], 1);
      __builtin_prefetch(model.rewards + pairs[0]);
      size_t longest = 0;
      for (int64_t pair = pairs[0]; pair < pairs[1]; ++pair) {
        const auto [first, last] = model.entries(pair);
        __builtin_prefetch(model.successors + first);
        __builtin_prefetch(model.probabilities + first);
        n_entries += last - first;
        longest = std::max(longest, last - first);
      }
      n_longest += longest;
    }
    n_pairs_ = n_pairs;
    n_entries_ = n_entries;
    n_longest_ = n_longest;
  }

  static double choose_row(Reader& reader, size_t count, const double* values, Writer& writer) {
    Reader chosen = reader;
    double best = reader.next(values);
    for (size_t a = 1; a < count; ++a) {
      const Reader own = reader;
      const double q = reader.next(values);
      chosen.row = q > best ? own.row : chosen.row;
      chosen.entry = q > best ? own.entry : chosen.entry;
      best = std::max(best, q);
    }
    writer.copy(chosen);
    return best;
  }

  // Tries each pair in the room that the best will take.
  void choose_pair(const OrderedModel& source, size_t place, const double* values,
                   Writer& writer) const {
    const int64_t* pairs = source.model.first_pair + source.order[place];
    double best = -INFINITY;
    int64_t chosen = -1;
    for (int64_t pair = pairs[0]; pair < pairs[1]; ++pair) {
      Writer trial = writer;
      trial.fold(source, lane_, place, pair);
      if (trial.row == writer.row) continue;
      const double q = Reader{writer.row, writer.entry}.next(values);
      chosen = q > best ? pair : chosen;
      best = std::max(best, q);
    }
    if (chosen < 0) return writer.stand_still(source, place);
    writer.fold(source, lane_, place, chosen);
  }

  Range places_;
  Range lane_;
  size_t n_pairs_;
  size_t n_entries_;
  size_t n_longest_;  // entries, in the longest row of each state
  bool is_settled_;
  Array<uint32_t> counts_;  // of each state's rows
  Rows all_;
  Rows policy_;
};

}  // namespace steepest::graph
