#include <map>

#include "bindings/arrays.hpp"
#include "bindings/text_reader.hpp"
#include "core/isa.hpp"
#include "kernels/text/columns.hpp"
#include "kernels/text/counting.hpp"
#include "kernels/text/segments.hpp"
#include "kernels/text/term_counter.hpp"
#include "kernels/text/term_facts.hpp"
#include "kernels/text/term_sums.hpp"
#include "kernels/text/weighting.hpp"

namespace steepest::bindings::for_text {
namespace {

using namespace text;

// Python's `Terms`: UTF-8 bytes end to end, and their offsets.
using TermArrays = std::pair<py::array, py::array>;

TermArrays arrays_of(TermList&& terms) {
  return {to_numpy(std::move(terms.bytes)), to_numpy(std::move(terms.starts))};
}

GivenTerms given_terms(const TermArrays& terms) {
  return {span_of<const uint8_t>(terms.first), span_of<const int64_t>(terms.second)};
}

TermTable table_of(const TermArrays& terms) {
  const GivenTerms given = given_terms(terms);
  return without_gil([&] { return TermTable(given); });
}

Analyzer make_analyzer(const std::string& unit, bool normalize, bool lowercase, bool single_letters,
                       size_t min_n, size_t max_n, const TermArrays& stop_words,
                       const std::vector<size_t>& stem_lengths, const std::string& characters,
                       std::pair<size_t, size_t> character_sizes, size_t n_fields) {
  const std::map<std::string, Unit> units{{"word", Unit::word},
                                          {"spaced", Unit::spaced},
                                          {"punctuated", Unit::punctuated},
                                          {"token", Unit::token},
                                          {"whole", Unit::whole},
                                          {"char", Unit::character},
                                          {"char_wb", Unit::character_in_word},
                                          {"review", Unit::review},
                                          {"review_token", Unit::review_token}};
  const std::map<std::string, Characters> chunks{
      {"none", Characters::none}, {"unspaced", Characters::unspaced}, {"all", Characters::all}};
  const auto [fewest, most] = character_sizes;
  require(units.contains(unit), "unknown unit");
  require((unit != "token" && unit != "whole") || !lowercase, "tokens come in their final case");
  require(1 <= min_n && min_n <= max_n, "n-gram sizes must rise from at least 1");
  for (size_t length : stem_lengths) require(1 <= length && length <= kMaxStem, "bad stem length");
  require(chunks.contains(characters), "unknown choice of characters");
  require(2 <= fewest && fewest <= most && most <= kMaxCharacters, "bad sizes of characters");
  Analyzer analyzer{units.at(unit),
                    normalize,
                    lowercase,
                    single_letters,
                    min_n,
                    max_n,
                    table_of(stop_words),
                    stem_lengths,
                    chunks.at(characters),
                    fewest,
                    most,
                    n_fields};
  require(1 <= n_fields && n_fields <= (analyzer.reads_reviews() ? kMaxFields : 1),
          "bad number of fields");
  if (analyzer.reads_reviews()) {
    analyzer.normalize = true;
    analyzer.lowercase = false;
    describe_ascii_folding();
  }
  return analyzer;
}

template <class Count>
void read_batches(const Analyzer& analyzer, const py::iterable& texts, const Count& count) {
  TextReader reader(analyzer, texts);
  while (const Batch* batch = reader.next()) without_gil([&] { count(*batch); });
}

template <class Value>
py::tuple to_csr(CountRows& rows) {
  auto indptr = new_array<int64_t>({rows.n_rows() + 1});
  auto indices = new_array<int32_t>({rows.n_cells()});
  auto data = new_array<Value>({rows.n_cells()});
  auto* starts = indptr.mutable_data();
  auto* columns = indices.mutable_data();
  auto* values = data.mutable_data();
  without_gil([&] { rows.move_to(starts, columns, values); });
  return py::make_tuple(indptr, indices, data);
}

py::tuple to_csr(CountRows&& rows, const py::dtype& dtype) {
  if (dtype.equal(py::dtype::of<double>())) return to_csr<double>(rows);
  if (dtype.equal(py::dtype::of<float>())) return to_csr<float>(rows);
  if (dtype.equal(py::dtype::of<bool>())) return to_csr<bool>(rows);
  require(dtype.equal(py::dtype::of<int64_t>()), "dtype must be float64, float32, int64 or bool");
  return to_csr<int64_t>(rows);
}

struct Tally {
  TermArrays terms;
  py::array text_counts, totals;
  size_t n_texts;
  std::unique_ptr<TermCounter> counter;

