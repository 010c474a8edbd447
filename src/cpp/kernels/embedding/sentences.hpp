// Trains word2vec on sentences. Threads write to the same vectors, with no lock.
#pragma once

#include "kernels/embedding/windows.hpp"

namespace steepest::embedding {

struct Sampling {
  size_t window;
  const uint32_t* keep;   // for each word, the largest draw at which it stays
  const uint32_t* noise;  // for each word, the largest draw at which it stands, then its alias
  size_t n_words;
  uint64_t key;
};

// Where the first word lies among those of all epochs, and the rate by that position.
struct Progress {
  uint64_t position;
  double first_rate, slope, last_rate;
};

struct Outcome {
  double loss = 0;
  size_t n_predictions = 0;
};

Outcome train_sentences(const Model& model, const Sampling& sampling, const Progress& progress,
                        span<const int64_t> starts, const int32_t* words);

}  // namespace steepest::embedding
