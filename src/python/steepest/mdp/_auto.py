"""Chooses each step of a solve by its measured progress and its counted work.

Modified policy iteration is the yardstick. Its rate forecasts the work that is left, and another
method is tried only if that is well above its price, and for no longer than that. Work is counted
in full backups and never timed, so a solve repeats exactly on the same number of threads.
"""

import contextlib
import math
from typing import NamedTuple

import numpy as np

from steepest._backends.bellman.model import Model
from steepest._base.config import thread_count
from steepest._base.monitor import Monitor
from steepest._base.types import Indices, Vector
from steepest.mdp import _modified
from steepest.mdp._bounds import precision_of, shifted
from steepest.mdp._components import solve_in_order
from steepest.mdp._faults import NoFiniteValueError
from steepest.mdp._gauss_seidel import GOOD_PASS, LEVELS, first_layout, passes
from steepest.mdp._iteration import CALL_WORK, Budget, Iteration
from steepest.mdp._numbering import FEW_STATES
from steepest.mdp._policy_iteration import PolicySteps

_PROBE_SWEEPS = 3  # that give the first forecast
_COMPONENT_SHARE = 0.25  # of the goal, which each component aims for
_PASS_PRICE = 60  # sweeps, for a layout and a pass of Gauss-Seidel
_HARMFUL_PASS = 10  # the factor by which it raises the bound
# Changes are level within this share of their spread, as seen in so many states.
_LEVEL = 1e-5
_SAMPLE = 500
_POLICY_CALLS = 3 * CALL_WORK
_LAST_POLICIES = 2  # that are expected once policy iteration has had a turn, or a policy settles
_SETTLED = 1e-4  # the share of the states that may switch between two forecasts
_POLICY_TURN = 12  # steps, after which modified policy iteration gives a new forecast
# A policy is wide if this share of the states leads further than so many states away.
_WIDE_SHARE = 0.25
_FAR = 16


class _Outlook(NamedTuple):
    """What is expected of policy iteration, until its work has been counted."""

    price: float  # of a step
    n_steps: int
    wait: float  # the work that modified policy iteration gets first
    handicap: float = 1  # the factor by which threads raise the price and the wait


# The equations of a narrow policy have exact factors, as sparse as they are.
_NARROW = _Outlook(price=25, n_steps=6, wait=0)
_WIDE = _Outlook(price=100, n_steps=20, wait=100)


def auto(run: Iteration) -> None:
    if not run.started:
        _by_components(run)
    _by_progress(run)


def _by_components(run: Iteration) -> None:
    def solve_large(component: Model) -> Vector:
        budget = Budget(run.budget.max_iter, Monitor())
        part = Iteration(component, precision_of(component), _COMPONENT_SHARE * run.goal, budget)
        _by_progress(part)
        return shifted(component, part.step.values, part.shift)

    # The whole model then raises again, with the state's own number.
    with contextlib.suppress(NoFiniteValueError):
        values = solve_in_order(run.model, solve_large)
        if values is not None and run.is_unfinished:
            run.method = "gauss_seidel"
            run.visit(values, 1)


def _by_progress(run: Iteration) -> None:
    n_policy_sweeps = 0 if run.started else _modified.start(run)
    if not run.is_unfinished:
        return
    # On a plateau, one more step would show nothing new.
    if n_policy_sweeps > 0 and run.model.discount < 1 and _is_on_plateau(run):
        spread = run.myopic.most_change - run.myopic.least_change
        forecast = _forecast(run, spread / 2 / (1 - run.model.discount), 0, n_policy_sweeps)
    else:
        forecast = _advance(run, _PROBE_SWEEPS)
    rivals = _Rivals(run)
    if forecast > _PASS_PRICE and _is_on_plateau(run):
        rivals.pass_once()
        forecast = 0
    while run.is_unfinished:
        rivals.take_turn(forecast)
        if run.is_unfinished:
            forecast = _advance(run)


