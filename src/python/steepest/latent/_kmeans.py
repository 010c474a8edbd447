"""k-means, as a start for models of Gaussians."""

import numpy as np

from steepest._moments import require_finite
from steepest._types import Block, Indices
from steepest.kernels import gaussians as kernels
from steepest.latent._gaussians import Statistics


def _squared_distances(X: Block, centres: Block) -> Block:
    scales = np.full(centres.shape, 2**0.5)
    return -kernels.score_gaussians(X, centres, scales, np.zeros(len(centres)), False)[0]


def spread_out(X: Block, k: int, source: np.random.RandomState) -> Indices:
    """Choose rows by k-means++ (Arthur and Vassilvitskii, 2007), each the best of a few draws."""
    chosen = [source.randint(len(X))]
    nearest = _squared_distances(X, X[chosen])
    while len(chosen) < k:
        sums = np.cumsum(nearest, dtype=np.float64)
        require_finite(sums[-1], X)
        drawn = np.searchsorted(
            sums[:-1], source.random_sample(2 + int(np.log(k))) * sums[-1], "right"
        )
        after = np.minimum(nearest, _squared_distances(X, X[drawn]))
        best = np.einsum("ij->j", after, dtype=np.float64).argmin()
        chosen.append(drawn[best])
        nearest = after[:, best, None]
    return np.array(chosen)


def nearest_shares(X: Block, centres: Block) -> Block:
    """Return a one for each row's nearest centre, among zeros."""
    shares = _squared_distances(X, centres)
    labels = shares.argmin(axis=1)
    shares[:] = 0
    shares[np.arange(len(X)), labels] = 1
    return shares


def kmeans(X: Block, k: int, source: np.random.RandomState) -> Block:
    """Return centres, once a step of Lloyd's lowers the squared error by under 1e-4 of it."""
    centres, error = X[spread_out(X, k, source)], np.inf
    for _ in range(300):
        statistics = Statistics.of(X, nearest_shares(X, centres), centres, False)
        centres, before, error = statistics.means(), error, statistics.second.sum()
        if error >= (1 - 1e-4) * before:
            break
    return centres
