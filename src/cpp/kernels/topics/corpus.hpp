// Topic models' passes over a corpus.
#pragma once

#include "kernels/topics/documents.hpp"
#include "linalg/csr.hpp"

namespace steepest::topics {

// Each document's words rise. Each token has a level in a tree as its topic.
struct Tokens {
  span<const int64_t> starts;
  const int32_t* words;
  int32_t* topics;
};

// `counts` is like the weights, or null. No result depends on the number of threads.
void infer_mixtures(const Inference& inference, const linalg::Csr<int32_t, const double>& corpus,
                    size_t n_words, size_t max_iter, double* mixtures, double* logs,
                    double* counts);

struct TreePrior {
  size_t n_words;
  double alpha, gamma;
  span<const double> etas;  // one for each level
};

// `paths` has each document's node at each level. A child's number is above its parent's.
void tree_sweep(const TreePrior& prior, const Tokens& tokens, int64_t* paths, uint64_t key,
                uint64_t position);

}  // namespace steepest::topics
