"""Least squares, with and without a penalty."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from steepest._base.draws import random_key
from steepest._base.estimator import atomic, forget_fit, store_parameters, thread_limit
from steepest._base.fields import Fields, optional
from steepest._base.kinds import COUNT, TEXT, Integers, Numbers
from steepest._base.monitor import check_verbose
from steepest._base.parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_numbers,
)
from steepest._base.types import Floats, Matrix, MatrixLike, Seed, Vector
from steepest._linalg.lapack import interruptible
from steepest._validation.data import check_features, check_sample_weight, check_targets
from steepest.linear._base import LinearPredictor
from steepest.linear._problem import Solution
from steepest.linear._ridge_fit import DEFAULTS, fit_ridge
from steepest.linear._solvers.base import Settings

SOLVERS = ("auto", "cholesky", "svd", "sparse_cg")
# scikit-learn's other algorithms for the same objective. Each stands for "auto".
_PEER_SOLVERS = ("lsqr", "sag", "saga", "lbfgs")


def _ridge_gaps(found: Solution) -> Vector:
    """The engine's objective is half of ridge's."""
    return 2 * found.score_gaps


class SquaredLossModel(LinearPredictor):
    def _begin_fit(self, X: MatrixLike) -> Matrix:
        """Return X as floats. The solve, which reads them anyway, checks that they are finite."""
        check_flag("fit_intercept", self.fit_intercept)
        forget_fit(self)
        return check_features(self, X, reset=True, finite=False)

    def _check_data(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Matrix, Floats, Vector]:
        X = self._begin_fit(X)
        y = check_targets(y, X.shape[0], several=True)
        return X, y, check_sample_weight(sample_weight, X.shape[0])

    def _keep(self, found: Solution, dtype: DTypeLike, y_ndim: int) -> None:
        with np.errstate(over="ignore"):
            coef = np.ascontiguousarray(found.coef, dtype)
            intercept = found.intercept.astype(dtype)
        if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
            raise ValueError(f"The coefficients overflow {np.dtype(dtype)}. Rescale X or y.")
        self.coef_ = coef[0] if len(coef) == 1 else coef
        if not self.fit_intercept:
            self.intercept_ = 0.0
        elif y_ndim == 1:
            self.intercept_ = intercept[0]
        else:
            self.intercept_ = intercept


class LeastSquaresRegressor(MultiOutputMixin, RegressorMixin, SquaredLossModel):
    def predict(self, X: MatrixLike) -> Floats:
        """Return a prediction for each row, with a column for each target if there are several.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to make predictions for, with the columns of the fit.
        """
        return self._scores(X)


class LinearRegression(LeastSquaresRegressor):
    """Ordinary least squares. Where many solutions fit equally, it gives the one of least norm.

    Parameters
    ----------
    fit_intercept : bool
        Whether to learn a constant term.
    copy_X : bool
        X is never changed, whatever the value.
    tol : float
        For large sparse X, the norm of the cosines between the residual and the columns at which
        conjugate gradients stop. Other problems are solved exactly.
    n_jobs : int or None
        A limit on the threads of the sparse kernels.
    positive : bool
        Allow no negative coefficient. The intercept stays free.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The weight of each column, and the constant term. Each of several targets has a row.
    rank_, singular_ : int, ndarray
        The rank and singular values of the centred X, if it is dense and ``positive`` is False.
    dual_gap_ : ndarray
        If ``positive``: for each target, an estimate of how far the objective is above its
        minimum, from the slopes that the bounds do not resist.

    Examples
    --------
    >>> model = LinearRegression().fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[10]]).round(6)
    array([21.])
    """

    _saved_fields: ClassVar[Fields] = {
        "rank_": optional(COUNT),
        "singular_": optional(Numbers(None)),
        "dual_gap_": optional(Numbers(None)),
    }

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    @atomic
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Minimise the weighted sum of squared errors. ``y`` may have several columns.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to learn from.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The numbers to predict.
        sample_weight : array-like of shape (n_rows,), optional
            How many copies of each row to count.
        """
        check_flag("copy_X", self.copy_X)
        positive = check_flag("positive", self.positive)
        settings = DEFAULTS._replace(tol=check_number("tol", self.tol))
        with thread_limit(self.n_jobs):
            X, y, weights = self._check_data(X, y, sample_weight)
            targets = y.reshape(len(y), -1)
            found = fit_ridge(
                X,
                targets,
                weights,
                np.zeros(1),
                settings,
                centre=self.fit_intercept,
                positive=positive,
            )
        self._keep(found, X.dtype, y.ndim)
        if y.ndim == 2:
            self.coef_ = np.atleast_2d(self.coef_)
        if positive:
            self.dual_gap_ = _ridge_gaps(found)
        elif found.root is not None and isinstance(X, np.ndarray):
            values = interruptible(np.linalg.svd, found.root, compute_uv=False)
            self.rank_ = found.rank
            self.singular_ = np.concatenate([values, np.zeros(min(X.shape) - len(values))])
        return self


