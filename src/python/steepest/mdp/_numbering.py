"""Numbers the states of a model afresh, where that brings neighbours close."""

from typing import NamedTuple

import numpy as np

from steepest._backends import graph
from steepest._backends.bellman.model import Entry, Model
from steepest._base.types import Indices

FEW_STATES = 500  # whose numbering does not matter
_SAMPLE = 64  # states
_ROW_SAMPLE = 8  # entries
_NEAR = 16  # states
# A numbering is scattered if a larger share of the sampled entries is near nothing.
_MOST_STRAYS = 0.25
# If a level of the search holds a larger share of the states, no numbering is local.
_WIDEST_SHARE = 1 / 8
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples fall in step with no grid


class Renumbered(NamedTuple):
    """A model with its states in another order. Each keeps its pairs in their order."""

    model: Model
    order: Indices  # the old number of each state

    def restore(
        self, by_state: np.ndarray[tuple[int], np.dtype[Entry]]
    ) -> np.ndarray[tuple[int], np.dtype[Entry]]:
        """Put an element for each state back in the old order."""
        restored = np.empty_like(by_state)
        restored[self.order] = by_state
        return restored


def renumbered(model: Model) -> Renumbered | None:
    """Return the model in breadth-first order, or None if that would be no more local."""
    if model.n_states <= FEW_STATES or stray_share(model) <= _MOST_STRAYS:
        return None
    order = graph.search_forward(model, int(_WIDEST_SHARE * model.n_states))
    if len(order) == 0:
        return None
    return Renumbered(graph.permute_states(model, order), order)


def stray_share(model: Model) -> float:
    """Estimate the share of moves that end near neither their state nor a move of the next one."""
    states = (np.arange(1, _SAMPLE + 1) * _GOLDEN_RATIO % 1 * (model.n_states - 1)).astype(np.int64)
    # The last pair of a state and the first, since either may be one that stops or starts again.
    firsts = model.first_pair[states[:, None] + np.arange(3)]
    has_pairs = (firsts[:, 1:] > firsts[:, :-1]).all(axis=1)
    firsts = firsts[has_pairs]
    own = states[has_pairs, None, None]
    rows = model.rows_of(np.stack([firsts[:, :-1], firsts[:, 1:] - 1], axis=2))
    starts = model.first_entry[rows][..., None]
    lengths = model.first_entry[rows + 1][..., None] - starts
    successors = model.successors[starts + lengths * np.arange(_ROW_SAMPLE) // _ROW_SAMPLE]
    moves = successors[:, 0]
    gaps = np.abs(moves[..., None] - successors[:, 1, :, None]).min(axis=-1)
    strays = (gaps > _NEAR) & (np.abs(moves - own) > _NEAR)
    # Loops, and moves to a state that all share, look the same in any numbering.
    telling = (moves != own) & (gaps > 0)
    return int(strays.sum()) / max(int(telling.sum()), 1)
