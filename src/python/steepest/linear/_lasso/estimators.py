"""Least squares with a given L1 or elastic-net penalty."""

from typing import ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from steepest._base.estimator import atomic, forget_fit, require_fit, store_parameters
from steepest._base.fields import Fields, optional
from steepest._base.kinds import COUNT, NUMBER, TEXT, Either, Items, Numbers
from steepest._base.monitor import Monitor
from steepest._base.parameters import check_flag, check_number
from steepest._base.types import Block, Floats, MatrixLike, Seed, Vector
from steepest._linalg.centred import CentredMatrix, centred
from steepest._validation.data import check_features, check_sample_weight, check_targets
from steepest.linear._base import LinearPredictor
from steepest.linear._lasso.paths import (
    Precompute,
    check_settings,
    enet_path,
    shares_of,
    warn_unless_converged,
)
from steepest.linear._lasso.tall import reduced
from steepest.linear._losses.regression import Squared
from steepest.linear._penalties.elastic import Elastic
from steepest.linear._problem import Problem, Solution
from steepest.linear._solvers.base import Settings
from steepest.linear._solvers.registry import solve


class ElasticModel(RegressorMixin, LinearPredictor):
    """What the models with a given alpha share with those that choose it."""

    precompute: Precompute
    copy_X: bool
    max_iter: int
    tol: float
    positive: bool
    random_state: Seed
    selection: str
    n_iter_: int | list[int]
    dual_gap_: float | Vector

    _saved_fields: ClassVar[Fields] = {
        "solver_": optional(TEXT),
        "n_iter_": optional(Either(COUNT, Items(COUNT))),
        "dual_gap_": optional(Either(NUMBER, Numbers("scores"))),
    }

    def predict(self, X: MatrixLike) -> Floats:
        """Return a prediction for each row, with a column for each target if there are several.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to make predictions for, with the columns of the fit.
        """
        return self._scores(X)

    def _settings(self) -> Settings:
        for name in ("fit_intercept", "copy_X", "positive"):
            check_flag(name, getattr(self, name))
        return check_settings(
            self.tol, self.max_iter, self.selection, self.random_state, self.precompute
        )

    def _penalty(self, alpha: float, l1_ratio: float) -> Elastic:
        return Elastic(alpha * l1_ratio, alpha * (1 - l1_ratio), bool(self.positive))

    def _solve(
        self,
        matrix: CentredMatrix,
        y: Floats,
        shares: Vector,
        penalty: Elastic,
        settings: Settings,
        starts: Block | None = None,
    ) -> None:
        """Fit each target, and keep the results in scikit-learn's shapes."""
        found = []
        targets = y.reshape(len(y), -1)
        # With no penalty there is no gap, which would vouch for a fit to the Gram matrix.
        few_rows = reduced(matrix, targets, shares) if penalty.l1 or penalty.l2 else None
        for k, target in enumerate(targets.T):
            problem = Problem(matrix, target[:, None], shares, Squared(), penalty)
            start = None if starts is None else Solution(starts[k, None], np.zeros(1))
            if few_rows is None:
                found.append(solve(problem, settings, start, Monitor()))
            else:
                found.append(few_rows.solve(problem, k, settings, start))
        with np.errstate(over="ignore"):
            coef = np.concatenate([own.coef for own in found]).astype(matrix.X.dtype)
            intercept = np.concatenate([own.intercept for own in found]).astype(coef.dtype)
        if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
            raise ValueError(f"The coefficients overflow {coef.dtype}. Rescale X or y.")
        is_single = len(found) == 1
        self.coef_ = coef[0] if is_single else coef
        self.intercept_ = intercept[0] if y.ndim == 1 else intercept
        if not self.fit_intercept:
            self.intercept_ = 0.0
        self.solver_ = found[0].solver
        # Finding that zero is good enough counts as an iteration. Checking a warm start does not.
        n_iter = [max(own.n_iter, int(starts is None)) for own in found]
        self.n_iter_ = n_iter[0] if is_single else n_iter
        self.dual_gap_ = found[0].gap if is_single else np.array([own.gap for own in found])
        warn_unless_converged(np.array([own.converged for own in found]))


