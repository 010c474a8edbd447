"""Mixtures of Gaussians."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import DensityMixin

from steepest._base.blocks import row_blocks
from steepest._base.draws import generator_for, normalized, random_source
from steepest._base.estimator import Estimator, atomic, require_fit, store_parameters
from steepest._base.fields import FEATURES, Field, Fields, optional, require
from steepest._base.kinds import COUNT, FLAG, NUMBER, AnyShape, Choice, Numbers
from steepest._base.parameters import check_choice, check_flag, check_integer, check_number
from steepest._base.types import Block, Floats, Indices, Seed, Vector
from steepest._base.warn import warn
from steepest._linalg.moments import column_means
from steepest._validation.arrays import check_chances, shaped
from steepest._validation.data import check_dense
from steepest.latent import _gaussians
from steepest.latent._em import Limits, run_em
from steepest.latent._gaussians import Gaussians, Statistics, is_auto, is_full
from steepest.latent._kmeans import Rescaled, units_for
from steepest.latent._moment_starts import spherical_means
from steepest.latent._spreads import Spreads

_STARTS = ("kmeans", "k-means++", "random", "random_from_data", "moments")
_REG_COVAR = 1e-6  # of a column's squared spread
_LEAST_WEIGHT = 10 * np.finfo(float).eps  # added to each component's, so that none is zero
_MOST_BLOCK_WIDTH = 512  # more components than this do not make the blocks of rows shorter


class Mixture(NamedTuple):
    weights: Vector
    gaussians: Gaussians

    @np.errstate(divide="ignore")
    def posteriors(self, X: Block) -> tuple[Block, Vector]:
        """Return each row's shares in the components, and its log density."""
        return self.gaussians.score(X, np.log(self.weights), normalize=True)


