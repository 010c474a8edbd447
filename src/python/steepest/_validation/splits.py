"""Checks the splits and the scoring of a cross-validation, and finds rows that must not part."""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np
from sklearn.metrics import get_scorer_names
from sklearn.model_selection import check_cv

from steepest._base.parameters import refusal
from steepest._base.types import AnyArray, Indices, Matrix
from steepest._validation.data import naming
from steepest._validation.hashing import first_equals, row_hashes

Scoring = TypeVar("Scoring")

# Fewer different rows than this are the cells of a table, which fresh rows would repeat too.
_LEAST_DISTINCT = 100


def check_scoring(scoring: Scoring) -> Scoring:
    named = isinstance(scoring, str) and scoring in get_scorer_names()
    if not (named or scoring is None or callable(scoring)):
        raise refusal("scoring", "the name of a scorer, a callable or None", scoring)
    return scoring


def first_copies(X: Matrix, y: AnyArray) -> Indices:
    """Return, for each row, the first one with the same features and targets.

    If few rows differ, each counts as its own first.
    """
    y = y.reshape(len(y), -1)
    hashes = row_hashes(y) + row_hashes(X, first_column=y.shape[1])
    firsts, n_distinct = first_equals(hashes)
    return firsts if n_distinct >= _LEAST_DISTINCT else np.arange(len(y))


def checked_splits(
    cv: object,
    X: Matrix,
    y: AnyArray,
    groups: object = None,
    *,
    classifier: bool,
    **metadata: object,
) -> Iterator[tuple[Indices, Indices]]:
    """Yield the training rows and the held-out rows of each split."""
    rows = np.arange(len(y))
    with naming("cv"):
        for split in check_cv(cv, y, classifier=classifier).split(X, y, groups, **metadata):
            try:
                train, test = (rows[np.asarray(part)] for part in split)
            except IndexError as error:
                raise ValueError(f"a split does not index the rows of X: {error}") from None
            if not (train.size and test.size) or train.ndim != 1 or test.ndim != 1:
                raise ValueError("each split needs a list of training rows and one of test rows.")
            yield train, test
