"""The elastic net along a sequence of alphas, each solved from the last."""

from numbers import Integral
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from steepest._backends.coordinate import PathOptions, Paths
from steepest._base.draws import random_key
from steepest._base.estimator import warn_unconverged
from steepest._base.monitor import Monitor
from steepest._base.parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_numbers,
    check_positive,
)
from steepest._base.types import Block, Floats, Mask, MatrixLike, Seed, Vector
from steepest._linalg.centred import centred
from steepest._validation.data import check_matrix, check_sample_weight, check_targets
from steepest.linear._solvers.base import Settings
from steepest.linear._solvers.coordinate.columns import ByColumns
from steepest.linear._solvers.coordinate.squares import follow

Precompute: TypeAlias = bool | str | ArrayLike
Path: TypeAlias = tuple[Vector, Block, Vector] | tuple[Vector, Block, Vector, list[int]]

_MAX_ALPHAS = 100_000
# The grid of a target that no column explains.
_LEAST_ALPHA = float(np.finfo(np.float64).resolution)


def check_settings(
    tol: object, max_iter: object, selection: object, random_state: object, precompute: object
) -> Settings:
    if np.ndim(np.asarray(precompute, dtype=object)) != 2 and not isinstance(precompute, np.bool_):
        check_choice("precompute", precompute, (False, True, "auto"))
    key = 1 if random_state is None else random_key(random_state)
    is_random = check_choice("selection", selection, ("cyclic", "random")) == "random"
    return Settings(
        "cd", check_number("tol", tol), check_integer("max_iter", max_iter), key * is_random
    )


def warn_unless_converged(converged: Mask) -> None:
    if not converged.all():
        where = f" in {np.sum(~converged)} of {converged.size} solves" * (converged.size > 1)
        warn_unconverged(
            f"Coordinate descent stopped short of the tolerance{where}. Raise max_iter or tol."
        )


def shares_of(weights: Vector) -> Vector:
    """Return weights that sum to one, for which the loss is a mean."""
    weights = weights / weights.max()
    return weights / weights.sum()


class Data(NamedTuple):
    matrix: ByColumns
    y: Vector
    shares: Vector

    def alpha_grids(self, alphas: object, l1_ratios: Vector, eps: object, positive: bool) -> Block:
        """Return falling alphas for each ratio. A count begins where all coefficients are zero."""
        eps = check_positive("eps", eps)
        if not isinstance(alphas, Integral):
            return np.tile(np.sort(check_numbers("alphas", alphas))[::-1], (len(l1_ratios), 1))
        count = check_integer("alphas", alphas, high=_MAX_ALPHAS)
        if not l1_ratios.all():
            raise ValueError(
                "With l1_ratio=0, no alpha makes the model zero. Give a list of alphas."
            )
        errors = self.y
        if self.matrix.is_centred:
            errors = errors - errors[self.shares.argmax()]
            errors = errors - np.average(errors, weights=self.shares)
        pulls = self.matrix.multiply_transposed((self.shares * errors)[:, None])
        largest = pulls.max() if positive else np.abs(pulls).max()
        if not np.isfinite(largest):
            raise ValueError("The products of X and y overflow. Rescale X or y.")
        if largest <= 0:
            return np.full((len(l1_ratios), count), _LEAST_ALPHA)
        return (largest / l1_ratios)[:, None] * np.geomspace(1, eps, count)


def enet_path(
    X: MatrixLike,
    y: ArrayLike,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int = 100,
    alphas: int | ArrayLike | None = None,
    precompute: Precompute = "auto",
    Xy: ArrayLike | None = None,
    copy_X: bool = True,
    coef_init: ArrayLike | None = None,
    verbose: bool = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    tol: float = 1e-4,
    max_iter: int = 1000,
    selection: str = "cyclic",
    random_state: Seed = None,
    sample_weight: ArrayLike | None = None,
) -> Path:
    """Return falling alphas, a column of coefficients for each, and their gaps.

    There is no intercept, so centre X and y first if they need one.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
        The rows to learn from.
    y : array-like of shape (n_rows,)
        The numbers to predict.
    l1_ratio : float
        The share of L1 in the penalty, from 0 to 1.
    eps : float
        The smallest alpha over the largest, if ``alphas`` is a count.
    n_alphas : int
        The count, if ``alphas`` is None.
    alphas : int, array of float or None
        The alphas to fit, or their count.
    precompute, Xy, copy_X : object
        They change nothing.
    coef_init : array-like of shape (n_features,), optional
        The coefficients from which the first solve starts. By default zeros.
    verbose : bool
        Show a progress bar.
    return_n_iter : bool
        Also return the iterations for each alpha.
    positive : bool
        Allow no negative coefficient.
    check_input : bool
        Input is checked, whatever the value.
    tol, max_iter, selection, random_state : object
        As in `ElasticNet`.
    sample_weight : array-like of shape (n_rows,), optional
        Each row's weight in the mean.

    Examples
    --------
    >>> _, coefs, _ = enet_path([[1, 0], [0, 1]], [4, 2], l1_ratio=1, alphas=[0.5, 1.5])
    >>> coefs.round(6).tolist()
    [[1.0, 3.0], [0.0, 1.0]]
    """
    settings = check_settings(tol, max_iter, selection, random_state, precompute)
    ratio = np.array([check_number("l1_ratio", l1_ratio, 0, 1, "[]")])
    positive = check_flag("positive", positive)
    matrix = ByColumns(centred(check_matrix("X", X), centre=False))
    targets = check_targets(y, matrix.n_rows, several=False)
    data = Data(matrix, targets, shares_of(check_sample_weight(sample_weight, matrix.n_rows)))
    grid = data.alpha_grids(n_alphas if alphas is None else alphas, ratio, eps, positive)
    start: Floats = np.zeros(matrix.n_columns)
    if coef_init is not None:
        start = check_targets(
            coef_init, len(start), several=False, name="coef_init", other="a row of X"
        )
    start = np.maximum(start, 0) if positive else start
    paths = Paths(targets[None], data.shares[None], grid * ratio, grid * (1 - ratio), start[None])
    share = settings.gap_share(strongly_convex=bool(ratio < 1))
    with Monitor(verbose, "following the path", "alphas", total=grid.size) as monitor:
        options = PathOptions(False, positive, share, settings.max_iter, settings.key)
        models, gaps, n_iter, converged = follow(matrix, paths, options)
        monitor.advance(grid.size)
    warn_unless_converged(converged)
    path = grid[0], models[0, :, :-1].T.astype(matrix.X.dtype, copy=False), gaps[0]
    return (*path, n_iter[0].tolist()) if check_flag("return_n_iter", return_n_iter) else path


def lasso_path(X: MatrixLike, y: ArrayLike, **options: object) -> Path:
    """Return `enet_path` with ``l1_ratio=1``.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
        The rows to learn from.
    y : array-like of shape (n_rows,)
        The numbers to predict.
    **options : dict
        Those of `enet_path`.

    Examples
    --------
    >>> lasso_path([[1, 0], [0, 1]], [4, 2], alphas=3, eps=0.25)[0].tolist()
    [2.0, 1.0, 0.5]
    """
    return enet_path(X, y, l1_ratio=1, **options)  # type: ignore[arg-type]
