"""Ridge regression: the ordinary solvers, on a problem whose rows span the shards."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

import numpy as np
from sklearn.base import BaseEstimator

from steepest import linear
from steepest._base.estimator import atomic
from steepest._base.monitor import Monitor
from steepest._base.parameters import check_flag
from steepest._base.types import Block, Floats, Matrix, Vector
from steepest._linalg.centred import centred
from steepest._validation.data import check_targets
from steepest.dask._descent import Objective
from steepest.dask._lazy import Distributed, lazily
from steepest.dask._rounds import Summary, add
from steepest.dask._scores import explained_share, mean_over, scored_shards
from steepest.dask._shards import Shard, Shards, fitting
from steepest.dask._types import Data
from steepest.dask._wide import is_wide, solve_wide
from steepest.linear._losses.regression import Squared
from steepest.linear._problem import Solution, power_below
from steepest.linear._ridge_fit import warn_if_unconverged
from steepest.linear._solvers.base import Settings
from steepest.linear._solvers.squares.form import (
    ColumnSquares,
    LeastSquares,
    Source,
    rotated_problem,
)
from steepest.linear._solvers.squares.solvers import (
    AFFORDABLE_SIDE,
    SMALL_SIDE,
    ActiveSet,
    Cholesky,
    SparseCg,
    Svd,
)

if TYPE_CHECKING:
    from dask.delayed import Delayed

_check_y = functools.partial(check_targets, several=True)


def _first_sums(shard: Shard, total: float) -> tuple[Vector, Floats, list[Floats]]:
    """Return the shard's part of the means of X and y, and the largest size of each target."""
    shares = shard.weights / total
    if isinstance(shard.X, np.ndarray):
        means = centred(shard.X, centre=False).multiply_transposed(shares[:, None])[:, 0]
    else:
        means = shard.X.T @ shares
    return means, np.einsum("i,i...->...", shares, shard.y), [np.abs(shard.y).max(axis=0)]


def _on_problem(
    shard: Shard,
    source: Source,
    fit_intercept: bool,
    method: Callable[..., Summary],
    *arguments: object,
) -> Summary:
    if "problem" not in shard.cache:
        matrix = centred(shard.X, centre=fit_intercept, means=source.means)
        y = shard.y.reshape(matrix.n_rows, -1) / source.y_sizes
        shard.cache["problem"] = LeastSquares(matrix, y, shard.weights, source)
    return method(shard.cache["problem"], *arguments)


def _scaled_targets(y_sizes: Vector, shard: Shard) -> tuple[Block, Vector]:
    return shard.y.reshape(len(shard.y), -1) / y_sizes, shard.weights


def _stacked(*blocks: Block) -> Block:
    return np.asarray(np.linalg.qr(np.vstack(blocks), mode="r"))


def _triangle(problem: LeastSquares) -> Block:
    """R of the QR factorisation of B beside the targets."""
    triangle: Block = np.zeros((0, problem.n_columns + problem.targets.shape[1]))
    for rows, block in problem.row_blocks(4 * problem.n_columns):
        triangle = _stacked(triangle, np.hstack([block, problem.targets[rows]]))
    return triangle


class SpanningSums:
    """`RowSums` in which each sum is a round. The shards keep the source from the first one on."""

    def __init__(self, shards: Shards, fit_intercept: bool) -> None:
        self._shards = shards
        self._fit_intercept = fit_intercept
        n_rows, self.n_columns = shards.shape
        self.is_sparse = shards.sparse
        means, y_row, largest = shards.total(_first_sums, shards.weight)
        self.y_ndim = np.ndim(y_row) + 1
        y_sizes = power_below(np.max(largest, axis=0).ravel())
        y_means = np.ravel(y_row) / y_sizes * fit_intercept
        means = means * fit_intercept
        self.source = Source(means, y_means, y_sizes, shards.weight, n_rows, shards.dtype)

    @functools.cached_property
    def _shared(self) -> "Delayed":
        return self._shards.share(self.source)

    def _sum(
        self,
        method: Callable[..., Summary],
        *arguments: object,
        merge: Callable[[Summary, Summary], Summary] = add,
    ) -> Summary:
        return self._shards.total(
            _on_problem, self._fit_intercept, method, *arguments, shared=self._shared, merge=merge
        )

    def column_squares(self) -> ColumnSquares:
        return ColumnSquares(*self._sum(LeastSquares.column_squares))

    def residual_sums(self, vectors: Block | None) -> tuple[Block, Vector]:
        return self._sum(LeastSquares.residual_sums, vectors)

    def normal_product(self, vectors: Block) -> Block:
        return self._sum(LeastSquares.normal_product, vectors)

    def explicit(self) -> LeastSquares:
        triangle = self._sum(_triangle, merge=_stacked)
        rows, targets = np.hsplit(triangle, [self.n_columns])
        return rotated_problem(np.ascontiguousarray(rows), targets, self.source)

    def descend(self, alphas: Vector, settings: Settings, monitor: Monitor) -> Solution | None:
        """Return None if the problem does not suit the descent for wide sparse rows."""
        if not is_wide(self._shards, settings, alphas):
            return None
        terms = functools.partial(_scaled_targets, self.source.y_sizes)
        objective = Objective(Squared(), alphas, self._fit_intercept)
        found = solve_wide(self._shards, terms, objective, self.source.y_means, settings, monitor)
        # The descent's objective is half of ridge's.
        return found and found.judged(found.solver, 2 * found.score_gaps, found.score_steps)


