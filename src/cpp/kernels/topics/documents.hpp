// Topic models' work on one document. Rows of topics are padded with zeros.
#pragma once

#include "core/array.hpp"
#include "linalg/matrix.hpp"

namespace steepest::topics {

using linalg::kPad;

struct Sampler {
  size_t n_topics, width, n_documents, n_words;
  float alpha, beta;
  int32_t *document_counts, *word_counts;
  int64_t* totals;
  uint64_t key;
};

inline constexpr size_t kScratchRows = 3;

// Tokens that wait for their draws.
struct Run {
  const int32_t *documents, *words;
  int32_t* topics;
  size_t size;
  uint64_t position;  // of the next random number
  int64_t* totals;
  float* scratch;  // kScratchRows rows, with zeros as their padding

  void advance(size_t count) {
    documents += count;
    words += count;
    topics += count;
    position += count;
    size -= count;
  }
};

// Draws new topics for the next `size` tokens of one run, or of two that share no counts. Each draw
// waits for the one before it, so two runs in turn take little longer than one.
template <class Target>
void resample_tokens(const Sampler& sampler, const Run* runs, size_t n_runs, size_t size);

struct Inference {
  size_t n_topics, width;
  const double* weights;  // a row for each word
  double prior, tol;
  bool plain;
  double* scratch;  // two rows
};

struct Document {
  const int32_t* words;
  const double* counts;
  size_t size;
  double* mixture;  // not padded
};

// Takes up to n_steps steps, and returns whether the mixture has settled.
template <class Target>
bool refine_mixture(const Inference& inference, const Document& document, size_t n_steps);

// Writes the document's affinities for the topics, and each word's ratio of its count to
// affinities . weights. Returns the sum of count * log(affinities . weights).
template <class Target>
double weigh_words(const Inference& inference, const Document& document, double* affinities,
                   double* ratios);

// Adds ratio * affinities * weights to the row of `counts` of each chosen word of a document.
template <class Target>
void count_topics(const Inference& inference, const int32_t* words, const double* affinities,
                  const double* ratios, const uint32_t* chosen, size_t n_chosen, double* counts);

}  // namespace steepest::topics
