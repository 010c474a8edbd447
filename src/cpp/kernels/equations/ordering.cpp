#include "kernels/equations/ordering.hpp"

#include <numeric>

#include "core/pool.hpp"

namespace steepest::equations {
namespace {

constexpr size_t kLeastBlock = 1 << 12;     // states
constexpr size_t kStatesPerSeparator = 16;  // at least, or the states stay in one block
constexpr size_t kStatesPerCheckpoint = 1 << 14;

enum Mark : uint8_t { unseen, seen, separating };

// Marks the states that another part leads to, and returns how many each part has.
std::vector<size_t> mark_separator(const Chain& chain, size_t n_parts, Array<Mark>& marks) {
  std::vector<size_t> counts(n_parts);
  if (n_parts == 1) return counts;
  parallel_for(n_parts, [&](size_t part) {
    const Range own = even_part(chain.n_states, part, n_parts);
    for (int64_t k = chain.first_entry[own.begin]; k < chain.first_entry[own.end]; ++k) {
      const size_t next = chain.successors[k];
      if (next - own.begin < own.end - own.begin) continue;
      __atomic_store_n(reinterpret_cast<uint8_t*>(&marks[next]), separating, __ATOMIC_RELAXED);
    }
  });
  for (size_t part = 0; part < n_parts; ++part) {
    const Range own = even_part(chain.n_states, part, n_parts);
    counts[part] = std::count(marks.data() + own.begin, marks.data() + own.end, separating);
  }
  return counts;
}

// Lists the roots that have the mark, as a depth-first search among such states leaves them.
void search(const Chain& chain, Range roots, Mark wanted, Mark* marks, Range block,
            Ordering& ordering) {
  struct Visit {
    int32_t state;
    int64_t next_entry;
  };
  Array<Visit> path(block.end - block.begin);
  size_t depth = 0;
  // Follows the likeliest new successor for as long as there is one.
  const auto descend = [&](int32_t state) {
    while (marks[state] == wanted) {
      marks[state] = seen;
      const int64_t first = chain.first_entry[state], last = chain.first_entry[state + 1];
      path[depth++] = {state, first};
      double likeliest = 0;
      for (int64_t k = first; k < last; ++k) {
        if (chain.probabilities[k] > likeliest && marks[chain.successors[k]] == wanted) {
          likeliest = chain.probabilities[k];
          state = chain.successors[k];
        }
      }
    }
  };
  size_t place = block.begin;
  for (size_t root = roots.begin; root < roots.end; ++root) {
    descend(root);
    while (depth > 0) {
      Visit& visit = path[depth - 1];
      if (visit.next_entry < chain.first_entry[visit.state + 1]) {
        const int64_t k = visit.next_entry++;
        if (chain.probabilities[k] > 0) descend(chain.successors[k]);
        continue;
      }
      ordering.states[place] = visit.state;
      ordering.places[visit.state] = place;
      --depth;
      if (++place % kStatesPerCheckpoint == 0) checkpoint();
    }
  }
}

}  // namespace

Ordering flow_order(const Chain& chain) {
  const size_t n = chain.n_states;
  Ordering ordering{Array<int32_t>(n), Array<int32_t>(n), {}};
  Array<Mark> marks(n, unseen);
  std::vector<size_t> counts = mark_separator(chain, count_parts(n, kLeastBlock), marks);
  while (std::reduce(counts.begin(), counts.end()) * kStatesPerSeparator > n) {
    std::ranges::fill(marks, unseen);
    counts = mark_separator(chain, counts.size() / 2, marks);
  }
  const size_t n_parts = counts.size();
  size_t end = 0;
  for (size_t part = 0; part < n_parts; ++part) {
    const Range own = even_part(n, part, n_parts);
    ordering.blocks.push_back({end, end + (own.end - own.begin) - counts[part]});
    end = ordering.blocks.back().end;
  }
  ordering.blocks.push_back({end, n});
  parallel_for(n_parts, [&](size_t part) {
    search(chain, even_part(n, part, n_parts), unseen, marks.data(), ordering.blocks[part],
           ordering);
  });
  if (end < n) search(chain, {0, n}, separating, marks.data(), {end, n}, ordering);
  return ordering;
}

}  // namespace steepest::equations
