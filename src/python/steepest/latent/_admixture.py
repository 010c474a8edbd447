"""Variational inference where each row mixes several distributions: topics, or profiles."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from steepest._backends import topics as kernels
from steepest._base.parameters import check_number
from steepest._base.types import Block, Csr, Indices, Vector

LEAST_PRIOR = 1e-10
MOST_PRIOR = 1e10
_LEAST_LOG_WEIGHT = -300  # keeps every weight above zero


def check_prior(name: str, value: object) -> float:
    return check_number(name, value, LEAST_PRIOR, MOST_PRIOR, "[]")


class Inferred(NamedTuple):
    mixtures: Block  # each row's Dirichlet parameters
    bounds: Vector  # on each row's log chance
    counts: Block  # expected, by column and component, if they were asked for


class Posterior(NamedTuple):
    components: Block  # a row of Dirichlet parameters for each
    mixtures: Block | None = None
    bound: float = -np.inf


class Admixture(NamedTuple):
    alpha: float  # the prior of a row's mixture
    eta: float  # and of a component's distributions
    groups: Indices  # the first column of each run that makes one distribution
    tol: float = 1e-3
    max_iter: int = 100

    def expected_logs(self, parameters: Block) -> Block:
        sizes = np.diff(self.groups, append=parameters.shape[1])
        totals = digamma(np.add.reduceat(parameters, self.groups, axis=1))
        return digamma(parameters) - np.repeat(totals, sizes, axis=1)

    def infer(
        self,
        X: Csr,
        logs: Block,
        start: Block | None = None,
        *,
        plain: bool = False,
        with_counts: bool = False,
    ) -> Inferred:
        """``logs`` has each component's log weight for each column.

        With ``plain``, a mixture is fitted by smoothed EM, and the bounds are its log-likelihoods.
        """
        k = len(logs)
        lengths = X @ np.ones(X.shape[1])
        peaks = logs.max(axis=0)
        mixtures = np.empty((len(lengths), k))
        mixtures[:] = self.alpha + lengths[:, None] / k if start is None else start
        weights = np.exp(np.maximum(logs - peaks, _LEAST_LOG_WEIGHT)).T
        log_sums, counts = kernels.infer_mixtures(
            X,
            weights,
            mixtures,
            self.alpha,
            self.tol,
            self.max_iter,
            plain=plain,
            with_counts=with_counts,
        )
        totals = mixtures.sum(axis=1)
        log_sums = log_sums + X @ peaks
        if plain:
            return Inferred(mixtures, log_sums - lengths * np.log(totals), counts)
        expected = digamma(mixtures) - digamma(totals)[:, None]
        divergences = ((mixtures - self.alpha) * expected - gammaln(mixtures)).sum(axis=1)
        divergences += gammaln(totals) + k * gammaln(self.alpha) - gammaln(k * self.alpha)
        return Inferred(mixtures, log_sums - lengths * digamma(totals) - divergences, counts)

    def divergence(self, parameters: Block, logs: Block) -> float:
        """Return the KL divergence of the components' posteriors from their prior."""
        sizes = np.diff(self.groups, append=parameters.shape[1])
        prior = (sizes * gammaln(self.eta) - gammaln(sizes * self.eta)).sum() * len(parameters)
        normalizers = gammaln(np.add.reduceat(parameters, self.groups, axis=1)).sum()
        terms = (parameters - self.eta) * logs - gammaln(parameters)
        return float(terms.sum() + normalizers + prior)

    def step(self, X: Csr, posterior: Posterior) -> tuple[Posterior, float]:
        """One iteration of batch EM, whose bound never falls.

        Mixtures that start afresh escape poor optima. Those that go on from before cannot lower
        the bound, so they are the second choice.
        """
        logs = self.expected_logs(posterior.components)
        penalty = self.divergence(posterior.components, logs)
        for start in (None, posterior.mixtures):
            inferred = self.infer(X, logs, start, with_counts=True)
            bound = inferred.bounds.sum() - penalty
            if bound >= posterior.bound:
                break
        return Posterior(self.eta + inferred.counts.T, inferred.mixtures, bound), bound
