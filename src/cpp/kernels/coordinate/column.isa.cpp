#include "kernels/coordinate/column.hpp"

#include "core/simd.hpp"

namespace steepest::STEEPEST_ISA {
namespace {

using coordinate::Column;

constexpr size_t kWidth = kLanes<double>;
constexpr size_t kSums = 4;  // independent sums hide the latency of an addition

// Each loop below is written once, for a `Place` that is one row or a vector's worth of rows.
struct OneRow {
  size_t row, entry;

  STEEPEST_INLINE double of(const double* vector) const { return vector[row]; }
  STEEPEST_INLINE void put(double* vector, double value) const { vector[row] = value; }
  STEEPEST_INLINE double round_into(float* copy, double value) const {
    return copy[entry] = static_cast<float>(value);
  }
};

struct SeveralRows {
  size_t row;

  STEEPEST_INLINE Vector<double> of(const double* vector) const { return load(vector + row); }
  STEEPEST_INLINE Vector<double> of(const float* vector) const {
    Vector<double> wide;
    // GCC turns this loop into one instruction, and __builtin_convertvector into three.
    for (size_t lane = 0; lane < kWidth; ++lane) wide[lane] = vector[row + lane];
    return wide;
  }
  STEEPEST_INLINE void put(double* vector, Vector<double> value) const {
    store(vector + row, value);
  }
  STEEPEST_INLINE Vector<double> round_into(float* copy, Vector<double> value) const {
    store(copy + row, __builtin_convertvector(value, Vector<float, kWidth>));
    return of(copy);
  }
};

template <class Value, class Term>
STEEPEST_INLINE double sum_dense(const Column column, const Term term) {
  const auto* values = static_cast<const Value*>(column.values);
  Vector<double> sums[kSums] = {};
  size_t i = 0;
  for (; i + kSums * kWidth <= column.size; i += kSums * kWidth) {
#pragma GCC unroll 4
    for (size_t part = 0; part < kSums; ++part) {
      const SeveralRows place{i + part * kWidth};
      sums[part] += term(place, place.of(values) - column.origin);
    }
  }
  for (; i + kWidth <= column.size; i += kWidth) {
    sums[0] += term(SeveralRows{i}, SeveralRows{i}.of(values) - column.origin);
  }
  const Vector<double> lanes = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  double total = 0;
  for (size_t lane = 0; lane < kWidth; ++lane) total += lanes[lane];
  for (; i < column.size; ++i) total += term(OneRow{i, i}, values[i] - column.origin);
  return total;
}

template <class Value, class Term>
STEEPEST_INLINE double sum_sparse(const Column column, const Term term) {
  const auto* values = static_cast<const Value*>(column.values);
  const auto at = [&](size_t k) {
    return term(OneRow{static_cast<uint32_t>(column.rows[k]), k}, double{values[k]});
  };
  double sums[kSums] = {};
  size_t k = 0;
  for (; k + kSums <= column.size; k += kSums) {
#pragma GCC unroll 4
    for (size_t part = 0; part < kSums; ++part) sums[part] += at(k + part);
  }
  for (; k < column.size; ++k) sums[0] += at(k);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// The sum of term(place, value) over the column. A sum that is not used costs nothing.
template <class Term>
STEEPEST_INLINE double sum_over(const Column& column, const Term term) {
  if (column.rows != nullptr) {
    return column.single ? sum_sparse<float>(column, term) : sum_sparse<double>(column, term);
  }
  return column.single ? sum_dense<float>(column, term) : sum_dense<double>(column, term);
}

// Eliminates from `N` vectors at a time, which stay in registers. Returns the first place left.
template <size_t N>
STEEPEST_INLINE size_t eliminate_runs(const double* rows, size_t stride, size_t n_rows, size_t at,
                                      size_t width, double* to) {
  for (; at + N * kWidth <= width; at += N * kWidth) {
    Vector<double> sums[N] = {};
    for (size_t k = 0; k < n_rows; ++k) {
      const double* row = rows + k * stride;
#pragma GCC unroll 8
      for (size_t v = 0; v < N; ++v) sums[v] += row[0] * load(row + at + v * kWidth);
    }
#pragma GCC unroll 8
    for (size_t v = 0; v < N; ++v) {
      double* place = to + at + v * kWidth;
      store(place, load(place) - sums[v]);
    }
  }
  return at;
}

}  // namespace
}  // namespace steepest::STEEPEST_ISA

namespace steepest::coordinate {

using namespace STEEPEST_ISA;

template <class>
double dot(const Column& column, const double* vector) {
  return sum_over(column, [=](auto place, auto x) { return x * place.of(vector); });
}

template <class>
double absolute_dot(const Column& column, const double* weights) {
  return sum_over(column, [=](auto place, auto x) { return larger(x, -x) * place.of(weights); });
}

template <class>
void add(const Column& column, double amount, double* vector) {
  sum_over(column, [=](auto place, auto x) {
    place.put(vector, place.of(vector) + amount * x);
    return x;
  });
}

template <class>
double coupled_dot(const Column& column, const Coupling& coupling) {
  return sum_over(column, [c = coupling](auto place, auto x) {
    return x * (place.of(c.own) - place.of(c.shares) * place.of(c.common));
  });
}

template <class>
void coupled_add(const Column& column, double amount, const Coupling& coupling) {
  sum_over(column, [amount, c = coupling](auto place, auto x) {
    place.put(c.own, place.of(c.own) + amount * x);
    place.put(c.common, place.of(c.common) + amount * x * place.of(c.shares));
    return x;
  });
}

template <class>
Moments moments(const Column& column, const double* weights) {
  double sum = 0;
  Vector<double> sums = {};
  const double squares = sum_over(column, [&](auto place, auto x) {
    const auto weighted = x * place.of(weights);
    if constexpr (sizeof(x) == sizeof(double)) {
      sum += weighted;
    } else {
      sums += weighted;
    }
    return weighted * x;
  });
  for (size_t lane = 0; lane < kWidth; ++lane) sum += sums[lane];
  return {sum, squares};
}

template <class>
double copy_scaled(const Column& column, double factor, const double* roots, float* copy) {
  return sum_over(column, [=](auto place, auto x) {
    const auto root = place.of(roots);
    return root * place.round_into(copy, x * root * factor);
  });
}

template <class>
void eliminate(const double* rows, size_t stride, size_t n_rows, size_t width, double* to) {
  size_t at = eliminate_runs<8>(rows, stride, n_rows, 0, width, to);
  at = eliminate_runs<3>(rows, stride, n_rows, at, width, to);
  at = eliminate_runs<1>(rows, stride, n_rows, at, width, to);
  for (; at < width; ++at) {
    double sum = 0;
    for (size_t k = 0; k < n_rows; ++k) sum += rows[k * stride] * rows[k * stride + at];
    to[at] -= sum;
  }
}

template void eliminate<Target>(const double*, size_t, size_t, size_t, double*);
template double dot<Target>(const Column&, const double*);
template double absolute_dot<Target>(const Column&, const double*);
template void add<Target>(const Column&, double, double*);
template double coupled_dot<Target>(const Column&, const Coupling&);
template void coupled_add<Target>(const Column&, double, const Coupling&);
template Moments moments<Target>(const Column&, const double*);
template double copy_scaled<Target>(const Column&, double, const double*, float*);

}  // namespace steepest::coordinate
