"""The definitions of the text kernels."""

import itertools
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from sklearn.utils import murmurhash3_32

from steepest._backends.text import CountedTerms, Rows
from steepest._backends.text.analyzer import TOKEN_UNITS, Analyzer, Text, analyze, fields_of
from steepest._backends.text.review_terms import kind_of
from steepest._backends.text.terms import CODEC, Terms
from steepest._base.entries import row_of_entries
from steepest._base.types import Block, Indices, Vector

MAX_TEXT_LENGTH = 100_000_000

__all__ = [
    "Analyzer",
    "Tally",
    "TermIndex",
    "are_strings",
    "checksum_terms",
    "choose_columns",
    "count_hashed",
    "count_known",
    "count_terms",
    "kinds_of_terms",
    "merge_counts",
    "number_terms",
    "score_texts",
    "sum_bytes",
    "take_segments",
    "unique_terms",
    "weigh_counts",
]


def are_strings(items: list[object]) -> bool:
    return all(type(item) is str for item in items)


def _term_lists(analyzer: Analyzer, texts: Iterable[Text]) -> Iterator[list[str]]:
    stop_words = frozenset(analyzer.stop_words.strings())
    for row, text in enumerate(texts):
        strings = fields_of(analyzer, text)
        if analyzer.unit in TOKEN_UNITS:
            strings = [token for field in strings for token in field]
        for string in strings:
            if not isinstance(string, str):
                kind = type(string).__name__
                raise TypeError(f"row {row} gives a token of type {kind}, not a string.")
        if sum(map(len, strings)) > MAX_TEXT_LENGTH:
            raise ValueError(
                f"the text in row {row} is longer than {MAX_TEXT_LENGTH} characters. Split it."
            )
        yield analyze(analyzer, stop_words, text)


def _to_rows(counts: Iterable[Mapping[int, int]], dtype: np.dtype[np.generic]) -> Rows:
    indptr, indices, data = [0], [], []
    for row in counts:
        for column in sorted(row):
            indices.append(column)
            data.append(row[column])
        indptr.append(len(indices))
    return np.array(indptr, np.int64), np.array(indices, np.int32), np.array(data).astype(dtype)


class Tally:
    """Every term in order of code points, how many texts hold it, and how often it occurs."""

    def __init__(self, term_lists: Iterable[list[str]], keep_rows: bool, keep_totals: bool) -> None:
        self._rows: list[Counter[str]] = []
        text_counts: Counter[str] = Counter()
        totals: Counter[str] = Counter()
        self.n_texts = 0
        for terms in term_lists:
            self.n_texts += 1
            text_counts.update(set(terms))
            totals.update(terms)
            if keep_rows:
                self._rows.append(Counter(terms))
        self._sorted = sorted(totals)
        self.terms: tuple[Indices, Indices] = Terms.of(self._sorted)
        self.text_counts: Indices = np.array([text_counts[term] for term in self._sorted], np.int64)
        self.totals: Indices = np.array(
            [totals[term] for term in self._sorted if keep_totals], np.int64
        )

    def take_matrix(self, columns: Indices, dtype: np.dtype[np.generic]) -> Rows:
        """Return the counts. Term i goes to ``columns[i]``, or nowhere if that is -1.

        This is the tally's last use: a backend may free its other arrays here.
        """
        column = dict(zip(self._sorted, columns.tolist(), strict=True))
        rows = (
            {column[term]: count for term, count in row.items() if column[term] >= 0}
            for row in self._rows
        )
        return _to_rows(rows, dtype)


def count_terms(
    analyzer: Analyzer, texts: Iterable[Text], keep_rows: bool, keep_totals: bool
) -> Tally:
    return Tally(_term_lists(analyzer, texts), keep_rows, keep_totals)


class TermIndex(dict[str, int]):
    def __init__(self, terms: Terms) -> None:
        super().__init__((term, number) for number, term in enumerate(terms.strings()))

    def numbers_of(self, terms: list[str]) -> list[int]:
        """Return the numbers of those terms that are known."""
        return [self[term] for term in terms if term in self]


def count_known(
    analyzer: Analyzer, texts: Iterable[Text], index: TermIndex, dtype: np.dtype[np.generic]
) -> Rows:
    """Count the terms that are in the index, each in the column of its number."""
    rows = (Counter(index.numbers_of(terms)) for terms in _term_lists(analyzer, texts))
    return _to_rows(rows, dtype)


def number_terms(
    analyzer: Analyzer, texts: Iterable[Text], index: TermIndex
) -> tuple[Indices, Indices]:
    """Return where each text starts, and the numbers of the known terms in their order."""
    rows = [index.numbers_of(terms) for terms in _term_lists(analyzer, texts)]
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int64)
    return starts, np.array([number for row in rows for number in row], np.int32)


