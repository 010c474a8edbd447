import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import manifold
from sklearn.datasets import make_swiss_roll
from sklearn.neighbors import kneighbors_graph

from steepest.reduction import ClassicalMDS, Isomap, SpectralEmbedding
from steepest.reduction._neighbors import Neighbors

ROLL, ANGLE = make_swiss_roll(500, random_state=0)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
@pytest.mark.parametrize(
    ("dtype", "scale", "offset"), [("f8", 1, 0), ("f4", 1, 1e4), ("f4", 1e30, 0), ("f8", 1e-100, 0)]
)
def test_neighbors_are_exact(rng, metric, dtype, scale, offset):
    X = (rng.normal(size=(700, 20)) * scale + offset * (metric != "cosine")).astype(dtype)
    X[:9] = X[0]
    lengths = cdist(X.astype(float) / scale, X.astype(float) / scale, metric) * (
        1 if metric == "cosine" else scale
    )
    numbers, found = Neighbors(X, metric, {}).of_points(X, 5)
    np.fill_diagonal(lengths, np.inf)
    for expected in (np.sort(lengths)[:, :5], np.take_along_axis(lengths, numbers, 1)):
        assert_allclose(found, expected, atol=1e-5 * found.max())


def test_approximate_neighbors_are_mostly_right(rng, monkeypatch):
    monkeypatch.setattr("steepest.reduction._neighbors._PROBES", 8)
    X = rng.normal(size=(8000, 30)) * 0.7 ** np.arange(30)
    search = Neighbors(X, "euclidean", {})
    exact, rough = (search.of_points(X, 10, exact=exact)[0] for exact in (True, False))
    assert 0.95 < (exact[:, :, None] == rough[:, None]).sum() / exact.size < 1


@pytest.mark.parametrize("n", [30, 300])
@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_classical_scaling_brings_back_euclids_distances(n, metric):
    X, new = ROLL[:n] + 1e4, ROLL[-5:] + 1e4
    given = [cdist(rows, X) if metric == "precomputed" else rows for rows in (X, new)]
    model = ClassicalMDS(4, metric=metric).fit(given[0])
    assert_allclose(model.dissimilarity_matrix_, cdist(X, X), atol=1e-5)
    assert_allclose(cdist(model.embedding_, model.embedding_), cdist(X, X), atol=1e-8)
    assert_allclose(cdist(model.transform(given[1]), model.embedding_), cdist(new, X), atol=1e-8)
    assert_allclose(model.eigenvalues_[:3], np.linalg.svd(X - X.mean(axis=0))[1] ** 2)
    assert_allclose(model.embedding_, ClassicalMDS(4).fit_transform(X), atol=1e-8)


def test_distances_that_fit_no_space_warn():
    star = [[0, 1, 1, 1], [1, 0, 2, 2], [1, 2, 0, 2], [1, 2, 2, 0]]
    with pytest.warns(UserWarning, match="only 2 of the 4"):
        assert not ClassicalMDS(4, metric="precomputed").fit_transform(star)[:, 2:].any()


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[0, 1], [2, 0]], "symmetric"),
        ([[0, -1], [-1, 0]], "Negative"),
        (np.eye(2), "diagonal"),
        (np.ones((2, 3)), "square"),
    ],
)
def test_bad_distances(X, message):
    with pytest.raises(ValueError, match=message):
        ClassicalMDS(1, metric="precomputed").fit(X)


@pytest.mark.parametrize(
    "options",
    [
        {"n_neighbors": 8},
        {"n_neighbors": None, "radius": 6},
        {"p": 1, "n_neighbors": 8, "eigen_solver": "dense"},
    ],
)
def test_isomap_agrees_with_scikit_learn(options):
    model, peer = (kind(**options).fit(ROLL[:450]) for kind in (Isomap, manifold.Isomap))
    assert_allclose(model.dist_matrix_, peer.dist_matrix_)
    assert_allclose(model.embedding_, peer.embedding_, atol=1e-7)
    assert_allclose(model.transform(ROLL[450:]), peer.transform(ROLL[450:]), atol=1e-7)
    assert model.reconstruction_error() == pytest.approx(peer.reconstruction_error())


