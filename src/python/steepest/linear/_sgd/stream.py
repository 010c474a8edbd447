"""A model that takes sparse batches at the cost of their non-zeros, whatever its own size.

A batch steps on a small model that has only the batch's columns. All the other weights decay alike,
which costs one number: the true weights are ``scale * weights``, and their true sums are
``sums + scale_sum * weights``. The small model has a spare, empty column with a weight of 1, which
measures that decay.
"""

import dataclasses
import threading
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from steepest._backends.sgd import SMALLEST_SCALE, SMALLEST_SUMMED_SCALE, Models
from steepest._base.types import Block, Indices, Matrix, Vector
from steepest.linear._sgd.settings import Settings
from steepest.linear._sgd.state import Descent

# Picking out a batch's columns pays if the model has this many for each entry, and in all.
_COLUMNS_PER_ENTRY = 4
_LEAST_COLUMNS = 2**14
_SPARE = -2


def touches_few_columns(X: Matrix) -> bool:
    return sp.issparse(X) and X.shape[1] >= max(_COLUMNS_PER_ENTRY * X.size, _LEAST_COLUMNS)


def narrowed(X: Matrix) -> tuple[Indices, Matrix]:
    """Return the columns that a sparse X uses, and X on those and the spare one."""
    assert not isinstance(X, np.ndarray)
    columns, places = np.unique(X.indices, return_inverse=True)
    shape = X.shape[0], len(columns) + 1
    return columns, sp.csr_array((X.data, places.astype(X.indptr.dtype), X.indptr), shape)


class _Change(NamedTuple):
    """The values that some columns of the stored arrays are to take."""

    columns: Indices
    values: Models


class Stream:
    """The state after a batch. It shares its large arrays with the state before.

    A batch's change is written into them only when this state is first read, which is after the
    call that made it has returned. So a call that fails or is interrupted has written nothing, and
    a writing that is interrupted is done again.
    """

    def __init__(
        self,
        stored: Descent,
        scale: Block,
        scale_sum: Block,
        intercept: Vector,
        change: _Change | None = None,
    ) -> None:
        self._stored = stored
        self._scale = scale
        self._scale_sum = scale_sum
        # As the user was given it, in the type of the last batch.
        self.intercept = intercept
        self.dtype = intercept.dtype
        self._change = change
        self._lock = threading.Lock()

    @classmethod
    def starting_at(cls, state: Descent) -> Self:
        """The stream takes over the state's arrays."""
        shape = len(state.weights), 1
        return cls(state, np.ones(shape), np.zeros(shape), state.weights[:, -1])

    def suits(self, settings: Settings, shape: tuple[int, int]) -> bool:
        """Say whether it has this shape, and just the arrays that these settings need."""
        weights, sums, shrinkage = self._stored.models
        needed = settings.average > 0, settings.l1 > 0
        return weights[:, :-1].shape == shape and (sums.size > 0, shrinkage.size > 0) == needed

    def _current(self) -> Models:
        with self._lock:
            if self._change is not None:
                for array, values in zip(self._stored.models, self._change.values, strict=True):
                    if array.size:
                        array[:, self._change.columns] = values
                self._change = None
        return self._stored.models

    def _with_true(self, copies: Models) -> Descent:
        weights, sums, _ = copies
        if sums.size:
            sums[:, :-1] += self._scale_sum * weights[:, :-1]
        weights[:, :-1] *= self._scale
        return dataclasses.replace(self._stored, **copies._asdict())

    def whole(self) -> Descent:
        return self._with_true(Models(*(array.copy() for array in self._current())))

    def part(self, columns: Indices) -> Descent:
        """Return the models on these columns and the spare one."""
        places = np.concatenate([columns, [-1, -1]])
        arrays = [array.take(places, axis=1) if array.size else array for array in self._current()]
        part = self._with_true(Models(*arrays))
        part.weights[:, _SPARE] = 1
        if part.sums.size:
            part.sums[:, _SPARE] = 0
        return part

    def after(self, columns: Indices, part: Descent, intercept: Vector) -> "Stream":
        """Return the stream in which a `part` has come to this state."""
        decay = part.weights[:, [_SPARE]]
        decay_sum = part.sums[:, [_SPARE]] if part.sums.size else 0
        scale = self._scale * decay
        scale_sum = self._scale_sum + self._scale * decay_sum
        stored = self._stored
        if scale.min() < (SMALLEST_SUMMED_SCALE if part.sums.size else SMALLEST_SCALE):
            stored = Stream(stored, scale, scale_sum, intercept).whole()
            scale, scale_sum = np.ones_like(scale), np.zeros_like(scale)
        weights, sums, shrinkage = (_without_spare(array) for array in part.models)
        weights[:, :-1] /= scale
        if sums.size:
            sums[:, :-1] -= scale_sum * weights[:, :-1]
        change = _Change(np.append(columns, [-1]), Models(weights, sums, shrinkage))
        stored = dataclasses.replace(part, **stored.models._asdict())
        return Stream(stored, scale, scale_sum, intercept.copy(), change)


def _without_spare(array: Block) -> Block:
    return np.concatenate([array[:, :_SPARE], array[:, -1:]], axis=1)
