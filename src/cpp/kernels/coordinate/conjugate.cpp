#include "kernels/coordinate/conjugate.hpp"

namespace steepest::coordinate {
namespace {

// The steps between two turns of the sweeps, which settle near copies if no neighbours do.
constexpr size_t kRun = 50, kRunWithNeighbors = 200;
// A copy by rows, and a search for neighbours, wait until the steps have cost as much as they do.
constexpr size_t kStepsBeforeRows = 8, kStepsBeforeNeighbors = 16;
// An unknown that leaves zero spoils the conjugacy. So they wait until they have this share of the
// gain (Dostal, 1997).
constexpr double kEnteringShare = 0.1;
constexpr size_t kMostHalvings = 4;
// Slopes are updated row by row if the unknowns that stopped are in at most one of this many rows,
// for each thread that would otherwise find them again.
constexpr size_t kRowsPerUpdate = 8;

// A thread repays itself on so many unknowns, if their slopes are known.
constexpr size_t kPullGrain = 1 << 10;
// And otherwise on so many entries, so that the threads also repay the sweeps that they replace.
constexpr size_t kSlopeGrain = 2 * kGrain;

}  // namespace

ConjugateGradients::ConjugateGradients(Model& model)
    : model_(model), hessian_(model.hessian_), is_free_(hessian_.size()) {
  for (auto* vector :
       {&starts_, &curvatures_, &slopes_, &pulls_, &last_pulls_, &steps_, &direction_, &product_}) {
    vector->resize(hessian_.size());
  }
  for (const Unknown& unknown : model.unknowns_) {
    const size_t m = unknown.member;
    starts_[m] = unknown.start;
    slopes_[m] = unknown.slope + unknown.penalty.l2 * unknown.start;
    if (hessian_[m].curvature > 0) curvatures_[m] = model.curvature_of(unknown);
    step_work_ += 2 * hessian_.work_of(m);
  }
  const auto work = [&](size_t u) { return hessian_.work_of(model.unknowns_[u].member); };
  slope_runs_ = even_runs(model.unknowns_.size(), work, kSlopeGrain, kRunsPerThread);
}

bool ConjugateGradients::run() {
  has_slopes_ = model_.n_sweeps_ == 0;  // nothing has moved from its start
  last_gain_ = INFINITY;
  for (size_t n = 0; n < (neighbors_ ? kRunWithNeighbors : kRun); ++n, ++model_.n_sweeps_) {
    if (model_.n_sweeps_ >= model_.aim_.max_sweeps || model_.work_ >= model_.work_to_form_) break;
    model_.work_ += step_work_;
    const Progress progress = find_pulls();
    if (model_.n_sweeps_ == 0) {
      model_.first_gain_ = progress.gain;
    } else if (model_.is_enough(progress)) {
      return true;
    }
    invest();
    turn();
    if (!step()) break;
  }
  return false;
}

ConjugateGradients::Survey ConjugateGradients::survey(Range unknowns) {
  Survey found;
  Pacer pacer;
  for (size_t u = unknowns.begin; u < unknowns.end; ++u) {
    const Unknown& unknown = model_.unknowns_[u];
    const size_t m = unknown.member;
    if (curvatures_[m] == 0) continue;
    if (!has_slopes_) {
      slopes_[m] = model_.smooth_slope(unknown);
      pacer.did(hessian_.work_of(m));
    }
    const double value = model_.value_of(unknown, model_.point_), pull = -slopes_[m];
    const Penalty& penalty = unknown.penalty;
    pulls_[m] = pull - (value == 0 ? penalty.absorbed(pull) : std::copysign(penalty.l1, value));
    steps_[m] = pulls_[m] / curvatures_[m];
    is_free_[m] = !model_.is_held(unknown);
    if (!is_free_[m]) found.entering_gain += pulls_[m] * steps_[m];
    found.progress.count(pulls_[m], curvatures_[m], value);
  }
  return found;
}

Progress ConjugateGradients::find_pulls() {
  pulls_.swap(last_pulls_);
  const size_t size = model_.unknowns_.size();
  std::vector<Survey> parts(has_slopes_ ? count_parts(size, kPullGrain) : slope_runs_.size());
  parallel_for(parts.size(), [&](size_t part) {
    parts[part] = survey(has_slopes_ ? even_part(size, part, parts.size()) : slope_runs_[part]);
  });
  Progress progress;
  double entering_gain = 0;
  for (const Survey& part : parts) {
    progress.include(part.progress);
    entering_gain += part.entering_gain;
  }
  if (entering_gain <= kEnteringShare * progress.gain) {
    for (size_t m = 0; m < pulls_.size(); ++m) {
      pulls_[m] *= is_free_[m];
      steps_[m] *= is_free_[m];
    }
  }
  return progress;
}

void ConjugateGradients::invest() {
  if (n_steps_ == kStepsBeforeRows) {
    std::vector<size_t> members;
    for (const Unknown& unknown : model_.unknowns_) members.push_back(unknown.member);
    if (WorkingRows::suit(hessian_, members)) rows_.emplace(hessian_, members);
  }
  if (n_steps_ == kStepsBeforeNeighbors && rows_) {
    neighbors_.emplace(hessian_, *rows_, curvatures_);
    last_gain_ = INFINITY;
  }
  ++n_steps_;
}

void ConjugateGradients::turn() {
  if (neighbors_) neighbors_->correct(is_free_, steps_);
  const double gain = inner(steps_, pulls_.data());
  const double kept = std::max((gain - inner(steps_, last_pulls_.data())) / last_gain_, 0.0);
  for (size_t m = 0; m < direction_.size(); ++m) {
    double& own = direction_[m];
    own = kept * own + steps_[m];
    if (!is_free_[m] && (pulls_[m] == 0 || (own > 0) != (pulls_[m] > 0))) own = 0;
  }
  last_gain_ = gain;
}

// Goes to the minimum along the direction. Each unknown that would cross zero stops there, and the
// step shrinks until the model falls. Returns whether it fell.
bool ConjugateGradients::step() {
  const Image image = rows_ ? rows_->multiply(direction_, product_) : hessian_.image_of(direction_);
  const double pull = inner(direction_, pulls_.data());
  double curvature = hessian_.factored_product(image, image);
  if (model_.penalty_.l2 > 0) {
    for (const Unknown& unknown : model_.unknowns_) {
      const double own = direction_[unknown.member];
      curvature += unknown.penalty.l2 * own * own;
      product_[unknown.member] += unknown.penalty.l2 * own;
    }
  }
  double length = pull / curvature;
  if (!(pull > 0 && curvature > 0 && std::isfinite(length))) return false;

  Point& point = model_.point_;
  for (size_t halvings = 0; halvings <= kMostHalvings; ++halvings, length /= 2) {
    const std::vector<Term> excesses = find_excesses(length);
    if (!excesses.empty()) {
      const Image excess_image = hessian_.image_of(excesses);
      const double fall = length * (pull - length * curvature / 2);
      if (!(fall + saving_of(excesses, image, excess_image, length) > 0)) continue;
      add_scaled(excess_image, -1, point.image.data());
    }
    add_scaled(direction_, length, point.changes.data());
    add_scaled(image, length, point.image.data());
    for (const Term& excess : excesses) point.changes[excess.member] = -starts_[excess.member];
    update_slopes(length, excesses);
    return true;
  }
  return false;
}

// The parts of a step that would take unknowns past zero.
std::vector<Term> ConjugateGradients::find_excesses(double length) const {
  return collect<Term>(model_.unknowns_.size(), [&](size_t u, std::vector<Term>& found) {
    const Unknown& unknown = model_.unknowns_[u];
    const size_t m = unknown.member;
    const double change = model_.point_.changes[m], value = unknown.start + change;
    const double next = unknown.start + (change + length * direction_[m]);
    const bool crosses = (value != 0) & (std::signbit(next) != std::signbit(value));
    if (crosses && has_kink(unknown.penalty)) found.push_back({m, next});
  });
}

// How much further the model falls if the step leaves out its excesses. While no sign changes, the
// model is a quadratic whose slopes are the pulls.
double ConjugateGradients::saving_of(span<const Term> excesses, const Image& image,
                                     const Image& excess_image, double length) const {
  double saving = length * hessian_.factored_product(image, excess_image) -
                  hessian_.factored_product(excess_image, excess_image) / 2;
  for (const auto [m, amount] : excesses) {
    saving += amount * (model_.penalty_.l2 * (length * direction_[m] - amount / 2) - pulls_[m]);
  }
  return saving;
}

// Brings the slopes up to date after a step, where that is quicker than finding them again.
void ConjugateGradients::update_slopes(double length, span<const Term> excesses) {
  size_t n_entries = 0;
  for (const Term& excess : excesses) n_entries += hessian_[excess.member].copy.size;
  const size_t n_threads = std::min<size_t>(slope_runs_.size(), thread_count());
  has_slopes_ = rows_ && n_entries * kRowsPerUpdate * n_threads < hessian_.n_rows();
  if (!has_slopes_) return;
  add_scaled(product_, length, slopes_.data());
  rows_->subtract_columns(excesses, slopes_);
  for (const auto [m, amount] : excesses) slopes_[m] -= model_.penalty_.l2 * amount;
}

}  // namespace steepest::coordinate
