// The Cholesky factors that precondition Newton's method, with a block for each class.
#pragma once

#include "core/array.hpp"
#include "linalg/matrix.hpp"

namespace steepest::logistic {

// Writes the upper triangle U of gram = U'U, on one thread. Only the upper triangle of `gram` is
// read. Returns false, with `upper` unfinished, if it is not positive definite.
template <class T>
bool factorise(MatrixView<const T> gram, MatrixView<T> upper);

// Finishes some padded rows of a factor, from which all earlier rows have been eliminated. The view
// starts on the diagonal. Returns false at a pivot that is not positive.
template <class Target, class T>
bool eliminate(const MatrixView<T>& band);

template <class T>
struct Equations {
  MatrixView<const T> upper;
  T* vector;  // the right side, and then the solution
};

// Solves U'U x = vector for each, side by side.
template <class T>
void solve_all(span<const Equations<T>> systems);

template <class Target, class T>
void substitute(const Equations<T>& system);

}  // namespace steepest::logistic
