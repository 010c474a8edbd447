"""Classical multidimensional scaling."""

from typing import ClassVar, Self

import numpy as np

from steepest._base.blocks import row_blocks
from steepest._base.estimator import atomic, require_fit, store_parameters
from steepest._base.fields import Fields, Part, optional, require_set
from steepest._base.kinds import TEXT, Either, Instance, Numbers, OrNone, Sparse, Tuple
from steepest._base.types import Block, Matrix, MatrixLike
from steepest._linalg.moments import column_means, total_scatter
from steepest._linalg.operators import project, shifted
from steepest._linalg.svd import lanczos_svd
from steepest._validation.data import check_features
from steepest.reduction._base import (
    Embedder,
    check_count,
    check_nonnegative,
    check_square,
    flip_signs,
)
from steepest.reduction._metrics import (
    Metric,
    MetricParams,
    check_metric,
    check_pairwise,
    distances,
)
from steepest.reduction._scaling import Scaling

# What rounding may leave in a matrix of distances, as shares of the largest.
_DIAGONAL_TOLERANCE = 1e-3
_SYMMETRY_TOLERANCE = 1e-5


class ClassicalMDS(Embedder):
    """Places points so that their distances match given ones. The parameters are scikit-learn's.

    With Euclid's metric this is PCA, and it forms no matrix of distances until
    ``dissimilarity_matrix_`` is read.

    Parameters
    ----------
    n_components : int
        The number of dimensions to keep.
    metric : str or callable
        Any of scikit-learn's. With "precomputed", X holds distances.
    metric_params : dict, optional
        Keywords for the metric.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The coordinates of the training rows.
    eigenvalues_ : ndarray of shape (n_components,)
        Those of the doubly centred matrix of squared distances, times -1/2.

    Examples
    --------
    >>> gaps = [[0, 1, 4], [1, 0, 3], [4, 3, 0]]
    >>> ClassicalMDS(1, metric="precomputed").fit_transform(gaps).round(2).ravel()
    array([-1.67, -0.67,  2.33])
    """

    n_components: int
    metric: Metric
    metric_params: MetricParams | None
    _scaling: Scaling | None
    _saved_fields: ClassVar[Fields] = {
        "eigenvalues_": Numbers("components"),
        "_metric": Tuple(TEXT, Instance(dict)),
        "_points": Either(Numbers("points", "features"), Sparse("points", "features")),
        "_scaling": OrNone(Part(Scaling, points="n_points", components="n_components")),
        "_mean": optional(Numbers("features")),
        "_axes": optional(Numbers("components", "features")),
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        metric: Metric = "euclidean",
        metric_params: MetricParams | None = None,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Place the rows. With "precomputed", X is the square matrix of their distances.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to place.
        y : None
            Ignored.
        """
        self._metric = check_metric(self.metric, self.metric_params)
        X = check_features(self, X, reset=True)
        n_components = check_count("n_components", self.n_components, X.shape[0], X)
        self._points = X.copy()
        self._scaling = None
        metric, _ = self._metric
        if metric == "euclidean":
            self._fit_axes(X, n_components)
            return self
        if metric == "precomputed":
            _check_distances(X)
        self._scaling = Scaling.of(self.dissimilarity_matrix_, n_components)
        self.embedding_ = self._scaling.coordinates.astype(X.dtype)
        self.eigenvalues_ = self._scaling.eigenvalues
        return self

    def _fit_axes(self, X: Matrix, n_components: int) -> None:
        self._mean = column_means(X)
        total_scatter(X, self._mean)  # refuses values whose squares overflow
        rank = min(n_components, X.shape[1])
        centred = shifted(X.astype(np.float64, copy=False), self._mean)
        values, axes = lanczos_svd(centred, rank, 0, np.random.RandomState(0))
        self._axes = np.pad(axes, ((0, n_components - rank), (0, 0)))
        scores = centred.matmat(self._axes.T)
        embedding = flip_signs(scores.T.copy()).T
        is_flipped = (embedding != scores).any(axis=0)
        self._axes[is_flipped] *= -1
        self.embedding_ = embedding.astype(X.dtype)
        self.eigenvalues_ = np.pad(values**2, (0, n_components - rank))

    @property
    def dissimilarity_matrix_(self) -> Block:
        """The distances between the training rows, computed each time that they are read."""
        require_fit(self, "_points")
        check_pairwise(self._points.shape[0], "Use Euclid's metric, or fewer rows.")
        found = distances(self._points, self._points, *self._metric)
        np.fill_diagonal(found, 0)
        return found

    def transform(self, X: MatrixLike) -> Block:
        """Place new rows. With "precomputed", each holds its distances to the training rows.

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
        if self._scaling is None:
            return project(X, self._axes, self._mean).astype(X.dtype, copy=False)
        metric, params = self._metric
        if metric == "precomputed":
            check_nonnegative(X, "distances")
        parts = [
            self._scaling.place(distances(X[rows], self._points, metric, params))
            for rows in row_blocks(X.shape[0], len(self.embedding_))
        ]
        return np.vstack(parts, dtype=X.dtype)

    def _check_fields(self) -> None:
        if self._scaling is None:
            require_set(self, "_mean", "_axes")


def _check_distances(X: Matrix) -> None:
    if not isinstance(X, np.ndarray):
        raise ValueError("X must hold the distance of every pair, so it cannot be sparse.")
    check_square(X, "distances")
    check_nonnegative(X, "distances")
    largest = X.max()
    if X.diagonal().max() > _DIAGONAL_TOLERANCE * largest:
        raise ValueError("X must have zeros on its diagonal. It holds distances, not similarities.")
    gaps = np.abs(X - X.T)
    if gaps.max() > _SYMMETRY_TOLERANCE * largest:
        i, j = np.unravel_index(gaps.argmax(), X.shape)
        raise ValueError(f"X must be symmetric, but X[{i}, {j}] differs from X[{j}, {i}].")
