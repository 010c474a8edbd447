// Collapsed Gibbs sampling of topics, on many threads.
//
// Documents and words are each dealt into n parts, which makes n * n blocks of tokens. In round r,
// part p of the documents takes its block with part (p + r) % n of the words. So no two threads
// share a row of counts, and only the totals of the topics are out of date.
#pragma once

#include "kernels/topics/documents.hpp"
#include "linalg/csr.hpp"

namespace steepest::topics {

// The part of each document and of each word.
struct Deal {
  size_t n_parts;
  const int64_t *documents, *words;
};

// The block of part p and round r is number p * n + r. Its tokens keep the order of the corpus.
struct Arrangement {
  Array<int64_t> block_starts;
  Array<int32_t> documents, words;
};

struct Blocks {
  size_t n_parts;
  const int64_t* starts;
  const int32_t *documents, *words;
  int32_t* topics;
};

// Each of these throws std::invalid_argument if a number is out of range.
Arrangement arrange_tokens(const linalg::Csr<int32_t, const double>& corpus, size_t n_words,
                           const Deal& deal);

// Adds the tokens to the sampler's counts.
void count_tokens(const Sampler& sampler, const Blocks& blocks);

void gibbs_sweep(const Sampler& sampler, const Blocks& blocks, uint64_t position);

}  // namespace steepest::topics
