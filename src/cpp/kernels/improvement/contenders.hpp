// The pairs that may yet be best in their states, and the policy that is greedy among them.
#pragma once

#include "kernels/bellman/model.hpp"
#include "kernels/improvement/slices.hpp"

namespace steepest::improvement {

class Contenders {
 public:
  // All pairs contend at first. With no `gaps`, none is known to be behind.
  Contenders(const bellman::Model& model, const int64_t* choices, const float* gaps);

  struct Improvement {
    size_t n_switched = 0;
    size_t work = 0;
    Interval changes;  // from the values to the best
  };

  // Drops the pairs that were over `margin` behind when last compared, and compares the others.
  // A state that has only one left keeps its entry of `best`, unless all are to be `renewed`.
  Improvement improve(const double* values, double* best, float margin, bool renewed);

  // The policy's row in each state, or -1 if it is terminal.
  const int32_t* rows() const { return rows_.data(); }
  size_t n_policy_entries() const;
  bool has_terminal() const;

 private:
  struct Contest {
    int32_t state;
    int32_t n_pairs;
  };

  struct alignas(64) Part {
    Range states;
    Array<Contest> contests;
    Array<int32_t> pairs;
    Array<float> gaps;
    size_t n_policy_entries = 0;
    bool has_terminal = false;
    Improvement last;
  };

  void list(Part& part, float margin);
  void thin(Part& part, float margin);
  void choose(Part& part, size_t state, int32_t pair);
  size_t value_pairs(span<const int32_t> pairs, const double* values, double* q) const;
  size_t follow(const Part& part, const double* values, double* best) const;
  Improvement compare(Part& part, const double* values, double* best);

  const bellman::Model model_;
  const float* const gaps_;
  bool is_listed_ = false;
  std::vector<Part> parts_;
  Array<int32_t> chosen_, rows_;
  Array<double> expected_;  // of each shared row
};

}  // namespace steepest::improvement
