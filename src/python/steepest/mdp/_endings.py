"""With discount 1, sets aside the states whose value is infinite because episodes may not end."""

from typing import NamedTuple

import numpy as np

from steepest._backends import graph
from steepest._backends.bellman.model import Model, offsets_of, owners, reduce_segments
from steepest._base.types import Indices, Mask
from steepest.mdp._graph import leading_to, mask_of, moving_pairs, take_pairs


class Finite(NamedTuple):
    model: Model  # in which the other states are terminal, and no pair leads to them
    kept: Indices  # the original of each of its pairs
    infinite: Mask  # a flag for each state
    pairs: Indices  # what to do in a state of infinite value


def _reaching(model: Model, usable: Mask, seeds: Mask, rule: str = "any") -> Mask:
    """Flag what `search_backward` finds from the flagged states."""
    found = np.zeros(model.n_states, bool)
    order, _ = graph.search_backward(model, usable, np.flatnonzero(seeds), rule=rule)
    found[order] = True
    return found


def _may_enter(model: Model, states: Mask) -> Mask:
    """Flag the pairs that can lead to a flagged state."""
    enters = states[model.successors] & (model.probabilities > 0)
    return model.by_pair(reduce_segments(np.logical_or, enters, model.first_entry, False))


def _without(model: Model, infinite: Mask, pairs: Indices) -> Finite:
    usable = ~infinite[owners(model.first_pair)] & ~_may_enter(model, infinite)
    kept = np.flatnonzero(usable)
    first_pair = offsets_of(usable)[model.first_pair]
    return Finite(take_pairs(model, first_pair, kept), kept, infinite, pairs)


def _first_pairs(model: Model) -> Indices:
    return model.pairs_of(np.zeros(model.n_states, np.int64))


def where_some_policy_ends(model: Model, ends: Mask) -> Finite | None:
    """Keep the states from which some policy surely reaches an end. Return None if all are such.

    From the others, the policy takes what chance of an end there is.
    """
    doomed = ~_reaching(model, mask_of(model), ends)
    if not doomed.any():
        return None
    usable = moving_pairs(model) & ~ends[owners(model.first_pair)]
    while True:
        # One search takes all the states whose every move is a risk, however long their chain.
        doomed = _reaching(model, usable, doomed, "all")
        usable &= ~_may_enter(model, doomed)
        cut_off = ~_reaching(model, usable, ends)
        if not (cut_off & ~doomed).any():
            best_chances = leading_to(model, _first_pairs(model), np.flatnonzero(ends))
            return _without(model, doomed, best_chances)
        doomed |= cut_off


def where_every_policy_ends(model: Model) -> Finite | None:
    """Keep the states from which every policy surely ends. Return None if all are such.

    From the others, the policy has a chance to go on for ever.
    """
    may_end = _reaching(model, mask_of(model), model.terminal, "all")
    if may_end.all():
        return None
    order, pairs = graph.search_backward(model, mask_of(model), np.flatnonzero(~may_end))
    safe = np.flatnonzero(~_may_enter(model, may_end))[::-1]
    state = owners(model.first_pair)[safe]
    is_endless = ~may_end[state]
    pairs[state[is_endless]] = safe[is_endless]
    infinite = np.zeros(model.n_states, bool)
    infinite[order] = True
    return _without(model, infinite, pairs)
