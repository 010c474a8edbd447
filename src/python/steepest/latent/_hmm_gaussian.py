"""Hidden Markov models that emit points."""

from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from steepest._base.estimator import require_fit, store_parameters
from steepest._base.fields import Field, Fields, optional
from steepest._base.kinds import Either, Numbers
from steepest._base.parameters import check_number
from steepest._base.types import Block, Floats, Indices, Seed, Vector
from steepest._validation.arrays import finite_array, shaped
from steepest._validation.data import check_dense
from steepest.latent import _gaussians
from steepest.latent._gaussians import Gaussians, Statistics, as_diagonal, is_auto, is_full
from steepest.latent._hmm import BaseHMM, prior_of
from steepest.latent._kmeans import kmeans, units_for
from steepest.latent._spreads import Spreads
from steepest.latent._threads import as_float64

# hmmlearn's defaults, here as shares of a column's squared spread.
_MIN_COVAR = 1e-3
_COVARS_PRIOR = 1e-2
_LEAST_WEIGHT = 1e-5  # of a state, as a divisor

# Full, diagonal, tied or spherical.
COVARIANCES = Either(
    Numbers("states", "features", "features"),
    Numbers("states", "features"),
    Numbers("features", "features"),
    Numbers("states"),
    Numbers("states", 1),
)

# Checking and factorising covariances takes longer than decoding a short sequence. So each model's
# last result is kept, outside its own state, and serves while the attributes still equal it.
_last_checked: WeakKeyDictionary["GaussianHMM", Gaussians] = WeakKeyDictionary()


