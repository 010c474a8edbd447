// Solves components one after another: one state in closed form, and more by policy iteration.
#include <cmath>

#include "core/pool.hpp"
#include "kernels/graph/components.hpp"

namespace steepest::graph {
namespace {

using bellman::Model;

constexpr double kTie = 0x1p-46;
constexpr size_t kMostImprovements = 200;

// Overwrites b with the solution. Dominant diagonals need no pivoting.
void eliminate(double* matrix, double* b, size_t n) {
  for (size_t j = 0; j < n; ++j) {
    const double* pivot_row = matrix + j * n;
    size_t end = n;
    while (end > j + 1 && pivot_row[end - 1] == 0) --end;
    for (size_t i = j + 1; i < n; ++i) {
      double* row = matrix + i * n;
      if (row[j] == 0) continue;
      const double factor = row[j] / pivot_row[j];
      for (size_t k = j + 1; k < end; ++k) row[k] -= factor * pivot_row[k];
      b[i] -= factor * b[j];
    }
  }
  for (size_t i = n; i-- > 0;) {
    double rest = b[i];
    for (size_t k = i + 1; k < n; ++k) rest -= matrix[i * n + k] * b[k];
    b[i] = rest / matrix[i * n + i];
  }
}

class Solver {
 public:
  Solver(const Model& model, double* values)
      : model_(model),
        values_(values),
        expected_(model.rows ? model.n_rows : 0),
        valid_until_(expected_.size(), 0) {}

  void solve(span<const int32_t> states) {
    if (states.size() == 1) {
      solve_state(states[0], kForEver);
    } else {
      iterate_policies(states);
    }
    count(states.size());
  }

  void sweep(span<const int32_t> states) {
    for (size_t i = 0; i < states.size(); ++i) {
      prefetch(states.subspan(i));
      solve_state(states[i], kNever);
      count(1);
    }
  }

 private:
  static constexpr size_t kNever = 0, kForEver = SIZE_MAX;  // rounds
  static constexpr size_t kAhead = 4;                       // states

  struct Expectation {
    double elsewhere;  // the sum of chance times value
    double stay;       // the chance
  };

  void count(size_t work) {
    work_ += work;
    if (work_ < bellman::kCheckPeriod) return;
    checkpoint();
    work_ = 0;
  }

  // Each array leads to the next, so it is fetched a step sooner.
  void prefetch(span<const int32_t> coming) const {
    if (coming.size() <= 3 * kAhead || model_.rows) return;
    __builtin_prefetch(model_.first_pair + coming[3 * kAhead]);
    const int64_t pair = model_.first_pair[coming[2 * kAhead]];
    __builtin_prefetch(model_.first_entry + pair);
    __builtin_prefetch(model_.rewards + pair);
    const int64_t entry = model_.first_entry[model_.first_pair[coming[kAhead]]];
    __builtin_prefetch(model_.successors + entry);
    __builtin_prefetch(model_.probabilities + entry);
  }

  // A shared row that cannot lead to `state` is remembered until the given round.
  Expectation expect(size_t pair, int32_t state, size_t last_round) {
    const size_t row = model_.row(pair);
    if (model_.rows && valid_until_[row] >= round_) return {expected_[row], 0};
    const auto [first, last] = model_.entries(pair);
    Expectation sums{};
    for (size_t k = first; k < last; ++k) {
      if (model_.successors[k] == state) [[unlikely]] {
        sums.stay += model_.probabilities[k];
      } else {
        sums.elsewhere += model_.probabilities[k] * values_[model_.successors[k]];
      }
    }
    work_ += last - first;
    if (model_.rows && sums.stay == 0) {
      expected_[row] = sums.elsewhere;
      valid_until_[row] = last_round;
    }
    return sums;
  }

  void solve_state(int32_t s, size_t last_round) {
    const int64_t first = model_.first_pair[s], last = model_.first_pair[s + 1];
    double best = first == last ? 0 : -INFINITY;
    for (int64_t pair = first; pair < last; ++pair) {
      const auto [elsewhere, stay] = expect(pair, s, last_round);
      const double q = model_.rewards[pair] + model_.discount * elsewhere;
      if (stay == 0) {
        best = std::max(best, q);
      } else if (model_.discount * stay < 1) {
        best = std::max(best, q / (1 - model_.discount * stay));
      }
    }
    if (best > -INFINITY) values_[s] = best;
    work_ += last - first;
  }

  void iterate_policies(span<const int32_t> states) {
    place_of_.resize(model_.n_states, -1);
    for (size_t i = 0; i < states.size(); ++i) place_of_[states[i]] = i;
    policy_.assign(states.size(), -1);
    for (size_t i = 0; i < kMostImprovements && improve(states); ++i) evaluate(states);
    for (const int32_t s : states) place_of_[s] = -1;
  }

  // Returns whether the policy has changed.
  bool improve(span<const int32_t> states) {
    const auto value_of = [&](size_t pair) {
      return model_.rewards[pair] + model_.discount * expect(pair, -1, round_).elsewhere;
    };
    bool has_changed = false;
    for (size_t i = 0; i < states.size(); ++i) {
      const int64_t first = model_.first_pair[states[i]], last = model_.first_pair[states[i] + 1];
      double best = -INFINITY;
      int64_t chosen = first;
      for (int64_t pair = first; pair < last; ++pair) {
        const double q = value_of(pair);
        chosen = q > best ? pair : chosen;
        best = std::max(best, q);
      }
      count(last - first);
      if (policy_[i] >= 0 && best - value_of(policy_[i]) <= kTie * std::abs(best)) continue;
      policy_[i] = chosen;
      has_changed = true;
    }
    ++round_;
    return has_changed;
  }

  void evaluate(span<const int32_t> states) {
    const size_t n = states.size();
    matrix_.assign(n * n, 0);
    solution_.resize(n);
    for (size_t i = 0; i < n; ++i) {
      matrix_[i * n + i] = 1;
      solution_[i] = model_.rewards[policy_[i]];
      const auto [first, last] = model_.entries(policy_[i]);
      for (size_t k = first; k < last; ++k) {
        const int32_t successor = model_.successors[k];
        const double weight = model_.discount * model_.probabilities[k];
        if (place_of_[successor] < 0) {
          solution_[i] += weight * values_[successor];
        } else {
          matrix_[i * n + place_of_[successor]] -= weight;
        }
      }
    }
    eliminate(matrix_.data(), solution_.data(), n);
    for (size_t i = 0; i < n; ++i) values_[states[i]] = solution_[i];
    count(n * n);
  }

  const Model model_;
  double* const values_;
  Array<double> expected_;     // of each shared row
  Array<size_t> valid_until_;  // a round of improvement
  Array<int32_t> place_of_;    // each state in the current component, or -1
  std::vector<int64_t> policy_;
  std::vector<double> matrix_;
  std::vector<double> solution_;
  size_t round_ = 1;
  size_t work_ = 0;
};

}  // namespace

void solve_components(const Model& model, double* values, const int32_t* order,
                      span<const int64_t> starts) {
  Solver solver(model, values);
  for (size_t c = 0; c + 1 < starts.size(); ++c)
    solver.solve({order + starts[c], order + starts[c + 1]});
}

void sweep_in_order(const Model& model, double* values, span<const int32_t> order) {
  Solver(model, values).sweep(order);
}

}  // namespace steepest::graph
