"""Dual coordinate descent on batches that lie on disk, for all the outputs together.

Most of the time goes to rare terms, whose weights miss the cache, and which texts seldom share. So
the texts step in rounds. One thread follows the common, or hot, terms from text to text. The other
terms are cut into bands, whose weights threads read before a round and write after it.
"""

import math
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from steepest._backends import stream as kernels
from steepest._backends.stream import Banding, Batch, Duals, Model, Plan
from steepest._base.config import thread_count
from steepest._base.monitor import Monitor
from steepest._base.parallel import map_blocks
from steepest._base.types import Block, Indices, Vector
from steepest.linear._losses.base import Loss
from steepest.linear._losses.margin import SquaredHinge
from steepest.linear._solvers.dual.targets import Targets
from steepest.text._reviews.contract import Features
from steepest.text._reviews.emphasis import inverse_lengths
from steepest.text._reviews.stream.spool import Folder, Spool

# The square of the intercept's column, beside rows of unit length. One label among many has far to
# move its intercept, and few texts to move it.
_INTERCEPT_STEP, _INTERCEPT_STEP_AMONG_MANY = 0.03, 0.1
# Rounds are the same for any number of threads, so that the rows step in the same order.
_ROUND_ROWS = 256
# Terms are hot until a typical row's overlap with the rest of its round, in the other terms, is at
# most this share of its squared length.
_COLD_OVERLAP = 0.5
# A typical row has at least so many terms in each cold band.
_LEAST_BAND_TERMS = 8
_SAMPLED_TERMS = 1 << 14  # whose shares decide the bands
# A row's crowded length bounds the curvature, however the rows of its round overlap. Steps of up to
# twice the length that the bound gives still gain, so only a row that is very crowded is held back.
_MOST_OVERSHOOT = 1.7


class Examples(NamedTuple):
    """The terms of some texts, as the indptr and indices of a CSR matrix, and what they teach."""

    indptr: Indices
    columns: Indices
    targets: Targets
    costs: Vector


def choose_bands(features: Features, n_panels: int) -> Banding:
    """The commonest terms come first. Each cold band has an even share of a typical row's terms."""
    n_terms, n_threads = len(features.shares), thread_count()
    stride = n_terms // _SAMPLED_TERMS + 1
    shares = features.shares[::stride]
    lengths = shares * features.emphasis[::stride] ** 2
    overlaps = np.cumsum((_ROUND_ROWS * shares * lengths)[::-1])
    n_hot = np.count_nonzero(overlaps > _COLD_OVERLAP * lengths.sum())
    terms_before = stride * np.r_[0, shares[n_hot:].cumsum()]
    # The panels times the bands give each thread as many tasks.
    n_cold = 1 if n_panels >= n_threads else n_threads // math.gcd(n_threads, n_panels)
    n_cold = min(n_cold, int(terms_before[-1] / _LEAST_BAND_TERMS))
    if n_cold < 2:
        return Banding(np.array([0, n_terms]), _ROUND_ROWS)
    firsts = n_hot + np.searchsorted(terms_before, terms_before[-1] * np.arange(n_cold) / n_cold)
    return Banding(np.r_[0, np.minimum(stride * firsts, n_terms), n_terms], _ROUND_ROWS)


