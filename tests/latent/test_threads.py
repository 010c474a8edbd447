"""More threads take little more memory, and give the same result."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest._backends import gaussians, topics

VARIATIONAL_LDA = """
import numpy as np, scipy.sparse as sp, steepest, sys
from steepest.latent import LatentDirichletAllocation
counts = sp.random_array((1400, 20_000), density=0.005, format="csr", random_state=0).ceil()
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
    weights = rng.random((300, 100))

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
