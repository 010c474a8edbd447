#include "kernels/kmeans/points.hpp"

#include <cmath>
#include <limits>

#include "core/isa.hpp"

namespace steepest::kmeans {
namespace {

template <class T>
class DensePoints final : public Points<T> {
 public:
  explicit DensePoints(MatrixView<const T> matrix)
      : Points<T>(matrix.rows, matrix.columns, matrix.rows * matrix.columns), matrix_(matrix) {}

  void measure_from(MatrixView<const T> centres) override { centres_ = centres; }

  void fill(const size_t* rows, size_t count, T* table) const override {
    STEEPEST_DISPATCH(fill_table, matrix_, rows, count, centres_, table);
  }

  void fill_own(Range rows, const Label* labels, T* distances) const override {
    STEEPEST_DISPATCH(own_distances, matrix_, rows, centres_, labels, distances);
  }

  T error() const override {
    constexpr T kFixedRoundings = 8;
    return (kFixedRoundings + std::sqrt(T(matrix_.columns))) * std::numeric_limits<T>::epsilon();
  }

  void copy(size_t row, T* to) const override {
    std::copy_n(matrix_.row(row), matrix_.columns, to);
  }

  void set_anchor(size_t row, double* anchor) const override {
    std::copy_n(matrix_.row(row), matrix_.columns, anchor);
  }

  double add(size_t row, double weight, const double* anchor, double* sums) const override {
    return STEEPEST_DISPATCH(add_gap, matrix_.row(row), anchor, matrix_.columns, weight, sums);
  }

  MatrixView<const T> wide() const override {
    return matrix_.columns >= kWide ? matrix_ : MatrixView<const T>{};
  }

 private:
  MatrixView<const T> matrix_, centres_;
};

// A sum in twice the precision, by Knuth's two-sum.
struct LongSum {
  double high = 0, low = 0;

  void add(double term) {
    // A product must be rounded before it is added, even on a CPU that would fuse the two.
    const volatile double rounded = term;
    term = rounded;
    const double sum = high + term, taken = sum - high;
    low += (high - (sum - taken)) + (term - taken);
    high = sum;
  }
};

// A distance is |x|^2 - 2 x.c + |c|^2, unless that cancels.
class SparsePoints final : public Points<double> {
 public:
  SparsePoints(linalg::Csr<int32_t, const double> matrix, size_t width)
      : Points(matrix.starts.size() - 1, width, matrix.values.size()), matrix_(matrix) {}

  void measure_from(MatrixView<const double> centres) override {
    centres_ = centres;
    norms_.resize(centres.rows);
    parallel_ranges(centres.rows, kGrain / n_columns + 1, [&](Range some) {
      for (size_t c = some.begin; c < some.end; ++c) {
        LongSum norm;
        for (double value : span(centres.row(c), n_columns)) norm.add(value * value);
        norms_[c] = norm;
      }
    });
    // With fewer entries than columns, a transpose would cost more than it saves.
    if (n_entries >= n_columns) transpose_centres();
  }

  void fill(const size_t* rows, size_t count, double* table) const override {
    const size_t width = padded_size<double>(centres_.rows);
    Array<double> products(width);
    for (size_t r = 0; r < count; ++r) {
      const Row point = row_at(rows[r]);
      if (transposed_.empty()) {
        for (size_t c = 0; c < centres_.rows; ++c) products[c] = dot(point, c);
      } else {
        STEEPEST_DISPATCH(sparse_product, point.columns, point.values, point.size,
                          MatrixView<const double>{transposed_.data(), n_columns, width},
                          products.data());
      }
      const double norm = point.squared_norm();
      for (size_t c = 0; c < centres_.rows; ++c) {
        table[c * kBlock + r] = distance(point, norm, c, products[c]);
      }
    }
  }

  void fill_own(Range rows, const Label* labels, double* distances) const override {
    for (size_t i = rows.begin; i < rows.end; ++i) {
      const Row point = row_at(i);
      distances[i] = distance(point, point.squared_norm(), labels[i], dot(point, labels[i]));
    }
  }

  double error() const override { return kError; }

  void copy(size_t row, double* to) const override {
    std::fill_n(to, n_columns, 0.0);
    add(row, 1, nullptr, to);
  }

  void set_anchor(size_t, double*) const override {}  // the origin keeps a point sparse

  double add(size_t row, double weight, const double*, double* sums) const override {
    const Row point = row_at(row);
    double norm = 0;
    for (size_t e = 0; e < point.size; ++e) {
      sums[point.columns[e]] += weight * point.values[e];
      norm += std::abs(point.values[e]);
    }
    return norm;
  }

 private:
  static constexpr double kCancelled = 1e-4;  // a smaller share of the norms has lost many digits
  static constexpr double kError = 1e-9;

  struct Row {
    const int32_t* columns;
    const double* values;
    size_t size;

    double squared_norm() const {
      return std::transform_reduce(values, values + size, values, 0.0);
    }
  };

  Row row_at(size_t i) const {
    const size_t start = matrix_.starts[i], end = matrix_.starts[i + 1];
    return {matrix_.columns.data() + start, matrix_.values.data() + start, end - start};
  }

  void transpose_centres() {
    const size_t width = padded_size<double>(centres_.rows);
    transposed_.resize(n_columns * width);
    parallel_ranges(n_columns, kGrain / width + 1, [&](Range some) {
      for (size_t j = some.begin; j < some.end; ++j) {
        for (size_t c = 0; c < width; ++c) {
          transposed_[j * width + c] = c < centres_.rows ? centres_.row(c)[j] : 0;
        }
      }
    });
  }

  double dot(Row point, size_t c) const {
    double sum = 0;
    for (size_t e = 0; e < point.size; ++e)
      sum += point.values[e] * centres_.row(c)[point.columns[e]];
    return sum;
  }

  double distance(Row point, double norm, size_t c, double product) const {
    const double norms = norm + norms_[c].high, expanded = norms - 2 * product;
    return expanded < kCancelled * norms ? careful_distance(point, c) : expanded;
  }

  double careful_distance(Row point, size_t c) const {
    LongSum elsewhere = norms_[c];
    double sum = 0;
    for (size_t e = 0; e < point.size; ++e) {
      const double centre = centres_.row(c)[point.columns[e]], gap = point.values[e] - centre;
      sum += gap * gap;
      elsewhere.add(-centre * centre);
    }
    return sum + std::max(elsewhere.high + elsewhere.low, 0.0);
  }

  linalg::Csr<int32_t, const double> matrix_;
  MatrixView<const double> centres_;
  std::vector<LongSum> norms_;
  Array<double> transposed_;
};

}  // namespace

template <class T>
std::unique_ptr<Points<T>> dense_points(MatrixView<const T> matrix) {
  return std::make_unique<DensePoints<T>>(matrix);
}

template std::unique_ptr<Points<float>> dense_points(MatrixView<const float>);
template std::unique_ptr<Points<double>> dense_points(MatrixView<const double>);

std::unique_ptr<Points<double>> sparse_points(linalg::Csr<int32_t, const double> matrix,
                                              size_t n_columns) {
  linalg::check(matrix);
  if (std::ranges::any_of(matrix.columns, [&](int32_t j) { return size_t(j) >= n_columns; })) {
    throw std::invalid_argument("a column is out of range");
  }
  return std::make_unique<SparsePoints>(matrix, n_columns);
}

}  // namespace steepest::kmeans
