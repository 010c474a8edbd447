#include "kernels/stream/steps.hpp"

#include <array>
#include <cstring>
#include <utility>

namespace steepest::stream {
namespace {

constexpr size_t kEntriesPerCheck = 1 << 20;
constexpr size_t kRun = 8;
constexpr size_t kLineColumns = 16, kMostLinesAhead = 32;

// A float for each output of a panel. The passes wait for memory, so 16-byte vectors suffice.
template <size_t Width>
struct Lanes {
  using Four = float __attribute__((vector_size(16)));
  using Part = std::conditional_t<Width == 1, float, Four>;
  Part parts[(Width + 3) / 4] = {};

  static Lanes at(const float* from) {
    Lanes lanes;
    std::memcpy(lanes.parts, from, sizeof parts);
    return lanes;
  }
  void put(float* to) const { std::memcpy(to, parts, sizeof parts); }
  Lanes& add(float scale, const Lanes& other) {
    for (size_t p = 0; p < std::size(parts); ++p) parts[p] += scale * other.parts[p];
    return *this;
  }
};

// The sums of one panel.
template <size_t Width>
struct Sums {
  float* sums;
  const float* squares;

  Sums(const Model& model, size_t panel)
      : sums(model.sums + panel * model.n_columns * Width), squares(model.squares) {}

  Lanes<Width> times(span<const int32_t> row, Band band) const {
    const auto add_term = [&](Lanes<Width>& total, int32_t column) {
      band.check(column);
      total.add(squares[column], Lanes<Width>::at(sums + column * Width));
    };
    // Independent totals hide the latency of an addition.
    Lanes<Width> a, b, c, d;
    size_t k = 0;
    for (; k + 4 <= row.size(); k += 4) {
      add_term(a, row[k]);
      add_term(b, row[k + 1]);
      add_term(c, row[k + 2]);
      add_term(d, row[k + 3]);
    }
    for (; k < row.size(); ++k) add_term(a, row[k]);
    return a.add(1, b).add(1, c.add(1, d));
  }

  // The row has been through times(), which checks its columns.
  void add(span<const int32_t> row, const float* changes) const {
    if (std::all_of(changes, changes + Width, [](float change) { return change == 0; })) return;
    const auto lanes = Lanes<Width>::at(changes);
    float* const all = sums;
    const auto add_to = [&](size_t column) {
      Lanes<Width>::at(all + column * Width).add(1, lanes).put(all + column * Width);
    };
    // Where a load may not pass a store whose address is unknown, columns are best read in runs.
    size_t k = 0;
    for (; k + kRun <= row.size(); k += kRun) {
      size_t columns[kRun];
      for (size_t j = 0; j < kRun; ++j) columns[j] = row[k + j];
      for (const size_t column : columns) add_to(column);
    }
    for (; k < row.size(); ++k) add_to(row[k]);
  }
};

void fetch(span<const int32_t> row) {
  const size_t size = std::min(row.size(), kMostLinesAhead * kLineColumns);
  for (size_t k = 0; k < size; k += kLineColumns) __builtin_prefetch(&row[k]);
}

// The outputs that step together.
template <size_t Width>
class alignas(64) Panel {
 public:
  Panel(const Model& model, const Batch& batch, const Plan& plan, size_t number)
      : model_(model),
        batch_(batch),
        plan_(plan),
        sums_(model, number),
        first_(number * Width),
        n_outputs_(std::min(Width, model.n_outputs - first_)),
        round_size_(std::min(plan.banding.round_rows, batch.n_rows) * Width),
        products_((plan.banding.n_bands() - 1) * round_size_),
        changes_(round_size_) {}

  void load(const RowLists& dual_rows, const double* dual_values) {
    duals_.assign(batch_.n_rows * Width, 0);
    are_positive_.assign(batch_.n_rows * Width, false);
    const RowLists& positives = batch_.positives;
    for (size_t c = 0, output = first_; c < n_outputs_; ++c, ++output) {
      intercepts_[c] = model_.intercepts[output];
      for (auto k = positives.starts[output]; k < positives.starts[output + 1]; ++k) {
        are_positive_[checked(positives.rows[k]) * Width + c] = true;
      }
      for (auto k = dual_rows.starts[output]; k < dual_rows.starts[output + 1]; ++k) {
        duals_[checked(dual_rows.rows[k]) * Width + c] = dual_values[k];
      }
    }
  }

