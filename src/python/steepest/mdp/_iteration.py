"""One run of an iterative method: its latest values, and when it stops."""

import functools
import math
from typing import Self

import numpy as np

from steepest._backends import bellman, improvement
from steepest._backends.bellman.model import CHOICES, GAPS, Model
from steepest._base.monitor import Monitor
from steepest._base.parameters import check_integer
from steepest._base.types import Indices, Vector
from steepest.mdp._bounds import Precision, estimate
from steepest.mdp._cycles import check_cycles
from steepest.mdp._survivors import few_survivors, with_only

# Without max_iter, a solve ends after the work of so many sweeps.
MAX_SWEEPS = 1_000_000
LINEAR_SWEEPS = 200  # what solving a policy's equations counts as
# Within this factor of what rounding allows, so many iterations with no progress end a run.
_NEAR_FLOOR = 1e4
_PATIENCE = 20
_HANDOVER = 1e3  # times what rounding allows, within which a refinement does better than the run
_FIRST_CYCLE_CHECK = 64.0  # sweeps
CALL_WORK = 30_000  # that takes as long as a step's calls from Python


class Budget:
    """The iterations of a whole solve, which may take several runs."""

    def __init__(self, max_iter: int | None, monitor: Monitor) -> None:
        self.max_iter = None if max_iter is None else check_integer("max_iter", max_iter)
        self.monitor = monitor
        self._n_sweeps = 0.0

    @classmethod
    def unlimited(cls) -> Self:
        """Return a silent budget, with only the limit of `MAX_SWEEPS`."""
        return cls(None, Monitor())

    @property
    def spent(self) -> bool:
        if self.max_iter is None:
            return self._n_sweeps >= MAX_SWEEPS
        return self.monitor.count >= self.max_iter

    def record(self, distance: float, n_sweeps: float) -> None:
        self._n_sweeps += n_sweeps
        self.monitor.record(distance)
        self.monitor.advance()

    def revise(self, distance: float) -> None:
        """Replace the distance of the last iteration."""
        self.monitor.history[-1] = distance


def myopic_backup(model: Model) -> bellman.Backup:
    """Return the backup of zeros, which needs no transitions."""
    return bellman.backup(model._replace(discount=0.0), np.zeros(model.n_states))


class Iteration:
    """The latest values of a method, their backup and their distance from the optimum.

    ``model`` and ``pairs`` leave out the pairs that have been dropped. ``choices`` counts them.
    """

    def __init__(self, model: Model, precision: Precision, goal: float, budget: Budget) -> None:
        self.model = model
        self.precision = precision
        self.goal = goal
        self.budget = budget
        self.method = ""
        self.started = False
        self.stuck = False
        self.will_be_refined = False  # if rounding stops it short of the goal
        self.distance = math.inf
        self.floor = 0.0
        self.backup_work = improvement.backup_work(model)
        self.n_sweeps = 0.0  # the work so far, in full backups
        self._sweep = bellman.Sweeper(model)
        self._whole = model
        self._survivors: Indices | None = None  # the whole model's number of each pair
        self._pairs: Indices | None = None  # of the latest step, once they are asked for
        self._stalls = Monitor(patience=_PATIENCE)
        self._next_check = _FIRST_CYCLE_CHECK

    def visit(self, values: Vector, n_sweeps: float = 0, detail: int = CHOICES) -> None:
        """End an iteration that took so many sweeps: back its values up, which bounds the error."""
        before = self.distance
        self.started = True
        self.values = values
        self.back_up(detail)
        self.shift, self.distance, self.floor = estimate(
            self.model.discount, self.precision, self.step
        )
        self.budget.record(self.distance, n_sweeps + 1)
        # Rounding makes the distance wander here, so a lower one does not clear the stalls.
        if before <= self.distance <= _NEAR_FLOOR * self.floor:
            self._stalls.judge(improved=False)
        self.n_sweeps += n_sweeps + 1
        if self.model.discount == 1 and self.n_sweeps >= self._next_check and self.is_unfinished:
            self._next_check = 2 * self.n_sweeps
            check_cycles(self.model, self.pairs)

    def back_up(self, detail: int) -> None:
        """Back the latest values up, in so much detail."""
        self.step = self._sweep(self.values, detail)
        self._pairs = None

    def drop_ruled_out(self) -> None:
        """Drop for good the pairs that the bound rules out, if they are most. It needs the gaps."""
        if self.model.discount == 1 or self.is_small:
            return
        kept = few_survivors(self.step, self.distance)
        if kept is None:
            return
        self._survivors = kept if self._survivors is None else self._survivors[kept]
        self.model = with_only(self.model, kept)
        self.backup_work = improvement.backup_work(self.model)
        self._sweep = bellman.Sweeper(self.model)
        self.back_up(GAPS)

    @functools.cached_property
    def myopic(self) -> bellman.Backup:
        return myopic_backup(self.model)

    @functools.cached_property
    def terminal_states(self) -> Indices:
        return np.flatnonzero(self.model.terminal)

    @property
    def best_states(self) -> Indices:
        """Those with the largest reward."""
        return np.flatnonzero(self.myopic.values == self.myopic.most_change)

    @property
    def low_value(self) -> float:
        """What the least of the states' best rewards adds up to, or 0 if that is less."""
        horizon = self.model.n_states / max(1, self.model.n_states * (1 - self.model.discount))
        return min(self.myopic.least_change, 0) * horizon

    def low_values(self) -> Vector:
        """Return a start below the optimum, so that good news is what spreads."""
        values = np.full(self.model.n_states, self.low_value, float)
        values[self.terminal_states] = 0
        return values

    @property
    def is_unfinished(self) -> bool:
        if not self.started:
            return not self.budget.spent
        if self.distance <= max(self.goal, 2 * self.floor):
            return False
        if self.will_be_refined and self.floor > max(self.goal, self.distance / _HANDOVER):
            return False
        return not (self._stalls.is_out_of_patience or self.stuck or self.budget.spent)

    @property
    def choices(self) -> Indices:
        """The greedy policy of the latest values."""
        if len(self.step.choices) == 0:
            self.back_up(CHOICES)
        if self._survivors is None:
            return self.step.choices
        pairs = self.pairs
        offsets = self._survivors[pairs] - self._whole.first_pair[:-1]
        return np.where(pairs >= 0, offsets, self.step.choices)

    @property
    def pairs(self) -> Indices:
        if len(self.step.choices) == 0:
            self.back_up(CHOICES)
        if self._pairs is None:
            self._pairs = self.model.first_pair[:-1] + self.step.choices
            self._pairs[self.terminal_states] = -1
        return self._pairs

    @property
    def is_small(self) -> bool:
        """Whether a backup takes less time than the calls around it."""
        return self.backup_work < CALL_WORK

    @property
    def residual(self) -> float:
        """About the largest change that a backup would make to the shifted values."""
        return (self.step.most_change - self.step.least_change) / 2

    @property
    def residual_goal(self) -> float:
        """A change in a backup that is small enough, with room to spare."""
        return self.goal * ((1 - self.model.discount) or 1) / 4
