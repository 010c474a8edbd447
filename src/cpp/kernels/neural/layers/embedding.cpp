// Looks up a row of a table for each id. A step touches only the rows of the batch's words.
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
    output_.words() = input_.words();
    const size_t n_positions = words().ids.size();
    const size_t n_parts =
        pass.count_parts(Pass<T>::kPassCost * n_positions * table_.stride, n_positions);
    pass.run(n_parts, [&](size_t number, Part& part) {
      look_up(even_part(n_positions, number, n_parts), part);
    });
  }

  void backward(Pass<T>& pass, bool) override {
    if (frozen_ || pass.learning == Learning::none) return;
    const size_t n_kinds = words().n_kinds();
    const auto work_before = [this](size_t word) {
      return words().positions_before[word] + kStepCost * word;
    };
    const size_t work = Pass<T>::kPassCost * work_before(n_kinds) * table_.stride;
    const size_t n_pieces = pass.count_pieces(work, n_kinds);
    pass.postpone(work, n_pieces, [=, this, &pass](size_t piece, Part& part) {
      learn(pass, balanced_part(n_kinds, piece, n_pieces, work_before), part);
    });
  }

 private:
  using Part = typename Pass<T>::Part;
  using Layer<T>::input_, Layer<T>::output_;

  static constexpr size_t kAhead = 4;     // rows that are fetched before they are needed
  static constexpr size_t kStepCost = 6;  // of a word's step, in positions that are summed

  const Words& words() const { return *input_.words(); }
  size_t id_of(size_t word) const { return words().ids[words().firsts[word]]; }
  bool is_in_table(int64_t id) const { return static_cast<uint64_t>(id) < table_.rows; }

  // Names the batch's first bad id, whichever thread has met one.
  [[noreturn]] void refuse() const {
    const int64_t id =
        *std::ranges::find_if(words().ids, [&](int64_t x) { return !is_in_table(x); });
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

  void look_up(Range positions, Part& part) const {
    constexpr size_t kCachedRows = 64;
    const span<const int64_t> ids = words().ids;
    const MatrixView<T> table = table_.view();
    for (size_t first = positions.begin; first < positions.end; first += kCachedRows) {
      const MatrixView<T> to =
          output_.value_rows({first, std::min(first + kCachedRows, positions.end)});
      for (size_t i = first; i < first + to.rows; ++i) {
        if (i + kAhead < ids.size()) prefetch(table_.values, ids[i + kAhead]);
        if (!is_in_table(ids[i])) refuse();
        std::copy_n(table.row(ids[i]), table.columns, to.row(i - first));
      }
      output_.finish_values(to);
      part.count_work(Pass<T>::kPassCost * to.rows * to.columns);
    }
  }

  void learn(Pass<T>& pass, Range some, Part& part) {
    const size_t width = padded(table_.columns);
    const MatrixView<T> sum{grown(part.spares[0], width), 1, width};
    for (size_t w = some.begin; w < some.end; ++w) {
      if (w + kAhead < some.end && pass.learning == Learning::update) {
        for (const T* array : {table_.values, table_.first, table_.second}) {
          prefetch(array, id_of(w + kAhead));
        }
      }
      std::fill_n(sum.data, width, 0);
      const span<const size_t> positions = words().positions_of(w);
      for (size_t i : positions) {
        STEEPEST_DISPATCH(linalg::add, output_.gradient_rows({i, i + 1}), sum);
      }
      pass.learn(table_, sum, id_of(w), 0, part);
      part.count_work(Pass<T>::kPassCost * width * (positions.size() + kStepCost));
    }
  }

  const Parameter<T>& table_;
  bool frozen_;
};

const Registration<Embedding> registration("embedding");

}  // namespace
}  // namespace steepest::neural