class Descent:
    """Keeps the weights in memory, and the examples and their duals on disk."""

    def __init__(
        self, features: Features, intercepts: Vector, loss: Loss, folder: Folder, key: int
    ) -> None:
        self.intercepts = intercepts
        self._model = Model.without_weights(intercepts, features.emphasis)
        self._banding = choose_bands(features, len(self._model.sums))
        self._centres = intercepts.copy()  # towards which the intercepts are drawn
        self._intercept_step = (
            _INTERCEPT_STEP_AMONG_MANY if len(intercepts) > 1 else _INTERCEPT_STEP
        )
        self._is_hinged = isinstance(loss, SquaredHinge)
        self._folder = folder
        self._generator = np.random.default_rng(key)
        self._batches = Spool[Batch](folder)
        self._duals = Spool[Duals](folder)
        self._places: dict[int, int] = {}  # of each batch's duals in their spool

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._batches.close()
        self._duals.close()

    def add(self, batches: Iterable[Examples]) -> float:
        """Keep new batches, and step once on each of their examples. Return the gain."""
        gain = 0.0
        for batch in map(self._prepare, batches):
            self._batches.append(batch)
            gain += self._step(len(self._batches) - 1, batch, Duals.zeros(len(self.intercepts)))
        return gain

    def sweep(self, monitor: Monitor) -> float:
        """Step once on every example, a batch at a time in a random order. Return the gain."""
        self._recentre()
        gain = 0.0
        # Sparse duals change in size, so each sweep writes them to a new file.
        with self._duals as old_duals:
            self._duals = Spool[Duals](self._folder)
            for number in self._generator.permutation(len(self._batches)).tolist():
                batch = self._batches[number]
                gain += self._step(number, batch, old_duals[self._places[number]])
                monitor.advance(len(batch.costs))
        return gain

    def outputs(self, indptr: Indices, columns: Indices) -> Block:
        """Return a row of outputs for each text."""
        squares = self._model.squares
        ones = Model(np.ones((1, len(squares), 1), np.float32), np.zeros(1), squares)
        scales = inverse_lengths(kernels.multiply_sums(ones, indptr, columns))
        return scales * kernels.multiply_sums(self._model, indptr, columns) + self.intercepts

    def take_weights(self) -> Block:
        """Return a row for each term. They take the place of the sums, so the descent is over."""
        sums, _, squares = self._model
        n_panels, n_terms, width = sums.shape
        weights, panel = sums.reshape(n_panels, width, n_terms), np.empty_like(sums[0])

        def weigh(number: int, terms: slice) -> None:
            np.multiply(sums[number, terms], np.sqrt(squares[terms, None]), out=panel[terms])

        def put(number: int, terms: slice) -> None:
            weights[number, :, terms] = panel[terms].T

        for number in range(n_panels):
            map_blocks(partial(weigh, number), n_terms)
            map_blocks(partial(put, number), n_terms)
        return weights.reshape(-1, n_terms)[: len(self.intercepts)].T

    def _recentre(self) -> None:
        """Centre the intercepts' penalty on their latest values, so that in the end it is none.

        This is the method of multipliers. The duals hold an intercept at some distance from its
        centre, so it moves as far as its centre does.
        """
        distances = self.intercepts - self._centres
        self._centres += distances
        self.intercepts += distances

    def _prepare(self, examples: Examples) -> Batch:
        """Near copies are neighbours. The rows are shuffled, so that they seldom share a round."""
        indptr, columns, targets, costs = examples
        order = self._generator.permutation(len(costs))
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        starts, columns, lengths, crowded_lengths = kernels.cut_into_bands(
            indptr, columns, order, self._banding, self._model.squares
        )
        scales = inverse_lengths(lengths)
        curvatures = np.maximum(lengths, crowded_lengths / _MOST_OVERSHOOT) * scales**2
        curvatures += self._intercept_step
        # The kernel's loss is half a square, and the squared hinge is a whole one.
        costs = costs[order] * (2 if self._is_hinged else 1)
        positives = targets.starts, places[targets.rows]
        return Batch(starts, columns, scales, curvatures, costs, targets.values[order], *positives)

    def _step(self, number: int, batch: Batch, duals: Duals) -> float:
        n_rows, round_rows = len(batch.costs), self._banding.round_rows
        rounds = self._generator.permutation(math.ceil(n_rows / round_rows))
        visits = self._generator.permutation(min(round_rows, n_rows))
        plan = Plan(self._banding, rounds, visits, self._intercept_step, self._is_hinged)
        duals, gain = kernels.step_on_bands(self._model, batch, plan, duals)
        self._places[number] = len(self._duals)
        self._duals.append(duals)
        return gain
