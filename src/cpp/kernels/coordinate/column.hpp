// The loops over one column, in which coordinate descent spends its time.
#pragma once

#include <cstddef>
#include <cstdint>

namespace steepest::coordinate {

struct Column {
  const int32_t* rows;  // rising; null if every row has a value
  const void* values;
  bool single;  // whether the values are floats, not doubles
  size_t size;
  double origin = 0;  // subtracted from each value, if every row has one
};

[[gnu::always_inline]] inline Column as_column(const double* values, size_t size) {
  return {nullptr, values, false, size};
}

struct Moments {
  double sum, squares;
};

// One class's part of a product with the Hessian of softmax, which is own - shares * common.
struct Coupling {
  double* own;
  const double* shares;
  double* common;
};

template <class Target>
double dot(const Column& column, const double* vector);

template <class Target>
double absolute_dot(const Column& column, const double* weights);

// vector += amount * column
template <class Target>
void add(const Column& column, double amount, double* vector);

template <class Target>
double coupled_dot(const Column& column, const Coupling& coupling);

template <class Target>
void coupled_add(const Column& column, double amount, const Coupling& coupling);

template <class Target>
Moments moments(const Column& column, const double* weights);

// Writes each value times `factor` and its row's root. Returns the copy's product with the roots.
template <class Target>
double copy_scaled(const Column& column, double factor, const double* roots, float* copy);

// Subtracts from `to` each of the rows, times its own first element. They are `stride` apart.
template <class Target>
void eliminate(const double* rows, size_t stride, size_t n_rows, size_t width, double* to);

}  // namespace steepest::coordinate
