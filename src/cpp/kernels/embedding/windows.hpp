// The gradient steps of word2vec, on windows whose words and noise are already drawn.
#pragma once

#include <cstdint>

#include "core/array.hpp"

namespace steepest::embedding {

// One step takes up to this many context words of skip-gram, and this many targets.
inline constexpr size_t kGroup = 3, kTargets = 6;

struct Model {
  float* inputs;
  float* outputs;
  size_t width;  // of a row of either, padded
  bool skipgram;
  size_t n_targets;  // the centre word and the noise words
};

// Places in an array of words. The context is the end - begin - 1 words from `begin` on, with those
// from `centre` on moved up by one. It is not empty, and for skip-gram has at most kGroup words.
struct Window {
  size_t begin, centre, end;
  float rate;
};

// `targets` has n_targets words for each window, the centre first. `scratch` has room for two
// rows. Returns the sum of the losses.
template <class Target>
double train_windows(const Model& model, const int32_t* words, const Window* windows,
                     size_t n_windows, const int32_t* targets, float* scratch);

}  // namespace steepest::embedding
