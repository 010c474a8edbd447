// A compact copy of a policy's transitions, which follows the policy as it changes.
#pragma once

#include <algorithm>
#include <optional>

#include "kernels/bellman/model.hpp"
#include "kernels/improvement/slices.hpp"

namespace steepest::improvement {

inline size_t padded(size_t size) { return (size + kSlice - 1) / kSlice * kSlice; }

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

  // For a square matrix: how many products `multiply_in_turn` can take at once, or 1 if threads
  // gain nothing by that.
  size_t longest_batch() const { return batch_.n_products; }

  // Multiplies `even` into `odd`, then that into `even`, and so on. Returns the last one's range.
  Interval multiply_in_turn(size_t n_products, float* even, float* odd, float* sums) const;

 private:
  struct alignas(64) Part {
    Range slices;
    Array<float> weights;
    Array<int32_t> successors;
    size_t reach = 0;  // the most slices between a row and a successor, so far
  };

  struct Batch {
    size_t n_products = 1;
    size_t n_tasks = 1;
    size_t reach = 0;
  };

  Range entries(int32_t row) const;
  Shape shape_of(const Range* rows, size_t width, size_t n_entries) const;
  void pack(Part& part, size_t slice);
  uint8_t count_alike(const Part& part, size_t slice) const;
  void widen_reach(Part& part, size_t slice) const;
  Batch plan_batch() const;
  Interval multiply(Range slices, const float* vector, float* product, float* sums) const;

  const Source source_;
  const size_t size_;
  const size_t work_;     // of a product
  const size_t n_tasks_;  // of a product
  Array<int32_t> rows_;
  Array<Slice> slices_;
  bool is_assigned_ = false;  // or else those two are not initialised
  std::vector<Part> parts_;
  Batch batch_;
};

// The discount times the transitions. Long rows that states share are multiplied once, and a
// second matrix hands each state its row's product.
class PolicyMatrix {
 public:
  PolicyMatrix(const bellman::Model& model, size_t n_entries);

  // Takes the row of each state, or -1 if it is terminal.
  void assign(const int32_t* rows);

  // The sweeps that are best taken at once.
  size_t longest_batch() const { return distinct_ ? 1 : by_state_->longest_batch(); }

  // Replaces `term` by its product so many times, adds each to `sums`, and returns the last range.
  Interval sweep(size_t n_sweeps, Array<float>& term, Array<float>& spare, float* sums);

 private:
  const bellman::Model& model_;
  std::optional<SlicedRows> distinct_, by_state_;
  Array<int64_t> identity_offsets_;
  Array<int32_t> identity_columns_;
  Array<double> ones_;
  Array<float> by_row_;
};

}  // namespace steepest::improvement
