"""Chooses the terms of a stream, and their emphasis."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from steepest._backends import text as kernels
from steepest._backends.sparse import pack
from steepest._backends.text import Terms, Vocabulary
from steepest._backends.text.review_terms import WORD
from steepest._backends.text.terms import choose_columns
from steepest._base.monitor import Monitor
from steepest._base.parallel import map_blocks
from steepest._base.types import Csr, Indices, Mask, Vector
from steepest._predictor import Index, Listed, Reading
from steepest._predictor.reading import Review
from steepest.text._reviews.contract import Features
from steepest.text._reviews.copies import typical_weight
from steepest.text._reviews.corpus import Corpus, are_few_entries
from steepest.text._reviews.counting import presence_of, term_kinds
from steepest.text._reviews.emphasis import FACTORS
from steepest.text._reviews.stream.rows import Rows
from steepest.text._reviews.stream.task import Task
from steepest.text._term_counts import NO_TERMS, TermCounts, gather, map_terms

# So many terms are counted at a time. When up to half as many again have come, the rarest make way.
_COUNTED_TERMS = 1 << 21
# After that has happened so often, the commonest terms are known, and the counting stops.
_MOST_PRUNINGS = 8
# A run of the stream's parts is counted in one call. It has at most so many times the parts of
# the last run, and so many in all.
_MOST_GROWTH, _LONGEST_RUN = 8, 128
# No term is worth more than one, whose exponent is 1. Less that, this leaves a key above zero.
_EXPONENT_BIAS = 2
# So many terms at most give the emphasis of those that the sample cannot teach.
_MEDIAN_TERMS = 1 << 16
# Words go before the terms that repeat them.
_WORTH_OF_KIND = (FACTORS**4).astype(np.float32)


def count_terms(reading: Reading, texts: Iterable[Review]) -> TermCounts:
    items = reading.items(texts)
    tally = kernels.count_terms(reading.analyzer, items, rows=False, totals=False)
    return TermCounts.of_tally(tally)


def repeated(counts: TermCounts, reading: Reading) -> TermCounts:
    """Keep the words, and the other terms that two texts hold, as a fit in memory does."""
    kinds = term_kinds(counts.terms, reading)
    if are_few_entries(counts.text_counts, kinds):
        return counts
    return counts.where((kinds == WORD) | (counts.text_counts > 1))


def choose_terms(
    reading: Reading, counts: TermCounts, representatives: Rows, limit: int
) -> tuple[Terms, Vector]:
    """Return at most ``limit`` terms, and the share of the texts that hold each.

    They are the commonest in the stream, or among the representatives, where rare labels count.
    """
    counts = repeated(counts, reading)
    own = count_terms(reading, representatives.distinct_texts())
    own = own.where(own.text_counts > 1)
    terms, places = kernels.unique_terms(Terms.joined([counts.terms, own.terms]))
    if terms.size == 0:
        raise ValueError(NO_TERMS.format(name="texts"))
    shares, own_places = np.full(terms.size, 1 / counts.n_texts), places[counts.terms.size :]

    def fill(part: slice) -> None:
        shares[places[part]] = counts.text_counts[part] / counts.n_texts

    map_blocks(fill, counts.terms.size)
    highest = shares.astype(np.float32)
    highest[own_places] = np.maximum(highest[own_places], (own.text_counts - 1) / own.n_texts)
    worth = _worth(reading, terms, highest)
    is_kept = _largest(worth, limit)

    def rarities(part: slice) -> Indices:
        _, exponents = np.frexp(worth[part])
        return (_EXPONENT_BIAS - exponents).astype(np.uint8) * is_kept[part]

    # The weights that most texts use then share the cache.
    kept, _ = choose_columns(map_terms(rarities, terms.size))
    return terms.take(kept), gather(shares, kept)


def count_stream(
    reading: Reading, stream: Iterable[Rows], limit: int, monitor: Monitor
) -> TermCounts:
    """Count enough of the commonest terms to choose ``limit`` from."""
    capacity = max(limit, _COUNTED_TERMS)
    parts: list[TermCounts] = []
    n_prunings = 0
    for part in _count_runs(reading, stream, capacity // 2, monitor):
        parts.append(part)
        if sum(part.terms.size for part in parts[1:]) < capacity // 3:
            continue
        counts = TermCounts.merged(parts, same_terms=False)
        parts = [pruned(counts, reading, capacity)]
        n_prunings += counts.terms.size > capacity
        if n_prunings == _MOST_PRUNINGS:
            break
    return TermCounts.merged(parts, same_terms=False)


def _count_runs(
    reading: Reading, stream: Iterable[Rows], n_terms: int, monitor: Monitor
) -> Iterator[TermCounts]:
    """Count the stream in runs of about so many terms. It is shuffled, so its parts are alike."""
    parts, length = iter(stream), 1
    for first in parts:
        run = itertools.chain([first], itertools.islice(parts, length - 1))
        counts = count_terms(reading, itertools.chain.from_iterable(map(Rows.distinct_texts, run)))
        monitor.advance(counts.n_texts)
        growth = min(n_terms / max(counts.terms.size, 1), _MOST_GROWTH)
        length = min(max(int(length * growth), 1), _LONGEST_RUN)
        yield counts


def pruned(counts: TermCounts, reading: Reading, limit: int) -> TermCounts:
    """Keep the commonest terms."""
    if counts.terms.size <= limit:
        return counts
    return counts.where(_largest(_worth(reading, counts.terms, counts.text_counts), limit))


def _worth(reading: Reading, terms: Terms, counts: Indices | Vector) -> Vector:
    kinds = term_kinds(terms, reading)

    def worth(part: slice) -> Vector:
        return counts[part].astype(np.float32) * _WORTH_OF_KIND.take(kinds[part])

    return map_terms(worth, terms.size)


def _largest(worth: Vector, limit: int) -> Mask:
    """Mark so many terms. Ties are taken at even steps through the alphabet, and not by script."""
    if len(worth) <= limit:
        return np.ones(len(worth), bool)
    least = np.partition(worth, -limit)[-limit]
    is_kept, ties = worth > least, np.flatnonzero(worth == least)
    n_missing = limit - np.count_nonzero(is_kept)
    is_kept[ties[np.arange(n_missing) * len(ties) // n_missing]] = True
    return is_kept


def find_terms(reading: Reading, index: Index, rows: Rows) -> Csr:
    """Return the presence of the terms in each distinct text of the rows, which may be many."""
    indptr, columns = index.find(reading.analyzer, reading.items(rows.distinct_texts()))
    return presence_of((indptr, columns, np.ones(len(columns), bool)), index.n_columns)


def learn_features(
    task: Task, reading: Reading, terms: Terms, shares: Vector, sample: Rows
) -> Features:
    """A term that the sample cannot teach gets the emphasis of the rarest that it can."""
    index, kinds = Listed(Vocabulary(terms)), term_kinds(terms, reading)
    presence, weights = find_terms(reading, index, sample), sample.text_weights()
    hashes = sample.hashes[sample.firsts()].astype(np.float64)
    corpus = Corpus(presence, kinds, hashes, weights / typical_weight(weights))
    packed = pack(presence)
    squares = task.squared_emphasis(corpus, sample, packed)
    counts = packed.multiply_transposed(np.ones((len(weights), 1)))[:, 0]
    usual = _emphasis_of_rarest(squares, counts, kinds)

    def emphasis(part: slice) -> Vector:
        return np.where(squares[part] > 0, np.sqrt(squares[part]), usual.take(kinds[part]))

    return Features(reading, index, map_terms(emphasis, terms.size), shares)


def _emphasis_of_rarest(squares: Vector, counts: Vector, kinds: Indices) -> Vector:
    """For each kind, return the median emphasis of its rarest terms that have one."""
    drawn = slice(None, None, len(squares) // _MEDIAN_TERMS + 1)
    squares, counts, kinds = squares[drawn], counts[drawn], kinds[drawn]
    usual = FACTORS.copy()
    for kind in range(len(usual)):
        taught = np.flatnonzero((squares > 0) & (kinds == kind))
        if len(taught):
            rarest = taught[counts[taught] == counts[taught].min()]
            usual[kind] = np.median(np.sqrt(squares[rarest]))
    return usual
