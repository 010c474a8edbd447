"""Each sampler's long-run frequencies, against a posterior small enough to list."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.stats import multivariate_normal

from steepest._backends import buffet, topics
from steepest.latent._buffet_chain import BuffetChain, Extras
from steepest.latent._gibbs import first_sampler
from steepest.latent._hierarchy_chain import log_joint
from tests.latent.planted import distance

DOCUMENTS, WORDS = [0, 0, 0, 1, 1], [0, 0, 1, 1, 2]


def urn(groups, outcomes, size, priors):
    """The chance of some draws, where each group has its own Pólya urn."""
    seen, chance = Counter(), 1.0
    for group, outcome, prior in zip(groups, outcomes, priors, strict=False):
        chance *= (seen[group, outcome] + prior) / (seen[group] + size * prior)
        seen.update([group, (group, outcome)])
    return chance


def test_topics():
    X = sp.csr_array(([1.0] * 5, (DOCUMENTS, WORDS)))
    state, draws = first_sampler(X, 2, 0.6, 0.3, None, np.random.RandomState(0)).state, Counter()
    for sweep in range(30_000):
        topics.gibbs_sweep(state, 5 * sweep)
        draws[tuple(state.topics.tolist())] += 1
    chances = {
        z: urn(DOCUMENTS, z, 2, [0.6] * 5) * urn(z, WORDS, 3, [0.3] * 5)
        for z in itertools.product(range(2), repeat=5)
    }
    assert distance(draws, chances) < 0.025


def renumbered(paths):
    numbers = {}
    return tuple(tuple(numbers.setdefault(node, len(numbers)) for node in path) for path in paths)


def test_trees():
    documents, words, etas, gamma = [0, 1, 2], [0, 0, 1], np.array([1, 0.5, 0.2]), 0.8
    starts, tokens = np.arange(4), np.array(words, np.int32)
    chances = {}
    for branches in itertools.product(itertools.product(range(3), repeat=2), repeat=3):
        paths, seen, prior = (
            renumbered([(), branch[:1], branch] for branch in branches),
            Counter(),
            1,
        )
        for path in paths:
            for parent, child in itertools.pairwise(path):
                prior *= (seen[child] or gamma) / (seen[parent] + gamma)
            seen.update(path)
        for levels in itertools.product(range(3), repeat=3):
            nodes = [paths[d][level] for d, level in zip(documents, levels, strict=True)]
            chances[paths, levels] = prior / 27 * urn(nodes, words, 2, etas[list(levels)])
    state = topics.TreeState(
        starts, tokens, 0 * tokens, np.tile(np.arange(3), (3, 1)), 2, 0.7, gamma, etas, 1
    )
    draws = Counter()
    for sweep in range(80_000):
        topics.tree_sweep(state, 6 * sweep)
        draws[key := (renumbered(state.paths.tolist()), tuple(state.levels.tolist()))] += 1
        if sweep < 20:
            assert log_joint(state) == pytest.approx(np.log(chances[key]))
    assert distance(draws, chances) < 0.03


def test_features():
    X, prior = np.array([[1.5, 0.2], [1.2, -1], [0.1, -1.4]]), buffet.Prior(0.7, 0.3, 1.0)
    chances, patterns = {}, list(itertools.product([False, True], repeat=3))[1:]
    for k in range(7):
        for columns in itertools.combinations_with_replacement(patterns, k):
            Z = np.reshape(columns, (k, 3)).T.astype(float)
            # Each pattern of m owners comes a Poisson number of times.
            rates = [
                0.7 * math.factorial(sum(c) - 1) * math.factorial(3 - sum(c)) / 6 for c in columns
            ]
            repeats = math.prod(map(math.factorial, Counter(columns).values()))
            density = multivariate_normal(cov=Z @ Z.T + 0.3 * np.eye(3)).pdf(X.T).prod()
            chances[columns] = math.prod(rates) / repeats * density * np.exp(-0.7 * 11 / 6)
    owned, draws = np.zeros((3, 12), bool), Counter()
    for sweep in range(60_000):
        buffet.buffet_sweep(X, owned, prior, 3, 75 * sweep)
        draws[
            tuple(sorted(column for column in zip(*owned.tolist(), strict=True) if any(column)))
        ] += 1
    assert distance(draws, chances) < 0.035
    Z = np.array(patterns[2:5], float).T
    chain = BuffetChain(X, prior, Extras(offset=False, scales=False), 9, np.random.RandomState(0))
    found = chain.log_joint(Z.T @ Z, Z.T @ X)
    assert found == pytest.approx(np.log(chances[tuple(patterns[2:5])]))
