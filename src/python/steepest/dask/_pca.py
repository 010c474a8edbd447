"""Principal components, from a scatter matrix or from products with it that span the shards."""

from numbers import Integral
from typing import Any, Self

import numpy as np

from steepest import reduction
from steepest._base.draws import random_source
from steepest._base.estimator import atomic
from steepest._base.parameters import check_integer
from steepest._base.types import Block, Vector
from steepest._linalg.moments import Moments, column_means, total_scatter
from steepest._linalg.operators import operator, shifted
from steepest._linalg.svd import randomized_svd, top_eigenpairs
from steepest.dask._lazy import Distributed, lazily
from steepest.dask._scores import mean_log_density
from steepest.dask._shards import Shard, Shards, fitting
from steepest.dask._types import Data
from steepest.reduction._base import check_count
from steepest.reduction._pca import MAX_COVARIANCE

# Up to this many columns, "auto" forms the scatter matrix.
_SMALL_SCATTER = 2000


def _moments(shard: Shard) -> Moments:
    return Moments.of(shard.X)


def _column_sums(shard: Shard) -> Vector:
    return column_means(shard.X) * shard.X.shape[0]


def _total_scatter(shard: Shard, mean: Vector) -> float:
    return total_scatter(shard.X, mean)


def _scatter_product(shard: Shard, mean: Vector, vectors: Block) -> Block:
    if "centred" not in shard.cache:
        shard.cache["centred"] = shifted(shard.X, mean)
    centred = shard.cache["centred"]
    return centred.rmatmat(centred.matmat(vectors))


class PCA(Distributed, reduction.PCA):
    """`steepest.reduction.PCA` for Dask collections.

    With "auto", up to 2,000 columns take one round and are exact. More take "randomized".

    Parameters
    ----------
    n_components, copy, whiten, svd_solver, tol, iterated_power : object
        As in `steepest.reduction.PCA`.
    n_oversamples, power_iteration_normalizer, random_state : object
        As in `steepest.reduction.PCA`.

    Attributes
    ----------
    n_rounds_, n_bytes_ : int
        As in `steepest.dask.Ridge`.

    Examples
    --------
    >>> import dask.array as da
    >>> X = da.arange(12.0, chunks=4).reshape(6, 2)
    >>> PCA(1).fit(X).explained_variance_ratio_.round(6)
    array([1.])
    """

    transform = lazily("transform")
    inverse_transform = lazily("inverse_transform", takes_output=True)
    score_samples = lazily("score_samples")
    score = mean_log_density

    @atomic
    def fit(self, X: Data, y: object = None) -> Self:
        """Learn from all the blocks of X.

        Parameters
        ----------
        X : Dask array or frame, or array-like, of shape (n_rows, n_features)
            The rows to learn from.
        y : None
            Ignored.
        """
        self._check_parameters()
        with fitting(self, X) as shards:
            solver = self.svd_solver
            n_columns = shards.shape[1]
            is_count = isinstance(self.n_components, Integral)
            if is_count:
                check_count("n_components", self.n_components, min(shards.shape), shards)
            is_iterative = solver in ("arpack", "randomized")
            if is_count and (is_iterative or (solver == "auto" and n_columns > _SMALL_SCATTER)):
                return self._fit_products(shards)
            if n_columns > MAX_COVARIANCE:
                raise ValueError(
                    f"Past {MAX_COVARIANCE:,} columns, n_components must be an integer, and "
                    "svd_solver 'auto', 'arpack' or 'randomized'."
                )
            moments = shards.total(_moments, merge=Moments.merged)
            return self._fit_moments(moments, shards.dtype, min(shards.shape))

    def _fit_products(self, shards: Shards) -> Self:
        n_rows, n_columns = shards.shape
        n_components = check_integer("n_components", self.n_components)
        source = random_source(self.random_state)
        mean = shards.total(_column_sums) / n_rows
        shared = shards.share(mean)

        def product(vectors: Block) -> Block:
            return shards.total(_scatter_product, vectors, shared=shared)

        scatter = operator((n_columns, n_columns), product, product)
        total = shards.total(_total_scatter, shared=shared)
        if self.svd_solver == "arpack":
            squares, columns = top_eigenpairs(scatter, n_components, self.tol**2, None, source)
            axes = columns.T
        else:
            squares, axes = randomized_svd(
                scatter, n_components, self.n_oversamples, self._power(7) // 2, source
            )
        self.solver_ = "arpack" if self.svd_solver == "arpack" else "randomized"
        self._scatter = self._factor = None
        return self._keep(n_rows, mean, total, np.maximum(squares, 0), axes, shards.dtype)

    def fit_transform(self, X: Data, y: object = None) -> Any:
        """Learn the components, and return the lazy projections of the same rows.

        Parameters
        ----------
        X : Dask array or frame, or array-like, of shape (n_rows, n_features)
            The rows to learn from.
        y : None
            Ignored.
        """
        return self.fit(X).transform(X)
