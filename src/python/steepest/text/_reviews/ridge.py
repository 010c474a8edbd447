"""The review scorer's last fit: ridge regression on all its texts."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from steepest._backends.sparse import Packed, pack
from steepest._base.monitor import Monitor
from steepest._base.types import Csr, Vector
from steepest._linalg.centred import SparseCentred
from steepest.linear._losses.regression import Squared
from steepest.linear._ridge_fit import DEFAULTS, solve_ridge
from steepest.linear._solvers.dual.descent import DualDescent
from steepest.linear._solvers.dual.targets import one_score
from steepest.linear._solvers.squares.solvers import SMALL_SIDE
from steepest.text._reviews.contract import Settings
from steepest.text._reviews.corpus import Corpus
from steepest.text._reviews.emphasis import scale_to_features, squared_score_emphasis

TOL = 1e-3
# Weights are uneven if the root of their mean square is more than this many typical ones.
_UNEVEN = 2
_MAX_EPOCHS = 100


class RidgeFit(NamedTuple):
    emphasis: Vector
    term_shares: Vector  # of the texts, that hold each term
    coef: Vector
    intercept: float


class _ScaledPattern(SparseCentred):
    """X has ``rows[i] * columns[j]`` wherever the pattern has a one.

    The packed pattern is scaled in place, and X itself is built only for a solver that reads it.
    """

    def __init__(self, pattern: Csr, packed: Packed, columns: Vector, weights: Vector) -> None:
        super().__init__(pattern, weights, centre=True, means=None)
        self._rows = scale_to_features(packed, columns)
        self.packed = packed
        self.origin = np.zeros(self.n_columns)
        self.dtype = np.dtype(np.float64)
        self._columns = columns

    @cached_property
    def X(self) -> Csr:
        return sp.csr_array(sp.diags_array(self._rows) @ self._X @ sp.diags_array(self._columns))


def fit_ridge(corpus: Corpus, scores: Vector, alpha: float, settings: Settings) -> RidgeFit:
    packed, evidence = pack(corpus.presence), corpus.evidence[:, None]
    counts = packed.multiply_transposed(evidence)
    squares = squared_score_emphasis(corpus, scores, evidence, packed.multiply_transposed, counts)
    emphasis = np.sqrt(squares[:, 0])
    coef, intercept = _solve(corpus, scores, packed, emphasis, alpha, settings)
    return RidgeFit(emphasis, counts[:, 0] / evidence.sum(), coef, intercept)


def _solve(
    corpus: Corpus,
    scores: Vector,
    packed: Packed,
    emphasis: Vector,
    alpha: float,
    settings: Settings,
) -> tuple[Vector, float]:
    """Return the coefficients and the intercept. ``packed`` is the presence, and gets scaled."""
    X, weights = corpus.presence, corpus.weights
    key, verbose = settings.key, settings.verbose
    matrix = _ScaledPattern(X, packed, emphasis, weights)
    if min(X.shape) > SMALL_SIDE and np.mean(weights**2) > _UNEVEN**2:
        # Conjugate gradients take more steps for each heavy row. A coordinate step fits a row
        # exactly whatever its weight, and is slow only if many heavy texts contradict each other.
        mean = float(np.average(scores, weights=weights))
        targets = one_score(scores - mean)
        descent = DualDescent(packed, (*X.shape, X.nnz), targets, weights / alpha, Squared())
        with Monitor(verbose, "solving", "epochs") as monitor:
            descended = descent.run(TOL**2, _MAX_EPOCHS, key)
            monitor.advance(descended.n_iter)
        if descended.converged:
            return descended.coef[0], mean + float(descended.intercept[0])
    limits = DEFAULTS._replace(tol=TOL, key=key)
    found = solve_ridge(
        matrix, scores[:, None], weights, np.array([alpha]), limits, verbose=verbose
    )
    return found.coef[0], float(found.intercept[0])
