// x times the normal distribution function of x, over padded matrices.
#pragma once

#include "linalg/matrix.hpp"

namespace steepest::neural {

template <class Target, class T>
void apply_gelu(const MatrixView<T>& x, const MatrixView<T>& to);

template <class Target, class T>
void differentiate_gelu(const MatrixView<T>& x, const MatrixView<T>& gradient,
                        const MatrixView<T>& to);

}  // namespace steepest::neural
