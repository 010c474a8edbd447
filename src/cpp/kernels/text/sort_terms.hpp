// Merges lists of terms into one, in the order of the code points, and adds up their counts.
#pragma once

#include "kernels/text/term_keys.hpp"

namespace steepest::text {

// Each array has a count for each term, or is empty.
struct TermCounts {
  Array<int64_t> text_counts;  // how many texts hold the term
  Array<int64_t> totals;       // how often it occurs
};

struct CountedTerms {
  TermKeys terms;
  TermCounts counts;
};

struct SortedTerms {
  TermList terms;
  TermCounts counts;
  std::vector<Array<uint32_t>> ranks;  // for each list: where each of its terms is among these
};

// Appends the terms to `lists`, cut into one list for each thread. Counts may be empty.
void append_lists(const GivenTerms& terms, span<const int64_t> text_counts,
                  span<const int64_t> totals, std::vector<CountedTerms>& lists);

// The lists that hold any terms must hold the same kinds of count.
SortedTerms sort_terms(std::vector<CountedTerms> lists);

}  // namespace steepest::text
