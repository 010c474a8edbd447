"""The kernels of the streamed review models: strings as bytes, and steps on a batch of texts.

A text is a row of ones. Its features are those ones, times each column's emphasis and the row's
scale. So an output's weights are the emphasis times its sums, ``sum_i dual_i scale_i row_i``.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple, Protocol, Self

import numpy as np

from steepest._backends.dispatch import Dispatcher
from steepest._base.types import AnyArray, Block, Floats, Indices, Vector, aligned_zeros

# The outputs whose sums lie side by side, if there are several.
PANEL_WIDTH = 8


class Model(NamedTuple):
    """The sums and the intercepts change in place."""

    sums: Floats  # float32, of shape (panels, columns, outputs of a panel)
    intercepts: Vector
    squares: Floats  # float32: of each column's emphasis

    @classmethod
    def without_weights(cls, intercepts: Vector, emphasis: Vector) -> Self:
        width = 1 if len(intercepts) == 1 else PANEL_WIDTH
        n_panels = math.ceil(len(intercepts) / width)
        sums = aligned_zeros((n_panels, len(emphasis) * width), np.float32)
        squares = np.square(emphasis, dtype=np.float32)
        return cls(sums.reshape(n_panels, -1, width), intercepts, squares)


class Banding(NamedTuple):
    """Cuts the columns into bands, of which the first is hot, and a batch's rows into rounds."""

    bounds: Indices  # int64: the first column of each band, and the number of columns
    round_rows: int


class Batch(NamedTuple):
    # A CSR matrix, whose row `band * n_rows + row` has that row's columns in that band.
    starts: Indices
    columns: Indices
    scales: Vector
    curvatures: Vector  # how far a row's own output is taken to move with its dual
    costs: Vector  # positive
    targets: Vector  # of each row, in every output of which it is not a positive
    # The rows whose target is 1 in output c are positive_rows[positive_starts[c] : ...[c + 1]].
    positive_starts: Indices
    positive_rows: Indices


class Plan(NamedTuple):
    banding: Banding
    rounds: Indices  # in their order
    visits: Indices  # the order of the rows in each round; a short round skips those that it lacks
    intercept_step: float  # how far an intercept moves with a dual
    hinged: bool  # whether an output beyond its target, which is -1 or 1, costs nothing


class Duals(NamedTuple):
    """Those that are not zero, as a CSC matrix with a column for each output."""

    starts: Indices
    rows: Indices
    values: Vector

    @classmethod
    def zeros(cls, n_outputs: int) -> Self:
        return cls(np.zeros(n_outputs + 1, np.int64), np.zeros(0, np.int64), np.zeros(0))


class Kernels(Protocol):
    def encode_strings(self, strings: tuple[str, ...], /) -> tuple[Indices, Indices]: ...

    def decode_strings(self, utf8: Indices, starts: Indices, /) -> list[str]: ...

    def find_signs(self, utf8: Indices, starts: Indices, signs: Indices, /) -> AnyArray: ...

    def cut_into_bands(
        self,
        indptr: Indices,
        columns: Indices,
        order: Indices,
        banding: Banding,
        squares: Floats,
        /,
    ) -> tuple[Indices, Indices, Vector, Vector]: ...

    def step_on_bands(
        self, model: Model, batch: Batch, plan: Plan, duals: Duals, /
    ) -> tuple[Indices, Indices, Vector, float]: ...

    def multiply_sums(self, model: Model, indptr: Indices, columns: Indices, /) -> Block: ...


_dispatcher: Dispatcher[Kernels] = Dispatcher("stream")


def encode_strings(strings: Iterable[str]) -> tuple[Indices, Indices]:
    return _dispatcher.active().encode_strings(tuple(strings))


def decode_strings(utf8: Indices, starts: Indices) -> list[str]:
    return _dispatcher.active().decode_strings(utf8, starts)


def find_signs(strings: Iterable[str], signs: bytes) -> AnyArray:
    wanted = np.frombuffer(signs, np.uint8)
    return _dispatcher.active().find_signs(*encode_strings(strings), wanted)


def cut_into_bands(
    indptr: Indices, columns: Indices, order: Indices, banding: Banding, squares: Floats
) -> tuple[Indices, Indices, Vector, Vector]:
    return _dispatcher.active().cut_into_bands(indptr, columns, order, banding, squares)


def step_on_bands(model: Model, batch: Batch, plan: Plan, duals: Duals) -> tuple[Duals, float]:
    starts, rows, values, gain = _dispatcher.active().step_on_bands(model, batch, plan, duals)
    return Duals(starts, rows, values), gain


def multiply_sums(model: Model, indptr: Indices, columns: Indices) -> Block:
    return _dispatcher.active().multiply_sums(model, indptr, columns)
