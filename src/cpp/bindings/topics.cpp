#include <cmath>

#include "bindings/arrays.hpp"
#include "kernels/topics/corpus.hpp"
#include "kernels/topics/gibbs.hpp"

namespace steepest::bindings::for_topics {
namespace {

using namespace topics;

void require_below(span<const int32_t> numbers, size_t limit, const char* message) {
  parallel_ranges(numbers.size(), linalg::kCsrGrain, [&](Range part) {
    uint32_t most = 0;
    for (size_t i = part.begin; i < part.end; ++i) most = std::max<uint32_t>(most, numbers[i]);
    require(numbers.empty() || most < limit, message);
  });
}

Tokens tokens_of(const py::array& starts, const py::array& words, const py::array& assigned,
                 size_t n_words, size_t n_topics) {
  const auto numbers = span_of<const int32_t>(words);
  const Tokens tokens{span_of<const int64_t>(starts), numbers.data(),
                      sized<int32_t>(assigned, numbers.size())};
  linalg::check_starts(tokens.starts, numbers.size());
  require(tokens.starts.size() > 1, "there are no documents");
  require_below(numbers, n_words, "a word is out of range");
  require_below({tokens.topics, numbers.size()}, n_topics, "a topic is out of range");
  return tokens;
}

void require_padded(size_t width, size_t n_topics) {
  require(n_topics != 0 && width == (n_topics + kPad - 1) / kPad * kPad,
          "rows of topics must be padded");
}

linalg::Csr<int32_t, const double> corpus_of(const py::array& indptr, const py::array& indices,
                                             const py::array& data) {
  const linalg::Csr<int32_t, const double> corpus{
      span_of<const int64_t>(indptr), span_of<const int32_t>(indices), span_of<const double>(data)};
  linalg::check(corpus);
  return corpus;
}

py::tuple arrangement_of(const py::array& indptr, const py::array& indices, const py::array& data,
                         const py::array& document_parts, const py::array& word_parts,
                         size_t n_parts) {
  const auto corpus = corpus_of(indptr, indices, data);
  require(1 <= n_parts && n_parts <= 2 * kMaxThreads, "bad number of parts");
  const auto of_documents = indices_below(document_parts, n_parts),
             of_words = indices_below(word_parts, n_parts);
  require(of_documents.size() + 1 == corpus.starts.size() && of_documents.size() <= INT32_MAX,
          "each document needs a part");
  const Deal deal{n_parts, of_documents.data(), of_words.data()};
  Arrangement found;
  without_gil([&] { found = arrange_tokens(corpus, of_words.size(), deal); });
  return py::make_tuple(to_numpy(std::move(found.block_starts)),
                        to_numpy(std::move(found.documents)), to_numpy(std::move(found.words)));
}

using GibbsState = std::tuple<py::array, py::array, py::array, py::array, py::array, py::array,
                              py::array, float, float, uint64_t>;

std::pair<Sampler, Blocks> sampler_of(const GibbsState& state) {
  const auto& [block_starts, documents, words, assigned, document_counts, word_counts, totals,
               alpha, beta, key] = state;
  const auto by_word = matrix_of<int32_t>(word_counts),
             by_document = matrix_of<int32_t>(document_counts);
  const auto sizes = span_of<int64_t>(totals);
  require_padded(by_word.columns, sizes.size());
  require_padded(by_document.columns, sizes.size());
  const auto starts = span_of<const int64_t>(block_starts);
  const size_t n_tokens = words.size(), n_parts = std::sqrt(starts.size());
  linalg::check_starts(starts, n_tokens);
  require(n_parts * n_parts + 1 == starts.size(), "the blocks must form a square");
  return {{sizes.size(), by_word.columns, by_document.rows, by_word.rows, alpha, beta,
           by_document.data, by_word.data, sizes.data(), key},
          {n_parts, starts.data(), sized<const int32_t>(documents, n_tokens),
           sized<const int32_t>(words, n_tokens), sized<int32_t>(assigned, n_tokens)}};
}

void count_state(const GibbsState& state) {
  const auto given = sampler_of(state);
  without_gil([&] { count_tokens(given.first, given.second); });
}

void sweep_topics(const GibbsState& state, uint64_t position) {
  const auto given = sampler_of(state);
  without_gil([&] { gibbs_sweep(given.first, given.second, position); });
}

py::tuple mixtures_of(const py::array& indptr, const py::array& indices, const py::array& data,
                      const py::array& weights, const py::array& mixtures, double prior, double tol,
                      size_t max_iter, bool plain, bool with_counts) {
  const auto corpus = corpus_of(indptr, indices, data);
  const auto table = matrix_of<const double>(weights);
  const auto found = matrix_of<double>(mixtures);
  require_padded(table.columns, found.columns);
  require_below(corpus.columns, table.rows, "a word is out of range");
  require(found.rows + 1 == corpus.starts.size(), "each document needs its mixture");
  const auto counts = new_array<double>({with_counts ? table.rows : 0, table.columns});
  double* expected = with_counts ? data_of<double>(counts, 2) : nullptr;
  const Inference inference{found.columns, table.columns, table.data, prior, tol, plain, nullptr};
  Array<double> logs(found.rows);
  without_gil([&] {
    infer_mixtures(inference, corpus, table.rows, max_iter, found.data, logs.data(), expected);
  });
  return py::make_tuple(to_numpy(std::move(logs)), counts);
}

void sweep_tree(const py::array& starts, const py::array& words, const py::array& levels,
                const py::array& paths, size_t n_words, double alpha, double gamma,
                const py::array& etas, uint64_t key, uint64_t position) {
  const TreePrior prior{n_words, alpha, gamma, span_of<const double>(etas)};
  const Tokens tokens = tokens_of(starts, words, levels, n_words, prior.etas.size());
  const auto nodes = matrix_of<int64_t>(paths);
  require(n_words != 0 && nodes.columns != 0 && nodes.columns == prior.etas.size() &&
              nodes.rows + 1 == tokens.starts.size(),
          "each document needs a path");
  without_gil([&] { tree_sweep(prior, tokens, nodes.data, key, position); });
}

}  // namespace

void bind(py::module_& module) {
  module.def("arrange_tokens", arrangement_of);
  module.def("count_tokens", count_state);
  module.def("gibbs_sweep", sweep_topics);
  module.def("infer_mixtures", mixtures_of);
  module.def("tree_sweep", sweep_tree);
}

}  // namespace steepest::bindings::for_topics
