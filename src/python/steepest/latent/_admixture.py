"""Variational inference where each row mixes several distributions: topics, or profiles."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from steepest._backends import topics as kernels
from steepest._base.parameters import check_number
from steepest._base.types import Block, Csr, Indices, Vector
from steepest.latent._threads import SPECIAL_FUNCTIONS, map_blocks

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
        n_components, n_columns = parameters.shape
        sizes = np.diff(self.groups, append=n_columns)
        totals = digamma(np.add.reduceat(parameters, self.groups, axis=1))
        group_of = np.repeat(np.arange(len(sizes)), sizes)
        logs = np.empty_like(parameters)

        def fill(columns: slice) -> None:
            logs[:, columns] = digamma(parameters[:, columns]) - totals[:, group_of[columns]]

        map_blocks(fill, n_columns, n_components, SPECIAL_FUNCTIONS)
        return logs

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
        weights, peaks = _word_weights(logs)
        mixtures = np.empty((len(lengths), k))
        mixtures[:] = self.alpha + lengths[:, None] / k if start is None else start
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
        bounds = log_sums + X @ peaks

        def subtract_costs(rows: slice) -> None:
            bounds[rows] -= self._mixture_costs(mixtures[rows], lengths[rows], plain)

        map_blocks(subtract_costs, len(lengths), k, SPECIAL_FUNCTIONS)
        return Inferred(mixtures, bounds, counts)

    def _mixture_costs(self, mixtures: Block, lengths: Vector, plain: bool) -> Vector:
        """Return what normalises each row's words, plus its mixture's divergence from the prior."""
        k = mixtures.shape[1]
        totals = mixtures.sum(axis=1)
        if plain:
            return lengths * np.log(totals)
        expected = digamma(mixtures) - digamma(totals)[:, None]
        divergences = ((mixtures - self.alpha) * expected - gammaln(mixtures)).sum(axis=1)
        divergences += gammaln(totals) + k * gammaln(self.alpha) - gammaln(k * self.alpha)
        return lengths * digamma(totals) + divergences

    def divergence(self, parameters: Block, logs: Block) -> float:
        """Return the KL divergence of the components' posteriors from their prior."""
        sizes = np.diff(self.groups, append=parameters.shape[1])
        prior = (sizes * gammaln(self.eta) - gammaln(sizes * self.eta)).sum() * len(parameters)
        normalizers = gammaln(np.add.reduceat(parameters, self.groups, axis=1)).sum()

        def sum_terms(columns: slice) -> float:
            some = parameters[:, columns]
            return float(((some - self.eta) * logs[:, columns] - gammaln(some)).sum())

        terms = map_blocks(sum_terms, parameters.shape[1], len(parameters), SPECIAL_FUNCTIONS)
        return float(sum(terms) + normalizers + prior)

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


def _word_weights(logs: Block) -> tuple[Block, Vector]:
    """Return a padded row for each column, scaled to a peak of 1, and the logs of the scales."""
    k, n_columns = logs.shape
    weights = kernels.padded_zeros(n_columns, k, np.float64)
    peaks = np.empty(n_columns)

    def fill(columns: slice) -> None:
        peaks[columns] = logs[:, columns].max(axis=0)
        gaps = np.maximum(logs[:, columns] - peaks[columns], _LEAST_LOG_WEIGHT)
        weights[columns, :k] = np.exp(gaps).T

    map_blocks(fill, n_columns, k, SPECIAL_FUNCTIONS)
    return weights, peaks
