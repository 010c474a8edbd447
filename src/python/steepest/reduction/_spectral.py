"""Laplacian eigenmaps."""

from collections.abc import Callable
from typing import ClassVar, Self, TypeAlias

import numpy as np
import scipy.sparse as sp

from steepest._base.draws import random_source
from steepest._base.estimator import atomic, forget_fit, store_parameters, thread_limit
from steepest._base.fields import Absent, Field, Fields, optional
from steepest._base.kinds import COUNT, NUMBER, TEXT, Either, Numbers, Sparse
from steepest._base.parameters import check_choice, check_integer, check_number
from steepest._base.types import Block, Csr, Integers, Matrix, MatrixLike, Seed
from steepest._linalg.svd import eigen_solver_for
from steepest._validation.data import check_features, check_matrix
from steepest.reduction._base import (
    Embedder,
    check_count,
    check_square,
    flip_signs,
    is_auto,
)
from steepest.reduction._graphs import directed
from steepest.reduction._laplacian import edge_weights, smoothest_vectors, without_loops
from steepest.reduction._metrics import check_pairwise, distances
from steepest.reduction._neighbors import Neighbors

_AFFINITIES = ["nearest_neighbors", "rbf", "precomputed", "precomputed_nearest_neighbors"]
_SHARE = 10  # by default, a point's neighbours are one in this many of the candidates
# By default, so many points are all candidates. Past that, about `_EDGES` edges are kept.
_MOST_EXACT = 6000
_EDGES = 3_600_000
_LEAST_NEIGHBORS = 50
# Affinities exp(-x) say little if x is above `_FAINT` for near points, or below `_FLAT` for all.
_FAINT = 10.0
_FLAT = 1e-2
_GAMMA_SAMPLE = 256  # rows whose nearest neighbours are measured
_COPY_DISTANCE = 1e-12  # squared, as a share of the variance
_DEFAULT_TOL = 1e-12

Affinity: TypeAlias = str | Callable[[Matrix], MatrixLike]