class _Rivals:
    """Policy iteration and Gauss-Seidel, and what they have cost on this model."""

    def __init__(self, run: Iteration) -> None:
        self._run = run
        self._policies = PolicySteps(run)
        self._outlook: _Outlook | None = None
        self._may_pass = not run.is_small
        self._last_choices: Indices | None = None

    def take_turn(self, forecast: float) -> None:
        """Take steps of policy iteration, if the forecast pays for as many as are expected."""
        run = self._run
        if forecast <= _NARROW.price:
            return
        self._outlook = self._outlook or _outlook_of(run)
        price, n_steps, wait, handicap = self._outlook
        is_settled = self._has_settled()
        if is_settled:
            n_steps = min(n_steps, _LAST_POLICIES)
            # No news is spreading, so a pass of Gauss-Seidel has none to carry.
            self._may_pass = False
        overhead = _POLICY_CALLS / run.backup_work
        if run.n_sweeps < wait or forecast <= n_steps * (price + overhead):
            return
        if price > _PASS_PRICE:
            self.pass_once()
        # A pass of Gauss-Seidel gains from threads as sweeps do, so only what follows is put off.
        if run.n_sweeps < handicap * wait or forecast <= n_steps * (handicap * price + overhead):
            return
        turn_end = run.n_sweeps + forecast
        for _ in range(_POLICY_TURN):
            before = run.n_sweeps
            if not run.is_unfinished or before >= turn_end:
                break
            self._policies.take(forecast / min(n_steps, _NARROW.n_steps))
            price = run.n_sweeps - before
        self._outlook = _Outlook(price, min(n_steps, _LAST_POLICIES), 0)

    def _has_settled(self) -> bool:
        last, choices = self._last_choices, self._run.choices
        self._last_choices = choices
        return last is not None and int(np.count_nonzero(choices != last)) <= _SETTLED * len(last)

    def pass_once(self) -> None:
        if self._may_pass:
            self._may_pass = False
            _pass_while_it_pays(self._run)


def _outlook_of(run: Iteration) -> _Outlook:
    is_wide = run.model.n_states > FEW_STATES and _is_wide(run.model, run.pairs)
    outlook = _WIDE._replace(handicap=_handicap(run)) if is_wide else _NARROW
    has_choices = len(run.model.rewards) > np.count_nonzero(~run.model.terminal)
    return outlook if has_choices else outlook._replace(n_steps=1, wait=0)


def _handicap(run: Iteration) -> float:
    """How many times more the threads speed up a wide policy's sweeps than its equations.

    Each cut between two threads' states makes the incomplete factors worse, and the search for a
    policy's order has one thread.
    """
    return math.sqrt(min(thread_count(), max(run.backup_work / CALL_WORK, 1)))


def _is_wide(model: Model, pairs: Indices) -> bool:
    """Whether many states lead far away, other than to where the next state leads too."""
    states = np.flatnonzero((pairs[:-1] >= 0) & (pairs[1:] >= 0))
    states = states[:: len(states) // _SAMPLE | 1]
    rows = model.rows_of(pairs[np.stack([states, states + 1])])
    first = model.first_entry[rows]
    last = model.first_entry[rows + 1] - 1
    own, following = model.successors[np.stack([first, (first + last) // 2, last], axis=1)]
    is_far = (np.abs(own - states) > _FAR) & (own != following)
    return int(is_far.any(axis=0).sum()) > _WIDE_SHARE * len(states)


def _advance(run: Iteration, max_sweeps: float | None = None) -> float:
    """Take a step of modified policy iteration. Return the work that seems to be left."""
    distance = run.distance
    before = run.n_sweeps
    n_policy_sweeps = _modified.advance(run, max_sweeps)
    return _forecast(run, distance, before, n_policy_sweeps)


def _forecast(run: Iteration, distance: float, before: float, n_policy_sweeps: int) -> float:
    """Extend the latest step, which began at this distance and after this much work."""
    spent = run.n_sweeps - before
    if not run.is_unfinished:
        return 0.0
    # The bound may rise while the policy changes, but the error falls at least by the discount.
    gain = (1 - run.model.discount) * n_policy_sweeps
    if run.distance < distance < math.inf:
        gain = max(gain, math.log(distance / run.distance))
    left = math.log(run.distance / max(run.goal, run.floor)) if run.floor < math.inf else math.inf
    return spent * left / gain if gain > 0 else math.inf


def _is_on_plateau(run: Iteration) -> bool:
    """Whether most values change alike, as they do until news of a goal reaches them.

    A small model does not count, since a pass over it costs mostly calls.
    """
    if run.is_small:
        return False
    stride = run.model.n_states // _SAMPLE + 1
    changes = run.step.values[::stride] - run.values[::stride]
    deviation = _middle(np.abs(changes - _middle(changes)))
    return bool(deviation <= _LEVEL * (run.step.most_change - run.step.least_change))


def _middle(sample: Vector) -> float:
    """Return a median, in a fraction of the time that `np.median` takes on so few."""
    return float(np.sort(sample)[len(sample) // 2])


def _pass_while_it_pays(run: Iteration) -> None:
    """Stop at the first poor pass, and undo it if it has done harm.

    Where values flow one way, every pass is a good one. Elsewhere a pass costs more than it gains.
    """
    layout = first_layout(run)
    if layout.level * LEVELS > run.model.n_states:
        return
    values = run.values
    for before, _ in passes(run, layout):
        if run.distance > _HARMFUL_PASS * before:
            run.visit(values)
            return
        if run.distance > before / GOOD_PASS:
            return
        values = run.values
