// The losses of a batch, and their gradient by the network's outputs.
#pragma once

#include <cmath>

#include "kernels/neural/pass.hpp"

namespace steepest::neural {

template <class T>
struct Targets {
  enum Loss { squared_error, cross_entropy, binary_cross_entropy, poisson } loss;
  const int64_t* classes;  // for cross-entropy
  const T* values;         // for the others
  const double* weights;
};

// `slopes` holds the exponentials of the scores less their largest.
template <class T>
double cross_entropy(const T* scores, size_t size, size_t own, T share, T* slopes) {
  double total = 0;
  for (size_t j = 0; j < size; ++j) total += slopes[j];
  const auto factor = static_cast<T>(share / total);
  for (size_t j = 0; j < size; ++j) slopes[j] *= factor;
  slopes[own] -= share;
  return std::log(total) + (*std::max_element(scores, scores + size) - scores[own]);
}

// `slopes` holds the sigmoids of the scores.
template <class T>
double binary_cross_entropy(const T* scores, size_t size, const T* targets, T share, T* slopes) {
  // A factor is at least a half, so this many can share a logarithm.
  constexpr size_t kFactors = 512;
  double loss = 0;
  for (size_t begin = 0; begin < size; begin += kFactors) {
    double product = 1;
    for (size_t j = begin; j < std::min(begin + kFactors, size); ++j) {
      loss += scores[j] * ((scores[j] > 0) - targets[j]);
      product *= std::max(slopes[j], 1 - slopes[j]);
      slopes[j] = share * (slopes[j] - targets[j]);
    }
    loss -= std::log(product);
  }
  return loss;
}

template <class T>
double squared_error(const T* scores, size_t size, const T* targets, T share, T* slopes) {
  double loss = 0;
  for (size_t j = 0; j < size; ++j) {
    const T error = scores[j] - targets[j];
    loss += static_cast<double>(error) * error;
    slopes[j] = share * error;
  }
  return loss / 2;
}

// Half the deviance. Past a mean far above the count, the exponential goes on as its tangent.
template <class T>
double poisson(const T* scores, size_t size, const T* counts, T share, T* slopes) {
  constexpr double kMostOvershoot = 1e4;
  double loss = 0;
  for (size_t j = 0; j < size; ++j) {
    const double count = counts[j], score = scores[j];
    const double ceiling = kMostOvershoot * (1 + count);
    const double mean = std::min(std::exp(score), ceiling);
    loss += mean - count;
    if (mean == ceiling) loss += mean * (score - std::log(ceiling));
    if (count > 0) loss += count * (std::log(count) - score);
    slopes[j] = static_cast<T>(share * (mean - count));
  }
  return loss;
}

// Returns the weighted sum of some samples' losses. The gradient is that of `unit` times the sum.
template <class T>
double find_losses(Tensor<T>& output, Range samples, const Targets<T>& targets,
                   const int64_t* chosen, double unit) {
  const MatrixView<T> scores = output.values(samples), slopes = output.gradient(samples);
  const size_t size = output.shape.channels;
  const bool softmax = targets.loss == Targets<T>::cross_entropy;
  if (softmax || targets.loss == Targets<T>::binary_cross_entropy) {
    for (size_t i = 0; i < scores.rows; ++i) {
      const T top = softmax ? *std::max_element(scores.row(i), scores.row(i) + size) : 0;
      for (size_t j = 0; j < size; ++j) slopes.row(i)[j] = scores.row(i)[j] - top;
    }
    STEEPEST_DISPATCH(linalg::activate, Activation{softmax ? Activation::exp : Activation::sigmoid},
                      slopes);
  }
  const auto by_values = targets.loss == Targets<T>::squared_error ? squared_error<T>
                         : targets.loss == Targets<T>::poisson     ? poisson<T>
                                                                   : binary_cross_entropy<T>;
  double total = 0;
  for (size_t i = 0; i < scores.rows; ++i) {
    const size_t row = chosen[samples.begin + i];
    const auto share = static_cast<T>(targets.weights[row] * unit);
    total +=
        targets.weights[row] *
        (softmax
             ? cross_entropy(scores.row(i), size, targets.classes[row], share, slopes.row(i))
             : by_values(scores.row(i), size, targets.values + row * size, share, slopes.row(i)));
    std::fill(slopes.row(i) + size, slopes.row(i) + slopes.columns, 0);
  }
  output.finish_gradient(slopes);
  return total;
}

}  // namespace steepest::neural
