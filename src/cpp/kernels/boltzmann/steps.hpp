// Contrastive divergence for a restricted Boltzmann machine.
#pragma once

#include "core/array.hpp"
#include "linalg/matrix.hpp"

namespace steepest::boltzmann {

// Rows of hidden units are padded, and the padding of the weights and the bias is zero.
template <class T>
struct Machine {
  MatrixView<T> weights;  // a row for each visible unit
  T* visible_bias;
  T* hidden_bias;
  size_t n_hidden;
  MatrixView<T> chains;  // hidden states, a row for each
};

struct Schedule {
  double rate;
  size_t n_gibbs_steps;
  bool persistent;
  uint64_t key, n_steps;  // taken before
};

// Takes a step for each run of as many rows as there are chains.
template <class T>
void contrastive_steps(const Machine<T>& machine, MatrixView<const T> rows,
                       const Schedule& schedule);

// Adds the bias to each row of fields, and turns these log odds into chances.
template <class T>
void unit_chances(MatrixView<T> fields, const T* bias);

}  // namespace steepest::boltzmann
