#include "kernels/markov/pieces.hpp"

#include <numeric>

namespace steepest::markov {
namespace {

constexpr size_t kLeastPiece = kStepGrain / 2;
constexpr size_t kLongInPart = 4;  // a sequence is long if fewer of its size fit a part

size_t count_steps(const Chain& chain, span<const size_t> sequences) {
  size_t total = 0;
  for (size_t s : sequences) total += length(chain.steps_of(s));
  return total;
}

size_t parts_for(size_t n_steps, size_t most_parts) {
  return std::min(count_parts(n_steps, kStepGrain), most_parts);
}

// A sequence goes to the part that holds its middle.
void share_short(const Chain& chain, span<const size_t> sequences, size_t most_parts, Plan& plan) {
  const size_t total = count_steps(chain, sequences), n_parts = parts_for(total, most_parts);
  size_t before = 0, part_end = 0;
  for (size_t s : sequences) {
    const size_t size = length(chain.steps_of(s)), middle = before + size / 2;
    if (middle >= part_end) {
      plan.short_parts.emplace_back();
      part_end = ((middle * n_parts / total + 1) * total + n_parts - 1) / n_parts;
    }
    plan.short_parts.back().push_back(s);
    before += size;
  }
}

// A cut that would leave a very short piece moves to the sequence's end.
void cut_long(const Chain& chain, span<const size_t> sequences, size_t most_parts, Plan& plan) {
  const size_t total = count_steps(chain, sequences), n_parts = parts_for(total, most_parts);
  size_t before = 0, part = 0;
  for (size_t s : sequences) {
    const Range whole = chain.steps_of(s);
    plan.long_sequences.push_back({plan.pieces.size(), 0});
    for (size_t first = whole.begin; first < whole.end;) {
      const auto part_end = [&] { return even_part(total, part, n_parts).end; };
      while (part + 1 < n_parts && part_end() < before + kLeastPiece) ++part;
      const size_t room = part_end() - before, left = whole.end - first;
      const size_t size = left < room + kLeastPiece ? left : room;
      if (plan.pieces.empty() || plan.pieces.back().part != part) {
        plan.long_parts.push_back({plan.pieces.size(), 0});
      }
      plan.pieces.push_back({s, part, {first, first + size}, whole});
      plan.long_parts.back().end = plan.long_sequences.back().end = plan.pieces.size();
      first += size;
      before += size;
    }
  }
}

}  // namespace

Plan::Plan(const Chain& chain, span<const size_t> sequences, size_t most_parts) {
  const size_t total = count_steps(chain, sequences), n_parts = parts_for(total, most_parts);
  const size_t least_long = std::max(total / n_parts / kLongInPart, kLeastLong);
  std::vector<size_t> short_ones, long_ones;
  for (size_t s : sequences) {
    const bool is_long = n_parts > 1 && length(chain.steps_of(s)) >= least_long;
    (is_long ? long_ones : short_ones).push_back(s);
  }
  share_short(chain, short_ones, most_parts, *this);
  cut_long(chain, long_ones, most_parts, *this);
}

std::vector<size_t> all_sequences(const Chain& chain) {
  std::vector<size_t> sequences(chain.n_sequences());
  std::iota(sequences.begin(), sequences.end(), 0);
  return sequences;
}

}  // namespace steepest::markov
