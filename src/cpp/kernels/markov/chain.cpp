#include "kernels/markov/chain.hpp"

#include <cmath>

#include "core/sums.hpp"
#include "kernels/markov/smoothers.hpp"

namespace steepest::markov {
namespace {

constexpr size_t kSumGrain = 1 << 15;  // additions worth a thread

// The parts' sums. A piece that may be run again has a table apart from the rest of its part.
// Steps with their own rows share none, so threads write those in place.
class Tables {
 public:
  Tables(const Chain& chain, const Expected* totals)
      : chain_(chain),
        totals_(totals),
        n_(chain.n_states),
        size_(totals ? n_ + n_ * n_ + (chain.symbols ? chain.log_table.rows * n_ : 0) : 0),
        tables_(2 * thread_count()) {}

  // Each part's smoother has a matrix of moves too.
  size_t most_parts() const {
    const size_t n_numbers = size_ + (totals_ ? n_ * n_ : 0);
    const size_t n_input = chain_.log_table.rows * n_ + chain_.starts.back();
    return std::min(most_tables(n_numbers * sizeof(double), n_input * sizeof(double)),
                    tables_.size() / 2);
  }

  Expected of_part(size_t part) { return view(tables_[2 * part]); }

  Expected of_piece(const Piece& piece) {
    if (piece.closes()) return of_part(piece.part);
    Array<double>& table = tables_[2 * piece.part + 1];
    table.clear();
    return view(table);
  }

  // Frees the pieces' tables for another plan.
  void settle() {
    parallel_for(tables_.size() / 2, [&](size_t part) {
      Array<double>&own = tables_[2 * part], piece = std::move(tables_[2 * part + 1]);
      if (own.empty()) return own.swap(piece);
      for (size_t i = 0; i < piece.size(); ++i) own[i] += piece[i];
    });
  }

  void write_totals() const {
    write_sums(0, {totals_->first, n_});
    write_sums(n_, {totals_->moves, n_ * n_});
    write_sums(n_ + n_ * n_, {totals_->rows, size_ - n_ - n_ * n_});
  }

 private:
  Expected view(Array<double>& table) {
    table.resize(size_, 0.0);
    double* moves = table.data() + n_;
    return {table.data(), moves, chain_.symbols ? moves + n_ * n_ : totals_->rows};
  }

  void write_sums(size_t offset, span<double> sums) const {
    parallel_ranges(sums.size(), kSumGrain / tables_.size() + 1, [&](Range some) {
      std::ranges::fill(sums.subspan(some.begin, length(some)), 0.0);
      for (const Array<double>& table : tables_) {
        if (table.empty()) continue;
        for (size_t i = some.begin; i < some.end; ++i) sums[i] += table[offset + i];
      }
    });
  }

  const Chain& chain_;
  const Expected* totals_;
  const size_t n_, size_;
  std::vector<Array<double>> tables_;
};

// Both passes over some sequences, in one arithmetic. A sequence whose log probability is not
// finite adds no counts.
template <class Smoother>
class Smoothing {
 public:
  Smoothing(const Chain& chain, const Plan& plan, double* logs, Tables* tables)
      : chain_(chain),
        model_(chain),
        plan_(plan),
        logs_(logs),
        tables_(tables),
        kept_(plan.pieces.size()),
        piece_logs_(plan.pieces.size()) {}

  void run() {
    parallel_for(plan_.short_parts.size(), [&](size_t part) { run_short(part); });
    if (plan_.pieces.empty()) return;
    Forward forward{*this};
    predictions_ = Relay(plan_, forward).run();
    for (Range pieces : plan_.long_sequences) {
      double log = 0;
      for (size_t i = pieces.begin; i < pieces.end && std::isfinite(log); ++i)
        log += piece_logs_[i];
      logs_[plan_.pieces[pieces.begin].sequence] = log;
    }
    if (!tables_) return;
    Backward backward{*this};
    Relay(plan_, backward).run();
  }

 private:
  struct Forward {
    static constexpr Direction kDirection = Direction::forward;
    static constexpr auto agree = Smoother::agree;
    Smoothing& all;

    Message first(size_t) { return all.smoother().start(); }
    Message warm_up(size_t, Range steps) { return all.smoother().warm_up(steps, kDirection); }

    Message run(size_t i, Message predicted) {
      const double log = all.smoother().filter(all.plan_.pieces[i].steps, predicted, all.kept_[i]);
      all.piece_logs_[i] = log;
      return std::isfinite(log) ? predicted : Message();
    }
  };

  struct Backward {
    static constexpr Direction kDirection = Direction::backward;
    static constexpr auto agree = Smoother::agree;
    Smoothing& all;

    Message first(size_t) { return {}; }

    Message warm_up(size_t i, Range steps) {
      if (!is_possible(i)) return {};
      Message message = all.smoother().warm_up(steps, kDirection);
      const bool found = !message.empty() && Smoother::rescale(message, all.predictions_[i].sent);
      return found ? message : Message();
    }

    Message run(size_t i, Message message) {
      if (!is_possible(i)) return {};
      const Piece& piece = all.plan_.pieces[i];
      const Expected expected = all.tables_->of_piece(piece);
      Smoother smoother = all.smoother();
      smoother.smooth(piece.steps, piece.opens(), all.kept_[i], message, expected);
      smoother.finish(expected);
      if (!piece.opens()) Smoother::rescale(message, all.predictions_[i - 1].sent);
      return message;
    }

    bool is_possible(size_t i) { return std::isfinite(all.logs_[all.plan_.pieces[i].sequence]); }
  };

  Smoother smoother() const { return Smoother(chain_, model_, tables_ != nullptr); }

  void run_short(size_t part) {
    Smoother own = smoother();
    const Expected expected = tables_ ? tables_->of_part(part) : Expected{};
    const Message start = own.start();
    Array<double> kept;
    Message message;
    for (size_t s : plan_.short_parts[part]) {
      message = start;
      logs_[s] = own.filter(chain_.steps_of(s), message, kept);
      if (!tables_ || !std::isfinite(logs_[s])) continue;
      message.clear();
      own.smooth(chain_.steps_of(s), true, kept, message, expected);
    }
    own.finish(expected);
  }

  const Chain& chain_;
  const typename Smoother::Model model_;
  const Plan& plan_;
  double* const logs_;
  Tables* const tables_;  // null if no counts are wanted
  std::vector<Array<double>> kept_;
  std::vector<double> piece_logs_;
  std::vector<Seam> predictions_;
};

}  // namespace

void forward_backward(const Chain& chain, bool scaled, double* logs, const Expected* expected) {
  Tables tables(chain, expected);
  Tables* const wanted = expected ? &tables : nullptr;
  std::vector<size_t> left = all_sequences(chain);
  if (scaled) {
    const Plan plan(chain, left, tables.most_parts());
    Smoothing<ScaledSmoother>(chain, plan, logs, wanted).run();
    std::erase_if(left, [&](size_t s) { return !std::isnan(logs[s]); });
  }
  if (!left.empty()) {
    if (expected) tables.settle();
    const Plan plan(chain, left, tables.most_parts());
    Smoothing<LogSmoother>(chain, plan, logs, wanted).run();
  }
  if (!expected) return;
  tables.write_totals();
  for (size_t s : left) {
    if (chain.symbols || std::isfinite(logs[s])) continue;
    const Range steps = chain.steps_of(s);
    std::fill_n(expected->rows + steps.begin * chain.n_states, length(steps) * chain.n_states, 0.0);
  }
}

}  // namespace steepest::markov
