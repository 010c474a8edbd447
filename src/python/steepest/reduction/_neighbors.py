"""Finds nearest neighbours: by the native kernel, or from blocks of distances."""

import math
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from steepest._backends import manifold as kernels
from steepest._base import types
from steepest._base.blocks import row_blocks
from steepest._base.entries import row_of_entries
from steepest._base.fields import Fields, Rebuilt, Values, require
from steepest._base.kinds import (
    TEXT,
    Count,
    Either,
    Instance,
    Integers,
    Numbers,
    OrNone,
    Positions,
    Sparse,
)
from steepest._base.parallel import parallel_map
from steepest._base.types import Block, Csr, Indices, Matrix, contiguous
from steepest._linalg.moments import column_means
from steepest._linalg.operators import project, shifted
from steepest._linalg.svd import randomized_svd
from steepest.reduction._base import as_dense, check_nonnegative, check_square
from steepest.reduction._metrics import Metric, MetricParams, distances

MAX_EDGES = 10**9
_AXES = 16  # principal components, along which points are cut into cells
_FEW_CELLS = 4  # which are quicker to read than those components are to find
_PROBES = 128  # cells that an approximate search reads
_QUERY_ENTRIES = 1 << 23  # that are copied at a time
_EDGE_GRAIN = 1 << 16  # neighbours that a thread converts at a time
_CANDIDATES = 8  # that an approximate search reads for each neighbour, at least
_SAMPLE_ROWS = 2048  # from which the axes are found
_FULL = 6  # a matrix is full if one entry in this many is stored
# Points are scaled to about 2^40, and queries may reach 2^55, so that squares stay in range.
_POINT_EXPONENT = 40
_MAX_QUERY = 2.0**55
# A search by radius begins with so many neighbours, and multiplies them until one is outside.
_FIRST_COUNT = 16
_GROWTH = 4


class Found(NamedTuple):
    """A row for each query, nearest first. The lengths are in float64."""

    indices: types.Integers
    lengths: Block


def dense_if_full(X: Matrix) -> Matrix:
    """A matrix with few zeros takes about as much room dense."""
    if isinstance(X, np.ndarray) or _FULL * X.nnz < math.prod(X.shape):
        return X
    return X.toarray()


def _cell_order(points: Block) -> Indices:
    """Return an order in which each cell of consecutive points is compact."""
    if len(points) <= kernels.CELL:
        return np.arange(len(points))
    if points.shape[1] > _AXES and len(points) > _FEW_CELLS * kernels.CELL:
        stride = len(points) // _SAMPLE_ROWS + 1
        sample = points[::stride].astype(np.float64)
        mean = column_means(sample)
        source = np.random.RandomState(0)
        centred = shifted(sample, mean)
        _, axes = randomized_svd(centred, _AXES, 4, 1, source)
        points = project(points, axes.astype(points.dtype), mean.astype(points.dtype))
    else:
        # The order is found in float32, which far from the origin could not tell points apart.
        points = points - points[0]
    return kernels.spatial_order(points, kernels.CELL)


