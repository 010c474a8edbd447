"""The lasso and the elastic net, with their penalties chosen on held-out rows."""

from collections.abc import Iterable
from numbers import Integral
from typing import ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from steepest._backends.coordinate import PathOptions
from steepest._base.estimator import atomic, forget_fit, store_parameters, thread_limit
from steepest._base.fields import Fields, optional, require
from steepest._base.kinds import NUMBER, AnyShape
from steepest._base.monitor import Monitor
from steepest._base.parameters import check_numbers, refusal
from steepest._base.types import MatrixLike, Seed, Vector
from steepest._linalg.centred import centred
from steepest._validation.data import check_features, check_sample_weight, check_targets
from steepest.linear._base import Splitter
from steepest.linear._lasso.estimators import ElasticModel
from steepest.linear._lasso.folds import held_out_errors, splits_of
from steepest.linear._lasso.paths import Data, Precompute, enet_path, lasso_path, shares_of
from steepest.linear._routing import RoutesMetadata
from steepest.linear._solvers.coordinate.columns import ByColumns

Folds: TypeAlias = int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]] | None


class ElasticSearch(RoutesMetadata, ElasticModel):
    eps: float
    alphas: int | ArrayLike
    cv: Folds
    verbose: bool | int
    n_jobs: int | None

    _saved_fields: ClassVar[Fields] = {
        "alpha_": optional(NUMBER),
        "alphas_": optional(AnyShape()),
        "mse_path_": optional(AnyShape()),
    }

    def _check_fields(self) -> None:
        super()._check_fields()
        if hasattr(self, "alphas_") and hasattr(self, "mse_path_"):
            # The errors are squeezed, so a single alpha has no side there.
            n_alphas = np.atleast_1d(self.alphas_).shape[-1]
            require(n_alphas in (1, *self.mse_path_.shape), "alphas_ and mse_path_")

    def _l1_ratios(self) -> Vector:
        return np.ones(1)

    def _keep_l1_ratio(self, l1_ratio: float) -> None:
        """The lasso has none to keep."""

    @atomic
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: object,
    ) -> Self:
        """Choose the penalty of least held-out squared error, then fit all the rows with it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to learn from.
        y : array-like of shape (n_rows,)
            The numbers to predict.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight, in the fits and in the held-out errors.
        groups : array-like of shape (n_rows,), optional
            The group of each row, for the splitter.
        **params : dict
            What the splitter requests, if scikit-learn's metadata routing is on.
        """
        settings = self._settings()
        ratios = self._l1_ratios()
        metadata = self._route("fit", sample_weight=sample_weight, groups=groups, **params)
        forget_fit(self)
        X = check_features(self, X, reset=True)
        y = check_targets(y, X.shape[0], several=False)
        shares = shares_of(check_sample_weight(sample_weight, len(y)))
        # A fold's fit is only scored, so `tol` itself is the share of its objective.
        options = PathOptions(
            bool(self.fit_intercept),
            bool(self.positive),
            settings.tol,
            settings.max_iter,
            settings.key,
        )
        with thread_limit(self.n_jobs), Monitor(self.verbose, "choosing alpha") as monitor:
            matrix = centred(X, shares, centre=options.fit_intercept)
            data = Data(ByColumns(matrix), y, shares)
            grids = data.alpha_grids(self.alphas, ratios, self.eps, options.positive)
            penalties = grids * ratios[:, None], grids * (1 - ratios[:, None])
            splits = splits_of(self.cv, X, y, metadata.splitter)
            errors = held_out_errors(data, splits, penalties, options, monitor)
            if not np.isfinite(errors).any():
                raise ValueError("The held-out squared errors overflow. Rescale y.")
            best = np.unravel_index(np.nanargmin(errors.mean(axis=2)), grids.shape)
            self.alpha_ = float(grids[best])
            l1_ratio = float(ratios[best[0]])
            self._solve(matrix, y, shares, self._penalty(self.alpha_, l1_ratio), settings)
        self._keep_l1_ratio(l1_ratio)
        self.alphas_ = grids if len(grids) > 1 and isinstance(self.alphas, Integral) else grids[0]
        self.mse_path_ = np.squeeze(errors)
        return self


