"""Finds the cycles that leave a sum of undiscounted rewards with no finite limit."""

import numpy as np

from steepest._backends import graph
from steepest._backends.bellman.model import Model
from steepest._base.types import Indices
from steepest.mdp._faults import NoFiniteValueError
from steepest.mdp._graph import chain_of, closed_classes, mask_of
from steepest.mdp._linear import Equations, chain_matrix, with_gains

# A gain this small, beside the rewards of its cycle, is rounding.
_ZERO = 1e-13
_TINY = 1e-300  # keeps a divisor from zero
CANCELS = "lies on a cycle whose rewards cancel out, to within rounding"


def unending(model: Model, pairs: Indices | None = None) -> Indices:
    """Return the states that cannot reach a terminal one by the given pairs, or by any."""
    cut_off = np.ones(model.n_states, bool)
    ends = np.flatnonzero(model.terminal)
    ending, _ = graph.search_backward(model, mask_of(model, pairs), ends)
    cut_off[ending] = False
    return np.flatnonzero(cut_off)


def check_cycles(model: Model, pairs: Indices) -> None:
    """Raise if the policy has a cycle that loses nothing on average."""
    endless_pairs = pairs[unending(model, pairs)]
    if not (model.rewards[endless_pairs] > 0).any():
        return
    chain = chain_of(model, pairs)
    classes = closed_classes(chain)
    states = np.flatnonzero((classes >= 0) & ~model.terminal)
    matrix, rewards = chain_matrix(chain)
    anchors = np.searchsorted(states, classes[states])
    rewards = rewards[states]
    system = with_gains(matrix[states][:, states], anchors)
    solution = Equations().solve(system, rewards, np.zeros(len(states)), 0.0)
    # A class's gain lies between the least and the most of these, however good the solution.
    gains = np.full(len(states), np.inf)
    sizes = np.zeros(len(states))
    np.minimum.at(gains, anchors, solution[anchors] + rewards - system @ solution)
    np.maximum.at(sizes, anchors, np.abs(rewards) + np.abs(solution))
    margins = gains[anchors] / np.maximum(sizes[anchors], _TINY)
    if margins.max() > _ZERO:
        raise NoFiniteValueError(states[margins.argmax()], "lies on a cycle that pays for ever")
    if margins.max() >= -_ZERO:
        raise NoFiniteValueError(states[margins.argmax()], CANCELS)
