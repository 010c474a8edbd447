import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning

from steepest import config_context
from steepest.latent import KMeans

FORMS = pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
WIDTHS = pytest.mark.parametrize("d", [3, 40])


def blobs(rng, n, d, k=4):
    return rng.normal(size=(n, d)) + 2 * rng.normal(size=(k, d))[rng.integers(k, size=n)]


@FORMS
@WIDTHS
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_a_seed_gives_scikit_learns_clusters(rng, form, d, init):
    X = form(blobs(rng, 600, d))
    ours, theirs = (each(6, init=init, random_state=0).fit(X) for each in (KMeans, cluster.KMeans))
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.inertia_ == pytest.approx(theirs.inertia_)


@FORMS
@WIDTHS
def test_a_fit_is_a_fixed_point_and_the_methods_agree_with_it(rng, form, d):
    X, weights = blobs(rng, 900, d), rng.random(900)
    model = KMeans(7, tol=0, random_state=0).fit(form(X), sample_weight=weights)
    distances = cdist(X, model.cluster_centers_)
    means = [np.average(X, 0, weights * (model.labels_ == label)) for label in range(7)]
    assert_allclose(model.cluster_centers_, means, atol=1e-12)
    assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert_array_equal(model.predict(form(X)), model.labels_)
    assert_allclose(model.transform(form(X)), distances)
    assert model.inertia_ == pytest.approx(weights @ distances.min(axis=1) ** 2)
    assert model.score(form(X), sample_weight=weights) == pytest.approx(-model.inertia_)


@FORMS
@WIDTHS
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 2.0**13), (np.float64, 2.0**32)])
def test_the_origin_does_not_matter(rng, form, d, dtype, offset):
    X = (np.round(blobs(rng, 300, d) * 8) / 8).astype(dtype)
    near = KMeans(4, random_state=0).fit(X)
    far = KMeans(4, random_state=0).fit(form(X + offset))
    assert far.inertia_ == pytest.approx(near.inertia_, rel=1e-4)
    assert_allclose(far.transform(form(X + offset)), near.transform(X), atol=0.03)


@FORMS
@pytest.mark.parametrize(("outlier", "weight"), [(1e18, 1), (5, 1e18)])
def test_a_row_that_leaves_a_cluster_takes_no_digits_with_it(form, outlier, weight):
    X = form(np.array([[outlier], [0.1], [0.2], [0.6]]))
    model = KMeans(2, init=[[0], [-9]], tol=0).fit(X, sample_weight=[weight, 1, 1, 1])
    assert_allclose(model.cluster_centers_.ravel(), [0.3, outlier])


@FORMS
@WIDTHS
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_copies_of_too_few_rows_end_at_once_with_a_warning(rng, form, d, init):
    X = form(np.repeat(rng.normal(size=(3, d)), 50, axis=0))
    with pytest.warns(ConvergenceWarning, match="Only 3 of n_clusters=5"):
        model = KMeans(5, init=init, tol=0, random_state=0).fit(X)
    assert model.inertia_ < 1e-20
    assert model.n_iter_ < 6


def test_rows_of_no_weight_change_nothing(rng):
    X = blobs(rng, 200, 3)
    plain = KMeans(4, random_state=0).fit(X)
    padded = KMeans(4, random_state=0).fit(np.r_[X, X + 1e6], sample_weight=np.arange(400) < 200)
    assert_allclose(padded.cluster_centers_, plain.cluster_centers_)


@FORMS
@WIDTHS
def test_threads_do_not_change_a_bit(rng, form, d):
    X = form(blobs(rng, 9000, d))
    found = []
    for n_threads in (1, 5):
        with config_context(n_threads=n_threads):
            found.append(KMeans(12, max_iter=8, random_state=0).fit(X).cluster_centers_)
    assert_array_equal(*found)


@FORMS
def test_partial_fit_keeps_each_centre_the_mean_of_its_rows(rng, form):
    labels, weights = np.arange(300) % 3, rng.random(300)
    X = rng.normal(size=(300, 2)) + 50 * labels[:, None]
    model = KMeans(3, random_state=0)
    for rows in np.split(np.arange(300), [30, 31, 200]):
        model.partial_fit(form(X[rows]), sample_weight=weights[rows])
    means = [np.average(X, 0, weights * (labels == label)) for label in range(3)]
    assert_allclose(np.sort(model.cluster_centers_, axis=0), means)


@WIDTHS
@pytest.mark.parametrize(
    ("factor", "message"), [(1e30, "overflow"), (1e-30, "underflow"), (np.nan, "NaN")]
)
def test_values_that_cannot_be_squared_are_refused(rng, d, factor, message):
    with pytest.raises(ValueError, match=message):
        KMeans(3, random_state=0).fit((blobs(rng, 100, d) * factor).astype(np.float32))