  // Adds the last round's changes to a cold band's sums, and multiplies the next round by them.
  void pass_over(size_t band, Range last, Range next) {
    const Presence rows = rows_in(band);
    for (size_t i = last.begin; i < last.end; ++i) {
      sums_.add(rows[i], &changes_[(i - last.begin) * Width]);
    }
    float* products = products_.data() + (band - 1) * round_size_;
    const Band columns = plan_.banding[band];
    for (size_t i = next.begin; i < next.end; ++i) {
      sums_.times(rows[i], columns).put(products + (i - next.begin) * Width);
    }
  }

  // Steps on a round's rows in turn. Each sees the hot band's sums as the one before it left them.
  void step_on(Range round) {
    const size_t size = round.end - round.begin;
    std::fill_n(changes_.begin(), size * Width, 0);
    for (size_t first = 0; first < products_.size(); first += round_size_) {
      for (size_t k = 0; k < size * Width; ++k) changes_[k] += products_[first + k];
    }
    const Presence hot = rows_in(0);
    const span<const int64_t> visits = plan_.visits;
    size_t n_entries = 0;
    for (size_t k = 0; k < visits.size(); ++k) {
      if (k + 1 < visits.size() && size_t(visits[k + 1]) < size) {
        fetch(hot[round.begin + visits[k + 1]]);
      }
      if (size_t(visits[k]) >= size) continue;
      const auto row = hot[round.begin + visits[k]];
      float* own = &changes_[visits[k] * Width];
      sums_.times(row, plan_.banding[0]).add(1, Lanes<Width>::at(own)).put(own);
      step(round.begin + visits[k], own);
      sums_.add(row, own);
      if ((n_entries += row.size() + 1) < kEntriesPerCheck) continue;
      n_entries = 0;
      checkpoint();
    }
  }

  // Writes the intercepts, and how many duals of each output are not zero.
  void finish(int64_t* counts) const {
    for (size_t c = 0; c < n_outputs_; ++c) {
      model_.intercepts[first_ + c] = intercepts_[c];
      int64_t count = 0;
      for (size_t i = 0; i < batch_.n_rows; ++i) count += duals_[i * Width + c] != 0;
      counts[first_ + c] = count;
    }
  }

  void store(Duals& to) const {
    for (size_t c = 0; c < n_outputs_; ++c) {
      // Each dual is written, and kept only if it is not zero, which takes no branch.
      int64_t place = to.starts[first_ + c];
      for (size_t i = 0; place < to.starts[first_ + c + 1]; ++i) {
        to.rows[place] = i;
        to.values[place] = duals_[i * Width + c];
        place += duals_[i * Width + c] != 0;
      }
    }
  }

  double gain() const { return gain_; }

 private:
  size_t checked(size_t row) const {
    if (row >= batch_.n_rows) throw std::invalid_argument("a row is out of range");
    return row;
  }

  Presence rows_in(size_t band) const {
    return {batch_.banded.starts.subspan(band * batch_.n_rows), batch_.banded.columns};
  }

  // `values` holds the row's products with the sums, and receives the changes of the sums.
  void step(size_t row, float* values) {
    const double scale = batch_.scales[row], cost = batch_.costs[row];
    const double stiffness = batch_.curvatures[row] + 1 / cost;
    const double rate = 1 / (1 + cost * batch_.curvatures[row]);
    for (size_t c = 0; c < n_outputs_; ++c) {
      const double target = are_positive_[row * Width + c] ? 1 : batch_.targets[row];
      const double residual = target - scale * values[c] - intercepts_[c];
      double& dual = duals_[row * Width + c];
      const double free = dual + rate * (cost * residual - dual);
      const double next = plan_.hinged ? target * std::max(target * free, 0.0) : free;
      const double change = next - std::exchange(dual, next);
      values[c] = static_cast<float>(scale * change);
      intercepts_[c] += plan_.intercept_step * change;
      gain_ += change * (change * stiffness);
    }
    std::fill(values + n_outputs_, values + Width, 0);
  }

