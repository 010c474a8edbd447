import numpy as np
import pytest
import scipy.sparse as sp

from steepest._backends import kmeans
from tests.parity.harness import assert_parity

SHAPES = [(1, 1, 1), (1300, 3, 7), (200, 31, 17), (700, 32, 5), (530, 45, 19), (90, 70, 70)]


def problem(rng, form, n, d, k):
    """Clusters that overlap, with zeros among the values and the weights."""
    X = rng.normal(size=(n, d)) + 2 * rng.normal(size=(k, d))[rng.integers(k, size=n)]
    X *= rng.random((n, d)) < 0.7
    weights = rng.random(n) * (np.arange(n) % 9 != 8)
    return X, kmeans.points_of(sp.csr_array(X) if form == "sparse" else X.astype(form)), weights


@pytest.mark.parametrize("form", ["float32", "float64", "sparse"])
@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
def test_distances_seeds_and_means(rng, form, n, d, k):
    _, points, weights = problem(rng, form, n, d, k)
    centres = rng.normal(size=(k, d))

    def call():
        labels, distances = kmeans.nearest_centres(points, centres)
        means = kmeans.cluster_means(points, weights, labels, centres)
        seeds = kmeans.choose_seeds(points, weights, min(k, 9), np.random.RandomState(0))
        return labels, distances, means, seeds, kmeans.centre_distances(points, centres)

    assert_parity(call)


@pytest.mark.parametrize("form", ["float32", "float64", "sparse"])
@pytest.mark.parametrize(("max_iter", "tol"), [(2, 0), (100, 0), (100, 0.03)])
@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
def test_bounds_give_lloyds_result(rng, form, max_iter, tol, n, d, k):
    X, points, weights = problem(rng, form, n, d, k)
    start = X[:k] + rng.normal(size=(k, d))
    start[1::5] += 100  # these clusters begin empty

    def call():
        run = kmeans.run_lloyd(points, weights, start, max_iter, tol)
        return run.centres, run.labels, np.array(run.inertia, points.dtype), np.array(run.n_iter)

    assert_parity(call)
