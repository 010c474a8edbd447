"""The definition of sweeps in which each step sees the one before it, on one or two threads."""

import math

import numpy as np

from steepest._backends.dual.panel import RUN_ROWS, Panel
from steepest._backends.random.reference import random_permutation, random_uniform
from steepest._base.types import Indices

# More parts than this guess each other's steps too badly.
_MOST_PARTS = 2


class Replicas:
    def __init__(self, panel: Panel) -> None:
        self._panel, self._schedule = panel, panel.schedule
        self._max_parts = (
            min(panel.schedule.n_parts, _MOST_PARTS) if panel.schedule.share_rows else 1
        )
        self._n_draws = 0
        self.wake_rows()

    @property
    def n_active_rows(self) -> int:
        return len(self._active)

    def wake_rows(self) -> None:
        self._active = self._panel.weighted
        self._last_gain = math.inf

    def has_failed(self) -> bool:
        return False

    def sweep(self, slack: float) -> None:
        """Centre the intercepts' penalty on their latest values, and step on the rows."""
        panel = self._panel
        panel.intercepts += panel.rows.intercept_step * panel.intercept_pulls()
        self.step_on_rows(slack)
        # Parts can undo each other's work. One part alone cannot.
        gain = float(panel.rows.progress[0])
        if gain > self._last_gain:
            self._max_parts = 1
        self._last_gain = gain

    def step_on_rows(self, slack: float) -> None:
        """Step on the active rows in a random order, and drop those ``slack`` beyond all bounds.

        In a round, each part steps on a copy of the model, and the copies are then averaged. A part
        counts each of its steps ``n_parts`` times, as a guess at what the others do meanwhile.
        """
        panel, rows, n_active = self._panel, self._panel.rows, self.n_active_rows
        self._active = self._active[random_permutation(self._schedule.key, self._n_draws, n_active)]
        self._n_draws += n_active
        n_rounds = n_active // max(self._schedule.share_rows, 1) // self._max_parts
        n_parts = self._max_parts if n_rounds > 1 else 1
        n_rounds = n_rounds if n_parts > 1 else 1
        hands = self._deal(n_parts)
        csr = panel.A.indptr, panel.A.indices, panel.A.data
        panel.clear_tallies()
        for turn in range(n_rounds):
            sums = np.tile(panel.sums, (n_parts, 1, 1))
            intercepts = np.tile(panel.intercepts, (n_parts, 1))
            for part, hand in enumerate(hands):
                chosen = hand[len(hand) * turn // n_rounds : len(hand) * (turn + 1) // n_rounds]
                panel.take_steps(csr, rows, chosen, n_parts, slack, sums[part], intercepts[part])
            panel.sums, panel.intercepts = sums.mean(axis=0), intercepts.mean(axis=0)
        self._active = self._active[~rows.is_idle[self._active]]

    def _deal(self, n_parts: int) -> list[Indices]:
        """Share the active rows among the parts, in runs of neighbours."""
        if n_parts == 1:
            return [self._active]
        runs = np.arange(self._panel.A.n_rows // RUN_ROWS + 1)
        turns = random_uniform(self._schedule.key, self._n_draws, len(runs))[runs // n_parts]
        self._n_draws += len(runs)
        parts = (runs + (turns * n_parts).astype(np.int64)) % n_parts
        return [self._active[parts[self._active // RUN_ROWS] == part] for part in range(n_parts)]