  py::tuple take_matrix(const py::array& columns, const py::dtype& dtype) {
    const auto taken = std::move(counter);
    require(taken != nullptr, "this tally holds no rows");
    terms = {};
    text_counts = totals = {};
    const auto column_of = span_of<const int32_t>(columns);
    py::tuple matrix = to_csr(without_gil([&] { return taken->take_rows(column_of); }), dtype);
    without_gil([&] { taken->release_freed_memory(); });
    return matrix;
  }
};

Tally count_terms(const Analyzer& analyzer, const py::iterable& texts, bool keep_rows,
                  bool keep_totals) {
  auto counter = std::make_unique<TermCounter>(keep_rows, keep_totals);
  read_batches(analyzer, texts, [&](const Batch& batch) { counter->add(analyzer, batch); });
  Statistics found = without_gil([&] { return counter->finish(); });
  return {arrays_of(std::move(found.terms)), to_numpy(std::move(found.counts.text_counts)),
          to_numpy(std::move(found.counts.totals)), counter->n_texts(),
          keep_rows ? std::move(counter) : nullptr};
}

py::tuple count_in_vocabulary(const Analyzer& analyzer, const py::iterable& texts,
                              const TermTable& vocabulary, const py::dtype& dtype) {
  CountRows rows;
  read_batches(analyzer, texts,
               [&](const Batch& batch) { count_known(analyzer, vocabulary, batch, rows); });
  return to_csr(std::move(rows), dtype);
}

py::tuple number_in_vocabulary(const Analyzer& analyzer, const py::iterable& texts,
                               const TermTable& vocabulary) {
  NumberedTexts found;
  read_batches(analyzer, texts,
               [&](const Batch& batch) { number_terms(analyzer, vocabulary, batch, found); });
  return py::make_tuple(to_numpy(std::move(found.starts)), to_numpy(std::move(found.numbers)));
}

py::tuple count_by_hash(const Analyzer& analyzer, const py::iterable& texts, int32_t n_columns,
                        bool alternate_sign, const py::dtype& dtype) {
  require(n_columns > 0, "n_columns must be positive");
  CountRows rows;
  read_batches(analyzer, texts, [&](const Batch& batch) {
    count_hashed(analyzer, n_columns, alternate_sign, batch, rows);
  });
  return to_csr(std::move(rows), dtype);
}

template <class Weight, class Emphasis>
TextModel model_of(const TermTable* vocabulary, const py::array& weights, const py::array& emphasis,
                   const std::optional<py::array>& scales) {
  const auto* weight_data = data_of<const Weight>(weights, 2);
  const auto* emphasis_data = data_of<const Emphasis>(emphasis, 2);
  const size_t n_terms = weights.shape(0), n_outputs = weights.shape(1);
  const bool varies = emphasis.shape(1) != 1;
  require(vocabulary ? vocabulary->size() == n_terms : 0 < n_terms && n_terms <= INT32_MAX,
          "each term needs a row of weights");
  require(
      emphasis.shape(0) == weights.shape(0) && (!varies || emphasis.shape(1) == weights.shape(1)),
      "the emphasis does not fit the weights");
  const TermWeights<Weight, Emphasis> rows{weight_data, emphasis_data,
                                           scales ? sized<const float>(*scales, n_terms) : nullptr,
                                           n_outputs, varies};
  return {vocabulary, n_terms, n_outputs,
          [rows](span<const Cell> row, double* squares, double* scores) {
            STEEPEST_DISPATCH(sum_terms, rows, row.data(), row.size(), squares, scores);
          }};
}

py::array score_with_weights(const Analyzer& analyzer, const py::iterable& texts,
                             const TermTable* vocabulary, const py::array& weights,
                             const py::array& emphasis, const std::optional<py::array>& scales) {
  const auto with_weight_type = [&]<class Weight>(Weight) {
    return with_float_type(emphasis, [&]<class Emphasis>(Emphasis) {
      return model_of<Weight, Emphasis>(vocabulary, weights, emphasis, scales);
    });
  };
  const TextModel model = holds<int8_t>(weights) ? with_weight_type(int8_t{})
                                                 : with_float_type(weights, with_weight_type);
  Array<double> scores;
  size_t n_texts = 0;
  read_batches(analyzer, texts, [&](const Batch& batch) {
    scores.resize((n_texts + batch.size()) * model.n_outputs);
    score_texts(analyzer, model, batch, scores.data() + n_texts * model.n_outputs);
    n_texts += batch.size();
  });
  return to_numpy(std::move(scores)).reshape({n_texts, model.n_outputs});
}

py::tuple unique_terms(const TermArrays& terms) {
  const GivenTerms given = given_terms(terms);
  Array<uint32_t> places;
  TermList distinct = without_gil([&] {
    std::vector<CountedTerms> lists;
    append_lists(given, {}, {}, lists);
    SortedTerms sorted = sort_terms(std::move(lists));
    places.reserve(given.size());
    for (const auto& ranks : sorted.ranks) places.insert(places.end(), ranks.begin(), ranks.end());
    return std::move(sorted.terms);
  });
  return py::make_tuple(arrays_of(std::move(distinct)), to_numpy(std::move(places)));
}

// Each part has its terms, how many texts hold each, and how often each occurs.
py::tuple merge_counts(const std::vector<std::tuple<TermArrays, py::array, py::array>>& parts,
                       bool keep_totals) {
  std::vector<CountedTerms> lists;
  for (const auto& part : parts) {
    const GivenTerms given = given_terms(std::get<0>(part));
    const auto counts_in = [&](const py::array& counts) {
      return span(sized<const int64_t>(counts, given.size()), given.size());
    };
    const auto text_counts = counts_in(std::get<1>(part));
    const auto totals = keep_totals ? counts_in(std::get<2>(part)) : span<const int64_t>();
    without_gil([&] { append_lists(given, text_counts, totals, lists); });
  }
  SortedTerms sorted = without_gil([&] { return sort_terms(std::move(lists)); });
  return py::make_tuple(arrays_of(std::move(sorted.terms)),
                        to_numpy(std::move(sorted.counts.text_counts)),
                        to_numpy(std::move(sorted.counts.totals)));
}

py::tuple take_some_segments(const py::array& values, const py::array& starts,
                             const py::array& places) {
  const auto take = [&]<class Value>(Value) {
    const auto all = span_of<const Value>(values);
    const auto offsets = span_of<const int64_t>(starts), wanted = span_of<const int64_t>(places);
    auto taken = without_gil([&] { return take_segments(all, offsets, wanted); });
    return py::tuple(
        py::make_tuple(to_numpy(std::move(taken.values)), to_numpy(std::move(taken.starts))));
  };
  return holds<uint8_t>(values) ? take(uint8_t{}) : with_index_type(values, take);
}

py::tuple choose_columns_by_key(const py::array& keys) {
  const auto key_of = span_of<const uint8_t>(keys);
  ChosenColumns chosen = without_gil([&] { return choose_columns(key_of); });
  return py::make_tuple(to_numpy(std::move(chosen.kept)), to_numpy(std::move(chosen.columns)));
}

py::array checksum_terms(const TermArrays& terms) {
  const GivenTerms given = given_terms(terms);
  return to_numpy(without_gil([&] { return checksums_of(given); }));
}

py::array sum_bytes(const TermArrays& terms, const py::array& values) {
  const GivenTerms given = given_terms(terms);
  const uint8_t* value_of = sized<const uint8_t>(values, 256);
  return to_numpy(without_gil([&] { return byte_sums_of(given, value_of); }));
}

py::array kinds_of_terms(const TermArrays& terms) {
  const GivenTerms given = given_terms(terms);
  return to_numpy(without_gil([&] { return kinds_of(given); }));
}

void weigh_counts(const py::array& indptr, const py::array& indices, const py::array& data,
                  bool logarithmic, std::optional<std::array<double, 3>> saturation,
                  std::optional<py::array> column_weights, int norm) {
  Weighting weighting{logarithmic, {}, {}, norm};
  if (saturation) weighting.saturation = {(*saturation)[0], (*saturation)[1], (*saturation)[2]};
  if (column_weights) weighting.column_weights = span_of<const double>(*column_weights);
  with_float_type(data, [&]<class Value>(Value) {
    const linalg::Csr<int32_t, Value> counts{span_of<const int64_t>(indptr),
                                             span_of<const int32_t>(indices), span_of<Value>(data)};
    without_gil([&] { weigh(counts, weighting); });
  });
}

}  // namespace

void bind(py::module_& module) {
  describe_ascii();
  py::class_<Analyzer>(module, "Analyzer").def(py::init(&make_analyzer));
  py::class_<TermTable>(module, "TermIndex").def(py::init(&table_of));
  py::class_<Tally>(module, "Tally")
      .def_readonly("terms", &Tally::terms)
      .def_readonly("text_counts", &Tally::text_counts)
      .def_readonly("totals", &Tally::totals)
      .def_readonly("n_texts", &Tally::n_texts)
      .def("take_matrix", &Tally::take_matrix);
  module.def("are_strings", are_strings);
  module.def("count_terms", count_terms);
  module.def("count_known", count_in_vocabulary);
  module.def("number_terms", number_in_vocabulary);
  module.def("count_hashed", count_by_hash);
  module.def("score_texts", score_with_weights);
  module.def("unique_terms", unique_terms);
  module.def("merge_counts", merge_counts);
  module.def("take_segments", take_some_segments);
  module.def("choose_columns", choose_columns_by_key);
  module.def("checksum_terms", checksum_terms);
  module.def("sum_bytes", sum_bytes);
  module.def("kinds_of_terms", kinds_of_terms);
  module.def("weigh_counts", weigh_counts);
}

}  // namespace steepest::bindings::for_text
