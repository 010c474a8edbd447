"""Random projections, and how well a map keeps distances."""

import math
from typing import ClassVar, NamedTuple, Self, TypedDict, Unpack

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.exceptions import DataDimensionalityWarning

from steepest._backends.sparse import offsets_of, score_rows
from steepest._base.blocks import cached_blocks, row_blocks
from steepest._base.draws import random_source
from steepest._base.estimator import atomic, forget_fit, require_fit, store_parameters
from steepest._base.fields import Fields, optional
from steepest._base.kinds import NUMBER, Count, Either, Numbers, Sparse
from steepest._base.parameters import check_flag, check_integer, check_number, refusal
from steepest._base.types import Block, Csr, Indices, Integers, Matrix, MatrixLike, Seed, Vector
from steepest._base.warn import warn
from steepest._linalg.lapack import interruptible
from steepest._linalg.operators import project
from steepest._validation.arrays import finite_array
from steepest._validation.data import check_features, check_matrix
from steepest.reduction._base import Reducer, as_dense, check_reduced, is_auto

_LEAST_EPS = 1e-6
_MAX_COMPONENTS = 10**7
_PAIR_ENTRIES = 1 << 20  # that are compared at a time
# BLAS multiplies this many times as fast as a sparse product. That repays a dense copy of a sparse
# projection, if it is small and there are more than a few rows.
_BLAS_LEAD = 16
_MOST_DENSE_ENTRIES = 1 << 20
_FEW_ROWS = 16


def johnson_lindenstrauss_min_dim(
    n_samples: ArrayLike, *, eps: ArrayLike = 0.1
) -> np.int64 | Integers:
    """Return the dimension in which squared distances can all stay within a factor 1 ± eps.

    This is Dasgupta and Gupta's bound (2003), rounded down as in scikit-learn.

    Parameters
    ----------
    n_samples : int or array-like
        The number of points.
    eps : float or array-like
        The distortion to allow, below 1.

    Returns
    -------
    int or ndarray of int
        The dimension, or an array of them if an argument is an array.

    Examples
    --------
    >>> int(johnson_lindenstrauss_min_dim(1e6, eps=0.5))
    663
    """
    counts = finite_array("n_samples", n_samples)
    errors = finite_array("eps", eps)
    if counts.min() < 1:
        raise refusal("n_samples", "1 or more", n_samples)
    if errors.min() < _LEAST_EPS or errors.max() >= 1:
        raise refusal("eps", f"in [{_LEAST_EPS}, 1)", eps)
    return (4 * np.log(counts) / (errors**2 / 2 - errors**3 / 3)).astype(np.int64)


class Distortion(NamedTuple):
    """Ratios of squared distances, after to before. All lie within a factor 1 ± ``eps``.

    Attributes
    ----------
    eps : float
        The furthest that a ratio is from 1.
    lowest, highest, mean : float
        Of the ratios.
    n_pairs : int
        How many pairs were compared.
    """

    eps: float
    lowest: float
    highest: float
    mean: float
    n_pairs: int


def distortion(
    X: MatrixLike, mapped: MatrixLike, *, max_pairs: int = 200_000, random_state: Seed = 0
) -> Distortion:
    """Compare the squared distances between rows before and after a map.

    Past ``max_pairs``, that many pairs are drawn at random. Equal rows of X do not count.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows before the map.
    mapped : {array-like, sparse matrix} of shape (n_samples, n_components)
        The same rows after the map.
    max_pairs : int
        The most pairs of rows to compare.
    random_state : int, RandomState or None
        Seeds the pairs, if they are drawn.

    Returns
    -------
    Distortion
        The range and the mean of the ratios of squared distances.

    Examples
    --------
    >>> distortion([[0, 0], [1, 0], [0, 2]], [[0], [1], [2]])
    Distortion(eps=0.8, lowest=0.2, highest=1.0, mean=0.7333333333333334, n_pairs=3)
    """
    X = check_matrix("X", X)
    mapped = check_matrix("mapped", mapped)
    source = random_source(random_state)
    n_rows = X.shape[0]
    if mapped.shape[0] != n_rows:
        raise ValueError(f"mapped has {mapped.shape[0]} rows, but X has {n_rows}.")
    if math.comb(n_rows, 2) <= check_integer("max_pairs", max_pairs):
        first, second = np.triu_indices(n_rows, 1)
    else:
        first = source.randint(n_rows, size=max_pairs)
        second = (first + source.randint(1, n_rows, size=max_pairs)) % n_rows
    before = _squared_distances(X, first, second)
    after = _squared_distances(mapped, first, second)
    differ = before > 0
    if not differ.any():
        raise ValueError("X has no two rows that differ, among the pairs compared.")
    ratios = after[differ] / before[differ]
    lowest = float(ratios.min())
    highest = float(ratios.max())
    eps = max(1 - lowest, highest - 1)
    return Distortion(eps, lowest, highest, float(ratios.mean()), len(ratios))


