"""k-means. Dense points set the precision, and sparse ones are worked on in float64."""

from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from steepest._backends.dispatch import Dispatcher
from steepest._base.types import Block, Indices, Matrix, Vector, contiguous


class SparsePoints(NamedTuple):
    """The arrays of a CSR matrix with no repeated index."""

    starts: Indices
    columns: Indices
    values: Vector
    n_columns: int

    @property
    def dtype(self) -> np.dtype[np.floating]:
        return self.values.dtype


Points: TypeAlias = Block | SparsePoints


class Clustering(NamedTuple):
    centres: Block
    labels: Indices
    inertia: float
    n_iter: int
    algorithm: str


class Kernels(Protocol):
    def choose_seeds(
        self, X: Points, weights: Vector, first: float, draws: Block, /
    ) -> Indices: ...

    def run_lloyd(
        self, X: Points, weights: Vector, centres: Block, max_iter: int, tol: float, /
    ) -> tuple[Indices, float, int, str]: ...

    def nearest_centres(self, X: Points, centres: Block, /) -> tuple[Indices, Vector]: ...

    def centre_distances(self, X: Points, centres: Block, /) -> Block: ...

    def move_to_means(
        self, X: Points, weights: Vector, labels: Indices, centres: Block, /
    ) -> None: ...


_dispatcher: Dispatcher[Kernels] = Dispatcher("kmeans")


def points_of(X: Matrix) -> Points:
    if isinstance(X, np.ndarray):
        return contiguous(X, X.dtype.type)
    starts = contiguous(X.indptr, np.int64)
    columns = contiguous(X.indices, np.int32)
    return SparsePoints(starts, columns, contiguous(X.data, np.float64), X.shape[1])


def choose_seeds(X: Points, weights: Vector, k: int, source: np.random.RandomState) -> Indices:
    n_candidates = 2 + int(np.log(k))
    first = source.random_sample()
    draws = source.random_sample((k - 1, n_candidates))
    return _dispatcher.active().choose_seeds(X, weights, first, draws)


def run_lloyd(X: Points, weights: Vector, start: Block, max_iter: int, tol: float) -> Clustering:
    centres = np.array(start, X.dtype, order="C")
    return Clustering(centres, *_dispatcher.active().run_lloyd(X, weights, centres, max_iter, tol))


def nearest_centres(X: Points, centres: Block) -> tuple[Indices, Vector]:
    return _dispatcher.active().nearest_centres(X, contiguous(centres, X.dtype))


def centre_distances(X: Points, centres: Block) -> Block:
    return _dispatcher.active().centre_distances(X, contiguous(centres, X.dtype))


def cluster_means(X: Points, weights: Vector, labels: Indices, centres: Block) -> Block:
    """A cluster with no weight keeps its centre."""
    means = np.array(centres, X.dtype, order="C")
    _dispatcher.active().move_to_means(X, weights, labels, means)
    return means
