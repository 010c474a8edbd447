"""Reads the training texts once, into the matrix of which texts hold which terms."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from steepest._backends import text as kernels
from steepest._backends.text import Rows, Tally, Terms, Vocabulary
from steepest._backends.text.review_terms import CHARACTERS, PHRASE, WORD, kinds_of
from steepest._backends.text.terms import choose_columns, take_segments
from steepest._base.monitor import Monitor
from steepest._base.types import Csr, Indices, Vector
from steepest._predictor import Listed, Reading
from steepest._predictor.reading import Review
from steepest.text._reviews.characters import choose_reading
from steepest.text._reviews.contract import Features, Settings
from steepest.text._reviews.copies import (
    Copies,
    fingerprints,
    random_marks,
    roles_of,
    typical_weight,
)
from steepest.text._reviews.corpus import WIDE_CHARACTERS, Corpus, are_few_entries
from steepest.text._term_counts import NO_TERMS, gather, map_terms
from steepest.text._vectorizer import wrap_rows

_STARTS_WIDE = np.arange(256) >= 0xE0  # a character of three or four bytes
_FLAG = np.dtype(bool)
_HIGH_FREQUENCY = 255  # in the order of the columns, it stands for all higher ones


class Columns(NamedTuple):
    """What the columns of a matrix of presence stand for."""

    reading: Reading
    terms: Terms
    kinds: Indices

    def features(self, emphasis: Vector, shares: Vector) -> Features:
        if not emphasis.any():
            raise ValueError(NO_TERMS.format(name="texts"))
        return Features(self.reading, Listed(Vocabulary(self.terms)), emphasis, shares)


class DistinctTexts(NamedTuple):
    """Some rows of the input, with their copies merged."""

    corpus: Corpus
    copies: Copies  # its groups give each of those rows' place in the corpus
    unit_weight: float  # what the corpus's weight of 1 stands for


class TermMatrix(NamedTuple):
    """The terms of every row of the input."""

    columns: Columns
    presence: Csr
    hashes: Vector  # complex: of a row's wording, and of all the terms that tell it from others

    def merge_copies(self, rows: Indices, weights: Vector) -> DistinctTexts:
        """Return the distinct texts among some rows, which have these positive weights.

        Copies may differ in n-grams that hold punctuation. The plainest stands for them all.
        """
        copies = Copies.find(self.hashes[rows])
        if len(copies.firsts) < len(rows):
            repeated = copies.repeated()
            own = take_rows(self.presence, rows[repeated])
            contents = fingerprints(own, random_marks(0, own.shape[1]))
            copies = copies.led_by_earliest(repeated[np.lexsort((contents, np.diff(own.indptr)))])
        firsts, totals = rows[copies.firsts], copies.sums(weights)
        unit = typical_weight(totals)
        presence = take_rows(self.presence, firsts)
        corpus = Corpus(presence, self.columns.kinds, self.hashes.real[firsts], totals / unit)
        return DistinctTexts(corpus, copies, unit)


def count_reviews(settings: Settings, texts: list[Review]) -> TermMatrix:
    reading = choose_reading(settings, texts)
    with Monitor(settings.verbose, "reading", "texts", total=len(texts)) as monitor:
        items = monitor.over(reading.items(texts))
        tally = kernels.count_terms(reading.analyzer, items, rows=True, totals=False)
    return _term_matrix(reading, tally, settings.key)


def presence_of(rows: Rows, n_columns: int) -> Csr:
    return wrap_rows(rows, n_columns, _FLAG, sp.csr_array)


def term_kinds(terms: Terms, reading: Reading) -> Indices:
    """Return the kind of each term. If single words are no terms, the shortest phrases stand in."""
    kinds, min_n = kinds_of(terms), reading.analyzer.min_n
    if min_n > 1:
        kinds[(kinds == PHRASE) & (terms.count_spaces() < min_n)] = WORD
    is_ngram = kinds == CHARACTERS
    if is_ngram.any():
        is_wide = terms.count_bytes(_STARTS_WIDE) > 0
        kinds[is_ngram & is_wide] = WIDE_CHARACTERS
    return kinds


def _term_matrix(reading: Reading, tally: Tally, key: int) -> TermMatrix:
    terms = Terms(*tally.terms)
    kinds = term_kinds(terms, reading)
    kept, columns = _choose_columns(tally.text_counts, kinds)
    marks = random_marks(key ^ 1, len(kept))
    # Words are marked in their alphabetical order, so repeating a review does not move its fold.
    word_columns = map_terms(lambda part: columns[part].compress(kinds[part] == WORD), len(kinds))
    marks[word_columns] = random_marks(key, len(word_columns))
    terms, kinds = terms.take(kept), gather(kinds, kept)
    roles = roles_of(terms, kinds)
    if not roles.is_telling.any():
        raise ValueError(NO_TERMS.format(name="texts"))
    presence = presence_of(tally.take_matrix(columns, _FLAG), len(kept))
    wordings = fingerprints(presence, marks * roles.is_wording)
    hashes = wordings + 1j * fingerprints(presence, marks * roles.is_telling)
    return TermMatrix(Columns(reading, terms, kinds), presence, hashes)


def _choose_columns(text_counts: Indices, kinds: Indices) -> tuple[Indices, Indices]:
    """Return the terms that may pass the corpus's thresholds, and each term's column or -1.

    The rarest come first, which makes the products' loops over each term's texts easy to predict.
    """
    min_count = 1 if are_few_entries(text_counts, kinds) else 2

    def keys(part: slice) -> Indices:
        frequencies = np.minimum(text_counts[part], _HIGH_FREQUENCY).astype(np.uint8)
        return frequencies * ((kinds[part] == WORD) | (frequencies >= min_count))

    return choose_columns(map_terms(keys, len(kinds)))


def take_rows(presence: Csr, rows: Indices) -> Csr:
    """Return ``presence[rows]``, but share the ones, since this copy is the peak of a fit."""
    columns, starts = take_segments(presence.indices, presence.indptr, rows)
    ones = presence.data if len(columns) <= presence.nnz else np.ones(len(columns), bool)
    return presence_of((starts, columns, ones[: len(columns)]), presence.shape[1])
