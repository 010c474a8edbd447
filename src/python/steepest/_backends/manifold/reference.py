"""The definitions of the kernels that reduce dimensions."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra
from scipy.special import entr

from steepest._backends.manifold import CELL
from steepest._backends.sizes import count_blocks
from steepest._base.entries import row_of_entries
from steepest._base.types import Block, Floats, Indices, Integers, Vector

# This bounds the memory of the temporary arrays.
_MAX_GAPS = 2**20
# The bisection of the log of a precision, for distances that are scaled to run from 0 to 1.
_FIRST_LOG_PRECISION = 25.0
_STRIDES = 20 / 2 ** np.arange(21)
# A gain rises by this while the gradient keeps its sign, and else falls by this share.
_GAIN_CHANGE = 0.2
_LEAST_GAIN = 0.01


def spatial_order(points: Block, leaf: int) -> Indices:
    """Halve the points along their widest axis, again and again, into runs of ``leaf``."""

    def split(numbers: Indices) -> Indices:
        if len(numbers) <= leaf:
            return np.sort(numbers)
        axis = np.ptp(points[numbers], axis=0).argmax()
        numbers = numbers[np.lexsort((numbers, points[numbers, axis]))]
        n_leaves = count_blocks(len(numbers), leaf)
        half = (n_leaves + 1) // 2 * leaf
        return np.r_[split(numbers[:half]), split(numbers[half:])]

    return split(np.arange(len(points)))


def nearest_neighbors(
    queries: Block, points: Block, order: Indices, k: int, n_probes: int
) -> tuple[Integers, Block]:
    """Return each query's k nearest points and their squared distances, nearest first.

    Ties go to the lower number. A cell is a run of CELL points of ``order``. Only the cells with
    the ``n_probes`` nearest centres count.
    """
    cells = np.split(order, range(CELL, len(order), CELL))
    centres = np.array([points[cell].mean(axis=0, dtype=float) for cell in cells], points.dtype)
    neighbors, distances = [], []
    for query in queries:
        to_centres = ((centres - query) ** 2).sum(axis=1)
        reach = np.sort(to_centres)[:n_probes].max()
        probed = np.flatnonzero(to_centres <= reach)
        numbers = np.concatenate([cells[c] for c in probed])
        squares = ((points[numbers] - query) ** 2).sum(axis=1)
        best = np.lexsort((numbers, squares))[:k]
        neighbors.append(numbers[best])
        distances.append(squares[best])
    return np.array(neighbors, np.int32), np.array(distances)


def shortest_paths(indptr: Indices, indices: Indices, lengths: Vector, sources: Indices) -> Block:
    """Return the distance from each source to every node of a directed graph."""
    n_nodes = len(indptr) - 1
    graph = sp.csr_matrix((lengths, indices, indptr), shape=(n_nodes, n_nodes))
    return dijkstra(graph, indices=sources)


def calibrate(distances: Block, perplexity: float) -> Block:
    """Return rows proportional to exp(-precision * distances), each with that perplexity."""
    excess = distances - distances.min(axis=1, keepdims=True).astype(np.float64)
    excess /= np.maximum(excess.max(axis=1, keepdims=True), np.finfo(float).tiny)
    log_precision = np.full((len(excess), 1), _FIRST_LOG_PRECISION)
    for stride in _STRIDES:
        weights = np.exp(-np.exp(log_precision) * excess)
        weights /= weights.sum(axis=1, keepdims=True)
        too_flat = entr(weights).sum(axis=1, keepdims=True) > np.log(perplexity)
        log_precision += np.where(too_flat, stride, -stride)
    return weights.astype(np.float32)


def _spread(gaps: Floats) -> tuple[Floats, int]:
    """Student's distribution has one degree of freedom fewer than the map has dimensions."""
    freedom = gaps.shape[-1] - 1
    return 1 + (gaps**2).sum(axis=-1) / freedom, freedom


def attraction(
    indptr: Indices,
    indices: Indices,
    weights: Vector,
    targets: Block,
    sources: Block,
    with_loss: bool,
) -> tuple[Block, float]:
    """Return sum_j weight_ij gap_ij / spread_ij for each i, and the sum of weight log(spread)."""
    rows = row_of_entries(indptr)
    gaps = targets[rows].astype(np.float64) - sources[indices]
    spread, _ = _spread(gaps)
    forces = [np.bincount(rows, weights / spread * gap, len(targets)) for gap in gaps.T]
    loss = float((weights * np.log(spread)).sum()) if with_loss else 0.0
    return np.stack(forces, axis=1).astype(np.float32), loss


def repulsion(
    targets: Block, target_order: Indices, sources: Block, source_order: Indices, angle: float
) -> tuple[Block, Vector]:
    """Return sum_j w_ij gap_ij / spread_ij and sum_j w_ij, where w is Student's density.

    This is exact. A backend may replace a group of sources by its centre if its width is less than
    ``angle`` times its distance. The orders, from `spatial_order`, affect speed alone.
    """
    forces = np.empty_like(targets)
    totals = np.empty(len(targets), np.float32)
    step = max(_MAX_GAPS // sources.size, 1)
    for first in range(0, len(targets), step):
        rows = slice(first, first + step)
        gaps = targets[rows, None].astype(np.float64) - sources
        spread, freedom = _spread(gaps)
        density = spread ** (-(freedom + 1) / 2)
        forces[rows] = np.einsum("ij,ijk->ik", density / spread, gaps)
        totals[rows] = density.sum(axis=1)
    return forces, totals


def step_map(
    Y: Vector,
    step: Vector,
    gains: Vector,
    gradient: Vector,
    momentum: float,
    rate: float,
    limit: float,
) -> bool:
    """Step in place, with momentum and with a gain that multiplies each coordinate's gradient.

    Return whether every coordinate is still smaller than ``limit``.
    """
    keeps_sign = step * gradient < 0
    changed = np.where(keeps_sign, gains + _GAIN_CHANGE, gains * (1 - _GAIN_CHANGE))
    gains[:] = np.maximum(changed, _LEAST_GAIN)
    gradient *= gains
    step[:] = momentum * step - rate * gradient
    Y += step
    return bool(np.abs(Y).max() < limit)
