"""The definition of sweeps in which all the rows of a batch step from the same model.

The model moves in the metric of `metric`, which withholds part of each change of the sums. Each
batch also releases some of what was withheld before. That is the proximal point method: it comes to
rest only where nothing is withheld, which is at the minimum.
"""

import math

import numpy as np

from steepest._backends.dual import HINGE, LOGISTIC
from steepest._backends.dual.metric import metric_of, with_ones
from steepest._backends.dual.panel import RUN_ROWS, Panel
from steepest._backends.random.reference import random_permutation
from steepest._base.types import Indices, Vector

_DRAWS_PER_PART = 2**48
# A row's work is its entries and this.
_ROW_WORK = 16
# What is withheld is released so many times in a sweep, but at most this share in one batch.
_RELEASE, _MOST_RELEASE = 2, 0.5
# A batch's overlap is the curvature of the objective along its step, over that which its rows
# expected. Above two the step does harm. Batches shrink, by a limited factor, to a safe overlap,
# and then grow back.
_MOST_OVERLAP, _SAFE_OVERLAP, _MOST_SHRINK, _REGROWTH = 1.7, 1.35, 4, 1.05
_LEAST_BATCH_SHARE = 1 / 16
# The lag is the square of what is withheld. In a direction in which frequent columns cancel, no
# score shows it, and it falls slowly. Batches fail if, in so many sweeps in a row, it is this many
# times the rows' gap and has not fallen to this share.
_LAGGING_SWEEPS, _MOST_LAG, _LAG_FALL = 3, 100, 0.7
# The least curvature of a dual's own term in the objective, times its cost, unless that is one.
_DAMPING = {HINGE: 0, LOGISTIC: 4}


class Batches:
    def __init__(self, panel: Panel) -> None:
        self._panel, self._schedule = panel, panel.schedule
        self._X = with_ones(panel)
        self._metric = scales, axis, _ = metric_of(panel, self._X)
        curvatures = np.maximum(self._X.power(2) @ scales - (self._X @ axis) ** 2, 0)
        self._rows = panel.rows._replace(curvatures=curvatures)
        self._withheld = np.zeros_like(panel.sums)
        self._batch_rows = float(self._schedule.batch_rows)
        self._n_lagging_sweeps = 0
        self._n_draws = [part * _DRAWS_PER_PART for part in range(self._schedule.n_parts)]
        self.wake_rows()

    @property
    def n_active_rows(self) -> int:
        return sum(map(len, self._hands))

    def wake_rows(self) -> None:
        weighted, n_parts = self._panel.weighted, self._schedule.n_parts
        parts = np.arange(len(weighted)) // RUN_ROWS % n_parts
        self._hands = [weighted[parts == part] for part in range(n_parts)]

    def has_failed(self) -> bool:
        is_small = self._batch_rows < _LEAST_BATCH_SHARE * self._schedule.batch_rows
        return is_small or self._n_lagging_sweeps >= _LAGGING_SWEEPS

    def hand_over(self) -> None:
        """Release all that is withheld, and keep the mean row's scores if there is an intercept."""
        panel = self._panel
        panel.sums = panel.A.multiply_transposed(panel.rows.duals)
        if panel.rows.intercept_step:
            panel.intercepts -= self._metric.means[:-1] @ self._withheld

    def sweep(self, slack: float) -> None:
        """Step on the active rows, and drop those ``slack`` beyond all bounds."""
        last_lags, n_rows, done = self._lags(), self.n_active_rows, 0.0
        self._panel.clear_tallies()
        self._shuffle()
        while done < 1:
            n_batches = math.ceil((1 - done) * n_rows / self._batch_rows)
            share = (1 - done) / n_batches
            progress = done + share if n_batches > 1 else 1
            batch = np.concatenate([self._between(hand, done, progress) for hand in self._hands])
            overlap = self._step(batch, slack, min(_RELEASE * share, _MOST_RELEASE))
            if overlap > _MOST_OVERLAP:
                shrink = min(overlap / _SAFE_OVERLAP, _MOST_SHRINK)
                self._batch_rows = max(share * n_rows / shrink, 1)
            else:
                self._batch_rows = min(_REGROWTH * self._batch_rows, self._schedule.batch_rows)
            done = progress
        self._hands = [hand[~self._rows.is_idle[hand]] for hand in self._hands]
        lags, estimates = self._lags(), self._rows.estimates
        is_lagging = (lags > _MOST_LAG * estimates) & (lags > _LAG_FALL * last_lags)
        self._n_lagging_sweeps = self._n_lagging_sweeps + 1 if is_lagging.any() else 0
        estimates += lags / 2

    def _lags(self) -> Vector:
        return np.sum(self._withheld**2, axis=0)

    def _shuffle(self) -> None:
        for part, hand in enumerate(self._hands):
            order = random_permutation(self._schedule.key, self._n_draws[part], len(hand))
            self._hands[part] = hand[order]
            self._n_draws[part] += len(hand)

    def _between(self, hand: Indices, start: float, end: float) -> Indices:
        """Return the rows that a part begins between two shares of its work."""
        indptr = self._panel.A.indptr
        works = indptr[hand + 1] - indptr[hand] + _ROW_WORK
        before = np.cumsum(works) - works
        return hand[(start * works.sum() <= before) & (before < end * works.sum())]

    def _step(self, batch: Indices, slack: float, release: float) -> float:
        """Step on a batch, and return its overlap."""
        panel, rows, (scales, axis, _) = self._panel, self._rows, self._metric
        withheld = np.vstack([self._withheld, panel.intercept_pulls()])
        old = rows.duals[batch]
        csr = panel.A.indptr, panel.A.indices, panel.A.data
        panel.take_steps(csr, rows, batch, False, slack, panel.sums, panel.intercepts)
        changes = rows.duals[batch] - old
        sums = self._X[batch].T @ changes
        pulls = sums + release * withheld
        moves = scales[:, None] * pulls - np.outer(axis, axis @ pulls)
        panel.sums += moves[:-1]
        panel.intercepts += moves[-1]
        self._withheld += (sums - moves)[:-1]
        squares = np.sum(changes**2, axis=1)
        together = np.sum(scales @ sums**2 - (axis @ sums) ** 2)
        alone = squares @ rows.curvatures[batch]
        damping = _DAMPING.get(rows.loss, 1) * np.sum(squares / panel.problem.costs[batch])
        return float((together + damping) / (alone + damping)) if alone > 0 else 0
