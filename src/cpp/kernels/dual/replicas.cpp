#include "kernels/dual/replicas.hpp"

#include <functional>

#include "core/isa.hpp"
#include "core/random.hpp"
#include "kernels/dual/round.hpp"

namespace steepest::dual {
namespace {

// The reference explains these.
constexpr double kLeastRelease = 0.3;
constexpr double kMostRelease = 0.8;
constexpr double kFirstFall = 0.03;
constexpr double kLeastShares = 1.5;
constexpr size_t kLeastRounds = 2;

constexpr size_t kLineBytes = 64;

// A merge leaves much of a replica in other cores' caches. A read in order fetches it many times
// faster than the steps would, at random.
template <class T>
void bring_near(const Array<T>& replica) {
  const volatile T* sums = replica.data();
  for (size_t s = 0; s < replica.size(); s += kLineBytes / sizeof(T)) (void)sums[s];
}

// What one thread changes at each step, in cache lines of its own.
struct alignas(kLineBytes) Part {
  Tally tally;
  PerScore intercepts;
};

}  // namespace

template <class T>
Replicas<T>::Replicas(Panel& panel, Array<T> sums)
    : panel_(panel),
      may_share_(panel.schedule().share_rows > 0 && panel.schedule().n_parts > 1),
      fall_(kFirstFall) {
  replicas_[0] = std::move(sums);
  wake_rows();
}

template <class T>
void Replicas<T>::wake_rows() {
  active_ = panel_.weighted();
  last_gain_ = INFINITY;
}

// Each part takes whole runs of rows, so that no two threads write to one cache line of duals. The
// deal changes in each sweep: parts that keep their rows take several times as many.
template <class T>
auto Replicas<T>::deal() -> Hands {
  const uint64_t key = panel_.schedule().key;
  std::vector<uint8_t> part_of_run(panel_.matrix().packed.n_rows() / kRunRows + 1);
  for (size_t run = 0; run < part_of_run.size(); ++run) {
    const double turn = random_uniform(key, n_draws_ + run / kParts);
    part_of_run[run] = (run + static_cast<size_t>(turn * kParts)) % kParts;
  }
  n_draws_ += part_of_run.size();
  Hands hands;
  parallel_for(kParts, [&](size_t part) {
    Array<int64_t> hand(active_.size());
    size_t size = 0;
    for (const int64_t i : active_) {
      hand[size] = i;
      size += part_of_run[i / kRunRows] == part;
    }
    hand.resize(size);
    uint64_t own_draws = n_draws_ + part * active_.size();
    shuffle(hand, key, own_draws);
    hands[part] = std::move(hand);
  });
  n_draws_ += kParts * active_.size();
  return hands;
}

template <class T>
void Replicas<T>::split() {
  if (is_split()) return;
  replicas_[1] = sums();
  offsets_.resize(sums().size());
  std::ranges::transform(sums(), offsets_.begin(), std::negate{});
}

template <class T>
void Replicas<T>::join() {
  if (!is_split()) return;
  for (size_t s = 0; s < offsets_.size(); ++s) replicas_[0][s] += offsets_[s] + replicas_[0][s];
  offsets_.clear();
}

// Returns the lags.
template <class T>
PerScore Replicas<T>::merge(double release) {
  const size_t width = panel_.width(), n_lines = (offsets_.size() + kPanel - 1) / kPanel;
  std::array<PerScore, kParts> by_place{};
  parallel_for(kParts, [&](size_t part) {
    const Range lines = even_part(n_lines, part, kParts);
    const Range own{lines.begin * kPanel, std::min(lines.end * kPanel, offsets_.size())};
    const Pair<T> pair{replicas_[0].data(), replicas_[1].data(), offsets_.data(), T(release)};
    STEEPEST_DISPATCH(merge_pair, pair, own, by_place[part].data());
  });
  PerScore lags{};
  for (size_t k = 0; k < kPanel; ++k) lags[k % width] += by_place[0][k] + by_place[1][k];
  return lags;
}

template <class T>
void Replicas<T>::step(span<const int64_t> rows, double slack, Array<T>& replica,
                       PerScore& intercepts, Tally& tally) const {
  const size_t period = panel_.matrix().rows_per_check();
  const sparse::Layout layout = panel_.matrix().template layout<T>();
  for (size_t k = 0; k < rows.size(); k += period) {
    const Share<T> share{.rows = &rows[k],
                         .n_rows = std::min(period, rows.size() - k),
                         .slack = slack,
                         .sums = replica.data(),
                         .intercepts = intercepts.data()};
    STEEPEST_DISPATCH(take_steps, layout, panel_.rows(), share, tally);
    checkpoint();
  }
}

template <class T>
Tally Replicas<T>::step_alone(double slack) {
  join();
  for (size_t c = 0; c < panel_.width(); ++c) {
    panel_.intercepts()[c] += panel_.rows().intercept_step * panel_.intercept_pull(c);
  }
  shuffle(active_, panel_.schedule().key, n_draws_);
  Tally tally;
  step(active_, slack, replicas_[0], panel_.intercepts(), tally);
  return tally;
}

template <class T>
Tally Replicas<T>::step_in_rounds(double slack) {
  const size_t share_rows = panel_.schedule().share_rows;
  const size_t n_rounds =
      std::max((active_.size() + share_rows) / (kParts * share_rows), kLeastRounds);
  const double release =
      std::clamp(1 - std::pow(fall_, 1.0 / n_rounds), kLeastRelease, kMostRelease);
  const double intercept_release = std::clamp(double{kParts} / n_rounds, release, kMostRelease);
  split();
  const Hands hands = deal();
  std::array<Part, kParts> parts;
  PerScore &intercepts = panel_.intercepts(), lags;
  for (size_t round = 0; round < n_rounds; ++round) {
    parallel_for(kParts, [&](size_t part) {
      const auto [begin, end] = even_part(hands[part].size(), round, n_rounds);
      parts[part].intercepts = intercepts;
      bring_near(replicas_[part]);
      step(span(hands[part]).subspan(begin, end - begin), slack, replicas_[part],
           parts[part].intercepts, parts[part].tally);
    });
    lags = merge(release);
    for (size_t c = 0; c < panel_.width(); ++c) {
      const double pull =
          panel_.intercept_pull(c) + parts[0].tally.total[c] + parts[1].tally.total[c];
      const double released = intercept_release * panel_.rows().intercept_step * pull;
      intercepts[c] = (parts[0].intercepts[c] + parts[1].intercepts[c] + released) / 2;
    }
  }
  Tally tally = parts[0].tally;
  tally += parts[1].tally;
  for (size_t c = 0; c < panel_.width(); ++c) tally.estimate[c] += lags[c] / 2;
  return tally;
}

template <class T>
void Replicas<T>::drop_idle_rows() {
  uint8_t* const is_idle = panel_.rows().is_idle;
  size_t n_kept = 0;
  for (const int64_t i : active_) {
    active_[n_kept] = i;
    n_kept += !std::exchange(is_idle[i], false);
  }
  active_.resize(n_kept);
}

template <class T>
Tally Replicas<T>::sweep(double slack) {
  const bool shares = may_share_ && active_.size() >= kLeastShares * panel_.schedule().share_rows;
  const Tally tally = shares ? step_in_rounds(slack) : step_alone(slack);
  for (size_t c = 0; c < panel_.width(); ++c) panel_.totals()[c] += tally.total[c];
  panel_.record_sizes(tally);
  drop_idle_rows();
  // Parts can undo each other's work. One part alone cannot.
  if (tally.gain > last_gain_) may_share_ = false;
  if (0 < last_gain_ && last_gain_ < INFINITY) fall_ = tally.gain / last_gain_;
  last_gain_ = tally.gain;
  return tally;
}

template class Replicas<float>;
template class Replicas<double>;

}  // namespace steepest::dual