class GaussianMixture(DensityMixin, Estimator):
    """A mixture of Gaussians, fitted by EM, with scikit-learn's parameters.

    Parameters
    ----------
    n_components : int
        The number of Gaussians.
    covariance_type : {"full", "tied", "diag", "spherical"}
        "tied" is one full matrix for all components, and "spherical" one variance for each.
    tol : float
        A run stops when an iteration adds less to the mean log-likelihood.
    max_iter : int
        The most iterations of a run.
    n_init : int
        The run that ends with the highest likelihood is kept.
    reg_covar : float or "auto"
        Added to every variance. "auto" is 1e-6 of each column's squared spread, so that the fit
        does not depend on the columns' units.
    init_params : {"kmeans", "k-means++", "random", "random_from_data", "moments"}
        "moments" starts from the method of moments for spherical components, and needs as many
        columns as components.
    weights_init, means_init, precisions_init : array, optional
        Parts of the start, in place of what ``init_params`` gives.
    warm_start : bool
        Whether a fit goes on from the one before.
    random_state : int or RandomState, optional
        Seeds the fit, and the samples.
    verbose : bool
        Whether to show a progress bar.
    verbose_interval : int
        Has no effect: the bar keeps its own pace.

    Attributes
    ----------
    weights_, means_ : ndarray
        Each component's share of the rows, and its mean.
    covariances_, precisions_, precisions_cholesky_ : ndarray
        The covariances, their inverses and the factors of those, shaped by ``covariance_type``.
    lower_bounds_ : list of float
        The mean log-likelihood before each iteration. ``lower_bound_`` is the last.
    converged_ : bool
        Whether the run that was kept met ``tol``.
    n_iter_ : int
        The iterations of that run.

    Examples
    --------
    >>> model = GaussianMixture(2, random_state=0).fit([[0], [2], [100], [102]])
    >>> sorted(model.means_.ravel().tolist())
    [1.0, 101.0]
    """

    n_components: int
    covariance_type: str
    tol: float
    reg_covar: float | str
    max_iter: int
    n_init: int
    init_params: str
    weights_init: ArrayLike | None
    means_init: ArrayLike | None
    precisions_init: ArrayLike | None
    random_state: Seed
    warm_start: bool
    verbose: int
    verbose_interval: int
    _floors: Vector  # what a fit adds to each column's variances

    _saved_fields: ClassVar[Fields] = {
        **FEATURES,
        "weights_": Numbers("components"),
        "means_": Numbers("components", "features"),
        "_kind": Field(Choice("full", "tied", "diag", "spherical"), name="covariance_type"),
        "covariances_": AnyShape(),
        "precisions_": AnyShape(),
        "precisions_cholesky_": AnyShape(),
        "_floors": optional(Numbers("features")),
        "converged_": FLAG,
        "n_iter_": optional(COUNT),
        "lower_bound_": NUMBER,
        "lower_bounds_": optional(Numbers(None)),
    }

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float | str = "auto",
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit the mixture to the rows of X.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The rows to learn from.
        y : None
            Ignored.
        """
        warm = check_flag("warm_start", self.warm_start) and hasattr(self, "converged_")
        rows = check_dense(self, X, reset=not warm)
        self._check_rows(rows)
        source = random_source(self.random_state)
        return self._run(
            lambda: self._start(rows, source),
            lambda mixture: expect(mixture, rows),
            warm,
            rows.dtype,
        )

    def _check_rows(self, X: Block) -> None:
        """Check the parameters and that these rows suit them, and work out ``reg_covar``."""
        k = check_integer("n_components", self.n_components)
        min_rows = max(k, 2)
        if len(X) < min_rows:
            raise ValueError(f"X has n_samples={len(X)}, and n_components={k} needs {min_rows}.")
        n_distinct = _count_distinct(X, k)
        if n_distinct < k:
            warn(f"X has only {n_distinct} distinct points, for n_components={k}.")
        _gaussians.check_kind(self.covariance_type, k, X.shape[1])
        check_choice("init_params", self.init_params, _STARTS)
        check_integer("verbose_interval", self.verbose_interval)
        if is_auto(self.reg_covar):
            self._floors = _REG_COVAR * Spreads(X).narrow() ** 2
        else:
            self._floors = np.full(X.shape[1], check_number("reg_covar", self.reg_covar), float)

    def _run(
        self,
        start: Callable[[], Mixture],
        expectation: Callable[[Mixture], tuple[Statistics, float]],
        warm: bool,
        dtype: DTypeLike,
    ) -> Self:
        def step(mixture: Mixture) -> tuple[Mixture, float]:
            statistics, log_likelihood = expectation(mixture)
            return self._maximize(statistics), log_likelihood / statistics.weights.sum()

        if warm and (self._kind, len(self.means_)) != (self.covariance_type, self.n_components):
            raise ValueError("warm_start needs the earlier n_components and covariance_type.")
        limits = Limits(1 if warm else self.n_init, self.max_iter, self.tol)
        earlier = self.lower_bound_ if warm else -np.inf
        best = run_em(self._mixture if warm else start, step, limits, self.verbose, earlier=earlier)
        self._keep(best.parameters, dtype)
        self.converged_ = best.converged
        self.n_iter_ = len(best.history)
        self.lower_bounds_ = best.history
        self.lower_bound_: float = best.history[-1] if best.history else -np.inf
        return self

    def _keep(self, mixture: Mixture, dtype: DTypeLike) -> None:
        kind, means, covariances, factors = mixture.gaussians
        precisions = factors @ factors.mT if is_full(kind) else factors**2
        self._kind: str = kind
        self.weights_: Vector = mixture.weights.astype(dtype)
        self.means_: Block = means.astype(dtype)
        self.covariances_ = covariances.astype(dtype)
        self.precisions_ = precisions.astype(dtype)
        self.precisions_cholesky_ = factors.astype(dtype)

    def _maximize(self, statistics: Statistics) -> Mixture:
        kind = self.covariance_type
        means = statistics.means()
        weights = statistics.weights + _LEAST_WEIGHT
        covariances = _gaussians.pooled(statistics.scatter_about(means), weights, kind)
        if kind == "spherical":
            covariances += self._floors.mean()
        else:
            covariances += _gaussians.as_diagonal(self._floors, kind)
        return Mixture(normalized(weights), self._estimated(means, covariances))

    def _estimated(self, means: Block, covariances: Floats) -> Gaussians:
        floor = self._floors.max()
        return Gaussians.estimated(self.covariance_type, means, covariances, "reg_covar", floor)

    def _start(self, X: Block, source: np.random.RandomState) -> Mixture:
        kind = self.covariance_type
        k, d = self.n_components, X.shape[1]
        weights = means = covariances = None
        if self.weights_init is not None:
            weights = check_chances("weights_init", self.weights_init, (k,))
        if self.means_init is not None:
            means = shaped("means_init", self.means_init, (k, d))
        if self.precisions_init is not None:
            precisions = _gaussians.check_positive_definite(
                "precisions_init", self.precisions_init, kind, k, d
            )
            covariances = _gaussians.inverse_of(precisions, kind)
        if weights is None or means is None or covariances is None:
            guess = self._maximize(self._first_statistics(X, means, source))
            if weights is None and means is None and covariances is None:
                return guess
            weights = guess.weights if weights is None else weights
            means = guess.gaussians.means if means is None else means
            covariances = guess.gaussians.covariances if covariances is None else covariances
        return Mixture(weights, self._estimated(means, covariances))

    def _first_statistics(
        self, X: Block, means: Block | None, source: np.random.RandomState
    ) -> Statistics:
        k = self.n_components
        full = is_full(self.covariance_type)
        if means is None and self.init_params == "random":
            shares = normalized(source.uniform(size=(len(X), k)))
            return Statistics.of(X, shares, np.tile(column_means(X), (k, 1)), full)
        rescaled = Rescaled(X, units_for(self.covariance_type, Spreads(X)))
        if means is None:
            means = self._first_means(X, rescaled, source)
        return Statistics.of(X, rescaled.nearest_shares(means), means, full)

    def _first_means(self, X: Block, rescaled: Rescaled, source: np.random.RandomState) -> Block:
        k = self.n_components
        if self.init_params == "kmeans":
            return rescaled.centres(k, source)
        if self.init_params == "k-means++":
            return rescaled.seeds(k, source)
        if self.init_params == "random_from_data":
            return X[source.choice(len(X), k, replace=False)]
        return spherical_means(X, k, source)

    def _mixture(self) -> Mixture:
        require_fit(self, "precisions_cholesky_")
        # A model whose arrays were set by hand has no ``_kind``.
        gaussians = Gaussians(
            getattr(self, "_kind", self.covariance_type),
            np.asarray(self.means_),
            np.asarray(self.covariances_),
            np.asarray(self.precisions_cholesky_),
        )
        return Mixture(np.asarray(self.weights_), gaussians)

    def _posteriors(self, X: ArrayLike) -> tuple[Block, Vector]:
        mixture = self._mixture()
        rows = check_dense(self, X, reset=False)
        return mixture.posteriors(rows.astype(np.result_type(rows, self.means_), copy=False))

    def fit_predict(self, X: ArrayLike, y: object = None) -> Indices:
        """Fit the mixture, and return each row's likeliest component.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The rows to learn from.
        y : None
            Ignored.
        """
        return self.fit(X).predict(X)

    def predict(self, X: ArrayLike) -> Indices:
        """Return each row's likeliest component.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The rows to make predictions for, with the columns of the fit.
        """
        return self.predict_proba(X).argmax(axis=1)

    def predict_proba(self, X: ArrayLike) -> Block:
        """Return each row's posterior over the components.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The rows to make predictions for, with the columns of the fit.
        """
        return self._posteriors(X)[0]

    def score_samples(self, X: ArrayLike) -> Vector:
        """Return each row's log density.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The rows to score, with the columns of the fit.
        """
        return self._posteriors(X)[1]

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Return the mean log density.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The rows to score, with the columns of the fit.
        y : None
            Ignored.
        """
        return float(self.score_samples(X).mean(dtype=np.float64))

    def _total_log_density(self, X: ArrayLike) -> tuple[float, int]:
        logs = self.score_samples(X)
        return logs.sum(dtype=np.float64), len(logs)

    def _criterion(self, X: ArrayLike, *, bayesian: bool) -> float:
        total, n_rows = self._total_log_density(X)
        k, d = self.means_.shape
        kind = self._mixture().gaussians.kind
        n_free = k - 1 + k * d + _gaussians.count_parameters(kind, k, d)
        return float(n_free * (np.log(n_rows) if bayesian else 2) - 2 * total)

    def bic(self, X: ArrayLike) -> float:
        """Return the Bayesian information criterion. Lower is better.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The rows to score, with the columns of the fit.
        """
        return self._criterion(X, bayesian=True)

    def aic(self, X: ArrayLike) -> float:
        """Return Akaike's information criterion. Lower is better.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The rows to score, with the columns of the fit.
        """
        return self._criterion(X, bayesian=False)

    def sample(self, n_samples: int = 1, *, random_state: Seed = None) -> tuple[Block, Indices]:
        """Return random points and their components, in order of component.

        Parameters
        ----------
        n_samples : int
            How many to draw.
        random_state : int or RandomState, optional
            By default, the model's own.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The rows drawn.
        labels : ndarray of shape (n_samples,)
            The component that each row came from.
        """
        weights, gaussians = self._mixture()
        generator = generator_for(self, random_state)
        n_samples = check_integer("n_samples", n_samples)
        sizes = generator.multinomial(n_samples, normalized(weights.astype(float)))
        labels = np.repeat(np.arange(len(sizes)), sizes)
        points = gaussians.draw(labels, generator)
        return points.astype(np.result_type(gaussians.means, np.float32)), labels

    def _check_fields(self) -> None:
        k, d = np.shape(self.means_)
        shape = _gaussians.shape_of(self._kind, k, d)
        for name in ("covariances_", "precisions_", "precisions_cholesky_"):
            require(getattr(self, name).shape == shape, f"means_ and {name}")


def expect(mixture: Mixture, X: Block) -> tuple[Statistics, float]:
    """Return the expected statistics about the present means, and the log-likelihood."""
    means = mixture.gaussians.means
    full = is_full(mixture.gaussians.kind)
    total = None
    log_likelihood = 0.0
    for rows in row_blocks(len(X), min(len(means), _MOST_BLOCK_WIDTH)):
        shares, logs = mixture.posteriors(X[rows])
        part = Statistics.of(X[rows], shares, means, full)
        total = part if total is None else total.merged(part)
        log_likelihood += logs.sum(dtype=np.float64)
    assert total is not None
    return total, log_likelihood


def _count_distinct(X: Block, enough: int) -> int:
    seen: set[bytes] = set()
    for row in X:
        # Adding zero turns -0.0 into 0.0.
        seen.add((row + 0).tobytes())
        if len(seen) == enough:
            break
    return len(seen)
