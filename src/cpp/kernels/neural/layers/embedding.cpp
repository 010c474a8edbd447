// Looks up a row of a table for each id. A step touches only the rows of the batch's words.
#include <bit>
#include <numeric>
#include <stdexcept>

#include "kernels/neural/layer.hpp"

namespace steepest::neural {
namespace {

template <class T>
class Embedding final : public Layer<T> {
 public:
  Embedding(const Stage<T>& stage, Tensor<T>& input, Tensor<T>& output)
      : Layer<T>(stage, input, output),
        table_(this->parameter(0, stage.parameters.at(0).rows, stage.output.channels)),
        frozen_(stage.settings.count("frozen")) {
    require_fit(stage.input.is_ids() && stage.output.is_packed());
  }

  void forward(Pass<T>& pass) override {
    const int64_t* ids = input_.ids().data();
    const size_t n_positions = input_.start(pass.n_samples);
    find_words({ids, n_positions});
    const MatrixView<T> table = table_.view();
    pass.over_rows(output_, Pass<T>::kPassCost, [&](Range rows, auto&) {
      const MatrixView<T> to = output_.value_rows(rows);
      for (size_t i = rows.begin; i < rows.end; ++i) {
        if (i + kAhead < n_positions) prefetch(table_.values, ids[i + kAhead]);
        std::copy_n(table.row(ids[i]), table.columns, to.row(i - rows.begin));
      }
      output_.finish_values(to);
    });
  }

  void backward(Pass<T>& pass, bool) override {
    if (frozen_ || pass.learning == Learning::none) return;
    sort_positions();
    const auto work_before = [&](size_t word) { return starts_[word] + kStepCost * word; };
    const size_t n_parts = pass.count_parts(
        Pass<T>::kPassCost * work_before(words_.size()) * table_.stride, words_.size());
    pass.run(n_parts, [&](size_t number, Part& part) {
      learn(pass, balanced_part(words_.size(), number, n_parts, work_before), part);
    });
  }

 private:
  using Part = typename Pass<T>::Part;
  using Layer<T>::input_, Layer<T>::output_;

  static constexpr size_t kAhead = 4;     // rows that are fetched before they are needed
  static constexpr size_t kStepCost = 6;  // of a word's step, in positions that are summed

  void require_in_table(int64_t id) const {
    if (static_cast<uint64_t>(id) < table_.rows) return;
    throw std::invalid_argument("X holds the id " + std::to_string(id) +
                                ", which is out of range for an Embedding with n_words=" +
                                std::to_string(table_.rows) + ".");
  }

  void prefetch(const T* array, size_t row) const {
    constexpr size_t kLine = 64 / sizeof(T), kMostLines = 8;
    for (size_t j = 0; j < std::min(table_.columns, kMostLines * kLine); j += kLine) {
      __builtin_prefetch(array + row * table_.stride + j);
    }
  }

  // Numbers the batch's words as they first occur. A hash table keeps the cost that of the batch.
  void find_words(span<const int64_t> ids) {
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    constexpr size_t kNone = SIZE_MAX;
    const int n_bits = std::bit_width(std::min(ids.size(), table_.rows)) + 1;
    slots_.assign(size_t{1} << n_bits, kNone);
    Repeats& repeats = output_.repeats();
    repeats.kinds.resize(ids.size());
    repeats.firsts.clear();
    words_.clear();
    for (size_t i = 0; i < ids.size(); ++i) {
      const auto id = static_cast<uint64_t>(ids[i]);
      size_t slot = id * kGoldenRatio >> (64 - n_bits);
      while (slots_[slot] != kNone && words_[slots_[slot]] != id)
        slot = (slot + 1) & (slots_.size() - 1);
      if (slots_[slot] == kNone) {
        require_in_table(ids[i]);
        slots_[slot] = words_.size();
        words_.push_back(id);
        repeats.firsts.push_back(i);
      }
      repeats.kinds[i] = slots_[slot];
    }
  }

  // A counting sort by word.
  void sort_positions() {
    const Array<size_t>& kinds = output_.repeats().kinds;
    starts_.assign(words_.size() + 1, 0);
    for (size_t kind : kinds) ++starts_[kind];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    positions_.resize(kinds.size());
    for (size_t i = kinds.size(); i-- > 0;) positions_[--starts_[kinds[i]]] = i;
  }

  void learn(Pass<T>& pass, Range some, Part& part) {
    const size_t width = padded(table_.columns);
    const MatrixView<T> sum{grown(part.spares[0], width), 1, width};
    for (size_t w = some.begin; w < some.end; ++w) {
      if (w + kAhead < some.end && pass.learning == Learning::update) {
        for (const T* array : {table_.values, table_.first, table_.second}) {
          prefetch(array, words_[w + kAhead]);
        }
      }
      std::fill_n(sum.data, width, 0);
      for (size_t p = starts_[w]; p < starts_[w + 1]; ++p) {
        STEEPEST_DISPATCH(linalg::add, output_.gradient_rows({positions_[p], positions_[p] + 1}),
                          sum);
      }
      pass.learn(table_, sum, words_[w], 0, part);
      part.count_work(Pass<T>::kPassCost * width * (starts_[w + 1] - starts_[w] + kStepCost));
    }
  }

  const Parameter<T>& table_;
  bool frozen_;
  Array<size_t> slots_;  // of the hash table
  // Word words_[w] is at the positions_ from starts_[w] to starts_[w + 1].
  Array<size_t> words_, starts_, positions_;
};

const Registration<Embedding> registration("embedding");

}  // namespace
}  // namespace steepest::neural
