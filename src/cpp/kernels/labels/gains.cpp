#include "kernels/labels/gains.hpp"

#include <cmath>

namespace steepest::labels {
namespace {

constexpr size_t kGrain = 1 << 15;
// A part keeps its own counts and gains, so it needs this many entries for each term.
constexpr size_t kEntriesPerTerm = 2;
constexpr size_t kCheckPeriod = 1024;  // texts

// Returns the number of entries in the texts of all the labels before each one.
std::vector<size_t> entries_before(span<const int64_t> starts, const TextsByLabel& by_label) {
  std::vector<size_t> before(by_label.starts.size(), 0);
  for (size_t label = 0; label + 1 < before.size(); ++label) {
    before[label + 1] = before[label];
    for (int64_t k = by_label.starts[label]; k < by_label.starts[label + 1]; ++k) {
      const auto text = static_cast<size_t>(by_label.columns[k]);
      if (text >= starts.size() - 1) throw std::invalid_argument("a text is out of range");
      if (!(by_label.values[k] > 0)) throw std::invalid_argument("a weight is not positive");
      before[label + 1] += starts[text + 1] - starts[text];
    }
  }
  return before;
}

template <class Index>
Array<double> gains_of(const Presence<Index>& presence, const TextsByLabel& by_label,
                       const double* priors, Range labels, size_t n_terms) {
  Array<double> gains(n_terms, 0.0), counts(n_terms, 0.0);
  Array<Index> met(n_terms + 1);
  for (size_t label = labels.begin; label < labels.end; ++label) {
    size_t n_met = 0;
    for (int64_t k = by_label.starts[label]; k < by_label.starts[label + 1]; ++k) {
      const int64_t text = by_label.columns[k];
      const double weight = by_label.values[k];
      for (int64_t at = presence.starts[text], end = presence.starts[text + 1]; at < end; ++at) {
        const Index term = presence.terms[at];
        if (static_cast<size_t>(term) >= n_terms) {
          throw std::invalid_argument("a column index is out of range");
        }
        met[n_met] = term;
        n_met += counts[term] == 0;
        counts[term] += weight;
      }
      if (k % kCheckPeriod == 0) checkpoint();
    }
    const double prior = priors[label], log_prior = std::log(prior);
    for (const Index term : span(met).first(n_met)) {
      const double smoothed = std::exchange(counts[term], 0.0) + prior;
      gains[term] += smoothed * (std::log(smoothed) - log_prior);
    }
  }
  return gains;
}

}  // namespace

template <class Index>
void label_gains(const Presence<Index>& presence, const TextsByLabel& by_label,
                 const double* priors, span<double> gains) {
  linalg::check_starts(presence.starts, presence.terms.size());
  linalg::check(by_label);
  const std::vector<size_t> before = entries_before(presence.starts, by_label);
  const size_t n_labels = before.size() - 1, n_terms = gains.size();
  const size_t grain = std::max(kGrain, kEntriesPerTerm * n_terms);
  std::vector<Array<double>> parts(std::min(count_parts(before.back(), grain), n_labels));
  parallel_for(parts.size(), [&](size_t part) {
    const Range labels =
        balanced_part(n_labels, part, parts.size(), [&](size_t label) { return before[label]; });
    parts[part] = gains_of(presence, by_label, priors, labels, n_terms);
  });
  parallel_ranges(n_terms, kGrain / (parts.size() + 1) + 1, [&](Range terms) {
    std::fill(gains.begin() + terms.begin, gains.begin() + terms.end, 0.0);
    for (const Array<double>& part : parts) {
      for (size_t term = terms.begin; term < terms.end; ++term) gains[term] += part[term];
    }
  });
}

template void label_gains(const Presence<int32_t>&, const TextsByLabel&, const double*,
                          span<double>);
template void label_gains(const Presence<int64_t>&, const TextsByLabel&, const double*,
                          span<double>);

}  // namespace steepest::labels
