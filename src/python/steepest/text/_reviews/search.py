"""Chooses the review scorer's penalty on held-out texts."""

from typing import NamedTuple

import numpy as np

from steepest._backends import sparse as kernels
from steepest._backends.vectors import multiply
from steepest._base.monitor import Monitor
from steepest._base.parallel import map_blocks
from steepest._base.types import Block, Indices, Vector
from steepest._linalg.vectors import dot
from steepest.linear._solvers.squares.shifted import DualRidge, Kernel
from steepest.linear._solvers.squares.solvers import SMALL_SIDE
from steepest.text._reviews import ridge
from steepest.text._reviews.copies import HEAVIEST, Copies, dealing_order
from steepest.text._reviews.corpus import Corpus
from steepest.text._reviews.emphasis import inverse_lengths, squared_score_emphasis

N_FOLDS = 5
# Alphas are powers of sqrt(2). These are exponents: the first range, its growth, and its limits.
_FIRST, _GROWTH, _LOWEST, _HIGHEST = (-4, 6), 8, -20, 46
_LEAST_ALPHA_PER_TEXT = 2e-6
# Held-out errors settle long before the weights do.
_TOL, _MAX_ITER = 1e-2, 200
# The range stops growing when its last step gains less than this share of the scores' variance.
_NEGLIGIBLE = 1e-5
# Small alphas take many steps, so downwards it also stops at a gain below this share of the error.
_SLIGHT = 1e-3
# The best penalty is a ratio of noise to signal, which more texts hardly change.
MAX_TEXTS = 30_000
# Which texts set the intercept moves the error by about this many variances over their number.
_CHANCE = 2
# Useless terms seldom lower the error by this many variances over the number of texts.
_SIGNIFICANT = 8
# The share of their variance that held-out predictions explain, if the texts account for scores.
_EXPLAINED = 0.2
# A fit to so few entries is quick. It is made afresh, exactly as it would be for a given alpha.
_QUICK_ENTRIES = 1 << 19


class MeanScores(NamedTuple):
    """The scores, from 0 to 1, of each distinct text's copies."""

    means: Vector
    variances: Vector

    @classmethod
    def of_copies(cls, copies: Copies, scores: Vector, weights: Vector) -> "MeanScores":
        means = copies.means(scores, weights)
        return cls(means, copies.means((scores - means[copies.groups]) ** 2, weights))

    def take(self, rows: Indices) -> "MeanScores":
        return MeanScores(self.means[rows], self.variances[rows])


class Search(NamedTuple):
    alphas: Vector
    errors: Vector  # held-out mean squared errors
    alpha: float  # the chosen one
    rows: Indices  # the texts that took part
    predictions: Vector  # for those, held out, at the chosen alpha
    variance: float  # the error of predicting the mean
    whole: ridge.RidgeFit | None  # to all the texts at the chosen alpha, if the search reached it

    @property
    def beats_chance(self) -> bool:
        gain = self.variance - self.errors.min()
        return bool(gain > _SIGNIFICANT * self.variance / len(self.rows))


