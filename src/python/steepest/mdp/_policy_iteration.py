"""Policy iteration, which solves a policy's equations only as closely as is worth while."""

import math

import numpy as np

from steepest._base.types import Indices
from steepest.mdp._bounds import shifted
from steepest.mdp._cycles import check_cycles
from steepest.mdp._evaluation import PolicyEquations
from steepest.mdp._gauss_seidel import look_ahead
from steepest.mdp._graph import leading_to
from steepest.mdp._iteration import Iteration

_ROUGH = 1e-3  # the share of the residual that the equations of a new policy may keep
_SETUP_SWEEPS = 4  # the work of copying a policy's rows and the like
# A greedy step gets help from in-place sweeps after so many policies, on a model of so many states.
_UNAIDED_POLICIES = 2
_UNAIDED_STATES = 300


class PolicySteps:
    """The steps of policy iteration on a run, between which other methods may take theirs."""

    def __init__(self, run: Iteration) -> None:
        self._run = run
        self._equations = PolicyEquations()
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
        key = hash(pairs.tobytes())
        if key in self._solved:
            run.stuck = True
            return
        is_new = key not in self._seen
        self._seen.add(key)
        goal = max(run.residual_goal, _ROUGH * run.residual if is_new else 0)
        start = shifted(model, run.step.values, run.shift)
        max_work = max_sweeps * run.backup_work
        found = self._equations.solve_policy(model, pairs, start, goal, max_work)
        if not is_new and found.work < max_work:
            self._solved.add(key)
        values = np.where(model.terminal, 0.0, found.values)
        run.visit(values, found.work / run.backup_work + _SETUP_SWEEPS)
        is_slow = len(self._seen) > _UNAIDED_POLICIES and model.n_states > _UNAIDED_STATES
        if is_new and is_slow and run.is_unfinished:
            look_ahead(run)


def policy_iteration(run: Iteration) -> None:
    run.method = "policy_iteration"
    steps = PolicySteps(run)
    if not run.started:
        run.visit(run.low_values())
        if run.is_unfinished:
            # The first policy heads for the best reward. A myopic one finds it a step at a time.
            steps.take(pairs=leading_to(run.model, run.pairs, run.best_states))
    while run.is_unfinished:
        steps.take()
