"""t-SNE's objective, and the descents that fit a map and add points to it."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from steepest._backends import manifold as kernels
from steepest._backends.sparse import offsets_of
from steepest._base.blocks import row_blocks
from steepest._base.monitor import Monitor, divergence
from steepest._base.parallel import parallel_map, thread_parts
from steepest._base.types import Block, Csr, Indices, Vector, contiguous
from steepest._linalg.vectors import norm
from steepest.reduction._graphs import directed
from steepest.reduction._neighbors import Found

EXAGGERATED = 250  # iterations
_CHECK_PERIOD = 50
_ORDER_PERIOD = 10  # a stale order slows the sums a little, and leaves them as accurate
_EDGE_GRAIN = 1 << 17  # edges worth a thread
_LEAST_WIDTH = 1e-5
_MAX_COORDINATE = 1e15  # past which a map has diverged

_EARLY_MOMENTUM = 0.5
_MOMENTUM = 0.8

_PLACING_ITERATIONS = 100
_PLACING_RATE = 0.25

# These keep logarithms and quotients finite.
_LEAST_PROBABILITY = np.float32(1e-37)
_LEAST_MEAN_SIMILARITY = 1e-7
_LEAST_SIMILARITY = 1e-30


def conditional(neighbors: Found, perplexity: float, n_points: int) -> Csr:
    """Row i holds the chance that point i picks each of its neighbours."""
    indices, lengths = neighbors
    farthest = np.where(lengths[:, -1:] > 0, lengths[:, -1:], 1)
    ratios = np.empty(lengths.shape, np.float32)
    np.divide(lengths, farthest, out=ratios, casting="same_kind")
    squares = np.square(ratios, out=ratios)
    return directed(indices, kernels.calibrate(squares, perplexity), n_points)


def joint(P: Csr) -> Csr:
    """Return the chance of each pair, from that of `conditional`. Each row is sorted."""
    n_points = P.shape[0]

    def of_rows(rows: slice) -> Csr:
        # SciPy's transpose sorts each row, and its sum of sorted rows is quick.
        block = P[rows].tocsc().tocsr() + P[:, rows].T.tocsr()
        block.data /= 2 * n_points
        return block

    grain = _EDGE_GRAIN * n_points // P.nnz
    return sp.vstack(parallel_map(of_rows, thread_parts(n_points, grain)), format="csr")


def _csr_parts(P: Csr) -> tuple[Indices, Indices, Vector]:
    return offsets_of(P), contiguous(P.indices, np.int32), P.data


def _entropy(probabilities: Vector) -> float:
    logs = np.log(probabilities + _LEAST_PROBABILITY)
    return -float(np.einsum("i,i", probabilities, logs, dtype=np.float64))


class KLDivergence:
    """KL(P | Q), where P sums to 1 over all pairs and Q comes from Student's distribution."""

    def __init__(self, P: Csr, angle: float) -> None:
        self._edges = _csr_parts(P)
        self._angle = angle
        self._n_calls = 0
        blocks = [P.data[part] for part in row_blocks(P.nnz, 1, entries=_EDGE_GRAIN)]
        self._entropy = sum(parallel_map(_entropy, blocks))

    def __call__(self, Y: Block, exaggeration: float, with_loss: bool) -> tuple[Block, float]:
        """Return the gradient, with the attraction exaggerated, and the plain loss if asked."""
        if self._n_calls % _ORDER_PERIOD == 0:
            self._order = kernels.spatial_order(Y, kernels.LEAF)
        self._n_calls += 1
        attraction, energy = kernels.attraction(self._edges, Y, Y, with_loss)
        repulsion, totals = kernels.repulsion(Y, self._order, Y, self._order, self._angle)
        # Each total holds the point's similarity to itself.
        total = float(totals.sum(dtype=np.float64)) - len(Y)
        total = max(total, _LEAST_MEAN_SIMILARITY * len(Y))
        freedom = max(Y.shape[1] - 1, 1)
        scale = 2 * (freedom + 1) / freedom
        attraction *= scale * exaggeration
        repulsion *= scale / total
        gradient = contiguous(np.subtract(attraction, repulsion, out=attraction), np.float32)
        loss = (freedom + 1) / 2 * energy + np.log(total) - self._entropy
        return gradient, float(loss)