def _squared_distances(X: Matrix, first: Indices, second: Indices) -> Vector:
    distances = np.empty(len(first))
    row_entries = X.size // X.shape[0] + 1
    for pairs in row_blocks(len(first), row_entries, entries=_PAIR_ENTRIES):
        gaps = X[first[pairs]].astype(np.float64) - X[second[pairs]]
        distances[pairs] = (gaps * gaps).sum(axis=1)
    return distances


class _DistortionOptions(TypedDict, total=False):
    max_pairs: int
    random_state: Seed


class _RandomProjection(Reducer):
    components_: Matrix
    n_components: int | str
    eps: float
    compute_inverse_components: bool
    random_state: Seed

    _saved_fields: ClassVar[Fields] = {
        "components_": Either(Numbers("components", "features"), Sparse("components", "features")),
        "_n_features_out": Count("components"),
        "n_components_": Count("components"),
        "inverse_components_": optional(Numbers("features", "components")),
    }

    def _draw(self, shape: tuple[int, int], source: np.random.RandomState) -> Matrix:
        raise NotImplementedError

    @atomic
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Draw a projection for rows of this shape.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. The projection depends only on their shape and type.
        y : None
            Ignored.
        """
        forget_fit(self)
        source = random_source(self.random_state)
        X = check_features(self, X, reset=True)
        self.n_components_ = self._n_features_out = self._dimension(*X.shape)
        components = self._draw((self.n_components_, X.shape[1]), source)
        self.components_ = components.astype(X.dtype, copy=False)
        if check_flag("compute_inverse_components", self.compute_inverse_components):
            self.inverse_components_ = self._inverse()
        return self

    def _dimension(self, n_rows: int, n_columns: int) -> int:
        eps = check_number("eps", self.eps, 0, ends="()")
        if not is_auto(self.n_components):
            count = check_integer("n_components", self.n_components, 1, _MAX_COMPONENTS)
            if count > n_columns:
                message = f"n_components={count} is more than X's {n_columns} columns."
                warn(message, DataDimensionalityWarning)
            return count
        count = int(johnson_lindenstrauss_min_dim(n_rows, eps=eps))
        if not 1 <= count <= n_columns:
            raise ValueError(
                f"eps={eps:g} and n_samples={n_rows} call for {count:,} components, and X has "
                f"{n_columns:,} columns. Raise eps, or set n_components."
            )
        return count

    def _inverse(self) -> Block:
        return interruptible(np.linalg.pinv, as_dense(self.components_))

    def inverse_transform(self, X: MatrixLike) -> Block:
        """Return the shortest rows that project onto X.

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
        X = check_reduced(X, self.n_components_)
        is_kept = hasattr(self, "inverse_components_")
        inverse = self.inverse_components_ if is_kept else self._inverse()
        return X @ inverse.T

    def distortion(self, X: MatrixLike, **options: Unpack[_DistortionOptions]) -> Distortion:
        """Measure what the projection does to the distances between rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to project and compare.
        **options : dict
            ``max_pairs`` and ``random_state``, as in `distortion`.

        Returns
        -------
        Distortion
            The range and the mean of the ratios of squared distances.
        """
        return distortion(X, self.transform(X), **options)


