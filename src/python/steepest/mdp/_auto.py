"""Chooses each step of a solve by the progress that has been measured for the work counted.

Modified policy iteration is the yardstick. Its rate forecasts the work that is left, and another
method is tried only if that is well above its price, and only for a share of it. Work is counted in
full backups and never timed, so a solve repeats exactly.
"""

import contextlib
import functools
import math

import numpy as np

from steepest._backends.bellman.model import Model
from steepest._base.monitor import Monitor
from steepest._base.types import Vector
from steepest.mdp import _modified
from steepest.mdp._bounds import precision_of, shifted
from steepest.mdp._components import solve_in_order
from steepest.mdp._faults import NoFiniteValueError
from steepest.mdp._gauss_seidel import LEVELS, first_layout, passes
from steepest.mdp._iteration import CALL_WORK, Budget, Iteration
from steepest.mdp._numbering import stray_share
from steepest.mdp._policy_iteration import PolicySteps

_PROBE_SWEEPS = 3  # that give the first forecast
_COMPONENT_SHARE = 0.25  # of the goal, which each component aims for
_PASS_PRICE = 60  # sweeps, for a layout and a pass of Gauss-Seidel
_GOOD_PASS = 10  # the factor by which it lowers the bound
_POOR_PASSES = 2
# Changes are level within this share of their spread, as seen in so many states.
_LEVEL = 1e-5
_SAMPLE = 500
_FIRST_POLICY_PRICE = 25  # sweeps, until a step of policy iteration has been counted
_POLICY_CALLS = 3 * CALL_WORK
_STEPS = 6  # of another method, which the forecast must pay for
_DEARER = 2  # than the last, that a step may be before it is cut short
# Where this share of the moves is to distant states, paths are short and factors are dear, so
# modified policy iteration first gets so many sweeps.
_SCATTERED = 0.5
_SCATTERED_SWEEPS = 100
_POLICY_TURN = 8  # times the work that modified policy iteration has just had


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
    if not run.started:
        _modified.start(run)
    if not run.is_unfinished:
        return
    forecast, spent = _advance(run, _PROBE_SWEEPS)
    rivals = _Rivals(run)
    if forecast > _PASS_PRICE and not run.is_small and _is_on_plateau(run):
        rivals.pass_once(forecast)
        forecast = 0
    while run.is_unfinished:
        rivals.take_turn(forecast, spent)
        if run.is_unfinished:
            forecast, spent = _advance(run, _modified.STRETCH)


class _Rivals:
    """Policy iteration and Gauss-Seidel, and what they have cost on this model."""

    def __init__(self, run: Iteration) -> None:
        self._run = run
        self._policies = PolicySteps(run)
        self._overhead = _POLICY_CALLS / run.backup_work
        self._price = _FIRST_POLICY_PRICE + self._overhead
        self._n_steps = _STEPS if len(run.model.rewards) > run.model.n_states else 1
        self._may_pass = not run.is_small

    def take_turn(self, forecast: float, spent: float) -> None:
        """Take steps of policy iteration, while the forecast pays for them and the turn lasts."""
        run = self._run
        if forecast <= self._n_steps * self._price:
            return
        if run.n_sweeps < _SCATTERED_SWEEPS and self._is_scattered:
            return
        turn_end = run.n_sweeps + _POLICY_TURN * max(spent, self._price)
        while forecast > self._n_steps * self._price and run.n_sweeps < turn_end:
            allowed = min(forecast / self._n_steps, _DEARER * self._price)
            before = run.n_sweeps
            self._policies.take(allowed)
            cost = run.n_sweeps - before
            self._price = self._overhead + (cost if cost < allowed else _DEARER * cost)
            forecast -= cost
            if self._price > _PASS_PRICE and forecast > _STEPS * max(self._price, _PASS_PRICE):
                self.pass_once(0)
            if not run.is_unfinished:
                return

    def pass_once(self, forecast: float) -> None:
        if self._may_pass and self._run.is_unfinished:
            self._may_pass = False
            _pass_while_it_pays(self._run, forecast)

    @functools.cached_property
    def _is_scattered(self) -> bool:
        return not self._run.is_small and stray_share(self._run.model) > _SCATTERED


def _advance(run: Iteration, max_sweeps: float) -> tuple[float, float]:
    """Take a step of modified policy iteration. Return the work that is left, and its own."""
    distance = run.distance
    before = run.n_sweeps
    n_policy_sweeps = _modified.advance(run, max_sweeps)
    spent = run.n_sweeps - before
    if not run.is_unfinished:
        return 0.0, spent
    # The bound may rise while the policy changes, but the error falls at least by the discount.
    gain = (1 - run.model.discount) * n_policy_sweeps
    if run.distance < distance < math.inf:
        gain = max(gain, math.log(distance / run.distance))
    left = math.log(run.distance / max(run.goal, run.floor)) if run.floor < math.inf else math.inf
    return spent * left / gain if gain > 0 else math.inf, spent


def _is_on_plateau(run: Iteration) -> bool:
    """Whether most values change alike, as they do until news of a goal reaches them."""
    stride = run.model.n_states // _SAMPLE + 1
    changes = run.step.values[::stride] - run.values[::stride]
    deviation = np.median(np.abs(changes - np.median(changes)))
    return bool(deviation <= _LEVEL * (run.step.most_change - run.step.least_change))


def _pass_while_it_pays(run: Iteration, forecast: float) -> None:
    """A poor pass gets a second chance if the forecast is long, and is undone if it does harm."""
    layout = first_layout(run)
    if layout.level * LEVELS > run.model.n_states:
        return
    values = run.values
    distance = run.distance
    stalls = Monitor(patience=_POOR_PASSES if forecast > _STEPS * _PASS_PRICE else 1)
    for before, _ in passes(run, layout):
        if run.distance > before / _GOOD_PASS:
            stalls.judge(improved=False)
        if stalls.is_out_of_patience:
            break
    if run.is_unfinished and run.distance > _GOOD_PASS * distance:
        run.visit(values)
