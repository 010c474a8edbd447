"""Isomap: classical scaling of distances along a graph of neighbours."""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import ClassVar, Self

import numpy as np
import scipy.sparse as sp

from steepest._backends import manifold as kernels
from steepest._base.blocks import row_blocks
from steepest._base.draws import random_source
from steepest._base.estimator import atomic, require_fit, store_parameters, thread_limit
from steepest._base.fields import Absent, Field, Fields, Part
from steepest._base.kinds import COUNT, NUMBER, TEXT, Numbers, OrNone, Positions, Tuple
from steepest._base.monitor import Monitor
from steepest._base.parameters import check_choice, check_integer, check_number
from steepest._base.types import Block, Csr, Indices, Integers, Matrix, MatrixLike, Seed
from steepest._base.warn import warn
from steepest._linalg.svd import eigen_solver_for
from steepest._validation.data import check_features
from steepest.reduction._base import Embedder, check_count, is_auto
from steepest.reduction._graphs import Edges, describe_pieces, find_pieces, undirected
from steepest.reduction._metrics import Metric, MetricParams, check_metric, check_pairwise
from steepest.reduction._neighbors import Found, Neighbors
from steepest.reduction._scaling import Scaling, inner_products

# By default, so many points are all landmarks. Past that, about `_PATHS` paths are kept.
_MOST_EXACT = 5000
_PATHS = 30_000_000
_LEAST_LANDMARKS = 500
_MOST_LANDMARKS = 2000
MAX_PIECES = 100
_MAX_ITER = 10**9
_PATH_ENTRIES = 1 << 16  # that `transform` extends at a time
# A progress bar moves in so many steps, each of enough sources to keep the threads busy.
_BAR_STEPS = 10
_LEAST_SOURCES = 64

_SEARCHES = ("auto", "brute", "kd_tree", "ball_tree")


class _DisconnectedError(ValueError, RuntimeError):
    """The graph's pieces cannot be joined. Programs for scikit-learn catch a RuntimeError."""


