// The hot loops of k-means. A dense distance is a sum of squared differences, which is as accurate
// far from the origin as near it. One pair gets the same bits from each function here.
#pragma once

#include "core/array.hpp"
#include "linalg/matrix.hpp"

namespace steepest::kmeans {

using Label = int32_t;

// A table of squared distances has a row for each centre, and a column for each of this many
// points.
inline constexpr size_t kBlock = 64;
// From this many columns a vector runs along a point. Below, it holds one column of several points.
inline constexpr size_t kWide = 32;
// Rows of bounds, and of transposed centres, are padded to a multiple of this many bytes.
inline constexpr size_t kPadBytes = 64;

// The two least entries in each column of a table. The first of equals is the nearest.
template <class T>
struct NearestTwo {
  Label labels[kBlock];
  T first[kBlock];
  T second[kBlock];
};

// Elkan's bounds (2003) on distances, which are not squared.
template <class T>
struct CentreBounds {
  Label* labels;
  T* upper;             // on the distance from a point's own centre
  MatrixView<T> lower;  // on that from each other centre; infinite for its own, and for padding
  const T* shifts;      // how far each centre has moved since, padded with zeros
  T slack;              // the relative error that a bound allows for
};

template <class Target, class T>
void fill_table(MatrixView<const T> points, const size_t* rows, size_t count,
                MatrixView<const T> centres, T* table);

// The squared distance of each point in a range from its own centre.
template <class Target, class T>
void own_distances(MatrixView<const T> points, Range rows, MatrixView<const T> centres,
                   const Label* labels, T* distances);

template <class Target, class T>
void find_nearest_two(const T* table, size_t n_centres, size_t count, NearestTwo<T>& nearest);

// Gives wide points their nearest centres, and measures only the pairs that the bounds leave open.
template <class Target, class T>
void relabel(MatrixView<const T> points, Range rows, MatrixView<const T> centres,
             const CentreBounds<T>& bounds);

// Adds weight * (point - anchor) to the sums, and returns the point's L1 norm.
template <class Target, class T>
double add_gap(const T* point, const double* anchor, size_t size, double weight, double* sums);

// The product of a sparse row and a padded matrix.
template <class Target>
void sparse_product(const int32_t* columns, const double* values, size_t size,
                    MatrixView<const double> matrix, double* product);

}  // namespace steepest::kmeans
