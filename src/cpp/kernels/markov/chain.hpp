// Inference in a hidden Markov model, over many sequences.
#pragma once

#include "core/array.hpp"
#include "linalg/matrix.hpp"

namespace steepest::markov {

inline constexpr size_t kMaxStates = 4096;

struct Chain {
  size_t n_states;
  const double *start, *transitions;
  MatrixView<const double> log_table;  // a row of each state's log probability, for each symbol
  const int64_t* symbols;              // of the steps; if null, each step has its own row
  span<const int64_t> starts;          // of the sequences, none of which is empty

  size_t row_of(size_t step) const { return symbols ? symbols[step] : step; }
  size_t n_sequences() const { return starts.size() - 1; }
  Range steps_of(size_t sequence) const {
    return {static_cast<size_t>(starts[sequence]), static_cast<size_t>(starts[sequence + 1])};
  }
};

// Sums of posteriors: at first steps, of pairs of states, and for each row of the table.
struct Expected {
  double *first, *moves, *rows;
};

// Each writes the log probability of every sequence. Expected counts are written unless they are
// null. Threads change those by rounding alone, and Viterbi's paths not at all.
void forward_backward(const Chain& chain, bool scaled, double* logs, const Expected* expected);
void viterbi(const Chain& chain, double* logs, int64_t* states);

}  // namespace steepest::markov
