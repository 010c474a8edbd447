// The hot loops of a Bellman sweep.
#pragma once

#include "kernels/bellman/model.hpp"

namespace steepest::bellman {

// Numbers tie if they differ by this share of their size.
inline constexpr double kTie = 0x1p-46;

struct Extremes {
  double least_change = __builtin_inf();
  double most_change = -__builtin_inf();
  double magnitude = 0;
};

// The last two may be null.
struct Outputs {
  double* best;
  int64_t* choices;
  float* gaps;
};

// Rows of the same action in neighbouring states, each of which is the last one moved along by one.
struct Run {
  int64_t pair;  // the first
  uint32_t place;
  uint32_t length;
};

inline constexpr size_t kLeastRun = 8, kBandBits = 13;

// Entries whose successors lie close enough together to stay in cache.
struct Band {
  size_t first_state;
  size_t end;  // of its entries
};

struct [[gnu::packed]] Entry {
  double probability;
  uint16_t place;
  uint16_t successor;  // counted from the band's first state
};

// Some neighbouring states. A pair's place is its choice times the stride, plus its state's number
// in the tile, so that a vector holds the same choice of several states.
struct Tile {
  Range states;
  size_t n_choices;
  size_t stride;
  const double* rewards;  // by place, and -infinity where there is no pair
  const Run* runs;
  size_t n_runs;
  const Band* bands;
  size_t n_bands;
  const Entry* entries;
};

// Writes some rows' expectations of the values to the start of `expected`.
template <class Target>
void expect_rows(const Model& model, const double* values, Range rows, double* expected);

// Writes the action values of some pairs to the start of q. `read` is the states' values, or if
// rows are shared, the rows' expectations.
template <class Target>
void value_pairs(const Model& model, const double* read, Range pairs, double* q);

// `spare` has room for the states' pairs.
template <class Target>
void sweep_states(const Model& model, const double* values, const double* read, Range states,
                  double* spare, const Outputs& outputs, Extremes& extremes);

// `spare` has room for the tile's places. No gaps are written.
template <class Target>
void sweep_tile(const Model& model, const double* values, const Tile& tile, double* spare,
                const Outputs& outputs, Extremes& extremes);

}  // namespace steepest::bellman
