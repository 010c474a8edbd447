"""Resolves the values that differ from those around them by less than the error bound.

A state's baseline is what its best reward would add up to, if it came at every step. Far from any
other reward, a value is its baseline and a tiny excess, and the excess alone decides the action.
So such states get a model of their own, whose values are the excesses, scaled up. Those that are
still too small in it get another, which takes them past the range of a float.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from steepest._backends import bellman, graph, vectors
from steepest._backends.bellman.model import TIE, Model, Rows, owners
from steepest._backends.improvement import backup_work
from steepest._base.types import Indices, Mask, Vector
from steepest.mdp._auto import auto
from steepest.mdp._bounds import UNIT, Precision, precision_of
from steepest.mdp._discounted import Answer
from steepest.mdp._faults import NoFiniteValueError
from steepest.mdp._gauss_seidel import layout_from, sweep_in_place
from steepest.mdp._graph import take_rows
from steepest.mdp._iteration import LINEAR_SWEEPS, Budget, Iteration, myopic_backup
from steepest.mdp._numbering import renumbered
from steepest.mdp._tolerance import DEFAULT_TOL, Tolerance, default_tolerance

# In error bounds: an excess that may lead to the wrong action, and one that others can build on.
_DOUBTFUL = 1e2
_TRUSTED = 1e5
_TIGHTER = _DOUBTFUL / _TRUSTED
_SETTLED = 1e-8  # the most that a sweep may change an excess, as a share of it
_MAX_PASSES = 12  # of Gauss-Seidel, before a part is handed to the whole solver
_SMALLEST = 1e-280  # an excess that has lost no digits to underflow
_HOPELESS = -1e100  # a reward that scaling need not lower further
_BLOCK = 2**16
_RENUMBERED_WORK = 200_000  # of a backup, below which the numbering hardly matters
_LONG_HORIZON = 100  # steps, past which a solve takes so many backups that less work counts


class Solver(Protocol):
    def __call__(
        self,
        model: Model,
        precision: Precision,
        method: Callable[[Iteration], None],
        tol: float,
        budget: Budget,
        start: Vector | None = None,
    ) -> Answer: ...


class Request(NamedTuple):
    """What the caller asks of a solve."""

    method: Callable[[Iteration], None]
    tol: float | None
    budget: Budget
    default_share: float = DEFAULT_TOL


class Resolved(NamedTuple):
    answer: Answer
    tol: float  # that its error bound is held to
    undecided: bool  # whether the budget ran out before small values were resolved

    @property
    def converged(self) -> bool:
        return self.answer.error_bound <= self.tol and not self.undecided


def solve_and_resolve(
    solver: Solver, model: Model, precision: Precision, request: Request
) -> Resolved:
    """Meet the tolerance and then, unless it asks for no more than the default, small values."""
    least_work = _RENUMBERED_WORK * min(1, _LONG_HORIZON * (1 - model.discount))
    local = renumbered(model) if backup_work(model) > least_work else None
    if local is None:
        return _solve_and_resolve(solver, model, precision, request)
    try:
        resolved = _solve_and_resolve(solver, local.model, precision, request)
    except NoFiniteValueError as error:
        raise NoFiniteValueError(int(local.order[error.state]), error.problem) from None
    found = resolved.answer
    found = found._replace(values=local.restore(found.values), choices=local.restore(found.choices))
    return resolved._replace(answer=found)


def _solve_and_resolve(
    solver: Solver, model: Model, precision: Precision, request: Request
) -> Resolved:
    method, tol, budget, default_share = request
    if tol is not None and tol >= default_share:
        return Resolved(solver(model, precision, method, tol, budget), tol, False)
    myopic = myopic_backup(model)
    default = default_tolerance(myopic, default_share)
    aim, enough = default if tol is None else Tolerance(tol, tol)
    found = solver(model, precision, method, aim, budget)
    if tol is None and model.discount == 1:
        # The best reward may be that of a cheap wait, which says nothing of the values.
        enough = max(enough, default_share * float(np.abs(found.values).max()) / model.n_states)
    if found.error_bound > enough or (tol is not None and tol >= default.aim):
        return Resolved(found, enough, False)
    plateaus = _Plateaus(model, myopic)
    if not plateaus.are_in_doubt(found):
        return Resolved(found, enough, False)
    tighter = _TIGHTER * default.aim
    if found.error_bound > tighter and not budget.spent:
        better = solver(model, precision, auto, tighter, budget, found.values)
        if better.error_bound < found.error_bound:
            found = better._replace(method=found.method)
    values, choices, finished = plateaus.resolve(found, solver, budget)
    bound = found.error_bound + (1 + 4 * UNIT) * float(np.abs(values - found.values).max())
    found = found._replace(choices=choices)
    if bound <= enough:
        found = found._replace(values=values, error_bound=bound)
    budget.revise(found.error_bound)
    return Resolved(found, enough, tol is None and not finished)


class _Plateaus:
    def __init__(self, model: Model, myopic: bellman.Backup) -> None:
        self._model = model
        # With no discount, only a reward of 0 can come at every step.
        self._horizon = 1 / (1 - model.discount) if model.discount < 1 else 0.0
        self._rates = myopic.values if model.discount < 1 else np.zeros(model.n_states)
        self._baselines = vectors.multiply(self._horizon, self._rates)
        self._largest_baseline = self._horizon * myopic.magnitude

    def _within(self, found: Answer, n_bounds: float) -> Mask:
        """Flag the states whose excess is within so many bounds, or is lost in a tie."""
        excesses = vectors.combine(1, found.values, -1, self._baselines)
        np.abs(excesses, out=excesses)
        within = excesses <= n_bounds * found.error_bound
        # Few states are so near that a tie decides, and the largest baseline shows which may be.
        tie = TIE * self._horizon
        may_tie = excesses <= n_bounds * (found.error_bound + tie * self._largest_baseline)
        states = np.flatnonzero(may_tie & ~within)
        blur = found.error_bound + tie * np.abs(self._baselines[states])
        within[states] = excesses[states] <= n_bounds * blur
        return within & ~self._model.terminal if within.any() else within

    def are_in_doubt(self, found: Answer) -> bool:
        """Whether a state with a doubtful excess leads to another of about the same value."""
        doubtful = self._within(found, _DOUBTFUL)
        if np.count_nonzero(doubtful) < 2 or self._model.discount == 0:
            return False
        pairs = np.flatnonzero(np.repeat(doubtful, np.diff(self._model.first_pair)))
        for state, rows in self._blocks(pairs):
            source = state[owners(rows.first_entry)]
            following = rows.successors
            moves = doubtful[following] & (following != source) & (rows.probabilities > 0)
            steps = self._baselines[following[moves]] - self._baselines[source[moves]]
            if (np.abs(steps) <= _DOUBTFUL * found.error_bound).any():
                return myopic_backup(self._excess_model(found, doubtful)).magnitude > 0
        return False

    def _blocks(self, pairs: Indices) -> Iterator[tuple[Indices, Rows]]:
        """Yield the states and the rows of some pairs, in blocks that take little memory."""
        model = self._model
        for start in range(0, len(pairs), _BLOCK):
            block = pairs[start : start + _BLOCK]
            state = np.searchsorted(model.first_pair, block, "right") - 1
            yield state, take_rows(model, model.rows_of(block))

    def _excess_model(self, found: Answer, inside: Mask) -> Model:
        """Shape the rewards by the baselines, in terms that are exactly 0 on a plateau."""
        model = self._model
        rewards = bellman.shaped_rewards(model, self._rates, inside, model.discount * self._horizon)
        return _part(model._replace(rewards=rewards), inside, found.values - self._baselines)

    def resolve(
        self, found: Answer, solver: Solver, budget: Budget
    ) -> tuple[Vector, Indices, bool]:
        """Return better values and choices, and whether the budget sufficed."""
        values = found.values.copy()
        choices = found.choices.copy()
        inside = self._within(found, _TRUSTED)
        part = self._excess_model(found, inside)
        states = np.flatnonzero(inside)
        scale = 1.0
        finished = False
        while not finished:
            size = myopic_backup(part).magnitude or 1.0
            with np.errstate(over="ignore"):
                np.maximum(part.rewards / size, _HOPELESS, out=part.rewards)
            scale *= size
            solved = _solve_part(part, solver, budget, found.error_bound)
            if solved is None:
                break
            excess, least = solved
            values[states] = self._baselines[states] + scale * excess[:-1]
            choices[states] = bellman.backup(part, excess).choices[:-1]
            small = np.abs(excess[:-1]) < least
            # Below the range of a float, only a choice of action is left to gain.
            is_moot = scale * least == 0 and len(part.rewards) == len(states)
            finished = is_moot or np.count_nonzero(small) in (0, len(states))
            if not finished:
                part = _part(part, np.append(small, False), excess)
                states = states[small]
        lowest = found.values - found.error_bound
        highest = found.values + found.error_bound
        return values.clip(lowest, highest), choices, finished


def _part(model: Model, inside: Mask, values: Vector) -> Model:
    """Keep the states inside. A step out earns the value there, and leads to one last state."""
    rewards = bellman.action_values(model, np.where(inside, 0.0, values))
    return graph.keep_states(model._replace(rewards=rewards), inside)


def _solve_part(
    part: Model, solver: Solver, budget: Budget, bound: float
) -> tuple[Vector, float] | None:
    """Return the values of a model whose best rewards are within 1, and the least to trust.

    A sweep only adds up a state's neighbours, so from zeros it gets a tiny value to as many digits
    as a large one. A linear solve does not, but is not held up by a model that mixes slowly.
    Return None if the budget runs out. Each iteration goes into its history as ``bound``.
    """
    values = np.zeros(part.n_states)
    best_rewards = myopic_backup(part).values
    if not best_rewards.any():
        return values, _SMALLEST
    layout = layout_from(part, np.flatnonzero(best_rewards))
    for _ in range(_MAX_PASSES):
        if budget.spent:
            return None
        n_sweeps = sweep_in_place(part, values, layout, _SETTLED * _SMALLEST, relative=_SETTLED / 4)
        budget.record(bound, n_sweeps + 1)
        changes = np.abs(bellman.backup(part, values).values - values)
        if (changes <= _SETTLED * (np.abs(values) + np.abs(best_rewards) + _SMALLEST)).all():
            return values, _SMALLEST
    if budget.spent:
        return None
    found = solver(part, precision_of(part), auto, _SETTLED / _TRUSTED, Budget.unlimited(), values)
    budget.record(bound, LINEAR_SWEEPS)
    return found.values, _TRUSTED * found.error_bound
