#include "kernels/topics/documents.hpp"

#include "core/exponential.hpp"
#include "core/random.hpp"
#include "core/shuffles.hpp"
#include "core/tiles.hpp"

namespace steepest::STEEPEST_ISA {
namespace {

using topics::kPad;
using Floats = Vector<float>;
using Doubles = Vector<double>;
constexpr size_t kPrefetchedTopics = 128;
constexpr size_t kWordsAhead = 2, kDocumentsAhead = 5;  // tokens
constexpr double kLeastLogAffinity = -300;              // relative to the largest

constexpr size_t kParts = kPad / kLanes<float>, kStep = kLanes<double>;

// Topic t is in row t / kPad and column t % kPad. `sums` holds each column's running sums. A
// column is drawn first, and then a row.
STEEPEST_INLINE size_t draw_topic(const float* sums, size_t n_topics, size_t width, float uniform) {
  const float* totals = sums + width - kPad;
  alignas(64) float before[kPad];
  Floats running[kParts];
  for (size_t part = 0; part < kParts; ++part) {
    const Floats columns = lane_numbers<float>() + float(part * kLanes<float>);
    Floats chains[4] = {};
    STEEPEST_UNROLL
    for (size_t c = 0; c + 1 < kPad; ++c)
      chains[c % 4] += totals[c] * (columns > float(c) ? Floats{} + 1 : 0);
    running[part] = (chains[0] + chains[1]) + (chains[2] + chains[3]);
    store(before + part * kLanes<float>, running[part]);
  }
  const float goal = uniform * (before[kPad - 1] + totals[kPad - 1]);
  uint64_t passed = 1;
  for (size_t part = 0; part < kParts; ++part)
    passed |= lane_bits(running[part] <= goal) << part * kLanes<float>;
  const size_t column = smaller<size_t>(63 - __builtin_clzll(passed), n_topics - 1);
  const float rest = goal - before[column];
  size_t topic = column;
  for (size_t row = 0; row + kPad < width; row += kPad)
    topic += kPad * (sums[row + column] <= rest);
  return topic < n_topics ? topic : topic - kPad;
}

// One run's place in the counts. A topic's weight is its factor times the word's count plus beta.
struct Cursor {
  topics::Run run;
  float *factors, *inverses, *sums;  // the inverses are those of the smoothed totals
  int32_t *in_document = nullptr, *of_word = nullptr;

  STEEPEST_INLINE void begin(const topics::Sampler& s, const topics::Run& given) {
    run = given;
    factors = run.scratch;
    inverses = factors + s.width;
    sums = inverses + s.width;
    for (size_t k = 0; k < s.n_topics; ++k) inverses[k] = inverse_total(s, k);
  }

  STEEPEST_INLINE float inverse_total(const topics::Sampler& s, size_t k) const {
    return 1 / (run.totals[k] + s.beta * s.n_words);
  }

  STEEPEST_INLINE void move_to(const topics::Sampler& s, size_t i) {
    const auto prefetch = [&](const int32_t* table, const int32_t* rows,
                              size_t distance) __attribute__((always_inline)) {
      const int32_t* row = table + rows[smaller(i + distance, run.size - 1)] * s.width;
      for (size_t k = 0; k < smaller<size_t>(s.width, kPrefetchedTopics); k += kPad)
        __builtin_prefetch(row + k, 1);
    };
    prefetch(s.word_counts, run.words, kWordsAhead);
    of_word = s.word_counts + run.words[i] * s.width;
    int32_t* counts = s.document_counts + run.documents[i] * s.width;
    if (counts == in_document) return;
    in_document = counts;
    prefetch(s.document_counts, run.documents, kDocumentsAhead);
    for (size_t k = 0; k < s.width; k += kLanes<float>) {
      store(factors + k,
            (__builtin_convertvector(load(counts + k), Floats) + s.alpha) * load(inverses + k));
    }
  }

