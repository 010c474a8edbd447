#include "kernels/buffet/sweep.hpp"

#include <numeric>

#include "core/draws.hpp"
#include "core/pool.hpp"
#include "core/random.hpp"

namespace steepest::buffet {
namespace {

// Keeps the features' posterior given all rows but one, by updates of rank one (Doshi-Velez and
// Ghahramani, 2009). Its covariance is noise_variance * inverse_, and its mean is means_.
class Sampler {
 public:
  Sampler(Block<const double> rows, Block<bool> owned, const Prior& prior)
      : rows_(rows),
        owned_(owned),
        prior_(prior),
        most_(owned.columns),
        d_(rows.columns),
        ratio_(prior.feature_variance / prior.noise_variance),
        owners_(most_, 0),
        inverse_(most_ * most_, 0.0),
        means_(most_ * d_, 0.0),
        leverage_(most_),
        residual_(d_) {
    for (size_t i = 0; i < rows.rows; ++i) update(i, 1);
  }

  void resample(size_t i, uint64_t key, uint64_t position) {
    update(i, -1);
    bool* own = owned_.data + i * most_;
    size_t n_alone = 0;
    for (size_t k = 0; k < most_; ++k) {
      if (owners_[k] == 0) n_alone += std::exchange(own[k], false);
    }
    double spread = measure(i) + n_alone * ratio_;
    double error = std::inner_product(residual_.begin(), residual_.end(), residual_.begin(), 0.0);
    // Columns are in order of age, which depends on the state. A fixed order would be biased.
    std::vector<int64_t> order(used_.size());
    random_permutation(key, position, order);
    for (size_t step = 0; step < order.size(); ++step) {
      const size_t k = used_[order[step]];
      const double sign = own[k] ? -1 : 1, *mean = &means_[k * d_];
      const double next_spread = spread + 2 * sign * leverage_[k] + inverse_[k * most_ + k];
      double next_error = error;
      for (size_t j = 0; j < d_; ++j) next_error += mean[j] * (mean[j] - 2 * sign * residual_[j]);
      const double odds = sign * std::log(owners_[k] / double(rows_.rows - owners_[k])) +
                          log_density(next_error, next_spread) - log_density(error, spread);
      if (random_uniform(key, position + most_ + step) * (1 + std::exp(-odds)) >= 1) continue;
      own[k] = !own[k];
      spread = next_spread;
      error = next_error;
      for (size_t j = 0; j < d_; ++j) residual_[j] -= sign * mean[j];
      for (size_t other : used_) leverage_[other] += sign * inverse_[k * most_ + other];
    }
    size_t n_new =
        draw_new(error, spread - n_alone * ratio_, random_uniform(key, position + 2 * most_));
    for (size_t k = 0; n_new != 0; ++k) {
      if (owners_[k] == 0) own[k] = true, --n_new;
    }
    update(i, 1);
  }

 private:
  double log_density(double error, double spread) const {
    return -0.5 * (d_ * std::log(1 + spread) + error / (prior_.noise_variance * (1 + spread)));
  }

  size_t draw_new(double error, double spread, double uniform) const {
    std::vector<double> logs;
    double log_prior = 0;
    for (size_t n = 0; n <= std::min(kMostNew, most_ - used_.size()); ++n) {
      logs.push_back(log_prior + log_density(error, spread + n * ratio_));
      log_prior += std::log(prior_.alpha / rows_.rows / (n + 1));
    }
    return draw_from_logs(logs, uniform);
  }

  // For the row's features z: leaves inverse z and x - z means, and returns z' inverse z.
  double measure(size_t i) {
    const bool* own = owned_.data + i * most_;
    std::ranges::fill(leverage_, 0.0);
    std::copy_n(rows_.data + i * d_, d_, residual_.begin());
    double spread = 0;
    for (size_t k : used_) {
      if (!own[k]) continue;
      for (size_t other : used_) leverage_[other] += inverse_[k * most_ + other];
      for (size_t j = 0; j < d_; ++j) residual_[j] -= means_[k * d_ + j];
    }
    for (size_t k : used_) spread += own[k] * leverage_[k];
    return spread;
  }

  // Adds the row to the posterior, or takes it out.
  void update(size_t i, int by) {
    const bool* own = owned_.data + i * most_;
    for (size_t k = 0; k < most_; ++k) {
      if (own[k] && owners_[k] == 0) open(k);
    }
    const double scale = by / (1 + by * measure(i));
    for (size_t k : used_) {
      const double factor = scale * leverage_[k];
      for (size_t other : used_) inverse_[k * most_ + other] -= factor * leverage_[other];
      for (size_t j = 0; j < d_; ++j) means_[k * d_ + j] += factor * residual_[j];
      owners_[k] += by * own[k];
    }
    std::erase_if(used_, [&](size_t k) { return owners_[k] == 0; });
    checkpoint();
  }

  void open(size_t k) {
    for (size_t other : used_) inverse_[k * most_ + other] = inverse_[other * most_ + k] = 0;
    inverse_[k * most_ + k] = ratio_;
    std::fill_n(&means_[k * d_], d_, 0.0);
    used_.insert(std::ranges::lower_bound(used_, k), k);
  }

  const Block<const double> rows_;
  const Block<bool> owned_;
  const Prior prior_;
  const size_t most_, d_;
  const double ratio_;
  std::vector<int64_t> owners_;
  std::vector<size_t> used_;
  std::vector<double> inverse_, means_, leverage_, residual_;
};

}  // namespace

void sweep(Block<const double> rows, Block<bool> owned, const Prior& prior, uint64_t key,
           uint64_t position) {
  Sampler sampler(rows, owned, prior);
  for (size_t i = 0; i < rows.rows; ++i)
    sampler.resample(i, key, position + i * (2 * owned.columns + 1));
}

}  // namespace steepest::buffet
