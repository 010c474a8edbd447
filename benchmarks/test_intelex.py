"""Dense fits, beside scikit-learn-intelex."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.matrices import dense_data
from benchmarks.report import THREADS
from steepest.latent import KMeans
from steepest.linear import LinearRegression, Ridge
from steepest.reduction import PCA


def against_intelex(module, name, data, **settings):
    kind = getattr(pytest.importorskip(f"sklearnex.{module}"), name)
    return {"scikit-learn-intelex": lambda: kind(n_jobs=THREADS, **settings).fit(*data)}


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("cls", [LinearRegression, Ridge])
def test_least_squares(cls, dtype, race):
    def check(ours, theirs):
        assert_allclose(ours.coef_, theirs.coef_, atol=100 * np.finfo(np.float32).eps)

    data = dense_data(dtype)
    work = f"`{cls.__name__}().fit`, dense 200,000 x 200, {dtype}"
    peers = against_intelex("linear_model", cls.__name__, data)
    race(work, lambda: cls().fit(*data), peers, check)


def test_pca(race, fashion):
    def check(ours, theirs):
        assert_allclose(ours.explained_variance_, theirs.explained_variance_, rtol=2e-3)

    X = fashion[0]
    peers = against_intelex("decomposition", "PCA", [X], n_components=50)
    race("`PCA(50).fit`, Fashion-MNIST", lambda: PCA(50).fit(X), peers, check, rounds=7)


def test_kmeans(race, fashion):
    def check(ours, theirs):
        assert ours.n_iter_ == theirs.n_iter_ == 20
        assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-3)

    X = fashion[0]
    settings = {"n_clusters": 50, "init": X[:50], "max_iter": 20, "tol": 0}
    work = "`KMeans(50)` of Fashion-MNIST, 20 iterations from the same start"
    peers = against_intelex("cluster", "KMeans", [X], **settings)
    race(work, lambda: KMeans(**settings).fit(X), peers, check, rounds=3)
