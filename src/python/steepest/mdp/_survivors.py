"""Finds the pairs that the error bound does not rule out.

If the optimum is within d of a backup's shifted values, each pair's optimal value is at most d
above its own shifted one. So a pair that is over 2 d behind its state's best is never optimal.
The model without such pairs has the same optimum, and a bound on it is a bound on the whole.
"""

import numpy as np

from steepest._backends.bellman import Backup
from steepest._backends.bellman.model import TIE, Model
from steepest._base.types import Indices, Vector
from steepest.mdp._graph import take_pairs

_BEHIND = 2.1  # error bounds, with room for the gaps' rounding to float32
_TIED = 8 * TIE  # of the largest value, so that the first of some equal actions stays
_LEAST_GAP = 1e-37  # that float32 keeps to all its digits
LARGEST_GAP = 1e37
_MOST_SURVIVORS = 1 / 8  # of the pairs, at which a copy repays its making
_SAMPLE_STRIDE = 997  # a prime, so that every action is seen


def count_within(gaps: Vector, margin: float) -> int:
    """Estimate from a sample how many gaps are no larger than the margin."""
    return _SAMPLE_STRIDE * int(np.count_nonzero(gaps[::_SAMPLE_STRIDE] <= margin))


def few_survivors(step: Backup, error_bound: float) -> Indices | None:
    """Return the pairs that may be optimal, or None if they are too many to be worth a copy."""
    margin = float(max(_BEHIND * error_bound + _TIED * step.magnitude, _LEAST_GAP))
    most = _MOST_SURVIVORS * len(step.gaps)
    if not margin < LARGEST_GAP or max(len(step.values), count_within(step.gaps, margin)) > most:
        return None
    pairs = np.flatnonzero(step.gaps <= margin)
    # The sample may have misled.
    return pairs if len(pairs) <= 2 * most else None


def with_only(model: Model, pairs: Indices) -> Model:
    """Keep some sorted pairs. Shared rows stay as they are."""
    first_pair = np.searchsorted(pairs, model.first_pair)
    if model.rows is None:
        return take_pairs(model, first_pair, pairs)
    rewards = model.rewards[pairs]
    return model._replace(first_pair=first_pair, rewards=rewards, rows=model.rows[pairs])