class GaussianRandomProjection(_RandomProjection):
    """Projects by a matrix of normal draws. The parameters are scikit-learn's.

    Parameters
    ----------
    n_components : int or "auto"
        "auto" takes `johnson_lindenstrauss_min_dim`.
    eps : float
        The distortion that "auto" allows.
    compute_inverse_components : bool
        Whether to keep the pseudo-inverse, for `inverse_transform`.
    random_state : int, RandomState or None
        Seeds the matrix.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The random matrix. `transform` multiplies X by its transpose.
    inverse_components_ : ndarray of shape (n_features, n_components)
        Only with ``compute_inverse_components``.
    n_components_ : int
        The number of dimensions after the projection.

    Examples
    --------
    >>> GaussianRandomProjection(3, random_state=0).fit_transform(np.eye(10)).shape
    (10, 3)
    """

    components_: Block

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        eps: float = 0.1,
        compute_inverse_components: bool = False,
        random_state: Seed = None,
    ) -> None:
        store_parameters(self, locals())

    def _draw(self, shape: tuple[int, int], source: np.random.RandomState) -> Matrix:
        components = np.empty(shape, order="F")  # as a product with sparse rows reads it
        for rows in row_blocks(*shape):
            draws = source.standard_normal(components[rows].shape)
            np.multiply(draws, shape[0] ** -0.5, out=components[rows])
        return components

    def transform(self, X: MatrixLike) -> Block:
        """Project the rows.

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


class SparseRandomProjection(_RandomProjection):
    """Projects by a sparse matrix of signs. The parameters are scikit-learn's.

    Parameters
    ----------
    n_components : int or "auto"
        "auto" takes `johnson_lindenstrauss_min_dim`.
    density : float or "auto"
        The share of entries that are not zero. "auto" is ``1 / sqrt(n_features)``.
    eps : float
        The distortion that ``n_components="auto"`` allows.
    dense_output : bool
        Whether sparse rows give a dense result.
    compute_inverse_components : bool
        Whether to keep the pseudo-inverse, for `inverse_transform`.
    random_state : int, RandomState or None
        Seeds the matrix.

    Attributes
    ----------
    components_ : sparse matrix of shape (n_components, n_features)
        The random matrix. `transform` multiplies X by its transpose.
    inverse_components_ : ndarray of shape (n_features, n_components)
        Only with ``compute_inverse_components``.
    n_components_ : int
        The number of dimensions after the projection.
    density_ : float
        The chance with which each entry of the matrix is not zero.

    Examples
    --------
    >>> SparseRandomProjection(3, random_state=0).fit(np.eye(16)).density_
    0.25
    """

    density: float | str
    dense_output: bool
    components_: Csr

    _saved_fields: ClassVar[Fields] = {
        "density_": NUMBER,
    }

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        density: float | str = "auto",
        eps: float = 0.1,
        dense_output: bool = False,
        compute_inverse_components: bool = False,
        random_state: Seed = None,
    ) -> None:
        store_parameters(self, locals())

    def _draw(self, shape: tuple[int, int], source: np.random.RandomState) -> Matrix:
        check_flag("dense_output", self.dense_output)
        n_components, n_features = shape
        if is_auto(self.density):
            self.density_ = n_features**-0.5
        else:
            self.density_ = check_number("density", self.density, 0, 1, "(]")
        generator = np.random.default_rng(source.randint(2**32, dtype=np.uint32))
        size = n_components * n_features
        n_stored = generator.binomial(size, self.density_)
        places = generator.choice(size, n_stored, replace=False)
        values = (2 * generator.integers(2, size=n_stored) - 1) / np.sqrt(
            self.density_ * n_components
        )
        order = places.argsort()
        places = places[order]
        starts = places.searchsorted(np.arange(n_components + 1) * n_features)
        return sp.csr_array((values[order], places % n_features, starts), shape=shape)

    def transform(self, X: MatrixLike) -> Matrix:
        """Project the rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to transform, with the columns of the fit.

        Returns
        -------
        ndarray or sparse matrix of shape (n_samples, n_components)
            Sparse if X is, unless ``dense_output`` is set.
        """
        require_fit(self, "components_")
        X = check_features(self, X, reset=False)
        if isinstance(X, np.ndarray):
            return self._project_dense(X)
        projected = X @ self.components_.T
        return projected.toarray() if self.dense_output else sp.csr_array(projected)

    def _project_dense(self, X: Block) -> Block:
        components = self.components_
        size = math.prod(components.shape)
        if size <= min(_MOST_DENSE_ENTRIES, _BLAS_LEAD * components.nnz) and len(X) > _FEW_ROWS:
            return project(X, components.toarray())
        arrays = offsets_of(components), components.indices, components.data
        result = np.empty((len(X), self.n_components_), np.result_type(X.dtype, components.dtype))
        for rows in cached_blocks(*X.shape):
            result[rows] = score_rows(*arrays, X[rows]).T
        return result
