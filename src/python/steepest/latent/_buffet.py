"""The linear-Gaussian feature model, under the Indian buffet process."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri, logit
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from steepest._base.draws import generator_for, random_source
from steepest._base.estimator import Estimator, atomic, require_fit, store_parameters
from steepest._base.fields import FEATURES, Fields, optional
from steepest._base.kinds import COUNT, NUMBER, Count, Either, Flags, Numbers
from steepest._base.parameters import check_integer, check_number
from steepest._base.types import Block, Mask, Seed, Vector
from steepest._base.warn import warn
from steepest._validation.data import check_dense
from steepest.latent._buffet_chain import BuffetChain
from steepest.latent._buffet_frame import Frame
from steepest.latent._buffet_posterior import exact_posterior, mean_field_posterior
from steepest.latent._em import Limits, run_em

_MAX_FEATURES = 2000
_MOST_ENUMERATED = 12  # features
_PRIOR_RANGE = 1e6  # a given scale lies within this factor of the data's
_OFFSET_LEVEL = 1e-4  # the chance that noise alone is taken for an offset


class IndianBuffet(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Each row is a sum of hidden features, an offset and noise. The features' number is inferred.

    Parameters
    ----------
    alpha : float, optional
        The prior mean of the number of features in a row.
    noise_scale, feature_scale : float, optional
        The standard deviations of the noise and of a feature's values. Each of these three is
        inferred if it is None. If both scales are None, columns whose noise differs get their own.
    max_features : int
        The most features that a chain may hold.
    max_iter : int
        Sweeps of the Gibbs sampler. The first half also searches over whole features.
    n_init : int
        The chain that ends with the highest joint probability is kept.
    random_state : int or RandomState, optional
        Seeds the fit, and the samples.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    components_ : ndarray
        The features' mean values, the commonest first.
    assignments_ : ndarray of bool
        Which features each training row has: the last sweep's, less any that do not pay.
    frequencies_ : ndarray
        The chance that a new row has each feature.
    offset_ : ndarray
        The mean of a row with no features. It is zero where the data allows that.
    column_scales_ : ndarray
        Each column's factor on ``noise_scale_`` and ``feature_scale_``. Their product is 1.
    n_components_ : int
        The number of features.
    alpha_, noise_scale_, feature_scale_ : float
        As given, or as inferred.
    history_ : list of float
        The log joint probability after each sweep.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(np.repeat(rng.integers(0, 2, (80, 2)), 5, axis=1), 0.1)
    >>> IndianBuffet(random_state=0).fit(X).n_components_
    2
    """

    alpha: float | None
    noise_scale: float | None
    feature_scale: float | None
    max_features: int
    max_iter: int
    n_init: int
    random_state: Seed
    verbose: bool
    offset_: Vector | float
    column_scales_: Vector | float

    _saved_fields: ClassVar[Fields] = {
        **FEATURES,
        "components_": Numbers("components", "features"),
        "_n_features_out": Count("components"),
        "n_components_": Count("components"),
        "assignments_": optional(Flags("rows", "components")),
        "frequencies_": Numbers("components"),
        "offset_": Either(Numbers("features"), NUMBER),
        "column_scales_": Either(Numbers("features"), NUMBER),
        "alpha_": NUMBER,
        "noise_scale_": NUMBER,
        "feature_scale_": NUMBER,
        "n_iter_": optional(COUNT),
        "history_": optional(Numbers(None)),
    }

    def __init__(
        self,
        alpha: float | None = None,
        *,
        noise_scale: float | None = None,
        feature_scale: float | None = None,
        max_features: int = 100,
        max_iter: int = 100,
        n_init: int = 3,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Run the chains, and keep the features of the best.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The rows to learn from.
        y : None
            Ignored.
        """
        rows = check_dense(self, X, reset=True).astype(np.float64)
        source = random_source(self.random_state)
        max_features = check_integer("max_features", self.max_features, 1, _MAX_FEATURES)
        frame = Frame.of(rows, may_scale=self.noise_scale is None and self.feature_scale is None)
        rows -= frame.origin
        unit = float(np.exp(np.log(frame.units).mean()))
        given = self._given(unit)
        scaled = np.ascontiguousarray((rows / frame.units)[:, frame.seen])
        log_volume = frame.extras.n_free_rows(len(rows)) * np.log(frame.units[frame.seen]).sum()

        def start() -> BuffetChain:
            return BuffetChain(scaled, given, frame.extras, max_features, source)

        def step(chain: BuffetChain) -> tuple[BuffetChain, float]:
            in_first_half = 2 * chain.n_steps < self.max_iter
            return chain, chain.step(searching=in_first_half) - log_volume

        best = run_em(start, step, Limits(self.n_init, self.max_iter, None), self.verbose)
        chain = best.parameters
        chain.rearrange()
        if frame.extras.scales:
            chain.fit_scales(draw=False)
        self.history_ = best.history
        self.n_iter_ = chain.n_steps
        self._keep_prior(chain, frame, unit)
        self._keep_features(chain, frame, rows)
        if self.n_components_ == max_features:
            warn(
                f"All max_features={max_features} features are in use. "
                "Raise it, or set noise_scale."
            )
        return self

    def _keep_prior(self, chain: BuffetChain, frame: Frame, unit: float) -> None:
        column_scales = frame.units / unit
        column_scales[frame.seen] *= chain.scales
        self.column_scales_ = column_scales
        self.alpha_ = chain.prior.alpha
        self.noise_scale_ = unit * chain.prior.noise_variance**0.5
        self.feature_scale_ = unit * chain.prior.feature_variance**0.5

    def _keep_features(self, chain: BuffetChain, frame: Frame, centred: Block) -> None:
        if frame.extras.offset:
            Z, values, self.offset_ = self._oriented(chain, centred, frame.origin)
        else:
            Z = chain.features()
            values = self._values(Z, centred)
            self.offset_ = frame.origin
        counts = Z.sum(axis=0)
        order = np.argsort(-counts, kind="stable")
        self.components_ = values[order]
        self.assignments_ = Z[:, order].astype(bool)
        self.frequencies_ = counts[order] / (len(Z) + 1)
        self.n_components_ = self._n_features_out = len(order)

    def _given(self, unit: float) -> tuple[float | None, ...]:
        """Return alpha and the two variances in the chain's unit, or None for each to infer."""

        def checked(name: str, own_unit: float, power: int) -> float | None:
            value = getattr(self, name)
            if value is None:
                return None
            low, high = own_unit / _PRIOR_RANGE, own_unit * _PRIOR_RANGE
            return (check_number(name, value, low, high, "[]") / own_unit) ** power

        return (
            checked("alpha", 1, power=1),
            checked("noise_scale", unit, power=2),
            checked("feature_scale", unit, power=2),
        )

    def _values(self, Z: Block, X: Block) -> Block:
        """Return the features' mean values, given no offset."""
        ratio = (self.noise_scale_ / self.feature_scale_) ** 2
        return np.linalg.solve(Z.T @ Z + ratio * np.eye(Z.shape[1]), Z.T @ X)

    def _oriented(
        self, chain: BuffetChain, centred: Block, mean: Vector
    ) -> tuple[Block, Block, Vector]:
        """Return the assignments, values and offset, with each feature the right way round.

        That is the way that needs no offset, if there is one. Otherwise each is the rarer way.
        """
        Z = chain.features()
        Z = Z[:, Z.mean(axis=0) < 1]
        precision = chain.precision(Z.T @ Z)
        shares = Z.mean(axis=0)
        values = np.linalg.solve(precision, Z.T @ centred)
        noises = self.noise_scale_ * self.column_scales_
        # With no offset, the mean row is the sum of the features, each times its frequency.
        wanted = np.linalg.lstsq((values / noises).T, mean / noises)[0]
        flipped = abs(wanted - (shares - 1)) < abs(wanted - shares)
        signed = np.where(flipped, shares - 1, shares)
        variance = 1 / len(Z) + signed @ np.linalg.solve(precision, signed)
        misfit = (((mean - signed @ values) / noises) ** 2).sum() / variance
        if misfit < chdtri(len(mean), _OFFSET_LEVEL):
            Z = np.where(flipped, 1 - Z, Z)
            return Z, self._values(Z, centred + mean), np.zeros(len(mean))
        flipped = shares > 0.5
        offset = mean - np.where(flipped, shares - 1, shares) @ values
        return np.where(flipped, 1 - Z, Z), np.where(flipped[:, None], -values, values), offset

    def _infer(self, X: ArrayLike) -> tuple[Block, Vector]:
        require_fit(self, "components_")
        noises = np.float64(self.noise_scale_) * self.column_scales_
        rows = (check_dense(self, X, reset=False) - self.offset_) / noises
        values = self.components_ / noises
        # The log joint is a constant, plus z . fields, less z' couplings z / 2.
        couplings = values @ values.T
        fields = rows @ values.T + logit(self.frequencies_)
        log_normalizer = rows.shape[1] * np.log((2 * np.pi) ** 0.5 * self.noise_scale_)
        constant = np.log1p(-self.frequencies_).sum() - log_normalizer
        posterior = exact_posterior if len(values) <= _MOST_ENUMERATED else mean_field_posterior
        chances, logs = posterior(fields, couplings)
        return chances, logs + constant - (rows**2).sum(axis=1) / 2

    def transform(self, X: ArrayLike) -> Block:
        """Return the chance that each row has each feature. Past 12 features it is approximate.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The rows to transform, with the columns of the fit.
        """
        return self._infer(X)[0]

    def inverse_transform(self, X: ArrayLike) -> Block:
        """Return the mean row for each set of features.

        Parameters
        ----------
        X : array of shape (n_samples, n_components)
            Whether each row has each feature, or the chance of that.
        """
        require_fit(self, "components_")
        return np.asarray(X) @ self.components_ + self.offset_

    def score_samples(self, X: ArrayLike) -> Vector:
        """Return each row's log density given the features, or past 12 of them a lower bound.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The rows to score, with the columns of the fit.
        """
        return self._infer(X)[1]

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Return the mean of `score_samples`.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The rows to score, with the columns of the fit.
        y : None
            Ignored.
        """
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, *, random_state: Seed = None) -> tuple[Block, Mask]:
        """Return random rows, and which of the fitted features each has.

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
        assignments : ndarray of bool, of shape (n_samples, n_components_)
            Whether each row has each feature.
        """
        require_fit(self, "components_")
        generator = generator_for(self, random_state)
        shape = (check_integer("n_samples", n_samples), self.n_components_)
        owned = generator.random(shape) < self.frequencies_
        noises = self.noise_scale_ * self.column_scales_
        return generator.normal(self.inverse_transform(owned), noises), owned