def assign_folds(corpus: Corpus, scores: Vector) -> Indices:
    """Deal the texts out in order of score, so that every fold sees the whole range.

    Past MAX_TEXTS, an even sample takes part, and the others get the fold -1.
    """
    n_texts = len(scores)
    if n_texts < 2:
        raise ValueError("texts all hold the same terms, so none can be held out. Set alpha.")
    places = dealing_order(corpus.hashes, scores)
    n_places = int(places.max()) + 1
    n_kept = n_places * min(n_texts, MAX_TEXTS) // n_texts
    folds = np.full(n_places, -1)
    folds[np.arange(n_kept) * n_places // n_kept] = np.arange(n_kept) % N_FOLDS
    return folds[places]


class _Features:
    """Each row of ``trains`` marks the texts from which one problem learns its features."""

    def __init__(self, corpus: Corpus, scores: Vector, trains: Block) -> None:
        self._by_term = by_term = kernels.pack(corpus.presence, transpose=True)
        evidence = np.ascontiguousarray((corpus.evidence * trains).T)
        counts = by_term.multiply(evidence)
        self._squares = squared_score_emphasis(corpus, scores, evidence, by_term.multiply, counts)
        self._last_shares = multiply(counts[:, -1], 1 / evidence[:, -1].sum())
        self._inverses = inverse_lengths(by_term.multiply_transposed(self._squares).T)

    def kernel(self, problems: slice) -> Kernel:
        squares, inverses = self._squares[:, problems], self._inverses[problems]
        squares = squares if squares.flags.c_contiguous else multiply(squares, 1.0)

        def product(vectors: Block) -> Block:
            block = multiply(vectors.T, inverses.T)
            products, _ = self._by_term.multiply_gram(block, squares, np.zeros(len(vectors)))
            return multiply(products.T, inverses)

        return product

    def last_fit(self, duals: Vector, scores: Vector, weights: Vector) -> ridge.RidgeFit:
        """Return the last problem's model, whose coefficients are the rows times ``duals``."""
        inverses = self._inverses[-1]
        sums = self._by_term.multiply(np.column_stack([duals * inverses, weights * inverses]))
        emphasis, coef = np.empty((2, len(sums)))

        def fill(terms: slice) -> float:
            emphasis[terms] = np.sqrt(self._squares[terms, -1])
            coef[terms] = emphasis[terms] * sums[terms, 0]
            return float(np.einsum("i,i,i", coef[terms], emphasis[terms], sums[terms, 1]))

        predicted = sum(map_blocks(fill, len(sums)))
        intercept = (dot(weights, scores) - predicted) / weights.sum()
        return ridge.RidgeFit(emphasis, self._last_shares, coef, float(intercept))


class Folds:
    """The texts that take part in a search, and a ridge regression without each fold of them.

    A product for five vectors serves a sixth for nothing. So if the texts are all of a large
    corpus, at their true weights, the fit to all of them steps beside the folds.
    """

    def __init__(self, corpus: Corpus, scores: MeanScores) -> None:
        folds = assign_folds(corpus, scores.means)
        self.rows = rows = np.flatnonzero(folds >= 0)
        is_whole = len(rows) == len(folds) and corpus.weights.max() <= HEAVIEST
        is_large = min(corpus.presence.shape) > SMALL_SIDE and corpus.presence.nnz > _QUICK_ENTRIES
        has_whole = is_whole and is_large
        if len(rows) < len(folds):
            folds, corpus, scores = folds[rows], corpus.sample(rows), scores.take(rows)
        self.scores, self.weights = scores, np.minimum(corpus.weights, HEAVIEST)
        self._held_out = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
        trains = folds != np.arange(len(self._held_out) + has_whole)[:, None]
        self._features = _Features(corpus, scores.means, trains)
        kernel = self._features.kernel(slice(None))
        self._ridge = DualRidge(kernel, scores.means, self.weights * trains, fit_intercept=True)
        self._whole_duals: dict[float, Vector] = {}  # at each alpha

    def predict(self, alphas: Vector, monitor: Monitor) -> tuple[Block, bool]:
        """Return a row of held-out predictions for each alpha, and whether they settled."""
        path = self._ridge.predict(self._held_out, alphas, _TOL, _MAX_ITER, monitor)
        if path.whole_duals is not None:
            self._whole_duals.update(zip(alphas, path.whole_duals, strict=True))
        found = np.empty((len(alphas), len(self.rows)))
        for own, predictions in zip(self._held_out, path.predictions, strict=True):
            found[:, own] = predictions
        return found.clip(0, 1, out=found), path.n_iter < _MAX_ITER

    def whole_fit(self, alpha: float) -> ridge.RidgeFit | None:
        """Finish the fit to all the texts at one of the alphas tried, if it has been begun."""
        if alpha not in self._whole_duals:
            return None
        kernel, scores = self._features.kernel(slice(-1, None)), self.scores.means
        whole = DualRidge(kernel, scores, self.weights[None], fit_intercept=True)
        duals = whole.finish(self._whole_duals[alpha][None], alpha, ridge.TOL, _MAX_ITER)
        return None if duals is None else self._features.last_fit(duals[0], scores, self.weights)


def _alphas(exponents: list[int]) -> Vector:
    return np.array([2 ** (exponent / 2) for exponent in exponents])


def search_alpha(corpus: Corpus, scores: MeanScores, monitor: Monitor) -> Search:
    n_texts, folds = len(scores.means), Folds(corpus, scores)
    rows, scores, weights = folds.rows, folds.scores, folds.weights
    shares = weights / weights.sum()
    variance = dot(shares, (scores.means - dot(shares, scores.means)) ** 2)
    negligible, chance = _NEGLIGIBLE * variance, _CHANCE * variance / len(rows)
    errors: dict[int, float] = {}
    predictions: dict[int, Vector] = {}
    low, high = _FIRST
    # The last fit takes epochs in proportion to 1 / alpha, which a large corpus cannot afford.
    lowest = int(np.clip(2 * np.log2(_LEAST_ALPHA_PER_TEXT * n_texts), _LOWEST, low))
    while untried := [exponent for exponent in range(low, high + 1) if exponent not in errors]:
        found, settled = folds.predict(_alphas(untried), monitor)
        squares = np.einsum("ij,j->i", (found - scores.means) ** 2, shares)
        errors.update(zip(untried, squares, strict=True))
        predictions.update(zip(untried, found, strict=True))
        # Texts that share no terms say nothing of each other, but each still tells its own score.
        is_flat = max(errors.values()) - min(errors.values()) <= chance
        best = low if is_flat else min(errors, key=lambda exponent: (errors[exponent], exponent))
        falls = is_flat or errors[low + 1] - errors[low] > max(negligible, _SLIGHT * errors[low])
        if best == low and falls and settled:
            growth = _GROWTH // 2 if low == _FIRST[0] else _GROWTH
            low = max(low - growth, lowest)
        if is_flat or (best == high and errors[high - 1] - errors[high] > negligible):
            high = min(high + _GROWTH, _HIGHEST)
    tried, alpha = sorted(errors), 2 ** (best / 2)
    among_copies = dot(shares, scores.variances)
    return Search(
        alphas=_alphas(tried),
        errors=np.array([errors[exponent] for exponent in tried]) + among_copies,
        alpha=alpha,
        rows=rows,
        predictions=predictions[best],
        variance=variance + among_copies,
        whole=folds.whole_fit(alpha),
    )


def texts_explain(corpus: Corpus, scores: MeanScores) -> bool:
    """Whether the scores of held-out texts can be predicted."""
    if np.count_nonzero(scores.means) < 2:
        return False
    with Monitor() as monitor:
        search = search_alpha(corpus, scores, monitor)
    return bool(search.errors.min() < (1 - _EXPLAINED) * search.variance)