  STEEPEST_INLINE void change(const topics::Sampler& s, size_t k, int by) {
    of_word[k] += by;
    in_document[k] += by;
    run.totals[k] += by;
    const float inverse = inverse_total(s, k);
    inverses[k] = inverse;
    factors[k] = (in_document[k] + s.alpha) * inverse;
  }
};

template <size_t N>
void resample(const topics::Sampler s, const topics::Run* runs, size_t size) {
  Cursor cursors[N];
  STEEPEST_UNROLL
  for (size_t n = 0; n < N; ++n) cursors[n].begin(s, runs[n]);
  for (size_t i = 0; i < size; ++i) {
    STEEPEST_UNROLL
    for (Cursor& c : cursors) {
      c.move_to(s, i);
      c.change(s, c.run.topics[i], -1);
    }
    Floats running[N][kParts] = {};
    for (size_t row = 0; row < s.width; row += kPad) {
      STEEPEST_UNROLL
      for (size_t n = 0; n < N; ++n) {
        const Cursor& c = cursors[n];
        for (size_t part = 0, k = row; part < kParts; ++part, k += kLanes<float>) {
          running[n][part] +=
              (__builtin_convertvector(load(c.of_word + k), Floats) + s.beta) * load(c.factors + k);
          store(c.sums + k, running[n][part]);
        }
      }
    }
    size_t drawn[N];
    STEEPEST_UNROLL
    for (size_t n = 0; n < N; ++n) {
      const Cursor& c = cursors[n];
      const auto bits = static_cast<int32_t>(random_bits(s.key, c.run.position + i) >> 40);
      drawn[n] = draw_topic(c.sums, s.n_topics, s.width, bits * 0x1p-24f);
    }
    STEEPEST_UNROLL
    for (size_t n = 0; n < N; ++n) {
      cursors[n].run.topics[i] = drawn[n];
      cursors[n].change(s, drawn[n], 1);
    }
  }
}

STEEPEST_INLINE Doubles digamma(Doubles x) {
  Doubles shift = {};
  for (int k = 0; k < 4; ++k, x += 2) shift += (2 * x + 1) / (x * (x + 1));
  const Doubles r = 1 / x, s = r * r;
  const Doubles series =
      s * (1. / 12 -
           s * (1. / 120 - s * (1. / 252 - s * (1. / 240 - s * (1. / 132 - s * (691. / 32760))))));
  return logarithm<double>(x) - 0.5 * r - series - shift;
}

// Writes the mixture, or exp(digamma(mixture)), over a factor whose logarithm is returned.
double affinities_of(const topics::Inference& in, const double* mixture, double* affinities) {
  for (size_t k = 0; k < in.width; ++k) affinities[k] = k < in.n_topics ? mixture[k] : in.prior;
  if (in.plain) return 0;
  for (size_t k = 0; k < in.width; k += kStep) store(affinities + k, digamma(load(affinities + k)));
  double most = affinities[0];
  for (size_t k = 1; k < in.n_topics; ++k) most = larger(most, affinities[k]);
  for (size_t k = 0; k < in.width; k += kStep) {
    const Doubles gap = larger(load(affinities + k) - most, Doubles{} + kLeastLogAffinity);
    store(affinities + k, Exponential<double>(smaller(gap, Doubles{})).value());
  }
  return most;
}

STEEPEST_INLINE double dot(const double* a, const double* b, size_t width) {
  Doubles even = {}, odd = {};
  for (size_t k = 0; k < width; k += 2 * kStep) {
    even += load(a + k) * load(b + k);
    odd += load(a + k + kStep) * load(b + k + kStep);
  }
  return sum_lanes<double>(even + odd);
}

}  // namespace
}  // namespace steepest::STEEPEST_ISA

namespace steepest::topics {

using namespace STEEPEST_ISA;

template <class>
void resample_tokens(const Sampler& sampler, const Run* runs, size_t n_runs, size_t size) {
  n_runs == 2 ? resample<2>(sampler, runs, size) : resample<1>(sampler, runs, size);
}

template <class>
bool refine_mixture(const Inference& inference, const Document& document, size_t n_steps) {
  const Inference in = inference;
  double *affinities = in.scratch, *sums = in.scratch + in.width;
  for (size_t step = 0; step < n_steps; ++step) {
    affinities_of(in, document.mixture, affinities);
    for (size_t k = 0; k < in.width; ++k) sums[k] = 0;
    for (size_t i = 0; i < document.size; ++i) {
      const double* row = in.weights + document.words[i] * in.width;
      const double ratio = document.counts[i] / dot(affinities, row, in.width);
      for (size_t k = 0; k < in.width; k += kStep)
        store(sums + k, load(sums + k) + ratio * load(row + k));
    }
    double change = 0;
    for (size_t k = 0; k < in.n_topics; ++k) {
      const double next = in.prior + affinities[k] * sums[k];
      change += __builtin_fabs(next - document.mixture[k]);
      document.mixture[k] = next;
    }
    if (!(change >= in.tol * in.n_topics)) return true;
  }
  return false;
}

template <class>
double weigh_words(const Inference& inference, const Document& document, double* affinities,
                   double* ratios) {
  const Inference in = inference;
  const double shift = affinities_of(in, document.mixture, affinities);
  double log = 0;
  for (size_t i = 0; i < document.size; ++i) {
    const double total = dot(affinities, in.weights + document.words[i] * in.width, in.width);
    ratios[i] = document.counts[i] / total;
    log += document.counts[i] * (shift + __builtin_log(total));
  }
  return log;
}

template <class>
void count_topics(const Inference& inference, const int32_t* words, const double* affinities,
                  const double* ratios, const uint32_t* chosen, size_t n_chosen, double* counts) {
  const Inference in = inference;
  for (size_t c = 0; c < n_chosen; ++c) {
    const double ratio = ratios[chosen[c]];
    const double* weights = in.weights + words[chosen[c]] * in.width;
    double* row = counts + words[chosen[c]] * in.width;
    for (size_t k = 0; k < in.width; k += kStep)
      store(row + k, load(row + k) + ratio * load(affinities + k) * load(weights + k));
  }
}

template void resample_tokens<Target>(const Sampler&, const Run*, size_t, size_t);
template bool refine_mixture<Target>(const Inference&, const Document&, size_t);
template double weigh_words<Target>(const Inference&, const Document&, double*, double*);
template void count_topics<Target>(const Inference&, const int32_t*, const double*, const double*,
                                   const uint32_t*, size_t, double*);

}  // namespace steepest::topics
