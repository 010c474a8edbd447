// One sparse row, as its owner stores it, against dense weights.
#pragma once

#include <cstddef>
#include <cstdint>

namespace steepest::sparse {

template <class Target>
double row_dot(size_t size, const int32_t* indices, const double* values, const double* weights);

template <class Target>
void add_row(size_t size, const int32_t* indices, const double* values, double scale,
             double* weights);

}  // namespace steepest::sparse
