"""One Markov chain over the features of the linear-Gaussian model."""

import itertools
from typing import Any

import numpy as np
from scipy.special import gammaln

from steepest._draws import generator_of
from steepest._estimator import random_key
from steepest._types import Block, Vector
from steepest.kernels import buffet as kernels
from steepest.kernels.buffet import Prior

_MOST_MOVES = 300


class BuffetChain:
    """X has a mean square of 1. A hyperparameter that is None is sampled, under a vague prior."""

    def __init__(self, X: Block, given: tuple[float | None, ...], most: int, source: Any) -> None:
        self.X, self._given, self._generator = X, given, generator_of(source)
        self._key, self._position, self.n_steps = random_key(source), 0, 0
        self._total = float(np.einsum("ij,ij", X, X))
        self._harmonic = float((1 / np.arange(1, len(X) + 1)).sum())
        self.prior = self._prior_with(1.0, 0.25, 1.0)
        self.owned = np.zeros((len(X), most), bool)
        self.owned[:, :8] = self._generator.random(self.owned[:, :8].shape) < 0.3

    def _prior_with(self, *drawn: float) -> Prior:
        alpha, noise, feature = (
            own if given is None else given for own, given in zip(drawn, self._given, strict=True)
        )
        # A larger ratio would cost the updates of rank one all their digits.
        return Prior(alpha, max(noise, 1e-7 * feature), feature)

    def features(self) -> Block:
        return self.owned[:, self.owned.any(axis=0)].astype(np.float64)

    def precision(self, gram: Block) -> Block:
        """Of each column of the features' values, in units of the noise."""
        return gram + np.eye(len(gram)) * self.prior.noise_variance / self.prior.feature_variance

    def log_joint(self, gram: Block, sums: Block) -> float:
        """Return log p(X, Z) from Z'Z and Z'X, taking Z's columns as distinct."""
        (n, d), (alpha, noise, feature) = self.X.shape, self.prior
        kept = gram.diagonal() > 0
        gram, sums, owners = gram[kept][:, kept], sums[kept], gram.diagonal()[kept]
        precision, k = self.precision(gram), len(owners)
        error = self._total - np.einsum("ij,ij", sums, np.linalg.solve(precision, sums))
        volume = (
            n * np.log(2 * np.pi * noise)
            + k * np.log(feature / noise)
            + np.linalg.slogdet(precision)[1]
        )
        prior = (np.log(alpha) + gammaln(n - owners + 1) + gammaln(owners) - gammaln(n + 1)).sum()
        return float(prior - alpha * self._harmonic - (d * volume + error / noise) / 2)

    def step(self, searching: bool) -> float:
        self._sweep()
        self.n_steps += 1
        if searching:
            self._try_without_one()
        if searching and self.n_steps % 5 == 0:
            self.rearrange()
        Z = self.features()
        gram, sums = Z.T @ Z, Z.T @ self.X
        self._draw_prior(gram, sums)
        return self.log_joint(gram, sums)

    def _sweep(self) -> float:
        kernels.buffet_sweep(self.X, self.owned, self.prior, self._key, self._position)
        self._position += len(self.X) * (2 * self.owned.shape[1] + 1)
        Z = self.features()
        return self.log_joint(Z.T @ Z, Z.T @ self.X)

    def _try_without_one(self) -> None:
        """Drop a feature if the others can take over from it. This is for the burn-in only."""
        best, before = self._sweep(), self.owned.copy()
        for k in self._generator.permutation(np.flatnonzero(before.any(axis=0)))[:2]:
            self.owned[:, k] = False
            if (log := [self._sweep() for _ in range(3)][-1]) > best:
                best, before = log, self.owned.copy()
            self.owned[:] = before

    def _draw_prior(self, gram: Block, sums: Block) -> None:
        generator, precision = self._generator, self.precision(gram)
        noise = np.linalg.cholesky(precision) @ generator.standard_normal(sums.shape)
        values = np.linalg.solve(precision, sums + self.prior.noise_variance**0.5 * noise)
        error = max(self._total + np.einsum("ij,ij", values, gram @ values - 2 * sums), 0)
        self.prior = self._prior_with(
            generator.gamma(1 + len(gram)) / (1 + self._harmonic),
            (1e-3 + error / 2) / generator.gamma(1 + self.X.size / 2),
            (1 + (values**2).sum() / 2) / generator.gamma(1 + values.size / 2),
        )

    def rearrange(self) -> None:
        """Change whole columns wherever that gains, in the burn-in and at the end.

        Gibbs steps get stuck with features that are sums or differences of the true ones.
        """
        Z = self.features()
        gram, sums = Z.T @ Z, Z.T @ self.X
        best = self.log_joint(gram, sums)
        pairs = list(itertools.product(range(len(gram)), repeat=2))
        for j, k in (pairs[i] for i in self._generator.permutation(len(pairs))[:_MOST_MOVES]):
            for changes in _moves(j, k, Z[:, j] > 0, Z[:, k] > 0):
                columns, before = list(changes), Z[:, list(changes)]
                Z[:, columns] = np.column_stack(list(changes.values()))
                next_gram, next_sums = gram.copy(), sums.copy()
                next_gram[columns] = Z[:, columns].T @ Z
                next_gram[:, columns], next_sums[columns] = (
                    next_gram[columns].T,
                    Z[:, columns].T @ self.X,
                )
                if (log := self.log_joint(next_gram, next_sums)) > best:
                    best, gram, sums = log, next_gram, next_sums
                    break
                Z[:, columns] = before
        self.owned[:] = False
        self.owned[:, : Z.shape[1]] = Z


def _moves(j: int, k: int, a: Vector, b: Vector) -> list[dict[int, Vector]]:
    if j == k:
        return [{j: a & ~a}, {j: ~a}]
    return [{j: a ^ b}, {j: a | b, k: b & ~b}, {j: a ^ b, k: b & ~b}]
