// A user's matrices of transitions, read where they lie. Nothing has checked them.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <type_traits>

#include "core/pool.hpp"
#include "kernels/bellman/model.hpp"

namespace steepest::bellman {

// Integers of 32 or 64 bits. With no data, they are the numbers from 0.
struct Integers {
  const void* data = nullptr;
  bool wide = false;

  int64_t operator[](size_t i) const { return data ? stored(i) : i; }

  int64_t stored(size_t i) const {
    return wide ? static_cast<const int64_t*>(data)[i] : static_cast<const int32_t*>(data)[i];
  }
};

template <class Call>
auto with_data(Integers integers, const Call& call) {
  if (integers.wide) return call(static_cast<const int64_t*>(integers.data));
  return call(static_cast<const int32_t*>(integers.data));
}

struct Source {
  Integers indptr;
  const void* indices;
  const void* data;
  size_t size;  // of the data
};

// Matrices of one shape and type, whose rows are numbered in turn: the first of each, and so on.
struct Sources {
  enum class Layout { narrow, wide, dense };

  std::vector<Source> matrices;
  size_t height;
  size_t width;
  Layout layout;
  bool is_single;  // precision

  // About how many entries so many rows take to read.
  size_t work_of(size_t n_rows) const {
    size_t size = 0;
    for (const Source& matrix : matrices) size += matrix.size;
    return n_rows * (size / std::max<size_t>(height * matrices.size(), 1) + 2);
  }
};

[[noreturn]] inline void refuse_index() {
  throw std::invalid_argument("a row or an offset is out of range");
}

// Calls checkpoint() after each period of work.
class Pacer {
 public:
  void add(size_t work) {
    work_ += work;
    if (work_ < kCheckPeriod) return;
    work_ = 0;
    checkpoint();
  }

 private:
  size_t work_ = 0;
};

// Index is void for dense matrices.
template <class Index, class Real>
class Reader {
 public:
  static constexpr bool kDense = std::is_void_v<Index>;

  struct Row {
    const Index* indices;
    const Real* data;
    size_t size;
  };

  // The reader's row i is row `rows[i]` of the sources.
  Reader(const Sources& sources, Integers rows)
      : matrices_(sources.matrices.data()),
        first_(sources.matrices[0]),
        count_(sources.matrices.size()),
        n_rows_(count_ * sources.height),
        width_(sources.width),
        inverse_(1.0 / count_),
        rows_(rows) {}

  [[gnu::always_inline]] Row operator()(size_t i) const {
    const int64_t row = rows_[i];
    if (static_cast<size_t>(row) >= n_rows_) refuse_index();
    if (count_ == 1) return row_of(first_, row);
    // A division would take most of the time. This quotient is exact below 2^51.
    const auto own = static_cast<int64_t>((row + 0.5) * inverse_);
    return row_of(matrices_[row - own * count_], own);
  }

  // Whether each row ends where the next begins.
  bool is_unbroken() const { return !kDense && count_ == 1 && !rows_.data; }

  // These two take runs of such rows.
  Row joined(size_t first, size_t count) const {
    const Row head = row_of(first_, first), tail = row_of(first_, first + count - 1);
    if (tail.data < head.data) refuse_index();
    return {head.indices, head.data, tail.data - head.data + tail.size};
  }

  bool have_same_sizes(size_t one, size_t other, size_t count) const {
    const auto compare = [&](const auto* indptr) {
      std::remove_cvref_t<decltype(*indptr)> strays = 0, shift = indptr[one] - indptr[other];
      for (size_t i = 1; i <= count; ++i) strays |= (indptr[one + i] - indptr[other + i]) ^ shift;
      return strays == 0;
    };
    return with_data(first_.indptr, compare);
  }

 private:
  [[gnu::always_inline]] Row row_of(const Source& source, size_t row) const {
    const auto* data = static_cast<const Real*>(source.data);
    if constexpr (kDense) {
      return {nullptr, data + row * width_, width_};
    } else {
      const size_t first = source.indptr.stored(row), last = source.indptr.stored(row + 1);
      if (first > last || last > source.size) refuse_index();
      return {static_cast<const Index*>(source.indices) + first, data + first, last - first};
    }
  }

  const Source* matrices_;
  Source first_;
  size_t count_, n_rows_, width_;
  double inverse_;
  Integers rows_;
};

// Calls `call` with the reader for the sources' types.
template <class Call>
auto with_reader(const Sources& sources, Integers rows, const Call& call) {
  const auto with_real = [&]<class Real>(Real) {
    if (sources.layout == Sources::Layout::narrow)
      return call(Reader<int32_t, Real>(sources, rows));
    if (sources.layout == Sources::Layout::wide) return call(Reader<int64_t, Real>(sources, rows));
    return call(Reader<void, Real>(sources, rows));
  };
  return sources.is_single ? with_real(float{}) : with_real(double{});
}

}  // namespace steepest::bellman