class RidgeModel(SquaredLossModel):
    """The parameters and the fit that ridge regression and ridge classification share."""

    alpha: ArrayLike
    copy_X: bool
    max_iter: int | None
    tol: float
    solver: str
    positive: bool
    random_state: Seed
    verbose: bool

    _saved_fields: ClassVar[Fields] = {
        "solver_": optional(TEXT),
        "n_iter_": optional(Integers(None)),
        "dual_gap_": optional(Numbers(None)),
    }

    def _settings(self) -> Settings:
        check_flag("copy_X", self.copy_X)
        check_verbose(self.verbose)
        solver = check_choice("solver", self.solver, SOLVERS + _PEER_SOLVERS)
        if check_flag("positive", self.positive) or solver in _PEER_SOLVERS:
            solver = "auto"
        max_iter = DEFAULTS.max_iter if self.max_iter is None else self.max_iter
        return Settings(
            solver=solver,
            tol=check_number("tol", self.tol),
            max_iter=check_integer("max_iter", max_iter),
            key=0 if self.random_state is None else random_key(self.random_state),
        )

    def _alphas(self, n_targets: int) -> Vector:
        alphas = check_numbers("alpha", self.alpha)
        if len(alphas) not in (1, n_targets):
            raise ValueError(f"alpha has {len(alphas)} values, but y has {n_targets} targets.")
        return alphas

    def _fit_ridge(self, X: Matrix, y: Floats, weights: Vector) -> Self:
        targets = y.reshape(len(y), -1)
        found = fit_ridge(
            X,
            targets,
            weights,
            self._alphas(targets.shape[1]),
            self._settings(),
            centre=self.fit_intercept,
            positive=self.positive,
            verbose=self.verbose,
        )
        self._keep(found, X.dtype, y.ndim)
        return self

    def _keep(self, found: Solution, dtype: DTypeLike, y_ndim: int) -> None:
        super()._keep(found, dtype, y_ndim)
        self.solver_ = found.solver
        self.n_iter_ = found.score_steps
        self.dual_gap_ = _ridge_gaps(found)


class Ridge(LeastSquaresRegressor, RidgeModel):
    """Least squares with the penalty ``alpha * |coef|^2``.

    Parameters
    ----------
    alpha : float or array of float
        One penalty, or one for each target.
    fit_intercept : bool
        Whether to learn a constant term.
    copy_X : bool
        X is never changed, whatever the value.
    max_iter : int or None
        The most steps of an iterative method.
    tol : float
        An iterative method stops when the objective is provably within ``tol**2`` of its
        minimum, relatively.
    solver : {"auto", "cholesky", "svd", "sparse_cg"}
        For large sparse X, "auto" is dual coordinate descent ("dual_cd" in ``solver_``) or
        "sparse_cg". Otherwise it is "cholesky", which turns to "svd" where it would lose accuracy.
        scikit-learn's other names stand for "auto", as does every name if ``positive``.
    positive : bool
        Allow no negative coefficient. The intercept stays free.
    random_state : int, RandomState or None
        The order of the rows in coordinate descent. With None it is the same in every fit.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The weight of each column, and the constant term. Each of several targets has a row.
    solver_ : str
        The solver that ran.
    n_iter_, dual_gap_ : ndarray
        For each target, the steps taken, and a bound on how far the objective is above its
        minimum. A factorisation reports 1 and 0.

    Examples
    --------
    >>> Ridge(alpha=2.0).fit([[0], [1], [2]], [1, 3, 5]).coef_.round(6)
    array([1.])
    """

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Minimise the weighted sum of squared errors plus the penalty.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to learn from.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The numbers to predict.
        sample_weight : array-like of shape (n_rows,), optional
            How many copies of each row to count.
        """
        return self._fit_ridge(*self._check_data(X, y, sample_weight))
