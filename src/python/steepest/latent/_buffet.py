"""The linear-Gaussian feature model, under the Indian buffet process."""

from typing import Any, Self

import numpy as np
from scipy.special import entr, expit, logit, logsumexp
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from steepest._arrays import norm, row_blocks
from steepest._checks import check_integer, check_number
from steepest._draws import generator_for
from steepest._estimator import atomic, random_source, require_fit, store_parameters
from steepest._inputs import check_dense
from steepest._types import Block, Vector
from steepest._warn import warn
from steepest.latent._buffet_chain import BuffetChain
from steepest.latent._em import Limits, run_em

_MOST_ENUMERATED = 12


class IndianBuffet(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Each row is a sum of some hidden features, plus noise. The number of features is inferred.

    Parameters
    ----------
    alpha : float, optional
        The prior mean of the number of features in a row.
    noise_scale, feature_scale : float, optional
        The standard deviations of the noise and of a feature's values. Each of these three is
        inferred if it is None.
    max_features : int
    max_iter : int
        Sweeps of the Gibbs sampler. The first half also searches over whole features.
    n_init : int
        The chain that ends with the highest joint probability is kept.

    Attributes
    ----------
    components_ : ndarray
        The features' mean values, the commonest first.
    assignments_ : ndarray of bool
        Which features each training row has: the last sweep's, less any that do not pay.
    frequencies_ : ndarray
        The chance that a new row has each feature.
    n_components_, alpha_, noise_scale_, feature_scale_, history_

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
    random_state: Any
    verbose: bool

    def __init__(
        self,
        alpha: float | None = None,
        *,
        noise_scale: float | None = None,
        feature_scale: float | None = None,
        max_features: int = 100,
        max_iter: int = 100,
        n_init: int = 3,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, X: Any, y: Any = None) -> Self:
        X, source = (
            check_dense(self, X, reset=True).astype(np.float64),
            random_source(self.random_state),
        )
        most, unit = (
            check_integer("max_features", self.max_features, 1, 2000),
            norm(X) / X.size**0.5 or 1,
        )
        alpha, noise, feature = (
            None
            if (value := getattr(self, name)) is None
            else (check_number(name, value, 1e-6 * own, 1e6 * own, "[]") / own) ** power
            for name, own, power in (
                ("alpha", 1, 1),
                ("noise_scale", unit, 2),
                ("feature_scale", unit, 2),
            )
        )
        X /= unit

        def step(chain: BuffetChain) -> tuple[BuffetChain, float]:
            return chain, chain.step(2 * chain.n_steps < self.max_iter) - X.size * np.log(unit)

        limits = Limits(self.n_init, self.max_iter, None)
        chain, self.history_, _ = run_em(
            lambda: BuffetChain(X, (alpha, noise, feature), most, source),
            step,
            limits,
            self.verbose,
        )
        chain.rearrange()
        Z = chain.features()
        Z = Z[:, np.argsort(-Z.sum(axis=0), kind="stable")]
        if Z.shape[1] == most:
            warn(f"All max_features={most} features are in use. Raise it, or set noise_scale.")
        self.components_ = unit * np.linalg.solve(chain.precision(Z.T @ Z), Z.T @ X)
        self.assignments_, self.frequencies_ = Z.astype(bool), Z.sum(axis=0) / (len(X) + 1)
        self.n_components_ = self._n_features_out = Z.shape[1]
        self.alpha_, self.n_iter_ = chain.prior.alpha, chain.n_steps
        self.noise_scale_, self.feature_scale_ = (
            unit * variance**0.5 for variance in chain.prior[1:]
        )
        return self

    def _infer(self, X: Any) -> tuple[Block, Vector]:
        require_fit(self, "components_")
        X, values = (
            check_dense(self, X, reset=False) / np.float64(self.noise_scale_),
            self.components_ / self.noise_scale_,
        )
        # The log joint is a constant, plus z . fields, less z' couplings z / 2.
        couplings, fields = values @ values.T, X @ values.T + logit(self.frequencies_)
        constant = np.log1p(-self.frequencies_).sum() - X.shape[1] * np.log(
            (2 * np.pi) ** 0.5 * self.noise_scale_
        )
        infer = _enumerate if len(values) <= _MOST_ENUMERATED else _mean_field
        chances, logs = infer(fields, couplings)
        return chances, logs + constant - (X**2).sum(axis=1) / 2

    def transform(self, X: Any) -> Block:
        """Return the chance that each row has each feature. Past 12 features it is approximate."""
        return self._infer(X)[0]

    def inverse_transform(self, X: Any) -> Block:
        require_fit(self, "components_")
        return np.asarray(X) @ self.components_

    def score_samples(self, X: Any) -> Vector:
        """Return each row's log density given the features, or past 12 of them a lower bound."""
        return self._infer(X)[1]

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, *, random_state: Any = None) -> tuple[Block, Block]:
        """Return random rows, and which of the fitted features each has."""
        require_fit(self, "components_")
        generator = generator_for(self, random_state)
        owned = (
            generator.random((check_integer("n_samples", n_samples), self.n_components_))
            < self.frequencies_
        )
        return generator.normal(owned @ self.components_, self.noise_scale_), owned


def _enumerate(fields: Block, couplings: Block) -> tuple[Block, Vector]:
    sets = 1.0 * (np.arange(2 ** len(couplings))[:, None] >> np.arange(len(couplings)) & 1)
    costs, chances, totals = (
        (sets @ couplings * sets).sum(axis=1) / 2,
        np.empty_like(fields),
        np.empty(len(fields)),
    )
    for rows in row_blocks(len(fields), len(sets)):
        logs = fields[rows] @ sets.T - costs
        totals[rows] = logsumexp(logs, axis=1)
        chances[rows] = np.exp(logs - totals[rows, None]) @ sets
    return chances, totals


def _mean_field(fields: Block, couplings: Block) -> tuple[Block, Vector]:
    """Start from least squares, and cool down, so that no feature is settled too early."""
    k, own = len(couplings), couplings.diagonal()
    chances = np.linalg.solve(couplings + 4 * np.eye(k), fields.T + 2).clip(0, 1)
    fields, couplings = fields.T - own[:, None] / 2, couplings - np.diag(own)
    for heat in np.r_[np.geomspace(1, 1e-3, 20), np.zeros(10)]:
        for j in range(k):
            chances[j] = expit((fields[j] - couplings[j] @ chances) / max(heat * own[j] / 4, 1))
    terms = chances * (fields - couplings @ chances / 2) + entr(chances) + entr(1 - chances)
    return chances.T, terms.sum(axis=0)
