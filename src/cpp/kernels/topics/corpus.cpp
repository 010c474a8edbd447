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
    parallel_for(n_parts, [&](size_t part) {
      Array<float> scratch(2 * sampler.width, 0.0f);
      totals[part].assign(sampler.totals, sampler.totals + sampler.n_topics);
      Sampler own = sampler;
      own.totals = totals[part].data();
      own.scratch = scratch.data();
      for (int64_t d = document_cuts[part]; d < document_cuts[part + 1]; ++d, checkpoint()) {
        const auto first_of = [&](size_t cut) -> size_t {
          return std::lower_bound(tokens.words + tokens.starts[d],
                                  tokens.words + tokens.starts[d + 1], word_cuts[cut]) -
                 tokens.words;
        };
        const size_t cut = (part + round) % n_parts;
        for (size_t i = first_of(cut), end = first_of(cut + 1); i < end; i += kRun) {
          STEEPEST_DISPATCH(resample_tokens, own, tokens.words + i, tokens.topics + i,
                            std::min(kRun, end - i), position + i, document_counts + d * own.width);
          if (i + kRun < end) checkpoint();
        }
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
