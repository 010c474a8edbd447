#include "kernels/equations/factors.hpp"

#include "core/pool.hpp"
#include "core/subnormals.hpp"

namespace steepest::equations {
namespace {

constexpr size_t kWorkPerCheckpoint = 1 << 18;
constexpr double kLeastPivot = 1e-16;
constexpr double kLeastWeight = 1e-150;  // so that no product of two vanishes

// Eliminates the states of one block, a row at a time.
class Elimination {
 public:
  Elimination(const Chain& chain, double threshold, double relaxation, Factors& factors,
              size_t block)
      : chain_(chain),
        threshold_(threshold),
        relaxation_(relaxation),
        factors_(factors),
        range_(factors.ordering.blocks[block]),
        row_(chain.n_states),
        earlier_(chain.n_states),
        later_(chain.n_states) {
    // Only the columns that this block can reach are touched.
    const bool separates = block + 1 == factors.blocks.size();
    std::fill(row_.begin() + (separates ? 0 : range_.begin), row_.begin() + range_.end, 0);
    std::fill(row_.begin() + factors.ordering.blocks.back().begin, row_.end(), 0);
    const size_t size = range_.end - range_.begin;
    const size_t room = 2 * size * (chain.n_entries() / chain.n_states + 1);
    for (Triangle* triangle : {&own_.lower, &own_.upper}) {
      triangle->first_entry.resize(size + 1);
      triangle->first_entry[0] = 0;
      triangle->columns.reserve(room);
      triangle->weights.reserve(room);
    }
  }

  Factors::Block run(Limits limits) {
    size_t checked = 0;
    for (size_t place = range_.begin; place < range_.end; ++place) {
      eliminate(place);
      const size_t n_entries = own_.lower.size() + own_.upper.size();
      if (own_.work > limits.work || n_entries > limits.entries) return {{}, {}, own_.work, false};
      if (own_.work > checked + kWorkPerCheckpoint) {
        checked = own_.work;
        checkpoint();
      }
    }
    own_.is_complete = true;
    return std::move(own_);
  }

 private:
  void eliminate(int32_t place) {
    const int32_t state = factors_.ordering.states[place];
    place_ = place;
    n_later_ = 0;
    for (int64_t k = chain_.first_entry[state]; k < chain_.first_entry[state + 1]; ++k) {
      const double weight = chain_.discount * chain_.probabilities[k];
      if (weight > 0) add(factors_.ordering.places[chain_.successors[k]], weight);
    }
    own_.work += 1 + chain_.first_entry[state + 1] - chain_.first_entry[state];
    least_fill_ = std::max(threshold_ * (1 - row_[place]), kLeastWeight);
    double dropped = 0;
    while (n_earlier_ > 0) {
      std::pop_heap(earlier_.data(), earlier_.data() + n_earlier_, std::greater{});
      const int32_t column = earlier_[--n_earlier_];
      const double weight = std::exchange(row_[column], 0);
      own_.lower.append(column, weight);
      if (weight > least_fill_) dropped += substitute(column, weight);
    }
    const double pivot = 1 - std::exchange(row_[place], 0) - relaxation_ * dropped;
    const double scale = 1 / std::max(pivot, kLeastPivot);
    factors_.scales[place] = scale;
    for (int32_t column : span(later_.data(), n_later_)) {
      own_.upper.append(column, scale * std::exchange(row_[column], 0));
    }
    own_.lower.first_entry[place + 1 - range_.begin] = own_.lower.size();
    own_.upper.first_entry[place + 1 - range_.begin] = own_.upper.size();
  }

  void add(int32_t column, double weight) {
    if (row_[column] == 0) {
      if (column > place_) later_[n_later_++] = column;
      if (column < place_) {
        earlier_[n_earlier_++] = column;
        std::push_heap(earlier_.data(), earlier_.data() + n_earlier_, std::greater{});
      }
    }
    row_[column] += weight;
  }

  // Puts an earlier state's equation in place of that state. Returns the weight that is dropped.
  double substitute(int32_t column, double weight) {
    const Triangle::Row upper = upper_row(column);
    own_.work += upper.size;
    double dropped = 0;
    for (size_t k = 0; k < upper.size; ++k) {
      const int32_t later = upper.columns[k];
      const double fill = weight * upper.weights[k];
      if (row_[later] != 0 || later == place_) {
        row_[later] += fill;
      } else if (fill > least_fill_) {
        add(later, fill);
      } else {
        dropped += fill;
      }
    }
    return dropped;
  }

  Triangle::Row upper_row(size_t place) const {
    if (place >= range_.begin) return own_.upper.row(place - range_.begin);
    const auto& ranges = factors_.ordering.blocks;
    const auto range = std::ranges::upper_bound(ranges, place, {}, &Range::end);
    return factors_.blocks[range - ranges.begin()].upper.row(place - range->begin);
  }

  const Chain chain_;
  const double threshold_, relaxation_;
  Factors& factors_;
  const Range range_;
  Factors::Block own_;
  // The row in hand, and the columns in which it has entries. The earlier ones form a heap.
  int32_t place_ = 0;
  double least_fill_ = 0;
  Array<double> row_;
  Array<int32_t> earlier_, later_;
  size_t n_earlier_ = 0, n_later_ = 0;
};

double add_row(double sum, Triangle::Row row, const double* x) {
  for (size_t k = 0; k < row.size; ++k) sum += row.weights[k] * x[row.columns[k]];
  return sum;
}

}  // namespace

Factors::Factors(const Chain& chain, double threshold, double relaxation, Limits limits)
    : ordering(flow_order(chain)), scales(chain.n_states), blocks(ordering.blocks.size()) {
  const size_t n_parts = blocks.size() - 1;
  const auto eliminate = [&](size_t block) {
    const Limits share{limits.work / n_parts, limits.entries / n_parts};
    blocks[block] = Elimination(chain, threshold, relaxation, *this, block).run(share);
  };
  parallel_for(n_parts, eliminate);
  if (std::ranges::all_of(span(blocks).first(n_parts), &Block::is_complete)) eliminate(n_parts);
}

size_t Factors::work() const {
  size_t total = 0;
  for (const Block& block : blocks) total += block.work;
  return total;
}

size_t Factors::n_entries() const {
  size_t total = 0;
  for (const Block& block : blocks) total += block.lower.size() + block.upper.size();
  return total;
}

void Factors::solve(const double* right, double* scratch, double* solution) const {
  const auto forward = [&](size_t block) {
    const FlushSubnormals flush;
    const Range range = ordering.blocks[block];
    const Triangle& lower = blocks[block].lower;
    for (size_t place = range.begin; place < range.end; ++place) {
      const double own = right[ordering.states[place]];
      scratch[place] = scales[place] * add_row(own, lower.row(place - range.begin), scratch);
    }
  };
  const auto backward = [&](size_t block) {
    const FlushSubnormals flush;
    const Range range = ordering.blocks[block];
    const Triangle& upper = blocks[block].upper;
    for (size_t place = range.end; place-- > range.begin;) {
      scratch[place] = add_row(scratch[place], upper.row(place - range.begin), scratch);
      solution[ordering.states[place]] = scratch[place];
    }
  };
  const size_t separator = blocks.size() - 1;
  parallel_for(separator, forward);
  forward(separator);
  backward(separator);
  parallel_for(separator, backward);
}

}  // namespace steepest::equations
