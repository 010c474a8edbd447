"""More threads take little more memory, and give the same result."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest._backends import gaussians, topics
from steepest.latent import GaussianHMM, GaussianMixture, LatentDirichletAllocation, _gibbs

VARIATIONAL_LDA = """
import numpy as np, scipy.sparse as sp, steepest, sys
from steepest.latent import LatentDirichletAllocation
rng = np.random.default_rng(0)
counts = sp.random_array((1400, 20_000), density=0.005, format="csr", random_state=rng).ceil()
options = dict(learning_method="batch", max_iter=1, max_doc_update_iter=3, random_state=0)
steepest.set_config(n_threads=int(sys.argv[1]))
topics = LatentDirichletAllocation(100, **options).fit(counts).components_
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(peak.split()[1], (topics**2).sum())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_variational_topics_on_64_threads_take_under_twice_the_memory_of_two():
    def run(n_threads):
        printed = subprocess.check_output([sys.executable, "-c", VARIATIONAL_LDA, str(n_threads)])
        return map(float, printed.split())

    (few_peak, few_squares), (many_peak, many_squares) = run(2), run(64)
    assert many_peak < 2 * few_peak
    assert many_squares == few_squares


def on_threads(call):
    results = []
    for n_threads in (1, 64):
        with steepest.config_context(n_threads=n_threads):
            results.append(call())
    return results


def test_expected_counts_over_several_batches_keep_every_word_on_any_threads(rng):
    X = sp.random_array((40_000, 300), density=0.01, format="csr", random_state=rng).ceil()
    weights = topics.padded_zeros(300, 100, np.float64)
    weights[:, :100] = rng.random((300, 100))

    def call():
        mixtures = np.ones((40_000, 100))
        return topics.infer_mixtures(X, weights, mixtures, 0.1, 0, 1, with_counts=True)[1]

    one, many = on_threads(call)
    assert_array_equal(one, many)
    assert_allclose(many.sum(axis=1), X.sum(axis=0))


def test_threads_that_share_a_table_of_moments_give_the_same_sums(rng):
    X, centres = rng.normal(size=(8200, 200)), rng.normal(size=(70, 200))
    shares = np.eye(70)[rng.integers(0, 70, len(X))]
    one, many = on_threads(lambda: gaussians.weighted_moments(X, shares, centres, True))
    assert_allclose(many, one, atol=1e-9)


def repeatable_on_threads(call):
    results = []
    for n_threads in (1, 3, 16, 64):
        with steepest.config_context(n_threads=n_threads):
            results.append(call())
            assert_array_equal(call(), results[-1])
    return results


@pytest.fixture
def sorted_corpus(rng):
    """Four topics with their own words, in order, among empty documents and one long one."""
    X = sp.block_diag(
        [sp.coo_array(rng.poisson(3, (300, 40))) for _ in range(4)], format="lil", dtype=float
    )
    X[::50] = 0
    X[7, :40] = 500
    return sp.csr_array(X)


def test_sampled_topics_are_found_and_keep_every_word_on_any_threads(sorted_corpus):
    truth = np.repeat(np.eye(4), 40, axis=1) / 40
    model = LatentDirichletAllocation(4, max_iter=40, random_state=0)
    for components in repeatable_on_threads(lambda: model.fit(sorted_corpus).components_):
        assert_allclose((components - 1 / 4).sum(axis=0), sorted_corpus.sum(axis=0))
        found = components / components.sum(axis=1, keepdims=True)
        assert abs(found[:, None] - truth).sum(axis=2).min(axis=0).max() < 0.1


def test_the_samplers_blocks_are_even_and_share_no_counts(rng):
    frequencies = 1 / np.arange(5, 1005)
    X = sp.csr_array(
        sp.block_diag([sp.coo_array(rng.poisson(100 * frequencies, (400, 1000)))] * 2), dtype=float
    )
    with steepest.config_context(n_threads=8):
        state = _gibbs.first_sampler(X, 3, 0.1, 0.1, None, np.random.RandomState(0)).state
    sizes = np.diff(state.block_starts)
    assert len(sizes) == 16**2
    assert sizes.max() < 1.6 * sizes.mean()
    parts, rounds = np.divmod(np.repeat(np.arange(len(sizes)), sizes), 16)
    for rows, owners in ((state.documents, parts), (state.words, (parts + rounds) % 16)):
        assert len(np.unique(16 * rows + owners)) == len(np.unique(rows))


@pytest.mark.parametrize("method", ["batch", "online"])
def test_variational_topics_are_the_same_on_any_threads(rng, method):
    X = sp.random_array((300, 5000), density=0.004, format="csr", random_state=rng).ceil()
    options = {"max_iter": 1, "max_doc_update_iter": 5, "random_state": 0}
    model = LatentDirichletAllocation(20, learning_method=method, **options)
    one, *others = repeatable_on_threads(lambda: np.append(model.fit(X).components_, model.bound_))
    for other in others:
        assert_array_equal(other, one)


@pytest.mark.parametrize("kind", [GaussianMixture, GaussianHMM])
def test_gaussian_models_and_their_starts_agree_on_any_threads(rng, kind):
    X = rng.normal(size=(20_000, 8)) + 3 * np.repeat(rng.normal(size=(4, 8)), 5000, axis=0)
    model = kind(4, tol=1, random_state=0)
    one, *others = repeatable_on_threads(lambda: model.fit(X).means_)
    for other in others:
        assert_allclose(other, one, atol=1e-9)
