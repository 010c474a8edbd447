"""The kernels of least squares. A dense X is aligned, and every sum is in float64."""

from typing import Protocol

import numpy as np

from steepest._backends.dispatch import Dispatcher
from steepest._backends.sparse import offsets_of
from steepest._backends.squares import reference
from steepest._base.types import Block, Csr, Indices, Matrix, Vector, contiguous


class Kernels(Protocol):
    def sparse_gram(
        self,
        indptr: Indices,
        indices: Indices,
        data: Vector,
        n_columns: int,
        roots: Vector,
        of_rows: bool,
        /,
    ) -> Block: ...

    def residual_sums(self, X: Block, y: Block, weights: Vector, model: Block, /) -> Block: ...

    def lawson_hanson(
        self,
        columns: Block,
        target: Vector,
        least_slopes: Vector,
        least_distances: Vector,
        max_solves: int,
        /,
    ) -> tuple[Vector, int, bool]: ...


_dispatcher: Dispatcher[Kernels] = Dispatcher("squares")


def sparse_gram(X: Csr, roots: Vector, *, of_rows: bool) -> Block:
    kernel = _dispatcher.active().sparse_gram
    return kernel(offsets_of(X), X.indices, X.data, X.shape[1], roots, of_rows)


def residual_sums(X: Matrix, y: Block, weights: Vector, model: Block) -> Block:
    """X is float64. Only the reference takes a sparse one."""
    if not isinstance(X, np.ndarray):
        return reference.residual_sums(X, y, weights, model)
    kernel = _dispatcher.active().residual_sums
    return kernel(X, contiguous(y, np.float64), weights, contiguous(model, np.float64))


def lawson_hanson(
    columns: Block, target: Vector, least_slopes: Vector, least_distances: Vector, max_solves: int
) -> tuple[Vector, int, bool]:
    kernel = _dispatcher.active().lawson_hanson
    arrays = contiguous(columns, np.float64), contiguous(target, np.float64)
    return kernel(*arrays, least_slopes, least_distances, max_solves)
