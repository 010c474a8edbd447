"""The best probability of reaching a target within a number of steps."""

import math

import numpy as np

from steepest._backends import bellman
from steepest._backends.bellman.model import TIE, Model
from steepest._base.types import Indices, Integers, Mask, Vector
from steepest.mdp._bounds import SLACK, UNIT
from steepest.mdp._elimination import FLOOR
from steepest.mdp._relative import Bracket


def solve_bounded(
    model: Model, target: Mask, minimize: bool, steps: int
) -> tuple[Bracket, Integers]:
    """The target is terminal in the model, which has no rewards.

    Return the first step's answer, and each later step, state and pair at which the policy changes.
    """
    sign = -1.0 if minimize else 1.0
    sweep = bellman.Sweeper(model)
    values = sign * target
    # These are 1 where the target can be reached, and where it can be missed, and otherwise 0.
    may_reach = target.astype(float)
    may_miss = 1 - may_reach
    is_settled = False
    pairs = model.pairs_of(np.zeros(model.n_states, np.int64))
    switches: list[Integers] = []
    for step in range(steps - 1, -1, -1):
        if not is_settled:
            before = may_reach, may_miss
            may_reach, evasive = _spread(sweep, may_reach, sign)
            may_miss, safe = _spread(sweep, may_miss, -sign)
            is_settled = np.array_equal(before, (may_reach, may_miss))
            # Rounding must not trade a sure outcome for one that is nearly so.
            is_sure, sure_choices = (may_reach == 0, evasive) if minimize else (may_miss == 0, safe)
        backup = sweep(values)
        following = pairs
        pairs = model.pairs_of(np.where(is_sure, sure_choices, backup.choices))
        changed = np.flatnonzero(pairs != following)
        if len(changed) and step < steps - 1:
            switches.append(_switches(step + 1, changed, following))
        previous, values = values, np.where(target, sign, backup.values)
        if is_settled and np.array_equal(previous, values):
            break
    longest = int(np.diff(model.first_entry).max(initial=0))
    # A step rounds, its rows sum to 1 only up to rounding, and it may take an action that ties.
    error = math.expm1(min(SLACK * steps * ((4 * longest + 4) * UNIT + 2 * TIE), 1.0))
    is_open = (may_reach > 0) & (may_miss > 0)
    values = np.where(is_open, np.abs(values).clip(0, 1), may_reach)
    slack = is_open * (2 * error * values + FLOOR if error < 1 / 2 else 1.0)
    bracket = Bracket(values, (values - slack).clip(0), (values + slack).clip(0, 1), pairs)
    return bracket, np.concatenate([np.empty((0, 3), np.int64), *switches[::-1]])


def _switches(step: int, states: Indices, pairs: Indices) -> Integers:
    return np.column_stack([np.full(len(states), step), states, pairs[states]])


def _spread(sweep: bellman.Sweeper, flags: Vector, sign: float) -> tuple[Vector, Indices]:
    """Flag the states of which some action, or with -1 every action, may lead to a flagged one."""
    backup = sweep(sign * flags)
    return np.where(sweep.model.terminal, flags, backup.values != 0), backup.choices
