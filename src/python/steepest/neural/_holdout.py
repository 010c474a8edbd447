"""Chooses the rows that early stopping judges by."""

import numpy as np
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit

from steepest._backends.neural.plan import Goal
from steepest._base.types import Indices, Labels, Matrix
from steepest._validation.data import naming
from steepest._validation.hashing import first_equals, row_hashes
from steepest.neural._ids import without_padding
from steepest.neural._targets import REGRESSION_LOSSES

# A row that recurs more often than this, or one of so few different rows, is a common case that
# new data repeats too. The network must be allowed to learn it.
_MOST_COPIES = 20
_LEAST_DISTINCT = 20


def _first_copies(X: Matrix, goal: Goal) -> Indices:
    """Return for each row the first of the copies that must stay on its side of the split."""
    hashes = row_hashes(without_padding(X) if X.dtype.kind == "i" else X)
    if goal.loss in REGRESSION_LOSSES:
        # The same X with another number is a new measurement.
        hashes += row_hashes(goal.targets, first_column=X.shape[1])
    firsts, n_distinct = first_equals(hashes)
    rows = np.arange(X.shape[0])
    if n_distinct < _LEAST_DISTINCT:
        return rows
    n_copies = np.bincount(firsts)[firsts]
    return np.where(n_copies > _MOST_COPIES, rows, firsts)


def split_rows(
    X: Matrix, goal: Goal, share: float, seed: int, classes: Labels | None
) -> tuple[Indices, Indices]:
    """Return the rows to learn from and those to judge on. Copies of a row stay together.

    Each of the ``classes``, if there are any, has the same share on both sides.
    """
    firsts = _first_copies(X, goal)
    distinct = np.unique(firsts)
    labels = goal.targets[distinct]
    stratify = classes is not None
    if classes is not None:
        labels = classes[labels.ravel().astype(int)]
    if stratify and len(distinct) < len(firsts):
        # A class that is all copies of one row cannot be on both sides, so it is learnt.
        _, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        can_split = counts[codes] > 1
        distinct = distinct[can_split]
        labels = labels[can_split]
    splitter_class = StratifiedShuffleSplit if stratify else ShuffleSplit
    with naming("validation_fraction"):
        splitter = splitter_class(1, test_size=share, random_state=seed)
        _, chosen = next(splitter.split(labels, labels))
        is_held = np.isin(firsts, distinct[chosen])
        kept = np.flatnonzero(~is_held)
        held = np.flatnonzero(is_held)
        if len(held) < 2 or not (goal.weights[kept].any() and goal.weights[held].any()):
            raise ValueError("it leaves too few rows with weight to learn from, or to judge on.")
    return kept, held