class LassoCV(ElasticSearch):
    """`Lasso` with the alpha that predicts held-out rows best.

    Parameters
    ----------
    eps : float
        The smallest alpha over the largest, if ``alphas`` is a count.
    alphas : int or array of float
        The alphas to try, or their count. They then begin where all coefficients are zero.
    fit_intercept, precompute, max_iter : object
        As in `ElasticNet`.
    tol : float
        As in `Lasso` for the last fit. A fold's objective is within ``tol`` of its minimum,
        relatively.
    copy_X : bool
        X is never changed, whatever the value.
    cv : int, splitter, iterable of splits or None
        A number gives folds of consecutive rows, and keeps copies of a row together. None is five.
    verbose : bool
        Show a progress bar.
    n_jobs : int or None
        A limit on the threads.
    positive, random_state, selection : object
        As in `ElasticNet`.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The weight of each column and the constant term, fitted to all the rows.
    alpha_ : float
        The alpha with the least mean held-out error.
    alphas_ : ndarray
        The alphas tried, largest first.
    mse_path_ : ndarray of shape (n_alphas, n_folds)
        The held-out mean squared error of each alpha in each fold.
    solver_, n_iter_, dual_gap_ : object
        Those of the last fit.

    Examples
    --------
    >>> X = [[0], [1], [2], [3], [4], [5]]
    >>> LassoCV(alphas=[0.01, 1], cv=3).fit(X, [1, 3, 5, 7, 9, 11]).alpha_
    0.01
    """

    path = staticmethod(lasso_path)

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: int | ArrayLike = 100,
        fit_intercept: bool = True,
        precompute: Precompute = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Folds = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Seed = None,
        selection: str = "cyclic",
    ) -> None:
        store_parameters(self, locals())


class ElasticNetCV(ElasticSearch):
    """`ElasticNet` with the alpha and the l1_ratio that predict held-out rows best.

    Parameters
    ----------
    l1_ratio : float or array of float
        The ratios to try, each from 0 to 1.
    eps, alphas, fit_intercept, precompute, max_iter, tol, cv, copy_X : object
        As in `LassoCV`.
    verbose, n_jobs, positive, random_state, selection : object
        As in `LassoCV`.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The weight of each column and the constant term, fitted to all the rows.
    alpha_, l1_ratio_ : float
        The pair with the least mean held-out error.
    alphas_ : ndarray
        The alphas tried, largest first. A count gives a row for each of several ratios.
    mse_path_ : ndarray of shape (n_l1_ratios, n_alphas, n_folds)
        Without the sides of length one.
    solver_, n_iter_, dual_gap_ : object
        Those of the last fit.

    Examples
    --------
    >>> X = [[0], [1], [2], [3], [4], [5]]
    >>> ElasticNetCV(l1_ratio=[0.1, 1], cv=3).fit(X, [1, 3, 5, 7, 9, 11]).l1_ratio_
    1.0
    """

    l1_ratio: ArrayLike

    path = staticmethod(enet_path)

    _saved_fields: ClassVar[Fields] = {
        "l1_ratio_": optional(NUMBER),
    }

    def __init__(
        self,
        *,
        l1_ratio: ArrayLike = 0.5,
        eps: float = 1e-3,
        alphas: int | ArrayLike = 100,
        fit_intercept: bool = True,
        precompute: Precompute = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        cv: Folds = None,
        copy_X: bool = True,
        verbose: bool | int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Seed = None,
        selection: str = "cyclic",
    ) -> None:
        store_parameters(self, locals())

    def _l1_ratios(self) -> Vector:
        ratios = check_numbers("l1_ratio", self.l1_ratio)
        if ratios.max() > 1:
            raise refusal("l1_ratio", "one or more numbers in [0, 1]", self.l1_ratio)
        return ratios

    def _keep_l1_ratio(self, l1_ratio: float) -> None:
        self.l1_ratio_ = l1_ratio
