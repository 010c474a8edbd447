"""Policy iteration, which solves a policy's equations only as closely as is worth while."""

import math

import numpy as np

from steepest._backends.bellman.model import GAPS
from steepest._base.monitor import Monitor
from steepest._base.types import Indices
from steepest.mdp._bounds import shifted
from steepest.mdp._cycles import check_cycles
from steepest.mdp._evaluation import PolicyEquations
from steepest.mdp._gauss_seidel import look_ahead
from steepest.mdp._graph import leading_to
from steepest.mdp._iteration import Iteration

_ROUGH = 1e-3  # the share of the residual that the equations of a new policy may keep
_SETUP_SWEEPS = 4  # the work of copying a policy's rows and the like
# A policy creeps if so many steps in a row each leave this share of the bound, and switch at most
# that share of the states.
_CREEPING_STEPS = 3
_CREEPING_BOUND = 0.7
_CREEPING_STATES = 0.02


class PolicySteps:
    """The steps of policy iteration on a run, between which other methods may take theirs."""

    def __init__(self, run: Iteration) -> None:
        self._run = run
        self._equations = PolicyEquations()
        self._creeping = Monitor(patience=_CREEPING_STEPS)
        self._seen: set[int] = set()
        self._solved: set[int] = set()

    def take(self, max_sweeps: float = math.inf, pairs: Indices | None = None) -> None:
        """Evaluate the given policy, or else the greedy one. A policy met again gets all digits."""
        run = self._run
        run.method = "policy_iteration"
        model = run.model
        pairs = run.pairs if pairs is None else pairs
        if model.discount == 1:
            check_cycles(model, pairs)
            pairs = leading_to(model, pairs, np.flatnonzero(model.terminal))
        # Pairs get new numbers when others are dropped.
        key = hash((len(model.rewards), pairs.tobytes()))
        if key in self._solved:
            run.stuck = True
            return
        is_new = key not in self._seen
        self._seen.add(key)
        # With no discount, any error may make a cheap wait look best.
        is_rough = is_new and model.discount < 1
        goal = max(run.residual_goal, _ROUGH * run.residual if is_rough else 0)
        start = shifted(model, run.step.values, run.shift)
        max_work = max_sweeps * run.backup_work
        found = self._equations.solve_policy(model, pairs, start, goal, max_work)
        if not is_rough and found.work < max_work:
            self._solved.add(key)
        values = np.where(model.terminal, 0.0, found.values)
        before = run.distance
        run.visit(values, found.work / run.backup_work + _SETUP_SWEEPS)
        if run.is_unfinished:
            self._hasten(pairs, before)

    def _hasten(self, pairs: Indices, distance_before: float) -> None:
        """Look ahead, if a border between two ways of acting moves a few states at a time."""
        run = self._run
        n_switched = np.count_nonzero(run.pairs != pairs)
        creeps = 0 < n_switched <= _CREEPING_STATES * len(pairs)
        self._creeping.judge(not creeps or run.distance < _CREEPING_BOUND * distance_before)
        if self._creeping.is_out_of_patience:
            look_ahead(run)


def _first_policy(run: Iteration) -> Indices:
    """Head for the best reward, which a myopic policy would find a step at a time.

    It takes no pair that the bound rules out, since a huge penalty would drown all other values.
    """
    usable = None
    if run.model.discount < 1:
        spread = run.step.most_change - run.step.least_change
        usable = run.step.gaps <= np.float64(spread / (1 - run.model.discount))
    return leading_to(run.model, run.pairs, run.best_states, usable)


def policy_iteration(run: Iteration) -> None:
    run.method = "policy_iteration"
    steps = PolicySteps(run)
    if not run.started:
        run.visit(run.low_values(), detail=GAPS)
        if run.is_unfinished:
            steps.take(pairs=_first_policy(run))
    while run.is_unfinished:
        steps.take()
