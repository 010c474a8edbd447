// Counts the terms of texts that are in a vocabulary, or their hashes.
#pragma once

#include "kernels/text/analyzer.hpp"
#include "kernels/text/count_rows.hpp"

namespace steepest::text {

// Each appends the batch's rows, sorted by column.
void count_known(const Analyzer& analyzer, const TermTable& vocabulary, const Batch& batch,
                 CountRows& rows);
void count_hashed(const Analyzer& analyzer, uint32_t n_columns, bool alternate_sign,
                  const Batch& batch, CountRows& rows);

struct TextModel {
  const TermTable* vocabulary;  // or null, if terms are hashed into n_terms columns
  size_t n_terms, n_outputs;
  // Takes a text's distinct terms, room for n_outputs numbers, and the place of its scores.
  std::function<void(span<const Cell>, double*, double*)> sum_terms;
};

// Writes n_outputs scores for each of the batch's texts.
void score_texts(const Analyzer& analyzer, const TextModel& model, const Batch& batch,
                 double* scores);

// The numbers of some texts' known terms, in their order, and where each text's numbers start.
struct NumberedTexts {
  Array<int64_t> starts = Array<int64_t>(1, 0);
  Array<int32_t> numbers;
};

// Appends the batch's texts.
void number_terms(const Analyzer& analyzer, const TermTable& vocabulary, const Batch& batch,
                  NumberedTexts& texts);

}  // namespace steepest::text