  const Model& model_;
  const Batch& batch_;
  const Plan& plan_;
  const Sums<Width> sums_;
  const size_t first_, n_outputs_, round_size_;
  Array<float> products_;  // of each cold band with each row of the round
  Array<float> changes_;   // of the sums, by each row of the round
  Array<double> duals_;
  Array<uint8_t> are_positive_;
  std::array<double, Width> intercepts_{};
  double gain_ = 0;
};

template <size_t Width>
Stepped step_on_panels(const Model& model, const Batch& batch, const Plan& plan,
                       const RowLists& dual_rows, const double* dual_values) {
  const size_t n_panels = model.n_panels(), n_cold = plan.banding.n_bands() - 1;
  std::vector<Panel<Width>> panels;
  for (size_t p = 0; p < n_panels; ++p) panels.emplace_back(model, batch, plan, p);
  const auto each_panel = [&](const auto& task) {
    parallel_for(n_panels, [&](size_t p) { task(panels[p]); });
  };
  const auto pass_over_cold = [&](Range last, Range next) {
    if (n_cold == 0) return;
    // The rarest columns miss the cache most, so their bands start first.
    parallel_for(n_cold * n_panels, [&](size_t task) {
      panels[task % n_panels].pass_over(n_cold - task / n_panels, last, next);
    });
    checkpoint();
  };
  each_panel([&](Panel<Width>& panel) { panel.load(dual_rows, dual_values); });
  Range last{0, 0};
  for (const int64_t round : plan.rounds) {
    const Range next = plan.banding.rows_of(round, batch.n_rows);
    pass_over_cold(std::exchange(last, next), next);
    each_panel([&](Panel<Width>& panel) { panel.step_on(next); });
  }
  pass_over_cold(last, {0, 0});

  Stepped stepped{{Array<int64_t>(model.n_outputs + 1, 0), {}, {}}, 0};
  Duals& duals = stepped.duals;
  each_panel([&](const Panel<Width>& panel) { panel.finish(&duals.starts[1]); });
  for (size_t c = 0; c < model.n_outputs; ++c) duals.starts[c + 1] += duals.starts[c];
  duals.rows.resize(duals.starts.back());
  duals.values.resize(duals.starts.back());
  each_panel([&](const Panel<Width>& panel) { panel.store(duals); });
  for (const Panel<Width>& panel : panels) stepped.gain += panel.gain();
  return stepped;
}

template <size_t Width>
void multiply_rows(const Model& model, const Presence& presence, Range rows, double* products) {
  const Band all{0, static_cast<uint32_t>(model.n_columns)};
  for (size_t first = 0; first < model.n_outputs; first += Width) {
    const Sums<Width> sums(model, first / Width);
    const size_t n_outputs = std::min(Width, model.n_outputs - first);
    for (size_t i = rows.begin; i < rows.end; ++i) {
      float own[Width];
      sums.times(presence[i], all).put(own);
      std::copy_n(own, n_outputs, products + i * model.n_outputs + first);
    }
    checkpoint();
  }
}

}  // namespace

Stepped step_on_batch(const Model& model, const Batch& batch, const Plan& plan,
                      const RowLists& dual_rows, const double* dual_values) {
  const auto step = model.width() == 1 ? step_on_panels<1> : step_on_panels<kPanel>;
  return step(model, batch, plan, dual_rows, dual_values);
}

Array<double> multiply_sums(const Model& model, const Presence& presence) {
  const auto multiply = model.width() == 1 ? multiply_rows<1> : multiply_rows<kPanel>;
  Array<double> products(presence.n_rows() * model.n_outputs);
  linalg::for_row_parts(presence.starts,
                        [&](Range rows) { multiply(model, presence, rows, products.data()); });
  return products;
}

}  // namespace steepest::stream
