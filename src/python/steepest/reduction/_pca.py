"""Principal component analysis."""

from numbers import Integral
from typing import ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike

from steepest._base.draws import random_source
from steepest._base.estimator import atomic, store_parameters
from steepest._base.fields import Absent, Field, Fields
from steepest._base.kinds import COUNT, NUMBER, TEXT, Count, Numbers, OrNone
from steepest._base.parameters import check_choice, check_flag, check_integer, check_number
from steepest._base.types import Block, Matrix, MatrixLike, Seed, Vector
from steepest._linalg.moments import Moments, column_means, total_scatter
from steepest._linalg.operators import project, shifted, stacked
from steepest._linalg.svd import (
    check_normalizer,
    is_graded,
    lanczos_svd,
    randomized_svd,
    scatter_eigenpairs,
    svd_on_axes,
)
from steepest._validation.data import check_features
from steepest.reduction._base import (
    check_count,
    flip_signs,
    is_auto,
    variances_as,
)
from steepest.reduction._pca_model import FEW_ROUNDINGS, PrincipalAxes
from steepest.reduction._pca_solvers import MAX_COVARIANCE as MAX_COVARIANCE
from steepest.reduction._pca_solvers import (
    SOLVERS,
    choose_solver,
    default_power_iterations,
    full_svd,
    scatter_outside,
)
from steepest.reduction._rank import rank_by_evidence, rank_by_share

# Up to this many columns, a model keeps its scatter matrix, and partial_fit is exact.
KEPT_COLUMNS = 1024
_SKETCH_ITERATIONS = 4
_ITERATIVE = ("arpack", "randomized")