class Isomap(Embedder):
    """Unrolls a manifold (Tenenbaum, de Silva and Langford, 2000).

    Parameters
    ----------
    n_neighbors : int or None
        How many neighbours each point is joined to.
    radius : float or None
        Join the points within this distance instead. ``n_neighbors`` must then be None.
    n_components : int
        The number of dimensions to keep.
    eigen_solver : {"auto", "arpack", "dense"}
        "dense" always decomposes the whole matrix. The others use ARPACK unless the matrix is
        small.
    tol : float
        The tolerance of the iterative eigensolver. 0 is machine precision.
    max_iter : int, optional
        Its most iterations.
    path_method : {"auto", "D", "FW"}
        All give the same paths, so Dijkstra's method runs.
    neighbors_algorithm : {"auto", "brute", "kd_tree", "ball_tree"}
        All are exact, so the search that suits the metric runs.
    n_jobs : int, optional
        The number of threads.
    metric : str or callable
        Any of scikit-learn's. With "precomputed", X holds distances.
    metric_params : dict, optional
        Keywords for the metric.
    p : float
        The power of the "minkowski" metric.
    n_landmarks : int, None or "auto"
        Measure paths from only this many random points, and place the rest by their distances to
        those. None takes all. "auto" takes all up to 5,000 points. Past that it takes 2,000, and
        from 15,000 points ever fewer, down to 500.
    random_state : int, RandomState or None
        Picks the landmarks. With None, every fit picks the same rows.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The coordinates of the training rows.
    landmarks_ : ndarray
        Their rows in X.
    dist_matrix_ : ndarray
        The length of the shortest path from each landmark to each point.
    eigen_solver_ : {"arpack", "dense"}
        The eigensolver that ran.
    path_method_ : {"D"}
        The search for paths that ran, which is Dijkstra's.
    neighbors_algorithm_ : {"cells", "brute"}
        The search for neighbours that ran. "cells" skips groups of points that are too far to
        matter.

    Examples
    --------
    >>> corner = [[0, 2], [0, 1], [0, 0], [2, 0]]
    >>> Isomap(n_neighbors=1, n_components=1).fit_transform(corner).round(2).ravel()
    array([-1.75, -0.75,  0.25,  2.25])
    """

    n_neighbors: int | None
    radius: float | None
    n_components: int
    eigen_solver: str
    tol: float
    max_iter: int | None
    path_method: str
    neighbors_algorithm: str
    n_jobs: int | None
    metric: Metric
    p: float
    metric_params: MetricParams | None
    n_landmarks: int | str | None
    random_state: Seed
    verbose: bool

    _saved_fields: ClassVar[Fields] = {
        "landmarks_": Positions("landmarks", among="points"),
        "dist_matrix_": Numbers("landmarks", "points"),
        "eigen_solver_": Field(TEXT, optional=True, default=Absent.UNSET),
        "_reach": Field(Tuple(OrNone(COUNT), OrNone(NUMBER)), name="neighborhood"),
        "_neighbors": Part(Neighbors, points="size"),
        "_scaling": Part(Scaling, landmarks="n_points", components="n_components"),
    }

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = None,
        n_components: int = 2,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        path_method: str = "auto",
        neighbors_algorithm: str = "auto",
        n_jobs: int | None = None,
        metric: Metric = "minkowski",
        p: float = 2,
        metric_params: MetricParams | None = None,
        n_landmarks: int | str | None = "auto",
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    def _check_fields(self) -> None:
        self._neighbors.check_width(self.n_features_in_)

    @atomic
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Place the rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to place.
        y : None
            Ignored.
        """
        scale = self._checked_scaling()
        metric, params = self._checked_metric()
        X = check_features(self, X, reset=True)
        self._reach = self._checked_neighborhood(X)
        self.landmarks_ = self._choose_landmarks(X.shape[0])
        n_components = check_count("n_components", self.n_components, len(self.landmarks_), X)
        with thread_limit(self.n_jobs):
            self._neighbors = Neighbors(X, metric, params)
            self.dist_matrix_ = self._measure_paths(self._connected_graph(X))
        by_size = eigen_solver_for(len(self.landmarks_), n_components)
        self.eigen_solver_ = "dense" if self.eigen_solver == "dense" else by_size
        self._scaling = scale(self._among_landmarks(), n_components)
        if self._is_exact():
            self.embedding_ = self._scaling.coordinates.astype(X.dtype)
        else:
            paths = self.dist_matrix_.T
            parts = [self._scaling.place(paths[rows]) for rows in row_blocks(*paths.shape)]
            self.embedding_ = np.vstack(parts, dtype=X.dtype)
        return self

    def transform(self, X: MatrixLike) -> Block:
        """Place new rows, by the paths through their neighbours among the training rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The new rows to place, with the columns of the fit.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The coordinates of each row.
        """
        require_fit(self, "embedding_")
        X = check_features(self, X, reset=False)
        with thread_limit(self.n_jobs):
            indices, lengths = self._find(X, of_points=False)
        nearest = lengths[:, 0]
        if np.isinf(nearest).any():
            raise ValueError(f"X: row {nearest.argmax()} has no neighbour within the radius.")
        parts = []
        for rows in row_blocks(len(indices), len(self.landmarks_), entries=_PATH_ENTRIES):
            paths = self._paths_through(Found(indices[rows], lengths[rows]))
            parts.append(self._scaling.place(paths))
        return np.vstack(parts, dtype=X.dtype)

    def reconstruction_error(self) -> float:
        """The norm of what the embedding misses of the landmarks' inner products, for each."""
        require_fit(self, "embedding_")
        inner = inner_products(self._among_landmarks(), self._scaling.mean_squares)
        kept = (np.maximum(self._scaling.eigenvalues, 0) ** 2).sum()
        missed = np.einsum("ij,ij", inner, inner) - kept
        return float(np.sqrt(max(missed, 0)) / len(inner))

    @property
    def path_method_(self) -> str:
        """The method that measured the paths: "D", which is Dijkstra's."""
        require_fit(self, "embedding_")
        return "D"

    @property
    def neighbors_algorithm_(self) -> str:
        """The search that found the neighbours: "cells", or "brute" for all pairs."""
        require_fit(self, "embedding_")
        return "brute" if self._neighbors.order is None else "cells"

    @property
    def kernel_pca_(self) -> SimpleNamespace:
        """The ``eigenvalues_`` and ``eigenvectors_`` of the landmarks' inner products."""
        require_fit(self, "embedding_")
        values = np.maximum(self._scaling.eigenvalues, 0)
        vectors = self._scaling.coordinates / np.sqrt(np.where(values > 0, values, 1))
        return SimpleNamespace(eigenvalues_=values, eigenvectors_=vectors)

    @property
    def nbrs_(self) -> SimpleNamespace:
        """The search: its ``n_neighbors``, ``radius``, ``n_samples_fit_`` and ``kneighbors(X)``."""
        require_fit(self, "embedding_")
        k, radius = self._reach
        return SimpleNamespace(
            n_neighbors=k,
            radius=radius if k is None else None,
            n_samples_fit_=self._neighbors.size,
            kneighbors=self._kneighbors,
        )

    def _kneighbors(
        self, X: MatrixLike, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Block, Integers] | Integers:
        X = check_features(self, X, reset=False)
        wanted = self._reach[0] if n_neighbors is None else n_neighbors
        k = check_integer("n_neighbors", wanted, 1, self._neighbors.size)
        indices, lengths = self._neighbors.of(X, k)
        return (lengths, indices) if return_distance else indices

    def _is_exact(self) -> bool:
        return len(self.landmarks_) == self._neighbors.size

    def _among_landmarks(self) -> Block:
        return self.dist_matrix_ if self._is_exact() else self.dist_matrix_[:, self.landmarks_]

    def _paths_through(self, neighbors: Found) -> Block:
        """Return the shortest path from each query, by way of a neighbour, to each landmark."""
        indices, lengths = neighbors
        # A square table is symmetric, and its rows are quicker to read than its columns.
        table = self.dist_matrix_ if self._is_exact() else self.dist_matrix_.T
        paths = table[indices[:, 0]] + lengths[:, :1]
        most_neighbors = np.isfinite(lengths).sum(axis=1).max()
        for rank in range(1, most_neighbors):
            others = table[indices[:, rank]]
            others += lengths[:, rank, None]
            np.minimum(paths, others, out=paths)
        return paths

    def _checked_scaling(self) -> Callable[[Block, int], Scaling]:
        check_choice("path_method", self.path_method, ["auto", "D", "FW"])
        check_choice("neighbors_algorithm", self.neighbors_algorithm, _SEARCHES)
        solver = check_choice("eigen_solver", self.eigen_solver, ["auto", "arpack", "dense"])
        max_iter = None
        if self.max_iter is not None:
            max_iter = check_integer("max_iter", self.max_iter, 1, _MAX_ITER)
        tol = check_number("tol", self.tol)
        return functools.partial(Scaling.of, dense=solver == "dense", tol=tol, max_iter=max_iter)

    def _checked_metric(self) -> tuple[Metric, MetricParams]:
        power = check_number("p", self.p, 1, ends="[]")
        params = self.metric_params
        is_minkowski = isinstance(self.metric, str) and self.metric == "minkowski"
        if is_minkowski and isinstance(params, dict | None):
            params = {"p": power, **(params or {})}
        return check_metric(self.metric, params)

    def _checked_neighborhood(self, X: Matrix) -> tuple[int | None, float]:
        if self.radius is None:
            return check_count("n_neighbors", self.n_neighbors, X.shape[0] - 1, X), np.inf
        if self.n_neighbors is not None:
            raise ValueError("Give n_neighbors or radius, and set the other to None.")
        check_count("the number of neighbours", 1, X.shape[0] - 1, X)
        return None, check_number("radius", self.radius, ends="[]")

    def _count_landmarks(self, n_points: int) -> int:
        if self.n_landmarks is None:
            return n_points
        if not is_auto(self.n_landmarks):
            return min(check_integer("n_landmarks", self.n_landmarks, 2), n_points)
        if n_points <= _MOST_EXACT:
            return n_points
        return min(max(_PATHS // n_points, _LEAST_LANDMARKS), _MOST_LANDMARKS)

    def _choose_landmarks(self, n_points: int) -> Indices:
        source = random_source(0 if self.random_state is None else self.random_state)
        count = self._count_landmarks(n_points)
        check_pairwise(count, "Set n_landmarks to a few hundred.")
        if count == n_points:
            return np.arange(n_points)
        return np.sort(source.choice(n_points, count, replace=False))

    def _find(self, X: Matrix, of_points: bool) -> Found:
        k, radius = self._reach
        if k is None:
            return self._neighbors.within(X, radius, of_points=of_points)
        return self._neighbors.of_points(X, k) if of_points else self._neighbors.of(X, k)

    def _connected_graph(self, X: Matrix) -> Csr:
        indices, lengths = self._find(X, of_points=True)
        near = np.isfinite(lengths)
        tails, _ = np.nonzero(near)
        edges = Edges(tails, indices[near], lengths[near])
        graph = undirected(X.shape[0], edges)
        n_pieces, pieces = find_pieces(graph)
        if n_pieces == 1:
            return graph
        remedy = f"Raise {'radius' if self.n_neighbors is None else 'n_neighbors'}."
        if n_pieces > MAX_PIECES or (self._is_pairwise() and sp.issparse(X)):
            raise _DisconnectedError(f"{describe_pieces(pieces)} {remedy}")
        warn(f"{describe_pieces(pieces)} Each two are joined where they are closest. {remedy}")
        bridges = [self._bridges(X, pieces, piece) for piece in range(n_pieces - 1)]
        return undirected(X.shape[0], edges.joined(functools.reduce(Edges.joined, bridges)))

    def _bridges(self, X: Matrix, pieces: Indices, piece: int) -> Edges:
        """Return the shortest edge to this piece from each later one."""
        own = np.flatnonzero(pieces == piece)
        later = np.flatnonzero(pieces > piece)
        points = X[own]
        queries = X[later]
        if self._is_pairwise():
            points = points[:, own]
            queries = queries[:, own]
        found = Neighbors(points, self._neighbors.metric, self._neighbors.params).of(queries, 1)
        nearest = own[found.indices.ravel()]
        lengths = found.lengths.ravel()
        order = np.argsort(lengths, kind="stable")
        later_pieces = pieces[later]
        _, firsts = np.unique(later_pieces[order], return_index=True)
        best = order[firsts]
        return Edges(later[best], nearest[best], lengths[best])

    def _measure_paths(self, graph: Csr) -> Block:
        with Monitor(self.verbose, "paths", "points", total=len(self.landmarks_)) as monitor:
            if not self.verbose:
                return kernels.shortest_paths(graph, self.landmarks_)
            paths = np.empty((len(self.landmarks_), graph.shape[0]))
            step = max(len(paths) // _BAR_STEPS, _LEAST_SOURCES)
            for rows in row_blocks(len(paths), 1, entries=step):
                paths[rows] = kernels.shortest_paths(graph, self.landmarks_[rows])
                monitor.advance(rows.stop - rows.start)
            return paths
