"""Chooses the form in which a descent reads X."""

import numpy as np

from steepest._backends.random import random_bits, random_permutation
from steepest._backends.sgd import Decay, Rows, pad_rows, rows_of
from steepest._base.types import Matrix
from steepest.linear._sgd.columns import some_rows
from steepest.linear._sgd.epochs import Sample
from steepest.linear._sgd.settings import Settings

# With fewer entries, a matrix stays in the cache, and a copy does not repay its making.
_LEAST_COPIED = 2**17
# Each pass over a packed matrix reorders the weights. This many entries for each repay that.
_ENTRIES_TO_PACK = 32
# Rows that were shuffled as they were stored are read this many at a time.
_RUN_LENGTH = 16
# A stored weight is a sum of steps of about one size. After this many, float32 rounds new ones off.
_MOST_FLOAT32_STEPS = 2**27
# A run with a tolerance is taken to last this long. One of many rows is shorter.
_USUAL_EPOCHS = 16
# Products of values and weights within this factor of 1 are far inside float32's range.
_FLOAT32_FACTOR = 2.0**20


def float64_rows(X: Matrix) -> Rows:
    """Return X as epochs in float64 read it."""
    return rows_of(X, once=X.size < max(_LEAST_COPIED, _ENTRIES_TO_PACK * X.shape[1]))


def arranged(X: Matrix, train: Sample, settings: Settings, key: int) -> tuple[Rows, Sample]:
    """Return X as the epochs read it, and the training rows in the order that suits it."""
    if isinstance(X, np.ndarray) or not _suits_padding(X, train, settings):
        return float64_rows(X), train
    own_key = int(random_bits(key, 0, 1)[0])
    shuffled = train.rows[random_permutation(own_key, 0, len(train.rows))]
    is_held_out = np.ones(X.shape[0], bool)
    is_held_out[shuffled] = False
    A = pad_rows(X, np.concatenate([shuffled, np.flatnonzero(is_held_out)]))
    return A, Sample(train.task, shuffled, _RUN_LENGTH)


def _suits_padding(X: Matrix, train: Sample, settings: Settings) -> bool:
    """Say whether float32 pays and is safe. Should it overflow, the guard's next run is float64."""
    is_default = settings.may_rescale and settings.rates.decay == Decay.OPTIMAL
    is_plain = settings.shuffle and not settings.l1 and not settings.average
    if X.size < _LEAST_COPIED or not (is_default and is_plain):
        return False
    n_epochs = settings.max_iter if settings.tol is None else _USUAL_EPOCHS
    if n_epochs * len(train.rows) > _MOST_FLOAT32_STEPS:
        return False
    largest_value = np.abs(some_rows(X).data).max(initial=0)
    sizes = largest_value, train.task.row_weights.max(), *train.task.class_weights
    return all(1 / _FLOAT32_FACTOR <= size <= _FLOAT32_FACTOR for size in sizes)