class Schedule(NamedTuple):
    rate: float
    exaggeration: float
    max_iter: int
    n_iter_without_progress: int
    min_grad_norm: float

    @property
    def patience(self) -> int:
        """The fewest checks of the loss that span more than ``n_iter_without_progress``."""
        return self.n_iter_without_progress // _CHECK_PERIOD + 1


def _keep_open(Y: Block, step: Block) -> None:
    """Centre and enlarge, in place, a map that has shrunk far below its usual start.

    Exaggeration contracts data without clusters until float32 merges the points, and then nothing
    parts them. The forces in so small a map are linear, so a change of scale keeps its course.
    """
    if np.abs(Y[-1] - Y[0]).max() >= _LEAST_WIDTH:
        return
    width = np.abs(Y - Y[0]).max()
    if 0 < width < _LEAST_WIDTH:
        for values in (Y, step):
            centred = values - values.mean(axis=0, dtype=np.float64)
            values[:] = centred / width * 10 * _LEAST_WIDTH


@np.errstate(over="ignore", invalid="ignore")
def descend(objective: KLDivergence, Y: Block, schedule: Schedule, monitor: Monitor) -> None:
    """Move Y in place, first with the attraction exaggerated. The monitor counts the iterations."""
    _run_phase(objective, Y, schedule, monitor, exaggerated=True)
    _run_phase(objective, Y, schedule, monitor, exaggerated=False)


def _run_phase(
    objective: KLDivergence, Y: Block, schedule: Schedule, monitor: Monitor, *, exaggerated: bool
) -> None:
    """Descend with momentum, and with a gain for each coordinate."""
    exaggeration = schedule.exaggeration if exaggerated else 1.0
    momentum = _EARLY_MOMENTUM if exaggerated else _MOMENTUM
    end = EXAGGERATED if exaggerated else schedule.max_iter
    step = np.zeros_like(Y)
    gains = np.ones_like(Y)
    best_loss = np.inf
    while monitor.count < end:
        monitor.advance()
        is_check = monitor.count % _CHECK_PERIOD == 0
        gradient, loss = objective(Y, exaggeration, is_check)
        if not kernels.step_map(Y, step, gains, gradient, momentum, schedule.rate, _MAX_COORDINATE):
            raise divergence(
                "The map",
                f"a coordinate passed {_MAX_COORDINATE:g}",
                "Lower learning_rate or early_exaggeration.",
                f"in iteration {monitor.count}",
            )
        if exaggerated:
            _keep_open(Y, step)
        if not is_check:
            continue
        monitor.record(loss)
        if not exaggerated:
            monitor.judge(loss < best_loss)
            best_loss = min(best_loss, loss)
            if monitor.is_out_of_patience:
                return
        if norm(gradient.ravel()) <= schedule.min_grad_norm:
            return


def place(P: Csr, start: Block, fixed: Block, angle: float) -> Block:
    """Move each new point to lower its own row's divergence, while the map stays still."""
    Y = start.copy()
    step = np.zeros_like(start)
    edges = _csr_parts(P)
    order = kernels.spatial_order(start, kernels.LEAF)
    fixed_order = kernels.spatial_order(fixed, kernels.LEAF)
    for _ in range(_PLACING_ITERATIONS):
        attraction, _ = kernels.attraction(edges, Y, fixed, False)
        repulsion, totals = kernels.repulsion(Y, order, fixed, fixed_order, angle)
        gradient = attraction - repulsion / np.maximum(totals, _LEAST_SIMILARITY)[:, None]
        step = _MOMENTUM * step - _PLACING_RATE * gradient
        Y += step
    return Y
