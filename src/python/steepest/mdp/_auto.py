"""Chooses each step of a solve by the progress that has been measured for the work counted.

Modified policy iteration is the yardstick. Its rate forecasts the work that is left, and another
method is tried only if that is well above its price, and only for a share of it. Work is counted in
full backups and never timed, so a solve repeats exactly.
"""

import contextlib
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
_POLICY_TURN = 8  # times the work that modified policy iteration has just had


def auto(run: Iteration) -> None:
    if not run.started and not run.is_small:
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
    may_pass = not run.is_small
    if may_pass and forecast > _PASS_PRICE and _is_on_plateau(run):
        may_pass = False
        _pass_while_it_pays(run, forecast)
        forecast = 0
    policies = PolicySteps(run)
    overhead = _POLICY_CALLS / run.backup_work
    price = _FIRST_POLICY_PRICE + overhead
    while run.is_unfinished:
        turn_end = run.n_sweeps + _POLICY_TURN * max(spent, price)
        while run.is_unfinished and forecast > _STEPS * price and run.n_sweeps < turn_end:
            before = run.n_sweeps
            policies.take(forecast / _STEPS)
            price = run.n_sweeps - before + overhead
            forecast -= price
            if may_pass and price > _PASS_PRICE and forecast > _STEPS * _PASS_PRICE:
                may_pass = False
                _pass_while_it_pays(run, 0)
        if run.is_unfinished:
            forecast, spent = _advance(run, _modified.STRETCH)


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
    if not run.is_unfinished:
        return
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
