"""Coordinate descent on a matrix by columns. Blocks are C-contiguous float64, a row for a score."""

from typing import NamedTuple, Protocol

import numpy as np

from steepest._backends.dispatch import Dispatcher
from steepest._base.parallel import parallel_map, thread_parts
from steepest._base.types import Block, Csr, Floats, Indices, Mask, Vector, contiguous

# A tile that is transposed at once: its lines stay in the cache, and it repays entering a task.
_TILE_ROWS = 512
_TILE_ENTRIES = 1 << 17
_PAGE_BYTES = 4096


class Quadratic(NamedTuple):
    """A second-order model of the losses. The last column of ``slopes`` is the intercepts'.

    For one score, ``weights`` are the rows' curvatures. For softmax, a row's Hessian is its weight
    times ``diag(p) - p p'``.
    """

    objective: float
    slopes: Block
    weights: Vector
    probabilities: Block | None


class Aim(NamedTuple):
    """A descent ends when any of these is reached."""

    share: float  # a sweep gains this share of what the first did
    gap: float  # a sweep's steps suggest that the duality gap is below this
    max_sweeps: int


class Paths(NamedTuple):
    """Each row is a least-squares problem, with the penalties that it takes in turn."""

    targets: Block
    weights: Block
    l1: Block
    l2: Block
    starts: Block


class PathOptions(NamedTuple):
    fit_intercept: bool
    positive: bool
    gap_share: float  # of the objective
    max_iter: int  # for each penalty. An iteration is up to ten sweeps.
    key: int  # shuffles the order of the sweeps, unless it is zero


class Columns(Protocol):
    def multiply(self, vectors: Block, /) -> Block: ...

    def multiply_transposed(self, vectors: Block, /) -> Block: ...

    def squares(self, weights: Vector, /) -> Vector: ...

    def absolute_sums(self, weights: Vector, /) -> Vector: ...

    def some_columns(self, chosen: Indices, /) -> "Columns":
        """Only a sparse matrix has this view."""

    def newton_step(
        self,
        quadratic: Quadratic,
        penalty: tuple[float, float, bool],
        places: Indices,
        model: Block,
        aim: Aim,
        /,
    ) -> None: ...

    def lasso_paths(
        self, paths: Paths, options: PathOptions, held_out: Block | None, /
    ) -> tuple[Floats, Block, Indices, Mask]: ...


class Kernels(Protocol):
    def sparse_columns(
        self, starts: Indices, indices: Indices, values: Vector, n_columns: int, /
    ) -> Columns: ...

    def dense_columns(self, transposed: Block, origins: Vector, /) -> Columns: ...


_dispatcher: Dispatcher[Kernels] = Dispatcher("coordinate")


def sparse_columns(X: Csr) -> Columns:
    """X has no duplicate entries."""
    starts = contiguous(X.indptr, np.int64)
    indices = contiguous(X.indices[: starts[-1]], None)
    values = contiguous(X.data[: starts[-1]], None)
    return _dispatcher.active().sparse_columns(starts, indices, values, X.shape[1])


def _transposed(X: Block) -> Block:
    if X.size <= _TILE_ENTRIES:
        return X.T.copy()
    result = np.empty(X.shape[::-1], X.dtype)
    # Every tile writes to pages all over the result, so the threads first map a share each.
    pages = result.reshape(-1)[:: _PAGE_BYTES // X.itemsize]
    page_grain = _TILE_ENTRIES * X.itemsize // _PAGE_BYTES
    parallel_map(lambda own: pages[own].fill(0), thread_parts(len(pages), page_grain))
    height = min(max(_TILE_ROWS, _TILE_ENTRIES // X.shape[1]), len(X))
    width = max(_TILE_ENTRIES // height, 1)
    tiles = [
        (slice(top, top + height), slice(left, left + width))
        for top in range(0, len(X), height)
        for left in range(0, X.shape[1], width)
    ]
    parallel_map(lambda tile: np.copyto(result.T[tile], X[tile]), tiles)
    return result


def dense_columns(X: Block, origins: Vector) -> Columns:
    """Return X less the origins in each row. It is not copied if it is in Fortran order."""
    transposed = contiguous(X.T, None) if X.flags.f_contiguous else _transposed(X)
    return _dispatcher.active().dense_columns(transposed, contiguous(origins, np.float64))
