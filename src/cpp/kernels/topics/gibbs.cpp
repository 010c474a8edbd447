#include "kernels/topics/gibbs.hpp"

#include <limits>
#include <numeric>

#include "core/isa.hpp"
#include "core/pool.hpp"

namespace steepest::topics {
namespace {

constexpr size_t kRun = 1 << 12;  // tokens between checkpoints
constexpr size_t kApart = 512;    // numbers between two parts' rows: more than a core prefetches
constexpr int32_t kMaxTokens = std::numeric_limits<int32_t>::max();

bool all_below(const int32_t* numbers, size_t size, size_t limit) {
  uint32_t most = 0;
  for (size_t i = 0; i < size; ++i) most = std::max<uint32_t>(most, numbers[i]);
  return most < limit;
}

void check_tokens(const Sampler& sampler, const Run& run, size_t size) {
  if (!all_below(run.documents, size, sampler.n_documents) ||
      !all_below(run.words, size, sampler.n_words) ||
      !all_below(run.topics, size, sampler.n_topics)) {
    throw std::invalid_argument("a document, a word or a topic is out of range");
  }
}

// A thread takes two parts at once, so that the draws of one fill the waits of the other.
class Rounds {
 public:
  Rounds(const Sampler& sampler, const Blocks& blocks)
      : sampler_(sampler),
        blocks_(blocks),
        stride_(sampler.width + kApart),
        totals_(blocks.n_parts * stride_),
        scratch_(kScratchRows * totals_.size(), 0.0f) {}

  // Calls visit(runs, n_runs, size), which takes that many tokens off the front of each run.
  template <class Visit>
  void visit_all(uint64_t position, const Visit& visit) {
    const size_t n_parts = blocks_.n_parts;
    for (size_t round = 0; round < n_parts; ++round) {
      parallel_for((n_parts + 1) / 2, [&](size_t pair) {
        Run runs[2] = {run_of(2 * pair, round, position), {}};
        if (2 * pair + 1 < n_parts) runs[1] = run_of(2 * pair + 1, round, position);
        while (runs[0].size + runs[1].size != 0) {
          const span<Run> open(runs + (runs[0].size == 0), runs + 1 + (runs[1].size != 0));
          const size_t size = std::min({kRun, open.front().size, open.back().size});
          for (const Run& run : open) check_tokens(sampler_, run, size);
          visit(open.data(), open.size(), size);
          checkpoint();
        }
      });
      merge_totals();
    }
  }

 private:
  Run run_of(size_t part, size_t round, uint64_t position) {
    const size_t block = part * blocks_.n_parts + round, first = blocks_.starts[block];
    int64_t* totals = &totals_[part * stride_];
    std::copy_n(sampler_.totals, sampler_.n_topics, totals);
    return {blocks_.documents + first,
            blocks_.words + first,
            blocks_.topics + first,
            blocks_.starts[block + 1] - first,
            position + first,
            totals,
            &scratch_[kScratchRows * part * stride_]};
  }

  void merge_totals() {
    const size_t n_topics = sampler_.n_topics;
    int64_t* merged = sampler_.totals;
    for (size_t k = 0; k < n_topics; ++k) merged[k] *= 1 - static_cast<int64_t>(blocks_.n_parts);
    for (size_t part = 0; part < blocks_.n_parts; ++part) {
      const int64_t* own = &totals_[part * stride_];
      for (size_t k = 0; k < n_topics; ++k) merged[k] += own[k];
    }
  }

  const Sampler& sampler_;
  const Blocks& blocks_;
  const size_t stride_;
  Array<int64_t> totals_;  // as each part sees them
  Array<float> scratch_;
};

// Calls take(round, document, word, count) on each entry of some documents in one part.
template <class Take>
void for_entries(const linalg::Csr<int32_t, const double>& corpus, size_t n_words, const Deal& deal,
                 span<const int32_t> documents, const Take& take) {
  for (int32_t d : documents) {
    const size_t part = deal.documents[d];
    for (int64_t e = corpus.starts[d]; e < corpus.starts[d + 1]; ++e) {
      const int32_t word = corpus.columns[e];
      const double count = corpus.values[e];
      if (static_cast<size_t>(word) >= n_words || !(count >= 0 && count <= kMaxTokens)) {
        throw std::invalid_argument("a word or a count is out of range");
      }
      const size_t own = deal.words[word];
      take(own - part + (own < part ? deal.n_parts : 0), d, word, static_cast<int64_t>(count));
    }
    if (d % kRun == 0) checkpoint();
  }
}

}  // namespace

Arrangement arrange_tokens(const linalg::Csr<int32_t, const double>& corpus, size_t n_words,
                           const Deal& deal) {
  const size_t n = deal.n_parts;
  std::vector<std::vector<int32_t>> members(n);
  for (size_t d = 0; d + 1 < corpus.starts.size(); ++d) members[deal.documents[d]].push_back(d);
  Arrangement result{Array<int64_t>(n * n + 1, 0), {}, {}};
  Array<int64_t>& starts = result.block_starts;
  parallel_for(n, [&](size_t part) {
    Array<int64_t> sizes(n, 0);
    for_entries(corpus, n_words, deal, members[part],
                [&](size_t round, int32_t, int32_t, int64_t count) { sizes[round] += count; });
    std::ranges::copy(sizes, &starts[part * n + 1]);
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  if (starts.back() > kMaxTokens) throw std::invalid_argument("there are too many tokens");
  result.documents.resize(starts.back());
  result.words.resize(starts.back());
  parallel_for(n, [&](size_t part) {
    Array<int64_t> next(&starts[part * n], &starts[(part + 1) * n]);
    for_entries(corpus, n_words, deal, members[part],
                [&](size_t round, int32_t document, int32_t word, int64_t count) {
                  std::fill_n(result.documents.begin() + next[round], count, document);
                  std::fill_n(result.words.begin() + next[round], count, word);
                  next[round] += count;
                });
  });
  return result;
}

void count_tokens(const Sampler& sampler, const Blocks& blocks) {
  Rounds(sampler, blocks).visit_all(0, [&](Run* runs, size_t n_runs, size_t size) {
    for (Run& run : span(runs, n_runs)) {
      for (size_t i = 0; i < size; ++i) {
        const size_t topic = run.topics[i];
        ++sampler.document_counts[run.documents[i] * sampler.width + topic];
        ++sampler.word_counts[run.words[i] * sampler.width + topic];
        ++run.totals[topic];
      }
      run.advance(size);
    }
  });
}

void gibbs_sweep(const Sampler& sampler, const Blocks& blocks, uint64_t position) {
  Rounds(sampler, blocks).visit_all(position, [&](Run* runs, size_t n_runs, size_t size) {
    STEEPEST_DISPATCH(resample_tokens, sampler, runs, n_runs, size);
    for (Run& run : span(runs, n_runs)) run.advance(size);
  });
}

}  // namespace steepest::topics
