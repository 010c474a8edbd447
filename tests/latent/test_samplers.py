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
from steepest.latent._hierarchy_chain import TreeChain, log_joint
from steepest.latent._hierarchy_start import first_levels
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


def tree_chances(documents, words, alpha, gamma, etas):
    """The joint chance of the words with each tree and each choice of levels."""
    n_documents, depth = max(documents) + 1, len(etas)
    branches = itertools.product(range(n_documents), repeat=depth - 1)
    trees = {
        renumbered([branch[:level] for level in range(depth)] for branch in chosen)
        for chosen in itertools.product(branches, repeat=n_documents)
    }
    chances = {}
    for paths in trees:
        seen, prior = Counter(), 1
        for path in paths:
            for parent, child in itertools.pairwise(path):
                prior *= (seen[child] or gamma) / (seen[parent] + gamma)
            seen.update(path)
        for levels in itertools.product(range(depth), repeat=len(words)):
            nodes = [paths[d][level] for d, level in zip(documents, levels, strict=True)]
            of_levels = urn(documents, levels, depth, [alpha] * len(words))
            chances[paths, levels] = prior * of_levels * urn(nodes, words, 2, etas[list(levels)])
    return chances


@pytest.mark.parametrize(
    ("documents", "words", "etas"),
    [
        ([0, 1, 2], [0, 0, 1], [1, 0.5, 0.2]),
        # A subtree's move draws the levels of a document's tokens, each given those before.
        ([0, 0, 1, 1], [0, 1, 0, 0], [0.05, 0.1, 2]),
        # A subtree of two levels moves, and a leaf may get two new ancestors.
        ([0, 1, 2], [0, 1, 0], [1, 0.05, 0.1, 0.5]),
    ],
)
def test_trees(documents, words, etas):
    alpha, gamma, etas = 0.7, 0.8, np.array(etas)
    chances = tree_chances(documents, words, alpha, gamma, etas)
    starts, tokens = np.r_[0, np.cumsum(np.bincount(documents))], np.array(words, np.int32)
    paths = np.tile(np.arange(len(etas)), (len(starts) - 1, 1))
    state = topics.TreeState(starts, tokens, 0 * tokens, paths, 2, alpha, gamma, etas, 1)
    stride = TreeChain(state).step()[0].position
    draws = Counter()
    for sweep in range(1, 80_000):
        topics.tree_sweep(state, stride * sweep)
        draws[key := (renumbered(state.paths.tolist()), tuple(state.levels.tolist()))] += 1
        if sweep < 20:
            assert log_joint(state) == pytest.approx(np.log(chances[key]))
    # Independent draws would be at about this distance.
    shares = np.array(list(chances.values())) / sum(chances.values())
    noise = np.sqrt(shares / (2 * np.pi * draws.total())).sum()
    assert distance(draws, chances) < 1.2 * noise


@pytest.mark.parametrize("seed", range(3))
def test_a_leaf_leaves_the_wrong_parent_with_all_its_documents(seed):
    leaves = np.repeat(np.arange(6), 15)
    planted = np.c_[0 * leaves, 1 + leaves // 3, 3 + leaves]
    # Each node has one word, and each document has ten tokens of each of its three.
    words = np.repeat(planted.ravel(), 10).astype(np.int32)
    starts = np.arange(0, len(words) + 1, 30)
    paths = planted.copy()
    paths[leaves == 5, 1] = 1
    levels = first_levels(starts, words, paths, np.random.default_rng(seed))
    state = topics.TreeState(starts, words, levels, paths, 9, 10.0, 1.0, np.full(3, 0.5), seed)
    chain = TreeChain(state)
    for _ in range(40):
        chain, _ = chain.step()
    assert renumbered(state.paths.tolist()) == renumbered(planted.tolist())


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
