// The forward and backward passes over consecutive steps, in two arithmetics with one interface.
//
// A forward message is the distribution of a step's state, given the earlier steps. A backward
// message is the probability of a step and all later ones, given its state, on such a scale that
// the product of the two messages sums to 1.
#pragma once

#include "kernels/markov/pieces.hpp"
#include "kernels/markov/scaled.hpp"

namespace steepest::markov {

// No step widens the relative gaps between two messages, so this bounds the error from a seam.
inline constexpr double kSeamTolerance = 1e-13;

// Keeps one prediction for each stretch, and filters each again on the way back. So a long
// sequence needs little memory, and its work stays in cache.
class ScaledSmoother {
 public:
  // The chain's arrays in padded rows, with each row of the table scaled to a largest value of 1.
  struct Model {
    explicit Model(const Chain& chain);

    size_t width, length;  // of a row, and of a stretch
    Array<double> transitions, transposed, table, log_scales;
  };

  // `keeps` says whether the forward pass keeps what the backward pass needs.
  ScaledSmoother(const Chain& chain, const Model& model, bool keeps);

  Message start() const;

  // Moves the prediction past the steps and returns their log probability, or NaN if scaling is
  // not safe for them.
  double filter(Range steps, Message& predicted, Array<double>& kept);

  // Moves the message back to the first of the steps. It is empty if the sequence ends with them.
  // A step's own row is overwritten, and all other counts are added: the moves by finish().
  void smooth(Range steps, bool opens, const Array<double>& kept, Message& message,
              const Expected& expected);
  void finish(const Expected& expected);

  // What the steps send on if nothing is known beyond them. A backward message is not yet scaled.
  Message warm_up(Range steps, Direction direction);

  // Scales a backward message, and returns whether that was possible.
  static bool rescale(Message& message, const Message& predicted);
  static bool agree(double a, double b);

 private:
  bool filter_stretch(size_t first, size_t end, Direction direction, double* predicted);
  void smooth_stretch(Message& message, double* occupancy);

  const Chain& chain_;
  const Model& model_;
  const bool keeps_;
  const size_t width_, length_;
  Array<int64_t> rows_;
  Array<double> filtered_, scales_, predicted_, smoothing_, messages_, moves_;
  Stretch stretch_{};
  size_t filtered_end_ = 0;  // of the last forward pass, while its last stretch is still at hand
};

// Several times slower, but nothing underflows.
class LogSmoother {
 public:
  struct Move {
    size_t from, to;
    double log;
  };

  struct Model {
    explicit Model(const Chain& chain);

    std::vector<Move> moves;
  };

  LogSmoother(const Chain& chain, const Model& model, bool keeps)
      : chain_(chain), model_(model), keeps_(keeps), row_(chain.n_states), sums_(chain.n_states) {}

  Message start() const;
  double filter(Range steps, Message& predicted, Array<double>& kept);
  void smooth(Range steps, bool opens, const Array<double>& kept, Message& message,
              const Expected& expected);
  void finish(const Expected&) {}
  Message warm_up(Range steps, Direction direction);
  static bool rescale(Message& message, const Message& predicted);
  static bool agree(double a, double b);

 private:
  const double* emitted(size_t step) const { return chain_.log_table.row(chain_.row_of(step)); }

  const Chain& chain_;
  const Model& model_;
  const bool keeps_;
  Array<double> row_, sums_;
};

}  // namespace steepest::markov