class GaussianHMM(BaseHMM[Block, Gaussians]):
    """A hidden Markov model with a Gaussian for each state, and hmmlearn's parameters.

    Parameters
    ----------
    n_components : int
        The number of states.
    covariance_type : {"diag", "full", "tied", "spherical"}
        "tied" is one full matrix for all states, and "spherical" one variance for each.
    startprob_prior, transmat_prior : float or array
        The parameters of Dirichlet priors. 1 adds no counts.
    means_prior : float or array
        The centre of the means' normal prior.
    means_weight, covars_weight : float
        The strengths of the priors on the means and on the covariances, in steps.
    min_covar : float or "auto"
        Added to the variances at the start. "auto" is 1e-3 of each column's squared spread.
    covars_prior : float, array or "auto"
        Added to each state's sums of squares. "auto" is 1e-2 of each column's squared spread, so
        that the fit does not depend on the columns' units.
    algorithm : {"viterbi", "map"}
        Whether `predict` gives the likeliest path, or each step's likeliest state.
    n_iter : int
        The most iterations of Baum-Welch.
    tol : float, optional
        A run stops when an iteration adds less to the log-likelihood.
    params, init_params : str
        What a fit updates, and what it starts afresh: start (s), transitions (t), means (m) and
        covariances (c).
    implementation : {"scaling", "log"}
        Whether the forward and backward passes work on scaled chances or on their logs.
    n_init : int
        The run that ends with the highest likelihood is kept.
    random_state : int or RandomState, optional
        Seeds the fit, and the samples.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    startprob_, transmat_, means_, covars_ : ndarray
        With these set by hand, the model needs no fit. ``covars_`` is set in the shape of its
        type, or as a matrix for each state, and always reads as the latter.
    n_features : int
        The number of columns.
    history_ : list of float
        The log-likelihood before each iteration.

    Examples
    --------
    >>> X = np.repeat([0.0, 5, 0], 4)[:, None]
    >>> states = GaussianHMM(2, random_state=0).fit(X).predict(X)
    >>> np.flatnonzero(np.diff(states))
    array([3, 7])
    """

    _NAMES: ClassVar = {"s": "startprob_", "t": "transmat_", "m": "means_", "c": "_covars_"}
    covariance_type: str
    min_covar: float | str
    covars_prior: ArrayLike
    means_weight: float
    covars_weight: float
    means_: Block
    _squared_spreads: Vector  # of the columns in the latest fit

    _saved_fields: ClassVar[Fields] = {
        "means_": optional(Numbers("states", "features")),
        "_covars_": Field(COVARIANCES, optional=True, name="covariances"),
        "_squared_spreads": optional(Numbers("features")),
    }
    _EMISSION_FIELDS = ("means_", "_covars_")

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "diag",
        min_covar: float | str = "auto",
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        means_prior: ArrayLike = 0,
        means_weight: float = 0,
        covars_prior: ArrayLike = "auto",
        covars_weight: float = 1,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 10,
        tol: float | None = 0.01,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
        implementation: str = "scaling",
        *,
        n_init: int = 1,
    ) -> None:
        store_parameters(self, locals())

    @property
    def n_features(self) -> int:
        """The number of columns: that of ``means_``, or before those the one set by hand."""
        if not hasattr(self, "means_") and "n_features" in vars(self):
            return vars(self)["n_features"]
        require_fit(self, "means_")
        return np.atleast_1d(self.means_).shape[-1]

    @n_features.setter
    def n_features(self, value: int) -> None:
        self.__dict__["n_features"] = value

    @property
    def covars_(self) -> Floats:
        """Each state's covariance matrix."""
        require_fit(self, "_covars_")
        kind, means, covariances, _ = self._emitter()
        return _as_matrices(covariances, kind, *means.shape)

    @covars_.setter
    def covars_(self, value: ArrayLike) -> None:
        given = finite_array("covars_", value)
        self._covars_: Floats = given
        kind = self.covariance_type
        if kind == "spherical" and given.ndim > 1:
            # hmmlearn also takes each state's variance repeated, in any shape.
            repeats = given.reshape(len(given), -1)
            if (repeats == repeats[:, :1]).all() and (given.ndim != 3 or repeats.shape[1] == 1):
                self._covars_ = repeats[:, 0]
        if given.ndim != 3 or kind == "full":
            return
        diagonals = np.diagonal(given, axis1=1, axis2=2)
        compact = {"tied": given[0], "diag": diagonals}.get(kind, diagonals[:, 0])
        if np.array_equal(given, _as_matrices(compact, kind, *diagonals.shape)):
            self._covars_ = compact

    def _emitter(self) -> Gaussians:
        require_fit(self, "means_")
        gaussians = _last_checked.get(self)
        if gaussians is None or not self._is_described_by(gaussians):
            gaussians = _last_checked[self] = self._checked_gaussians()
        return gaussians

    def _is_described_by(self, gaussians: Gaussians) -> bool:
        return (
            gaussians.kind == self.covariance_type
            and len(gaussians.means) == self.n_components
            and np.array_equal(gaussians.means, self.means_)
            and np.array_equal(gaussians.covariances, self._covars_)
        )

    def _checked_gaussians(self) -> Gaussians:
        k, d = self.n_components, self.n_features
        kind = _gaussians.check_kind(self.covariance_type, k, d)
        means = shaped("means_", self.means_, (k, d))
        covariances = _gaussians.check_positive_definite("covars_", self._covars_, kind, k, d)
        return Gaussians.estimated(kind, means, covariances, "covars_prior", floor=1)

    def _check_steps(self, X: ArrayLike, *, reset: bool) -> Block:
        # Sums over a sequence magnify the rounding of float32 densities.
        return as_float64(check_dense(self, X, reset=reset))

    def _emissions(self, gaussians: Gaussians, X: Block) -> tuple[Block, None]:
        n_columns = gaussians.means.shape[1]
        if X.shape[1] != n_columns:
            raise ValueError(f"X has {X.shape[1]} columns, but means_ has {n_columns}.")
        log_densities, _ = gaussians.score(X, 0.0, normalize=False)
        return log_densities, None

    def _start_emissions(self, X: Block, letters: set[str], source: np.random.RandomState) -> None:
        k, d = self.n_components, X.shape[1]
        if vars(self).get("n_features", d) != d:
            raise ValueError(f"X has {d} columns, but n_features is {vars(self)['n_features']}.")
        kind = _gaussians.check_kind(self.covariance_type, k, d)
        spreads = Spreads(X)
        self._squared_spreads = spreads.narrow() ** 2
        if is_auto(self.min_covar):
            floors = _MIN_COVAR * self._squared_spreads
        else:
            floors = np.full(d, check_number("min_covar", self.min_covar))
        if "m" in letters:
            self.means_ = kmeans(X, k, units_for(kind, spreads), source)
        if "c" in letters:
            ones = np.ones((len(X), 1))
            mean = Statistics.of(X, ones, X[:1], full=False).means()
            whole = Statistics.of(X, ones, mean, is_full(kind))
            each = whole.second / len(X) + as_diagonal(floors, kind)
            self._covars_ = _gaussians.pooled(np.repeat(each, k, axis=0), np.ones(k), kind)

    def _update_emissions(self, gaussians: Gaussians, X: Block, occupancy: Block) -> Gaussians:
        kind, means, _, _ = gaussians
        statistics = Statistics.of(X, occupancy, means, is_full(kind))
        means_weight = check_number("means_weight", self.means_weight)
        means_prior = prior_of("means_prior", self, means.shape)
        if "m" in self.params:
            weights = np.maximum(means_weight + statistics.weights, _gaussians.LEAST_DIVISOR)
            sums = statistics.first + means_weight * (means_prior - means)
            self.means_ = means = means + sums / weights[:, None]
        if "c" not in self.params:
            return gaussians._replace(means=means)
        scatters = statistics.scatter_about(means)
        if means_weight > 0:
            gaps = means - means_prior
            squared_gaps = gaps[:, :, None] * gaps[:, None] if is_full(kind) else gaps**2
            scatters = scatters + means_weight * squared_gaps
        return self._update_covariances(kind, means, scatters, statistics.weights)

    def _update_covariances(
        self, kind: str, means: Block, scatters: Floats, counts: Vector
    ) -> Gaussians:
        k, d = means.shape
        covars_weight = check_number("covars_weight", self.covars_weight)
        prior_count = max(covars_weight - (d if is_full(kind) else 1), 0)
        prior = self._scatter_prior(kind, scatters.shape)
        share = 1 / k if kind == "tied" else 1
        # Under the default prior, a state that gets no steps then takes the columns' spreads.
        least = _COVARS_PRIOR if is_auto(self.covars_prior) else _LEAST_WEIGHT
        weights = np.maximum(counts + share * prior_count, least)
        covariances = _gaussians.pooled(scatters + share * prior, weights, kind)
        gaussians = Gaussians.estimated(kind, means, covariances, "covars_prior", prior.max())
        self._covars_ = gaussians.covariances
        return gaussians

    def _scatter_prior(self, kind: str, shape: tuple[int, ...]) -> Floats:
        if is_auto(self.covars_prior):
            return as_diagonal(_COVARS_PRIOR * self._squared_spreads, kind)
        prior = prior_of("covars_prior", self, shape)
        on_diagonal = is_full(kind) and np.ndim(self.covars_prior) == 0
        return prior * np.eye(shape[-1]) if on_diagonal else prior

    def _draw_steps(self, states: Indices, generator: np.random.Generator) -> Block:
        return self._emitter().draw(states, generator)

    def _count_emission_parameters(self) -> int:
        kind, means, _, _ = self._emitter()
        return means.size + _gaussians.count_parameters(kind, *means.shape)


def _as_matrices(covariances: Floats, kind: str, k: int, d: int) -> Floats:
    each = _gaussians.for_each(covariances, kind, k, d)
    return each.copy() if is_full(kind) else each[:, None] * np.eye(d)