def _solve(
    sums: SpanningSums, alphas: Vector, positive: bool, settings: Settings, monitor: Monitor
) -> Solution:
    """Choose among the solvers that need only sums over the rows."""
    side = min(sums.source.n_rows, sums.n_columns)
    if positive:
        if side > AFFORDABLE_SIDE:
            raise ValueError(
                f"positive=True on Dask needs a side of X of at most {AFFORDABLE_SIDE:,}, not "
                f"{side:,}. Use steepest.linear.Ridge."
            )
        return ActiveSet().solve_sums(sums, alphas, settings, monitor)
    if descended := sums.descend(alphas, settings, monitor):
        return descended
    is_large = side > SMALL_SIDE and (sums.is_sparse or sums.n_columns > AFFORDABLE_SIDE)
    is_auto = settings.solver == "auto"
    if settings.solver == SparseCg.name or (is_auto and is_large):
        own = settings._replace(has_fallback=is_auto)
        found = SparseCg().solve_sums(sums, alphas, own, monitor)
        if found is not None:
            return found
    factorisation = Svd() if settings.solver == Svd.name else Cholesky()
    return factorisation.solve_sums(sums, alphas, settings, monitor)


def _targets(model: BaseEstimator, X: Matrix, y: Block) -> Block:
    return y


def _squares(model: BaseEstimator, X: Matrix, y: Block, means: Vector) -> Block:
    return np.stack([y - model.predict(X).reshape(y.shape), y - means], axis=1) ** 2


class Ridge(Distributed, linear.Ridge):
    """`steepest.linear.Ridge` for Dask collections.

    Parameters
    ----------
    alpha, fit_intercept, copy_X, max_iter, tol, solver, positive : object
        As in `steepest.linear.Ridge`.
    random_state, verbose : object
        As in `steepest.linear.Ridge`.

    Attributes
    ----------
    n_rounds_, n_bytes_ : int
        The rounds of the fit, and the bytes of arrays that one block got and gave in them all.

    Examples
    --------
    >>> import dask.array as da
    >>> X = da.arange(3.0, chunks=2)[:, None]
    >>> Ridge(alpha=2.0).fit(X, 2 * X[:, 0] + 1).coef_.round(6)
    array([1.])
    """

    predict = lazily("predict")

    @atomic
    def fit(self, X: Data, y: Data, sample_weight: "Data | None" = None) -> Self:
        """Learn from all the blocks of X.

        Parameters
        ----------
        X : Dask array or frame, or array-like, of shape (n_rows, n_features)
            The rows to learn from.
        y : Dask collection or array-like, with a row for each row of X
            The numbers to predict.
        sample_weight : Dask collection or array-like of shape (n_rows,), optional
            How many copies of each row to count.
        """
        settings = self._settings()
        fit_intercept = check_flag("fit_intercept", self.fit_intercept)
        with fitting(self, X, y, sample_weight, _check_y) as shards:
            shards.drop_empty_columns()
            sums = SpanningSums(shards, fit_intercept)
            n_targets = len(sums.source.y_sizes)
            alphas = np.resize(self._alphas(n_targets), n_targets)
            with Monitor(self.verbose) as monitor:
                found = _solve(sums, alphas, self.positive, settings, monitor)
            warn_if_unconverged(found, settings.tol)
            self._keep(sums.source.unscaled(found), shards.dtype, sums.y_ndim)
            self.coef_ = shards.widened(self.coef_)
        return self

    def score(self, X: Data, y: Data, sample_weight: "Data | None" = None) -> float:
        """Return R², averaged over the targets.

        Parameters
        ----------
        X : Dask array or frame, or array-like, of shape (n_rows, n_features)
            The rows to score, with the columns of the fit.
        y : Dask collection or array-like, with a row for each row of X
            The true values of each row.
        sample_weight : Dask collection or array-like of shape (n_rows,), optional
            How many copies of each row to count.
        """
        shards = scored_shards(self, X, y, sample_weight, _check_y)
        errors, spreads = mean_over(shards, self, _squares, mean_over(shards, self, _targets))
        return explained_share(errors, spreads)
