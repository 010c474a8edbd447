#include "kernels/neural/loader.hpp"

#include <tuple>

#include "kernels/neural/layer.hpp"

namespace steepest::neural {
namespace {

constexpr size_t kRowsAhead = 2;  // of a batch, which are fetched before they are needed

// The CPU's own prefetcher follows the rest of a long row.
template <class From>
[[gnu::always_inline]] inline void prefetch_row(const From* row, size_t size) {
  constexpr size_t kMostPrefetched = 1024;
  for (size_t j = 0; j < std::min(size, kMostPrefetched); j += 64 / sizeof(From)) {
    __builtin_prefetch(row + j);
  }
}

// Calls visit(rows) with the ids in their own type.
template <class Visit>
void with_id_type(const Ids& ids, const Visit& visit) {
  const auto visit_if_of = [&]<class Id>(Id) {
    if (ids.item_size != sizeof(Id) || ids.is_signed != std::is_signed_v<Id>) return;
    visit(static_cast<const Id*>(ids.data));
  };
  std::apply(
      [&](auto... types) { (visit_if_of(types), ...); },
      std::tuple<int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>{});
}

template <class Id>
void pack_ids(const Id* rows, size_t columns, span<const int64_t> chosen, Words& words) {
  words.starts.assign(chosen.size() + 1, 0);
  size_t end = 0;
  for (size_t i = 0; i < chosen.size(); ++i) {
    if (i + kRowsAhead < chosen.size())
      prefetch_row(rows + chosen[i + kRowsAhead] * columns, columns);
    words.ids.resize(end + columns);
    int64_t* ids = words.ids.data();
    for (Id id : span(rows + chosen[i] * columns, columns)) {
      ids[end] = static_cast<int64_t>(id);
      end += id != 0;
    }
    words.starts[i + 1] = end;
  }
  words.ids.resize(end);
}

}  // namespace

template <class T>
bool Loader<T>::load(const Input<T>& input, const Batches& batches, size_t number,
                     size_t n_threads) {
  const span<const int64_t> chosen = batches[number];
  const bool is_loaded = std::exchange(has_next_, false) && number > 0;
  pass_.abandon();
  pass_.n_samples = chosen.size();
  pass_.n_threads = n_threads;
  sparse_ = input.sparse;
  sparse_.chosen = chosen.data();
  tensor_.sparse() = sparse_.starts ? &sparse_ : nullptr;
  if (tensor_.sparse()) return true;
  if (tensor_.shape.is_ids()) {
    load_words(input.ids, batches, number);
    return true;
  }
  if (is_loaded) {
    tensor_.swap_values(next_);
    return is_finite_;
  }
  is_finite_ = true;
  tensor_.make_room_for_values(chosen.size());
  const Cut cut = cut_for(chosen.size());
  pass_.run(cut.n_parts,
            [&](size_t piece, Part& part) { load_part(input, chosen, cut, piece, tensor_, part); });
  return is_finite_;
}

template <class T>
void Loader<T>::look_ahead(const Input<T>& input, const Batches& batches, size_t next_number) {
  if (next_number >= batches.count() || tensor_.sparse() || tensor_.shape.is_ids()) return;
  const span<const int64_t> chosen = batches[next_number];
  const Cut cut = cut_for(chosen.size());
  // Any thread may take any part, which would cost more than it saves if a thread as a rule reads
  // just what it has loaded.
  constexpr size_t kLeastParts = 4;
  if (cut.by_columns || tensor_.shape.pixels() > 1 || cut.n_parts < kLeastParts) return;
  next_.stride = tensor_.stride;
  next_.make_room_for_values(chosen.size());
  pass_.fill_in(cut.n_parts, [=, this](size_t piece, Part& part) {
    load_part(input, chosen, cut, piece, next_, part);
  });
  has_next_ = true;
}

// A thread loads the columns that its tile of a dense layer reads. It loads whole samples if they
// are images, or if the pieces would be so short that finding them costs more than reading them.
template <class T>
auto Loader<T>::cut_for(size_t n_samples) const -> Cut {
  constexpr size_t kLeastColumns = 192;
  const size_t size = tensor_.shape.size();
  const size_t worth =
      pass_.count_parts(4 * Pass<T>::kPassCost * n_samples * size, pass_.n_threads);
  const bool by_columns = tensor_.shape.pixels() == 1 && size >= worth * kLeastColumns;
  return {by_columns ? worth : std::clamp<size_t>(n_samples, 1, worth), by_columns};
}

template <class T>
void Loader<T>::load_part(const Input<T>& input, span<const int64_t> chosen, Cut cut, size_t number,
                          Tensor<T>& to, Part& part) {
  const size_t size = to.shape.size();
  const Range columns =
      cut.by_columns ? line_part(size, number, cut.n_parts) : Range{0, to.shape.channels};
  const Range samples =
      cut.by_columns ? Range{0, chosen.size()} : even_part(chosen.size(), number, cut.n_parts);
  const size_t width = columns.end - columns.begin;
  const auto load_from = [&](const auto* rows) {
    for (size_t i = samples.begin; i < samples.end; ++i) {
      if (i + kRowsAhead < samples.end) {
        prefetch_row(rows + chosen[i + kRowsAhead] * size + columns.begin,
                     cut.by_columns ? width : size);
      }
      const MatrixView<T> own = to.values({i, i + 1}).some_columns(columns.begin, columns.end);
      if (!write_rows(rows + chosen[i] * size + columns.begin, width, own)) is_finite_ = false;
      part.count_work(Pass<T>::kPassCost * size);
    }
  };
  input.singles ? load_from(input.singles) : load_from(input.doubles);
}

// Threads cannot share the numbering of a batch's words, so each takes a batch of its own.
template <class T>
void Loader<T>::load_words(const Ids& ids, const Batches& batches, size_t number) {
  constexpr size_t kMostAhead = 8;  // batches, which then take about the room of one's vectors
  constexpr size_t kIdCost = 8 * Pass<T>::kPassCost;
  require_fit(ids.item_size > 0);
  const size_t n_ahead = std::min({pass_.n_threads, kMostAhead, batches.count()});
  if (number % n_ahead == 0) {
    const size_t n_batches = std::min(n_ahead, batches.count() - number);
    const size_t batch_work = kIdCost * batches.size * ids.columns;
    const size_t n_parts = pass_.count_parts(n_batches * batch_work, n_batches);
    if (next_words_.size() < n_batches) next_words_.resize(n_batches);
    if (slots_.size() < n_parts) slots_.resize(n_parts);
    pass_.run(n_parts, [&](size_t piece, Part& part) {
      const Range own = even_part(n_batches, piece, n_parts);
      for (size_t b = own.begin; b < own.end; ++b) {
        with_id_type(ids, [&](const auto* rows) {
          pack_ids(rows, ids.columns, batches[number + b], next_words_[b]);
        });
        next_words_[b].number(slots_[piece]);
        part.count_work(batch_work);
      }
    });
  }
  tensor_.words() = &next_words_[number % n_ahead];
  tensor_.starts() = tensor_.words()->starts;
}

template class Loader<float>;
template class Loader<double>;

}  // namespace steepest::neural
