// Conjugate gradients on a model whose unknowns stop at zero, by Polak and Ribiere's rule.
#pragma once

#include <optional>

#include "kernels/coordinate/model.hpp"
#include "kernels/coordinate/neighbors.hpp"

namespace steepest::coordinate {

class ConjugateGradients {
 public:
  explicit ConjugateGradients(Model& model);

  // Whether the columns have enough entries to share among threads.
  bool is_threaded() const { return slope_runs_.size() > 1; }

  // Moves the model's point. A step counts as a sweep. Returns whether the aim was reached.
  bool run();

 private:
  // What the pulls of some unknowns show.
  struct Survey {
    Progress progress;
    double entering_gain = 0;
  };

  Survey survey(Range unknowns);
  Progress find_pulls();
  void invest();
  void turn();
  bool step();
  std::vector<Term> find_excesses(double length) const;
  double saving_of(span<const Term> excesses, const Image& image, const Image& excess_image,
                   double length) const;
  void update_slopes(double length, span<const Term> excesses);

  Model& model_;
  const Hessian& hessian_;
  std::optional<WorkingRows> rows_;
  std::optional<Neighbors> neighbors_;
  std::vector<Range> slope_runs_;  // of the unknowns
  size_t n_steps_ = 0, step_work_ = 0;
  double last_gain_ = 0;
  bool has_slopes_ = false;
  // Each of these has an element for each member of the Hessian.
  std::vector<double> starts_;
  std::vector<double> curvatures_;          // zero where nothing may move
  std::vector<double> slopes_;              // of all but the L1 term
  std::vector<double> pulls_, last_pulls_;  // the shortest subgradient, negated
  std::vector<double> steps_;               // the preconditioned pulls
  std::vector<double> direction_, product_;
  std::vector<char> is_free_;
};

}  // namespace steepest::coordinate
