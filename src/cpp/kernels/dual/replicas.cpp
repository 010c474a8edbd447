#include "kernels/dual/replicas.hpp"

#include "core/isa.hpp"
#include "core/random.hpp"

namespace steepest::dual {
namespace {

// More parts than this guess each other's steps too badly.
constexpr size_t kMostParts = 2;
constexpr size_t kGrain = 1 << 13;
constexpr size_t kLineBytes = 64;

template <class T>
void average(span<Array<T>> replicas) {
  constexpr size_t kBlock = 512;
  parallel_ranges(replicas[0].size(), kGrain, [&](Range slots) {
    const T share = T{1} / replicas.size();
    for (size_t begin = slots.begin; begin < slots.end; begin += kBlock) {
      const size_t size = std::min(kBlock, slots.end - begin);
      T* mean = &replicas[0][begin];
      for (const auto& replica : replicas.subspan(1)) {
        for (size_t s = 0; s < size; ++s) mean[s] += replica[begin + s];
      }
      for (size_t s = 0; s < size; ++s) mean[s] *= share;
      for (auto& replica : replicas.subspan(1)) std::copy_n(mean, size, &replica[begin]);
    }
  });
}

// Averaging leaves much of a replica in other cores' caches. A read in order fetches it many times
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
      max_parts_(panel.schedule().share_rows ? std::min(panel.schedule().n_parts, kMostParts) : 1) {
  replicas_.push_back(std::move(sums));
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
std::vector<std::vector<int64_t>> Replicas<T>::deal(size_t n_parts) {
  if (n_parts == 1) return {active_};
  std::vector<std::vector<int64_t>> hands(n_parts);
  std::vector<uint16_t> part_of_run(panel_.matrix().packed.n_rows() / kRunRows + 1);
  for (size_t run = 0; run < part_of_run.size(); ++run) {
    const double turn = random_uniform(panel_.schedule().key, n_draws_ + run / n_parts);
    part_of_run[run] = (run + static_cast<size_t>(turn * n_parts)) % n_parts;
  }
  n_draws_ += part_of_run.size();
  parallel_for(n_parts, [&](size_t part) {
    std::vector<int64_t> hand(active_.size());
    size_t size = 0;
    for (const int64_t i : active_) {
      hand[size] = i;
      size += part_of_run[i / kRunRows] == part;
    }
    hand.resize(size);
    hands[part] = std::move(hand);
  });
  return hands;
}

template <class T>
void Replicas<T>::replicate(size_t n_parts) {
  if (replicas_.size() < n_parts) replicas_.resize(n_parts);
  for (size_t part = n_current_replicas_; part < n_parts; ++part) {
    replicas_[part].resize(sums().size());
    std::ranges::copy(sums(), replicas_[part].begin());
  }
  n_current_replicas_ = n_parts;
}

template <class T>
Tally Replicas<T>::step_on_rows(double slack) {
  const Schedule& schedule = panel_.schedule();
  const Rows& rows = panel_.rows();
  shuffle(active_, schedule.key, n_draws_);
  const size_t n_full_rounds =
      max_parts_ > 1 ? active_.size() / schedule.share_rows / max_parts_ : 1;
  const size_t n_parts = n_full_rounds > 1 ? max_parts_ : 1;
  const size_t n_rounds = n_parts > 1 ? n_full_rounds : 1;
  const size_t period = panel_.matrix().rows_per_check();
  const sparse::Layout layout = panel_.matrix().template layout<T>();
  replicate(n_parts);
  std::vector<Part> parts(n_parts);
  const auto hands = deal(n_parts);
  PerScore& intercepts = panel_.intercepts();
  for (size_t round = 0; round < n_rounds; ++round) {
    parallel_for(n_parts, [&](size_t part) {
      const Range own = even_part(hands[part].size(), round, n_rounds);
      parts[part].intercepts = intercepts;
      if (n_parts > 1) bring_near(replicas_[part]);
      for (size_t k = own.begin; k < own.end; k += period) {
        const Share<T> share{.rows = &hands[part][k],
                             .n_rows = std::min(period, own.end - k),
                             .amplification = double(n_parts),
                             .slack = slack,
                             .weights = replicas_[part].data(),
                             .sums = replicas_[part].data(),
                             .intercepts = parts[part].intercepts.data()};
        STEEPEST_DISPATCH(take_steps, layout, rows, share, parts[part].tally);
        checkpoint();
      }
    });
    if (n_parts > 1) average(span(replicas_).first(n_parts));
    intercepts = {};
    for (const Part& part : parts) {
      for (size_t c = 0; c < rows.width; ++c) intercepts[c] += part.intercepts[c] / n_parts;
    }
  }
  Tally tally;
  for (const Part& part : parts) tally += part.tally;
  for (size_t c = 0; c < rows.width; ++c) panel_.totals()[c] += tally.total[c];
  panel_.record_sizes(tally);
  std::erase_if(active_, [&](int64_t i) { return std::exchange(rows.is_idle[i], false); });
  return tally;
}

template <class T>
Tally Replicas<T>::sweep(double slack) {
  for (size_t c = 0; c < panel_.width(); ++c) {
    panel_.intercepts()[c] += panel_.rows().intercept_step * panel_.intercept_pull(c);
  }
  const Tally tally = step_on_rows(slack);
  // Parts can undo each other's work. One part alone cannot.
  if (tally.gain > last_gain_) max_parts_ = 1;
  last_gain_ = tally.gain;
  return tally;
}

template class Replicas<float>;
template class Replicas<double>;

}  // namespace steepest::dual
