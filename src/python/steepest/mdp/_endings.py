"""With discount 1, sets aside the states whose value is infinite because episodes may not end."""

from typing import NamedTuple

import numpy as np

from steepest._backends import graph
from steepest._backends.bellman.model import Model, offsets_of, owners, reduce_segments
from steepest._base.types import Indices, Mask
from steepest.mdp._end_components import Merged, end_components, with_pairs
from steepest.mdp._graph import leading_to, mask_of, moving_pairs


class Finite(NamedTuple):
    model: Model  # in which the other states are terminal, and no pair leads to them
    kept: Indices  # the original of each of its pairs
    infinite: Mask  # a flag for each state
    pairs: Indices  # what to do in a state of infinite value

    def original_pairs(self, pairs: Indices) -> Indices:
        """Complete a policy of the finite states."""
        return np.where(self.infinite, self.pairs, np.append(self.kept, -1)[pairs])


def reaching(model: Model, usable: Mask, seeds: Mask, rule: str = "any") -> Mask:
    """Flag what `search_backward` finds from the flagged states."""
    found = np.zeros(model.n_states, bool)
    order, _ = graph.search_backward(model, usable, np.flatnonzero(seeds), rule=rule)
    found[order] = True
    return found


def _may_enter(model: Model, states: Mask) -> Mask:
    """Flag the pairs that can lead to a flagged state."""
    enters = states[model.successors] & (model.probabilities > 0)
    return model.by_pair(reduce_segments(np.logical_or, enters, model.first_entry, False))


def _keeping(model: Model, usable: Mask) -> tuple[Model, Indices]:
    kept = np.flatnonzero(usable)
    if len(kept) == len(usable):
        return model, kept
    return with_pairs(model, offsets_of(usable)[model.first_pair], kept), kept


def stopped_at(model: Model, states: Mask) -> tuple[Model, Indices]:
    """Make the flagged states terminal. Return that model, and the original of each pair."""
    return _keeping(model, ~states[owners(model.first_pair)])


def _without(model: Model, infinite: Mask, pairs: Indices) -> Finite:
    usable = ~infinite[owners(model.first_pair)]
    if infinite.any():
        usable &= ~_may_enter(model, infinite)
    return Finite(*_keeping(model, usable), infinite, pairs)


def where_some_policy_ends(model: Model, ends: Mask) -> Finite:
    """Keep the states from which some policy surely reaches an end.

    From the others, the policy takes what chance of an end there is.
    """
    first_pairs = model.pairs_of(np.zeros(model.n_states, np.int64))
    doomed = ~reaching(model, mask_of(model), ends)
    if not doomed.any():
        return _without(model, doomed, first_pairs)
    usable = moving_pairs(model) & ~ends[owners(model.first_pair)]
    # One search takes all the states whose every move is a risk, however long their chain.
    doomed = reaching(model, usable, doomed, "all")
    usable &= ~_may_enter(model, doomed)
    if (~reaching(model, usable, ends) & ~doomed).any():
        doomed = _doomed_when_merged(_keeping(model, usable)[0], ends)
    return _without(model, doomed, leading_to(model, first_pairs, np.flatnonzero(ends)))


def _doomed_when_merged(model: Model, ends: Mask) -> Mask:
    """With each end component as one state every run stops, so it need only avoid the dead ends."""
    merged = Merged(model, *end_components(model, mask_of(model)), may_rest=False)
    dead_ends = merged.model.terminal
    dead_ends[merged.labels[ends]] = False
    return reaching(merged.model, mask_of(merged.model), dead_ends, "all")[merged.labels]


def where_every_policy_ends(model: Model, ends: Mask) -> Finite:
    """Keep the states from which every policy surely reaches an end, which is terminal.

    From the others, the policy has a chance to miss the ends.
    """
    may_end = reaching(model, mask_of(model), ends, "all")
    if may_end.all():
        return _without(model, ~may_end, np.full(model.n_states, -1))
    order, pairs = graph.search_backward(model, mask_of(model), np.flatnonzero(~may_end))
    safe = np.flatnonzero(~_may_enter(model, may_end))[::-1]
    state = owners(model.first_pair)[safe]
    is_endless = ~may_end[state]
    pairs[state[is_endless]] = safe[is_endless]
    infinite = np.zeros(model.n_states, bool)
    infinite[order] = True
    return _without(model, infinite, pairs)
