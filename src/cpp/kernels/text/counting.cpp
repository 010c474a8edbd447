#include "kernels/text/counting.hpp"

#include "kernels/text/batch_parts.hpp"
#include "kernels/text/murmur.hpp"

namespace steepest::text {
namespace {

// Calls take(i, row) with the sorted cells of each text. locate(terms, cells) writes a cell for
// each term that has a column, and returns how many.
template <class Locate, class Take>
void scan_rows(const Analyzer& analyzer, size_t n_columns, const Batch& batch, Range texts,
               const Locate& locate, const Take& take) {
  constexpr size_t kLongRow = 1 << 20;
  RowSorter sorter(n_columns);
  OpenRow row;
  size_t limit = kLongRow;
  const auto compact = [&] { row.size = sorter.sort({row.cells.data(), row.size}); };
  Scanner scanner(analyzer, [&](span<const Term> terms) {
    Cell* cells = row.make_room();
    row.size += locate(terms, cells + row.size);
    // A long text takes memory for its distinct terms only.
    if (row.size > limit) {
      compact();
      limit = std::max(kLongRow, 2 * row.size);
    }
  });
  for (size_t i = texts.begin; i < texts.end; ++i) {
    row.size = 0;
    scanner.scan(batch[i]);
    compact();
    take(i, span<const Cell>(row.cells.data(), row.size));
  }
}

auto by_vocabulary(const TermTable& vocabulary) {
  return [&vocabulary](span<const Term> terms, Cell* cells) {
    uint32_t numbers[kTermBlock];
    vocabulary.find(terms, numbers);
    size_t n_found = 0;
    for (size_t k = 0; k < terms.size(); ++k) {
      cells[n_found] = {numbers[k], 1};
      n_found += numbers[k] != TermTable::kAbsent;
    }
    return n_found;
  };
}

auto by_hash(uint32_t n_columns, bool alternate_sign) {
  return [=](span<const Term> terms, Cell* cells) {
    for (Term term : terms) {
      const uint32_t hash = murmur_hash(term);
      const uint32_t sign = -(hash >> 31);  // all ones if the hash is negative as an int32
      *cells++ = {((hash ^ sign) - sign) % n_columns,
                  alternate_sign ? static_cast<int32_t>(sign | 1) : 1};
    }
    return terms.size();
  };
}

template <class Locate>
void count_fixed(const Analyzer& analyzer, size_t n_columns, const Batch& batch, CountRows& rows,
                 const Locate& locate) {
  fill_chunks(batch, count_batch_parts(batch), rows, [&](size_t, Range texts, Chunk& chunk) {
    reserve_cells(analyzer, batch, texts, chunk);
    scan_rows(analyzer, n_columns, batch, texts, locate,
              [&](size_t, span<const Cell> row) { chunk.append(row); });
  });
}

}  // namespace

void count_known(const Analyzer& analyzer, const TermTable& vocabulary, const Batch& batch,
                 CountRows& rows) {
  count_fixed(analyzer, vocabulary.size(), batch, rows, by_vocabulary(vocabulary));
}

void count_hashed(const Analyzer& analyzer, uint32_t n_columns, bool alternate_sign,
                  const Batch& batch, CountRows& rows) {
  count_fixed(analyzer, n_columns, batch, rows, by_hash(n_columns, alternate_sign));
}

void score_texts(const Analyzer& analyzer, const TextModel& model, const Batch& batch,
                 double* scores) {
  constexpr size_t kWeightsPerCheck = 1 << 20;
  const size_t n_parts = count_batch_parts(batch);
  parallel_for(n_parts, [&](size_t part) {
    Array<double> squares(model.n_outputs);
    size_t n_summed = 0;
    const auto score = [&](size_t i, span<const Cell> row) {
      model.sum_terms(row, squares.data(), scores + i * model.n_outputs);
      if ((n_summed += (row.size() + 1) * model.n_outputs) < kWeightsPerCheck) return;
      n_summed = 0;
      checkpoint();
    };
    const Range texts = texts_of_part(batch, part, n_parts);
    if (model.vocabulary) {
      scan_rows(analyzer, model.n_terms, batch, texts, by_vocabulary(*model.vocabulary), score);
    } else {
      scan_rows(analyzer, model.n_terms, batch, texts, by_hash(model.n_terms, false), score);
    }
  });
}

void number_terms(const Analyzer& analyzer, const TermTable& vocabulary, const Batch& batch,
                  NumberedTexts& texts) {
  std::vector<NumberedTexts> parts(count_batch_parts(batch));
  parallel_for(parts.size(), [&](size_t part) {
    NumberedTexts own;
    Scanner scanner(analyzer, [&](span<const Term> terms) {
      uint32_t found[kTermBlock];
      vocabulary.find(terms, found);
      const auto end = std::remove(found, found + terms.size(), TermTable::kAbsent);
      own.numbers.insert(own.numbers.end(), found, end);
    });
    const Range range = texts_of_part(batch, part, parts.size());
    for (size_t i = range.begin; i < range.end; ++i) {
      scanner.scan(batch[i]);
      own.starts.push_back(own.numbers.size());
    }
    parts[part] = std::move(own);
  });
  for (const NumberedTexts& part : parts) {
    const int64_t before = texts.numbers.size();
    for (int64_t end : span(part.starts).subspan(1)) texts.starts.push_back(before + end);
    texts.numbers.insert(texts.numbers.end(), part.numbers.begin(), part.numbers.end());
  }
}

}  // namespace steepest::text
