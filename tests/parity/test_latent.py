import numpy as np
import pytest
import scipy.sparse as sp

from steepest._backends import buffet, gaussians, markov, topics
from steepest.latent._corpus import tokens_of
from tests.parity.harness import accumulated, assert_parity


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(("n", "d", "k"), [(1, 1, 1), (3100, 5, 3), (70, 16, 17), (130, 31, 2)])
def test_gaussians(rng, dtype, full, n, d, k):
    X, means = rng.normal(size=(n, d)).astype(dtype), rng.normal(size=(k, d))
    factors = np.triu(rng.normal(size=(k, d, d))) / d if full else rng.random((k, d))
    offsets, weights = rng.normal(size=k), rng.random((n, k)) ** 40

    def call():
        scores = [
            gaussians.score_gaussians(X, means, factors, offsets, flag) for flag in (False, True)
        ]
        return scores, gaussians.weighted_moments(X, weights, means, full).astype(dtype)

    assert_parity(call)


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(
    ("k", "lengths", "banded"),
    [(1, [1, 3], False), (3, [2049, 1, 1024], False), (19, [700, 2], False), (4, [400, 9], True)],
)
def test_chains(rng, scaled, symbolic, k, lengths, banded):
    n, transitions = sum(lengths), rng.random((k, k))
    transitions = np.triu(transitions) if banded else transitions
    chain = markov.Chain(
        rng.dirichlet(np.ones(k)),
        transitions / transitions.sum(axis=1, keepdims=True),
        rng.normal(0, 300 if banded else 1, (7 if symbolic else n, k)),
        rng.integers(0, 7, n) if symbolic else None,
        np.cumsum([0, *lengths]),
    )
    of_logs = accumulated(max(lengths))
    assert_parity(lambda: markov.forward_backward(chain, scaled, False), of_logs)
    # A posterior is the exponential of a difference of logarithms as large as the likelihood's.
    # Their absolute error is its relative error. They grow from zero, to half that on average.
    (log_likelihoods,) = markov.forward_backward(chain, scaled, False)
    of_counts = of_logs * max(np.abs(log_likelihoods).max() / 2, 1)
    assert_parity(lambda: markov.forward_backward(chain, scaled, True), (of_logs, *[of_counts] * 3))
    assert_parity(lambda: markov.viterbi(chain))


def counts(rng, n, n_words):
    return sp.csr_array(rng.poisson(0.5, (n, n_words)) * (np.arange(n) != 1)[:, None], dtype=float)


@pytest.mark.parametrize("k", [1, 5, 16, 50])
@pytest.mark.parametrize("n_parts", [1, 3, 4, 13])
def test_gibbs_sweep(rng, k, n_parts):
    X, parts = counts(rng, 12, 12), rng.integers(n_parts, size=(2, 12))
    drawn = rng.integers(k, size=int(X.sum()), dtype=np.int32)

    def call():
        tokens = topics.arrange_tokens(X, *parts, n_parts)
        tables = [topics.padded_zeros(12, k, np.int32) for _ in range(2)]
        totals = np.zeros(k, np.int64)
        state = topics.GibbsState(*tokens, drawn.copy(), *tables, totals, 0.3, 0.1, 5)
        topics.count_tokens(state)
        topics.gibbs_sweep(state, 77)
        return state[:7]

    assert_parity(call)


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize(
    ("k", "tol", "max_iter"), [(1, 0, 2), (7, 1e-2, 45), (33, 0, 3), (3, 0, 0)]
)
def test_infer_mixtures(rng, plain, k, tol, max_iter):
    X, weights = counts(rng, 60, 200), topics.padded_zeros(200, k, np.float64)
    weights[:, :k] = rng.random((200, k))
    start = rng.random((60, k)) * 9

    def call():
        mixtures = start.copy()
        return mixtures, topics.infer_mixtures(
            X, weights, mixtures, 0.05, tol, max_iter, plain=plain, with_counts=True
        )

    # The native digamma drops a term of 8**-14 / 12, or 85 roundings, with one sign in every pass.
    of_digamma = 0 if plain else 85
    n_passes = max_iter + 1
    assert_parity(call, n_passes * of_digamma + accumulated(n_passes * X.shape[1]))


@pytest.mark.parametrize("depth", [1, 2, 3, 4])
def test_tree_sweep(rng, depth):
    starts, words = tokens_of(counts(rng, 9, 14))
    levels = rng.integers(0, depth, len(words), dtype=np.int32)

    def call():
        paths = np.tile(np.arange(depth), (9, 1))
        state = topics.TreeState(
            starts, words, levels.copy(), paths, 14, 0.7, 2.0, np.linspace(1, 0.1, depth), 5
        )
        for position in range(0, 5000, 1000):
            topics.tree_sweep(state, position)
        return state.levels, state.paths

    assert_parity(call)


@pytest.mark.parametrize("most", [1, 4, 20])
def test_buffet_sweep(rng, most):
    X, start = rng.normal(size=(15, 3)), rng.random((15, most)) < 0.1

    def call():
        owned = start.copy()
        for position in (0, 1000):
            buffet.buffet_sweep(X, owned, buffet.Prior(2.0, 0.3, 1.5), 9, position)
        return owned

    assert_parity(call)
