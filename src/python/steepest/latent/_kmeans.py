"""k-means, as a start for models of Gaussians. Each column's gaps are divided by its unit."""

import numpy as np

from steepest._backends import kmeans as kernels
from steepest._base.draws import generator_of
from steepest._base.types import Block, Indices, Vector
from steepest._linalg.moments import require_finite
from steepest.latent._spreads import Spreads
from steepest.latent._threads import ARITHMETIC, map_blocks

_SEEDINGS = 3
_TIE = 1e-4  # runs whose inertias differ by a smaller share have found the same clusters
_TOLERANCE = 1e-4
_MAX_ITER = 300
_TRIAL_ROWS = 2000
_TRIAL_ROWS_EACH = 50  # for each centre, where that is more


def units_for(kind: str, spreads: Spreads) -> Vector:
    """Spherical components take all columns in one unit."""
    units = spreads.clustering_units()
    return np.full_like(units, units.max()) if kind == "spherical" else units


class Rescaled:
    """Points in their columns' units, about an origin among them so that no digits are lost."""

    def __init__(self, X: Block, units: Vector) -> None:
        self._X = X
        self._units = units
        middle = min(len(X), 3) // 2
        self._origin = np.sort(X[:3], axis=0)[middle]  # a median, which one outlier does not move
        self._points = self._rescaled(X)

    @np.errstate(over="ignore", invalid="ignore")
    def _rescaled(self, rows: Block) -> Block:
        gaps: Block = np.empty(rows.shape, np.result_type(rows, self._origin))
        units = self._units.astype(gaps.dtype)

        def rescale(block: slice) -> None:
            np.subtract(rows[block], self._origin, out=gaps[block])
            gaps[block] /= units

        map_blocks(rescale, len(rows), len(units), ARITHMETIC)
        return gaps

    def seeds(self, k: int, source: np.random.RandomState) -> Block:
        """Return rows that k-means++ chooses."""
        return self._X[_seed_rows(self._points, k, source)]

    def nearest_shares(self, centres: Block) -> Block:
        """Return a one for each row's nearest centre, among zeros."""
        labels, _ = kernels.nearest_centres(self._points, self._rescaled(centres))
        shares = np.zeros((len(labels), len(centres)), self._points.dtype)
        shares[np.arange(len(labels)), labels] = 1
        return shares

    def centres(self, k: int, source: np.random.RandomState) -> Block:
        """Return k-means' centres. The best of a few runs on some rows goes on to all of them.

        Seeds drawn from all the rows find a small, far cluster that those rows may lack. So they
        compete too.
        """
        points = self._points
        size = max(_TRIAL_ROWS, _TRIAL_ROWS_EACH * k)
        if len(points) <= size:
            best = _best_run(points, k, source)
        else:
            # A RandomState would shuffle all the rows to choose a few.
            rows = generator_of(source).choice(len(points), size, replace=False)
            trial = _best_run(points[rows], k, source)
            starts = trial.centres, points[_seed_rows(points, k, source)]
            best = _run(points, min(starts, key=lambda start: _inertia(points, start)))
        require_finite(best.inertia, self._X)
        return self._origin + best.centres * self._units


def kmeans(X: Block, k: int, units: Vector, source: np.random.RandomState) -> Block:
    return Rescaled(X, units).centres(k, source)


def _seed_rows(points: Block, k: int, source: np.random.RandomState) -> Indices:
    return kernels.choose_seeds(points, np.ones(len(points)), k, source)


def _inertia(points: Block, centres: Block) -> float:
    return float(kernels.nearest_centres(points, centres)[1].sum(dtype=np.float64))


def _run(points: Block, start: Block) -> kernels.Clustering:
    return kernels.run_lloyd(points, np.ones(len(points)), start, _MAX_ITER, _TOLERANCE)


def _best_run(points: Block, k: int, source: np.random.RandomState) -> kernels.Clustering:
    best, *others = (_run(points, points[_seed_rows(points, k, source)]) for _ in range(_SEEDINGS))
    for run in others:
        if run.inertia < (1 - _TIE) * best.inertia:
            best = run
    return best
