#include "kernels/topics/corpus.hpp"

#include "core/isa.hpp"
#include "core/subnormals.hpp"
#include "core/sums.hpp"

namespace steepest::topics {

void gibbs_sweep(const Sampler& sampler, const Tokens& tokens, int32_t* document_counts,
                 span<const int64_t> document_cuts, span<const int64_t> word_cuts,
                 uint64_t position) {
  constexpr size_t kRun = 1 << 12;
  const size_t n_parts = word_cuts.size() - 1;
  std::vector<Array<int64_t>> totals(n_parts);
  for (size_t round = 0; round < n_parts; ++round) {
    parallel_for((n_parts + 1) / 2, [&](size_t pair) {
      Array<float> scratch(4 * sampler.width, 0.0f);
      Run runs[2] = {};
      int64_t documents[2] = {};
      // Moves to the part's next document that has a word of this round, if there is one.
      const auto refill = [&](size_t side) {
        const size_t part = 2 * pair + side, cut = (part + round) % n_parts;
        Run& run = runs[side];
        for (int64_t& d = documents[side]; !run.size && d < document_cuts[part + 1]; ++d) {
          const int32_t* last = tokens.words + tokens.starts[d + 1];
          run.words = std::lower_bound(tokens.words + tokens.starts[d], last, word_cuts[cut]);
          run.size = std::lower_bound(run.words, last, word_cuts[cut + 1]) - run.words;
          run.topics = tokens.topics + (run.words - tokens.words);
          run.position = position + (run.words - tokens.words);
          run.document_counts = document_counts + d * sampler.width;
          run.begun = false;
        }
        return run.size > 0;
      };
      const size_t n_sides = std::min<size_t>(2, n_parts - 2 * pair);
      for (size_t side = 0; side < n_sides; ++side) {
        Array<int64_t>& own = totals[2 * pair + side];
        own.assign(sampler.totals, sampler.totals + sampler.n_topics);
        runs[side].totals = own.data();
        runs[side].scratch = scratch.data() + 2 * side * sampler.width;
        documents[side] = document_cuts[2 * pair + side];
      }
      for (size_t unchecked = 0;;) {
        const bool first = refill(0), second = n_sides == 2 && refill(1);
        if (!first && !second) break;
        const size_t size = std::min({kRun, runs[!first].size, runs[second].size});
        STEEPEST_DISPATCH(resample_tokens, sampler, runs + !first, size_t{first} + second, size);
        if ((unchecked += size) < kRun) continue;
        unchecked = 0;
        checkpoint();
      }
    });
    for (size_t k = 0; k < sampler.n_topics; ++k) {
      const int64_t before = sampler.totals[k];
      for (const auto& own : totals) sampler.totals[k] += own[k] - before;
    }
  }
}

void infer_mixtures(const Inference& inference, const sparse::Csr<int32_t, const double>& corpus,
                    size_t n_words, size_t max_iter, double* mixtures, double* logs) {
  constexpr size_t kSteps = 20;  // between checkpoints
  std::vector<Array<double>> counts(count_parts(corpus.values.size(), 1 << 11));
  parallel_for(counts.size(), [&](size_t part) {
    Array<double> scratch(2 * inference.width);
    if (inference.counts) counts[part].assign(n_words * inference.width, 0.0);
    Inference own = inference;
    own.counts = inference.counts ? counts[part].data() : nullptr;
    own.scratch = scratch.data();
    const Range rows = balanced_part(corpus.starts.size() - 1, part, counts.size(),
                                     [&](size_t i) { return corpus.starts[i]; });
    for (size_t d = rows.begin; d < rows.end; ++d) {
      const size_t first = corpus.starts[d];
      const Document document{corpus.columns.data() + first, corpus.values.data() + first,
                              corpus.starts[d + 1] - first, mixtures + d * own.n_topics};
      for (size_t done = 0; done < max_iter; done += kSteps) {
        checkpoint();
        const FlushSubnormals flush;
        if (STEEPEST_DISPATCH(refine_mixture, own, document, std::min(kSteps, max_iter - done)))
          break;
      }
      logs[d] = STEEPEST_DISPATCH(count_topics, own, document);
    }
  });
  if (inference.counts) add_up(counts, inference.counts);
}

}  // namespace steepest::topics
