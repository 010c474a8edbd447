"""Mixtures of Gaussians: the ordinary EM, with statistics that span the shards."""

from typing import Self

import numpy as np

from steepest import latent
from steepest._base.draws import generator_of, random_source
from steepest._base.estimator import atomic
from steepest._base.parameters import check_flag, check_integer
from steepest._base.types import Block, Indices
from steepest._validation.data import require_dense
from steepest.dask._lazy import Distributed, lazily
from steepest.dask._scores import log_densities, mean_log_density, mean_over, scored_shards
from steepest.dask._shards import Shard, fitting
from steepest.dask._types import Data
from steepest.latent._gaussians import Statistics
from steepest.latent._mixture import Mixture, expect

# The size of the sample on which the start is worked out.
_START_ROWS = 20_000
_START_ROWS_PER_COMPONENT = 50


def _dense(shard: Shard) -> Block:
    return np.ascontiguousarray(require_dense(shard.X))


def _some_rows(shard: Shard, rows: Indices) -> list[Block]:
    own = rows - shard.first_row
    is_here = (own >= 0) & (own < shard.X.shape[0])
    return [_dense(shard)[own[is_here]]]


def _expect(shard: Shard, mixture: Mixture) -> tuple[Statistics, float]:
    return expect(mixture, _dense(shard))


def _merge(a: tuple[Statistics, float], b: tuple[Statistics, float]) -> tuple[Statistics, float]:
    return a[0].merged(b[0]), a[1] + b[1]


class GaussianMixture(Distributed, latent.GaussianMixture):
    """`steepest.latent.GaussianMixture` for Dask collections. Each iteration is one round.

    The start is worked out on a random sample of 20,000 rows, or 50 for each component.

    Parameters
    ----------
    n_components, covariance_type, tol, reg_covar : object
        As in `steepest.latent.GaussianMixture`.
    max_iter, n_init, init_params, weights_init : object
        As in `steepest.latent.GaussianMixture`.
    means_init, precisions_init, random_state : object
        As in `steepest.latent.GaussianMixture`.
    warm_start, verbose, verbose_interval : object
        As in `steepest.latent.GaussianMixture`.

    Attributes
    ----------
    n_rounds_, n_bytes_ : int
        As in `steepest.dask.Ridge`.

    Examples
    --------
    >>> import dask.array as da
    >>> X = da.arange(5.0, chunks=3)[:, None]
    >>> GaussianMixture(random_state=0).fit(X).means_.round(6)
    array([[2.]])
    """

    predict = lazily("predict")
    predict_proba = lazily("predict_proba")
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
        warm = check_flag("warm_start", self.warm_start) and hasattr(self, "converged_")
        size = max(
            _START_ROWS,
            _START_ROWS_PER_COMPONENT * check_integer("n_components", self.n_components),
        )
        source = random_source(self.random_state)
        earlier = dict(vars(self))
        with fitting(self, X) as shards:
            if warm:
                self.__dict__.update(earlier)
            n_rows, n_columns = shards.shape
            if warm and n_columns != self.n_features_in_:
                raise ValueError(
                    f"X has {n_columns} features, but warm_start needs {self.n_features_in_}."
                )
            if n_rows <= size:
                rows = np.arange(n_rows)
            else:
                rows = np.sort(generator_of(source).choice(n_rows, size, replace=False))
            sample = np.concatenate(shards.total(_some_rows, rows))
            self._check_rows(sample)
            return self._run(
                lambda: self._start(sample, source),
                lambda mixture: shards.total(_expect, mixture, merge=_merge),
                warm,
                shards.dtype,
            )

    def _total_log_density(self, X: Data) -> tuple[float, int]:
        shards = scored_shards(self, X)
        n_rows = shards.shape[0]
        return float(mean_over(shards, self, log_densities)) * n_rows, n_rows
