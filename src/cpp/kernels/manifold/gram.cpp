#include "kernels/manifold/gram.hpp"

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "kernels/neural/product.hpp"

namespace steepest::manifold {
namespace {

// A panel of the shifted rows fits the first-level cache. Sums of kRounds panels go into doubles.
constexpr size_t kRows = 128, kPanelBytes = 256, kRounds = 32;

// Returns the upper blocks of the products of the columns, the last of which is all ones.
template <class T>
Array<double> sum_products(Block<const T> rows, const T* shift, Range range, size_t width) {
  constexpr size_t kWidth = kPanelBytes / sizeof(T);
  const size_t n = rows.columns, n_panels = (width + kWidth - 1) / kWidth;
  Array<T> panels(n_panels * kRows * kWidth, T{0}), recent(n_panels * width * kWidth, T{0});
  Array<double> total(recent.size(), 0.0);
  for (size_t first = range.begin, round = 1; first < range.end; first += kRows, ++round) {
    const size_t count = std::min(kRows, range.end - first);
    for (size_t i = 0; i < count; ++i) {
      for (size_t j = 0; j <= n; j += kWidth) {
        const T* __restrict from = rows.data + (first + i) * n + j;
        T* __restrict to = &panels[j * kRows + i * kWidth];
        for (size_t c = 0, size = std::min(kWidth, n - j); c < size; ++c)
          to[c] = from[c] - shift[j + c];
        if (n - j < kWidth) to[n - j] = 1;
      }
    }
    for (size_t j = 0; j < width; j += kWidth) {
      const neural::Patch<T> right{&panels[j * kRows], count, std::min(kWidth, width - j), kWidth};
      for (size_t i = 0; i <= j; i += kWidth) {
        const neural::Product<T> product{&panels[i * kRows],
                                         {1},
                                         {kWidth},
                                         right,
                                         &recent[j * width + i * kWidth],
                                         {kWidth},
                                         std::min(kWidth, n + 1 - i),
                                         nullptr,
                                         true};
        STEEPEST_DISPATCH(neural::multiply, product);
      }
    }
    if (round % kRounds == 0 || first + count == range.end) {
      for (size_t k = 0; k < total.size(); ++k) total[k] += std::exchange(recent[k], T{0});
    }
    checkpoint();
  }
  return total;
}

}  // namespace

template <class T>
void shifted_gram(Block<const T> rows, const T* shift, double* sums, double* gram) {
  constexpr size_t kWidth = kPanelBytes / sizeof(T);
  const size_t n = rows.columns, width = neural::padded(n + 1);
  std::vector<Array<double>> parts(count_parts(rows.rows, std::max(4 * kRows, n)));
  parallel_for(parts.size(), [&](size_t p) {
    parts[p] = sum_products(rows, shift, even_part(rows.rows, p, parts.size()), width);
  });
  for (size_t i = 0; i < n; ++i) {
    for (size_t j = i; j <= n; ++j) {
      double sum = 0;
      for (const auto& part : parts) sum += part[(j / kWidth * width + i) * kWidth + j % kWidth];
      if (j == n) sums[i] = sum;
      if (j != n) gram[i * n + j] = gram[j * n + i] = sum;
    }
  }
}

template void shifted_gram(Block<const float>, const float*, double*, double*);
template void shifted_gram(Block<const double>, const double*, double*, double*);

}  // namespace steepest::manifold
