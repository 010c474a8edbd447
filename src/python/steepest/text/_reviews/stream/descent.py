"""Dual coordinate descent on batches that lie on disk, for all the outputs together."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from steepest._backends.dual import DualState
from steepest._backends.sparse import Packed, pack
from steepest._base.blocks import row_blocks
from steepest._base.config import thread_count
from steepest._base.monitor import Monitor
from steepest._base.parallel import parallel_map
from steepest._base.types import Block, Csr, Indices, Vector, contiguous
from steepest.linear._losses.base import Loss
from steepest.linear._solvers.dual.descent import step_on_batch
from steepest.linear._solvers.dual.targets import Targets
from steepest.text._reviews.counting import presence_of
from steepest.text._reviews.emphasis import scale_to_features
from steepest.text._reviews.stream.spool import Folder, Spool

# The square of the intercept's column, beside rows of unit length. One label among many has far to
# move its intercept, and few texts to move it.
_INTERCEPT_STEP, _INTERCEPT_STEP_AMONG_MANY = 0.03, 0.1
# Packing a batch takes up to so many times as long as the steps on it, so more would only wait.
_MOST_PACKED_AT_ONCE = 5
# The steps for up to so many outputs keep one thread busy, and leave the others free to pack.
_OUTPUTS_PER_THREAD = 8


class Examples(NamedTuple):
    """The terms of some texts, as the indptr and indices of a CSR matrix, and what they teach."""

    indptr: Indices
    columns: Indices
    targets: Targets
    costs: Vector


class _Ready(NamedTuple):
    """A batch that waits for its steps."""

    number: int
    features: Packed
    targets: Targets
    costs: Vector
    duals: Csr


def as_presence(indptr: Indices, columns: Indices, n_columns: int) -> Csr:
    return presence_of((indptr, columns, np.ones(len(columns), bool)), n_columns)


class Descent:
    """Keeps the weights in memory, and the examples and their duals on disk."""

    def __init__(
        self, emphasis: Vector, intercepts: Vector, loss: Loss, folder: Folder, key: int
    ) -> None:
        self.weights: Block = np.zeros((len(intercepts), len(emphasis)), np.float32)
        self.intercepts = intercepts
        self._centres = intercepts.copy()  # towards which the intercepts are drawn
        self._intercept_step = (
            _INTERCEPT_STEP_AMONG_MANY if len(intercepts) > 1 else _INTERCEPT_STEP
        )
        self._emphasis = emphasis
        self._loss = loss
        self._folder = folder
        self._generator = np.random.default_rng(key)
        self._batches = Spool[Examples](folder)
        self._duals = Spool[Csr](folder)
        self._places: dict[int, int] = {}  # of each batch's duals in their spool

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._batches.close()
        self._duals.close()

    def add(self, batches: Iterable[Examples]) -> float:
        """Keep new batches, and step once on each of their examples. Return the gain."""

        def keep(batch: Examples) -> Callable[[], _Ready]:
            self._batches.append(batch)
            duals = sp.csr_array((len(batch.costs), len(self.intercepts)))
            return partial(self._prepare, len(self._batches) - 1, batch, duals)

        return self._run(map(keep, batches))

    def sweep(self, monitor: Monitor) -> float:
        """Step once on every example, a batch at a time in a random order. Return the gain."""

        def load(number: int) -> Callable[[], _Ready]:
            batch = self._batches[number]
            monitor.advance(len(batch.costs))
            return partial(self._prepare, number, batch, old_duals[self._places[number]])

        self._recentre()
        # Sparse duals change in size, so each sweep writes them to a new file.
        with self._duals as old_duals:
            self._duals = Spool[Csr](self._folder)
            return self._run(map(load, self._generator.permutation(len(self._batches)).tolist()))

    def outputs(self, presence: Csr) -> Block:
        """Return a row of outputs for each text."""
        features = pack(presence)
        scale_to_features(features, self._emphasis)
        columns = [
            features.multiply(contiguous(self.weights[block].T, np.float64))
            for block in row_blocks(*self.weights.shape)
        ]
        return np.hstack(columns) + self.intercepts

    def _recentre(self) -> None:
        """Centre the intercepts' penalty on their latest values, so that in the end it is none.

        This is the method of multipliers. The duals hold an intercept at some distance from its
        centre, so it moves as far as its centre does.
        """
        distances = self.intercepts - self._centres
        self._centres += distances
        self.intercepts += distances

    def _prepare(self, number: int, batch: Examples, duals: Csr) -> _Ready:
        features = pack(as_presence(batch.indptr, batch.columns, len(self._emphasis)))
        scale_to_features(features, self._emphasis)
        return _Ready(number, features, batch.targets, batch.costs, duals)

    def _run(self, preparations: Iterator[Callable[[], _Ready]]) -> float:
        """Step on the batches in turn, while other threads pack the next few. Return the gain."""
        n_threads = thread_count()
        n_at_once = min(2 * n_threads - 1, _MOST_PACKED_AT_ONCE)
        overlaps = n_threads > 1 and len(self.intercepts) <= _OUTPUTS_PER_THREAD
        gains: list[float] = []
        waiting: list[_Ready] = []

        def step_on_waiting() -> None:
            while waiting:
                gains.append(self._step(waiting.pop(0)))

        while group := list(itertools.islice(preparations, n_at_once)):
            tasks = [step_on_waiting, *group] if waiting else group
            waiting.extend(filter(None, parallel_map(operator.call, tasks)))
            del tasks, group  # the packed batches take their place in memory
            if not overlaps:
                step_on_waiting()
        step_on_waiting()
        return sum(gains)

    def _step(self, batch: _Ready) -> float:
        duals = batch.duals.toarray()
        gain = step_on_batch(
            batch.features,
            batch.targets,
            batch.costs,
            self._loss,
            DualState(self.weights, self.intercepts, duals),
            intercept_step=self._intercept_step,
            key=int(self._generator.integers(2**63)),
        )
        self._places[batch.number] = len(self._duals)
        self._duals.append(sp.csr_array(duals))
        return gain
