// Shares out sequences among threads, and cuts the long ones into pieces.
//
// A pass over a piece needs the message that its neighbour sends. Most chains soon forget, so a
// short warm-up finds that message without waiting. Each guess is then checked against what the
// neighbour did send, and a piece whose guess was wrong is run again. A chain that never forgets
// thus costs about what it would on one thread.
#pragma once

#include "core/pool.hpp"
#include "kernels/markov/chain.hpp"

namespace steepest::markov {

inline constexpr size_t kStepGrain = 1 << 11;         // steps worth a thread
inline constexpr size_t kLeastLong = 2 * kStepGrain;  // a shorter sequence is never cut

using Message = Array<double>;  // a number for each state, or empty if there is none

enum class Direction { forward, backward };

inline size_t length(Range range) { return range.end - range.begin; }

struct Piece {
  size_t sequence, part;
  Range steps, whole;  // of the piece, and of its sequence

  bool opens() const { return steps.begin == whole.begin; }
  bool closes() const { return steps.end == whole.end; }
};

// The short sequences and the long ones are each shared evenly among at most so many parts.
struct Plan {
  Plan(const Chain& chain, span<const size_t> sequences, size_t most_parts);

  std::vector<std::vector<size_t>> short_parts;   // lists of sequences
  std::vector<Piece> pieces;                      // of the long sequences, in order
  std::vector<Range> long_parts, long_sequences;  // ranges of pieces
};

// Every sequence's number.
std::vector<size_t> all_sequences(const Chain& chain);

// What a piece was given in a pass, and what it sent on.
struct Seam {
  Message received, sent;
};

// Runs a pass over all the pieces, in the direction of its class. It has these members:
//   Message first(i): what piece i receives, if it begins the pass over its sequence
//   Message warm_up(i, steps): a guess at what it receives, from those steps alone
//   Message run(i, received): what it sends on; it replaces any earlier run of that piece
//   bool agree(a, b): whether two numbers of messages are as good as equal
// A piece that sends nothing ends the pass over its sequence.
template <class Pass>
class Relay {
 public:
  Relay(const Plan& plan, Pass& pass) : plan_(plan), pass_(pass), seams_(plan.pieces.size()) {}

  std::vector<Seam> run() && {
    parallel_for(plan_.long_parts.size(), [&](size_t part) {
      const Range pieces = plan_.long_parts[part];
      for (size_t i = pieces.begin; i < pieces.end; ++i) speculate(i);
    });
    std::vector<Range> broken = plan_.long_sequences;
    std::erase_if(broken, [&](Range pieces) { return holds(pieces); });
    parallel_for(broken.size(), [&](size_t s) { repair(broken[s]); });
    return std::move(seams_);
  }

 private:
  static constexpr bool kForward = Pass::kDirection == Direction::forward;
  static constexpr size_t kFirstWindow = 32;

  void speculate(size_t i) {
    const bool begins = kForward ? plan_.pieces[i].opens() : plan_.pieces[i].closes();
    Seam& seam = seams_[i];
    seam.received = begins ? pass_.first(i) : guess(i);
    if (begins || !seam.received.empty()) seam.sent = pass_.run(i, seam.received);
  }

  // Doubles the warm-up until that changes nothing. It gives up before it costs more than the
  // piece.
  Message guess(size_t i) {
    const Range steps = plan_.pieces[i].steps, whole = plan_.pieces[i].whole;
    const size_t room = kForward ? steps.begin - whole.begin : whole.end - steps.end;
    Message shorter;
    for (size_t size = kFirstWindow; size <= std::min(room, length(steps) / 2); size *= 2) {
      const size_t first = kForward ? steps.begin - size : steps.end;
      Message longer = pass_.warm_up(i, {first, first + size});
      if (longer.empty() || agree(longer, shorter)) return longer;
      shorter = std::move(longer);
    }
    return {};
  }

  bool agree(const Message& a, const Message& b) const {
    return !a.empty() && std::ranges::equal(a, b, Pass::agree);
  }

  bool holds(Range pieces) const {
    for (size_t i = pieces.begin; i + 1 < pieces.end; ++i) {
      if (!agree(seams_[i + !kForward].sent, seams_[i + kForward].received)) return false;
    }
    return true;
  }

  void repair(Range pieces) {
    for (size_t k = 1; k < length(pieces); ++k) {
      const size_t i = kForward ? pieces.begin + k : pieces.end - 1 - k;
      const Message& sent = seams_[kForward ? i - 1 : i + 1].sent;
      if (sent.empty()) return;
      if (!agree(sent, seams_[i].received)) seams_[i] = {sent, pass_.run(i, sent)};
    }
  }

  const Plan& plan_;
  Pass& pass_;
  std::vector<Seam> seams_;
};

}  // namespace steepest::markov
