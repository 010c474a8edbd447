// Looks up a row of a table for each id. A step touches only the rows of the batch's words.
#include <bit>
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
    const span<const int64_t> ids(input_.ids().data(), input_.start(pass.n_samples));
    // The first part numbers the words, and so has fewer of them to look up.
    const size_t head = ids.size() * kNumberingCost / table_.stride, n_rows = head + ids.size();
    const size_t n_parts = pass.count_parts(Pass<T>::kPassCost * n_rows * table_.stride, n_rows);
    pass.run(n_parts, [&](size_t number, Part& part) {
      if (number == 0) find_words(ids);
      const auto [begin, end] = even_part(n_rows, number, n_parts);
      look_up(ids, {std::max(begin, head) - head, std::max(end, head) - head}, part);
    });
  }

  void backward(Pass<T>& pass, bool) override {
    if (frozen_ || pass.learning == Learning::none) return;
    work_before_.assign(words_.size() + 1, 0);
    for (size_t w = 0; w < words_.size(); ++w) {
      work_before_[w + 1] = work_before_[w] + words_[w].count + kStepCost;
    }
    const size_t work = Pass<T>::kPassCost * work_before_.back() * table_.stride;
    const size_t n_pieces = pass.count_pieces(work, words_.size());
    pass.postpone(work, n_pieces, [this, &pass, n_pieces](size_t piece, Part& part) {
      const auto work_before = [&](size_t word) { return work_before_[word]; };
      learn(pass, balanced_part(words_.size(), piece, n_pieces, work_before), part);
    });
  }

 private:
  using Part = typename Pass<T>::Part;
  using Layer<T>::input_, Layer<T>::output_;

  static constexpr size_t kAhead = 4;           // rows that are fetched before they are needed
  static constexpr size_t kStepCost = 6;        // of a word's step, in positions that are summed
  static constexpr size_t kNumberingCost = 24;  // of a position, in numbers that are copied

  // A word's positions are a chain, which runs back from the last.
  struct Word {
    size_t count, last;
  };

  size_t id_of(const Word& word) const { return input_.ids()[word.last]; }

  void require_in_table(int64_t id) const {
    if (static_cast<uint64_t>(id) >= table_.rows) refuse(id);
  }

  [[noreturn]] void refuse(int64_t id) const {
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

  // An id that is out of range is left for find_words to report.
  void look_up(span<const int64_t> ids, Range positions, Part& part) const {
    constexpr size_t kCachedRows = 64;
    const MatrixView<T> table = table_.view();
    for (size_t first = positions.begin; first < positions.end; first += kCachedRows) {
      const MatrixView<T> to =
          output_.value_rows({first, std::min(first + kCachedRows, positions.end)});
      for (size_t i = first; i < first + to.rows; ++i) {
        if (i + kAhead < ids.size()) prefetch(table_.values, ids[i + kAhead]);
        const auto id = static_cast<uint64_t>(ids[i]);
        if (id < table.rows) std::copy_n(table.row(id), table.columns, to.row(i - first));
      }
      output_.finish_values(to);
      part.count_work(Pass<T>::kPassCost * to.rows * to.columns);
    }
  }

  // Numbers the batch's words as they first occur.
  // Whether a word is new is too hard to predict, so no branch depends on that.
  void find_words(span<const int64_t> ids) {
    link_positions(ids);
    Repeats& repeats = output_.repeats();
    repeats.kinds.resize(ids.size());
    repeats.firsts.resize(ids.size());
    size_t n_words = 0;
    for (size_t i = 0; i < ids.size(); ++i) {
      repeats.firsts[n_words] = i;
      repeats.kinds[i] = n_words;
      repeats.kinds[i] = repeats.kinds[previous_[i]];
      n_words += previous_[i] == i;
    }
    repeats.firsts.resize(n_words);
    words_.assign(n_words, {});
    for (size_t i = 0; i < ids.size(); ++i) {
      Word& word = words_[repeats.kinds[i]];
      word.count += 1;
      word.last = i;
    }
  }

  // A hash table of each word's latest position keeps the cost that of the batch.
  void link_positions(span<const int64_t> ids) {
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    constexpr size_t kEmpty = SIZE_MAX, kTopBit = std::bit_width(kEmpty) - 1;
    const int n_bits = std::bit_width(std::min(ids.size(), table_.rows)) + 1;
    const size_t last_slot = (size_t{1} << n_bits) - 1;
    slots_.assign(last_slot + 1, kEmpty);
    previous_.resize(ids.size());
    for (size_t i = 0; i < ids.size(); ++i) {
      require_in_table(ids[i]);
      size_t slot = static_cast<uint64_t>(ids[i]) * kGoldenRatio >> (64 - n_bits);
      // An empty slot gives i. Compilers would turn a comparison into a branch here.
      const auto position = [&] { return slots_[slot] + (slots_[slot] >> kTopBit) * (i + 1); };
      while (ids[position()] != ids[i]) slot = (slot + 1) & last_slot;
      previous_[i] = position();
      slots_[slot] = i;
    }
  }

  void learn(Pass<T>& pass, Range some, Part& part) {
    const size_t width = padded(table_.columns);
    const MatrixView<T> sum{grown(part.spares[0], width), 1, width};
    for (size_t w = some.begin; w < some.end; ++w) {
      if (w + kAhead < some.end && pass.learning == Learning::update) {
        for (const T* array : {table_.values, table_.first, table_.second}) {
          prefetch(array, id_of(words_[w + kAhead]));
        }
      }
      std::fill_n(sum.data, width, 0);
      const Word& word = words_[w];
      for (size_t k = 0, i = word.last; k < word.count; ++k, i = previous_[i]) {
        STEEPEST_DISPATCH(linalg::add, output_.gradient_rows({i, i + 1}), sum);
      }
      pass.learn(table_, sum, id_of(word), 0, part);
      part.count_work(Pass<T>::kPassCost * width * (word.count + kStepCost));
    }
  }

  const Parameter<T>& table_;
  bool frozen_;
  Array<size_t> slots_;  // of the hash table
  Array<Word> words_;
  Array<size_t> previous_;     // for each position, the last with its word before it, or itself
  Array<size_t> work_before_;  // each word
};

const Registration<Embedding> registration("embedding");

}  // namespace
}  // namespace steepest::neural
