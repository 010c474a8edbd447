import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn import mixture
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

from steepest.latent import GaussianMixture
from tests.latent.planted import assert_never_falls, matching

kinds = pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
MEANS, WEIGHTS = np.array([[0, 0, 0, 0], [5, 0, 1, 0], [0, 6, 0, -2]]), np.array([0.5, 0.3, 0.2])
SCALES = np.array([1, 0.6, 1.3])


def planted(n=4000):
    rng = np.random.default_rng(0)
    labels = rng.choice(3, n, p=WEIGHTS)
    return rng.normal(MEANS[labels], SCALES[labels, None])


def test_one_component_is_the_plain_fit(rng):
    X = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 3))
    model = GaussianMixture(reg_covar=0, random_state=0).fit(X)
    assert_allclose(model.covariances_[0], np.cov(X.T, bias=True))
    density = multivariate_normal(X.mean(axis=0), np.cov(X.T, bias=True))
    assert_allclose(model.score_samples(X), density.logpdf(X))


@pytest.mark.parametrize("start", ["kmeans", "k-means++", "random", "random_from_data", "moments"])
def test_planted_parameters_come_back(start):
    model = GaussianMixture(3, init_params=start, n_init=3, tol=1e-7, max_iter=500, random_state=0)
    order = matching(MEANS, model.fit(planted()).means_)
    assert_allclose(model.means_[order], MEANS, atol=0.15)
    assert_allclose(model.weights_[order], WEIGHTS, atol=0.02)
    assert_allclose(model.covariances_[order], np.multiply.outer(SCALES**2, np.eye(4)), atol=0.25)


@kinds
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_every_step_agrees_with_scikit_learn(kind, rng):
    X = planted(500) @ rng.normal(size=(4, 4))
    precisions = {
        "full": [np.eye(4)] * 3,
        "tied": np.eye(4),
        "diag": np.ones((3, 4)),
        "spherical": np.ones(3),
    }
    start = {"weights_init": WEIGHTS, "means_init": X[:3], "precisions_init": precisions[kind]}
    model, peer = (
        each(3, covariance_type=kind, tol=0, reg_covar=1e-6, max_iter=12, **start).fit(X)
        for each in (GaussianMixture, mixture.GaussianMixture)
    )
    for name in (
        "weights_",
        "means_",
        "covariances_",
        "precisions_",
        "precisions_cholesky_",
        "lower_bound_",
    ):
        assert_allclose(getattr(model, name), getattr(peer, name), rtol=1e-7, atol=1e-10)
    for name in ("predict_proba", "score_samples", "aic", "bic"):
        assert_allclose(getattr(model, name)(X), getattr(peer, name)(X), atol=1e-9)
    assert_never_falls(model.lower_bounds_)


@kinds
def test_samples_have_the_models_distribution(kind):
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(planted() @ np.tri(4))
    points, labels = model.sample(30_000)
    again = GaussianMixture(3, covariance_type=kind, means_init=model.means_).fit(points)
    assert_allclose(np.bincount(labels) / 30_000, model.weights_, atol=0.01)
    assert_allclose(again.covariances_, model.covariances_, atol=0.05 * model.covariances_.max())


def test_bic_finds_the_number_of_components():
    X = planted(1500)
    assert np.argmin([GaussianMixture(k, random_state=0).fit(X).bic(X) for k in range(1, 6)]) == 2


@kinds
def test_more_components_than_distinct_points(kind):
    X = np.repeat([[0.0, 1], [2, 3]], 10, axis=0)
    with pytest.warns(UserWarning, match="only 2 distinct points"):
        model = GaussianMixture(4, covariance_type=kind, random_state=0).fit(X)
    assert np.isfinite([*model.means_.flat, *model.precisions_.flat, model.score(X)]).all()
    with pytest.raises(ValueError, match="reg_covar"):
        GaussianMixture(2, covariance_type=kind, reg_covar=0, random_state=0).fit(X)


def test_float32_far_from_the_origin_and_on_a_plane():
    X = (planted() + 1e4).astype(np.float32)
    single, double = (GaussianMixture(3, means_init=MEANS + 1e4).fit(X.astype(t)) for t in "fd")
    assert single.covariances_.dtype == np.float32
    assert_allclose(single.covariances_, double.covariances_, atol=1e-3)
    flat = 100 * np.c_[X, X[:, 0]]
    assert np.isfinite(
        GaussianMixture(3, tol=None, max_iter=3, random_state=0).fit(flat).score(flat)
    )


def test_a_warm_start_goes_on(capsys):
    X, options = planted(300), {"init_params": "random", "tol": 1e-12, "random_state": 0}
    model = GaussianMixture(3, max_iter=2, warm_start=True, verbose=1, **options)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        twice, once = model.fit(X).fit(X), GaussianMixture(3, max_iter=4, **options).fit(X)
    assert_allclose(twice.means_, once.means_)
    assert "fitting" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_warm_starts_of_one_step_converge_when_one_fit_does():
    X = load_iris().data
    whole = GaussianMixture(3, random_state=0).fit(X)
    model = GaussianMixture(3, warm_start=True, max_iter=1, random_state=0)
    flags = [model.fit(X).converged_ for _ in range(whole.n_iter_)]
    assert flags == [False] * (whole.n_iter_ - 1) + [True]
    assert len(flags) <= 20
    assert_allclose(model.means_, whole.means_)
    assert not model.fit(X + 1).converged_


@pytest.mark.parametrize("d", [75, 711])
def test_wide_precisions_invert_the_covariances(rng, d):
    X = rng.normal(size=(100, d))
    model = GaussianMixture(2, reg_covar=0.1, random_state=0).fit(np.r_[X, X + 50])
    np.testing.assert_allclose(model.precisions_ @ model.covariances_, [np.eye(d)] * 2, atol=1e-9)
    np.testing.assert_array_equal(model.covariances_, model.covariances_.mT)
    assert not np.tril(model.precisions_cholesky_, -1).any()
