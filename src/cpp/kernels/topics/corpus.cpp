#include "kernels/topics/corpus.hpp"

#include "core/isa.hpp"
#include "core/pool.hpp"
#include "core/subnormals.hpp"

namespace steepest::topics {
namespace {

constexpr size_t kClearGrain = 1 << 15;  // counts that are worth a thread to clear

constexpr size_t kGrain = 1 << 9;  // entries of the corpus that are worth a part

// Some documents, whose mixtures are refined first and whose words are counted afterwards. Threads
// share out the documents for the one and the words for the other, so one table of counts serves.
class Batch {
 public:
  Batch(const Inference& inference, const linalg::Csr<int32_t, const double>& corpus, Range rows)
      : inference_(inference),
        corpus_(corpus),
        rows_(rows),
        affinities_((rows.end - rows.begin) * inference.width),
        ratios_(entries_before(rows.end)),
        n_parts_(count_parts(ratios_.size(), kGrain)) {}

  void refine(size_t max_iter, double* mixtures, double* logs) {
    constexpr size_t kSteps = 20;  // between checkpoints
    // Some documents take many more steps than others, so each thread has several shares.
    constexpr size_t kSharesEach = 8;
    const size_t n_shares = n_parts_ == 1 ? 1 : kSharesEach * n_parts_;
    parallel_for(n_shares, [&](size_t part) {
      Array<double> scratch(2 * inference_.width);
      Inference own = inference_;
      own.scratch = scratch.data();
      const Range share = balanced_part(rows_.end - rows_.begin, part, n_shares,
                                        [&](size_t i) { return entries_before(rows_.begin + i); });
      for (size_t d = rows_.begin + share.begin; d < rows_.begin + share.end; ++d) {
        const size_t first = corpus_.starts[d];
        const Document document{corpus_.columns.data() + first, corpus_.values.data() + first,
                                corpus_.starts[d + 1] - first, mixtures + d * own.n_topics};
        for (size_t done = 0; done < max_iter; done += kSteps) {
          checkpoint();
          const FlushSubnormals flush;
          if (STEEPEST_DISPATCH(refine_mixture, own, document, std::min(kSteps, max_iter - done)))
            break;
        }
        logs[d] = STEEPEST_DISPATCH(weigh_words, own, document, affinities_of(d), ratios_of(d));
      }
    });
  }

  void add_counts(double* counts) {
    constexpr size_t kRun = 256;
    parallel_for(n_parts_, [&](size_t part) {
      for (size_t d = rows_.begin; d < rows_.end; ++d) {
        const int32_t* words = corpus_.columns.data() + corpus_.starts[d];
        const size_t size = corpus_.starts[d + 1] - corpus_.starts[d];
        for (size_t first = 0; first < size; first += kRun) {
          uint32_t chosen[kRun];
          size_t n_chosen = 0;
          for (size_t i = 0; i < std::min(kRun, size - first); ++i) {
            chosen[n_chosen] = i;
            n_chosen += part_of(words[first + i]) == part;
          }
          STEEPEST_DISPATCH(count_topics, inference_, words + first, affinities_of(d),
                            ratios_of(d) + first, chosen, n_chosen, counts);
        }
        if (d % 64 == 0) checkpoint();
      }
    });
  }

 private:
  size_t entries_before(size_t d) const { return corpus_.starts[d] - corpus_.starts[rows_.begin]; }
  double* affinities_of(size_t d) { return &affinities_[(d - rows_.begin) * inference_.width]; }
  double* ratios_of(size_t d) { return ratios_.data() + entries_before(d); }

  // Fibonacci hashing spreads the common words over the parts, however the words are numbered.
  size_t part_of(uint32_t word) const { return uint64_t{word * 0x9E3779B9u} * n_parts_ >> 32; }

  const Inference& inference_;
  const linalg::Csr<int32_t, const double>& corpus_;
  const Range rows_;
  Array<double> affinities_, ratios_;
  const size_t n_parts_;
};

}  // namespace

void infer_mixtures(const Inference& inference, const linalg::Csr<int32_t, const double>& corpus,
                    size_t n_words, size_t max_iter, double* mixtures, double* logs,
                    double* counts) {
  constexpr size_t kBatchBytes = size_t{16} << 20, kLeastDocuments = 256;
  const size_t n_documents = corpus.starts.size() - 1;
  const size_t bytes = (n_documents * inference.width + corpus.values.size()) * sizeof(double);
  const size_t n_batches = std::min(bytes / kBatchBytes, n_documents / kLeastDocuments) + 1;
  if (counts) {
    parallel_ranges(n_words * inference.width, kClearGrain,
                    [&](Range part) { std::fill(counts + part.begin, counts + part.end, 0.0); });
  }
  for (size_t b = 0; b < n_batches; ++b) {
    Batch batch(inference, corpus, even_part(n_documents, b, n_batches));
    batch.refine(max_iter, mixtures, logs);
    if (counts) batch.add_counts(counts);
  }
}

}  // namespace steepest::topics
