// Loops that only read a run of values.
#pragma once

#include <cstddef>

namespace steepest::vectors {

template <class Target, class T>
bool is_finite_run(const T* values, size_t size);

template <class Target>
double absolute_sum_of_run(const double* values, size_t size);

}  // namespace steepest::vectors