class Neighbors(Rebuilt):
    """A copy of some points, to be searched. ``metric`` has passed `check_metric`."""

    _saved_fields: ClassVar[Fields] = {
        "metric": TEXT,
        "params": Instance(dict),
        "size": Count("points"),
        "points": OrNone(Either(Numbers("points", None), Sparse("points", None))),
        "order": OrNone(Positions("points", among="points")),
        "power": Integers(),
    }

    def __init__(self, X: Matrix, metric: Metric, params: MetricParams) -> None:
        self.metric = metric
        self.params = params
        self.size = X.shape[0]
        self.points: Matrix | None = None  # None for precomputed distances
        self.order: Indices | None = None  # None unless the kernel can search the points
        self.power = 0
        if metric == "precomputed":
            check_square(X, "distances")
            return
        X = dense_if_full(X)
        if not isinstance(X, np.ndarray) or metric not in ("euclidean", "cosine"):
            self.points = X.astype(np.float64)
            return
        # A power of two changes no digit, and keeps squared distances within range.
        largest = 1 if metric == "cosine" else max(X.max(), -X.min())
        _, exponent = math.frexp(largest)
        self.power = _POINT_EXPONENT - exponent
        points = self._prepared(X, X.dtype)
        self.points = points
        self.order = _cell_order(points)

    def check_width(self, n_features: int) -> None:
        """Raise FieldError unless the points came from rows of this many columns."""
        if self.points is not None:
            has_spare_axis = self.metric == "cosine" and self.order is not None
            width = n_features + 1 if has_spare_axis else n_features
            require(self.points.shape[1] == width, "the neighbours' points and n_features_in_")

    def _prepared(self, X: Block, dtype: DTypeLike) -> Block:
        if self.metric == "cosine":
            sizes = np.abs(X).max(axis=1, keepdims=True)
            # A row of zeros gets an axis of its own, at right angles to all.
            X = np.hstack([X / np.where(sizes == 0, 1, sizes), sizes == 0])
            X /= np.linalg.norm(X, axis=1, keepdims=True)
        with np.errstate(over="ignore"):
            scaled = np.ldexp(X, self.power, dtype=np.result_type(X, dtype))
            points = contiguous(scaled, dtype)
        if max(points.max(), -points.min()) > _MAX_QUERY:
            raise ValueError("X has values over 30,000 times those of the fit. Rescale it.")
        return points

    def of_points(self, X: Matrix, k: int, *, exact: bool = True) -> Found:
        """Return each of the points' k nearest others. X is what the points came from."""
        if self.points is None and not isinstance(X, np.ndarray):
            return _stored_neighbors(X, k, with_diagonal=False)
        if self.order is None:
            indices, lengths = self.of(X, k + 1)
        else:
            assert isinstance(self.points, np.ndarray)
            indices, lengths = self._search(self.points, self.order, k + 1, exact)
        # A point is its own nearest, except among equal points, where it may even be missing.
        rows = np.flatnonzero(indices[:, 0] != np.arange(self.size))
        others = indices[rows] != rows[:, None]
        others[others.all(axis=1), -1] = False
        for found in (indices, lengths):
            found[rows, 1:] = found[rows][others].reshape(-1, k)
        return Found(indices[:, 1:], lengths[:, 1:])

    def of(self, X: Matrix, k: int, *, exact: bool = True) -> Found:
        """Return the k nearest points to each row of X."""
        if self.points is None and not isinstance(X, np.ndarray):
            return _stored_neighbors(X, k, with_diagonal=True)
        _check_edges(X.shape[0], k)
        if self.points is None:
            check_nonnegative(X, "distances")
        if self.order is None:
            blocks = row_blocks(X.shape[0], self.size)
        else:
            blocks = row_blocks(*X.shape, entries=_QUERY_ENTRIES)
        parts = [self._of_block(X[rows], k, exact) for rows in blocks]
        indices = np.concatenate([part.indices for part in parts])
        lengths = np.concatenate([part.lengths for part in parts])
        return Found(indices, lengths)

    def _of_block(self, block: Matrix, k: int, exact: bool) -> Found:
        if self.points is None:
            return _least(as_dense(block).astype(np.float64), k)
        if self.order is not None:
            queries = self._prepared(as_dense(block), self.points.dtype)
            return self._search(queries, _cell_order(queries), k, exact)
        if isinstance(self.points, np.ndarray):
            block = as_dense(block)
        return _least(distances(block, self.points, self.metric, self.params), k)

    def within(self, X: Matrix, radius: float, *, of_points: bool) -> Found:
        """Return the neighbours within a radius. A row ends with infinite distances."""
        if self.points is None and not isinstance(X, np.ndarray):
            found = _stored_neighbors(X, None, with_diagonal=not of_points)
        else:
            search = self.of_points if of_points else self.of
            most = self.size - 1 if of_points else self.size
            k = min(_FIRST_COUNT, most)
            found = search(X, k)
            while k < most and found.lengths[:, -1].min() <= radius:
                k = min(_GROWTH * k, most)
                found = search(X, k)
        return Found(found.indices, np.where(found.lengths <= radius, found.lengths, np.inf))

    def _search(self, queries: Block, query_order: Indices, k: int, exact: bool) -> Found:
        assert self.order is not None
        assert isinstance(self.points, np.ndarray)
        _check_edges(len(queries), k)
        n_probes = self.size if exact else max(_PROBES, _CANDIDATES * k // kernels.CELL)
        found = Found(np.empty((len(queries), k), np.int32), np.empty((len(queries), k)))
        for block in row_blocks(*queries.shape, entries=_QUERY_ENTRIES):
            rows = query_order[block]
            nearest = kernels.nearest_neighbors(queries[rows], self.points, self.order, k, n_probes)
            self._store(*nearest, found, rows)
        return found

    def _store(self, indices: types.Integers, squares: Block, found: Found, rows: Indices) -> None:
        """Write the kernel's results in some rows, as lengths in the user's units."""

        def store(part: slice) -> None:
            found.indices[rows[part]] = indices[part]
            found.lengths[rows[part]] = self._lengths(squares[part].astype(np.float64))

        parallel_map(store, list(row_blocks(*indices.shape, entries=_EDGE_GRAIN)))

    def _lengths(self, squares: Block) -> Block:
        if self.metric == "cosine":
            # Between unit vectors, the cosine distance is half the squared distance.
            return np.ldexp(squares, -2 * self.power - 1, out=squares)
        return np.ldexp(np.sqrt(squares, out=squares), -self.power, out=squares)

    def _to_fields(self) -> Values:
        return dict(vars(self))

    @classmethod
    def _from_fields(cls, fields: Values) -> Self:
        neighbors = cls.__new__(cls)
        vars(neighbors).update(fields)
        return neighbors


def _check_edges(n_rows: int, k: int) -> None:
    if n_rows * k > MAX_EDGES:
        raise ValueError(
            f"{k:,} neighbours for each of {n_rows:,} rows are more than {MAX_EDGES:,} in all. "
            "Lower n_neighbors, radius or perplexity."
        )


def _least(lengths: Block, k: int) -> Found:
    nearest = np.argpartition(lengths, k - 1, axis=1)[:, :k]
    # Ties go to the first point.
    indices = np.sort(nearest, axis=1)
    ranks = np.take_along_axis(lengths, indices, 1).argsort(axis=1, kind="stable")
    indices = np.take_along_axis(indices, ranks, 1)
    return Found(indices.astype(np.int32), np.take_along_axis(lengths, indices, 1))


def _stored_neighbors(graph: Csr, k: int | None, with_diagonal: bool) -> Found:
    """Each stored entry of a sparse matrix is a distance. With no k, all are returned."""
    check_nonnegative(graph, "distances")
    rows = row_of_entries(graph.indptr)
    entries = np.lexsort((graph.indices, graph.data, rows))
    if not with_diagonal:
        entries = entries[graph.indices[entries] != rows]
    counts = np.bincount(rows[entries], minlength=graph.shape[0])
    if k is not None and counts.min() < k:
        raise ValueError(
            f"X stores {counts.min()} neighbours in row {counts.argmin()}, and {k} are needed."
        )
    ranks = np.arange(k or max(counts.max(), 1))
    _check_edges(len(counts), len(ranks))
    starts = np.cumsum(counts) - counts
    # A short row is padded with the last entry, which is infinitely far.
    indices = np.r_[graph.indices[entries], 0]
    lengths = np.r_[graph.data[entries], np.inf]
    places = np.where(ranks < counts[:, None], starts[:, None] + ranks, -1)
    return Found(indices[places].astype(np.int32), lengths[places].astype(np.float64))
