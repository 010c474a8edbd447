// How far the labels of each term's texts stray from their priors.
#pragma once

#include "linalg/csr.hpp"

namespace steepest::labels {

// Text i holds the terms from terms[starts[i]] to before terms[starts[i + 1]].
template <class Index>
struct Presence {
  span<const int64_t> starts;
  span<const Index> terms;
};

// A row for each label, with the positive weights of its texts.
using TextsByLabel = linalg::Csr<int64_t, const double>;

// Writes, for each term, the sum of (count + prior) log(1 + count / prior) over the labels that
// occur with it, where count is the weight of the label's texts that hold the term.
template <class Index>
void label_gains(const Presence<Index>& presence, const TextsByLabel& by_label,
                 const double* priors, span<double> gains);

}  // namespace steepest::labels
