"""The definitions of the kernels for k-means."""

import numpy as np
import scipy.sparse as sp

from steepest._backends.kmeans import Points, SparsePoints
from steepest._base.types import Block, Indices, Vector

_TIE = 1e-10  # potentials within this share of each other are equal
_ROUNDING = 1e-26  # of a centre's squared norm: a point this near is on the centre


def _dense(X: Points) -> Block:
    if not isinstance(X, SparsePoints):
        return X
    shape = len(X.starts) - 1, X.n_columns
    return np.asarray(sp.csr_array((X.values, X.columns, X.starts), shape).toarray(), np.float64)


@np.errstate(over="ignore", invalid="ignore")
def centre_distances(X: Points, centres: Block) -> Block:
    """Return each point's squared distance from each centre."""
    points = _dense(X)
    return np.column_stack([((points - centre) ** 2).sum(axis=1) for centre in centres])


def nearest_centres(X: Points, centres: Block) -> tuple[Indices, Vector]:
    """Return each point's nearest centre, the first of equals, and its squared distance."""
    distances = centre_distances(X, centres)
    return distances.argmin(axis=1).astype(np.int32), distances.min(axis=1)


def move_to_means(X: Points, weights: Vector, labels: Indices, centres: Block) -> None:
    """Move each centre to the weighted mean of its cluster, if that has weight."""
    points = _dense(X)
    for label in np.unique(labels[weights > 0]):
        rows = (labels == label) & (weights > 0)
        anchor = points[rows.argmax()].astype(np.float64)
        centres[label] = anchor + np.average(points[rows] - anchor, 0, weights[rows])


@np.errstate(over="ignore", invalid="ignore")
def choose_seeds(X: Points, weights: Vector, first: float, draws: Block) -> Indices:
    """Return rows by greedy k-means++ (Arthur and Vassilvitskii, 2007).

    The first is drawn by weight. Each row of uniform ``draws`` then gives candidates, by weight
    times squared distance from the nearest seed, and the one that leaves the least of that is kept.
    """
    points = _dense(X)
    last = np.flatnonzero(weights)[-1]

    def draw(potentials: Vector, uniforms: Vector) -> Indices:
        sums = np.cumsum(potentials)
        return np.minimum(np.searchsorted(sums, uniforms * sums[-1], "right"), last)

    seeds = list(draw(weights, np.array([first])))
    nearest = centre_distances(points, points[seeds])[:, 0]
    for uniforms in draws:
        candidates = draw(weights * nearest, uniforms)
        after = np.minimum(nearest[:, None], centre_distances(points, points[candidates]))
        potentials = weights @ after
        best = np.argmax((1 - _TIE) * potentials <= potentials.min())
        seeds.append(candidates[best])
        nearest = after[:, best]
    return np.array(seeds, np.int64)


def _fill_empty_clusters(
    weights: Vector, centres: Block, labels: Indices, distances: Vector
) -> None:
    """Each empty cluster takes the farthest point that is neither on its centre nor alone."""
    sizes = np.bincount(labels[weights > 0], minlength=len(centres))
    floors = _ROUNDING * np.square(centres, dtype=np.float64).sum(axis=1)
    outlying = np.flatnonzero((weights > 0) & (distances > floors[labels]))
    farthest = iter(outlying[np.argsort(-distances[outlying], kind="stable")])
    for empty in np.flatnonzero(sizes == 0):
        for row in farthest:
            if sizes[labels[row]] > 1:
                sizes[labels[row]] -= 1
                labels[row] = empty
                break


@np.errstate(over="ignore", invalid="ignore")
def run_lloyd(
    X: Points, weights: Vector, centres: Block, max_iter: int, tol: float
) -> tuple[Indices, float, int, str]:
    """Move the centres by Lloyd's iterations. Return labels, inertia, iterations and the method.

    It stops once the squared shifts add up to ``tol`` times the mean variance of a column.
    """
    points = _dense(X)
    gaps = points - np.average(points, 0, weights)
    least_shift = tol * np.average(gaps**2, 0, weights).mean()
    labels, distances = nearest_centres(points, centres)
    n_iter = 0
    while n_iter < max_iter:
        n_iter += 1
        before = centres.astype(np.float64)
        _fill_empty_clusters(weights, centres, labels, distances)
        move_to_means(points, weights, labels, centres)
        labels, distances = nearest_centres(points, centres)
        if not ((centres - before) ** 2).sum() > least_shift:
            break
    return labels, float(weights @ distances), n_iter, "lloyd"
