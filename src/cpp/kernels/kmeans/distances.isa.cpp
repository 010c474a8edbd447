#include "kernels/kmeans/distances.hpp"

#include "core/tiles.hpp"

namespace steepest::STEEPEST_ISA {
namespace {

using kmeans::kBlock;
using kmeans::kWide;
using kmeans::Label;

// Four by two sums hide the latency of a multiply-add, and leave registers for the differences.
constexpr size_t kLong = 4, kShort = 2;

template <class T>
constexpr T kInfinity = static_cast<T>(__builtin_inf());

STEEPEST_INLINE float root_of(float x) { return __builtin_sqrtf(x); }
STEEPEST_INLINE double root_of(double x) { return __builtin_sqrt(x); }

// Writes the squared distance of a[r] from b[c] to out[c * kBlock + r]. They are wide.
template <class T, size_t Rows, size_t Columns>
STEEPEST_INLINE void wide_tile(const T* const* a, const T* const* b, size_t size, T* out) {
  Tile<T, Rows, Columns> tile;
  size_t j = 0;
  for (; j + kLanes<T> <= size; j += kLanes<T>) {
    tile.each([&](size_t r, size_t c, Vector<T>& sum) {
      const Vector<T> gap = load(a[r] + j) - load(b[c] + j);
      sum += gap * gap;
    });
  }
  if (j < size) {
    // The last vector overlaps the one before, whose lanes are left out.
    static constexpr T kPlaces[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const size_t last = size - kLanes<T>;
    const auto fresh = load(kPlaces) >= static_cast<T>(j - last);
    tile.each([&](size_t r, size_t c, Vector<T>& sum) {
      const Vector<T> gap = fresh ? load(a[r] + last) - load(b[c] + last) : Vector<T>{};
      sum += gap * gap;
    });
  }
  tile.each([&](size_t r, size_t c, Vector<T> sum) { out[c * kBlock + r] = sum_lanes<T>(sum); });
}

template <class T>
void fill_wide(MatrixView<const T> points, const size_t* rows, size_t count,
               MatrixView<const T> centres, T* table) {
  for (size_t i = 0; i < count; i += kLong) {
    const T* some[kLong];
    for (size_t r = 0; r < kLong; ++r) some[r] = points.row(rows[smaller(i + r, count - 1)]);
    for (size_t c = 0; c < centres.rows; c += kShort) {
      with_count<kShort>(centres.rows - c, [&]<size_t Columns>() {
        const T* others[Columns];
        for (size_t r = 0; r < Columns; ++r) others[r] = centres.row(c + r);
        wide_tile<T, kLong, Columns>(some, others, points.columns, table + c * kBlock + i);
      });
    }
  }
}

template <class T>
void fill_narrow(MatrixView<const T> points, const size_t* rows, size_t count,
                 MatrixView<const T> centres, T* table) {
  constexpr size_t kStrip = kShort * kLanes<T>;
  const size_t n_padded = (count + kStrip - 1) / kStrip * kStrip;
  alignas(kVectorBytes) T columns[kWide][kBlock];
  constexpr size_t kGathered = kLanes<T> < kLong ? kLanes<T> : kLong;
  for (size_t i = 0; i < n_padded; i += kGathered) {
    const T* some[kGathered];
    for (size_t r = 0; r < kGathered; ++r) some[r] = points.row(rows[smaller(i + r, count - 1)]);
    for (size_t j = 0; j < points.columns; ++j) {
      Vector<T, kGathered> column = {};
      for (size_t r = 0; r < kGathered; ++r) column[r] = some[r][j];
      store(columns[j] + i, column);
    }
  }
  for (size_t c = 0; c < centres.rows; c += kLong) {
    with_count<kLong>(centres.rows - c, [&]<size_t Rows>() {
      for (size_t i = 0; i < n_padded; i += kStrip) {
        Tile<T, Rows, kShort> tile;
        for (size_t j = 0; j < points.columns; ++j) {
          tile.each([&](size_t r, size_t v, Vector<T>& sum) {
            const Vector<T> gap = load(columns[j] + i + v * kLanes<T>) - centres.row(c + r)[j];
            sum += gap * gap;
          });
        }
        tile.each([&](size_t r, size_t v, Vector<T> sum) {
          store(table + (c + r) * kBlock + i + v * kLanes<T>, sum);
        });
      }
    });
  }
}

template <class T>
STEEPEST_INLINE T squared_distance(const T* point, const T* centre, size_t size) {
  T sum = 0;
  if (size >= kWide) {
    wide_tile<T, 1, 1>(&point, &centre, size, &sum);
    return sum;
  }
  for (size_t j = 0; j < size; ++j) sum += (point[j] - centre[j]) * (point[j] - centre[j]);
  return sum;
}

// Lowers one point's bounds by the centres' shifts, and says whether any is within `upper`.
template <class T>
STEEPEST_INLINE bool loosen(T* lower, const T* shifts, size_t size, T shrink, T upper) {
  Vector<T> least = Vector<T>{} + kInfinity<T>;
  for (size_t c = 0; c < size; c += kLanes<T>) {
    const Vector<T> bound = load(lower + c) * shrink - load(shifts + c);
    store(lower + c, bound);
    least = smaller(least, bound);
  }
  return lane_bits(least <= upper) != 0;
}

// One point's search for its nearest centre, which measures a few rivals at a time.
template <class T>
struct Search {
  const T* point;
  MatrixView<const T> centres;
  T* lower;
  T slack;
  size_t best;
  T least = squared_distance(point, centres.row(best), centres.columns);
  T upper = root_of(least) * (1 + slack);

  STEEPEST_INLINE void measure(const size_t* rivals, size_t count) {
    T found[kLong];
    with_count<kLong>(count, [&]<size_t Rows>() {
      const T* some[Rows];
      for (size_t r = 0; r < Rows; ++r) some[r] = centres.row(rivals[r]);
      wide_tile<T, Rows, 1>(some, &point, centres.columns, found);
    });
    for (size_t r = 0; r < count; ++r) {
      lower[rivals[r]] = root_of(found[r]) * (1 - slack);
      if (found[r] < least || (found[r] == least && rivals[r] < best)) {
        best = rivals[r];
        least = found[r];
        upper = root_of(least) * (1 + slack);
      }
    }
  }

  STEEPEST_INLINE void run() {
    const size_t own = best;
    const T own_bound = root_of(least) * (1 - slack);
    size_t rivals[kLong], count = 0;
    for (size_t first = 0; first < centres.rows; first += kLanes<T>) {
      for (auto open = lane_bits(load(lower + first) <= upper); open != 0; open &= open - 1) {
        rivals[count] = first + __builtin_ctzll(open);
        count += rivals[count] < centres.rows;  // an infinite distance opens the padding too
        if (count < kLong) continue;
        measure(rivals, count);
        count = 0;
      }
    }
    if (count != 0) measure(rivals, count);
    lower[own] = own_bound;
    lower[best] = kInfinity<T>;
  }
};

}  // namespace
}  // namespace steepest::STEEPEST_ISA

namespace steepest::kmeans {

using namespace STEEPEST_ISA;

template <class, class T>
void fill_table(MatrixView<const T> points, const size_t* rows, size_t count,
                MatrixView<const T> centres, T* table) {
  if (points.columns >= kWide) return fill_wide(points, rows, count, centres, table);
  fill_narrow(points, rows, count, centres, table);
}

template <class, class T>
void own_distances(MatrixView<const T> points, Range rows, MatrixView<const T> centres,
                   const Label* labels, T* distances) {
  for (size_t i = rows.begin; i < rows.end; ++i) {
    distances[i] = squared_distance(points.row(i), centres.row(labels[i]), points.columns);
  }
}

template <class, class T>
void find_nearest_two(const T* table, size_t n_centres, size_t count, NearestTwo<T>& nearest) {
  for (size_t i = 0; i < count; i += kLanes<T>) {
    Vector<T> first = load(table + i), second = Vector<T>{} + kInfinity<T>;
    decltype(first < second) labels = {}, label = {};
    for (size_t c = 1; c < n_centres; ++c) {
      const Vector<T> distance = load(table + c * kBlock + i);
      label += 1;
      labels = distance < first ? label : labels;
      second = smaller(second, larger(distance, first));
      first = smaller(distance, first);
    }
    store(nearest.labels + i, __builtin_convertvector(labels, Vector<Label, kLanes<T>>));
    store(nearest.first + i, first);
    store(nearest.second + i, second);
  }
}

template <class, class T>
void relabel(MatrixView<const T> points, Range rows, MatrixView<const T> centres,
             const CentreBounds<T>& bounds) {
  const CentreBounds<T> b = bounds;
  for (size_t first = rows.begin; first < rows.end; first += kBlock) {
    size_t open[kBlock], count = 0;
    for (size_t i = first; i < smaller(first + kBlock, rows.end); ++i) {
      b.upper[i] = b.upper[i] * (1 + b.slack) + b.shifts[b.labels[i]];
      open[count] = i;
      count += loosen(b.lower.row(i), b.shifts, b.lower.columns, 1 - b.slack, b.upper[i]);
    }
    for (size_t place = 0; place < count; ++place) {
      const size_t i = open[place];
      const T* next = points.row(open[smaller(place + 1, count - 1)]);
      for (size_t j = 0; j < points.columns; j += kPadBytes / sizeof(T))
        __builtin_prefetch(next + j);
      Search<T> search{points.row(i), centres, b.lower.row(i), b.slack, size_t(b.labels[i])};
      search.run();
      b.labels[i] = static_cast<Label>(search.best);
      b.upper[i] = search.upper;
    }
  }
}

template <class, class T>
double add_gap(const T* point, const double* anchor, size_t size, double weight, double* sums) {
  constexpr size_t kStep = kLanes<double>;
  Vector<double> norms = {};
  size_t j = 0;
  for (; j + kStep <= size; j += kStep) {
    const auto values = __builtin_convertvector((load<T, kStep>(point + j)), Vector<double>);
    store(sums + j, load(sums + j) + weight * (values - load(anchor + j)));
    norms += larger(values, -values);
  }
  double norm = sum_lanes<double>(norms);
  for (; j < size; ++j) {
    sums[j] += weight * (point[j] - anchor[j]);
    norm += __builtin_fabs(point[j]);
  }
  return norm;
}

template <class>
void sparse_product(const int32_t* columns, const double* values, size_t size,
                    MatrixView<const double> matrix, double* product) {
  constexpr size_t kMost = 8, kStep = kLanes<double>;
  for (size_t first = 0; first < matrix.columns; first += kMost * kStep) {
    with_count<kMost>((matrix.columns - first) / kStep, [&]<size_t Vectors>() {
      Tile<double, 1, Vectors> tile;
      for (size_t e = 0; e < size; ++e) {
        tile.add_outer([&](size_t) { return values[e]; }, matrix.row(columns[e]) + first);
      }
      tile.each([&](size_t, size_t v, auto sum) { store(product + first + v * kStep, sum); });
    });
  }
}

#define STEEPEST_INSTANTIATE(T)                                                        \
  template void fill_table<Target>(MatrixView<const T>, const size_t*, size_t,         \
                                   MatrixView<const T>, T*);                           \
  template void own_distances<Target>(MatrixView<const T>, Range, MatrixView<const T>, \
                                      const Label*, T*);                               \
  template void find_nearest_two<Target>(const T*, size_t, size_t, NearestTwo<T>&);    \
  template void relabel<Target>(MatrixView<const T>, Range, MatrixView<const T>,       \
                                const CentreBounds<T>&);                               \
  template double add_gap<Target>(const T*, const double*, size_t, double, double*);
STEEPEST_INSTANTIATE(float)
STEEPEST_INSTANTIATE(double)
template void sparse_product<Target>(const int32_t*, const double*, size_t,
                                     MatrixView<const double>, double*);

}  // namespace steepest::kmeans
