"""Which states lead to which."""

import numpy as np

from steepest._backends import bellman, graph
from steepest._backends.bellman.model import Model, Rows, offsets_of, owners, reduce_segments
from steepest._base.types import Indices, Mask, Vector

# A transition is a likely one if it has this share of the probability of its pair's likeliest.
LIKELY_SHARE = 0.5


def model_of_rows(first_pair: Indices, rows: Rows, rewards: Vector, discount: float) -> Model:
    return Model(
        first_pair, rows.first_entry, rows.successors, rows.probabilities, rewards, discount
    )


def take_rows(model: Model, rows: Indices) -> Rows:
    source = model.first_entry, model.successors, model.probabilities
    return bellman.gather_rows([source], rows, model.n_states)


def take_pairs(model: Model, first_pair: Indices, pairs: Indices) -> Model:
    rows = take_rows(model, model.rows_of(pairs))
    return model_of_rows(first_pair, rows, model.rewards[pairs], model.discount)


def chain_of(model: Model, pairs: Indices) -> Model:
    """Return the model in which each state has only its pair, or none if that is -1."""
    if pairs.min() >= 0:
        return take_pairs(model, np.arange(len(pairs) + 1), pairs)
    return take_pairs(model, offsets_of(pairs >= 0), pairs[pairs >= 0])


def mask_of(model: Model, pairs: Indices | None = None) -> Mask:
    """Return flags that are set for the given pairs, or for all."""
    mask = np.full(len(model.rewards), pairs is None)
    if pairs is not None:
        mask[pairs[pairs >= 0]] = True
    return mask


def leading_to(model: Model, pairs: Indices, goals: Indices, usable: Mask | None = None) -> Indices:
    """Change a policy only in the states from which it never reaches a goal, so that it may."""
    reaching, _ = graph.search_backward(model, mask_of(model, pairs), goals)
    usable = mask_of(model) if usable is None else usable
    # A likely way there comes first: on an unlikely one, the wait can be exponential.
    for share in (LIKELY_SHARE, 0.0):
        if len(reaching) == model.n_states:
            break
        reaching, ways = graph.search_backward(model, usable, reaching.astype(np.int64), share)
        pairs = np.where(ways >= 0, ways, pairs)
    return pairs


def components(model: Model, usable: Mask) -> tuple[Indices, Mask]:
    """Label the strongly connected components, and flag the pairs that can leave theirs."""
    order, starts = graph.strong_components(model, usable, model.n_states)
    labels = np.empty_like(order)
    labels[order] = owners(starts)
    return labels, _leaving_pairs(model, labels)


def _leaving_pairs(model: Model, labels: Indices) -> Mask:
    """Flag the pairs that can lead to a state with another label than their own state's."""
    possible = model.probabilities > 0
    reached = labels[model.successors]
    above = len(labels)
    lowest = reduce_segments(
        np.minimum, np.where(possible, reached, above), model.first_entry, above
    )
    highest = reduce_segments(np.maximum, np.where(possible, reached, -1), model.first_entry, -1)
    own = labels[owners(model.first_pair)]
    return (model.by_pair(lowest) < own) | (model.by_pair(highest) > own)


def closed_classes(model: Model) -> Indices:
    """Label each state of a class that no pair leaves by the class's first state, or else -1."""
    labels, leaves = components(model, mask_of(model))
    _, firsts = np.unique(labels, return_index=True)
    leaving_states = owners(model.first_pair)[leaves]
    firsts[labels[leaving_states]] = -1
    return firsts[labels]


def moving_pairs(model: Model) -> Mask:
    """Flag the pairs that can lead to another state."""
    return _leaving_pairs(model, np.arange(model.n_states, dtype=np.int32))
