"""Bounds the best sum of rewards that are not negative, however long a policy can put off its end.

A bound on all policies allows a little for rounding at each step. That fails if near-best policies
can dawdle for very many steps. They do so among states of nearly equal value, and those are merged.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from steepest._backends.bellman.model import Model, offsets_of, owners, reduce_segments
from steepest._base.types import Indices, Mask, Vector
from steepest.mdp._elimination import FLOOR
from steepest.mdp._end_components import Merged, end_components, with_pairs, with_stops
from steepest.mdp._endings import reaching
from steepest.mdp._graph import leading_to, mask_of
from steepest.mdp._relative import Bracket, solve_relative

_NEGLIGIBLE = 1e10 * FLOOR  # an error that meets any tolerance
# The shares by which the values of merged neighbours may differ, in the order they are tried.
_GAPS = (1e-11, 1e-9, 1e-13)


class _Task(NamedTuple):
    minimize: bool
    tol: float
    max_iter: int
    persists: bool


def best_sums(model: Model, worths: Vector, minimize: bool, tol: float, max_iter: int) -> Bracket:
    """Persist to the limit of rounding only if merging fails: among near ties that is slow."""
    for persists in (False, True):
        found = _solve_and_merge(model, worths, _Task(minimize, tol, max_iter, persists))
        if _is_tight(found, tol):
            break
    return found


def _solve_and_merge(model: Model, worths: Vector, task: _Task) -> Bracket:
    """Solve a model, and then with its level sets merged if the bounds miss ``tol``.

    To merge states is to let the agent move among them for nothing. That can only help it, so the
    bound holds for the model too, whichever states are merged. The merged model also shows a way
    out whose gain, spread over a long wait, is lost in rounding.
    """
    minimize = task.minimize
    found = _solve(model, worths, task)
    n_sets = model.n_states
    for gap in _GAPS:
        if _is_tight(found, task.tol):
            break
        labels = _level_sets(model, found.values, gap)
        if labels.max() + 1 in (n_sets, model.n_states):
            continue
        n_sets = labels.max() + 1
        relaxed, origins = _quotient(model, labels)
        if not minimize and _pays_for_ever(relaxed):
            continue
        bound = _solve(relaxed, _relabelled(worths, labels, relaxed), task)
        outer = bound.lower if minimize else bound.upper
        found = _tightened(found, outer[labels], minimize)
        if not _is_tight(found, task.tol):
            pairs = _heading_for(model, labels, origins[bound.pairs[bound.pairs >= 0]], found.pairs)
            found = _better_of(found, model, pairs, worths, task)
    return found


def _is_tight(found: Bracket, tol: float) -> bool:
    return not is_wide(errors_of(found), tol, found.lower).any()


def errors_of(found: Bracket) -> Vector:
    with np.errstate(invalid="ignore"):
        return np.maximum(found.upper - found.values, found.values - found.lower)


def _tightened(found: Bracket, outer: Vector, minimize: bool) -> Bracket:
    """Add a bound that no policy betters."""
    lower = np.maximum(found.lower, outer) if minimize else found.lower
    upper = found.upper if minimize else np.minimum(found.upper, outer)
    return Bracket(found.values.clip(lower, upper), lower, upper, found.pairs)


def _heading_for(model: Model, labels: Indices, exits: Indices, others: Indices) -> Indices:
    """Return a policy that stays in each set until its way out, or else takes the other pairs."""
    state = owners(model.first_pair)
    reached = labels[model.successors]
    rows = model.rows_of(np.arange(len(state)))
    stays = model.rewards == 0
    for extreme in (np.minimum, np.maximum):
        stays &= reduce_segments(extreme, reached, model.first_entry, -1)[rows] == labels[state]
    pairs = np.full(model.n_states, -1)
    pairs[state[exits]] = exits
    pairs = leading_to(model, pairs, state[exits].astype(np.int64), stays)
    return np.where(pairs < 0, others, pairs)


def _better_of(
    found: Bracket, model: Model, pairs: Indices, worths: Vector, task: _Task
) -> Bracket:
    """Change to another policy if it ends, and is proved nearer the optimum."""
    chain = with_pairs(model, offsets_of(pairs >= 0), pairs[pairs >= 0])
    if not reaching(chain, mask_of(chain), model.terminal, "any").all():
        return found
    own = solve_relative(chain, worths, *task)
    lower, upper = (found.lower, own.upper) if task.minimize else (own.lower, found.upper)
    if not (upper - lower).sum() < (found.upper - found.lower).sum():
        return found
    return Bracket(own.values.clip(lower, upper), lower, upper, pairs)


def is_wide(errors: Vector, tol: float, scales: Vector) -> Mask:
    return ~(errors <= tol * scales + _NEGLIGIBLE)


def _solve(model: Model, worths: Vector, task: _Task) -> Bracket:
    """Solve with each end component of no reward as one state, in which no policy can linger."""
    merged = Merged(model, *end_components(model, model.rewards == 0), may_rest=False)
    labels = merged.labels
    values, lower, upper, pairs = solve_relative(
        merged.model, _relabelled(worths, labels, merged.model), *task
    )
    return Bracket(values[labels], lower[labels], upper[labels], merged.original_pairs(pairs))


def _relabelled(worths: Vector, labels: Indices, merged: Model) -> Vector:
    moved = np.zeros(merged.n_states)
    moved[labels] = worths
    return moved


def _level_sets(model: Model, values: Vector, gap: float) -> Indices:
    """Label the sets of states that are joined by moves which hardly change the value.

    Each row is a node between its pairs' states and its successors, so shared rows stay shared.
    """
    n_states = model.n_states
    terms = model.probabilities * values[model.successors]
    levels = np.append(values, reduce_segments(np.add, terms, model.first_entry, 0))
    states = np.append(owners(model.first_pair), model.successors)
    pair_rows = model.rows_of(np.arange(len(model.rewards)))
    rows = n_states + np.append(pair_rows, owners(model.first_entry))
    is_level = np.abs(levels[states] - levels[rows]) <= gap * levels[states]
    is_level &= ~model.terminal[states]
    links = np.ones(is_level.sum(), bool), (states[is_level], rows[is_level])
    _, labels = connected_components(sp.coo_array(links, (len(levels),) * 2), directed=False)
    return np.unique(labels[:n_states], return_inverse=True)[1]


def _quotient(model: Model, labels: Indices) -> tuple[Model, Indices]:
    """Return the model in which each set is one state, and the original of each of its pairs."""
    states = labels[owners(model.first_pair)]
    origins = np.argsort(states, kind="stable")
    return with_stops(model, labels, states, origins), origins


def _pays_for_ever(model: Model) -> bool:
    _, stays = end_components(model, np.ones(len(model.rewards), bool))
    return bool(model.rewards[stays].any())
