"""The definition of sweeps in which each step sees the one before it, on one or two threads.

In a round on two threads, each steps on its own rows and its own copy of the model. Both mend the
errors that their rows share, so the sum of their changes would mend these twice. The model moves by
the mean instead, and the rest is *withheld* and released over the next rounds. That is the
alternating direction method of multipliers, which rests only where nothing is withheld.
"""

import math

import numpy as np

from steepest._backends.dual.panel import RUN_ROWS, Panel
from steepest._backends.random.reference import random_permutation, random_uniform
from steepest._base.types import Block, Indices, Vector

_PARTS = 2
# Two parts need enough rows for so many shares, and take at least so many rounds.
_LEAST_SHARES, _LEAST_ROUNDS = 1.5, 2
# A slow release disturbs the steps least, and a quick one keeps up with an easy problem. So what is
# withheld falls in a sweep as the gain last did, and a round releases a share within these limits.
_FIRST_FALL, _LEAST_RELEASE, _MOST_RELEASE = 0.03, 0.3, 0.8


class Replicas:
    def __init__(self, panel: Panel) -> None:
        self._panel, self._schedule = panel, panel.schedule
        self._may_share = panel.schedule.share_rows > 0 and panel.schedule.n_parts > 1
        self._withheld: Block | None = None
        self._fall = _FIRST_FALL
        self._n_draws = 0
        self.wake_rows()

    @property
    def n_active_rows(self) -> int:
        return len(self._active)

    def wake_rows(self) -> None:
        self._active: Indices = self._panel.weighted
        self._last_gain = math.inf

    def has_failed(self) -> bool:
        return False

    def sweep(self, slack: float) -> None:
        """Step on the active rows in a random order, and drop those ``slack`` beyond all bounds."""
        panel = self._panel
        panel.clear_tallies()
        if self._may_share and self.n_active_rows >= _LEAST_SHARES * self._schedule.share_rows:
            self._step_in_rounds(slack)
        else:
            self._step_alone(slack)
        self._active = self._active[~panel.rows.is_idle[self._active]]
        # Parts can undo each other's work. One part alone cannot.
        gain = float(panel.rows.progress[0])
        if gain > self._last_gain:
            self._may_share = False
        if 0 < self._last_gain < math.inf:
            self._fall = gain / self._last_gain
        self._last_gain = gain

    def _step(self, chosen: Indices, slack: float, sums: Block, intercepts: Vector) -> None:
        A, rows = self._panel.A, self._panel.rows
        csr = A.indptr, A.indices, A.data
        self._panel.take_steps(csr, rows, chosen, True, slack, sums, intercepts)

    def _step_alone(self, slack: float) -> None:
        panel = self._panel
        if self._withheld is not None:
            panel.sums += self._withheld
            self._withheld = None
        # This centres the intercepts' penalty on their latest values.
        panel.intercepts += panel.rows.intercept_step * panel.intercept_pulls()
        self._active = self._shuffled(self._active)
        self._step(self._active, slack, panel.sums, panel.intercepts)

    def _step_in_rounds(self, slack: float) -> None:
        panel, hands = self._panel, self._deal()
        withheld = np.zeros_like(panel.sums) if self._withheld is None else self._withheld
        share_rows = self._schedule.share_rows
        n_rounds = max((self.n_active_rows + share_rows) // (_PARTS * share_rows), _LEAST_ROUNDS)
        release = np.clip(1 - self._fall ** (1 / n_rounds), _LEAST_RELEASE, _MOST_RELEASE)
        # The mean halves an intercept's steps, yet its centre must move as far as in a lone sweep.
        intercept_release = np.clip(_PARTS / n_rounds, release, _MOST_RELEASE)
        for turn in range(n_rounds):
            sums = np.tile(panel.sums, (_PARTS, 1, 1))
            intercepts = np.tile(panel.intercepts, (_PARTS, 1))
            for part, hand in enumerate(hands):
                chosen = hand[len(hand) * turn // n_rounds : len(hand) * (turn + 1) // n_rounds]
                self._step(chosen, slack, sums[part], intercepts[part])
            mean = sums.mean(axis=0)
            withheld += mean - panel.sums
            panel.sums = mean + release * withheld
            withheld *= 1 - release
            released = intercept_release * panel.rows.intercept_step * panel.intercept_pulls()
            panel.intercepts = (intercepts.sum(axis=0) + released) / _PARTS
        self._withheld = withheld
        panel.rows.estimates[:] += np.sum(withheld**2, axis=0) / 2

    def _deal(self) -> list[Indices]:
        """Share the active rows among the parts, in runs of neighbours, and shuffle each hand."""
        runs = np.arange(self._panel.A.n_rows // RUN_ROWS + 1)
        turns = random_uniform(self._schedule.key, self._n_draws, len(runs))[runs // _PARTS]
        self._n_draws += len(runs)
        parts = ((runs + (turns * _PARTS).astype(np.int64)) % _PARTS)[self._active // RUN_ROWS]
        return [self._shuffled(self._active[parts == part]) for part in range(_PARTS)]

    def _shuffled(self, rows: Indices) -> Indices:
        """However few the rows are, this takes a draw for each active row."""
        order = random_permutation(self._schedule.key, self._n_draws, len(rows))
        self._n_draws += self.n_active_rows
        return rows[order]