class PCA(PrincipalAxes):
    """Projects onto the directions of greatest variance. The parameters are scikit-learn's.

    Sparse data is centred implicitly, and works with every solver but "full".

    Parameters
    ----------
    n_components : int, float, "mle" or None
        How many components to keep. A float in (0, 1) is the share of the variance that they must
        explain, "mle" takes the number with the most evidence, and None keeps all.
    copy : bool
        X is left unchanged either way.
    whiten : bool
        Whether `transform` scales each coordinate to unit variance.
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}
        "full" decomposes X, and "covariance_eigh" its covariance matrix. "arpack" and "randomized"
        iterate towards the top components only. "auto" chooses from X and ``n_components``.
    tol : float
        The tolerance of "arpack". 0 is machine precision.
    iterated_power : int or "auto"
        The number of power iterations of "randomized".
    n_oversamples : int
        The spare directions that "randomized" follows.
    power_iteration_normalizer : {"auto", "QR", "LU", "none"}
        The iterates are kept orthonormal whichever it is.
    random_state : int, RandomState or None
        Seeds the start of "arpack" and "randomized".

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The axes, in order of their singular values.
    singular_values_ : ndarray of shape (n_components,)
        The singular value of the centred X along each axis, largest first.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
        The variance along each axis, and its share of the total.
    mean_ : ndarray of shape (n_features,)
        The mean of each column of the training rows.
    noise_variance_ : float
        The mean variance of the directions left out.
    n_components_, n_samples_ : int
        The number of axes kept, and of rows seen.
    solver_ : str
        The solver that ran.

    Examples
    --------
    >>> model = PCA(1).fit([[0, 0], [3, 4], [6, 8]])
    >>> model.components_.round(2), model.explained_variance_.round(2)
    (array([[0.6, 0.8]]), array([25.]))
    """

    n_components: float | str | None
    copy: bool
    svd_solver: str
    tol: float
    iterated_power: int | str
    n_oversamples: int
    power_iteration_normalizer: str
    random_state: Seed
    n_samples_: int
    singular_values_: Vector
    solver_: str
    _total: float
    _scatter: Block | None
    _factor: Block | None

    _saved_fields: ClassVar[Fields] = {
        "components_": Numbers("components", "features"),
        "_n_features_out": Count("components"),
        "n_components_": Count("components"),
        "singular_values_": Numbers("components"),
        "explained_variance_": Numbers("components"),
        "explained_variance_ratio_": Numbers("components"),
        "noise_variance_": NUMBER,
        "mean_": Numbers("features"),
        "n_samples_": COUNT,
        "solver_": Field(TEXT, optional=True, default=Absent.UNSET),
        "_mean": Field(Numbers("features"), name="precise_mean"),
        "_total": Field(NUMBER, name="total_squares"),
        "_scatter": OrNone(Numbers("features", "features")),
        "_factor": OrNone(Numbers(None, "features")),
    }

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Seed = None,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Find the principal components.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to learn from.
        y : None
            Ignored.
        """
        return self._fit(check_features(self, X, reset=True, finite=False))

    @atomic
    def fit_transform(self, X: MatrixLike, y: object = None) -> Block:
        """Find the principal components, and return the coordinates of the rows along them.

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
        self._fit(X)
        return self._whitened(project(X, self.components_, self.mean_))

    def _fit(self, X: Matrix) -> Self:
        """Every solver starts from sums of squares, which show if X is not finite."""
        self._check_parameters()
        count = self._requested_count()
        if count is not None:
            least = 1 if self.svd_solver in _ITERATIVE else 0
            check_count("n_components", count, min(X.shape), X, least)
        elif self.n_components is None and self.svd_solver == "arpack":
            # On dense data, ARPACK's limit in scikit-learn is the default.
            count = max(min(X.shape) - 1, 1) if isinstance(X, np.ndarray) else None
        solver = choose_solver(self.svd_solver, X, count or None)
        if solver == "covariance_eigh":
            return self._fit_moments(Moments.of(X), X.dtype, min(X.shape))
        with np.errstate(over="ignore", invalid="ignore"):
            mean = column_means(X)
        total = total_scatter(X, mean)
        values, axes = self._decompose(X, mean, solver, count or min(X.shape))
        squares = values.astype(np.float64) ** 2
        self.solver_ = solver
        self._scatter = self._factor = None
        if solver == "full" and X.shape[1] <= KEPT_COLUMNS:
            self._factor = np.sqrt(squares)[:, None] * axes
        self._keep(X.shape[0], mean, total, squares, axes, X.dtype)
        if self._noise_is_inexact() and isinstance(X, np.ndarray):
            self._set_noise(scatter_outside(X, mean, axes[: self.n_components_]))
        return self

    def _decompose(self, X: Matrix, mean: Vector, solver: str, count: int) -> tuple[Vector, Block]:
        """Return at least ``count`` singular values and axes of X - mean."""
        if solver == "full":
            assert isinstance(X, np.ndarray)
            return full_svd(X, mean, count)
        source = random_source(self.random_state)
        if solver == "arpack":
            return lanczos_svd(shifted(X, mean), count, self.tol, source)
        n_iter = self._power(default_power_iterations(X, count))
        centred = shifted(X, mean)
        values, axes = randomized_svd(centred, count, self.n_oversamples, n_iter, source)
        # On tall data these values fall short of the scores' norms, which whitening divides by.
        return (values, axes) if X.shape[0] < X.shape[1] else svd_on_axes(centred, axes)

    @atomic
    def partial_fit(self, X: MatrixLike, y: object = None) -> Self:
        """Add rows to those already seen.

        Up to 1,024 columns the result is that of one exact fit, unless a "randomized" or "arpack"
        fit began it. Otherwise ``n_components + n_oversamples`` directions carry over.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            One batch of rows to learn from.
        y : None
            Ignored.
        """
        self._check_parameters()
        first = not hasattr(self, "components_")
        X = check_features(self, X, reset=first)
        dtype = X.dtype if first else self.components_.dtype
        n_columns = X.shape[1]
        if self._requested_count() is not None:
            check_count("n_components", self.n_components, n_columns, X, least=0)
        if first and n_columns <= KEPT_COLUMNS:
            return self._fit_moments(Moments.of(X), dtype, n_columns)
        if not first and (scatter := self._exact_scatter()) is not None:
            earlier = Moments(self.n_samples_, self._mean, scatter)
            return self._fit_moments(earlier.merged(Moments.of(X)), dtype, n_columns)
        return self._extend_sketch(X, dtype, first)

    def _exact_scatter(self) -> Block | None:
        """A "full" fit keeps a square root of the scatter matrix, which it has at no cost."""
        if self._factor is not None and getattr(self, "solver_", None) == "full":
            return self._factor.T @ self._factor
        return self._scatter

    def _extend_sketch(self, X: Matrix, dtype: DTypeLike, first: bool) -> Self:
        count = self._requested_count()
        if not count:
            raise ValueError(
                "n_components must be a positive integer for partial_fit on this model."
            )
        n_rows = X.shape[0]
        mean = column_means(X)
        total = total_scatter(X, mean)
        centred = shifted(X, mean)
        if first:
            check_count("n_components", count, n_rows, X)
        else:
            share = n_rows / (n_rows + self.n_samples_)
            gap = mean - self._mean
            # This row makes up the scatter between the old mean and the new.
            between = gap * np.sqrt(self.n_samples_ * share)
            centred = stacked(np.vstack([self._sketch(), between]), centred)
            n_rows += self.n_samples_
            mean = self._mean + share * gap
            total = total + between @ between + self._total
        rank = count + self.n_oversamples
        n_iter = self._power(_SKETCH_ITERATIONS)
        source = random_source(self.random_state)
        values, axes = randomized_svd(centred, rank, self.n_oversamples, n_iter, source)
        self.solver_ = "randomized"
        self._scatter = None
        self._factor = values[:, None] * axes
        return self._keep(n_rows, mean, total, values**2, axes, dtype)

    def _sketch(self) -> Block:
        """Return a few rows with about the scatter of all those seen."""
        if self._factor is not None:
            return self._factor
        return self.singular_values_[:, None] * self.components_

    def _check_parameters(self) -> None:
        check_flag("copy", self.copy)
        check_flag("whiten", self.whiten)
        check_number("tol", self.tol)
        check_integer("n_oversamples", self.n_oversamples)
        check_normalizer(self.power_iteration_normalizer)
        check_choice("svd_solver", self.svd_solver, SOLVERS)
        random_source(self.random_state)
        self._power(0)
        if isinstance(self.n_components, str):
            check_choice("n_components", self.n_components, ["mle"])
        elif not isinstance(self.n_components, Integral | None):
            check_number("n_components", self.n_components, 0, 1, "()")

    def _power(self, default: int) -> int:
        """Return the number of power iterations."""
        if is_auto(self.iterated_power):
            return default
        return check_integer("iterated_power", self.iterated_power, 0)

    def _requested_count(self) -> int | None:
        """Return the number of components, or None if the variances decide it."""
        return int(self.n_components) if isinstance(self.n_components, Integral) else None

    def _fit_moments(self, moments: Moments, dtype: DTypeLike, most: int) -> Self:
        n_rows, mean, scatter = moments
        squares, axes = scatter_eigenpairs(scatter, self._requested_count() or most)
        self.solver_ = "covariance_eigh"
        self._scatter = scatter if len(mean) <= KEPT_COLUMNS else None
        self._factor = None
        self._keep(n_rows, mean, scatter.trace(), squares, axes.T, dtype)
        if self._noise_is_inexact() and is_graded(scatter.diagonal()):
            all_squares, _ = scatter_eigenpairs(scatter, len(mean))
            self._set_noise(all_squares[self.n_components_ :].sum())
        return self

    def _count_kept(self, squares: Vector, ratios: Vector, n_rows: int, n_columns: int) -> int:
        if self.n_components is None:
            return len(squares)
        if isinstance(self.n_components, str):
            if n_rows < n_columns:
                raise ValueError("n_components='mle' needs as many rows as columns.")
            return rank_by_evidence(squares / _degrees_of_freedom(n_rows), n_rows)
        count = self._requested_count()
        return rank_by_share(ratios, self.n_components) if count is None else count

    def _keep(
        self,
        n_rows: int,
        mean: Vector,
        total: float,
        squares: Vector,
        axes: Block,
        dtype: DTypeLike,
    ) -> Self:
        """``squares`` are the top eigenvalues of the scatter matrix, whose trace is ``total``."""
        ratios = (squares / (total or 1)).astype(dtype)
        count = self._count_kept(squares, ratios, n_rows, len(mean))
        squares = squares[:count]
        self.components_ = flip_signs(np.array(axes[:count], dtype, order="C"))
        self.singular_values_ = np.sqrt(squares).astype(dtype)
        variances = squares / _degrees_of_freedom(n_rows)
        self.explained_variance_ = variances_as(variances, self.components_.dtype)
        self.explained_variance_ratio_ = ratios[:count]
        self.mean_ = mean.astype(dtype)
        self._mean = mean
        self._total = float(total)
        self.n_samples_ = n_rows
        self.n_components_ = self._n_features_out = len(squares)
        self._set_noise(max(total - squares.sum(), 0))
        return self

    def _count_left_out(self) -> int:
        return min(self.n_samples_, len(self._mean)) - self.n_components_

    def _set_noise(self, scatter: float) -> None:
        """Share the scatter outside the components among the directions left out."""
        count = self._count_left_out()
        variance = scatter / _degrees_of_freedom(self.n_samples_)
        self.noise_variance_ = float(variance / count) if count > 0 else 0.0

    def _noise_is_inexact(self) -> bool:
        """Whether the scatter left over is too small to be found by subtraction."""
        rest = self.noise_variance_ * self._count_left_out() * (self.n_samples_ - 1)
        rounding = float(np.finfo(self.components_.dtype).eps) * self._total
        return self._count_left_out() > 0 and rest < FEW_ROUNDINGS * rounding


def _degrees_of_freedom(n_rows: int) -> int:
    return max(n_rows - 1, 1)