def count_hashed(
    analyzer: Analyzer,
    texts: Iterable[Text],
    n_columns: int,
    signed: bool,
    dtype: np.dtype[np.generic],
) -> Rows:
    """Count each term in the column of its MurmurHash3, with the hash's sign if ``signed``."""

    def count(terms: list[str]) -> Counter[int]:
        row: Counter[int] = Counter()
        for term in terms:
            code = int(murmurhash3_32(term.encode(*CODEC)))
            row[abs(code) % n_columns] += -1 if signed and code < 0 else 1
        return row

    return _to_rows(map(count, _term_lists(analyzer, texts)), dtype)


def score_texts(
    analyzer: Analyzer,
    texts: Iterable[Text],
    index: TermIndex | None,
    weights: Block,
    emphasis: Block,
    scales: Vector | None,
) -> Block:
    """Return the scores of each text: the set of its terms, times emphasis, at unit length.

    Without an index, a term's row is the column that `count_hashed` gives it.
    """
    if index is None:
        starts, terms, _ = count_hashed(analyzer, texts, len(weights), False, np.dtype(bool))
    else:
        starts, terms, _ = count_known(analyzer, texts, index, np.dtype(bool))
    scores = np.zeros((len(starts) - 1, weights.shape[1]))
    for row, (start, end) in enumerate(itertools.pairwise(starts)):
        own = terms[start:end]
        features = emphasis[own].astype(np.float64)
        lengths = np.linalg.norm(features, axis=0)
        if scales is not None:
            features *= scales[own, None]
        scores[row] = (features * weights[own]).sum(axis=0) / np.where(lengths == 0, 1, lengths)
    return scores


def unique_terms(terms: Terms) -> tuple[Terms, Indices]:
    """Return the distinct terms in order of code points, and each term's place among them."""
    strings = terms.strings()
    place = {string: number for number, string in enumerate(sorted(set(strings)))}
    return Terms.of(place), np.array([place[string] for string in strings], np.uint32)


def merge_counts(parts: Sequence[CountedTerms], keep_totals: bool) -> CountedTerms:
    """Return the distinct terms in order of code points, and the sums of their counts."""
    lists, text_counts, totals = zip(*parts, strict=True)
    terms, places = unique_terms(Terms.joined(lists))

    def added(counts: Sequence[Indices]) -> Indices:
        sums = np.zeros(terms.size, np.int64)
        np.add.at(sums, places, np.concatenate(counts))
        return sums

    return terms, added(text_counts), added(totals) if keep_totals else np.zeros(0, np.int64)


def take_segments(values: Indices, starts: Indices, places: Indices) -> tuple[Indices, Indices]:
    """Return ``values[starts[i]:starts[i + 1]]`` for each place i, end to end, and their starts."""
    lengths = starts[places + 1] - starts[places]
    taken_starts = np.concatenate([[0], np.cumsum(lengths)])
    shifts = np.repeat(starts[places] - taken_starts[:-1], lengths)
    return values[np.arange(len(shifts)) + shifts], taken_starts


def choose_columns(keys: Indices) -> tuple[Indices, Indices]:
    """Return the terms whose key is not zero, sorted by key, and each term's place there or -1."""
    kept = np.argsort(keys, kind="stable")[np.count_nonzero(keys == 0) :]
    columns = np.full(len(keys), -1, np.int32)
    columns[kept] = np.arange(len(kept))
    return kept, columns


def checksum_terms(terms: Terms) -> Indices:
    bounds = itertools.pairwise(terms.starts)
    return np.array([zlib.crc32(terms.utf8[a:b].tobytes()) for a, b in bounds], np.uint32)


def sum_bytes(terms: Terms, values: Indices) -> Indices:
    """Return the sum of ``values[byte]`` over each term's bytes, modulo 256."""
    running = np.concatenate([[0], np.cumsum(values[terms.utf8], dtype=np.int64)])
    return np.diff(running[terms.starts]).astype(np.uint8)


def kinds_of_terms(terms: Terms) -> Indices:
    return np.array([kind_of(term) for term in terms.strings()], np.uint8)


def weigh_counts(
    indptr: Indices,
    indices: Indices,
    data: Vector,
    logarithmic: bool,
    saturation: tuple[float, float, float] | None,
    column_weights: Vector | None,
    norm: int,
) -> None:
    """Turn counts into weights in place. ``norm`` is 1 or 2, or 0 to leave the rows unscaled."""
    rows = row_of_entries(indptr)
    values = data.astype(np.float64)
    if logarithmic:
        values = 1 + np.log(values)
    if saturation is not None:
        k1, b, mean_length = saturation
        lengths = np.bincount(rows, values)[rows]
        values = values * (k1 + 1) / (values + k1 * (1 - b + b * lengths / mean_length))
    if column_weights is not None:
        values = values * column_weights[indices]
    if norm:
        sizes = np.bincount(rows, np.abs(values) ** norm)[rows] ** (1 / norm)
        values = values / np.where(sizes == 0, 1, sizes)
    data[:] = values
