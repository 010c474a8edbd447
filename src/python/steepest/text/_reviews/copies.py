"""Copies of a text are one piece of evidence: they are merged, and never split between folds."""

import math
from typing import NamedTuple

import numpy as np

from steepest._backends.random import random_bits
from steepest._backends.sparse import offsets_of, score_rows
from steepest._backends.text import Terms
from steepest._backends.text.review_terms import CHARACTERS, CHARACTERS_MARK, WORD, field_mark
from steepest._base.parallel import parallel_map, thread_parts
from steepest._base.types import Csr, Indices, Mask, Vector
from steepest.text._reviews.corpus import WIDE_CHARACTERS
from steepest.text._reviews.emphasis import tied
from steepest.text._term_counts import TERMS_PER_THREAD, map_terms

# A sum of up to 8,192 marks is exact in a float64. A longer one rounds alike in every copy.
_MARK_BITS = 40
_IS_ASCII = np.arange(256) < 128
_IS_SIGN = np.isin(np.arange(256), list(b"#$%&+/<=>"))
# The first bytes of telling punctuation, of emoticons, of symbols and of emoji.
_STARTS_SIGN = np.isin(np.arange(256), list(b"!*.:;<=?^\xe2\xf0"))
# Past this many texts of one wording, or with fewer wordings than this, the signs are the content.
_MOST_NEAR_COPIES, _FEWEST_PLACES = 10, 10
# A weight below this share of the mean says nothing of what is typical.
_SLIGHT = 0.001
# In a search, a text weighs at most this many typical ones. Steps grow with the largest weights,
# and a few heavy texts would decide the held-out error by chance.
HEAVIEST = 4


def random_marks(key: int, n_terms: int) -> Vector:
    """Return a random whole number for each term."""
    marks = np.empty(n_terms)

    def fill(part: slice) -> None:
        bits = random_bits(key, part.start, part.stop - part.start)
        marks[part] = (bits >> np.uint64(64 - _MARK_BITS)).view(np.int64)

    parallel_map(fill, thread_parts(n_terms, TERMS_PER_THREAD))
    return marks


class Roles(NamedTuple):
    """What it means for two texts to differ in each term."""

    is_telling: Mask  # they are no copies
    is_wording: Mask  # they are not even near copies


def roles_of(terms: Terms, kinds: Indices) -> Roles:
    """Most n-grams of characters only repeat a word, or show its spacing or punctuation.

    Those tell texts apart that hold a sign, as in "A+", or that hold no ASCII, as in a script
    without spaces. The wording is in the last of these, and in the words that are no signs.
    """
    utf8, n_field_marks = terms.utf8, np.empty(terms.size, np.uint8)

    def are_plain_words(part: slice) -> Mask:
        firsts = terms.starts[part]
        n_field_marks[part] = len(field_mark(1)) * (utf8.take(firsts) == ord(field_mark(1)[0]))
        return (kinds[part] == WORD) & ~_STARTS_SIGN.take(utf8.take(firsts + n_field_marks[part]))

    is_plain_word = map_terms(are_plain_words, terms.size)
    is_ngram = kinds >= CHARACTERS
    if not is_ngram.any():
        return Roles(~is_ngram, is_plain_word)
    n_ascii = terms.count_bytes(_IS_ASCII)
    lacks_ascii = is_ngram & (n_ascii == n_field_marks + len(CHARACTERS_MARK))
    has_sign = terms.count_bytes(_IS_SIGN) > 0
    is_unspaced = lacks_ascii & (kinds == WIDE_CHARACTERS)
    return Roles(~is_ngram | has_sign | lacks_ascii, is_plain_word | is_unspaced)


def fingerprints(presence: Csr, marks: Vector) -> Vector:
    """Hash each text's set of terms."""
    sums = score_rows(offsets_of(presence), presence.indices, presence.data, marks[None])
    return sums[:, 0] % 2**_MARK_BITS


def _ranks(values: Vector | Indices) -> Indices:
    return np.unique(values, return_inverse=True)[1]


class Copies(NamedTuple):
    firsts: Indices  # for each distinct text, the row that stands for it
    groups: Indices  # for each row, the number of its distinct text

    @classmethod
    def find(cls, hashes: Vector) -> "Copies":
        """Number the distinct texts in the order of their hashes, not of their rows."""
        groups = _ranks(hashes.real)
        if np.iscomplexobj(hashes):
            # Three sorts of plain numbers are quicker than one of complex numbers.
            groups = _ranks(groups * len(hashes) + _ranks(hashes.imag))
        firsts = np.full(groups.max(initial=-1) + 1, len(groups))
        np.minimum.at(firsts, groups, np.arange(len(groups)))
        return cls(firsts, groups)

    def repeated(self) -> Indices:
        """Return the rows that have a copy."""
        return np.flatnonzero(np.bincount(self.groups)[self.groups] > 1)

    def led_by_earliest(self, order: Indices) -> "Copies":
        """Return the same groups. Of the rows in ``order``, the first of each group leads it."""
        groups, places = np.unique(self.groups[order], return_index=True)
        firsts = self.firsts.copy()
        firsts[groups] = order[places]
        return Copies(firsts, self.groups)

    def sums(self, values: Vector) -> Vector:
        return np.asarray(np.bincount(self.groups, values), np.float64)

    def means(self, values: Vector, weights: Vector) -> Vector:
        return self.sums(weights * values) / self.sums(weights)


def dealing_order(hashes: Vector, strata: Vector) -> Indices:
    """Return each distinct text's place in the order in which texts are dealt into folds.

    That is by stratum, and then by the hash of the wording. Near copies have the same hash, and
    share a place, since one would give away the other.
    """
    families = Copies.find(hashes)
    sizes = np.bincount(families.groups)
    rows = np.arange(len(hashes))
    is_split = sizes[families.groups] > _MOST_NEAR_COPIES
    groups = Copies.find(np.where(is_split, rows, families.firsts[families.groups]))
    if len(groups.firsts) < _FEWEST_PLACES:
        groups = Copies(rows, rows)
    means = tied(groups.means(strata, np.ones(len(rows))))
    return np.argsort(np.lexsort((hashes[groups.firsts], means)))[groups.groups]


def typical_weight(weights: Vector) -> float:
    """Return the median weight, or more if over a fifth would then be past HEAVIEST."""
    place = len(weights) - math.isqrt(len(weights))
    capped = np.minimum(weights, np.partition(weights, place)[place])
    median, high = np.quantile(weights[weights > _SLIGHT * capped.mean()], [0.5, 0.8])
    return float(max(median, high / HEAVIEST))
