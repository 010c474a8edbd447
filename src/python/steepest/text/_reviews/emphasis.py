"""How much each term counts in the features of a review model.

A text is the set of its terms. Each term is scaled by its emphasis, and the text to unit length.
Emphasis is ``factor * sqrt(idf) * (_NEUTRAL + lean)``, where the lean says how far a term's texts
differ from all texts in their targets. So each fold of a search learns its own.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from steepest._backends.labels import label_gains
from steepest._backends.sparse import Packed
from steepest._backends.text.review_terms import CHARACTERS, PHRASE, STEM, WORD
from steepest._base.parallel import map_blocks
from steepest._base.types import Block, Csr, Floats, Vector
from steepest.text._reviews.corpus import WIDE_CHARACTERS, Corpus

# For each kind of term: its factor in a model of scores, and in one of labels.
_FACTORS_OF_KIND = {
    WORD: (1.0, 1.0),
    PHRASE: (0.65, 0.65),
    STEM: (0.65, 0.65),
    CHARACTERS: (0.35, 0.5),
    WIDE_CHARACTERS: (0.7, 0.5),
}
_SCORE_FACTORS, FACTORS = np.array([pair for _, pair in sorted(_FACTORS_OF_KIND.items())]).T
_NEUTRAL = 0.4  # the emphasis of a term that leans nowhere, beside its lean
# A term's shares of the classes are smoothed as if it were also in some average texts: the root
# of the number of classes, and at least this many.
_LEAST_PRIOR_TEXTS = 2
# For two even classes and a slight lean, this many divergences are the squared log ratio.
_DIVERGENCES = 8


def tied(scores: Vector) -> Vector:
    """Round scores, so that means which differ only by the order of a sum are equal."""
    return scores.astype(np.float32)


def rank_shares(scores: Vector, weights: Vector) -> Vector:
    """Place each score from 0 to 1 by its rank, so that an outlier does not squeeze the rest."""
    _, places = np.unique(tied(scores), return_inverse=True)
    shares = np.bincount(places, weights)
    ranks = np.cumsum(shares) - shares / 2
    return ((ranks - ranks[0]) / ((ranks[-1] - ranks[0]) or 1))[places]


def _squares(factors: Floats, leans: Floats, counts: Floats, n_texts: Floats) -> Floats:
    """Overwrite the leans. A temporary stays in the heap of every thread that makes one."""
    leans += _NEUTRAL
    leans *= factors
    leans *= leans
    logs = counts + 1
    np.log(logs, out=logs)
    leans *= np.subtract(1 + np.log1p(n_texts), logs, out=logs)
    return leans


def squared_score_emphasis(
    corpus: Corpus,
    scores: Vector,
    evidence: Block,
    term_sums: Callable[[Block], Block],
    counts: Block | None = None,
) -> Block:
    """Return a column for each column of ``evidence``. ``term_sums`` multiplies by presence'.

    The lean is the size of naive Bayes's log ratio of the term's rates among high and low scores.
    A term that does not pass its threshold gets zero. ``counts`` is ``term_sums(evidence)``.
    """
    counts = term_sums(evidence) if counts is None else counts
    high = term_sums(evidence * rank_shares(scores, corpus.evidence)[:, None])
    thresholds, n_texts = corpus.thresholds, np.einsum("ij->j", evidence)[:, None]

    def totals(terms: slice) -> list[Vector]:
        # NumPy's loops are quick only along a long last axis.
        known = np.greater(counts[terms].T, thresholds[terms], order="C")
        sums = [np.einsum("ji,ij->i", values[terms], known) for values in (counts, high)]
        return [*sums, known.sum(axis=1)]

    total, high_total, n_known = np.sum(map_blocks(totals, *counts.shape), axis=0)[..., None]
    low_total = total - high_total + n_known
    ratio = np.where(n_known > 0, low_total, 1) / np.maximum(high_total + n_known, 1)
    squares = high  # each block is overwritten once it has been read

    def fill(terms: slice) -> None:
        count, odds = counts[terms].T.copy(), high[terms].T.copy()
        odds += 1
        odds /= count + 2 - odds
        odds *= ratio
        leans = np.abs(np.log(odds, out=odds), out=odds)
        own = _squares(_SCORE_FACTORS[corpus.kinds[terms]], leans, count, n_texts)
        np.multiply(own, count > thresholds[terms], out=squares[terms].T)

    map_blocks(fill, *counts.shape)
    return squares


def squared_label_emphasis(
    corpus: Corpus, labels: Csr, evidence: Vector, term_sums: Callable[[Block], Block]
) -> Vector:
    """Return one emphasis for all classes or labels. ``term_sums`` multiplies by presence'.

    ``labels`` has each text's share of each. ``evidence`` is the corpus's, or zero for a text that
    is held out. The lean grows as the root of the divergence of the labels of a term's texts from
    those of all terms. A term that does not pass its threshold gets zero.
    """
    by_label = sp.csr_array(labels.T @ sp.diags_array(evidence))
    by_label.eliminate_zeros()
    counts, label_counts = term_sums(np.column_stack([evidence, by_label.sum(axis=0)])).T
    sizes = by_label @ np.diff(corpus.presence.indptr)
    n_prior = max(len(sizes) ** 0.5, _LEAST_PRIOR_TEXTS)
    gains = label_gains(corpus.presence, by_label, n_prior * sizes / (sizes.sum() or 1))
    thresholds, n_texts = corpus.thresholds, evidence.sum()

    def squares(terms: slice) -> Vector:
        # This is KL(a term's smoothed shares of the labels || all terms' shares). Only the labels
        # that occur with a term add to its gain, so no array has an entry for each term and label.
        totals = label_counts[terms] + n_prior
        divergences = np.maximum(gains[terms] / totals - np.log(totals / n_prior), 0)
        factors = FACTORS[corpus.kinds[terms]] * (counts[terms] > thresholds[terms])
        return _squares(factors, np.sqrt(_DIVERGENCES * divergences), counts[terms], n_texts)

    return np.concatenate(map_blocks(squares, len(counts)))


def inverse_lengths(squared_lengths: Floats) -> Floats:
    """Return the factor that scales each text to unit length, or zero for one with no term."""
    lengths = np.sqrt(squared_lengths, order="C")
    return np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)


def scale_to_features(packed: Packed, emphasis: Vector) -> Vector:
    """Turn the packed presence into the features, in place. Return each row's factor."""
    inverses = inverse_lengths(packed.multiply(emphasis[:, None] ** 2)[:, 0])
    packed.scale(inverses, emphasis)
    return inverses
