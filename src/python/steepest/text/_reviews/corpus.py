"""The distinct texts that a model trains on, and which of their terms are worth keeping."""

from typing import NamedTuple

import numpy as np

from steepest._backends.text.review_terms import CHARACTERS, WORD
from steepest._base.types import Csr, Indices, Mask, Vector

# Beside the scanner's kinds of term: an n-gram with a character of three bytes or more in UTF-8.
# Those are the scripts of South and East Asia, whose words are long, rare or unmarked.
WIDE_CHARACTERS = CHARACTERS + 1
# Texts that hold so few terms in all, such as "good" and "not good", have no phrase to spare.
FEW_ENTRIES = 2000
# A word brings up to about this many n-grams of characters, which do not make the texts any more.
_NGRAMS_PER_WORD = 20
_FULL_EVIDENCE = 0.25  # the weight from which a text counts as a whole one


class Corpus(NamedTuple):
    """Distinct texts, each standing for all its copies."""

    presence: Csr  # boolean: which texts hold which terms
    kinds: Indices  # of each term: WORD, PHRASE, STEM, CHARACTERS or WIDE_CHARACTERS
    hashes: (
        Vector  # of each text's wording: a random order, which that of the input does not affect
    )
    weights: Vector  # 1 for a typical text

    @property
    def evidence(self) -> Vector:
        """How much each text counts when terms are counted: at most once, however heavy."""
        return np.minimum(self.weights / _FULL_EVIDENCE, 1)

    @property
    def thresholds(self) -> Mask:
        """The evidence that each term must exceed to be kept: one text, unless it is a word."""
        return (self.kinds != WORD) & (not self._is_tiny())

    def _is_tiny(self) -> bool:
        if self.presence.nnz > FEW_ENTRIES * _NGRAMS_PER_WORD:
            return False
        text_counts = np.bincount(self.presence.indices, minlength=len(self.kinds))
        return are_few_entries(text_counts, self.kinds)

    def without(self, kind: int) -> "Corpus":
        """Return this corpus with empty columns for one kind of term."""
        presence = self.presence.copy()
        presence.data = self.kinds[presence.indices] != kind
        presence.eliminate_zeros()
        return self._replace(presence=presence)

    def sample(self, rows: Indices) -> "Corpus":
        """Return the corpus of some rows, without the terms that they cannot teach."""
        presence = self.presence[rows]
        useful = np.flatnonzero(self.evidence[rows] @ presence > self.thresholds)
        return Corpus(
            presence[:, useful], self.kinds[useful], self.hashes[rows], self.weights[rows]
        )


def are_few_entries(text_counts: Indices, kinds: Indices) -> bool:
    """An n-gram of characters counts as a part of an entry."""
    most = FEW_ENTRIES * _NGRAMS_PER_WORD
    if text_counts[: most + 1].sum() > most:
        return False
    n_ngrams = text_counts.sum(where=kinds >= CHARACTERS)
    return bool(text_counts.sum() - n_ngrams + n_ngrams / _NGRAMS_PER_WORD <= FEW_ENTRIES)
