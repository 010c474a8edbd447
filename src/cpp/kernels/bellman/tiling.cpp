#include "kernels/bellman/tiling.hpp"

#include <cmath>

#include "core/pool.hpp"

namespace steepest::bellman {
namespace {

// A tile's sums and a band's values share the second-level cache.
constexpr size_t kMostPairs = 1 << 15, kMostPlaces = 60000;
constexpr size_t kMostPadding = 4;  // places for each pair
constexpr size_t kLeastPairs = 2048;
constexpr size_t kPlaceLimit = 1 << 16;  // a place is numbered in 16 bits

bool repeats(const Model& model, int64_t pair, int64_t before) {
  const int64_t own = model.first_entry[pair], other = model.first_entry[before];
  const int64_t size = model.first_entry[pair + 1] - own;
  if (size != model.first_entry[before + 1] - other) return false;
  for (int64_t k = 0; k < size; ++k) {
    if (model.successors[own + k] != model.successors[other + k] + 1 ||
        model.probabilities[own + k] != model.probabilities[other + k])
      return false;
  }
  return true;
}

size_t n_choices_of(const Model& model, size_t s) {
  return model.first_pair[s + 1] - model.first_pair[s];
}

}  // namespace

void Piece::arrange(const Model& model) {
  const size_t size = states_.end - states_.begin;
  for (size_t s = states_.begin; s < states_.end; ++s)
    n_choices_ = std::max(n_choices_, n_choices_of(model, s));
  // An odd number of cache lines spreads the choices over the cache.
  stride_ = ((size + 7) / 8 | 1) * 8;
  const size_t n_pairs = model.first_pair[states_.end] - model.first_pair[states_.begin];
  if (size < kLeastRun || n_choices_ * size > kMostPadding * n_pairs ||
      n_choices_ * stride_ > kPlaceLimit)
    return;
  if (!sort_into_bands(model, find_runs(model))) {
    runs_ = std::vector<Run>();
    return;
  }
  rewards_.resize(n_choices_ * stride_, -INFINITY);
  for (size_t i = 0; i < size; ++i) {
    const double* own = model.rewards + model.first_pair[states_.begin + i];
    rewards_[i] = 0;
    for (size_t a = 0; a < n_choices_of(model, states_.begin + i); ++a)
      rewards_[a * stride_ + i] = own[a];
  }
}

// Returns the rows that are in no run.
std::vector<Piece::Loose> Piece::find_runs(const Model& model) {
  std::vector<Loose> loose;
  for (size_t a = 0; a < n_choices_; ++a) {
    const auto has = [&](size_t s) { return s < states_.end && a < n_choices_of(model, s); };
    const auto row = [&](size_t s) {
      return Loose{int64_t(model.first_pair[s] + a), a * stride_ + s - states_.begin};
    };
    for (size_t s = states_.begin, end; s < states_.end; s = end) {
      end = s + 1;
      if (!has(s)) continue;
      while (has(end) && repeats(model, row(end).pair, row(end - 1).pair)) ++end;
      if (end - s >= kLeastRun) {
        runs_.push_back({row(s).pair, uint32_t(row(s).place), uint32_t(end - s)});
      } else {
        for (size_t t = s; t < end; ++t) loose.push_back(row(t));
      }
    }
  }
  return loose;
}

// Returns false if the rows are better read where they are.
bool Piece::sort_into_bands(const Model& model, const std::vector<Loose>& rows) {
  const auto for_entries = [&](const auto& visit) {
    for (const Loose& row : rows) {
      for (int64_t k = model.first_entry[row.pair]; k < model.first_entry[row.pair + 1]; ++k) {
        visit(k, model.successors[k] >> kBandBits, row.place);
      }
    }
  };
  std::vector<size_t> next((model.n_states >> kBandBits) + 1);
  size_t n_entries = 0;
  for_entries([&](int64_t, size_t band, size_t) { ++next[band], ++n_entries; });
  // Entries of one row in one band wait on each other, so long rows must spread over many bands.
  const size_t n_bands = std::count_if(next.begin(), next.end(), [&](size_t n) {
    return n * 8 > rows.size() || n * next.size() * 2 > n_entries;
  });
  const size_t n_all = model.first_entry[model.first_pair[states_.end]] -
                       model.first_entry[model.first_pair[states_.begin]];
  if (n_entries * 2 > n_all && n_entries > 4 * n_bands * rows.size()) return false;
  for (size_t band = 0, end = 0; band < next.size(); ++band) {
    const size_t size = std::exchange(next[band], end);
    if (size > 0) bands_.push_back({band << kBandBits, end += size});
  }
  entries_.resize(n_entries);
  for_entries([&](int64_t k, size_t band, size_t place) {
    entries_[next[band]++] = {model.probabilities[k], uint16_t(place),
                              uint16_t(model.successors[k] - (band << kBandBits))};
  });
  return true;
}

Tile Piece::tile() const {
  return {states_,      n_choices_,    stride_,       rewards_.data(), runs_.data(),
          runs_.size(), bands_.data(), bands_.size(), entries_.data()};
}

Tiling::Tiling(const Model& model) : of(model) {
  if (model.rows) return;
  const size_t most = std::clamp<size_t>(model.n_pairs / 4, kLeastPairs, kMostPairs);
  for (size_t begin = 0, end = 0; begin < model.n_states; begin = end) {
    for (size_t widest = 1; end < model.n_states; ++end) {
      widest = std::max(widest, n_choices_of(model, end));
      const size_t n_pairs = model.first_pair[end] - model.first_pair[begin];
      if (end > begin && (n_pairs >= most || widest * (end - begin) >= kMostPlaces)) break;
    }
    pieces.emplace_back(Range{begin, end});
  }
  parallel_ranges(pieces.size(), 1, [&](Range own) {
    for (size_t i = own.begin; i < own.end; ++i) {
      pieces[i].arrange(model);
      checkpoint();
    }
  });
}

}  // namespace steepest::bellman
