#include <optional>

#include "bindings/arrays.hpp"
#include "core/pool.hpp"
#include "kernels/markov/chain.hpp"
#include "linalg/csr.hpp"

namespace steepest::bindings::for_markov {
namespace {

using ChainArrays =
    std::tuple<py::array, py::array, py::array, std::optional<py::array>, py::array>;

const int64_t* symbols_below(const py::array& array, size_t limit) {
  constexpr size_t kGrain = 1 << 16;
  const auto symbols = span_of<const int64_t>(array);
  parallel_ranges(symbols.size(), kGrain, [&](Range part) {
    for (size_t t = part.begin; t < part.end; ++t) {
      require(static_cast<size_t>(symbols[t]) < limit, "an index is out of range");
    }
  });
  return symbols.data();
}

markov::Chain chain_of(const ChainArrays& arrays) {
  const auto& [start, transitions, log_table, symbols, starts] = arrays;
  const auto table = matrix_of<const double>(log_table),
             moves = matrix_of<const double>(transitions);
  const size_t n = table.columns;
  require(1 <= n && n <= markov::kMaxStates && moves.rows == n && moves.columns == n,
          "the transitions do not fit the table");
  const auto offsets = span_of<const int64_t>(starts);
  linalg::check_starts(offsets, symbols ? symbols->size() : table.rows);
  require(offsets.size() > 1 && std::ranges::adjacent_find(offsets) == offsets.end(),
          "a sequence is empty");
  return {n,
          sized<const double>(start, n),
          moves.data,
          table,
          symbols ? symbols_below(*symbols, table.rows) : nullptr,
          offsets};
}

py::tuple forward_backward(const ChainArrays& arrays, bool scaled, bool with_counts) {
  const markov::Chain chain = chain_of(arrays);
  const size_t n = chain.n_states;
  const py::array_t<double> logs(chain.starts.size() - 1), first(n), moves({n, n});
  const auto rows = new_array<double>({with_counts ? chain.log_table.rows : 0, n});
  const markov::Expected expected{data_of<double>(first, 1), data_of<double>(moves, 2),
                                  data_of<double>(rows, 2)};
  double* each = data_of<double>(logs, 1);
  without_gil(
      [&] { markov::forward_backward(chain, scaled, each, with_counts ? &expected : nullptr); });
  return with_counts ? py::tuple(py::make_tuple(logs, first, moves, rows))
                     : py::tuple(py::make_tuple(logs));
}

py::tuple viterbi(const ChainArrays& arrays) {
  const markov::Chain chain = chain_of(arrays);
  Array<double> logs(chain.starts.size() - 1);
  Array<int64_t> states(chain.starts.back());
  without_gil([&] { markov::viterbi(chain, logs.data(), states.data()); });
  return py::make_tuple(to_numpy(std::move(logs)), to_numpy(std::move(states)));
}

}  // namespace

void bind(py::module_& module) {
  module.def("forward_backward", forward_backward);
  module.def("viterbi", viterbi);
}

}  // namespace steepest::bindings::for_markov
