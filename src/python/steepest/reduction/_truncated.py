"""The truncated singular value decomposition."""

from typing import ClassVar, NamedTuple, Self

import numpy as np

from steepest._base.draws import random_source
from steepest._base.estimator import atomic, require_fit, store_parameters
from steepest._base.fields import Absent, Field, Fields
from steepest._base.kinds import TEXT, Count, Numbers
from steepest._base.parameters import check_choice, check_integer, check_number
from steepest._base.types import Block, Matrix, MatrixLike, Seed, Vector
from steepest._linalg.moments import column_means, mean_and_scatter, total_scatter
from steepest._linalg.operators import project, shifted
from steepest._linalg.svd import check_normalizer, dense_eigenpairs, lanczos_svd, randomized_svd
from steepest._validation.data import check_features
from steepest.reduction._base import Reducer, check_count, check_reduced, flip_signs, variances_as

# Up to this many columns, the Gram matrix is quicker than an iteration.
_FEW_COLUMNS = 128
# It gives ten digits of an eigenvalue that is this share of the largest.
_LEAST_SHARE = 1e-6


class _Decomposition(NamedTuple):
    solver: str
    values: Vector
    axes: Block
    variances: Vector
    total_variance: float
    scores: Block | None = None


@np.errstate(all="ignore")
def _by_gram_matrix(X: Matrix, count: int) -> _Decomposition | None:
    """Return None where that would be slow or inexact, or X is not finite."""
    if not isinstance(X, np.ndarray) or X.shape[1] > min(_FEW_COLUMNS, len(X)):
        return None
    mean, scatter = mean_and_scatter(X)
    covariance = scatter / len(X)
    products = covariance + mean[:, None] * mean
    if not np.isfinite(scatter.trace() + products.trace()):
        return None
    squares, vectors = dense_eigenpairs(products, count)
    if squares[-1] <= _LEAST_SHARE * squares[0]:
        return None
    axes = flip_signs(vectors.T.copy())
    variances = np.maximum(np.einsum("ij,ij->i", axes @ covariance, axes), 0)
    values = np.sqrt(squares) * np.sqrt(len(X))
    return _Decomposition("covariance_eigh", values, axes, variances, covariance.trace())


class TruncatedSVD(Reducer):
    """Projects onto the top singular vectors, uncentred. The parameters are scikit-learn's.

    Parameters
    ----------
    n_components : int
        The number of dimensions to keep.
    algorithm : {"randomized", "arpack"}
        Dense data with up to 128 columns needs neither as a rule: an exact answer is quicker.
    n_iter : int
        The number of power iterations of "randomized".
    n_oversamples : int
        The spare directions that "randomized" follows.
    power_iteration_normalizer : {"auto", "QR", "LU", "none"}
        The iterates are kept orthonormal whichever it is.
    random_state : int, RandomState or None
        Seeds the start of "arpack" and "randomized".
    tol : float
        The tolerance of "arpack". 0 is machine precision.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The axes, in order of their singular values.
    singular_values_ : ndarray of shape (n_components,)
        The singular value of X along each axis, largest first.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
        The variance along each axis, and its share of the total.
    solver_ : {"randomized", "arpack", "covariance_eigh"}
        The solver that ran.

    Examples
    --------
    >>> TruncatedSVD(1, random_state=0).fit([[3, 0], [4, 0], [0, 1]]).singular_values_.round(6)
    array([5.])
    """

    n_components: int
    algorithm: str
    n_iter: int
    n_oversamples: int
    power_iteration_normalizer: str
    random_state: Seed
    tol: float

    _saved_fields: ClassVar[Fields] = {
        "components_": Numbers("components", "features"),
        "_n_features_out": Count("components"),
        "singular_values_": Numbers("components"),
        "explained_variance_": Numbers("components"),
        "explained_variance_ratio_": Numbers("components"),
        "solver_": Field(TEXT, optional=True, default=Absent.UNSET),
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        algorithm: str = "randomized",
        n_iter: int = 5,
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Seed = None,
        tol: float = 0.0,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Find the top singular vectors.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to learn from.
        y : None
            Ignored.
        """
        self._fit(check_features(self, X, reset=True, finite=False))
        return self

    @atomic
    def fit_transform(self, X: MatrixLike, y: object = None) -> Block:
        """Find the top singular vectors, and return the coordinates of the rows along them.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to learn from.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The coordinates of each row.
        """
        X = check_features(self, X, reset=True, finite=False)
        scores = self._fit(X)
        return (
            project(X, self.components_) if scores is None else scores.astype(X.dtype, copy=False)
        )

    def _fit(self, X: Matrix) -> Block | None:
        """Return the coordinates of the rows if the solver found them on its way."""
        check_choice("algorithm", self.algorithm, ["randomized", "arpack"])
        check_integer("n_iter", self.n_iter, 0)
        check_number("tol", self.tol)
        check_integer("n_oversamples", self.n_oversamples)
        check_normalizer(self.power_iteration_normalizer)
        source = random_source(self.random_state)
        count = min(check_count("n_components", self.n_components, X.shape[1], X), X.shape[0])
        found = _by_gram_matrix(X, count) or self._by_iteration(X, count, source)
        self.solver_ = found.solver
        self.components_ = found.axes.astype(X.dtype, order="C", copy=False)
        self.singular_values_ = found.values.astype(X.dtype)
        self.explained_variance_ = variances_as(found.variances, X.dtype)
        ratios = found.variances / (found.total_variance or 1)
        self.explained_variance_ratio_ = ratios.astype(X.dtype)
        self._n_features_out = count
        return found.scores

    def _by_iteration(self, X: Matrix, count: int, source: np.random.RandomState) -> _Decomposition:
        with np.errstate(over="ignore", invalid="ignore"):
            mean = column_means(X)
        total = total_scatter(X, mean) / X.shape[0]  # refuses X unless it is finite
        matrix = shifted(X, None)
        if self.algorithm == "arpack":
            values, axes = lanczos_svd(matrix, count, self.tol, source)
        else:
            values, axes = randomized_svd(matrix, count, self.n_oversamples, self.n_iter, source)
        axes = flip_signs(axes)
        scores = matrix.matmat(axes.T)
        return _Decomposition(self.algorithm, values, axes, scores.var(axis=0), total, scores)

    def transform(self, X: MatrixLike) -> Block:
        """Return the coordinates of the rows along the components.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to transform, with the columns of the fit.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The coordinates of each row.
        """
        require_fit(self, "components_")
        return self._check_and_project(X, self.components_)

    def inverse_transform(self, X: MatrixLike) -> Block:
        """Return the rows that have these coordinates.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_components)
            Coordinates, such as `transform` returns.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The rows, in the original columns.
        """
        require_fit(self, "components_")
        return check_reduced(X, len(self.components_)) @ self.components_