class SpectralEmbedding(Embedder):
    """Places neighbours close together (Belkin and Niyogi, 2003).

    As in scikit-learn, new rows cannot be placed.

    Parameters
    ----------
    n_components : int
        The number of dimensions to keep.
    affinity : str or callable
        "nearest_neighbors", "rbf", "precomputed", "precomputed_nearest_neighbors", or a function
        from X to a square matrix.
    n_neighbors : int, optional
        By default each point is joined to the nearest tenth of the points. Past 6,000 points, it
        is joined to the nearest tenth of some random landmarks, which reaches as far with fewer
        edges.
    gamma : float, optional
        For "rbf". By default ``1 / n_features``, unless X's units would then put the affinities
        near 0, or all near 1. Then it is 1 over X's total variance.
    random_state : int, RandomState or None
        Seeds the landmarks, and the start of the eigensolver.
    eigen_solver : {None, "arpack", "lobpcg", "amg"}
        All seek the same vectors, so the one that suits the graph's size runs.
    eigen_tol : float or "auto"
        The tolerance of the eigensolver.
    n_jobs : int, optional
        The number of threads.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The coordinates of the training rows.
    affinity_matrix_ : ndarray or sparse matrix of shape (n_samples, n_samples)
        How strongly each pair of training rows is joined.
    eigen_solver_ : {"arpack", "dense"}
        What ran.
    n_neighbors_ : int
        With a graph of neighbours, the number used.
    gamma_ : float
        With "rbf", the value used.

    Examples
    --------
    >>> path = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    >>> abs(SpectralEmbedding(1, affinity="precomputed").fit_transform(path)).round(3).ravel()
    array([0.707, 0.   , 0.707])
    """

    n_components: int
    affinity: Affinity
    gamma: float | None
    random_state: Seed
    eigen_solver: str | None
    eigen_tol: float | str
    n_neighbors: int | None
    n_jobs: int | None

    _saved_fields: ClassVar[Fields] = {
        "affinity_matrix_": optional(
            Either(Numbers("points", "points"), Sparse("points", "points"))
        ),
        "n_neighbors_": optional(COUNT),
        "gamma_": optional(NUMBER),
        "eigen_solver_": Field(TEXT, optional=True, default=Absent.UNSET),
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        affinity: Affinity = "nearest_neighbors",
        gamma: float | None = None,
        random_state: Seed = None,
        eigen_solver: str | None = None,
        eigen_tol: float | str = "auto",
        n_neighbors: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Place the rows. With a precomputed affinity, X is square.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to place.
        y : None
            Ignored.
        """
        forget_fit(self)
        check_choice("eigen_solver", self.eigen_solver, [None, "arpack", "lobpcg", "amg"])
        tol = _DEFAULT_TOL if is_auto(self.eigen_tol) else check_number("eigen_tol", self.eigen_tol)
        source = random_source(self.random_state)
        X = check_features(self, X, reset=True)
        n_components = check_count("n_components", self.n_components, X.shape[0] - 1, X)
        with thread_limit(self.n_jobs):
            affinities = self._affinities(X, source)
        self.affinity_matrix_ = affinities.astype(X.dtype, copy=False)
        self.eigen_solver_ = eigen_solver_for(X.shape[0], n_components)
        # A graph of neighbours is built symmetric.
        if hasattr(self, "n_neighbors_"):
            weights: Matrix = without_loops(sp.csr_array(affinities, copy=True))
        else:
            weights = edge_weights(affinities)
        vectors = smoothest_vectors(weights, n_components, tol, source)
        self.embedding_ = flip_signs(vectors.T).T.astype(X.dtype, order="C")
        return self

    def _affinities(self, X: Matrix, source: np.random.RandomState) -> Matrix:
        gamma = None if self.gamma is None else check_number("gamma", self.gamma)
        k = None if self.n_neighbors is None else check_integer("n_neighbors", self.n_neighbors)
        n_points = X.shape[0]
        if callable(self.affinity):
            weights = check_matrix("affinity", self.affinity(X))
            if weights.shape != (n_points, n_points):
                raise ValueError(f"affinity gave shape {weights.shape} for {n_points} rows.")
            return weights
        kind = check_choice("affinity", self.affinity, _AFFINITIES)
        if kind == "precomputed":
            check_square(X, "affinities")
            return X.copy()
        if kind == "rbf":
            return self._rbf_kernel(X, gamma)
        return self._neighbor_graph(X, k, source)

    def _rbf_kernel(self, X: Matrix, gamma: float | None) -> Block:
        check_pairwise(X.shape[0], "Use affinity='nearest_neighbors'.")
        squares = distances(X, X, "euclidean", {})
        np.square(squares, out=squares)
        self.gamma_ = _default_gamma(squares, X.shape[1]) if gamma is None else gamma
        squares *= -self.gamma_
        return np.exp(squares, out=squares)

    def _neighbor_graph(self, X: Matrix, k: int | None, source: np.random.RandomState) -> Csr:
        n_points = X.shape[0]
        is_graph = self._is_pairwise() and sp.issparse(X)
        if k is None and n_points > _MOST_EXACT and not is_graph:
            self.n_neighbors_ = max(_EDGES // n_points, _LEAST_NEIGHBORS)
            indices = self._nearest_landmarks(X, self.n_neighbors_, source)
        else:
            k = max(n_points // _SHARE, 1) if k is None else k
            self.n_neighbors_ = check_count("n_neighbors", k, n_points, X)
            indices = self._nearest_points(X, self.n_neighbors_)
        halves = directed(indices, np.full((n_points, self.n_neighbors_), 0.5), n_points)
        return halves + halves.T

    def _nearest_points(self, X: Matrix, k: int) -> Integers:
        """A point is its own first neighbour."""
        own = np.arange(X.shape[0], dtype=np.int32)[:, None]
        search = Neighbors(X, "precomputed" if self._is_pairwise() else "euclidean", {})
        if k == 1:
            return own
        return np.hstack([own, search.of_points(X, k - 1).indices])

    def _nearest_landmarks(self, X: Matrix, k: int, source: np.random.RandomState) -> Integers:
        landmarks = source.choice(X.shape[0], _SHARE * k, replace=False).astype(np.int32)
        if self._is_pairwise():
            check_square(X, "distances")
            queries = X[:, landmarks]
            found = Neighbors(queries[landmarks], "precomputed", {}).of(queries, k)
        else:
            # A search takes no query that is far larger than all of its points.
            extremes = np.array([X.argmin(), X.argmax()]) // X.shape[1]
            landmarks = np.union1d(landmarks, extremes).astype(np.int32)
            found = Neighbors(X[landmarks], "euclidean", {}).of(X, k)
        return landmarks[found.indices]


def _default_gamma(squares: Block, n_columns: int) -> float:
    """Return scikit-learn's default where it suits these squared distances, in their units."""
    variance = squares.mean() / 2
    if variance == 0:
        return 1 / n_columns
    stride = len(squares) // _GAMMA_SAMPLE + 1
    sample = squares[::stride]
    # Rounding can leave a point a little way from its copies.
    apart = sample > _COPY_DISTANCE * variance
    near = np.median(sample.min(axis=1, where=apart, initial=np.inf))
    suits = near / n_columns < _FAINT and variance / n_columns > _FLAT
    return 1 / n_columns if suits else float(1 / variance)