def test_isomap_of_given_distances(capsys):
    expected = Isomap(n_neighbors=8).fit_transform(ROLL)
    for X in (cdist(ROLL, ROLL), kneighbors_graph(ROLL, 12, mode="distance")):
        model = Isomap(n_neighbors=8, metric="precomputed", verbose=True)
        assert_allclose(model.fit_transform(X), expected, atol=1e-7)
    assert "paths" in capsys.readouterr().err
    with pytest.raises(ValueError, match="stores 12 neighbours"):
        Isomap(n_neighbors=13, metric="precomputed").fit(X)


def test_landmarks_unroll_a_large_roll():
    X, angle = make_swiss_roll(21_000, random_state=0)
    model = Isomap(n_neighbors=10, n_landmarks=40, random_state=0).fit(X)
    arc = (angle * np.hypot(1, angle) + np.arcsinh(angle)) / 2
    plane = np.c_[arc, X[:, 1]][:200]
    found, true = (cdist(points, points).ravel() for points in (model.embedding_[:200], plane))
    assert model.dist_matrix_.shape == (40, 21_000)
    assert np.corrcoef(found, true)[0, 1] > 0.999
    assert_allclose(model.transform(X[:50]), model.embedding_[:50], atol=1e-8)
    with pytest.raises(ValueError, match="n_landmarks"):
        Isomap(n_landmarks=None).fit(np.r_[X, X])


def test_a_graph_in_pieces_warns_and_is_joined():
    line = np.array([0, 0, 1, 2, 10, 11, 12, 30, 31, 32.0])[:, None]
    with pytest.warns(UserWarning, match="3 pieces, of 4, 3, 3 points"):
        model = Isomap(n_neighbors=2, n_components=1).fit(line)
    assert_allclose(model.embedding_, line - line.mean())
    with pytest.raises(ValueError, match="200 pieces"):
        Isomap(n_neighbors=1).fit(np.arange(400)[:, None] // 2)


@pytest.mark.parametrize("options", [{}, {"n_neighbors": 9}, {"affinity": "rbf", "gamma": 0.05}])
def test_spectral_embedding_agrees_with_scikit_learn(options):
    model, peer = (
        kind(3, random_state=0, **options).fit(ROLL)
        for kind in (SpectralEmbedding, manifold.SpectralEmbedding)
    )
    assert abs(model.affinity_matrix_ - peer.affinity_matrix_).max() < 1e-10
    assert_allclose(model.embedding_, peer.embedding_, atol=1e-8)


@pytest.mark.parametrize("n", [20, 300, 5000])
def test_a_ring_becomes_a_circle(n):
    ring = sp.eye_array(n, k=1) + sp.eye_array(n, k=1 - n)
    Y = SpectralEmbedding(affinity="precomputed", random_state=0).fit_transform(ring + ring.T)
    assert_allclose(np.linalg.norm(Y, axis=1), n**-0.5, rtol=1e-4)
    assert_allclose(
        np.linalg.norm(np.diff(Y, axis=0), axis=1), 2 * np.sin(np.pi / n) * n**-0.5, rtol=1e-4
    )


def test_spectral_pieces_warn_and_are_told_apart():
    X = np.r_[ROLL[:300], ROLL[300:] + 100]
    with pytest.warns(UserWarning, match="2 pieces, of 300, 200"):
        Y = SpectralEmbedding(n_neighbors=12, random_state=0).fit_transform(X)
    assert_array_equal(np.isclose(Y[:, 0], Y[0, 0]), np.arange(500) < 300)
    assert len(np.unique(Y[:, 1])) > 150
