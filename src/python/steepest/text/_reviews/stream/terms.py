"""Chooses the terms of a stream, and their emphasis."""

from collections.abc import Iterable

import numpy as np
import scipy.sparse as sp

from steepest._backends import text as kernels
from steepest._backends.sparse import pack
from steepest._backends.text import Terms, Vocabulary
from steepest._backends.text.review_terms import WORD
from steepest._base.monitor import Monitor
from steepest._base.types import Csr, Indices, Vector
from steepest._predictor import Index, Listed, Reading
from steepest._predictor.reading import Review
from steepest.text._reviews.contract import Features
from steepest.text._reviews.copies import typical_weight
from steepest.text._reviews.corpus import FEW_ENTRIES, Corpus, size_in_words
from steepest.text._reviews.counting import term_kinds
from steepest.text._reviews.emphasis import FACTORS
from steepest.text._reviews.stream.descent import as_presence
from steepest.text._reviews.stream.rows import Rows, rebatch
from steepest.text._reviews.stream.task import Task
from steepest.text._term_counts import NO_TERMS, TermCounts

# So many terms are counted at a time. When half as many again have come, the rarest make way.
_COUNTED_TERMS = 1 << 21
# After that has happened so often, the commonest terms are known, and the counting stops.
_MOST_PRUNINGS = 8
_SCANNED_AT_ONCE = 1 << 20  # characters


def count_terms(reading: Reading, texts: list[Review]) -> TermCounts:
    items = reading.items(texts)
    tally = kernels.count_terms(reading.analyzer, items, rows=False, totals=False)
    return TermCounts.of_tally(tally)


def repeated(counts: TermCounts, reading: Reading) -> TermCounts:
    """Keep the words, and the other terms that two texts hold, as a fit in memory does."""
    kinds = term_kinds(counts.terms, reading)
    if size_in_words(counts.text_counts, kinds) <= FEW_ENTRIES:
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
    shares, own_shares = np.full(terms.size, 1 / counts.n_texts), np.zeros(terms.size)
    shares[places[: counts.terms.size]] = counts.text_counts / counts.n_texts
    own_shares[places[counts.terms.size :]] = (own.text_counts - 1) / own.n_texts
    kept = _commonest(reading, terms, np.maximum(shares, own_shares), limit)
    return terms.take(kept), shares[kept]


def count_stream(
    reading: Reading, stream: Iterable[Rows], limit: int, monitor: Monitor
) -> TermCounts:
    """Count enough of the commonest terms to choose ``limit`` from."""
    capacity = max(limit, _COUNTED_TERMS)
    parts: list[TermCounts] = []
    n_prunings = 0
    for rows in stream:
        parts.append(count_terms(reading, rows.distinct_texts()))
        monitor.advance(parts[-1].n_texts)
        if sum(part.terms.size for part in parts[1:]) < capacity // 2:
            continue
        counts = TermCounts.merged(parts, same_terms=False)
        parts = [pruned(counts, reading, capacity)]
        n_prunings += counts.terms.size > capacity
        if n_prunings == _MOST_PRUNINGS:
            break
    return TermCounts.merged(parts, same_terms=False)


def pruned(counts: TermCounts, reading: Reading, limit: int) -> TermCounts:
    """Keep the commonest terms."""
    if counts.terms.size <= limit:
        return counts
    is_kept = np.zeros(counts.terms.size, bool)
    is_kept[_commonest(reading, counts.terms, counts.text_counts, limit)] = True
    return counts.where(is_kept)


def _commonest(reading: Reading, terms: Terms, counts: Indices | Vector, limit: int) -> Indices:
    """Words go before the terms that repeat them. Ties fall by chance, not by script."""
    worth = counts * FACTORS[term_kinds(terms, reading)] ** 4
    shuffled = np.random.default_rng(0).permutation(terms.size)
    return shuffled[np.argsort(-worth[shuffled], kind="stable")[:limit]]


def find_terms(reading: Reading, index: Index, rows: Rows) -> Csr:
    """Return the presence of the terms in each distinct text of the rows, which may be many."""
    parts = [
        index.find(reading.analyzer, reading.items(part.distinct_texts()))
        for part in rebatch([rows], _SCANNED_AT_ONCE)
    ]
    blocks = [as_presence(*part, index.n_columns) for part in parts]
    return sp.vstack(blocks, format="csr") if blocks else sp.csr_array((0, index.n_columns))


def learn_features(
    task: Task, reading: Reading, terms: Terms, shares: Vector, sample: Rows
) -> Features:
    """A term that the sample cannot teach gets the emphasis of the rarest that it can."""
    index, kinds = Listed(Vocabulary(terms)), term_kinds(terms, reading)
    presence, weights = find_terms(reading, index, sample), sample.text_weights()
    hashes = sample.hashes[sample.firsts()].astype(np.float64)
    corpus = Corpus(presence, kinds, hashes, weights / typical_weight(weights))
    packed = pack(presence)
    emphasis = np.sqrt(task.squared_emphasis(corpus, sample, packed))
    counts = packed.multiply_transposed(np.ones((len(weights), 1)))[:, 0]
    is_taught = emphasis > 0
    for kind, factor in enumerate(FACTORS):
        taught = np.flatnonzero(is_taught & (kinds == kind))
        rarest = taught[counts[taught] == counts[taught].min(initial=np.inf)]
        usual = np.median(emphasis[rarest]) if len(rarest) else factor
        emphasis[~is_taught & (kinds == kind)] = usual
    return Features(reading, index, emphasis, shares)
