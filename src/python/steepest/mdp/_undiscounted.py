"""Solves a model whose discount is 1, where no series bounds the error."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from steepest._backends import bellman
from steepest._backends.bellman.model import Model, owners
from steepest._base.types import Indices, Mask, Vector
from steepest.mdp._auto import auto
from steepest.mdp._bounds import UNIT, Precision, recentred
from steepest.mdp._cycles import CANCELS
from steepest.mdp._discounted import Answer
from steepest.mdp._end_components import Merged, end_components, with_stops
from steepest.mdp._endings import where_every_policy_ends, where_some_policy_ends
from steepest.mdp._faults import NoFiniteValueError
from steepest.mdp._graph import chain_of, leading_to
from steepest.mdp._iteration import Budget, Iteration
from steepest.mdp._plateaus import Request, Resolved, solve_and_resolve

_MAX_ATTEMPTS = 6
# An episode is first guessed to take so many steps for each state, of at least so many states.
_STEPS_PER_STATE = 100
_LEAST_STATES = 100
_LEAST_MARGIN = 16  # roundings
_FAILED_WIDTH = 1000  # tolerances, which a margin that gives no bracket counts as
_STRICT = 0.99  # the largest residual, as a share of the margin


class _Strict(NamedTuple):
    """Values that a backup moves strictly one way, and their greedy policy."""

    values: Vector
    pairs: Indices


def solve_undiscounted(
    model: Model, precision: Precision, request: Request, miss_value: float | None
) -> Resolved:
    """``miss_value`` is what a run that misses every terminal state is worth.

    If it is None, such a run is worth the sum of its rewards.
    """
    may_rest = miss_value is None
    labels: Indices = np.arange(model.n_states)
    idle = model.rewards == 0
    if idle.any():
        labels, idle = end_components(model, idle)
    ends = model.terminal
    if may_rest:
        resting_states = owners(model.first_pair)[idle]
        ends[resting_states] = True
    if may_rest and not ends.any():
        raise NoFiniteValueError(0, "can never reach a terminal state, nor rest at no reward")
    if miss_value == math.inf:
        finite = where_every_policy_ends(model, ends)
    else:
        finite = where_some_policy_ends(model, ends)
    if may_rest:
        _check_losing(model, precision, finite.infinite)
    merged = Merged(finite.model, labels, idle[finite.kept], may_rest)
    resolved, pairs = _solve_merged(merged, precision, request)
    pairs = finite.original_pairs(pairs)
    resolved.answer.values[finite.infinite] = -math.inf if may_rest else miss_value
    choices = np.maximum(pairs - model.first_pair[:-1], 0)
    return resolved._replace(answer=resolved.answer._replace(choices=choices))


def _solve_merged(
    merged: Merged, precision: Precision, request: Request
) -> tuple[Resolved, Indices]:
    """Return the values and the chosen pairs of the model that was merged."""
    model = merged.model
    try:
        resolved = solve_and_resolve(_solve_proper, model, precision, request)
    except NoFiniteValueError as error:
        raise NoFiniteValueError(
            int((merged.labels == error.state).argmax()), error.problem
        ) from None
    found = resolved.answer
    pairs = leading_to(model, model.pairs_of(found.choices), np.flatnonzero(model.terminal))
    found = found._replace(values=found.values[merged.labels])
    return resolved._replace(answer=found), merged.original_pairs(pairs)


def _check_losing(model: Model, precision: Precision, doomed: Mask) -> None:
    """Raise unless every cycle of the doomed states loses, which makes their values -inf.

    If each of them may also stop for nothing, a solve meets any other cycle, and raises.
    """
    usable = doomed[owners(model.first_pair)]
    if not (model.rewards[usable] > 0).any():
        return
    _, stays = end_components(model, usable)
    cyclic = np.flatnonzero(stays)
    if not (model.rewards[cyclic] > 0).any():
        return
    states = np.append(owners(model.first_pair)[cyclic], np.flatnonzero(doomed))
    origins = np.append(cyclic, np.full(doomed.sum(), -1))[np.argsort(states, kind="stable")]
    stopping = with_stops(model, np.arange(model.n_states), states, origins)
    solve_and_resolve(_solve_proper, stopping, precision, Request(auto, None, Budget.unlimited()))


def _solve_proper(
    model: Model,
    precision: Precision,
    method: Callable[[Iteration], None],
    tol: float,
    budget: Budget,
    start: Vector | None = None,
) -> Answer:
    # The bound comes to the margin times the steps of an episode, which are not yet known.
    margin = tol / (_STEPS_PER_STATE * max(model.n_states, _LEAST_STATES))
    run = Iteration(model, precision, margin, budget)
    if start is not None:
        run.visit(start)
    method(run)
    values = run.step.values
    bound = math.inf
    cut_short = budget.spent and run.distance > max(margin, 2 * run.floor)
    for n_left in reversed(range(0 if cut_short else _MAX_ATTEMPTS)):
        errors, error_precision = recentred(model, precision, values)
        least = _LEAST_MARGIN * error_precision.rounding(0.0)
        margin = max(margin, least)
        try:
            bracket = _bracket(errors, error_precision, margin)
        except NoFiniteValueError as error:
            # The margin has made a cycle pay, so the cycle loses less than that.
            if margin == least or n_left == 0:
                raise NoFiniteValueError(error.state, CANCELS) from None
            bracket = None
        width = _FAILED_WIDTH * tol
        if bracket is not None:
            found, width = _best_within(values, *bracket, tol)
            if width < bound:
                values = found
                bound = width
        if bound <= tol or margin == least:
            break
        margin *= min(tol / width, 1) / 4
    budget.revise(bound)
    return Answer(values, bellman.backup(model, values).choices, bound, run.method)


def _best_within(values: Vector, low: Vector, high: Vector, tol: float) -> tuple[Vector, float]:
    """Given bounds on the errors of some values, return the values to report and their bound."""
    width = float(max(high.max(), -low.min()))
    if width <= tol:
        return values, width
    middle = values + (low + high) / 2
    size = float(np.abs(middle).max() + max(np.abs(low).max(), np.abs(high).max()))
    return middle, float((high - low).max()) / 2 + 4 * UNIT * size


def _bracket(model: Model, precision: Precision, margin: float) -> tuple[Vector, Vector] | None:
    """Return values that are surely below the optimum and surely above it, or None.

    Values that every action lowers are above what any policy earns. Values that a policy raises are
    below what it earns, if it ends. A rough solution for rewards that are more by a margin is of
    the first kind, and one for rewards that are less is of the second.
    """
    high = _strictly(model, precision, margin)
    if high is None:
        return None
    pairs = leading_to(model, high.pairs, np.flatnonzero(model.terminal))
    low = _strictly(chain_of(model, pairs), precision, -margin)
    return None if low is None else (low.values, high.values)


def _strictly(model: Model, precision: Precision, margin: float) -> _Strict | None:
    precision = precision._replace(
        relative=precision.relative + 2 * UNIT,
        absolute=precision.absolute + (precision.relative + 2 * UNIT) * abs(margin),
    )
    run = Iteration(
        model._replace(rewards=model.rewards + margin),
        precision,
        abs(margin) / 2,
        Budget.unlimited(),
    )
    auto(run)
    return _Strict(run.values, run.pairs) if run.distance < _STRICT * abs(margin) else None
