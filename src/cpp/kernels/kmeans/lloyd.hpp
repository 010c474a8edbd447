// k-means: seeding, and Lloyd's iterations. No result depends on the number of threads.
#pragma once

#include "kernels/kmeans/points.hpp"

namespace steepest::kmeans {

struct Outcome {
  double inertia;
  size_t n_iter;
  bool elkan;  // whether the bounds were Elkan's, or else Hamerly's
};

// Moves the centres in place. It stops once their squared shifts add up to `tol` times the mean
// variance of a column.
template <class T>
Outcome run_lloyd(Points<T>& points, const double* weights, MatrixView<T> centres, size_t max_iter,
                  double tol, Label* labels);

// Greedy k-means++. It writes the row that `first` draws, then the best that each row of `draws`
// does. A draw is uniform from 0 to 1.
template <class T>
void choose_seeds(Points<T>& points, const double* weights, double first,
                  MatrixView<const double> draws, int64_t* seeds);

}  // namespace steepest::kmeans
