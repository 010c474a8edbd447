"""Chooses each step of a solve by the progress that has been measured for the work counted.

Modified policy iteration is the yardstick. Its rate forecasts the work that is left, and another
method is tried only if that is well above its price, and only for a share of it. Work is counted in
full backups and never timed, so a solve repeats exactly.
"""

import math

import numpy as np

from steepest._base.monitor import Monitor
from steepest.mdp import _modified
from steepest.mdp._gauss_seidel import LEVELS, first_layout, passes
from steepest.mdp._iteration import Iteration
from steepest.mdp._policy_iteration import PolicySteps

_PROBE_SWEEPS = 3  # that give the first forecast
# The least forecast that is worth a pass of Gauss-Seidel: on a plateau, and otherwise.
_PLATEAU_PRICE = 60
_PASS_PRICE = 400
_GOOD_PASS = 10  # the factor by which it lowers the bound
_POOR_PASSES = 2
# Changes are level within this share of their spread, as seen in so many states.
_LEVEL = 1e-5
_SAMPLE = 500
_FIRST_POLICY_PRICE = 25  # sweeps, until a step of policy iteration has been counted
_POLICIES = 6  # that policy iteration is expected to need
_POLICY_TURN = 8  # times the work that modified policy iteration has just had


def auto(run: Iteration) -> None:
    if not run.started:
        _modified.start(run)
    if not run.is_unfinished:
        return
    forecast, _ = _advance(run, _PROBE_SWEEPS)
    may_pass = not run.is_small
    policies = PolicySteps(run)
    price = _FIRST_POLICY_PRICE * run.call_factor
    if may_pass and run.is_unfinished and forecast > _PLATEAU_PRICE and _is_on_plateau(run):
        may_pass = False
        _pass_while_it_pays(run)
    while run.is_unfinished:
        forecast, spent = _advance(run, _modified.STRETCH)
        if may_pass and run.is_unfinished and forecast > _PASS_PRICE:
            may_pass = False
            _pass_while_it_pays(run)
        turn_end = run.n_sweeps + _POLICY_TURN * max(spent, price)
        while run.is_unfinished and forecast > _POLICIES * price and run.n_sweeps < turn_end:
            before = run.n_sweeps
            policies.take(forecast / _POLICIES)
            price = (run.n_sweeps - before) * run.call_factor
            forecast -= price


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


def _pass_while_it_pays(run: Iteration) -> None:
    layout = first_layout(run)
    if layout.level * LEVELS > run.model.n_states:
        return
    stalls = Monitor(patience=_POOR_PASSES)
    for before, _ in passes(run, layout):
        if run.distance > before / _GOOD_PASS:
            stalls.judge(improved=False)
        if stalls.is_out_of_patience:
            return