class ElasticNet(MultiOutputMixin, ElasticModel):
    """Least squares with an L1 and a squared penalty.

    It minimises half the mean squared error plus
    ``alpha * (l1_ratio * |coef|_1 + (1 - l1_ratio) * |coef|^2 / 2)``.

    Parameters
    ----------
    alpha : float
        The strength of the whole penalty.
    l1_ratio : float
        From 0 to 1.
    fit_intercept : bool
        Whether to learn a constant term.
    precompute : bool or array-like
        It changes nothing: the solver forms the Gram matrix of its columns where that pays.
    max_iter : int
        The most iterations. Each is up to ten sweeps over the columns that matter.
    copy_X : bool
        X is never changed, whatever the value.
    tol : float
        The fit stops when the objective is provably within ``tol**2`` of its minimum, relatively,
        or within ``tol / 100`` if ``l1_ratio`` is 1.
    warm_start : bool
        Start from the coefficients of the last fit.
    positive : bool
        Allow no negative coefficient.
    random_state : int, RandomState or None
        The order of the columns if ``selection="random"``. With None it is the same in every fit.
    selection : {"cyclic", "random"}
        Whether sweeps take the columns in their own order, or in a shuffled one.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The weight of each column, and the constant term. Each of several targets has a row.
    solver_ : str
        The solver that ran.
    n_iter_ : int or list of int
        The iterations taken, for each target if there are several.
    dual_gap_ : float or ndarray
        For each target, a bound on how far the objective is above its minimum.

    Examples
    --------
    >>> ElasticNet(alpha=2.0).fit([[-1], [1]], [-5, 5]).coef_.round(6)
    array([2.])
    """

    alpha: float
    l1_ratio: float
    warm_start: bool

    path = staticmethod(enet_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Precompute = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Seed = None,
        selection: str = "cyclic",
    ) -> None:
        store_parameters(self, locals())

    @property
    def sparse_coef_(self) -> sp.csr_matrix:
        """The coefficients as a sparse matrix, with a row for each target."""
        require_fit(self, "coef_")
        return sp.csr_matrix(np.atleast_2d(self.coef_))

    @atomic
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """Minimise the objective for each target.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to learn from.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The numbers to predict.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight in the mean.
        check_input : bool
            Input is checked, whatever the value.
        """
        settings = self._settings()
        alpha = check_number("alpha", self.alpha)
        penalty = self._penalty(alpha, check_number("l1_ratio", self.l1_ratio, 0, 1, "[]"))
        starts = None
        if check_flag("warm_start", self.warm_start) and hasattr(self, "coef_"):
            starts = np.array(self.coef_, np.float64, ndmin=2)
        forget_fit(self)
        X = check_features(self, X, reset=True)
        y = check_targets(y, X.shape[0], several=True)
        shares = shares_of(check_sample_weight(sample_weight, len(y)))
        if starts is not None and starts.shape != (y.size // len(y), X.shape[1]):
            raise ValueError("warm_start needs as many columns and targets as the last fit had.")
        matrix = centred(X, shares, centre=bool(self.fit_intercept))
        self._solve(matrix, y, shares, penalty, settings, starts)
        return self


class Lasso(ElasticNet):
    """Least squares with an L1 penalty, which sets some coefficients to zero.

    It minimises half the mean squared error plus ``alpha * |coef|_1``.

    Parameters
    ----------
    alpha : float
        The strength of the penalty. A larger one tends to make more coefficients zero.
    fit_intercept, precompute, copy_X, max_iter : object
        As in `ElasticNet`.
    tol : float
        The fit stops when the objective is provably within ``tol / 100`` of its minimum,
        relatively.
    warm_start, positive, random_state, selection : object
        As in `ElasticNet`.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The weight of each column, and the constant term. Each of several targets has a row.
    solver_ : str
        The solver that ran.
    n_iter_ : int or list of int
        The iterations taken, for each target if there are several.
    dual_gap_ : float or ndarray
        For each target, a bound on how far the objective is above its minimum.

    Examples
    --------
    >>> Lasso(alpha=1.0).fit([[-1, 0.1], [1, -0.1]], [-5, 5]).coef_.round(6)
    array([4., 0.])
    """

    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Precompute = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Seed = None,
        selection: str = "cyclic",
    ) -> None:
        store_parameters(self, locals())
