// A compact copy of a policy's transitions, which follows the policy as it changes.
#pragma once

#include <algorithm>
#include <optional>

#include "kernels/bellman/model.hpp"
#include "kernels/improvement/slices.hpp"

namespace steepest::improvement {

inline size_t padded(size_t size) { return (size + kSlice - 1) / kSlice * kSlice; }

inline Interval hull(Interval a, Interval b) {
  return {std::min(a.least, b.least), std::max(a.most, b.most)};
}

// Some rows of a CSR matrix, scaled. The padding repeats the last of them.
class SlicedRows {
 public:
  struct Source {
    const int64_t* first_entry;
    const int32_t* successors;
    const double* probabilities;
    double scale;
  };

  SlicedRows(const Source& source, size_t size, size_t n_entries);

  // A row of -1 is empty. Only the slices that have changed are copied.
  void assign(const int32_t* rows);
  Interval multiply(const float* vector, float* product, float* sums) const;

 private:
  struct Part {
    Range slices;
    Array<float> weights;
    Array<int32_t> successors;
    Interval range;
  };

  Range entries(int32_t row) const;
  Shape shape_of(const Range* rows, size_t width, size_t n_entries) const;
  void pack(Part& part, size_t slice);

  const Source source_;
  const size_t size_;
  Array<int32_t> rows_;
  std::vector<Slice> slices_;
  mutable std::vector<Part> parts_;
};

// The discount times the transitions. Long rows that states share are multiplied once, and a
// second matrix hands each state its row's product.
class PolicyMatrix {
 public:
  PolicyMatrix(const bellman::Model& model, size_t n_entries);

  // Takes the row of each state, or -1 if it is terminal.
  void assign(const int32_t* rows);
  Interval multiply(const float* vector, float* product, float* sums);

 private:
  const bellman::Model& model_;
  std::optional<SlicedRows> distinct_, by_state_;
  Array<int64_t> identity_offsets_;
  Array<int32_t> identity_columns_;
  Array<double> ones_;
  Array<float> by_row_;
};

}  // namespace steepest::improvement
