import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import subspace_angles
from scipy.spatial.distance import cdist
from sklearn import manifold
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_swiss_roll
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
    model = Isomap(**options).fit(ROLL[:450])
    # The peer's other solver takes no seed.
    peer = manifold.Isomap(**options | {"eigen_solver": "dense"}).fit(ROLL[:450])
    assert_allclose(model.dist_matrix_, peer.dist_matrix_)
    assert_allclose(model.embedding_, peer.embedding_, atol=1e-7)
    assert_allclose(model.transform(ROLL[450:]), peer.transform(ROLL[450:]), atol=1e-7)
    assert model.reconstruction_error() == pytest.approx(peer.reconstruction_error())
    assert_allclose(model.kernel_pca_.eigenvalues_, peer.kernel_pca_.eigenvalues_)
    assert_allclose(model.kernel_pca_.eigenvectors_, peer.kernel_pca_.eigenvectors_, atol=1e-9)
    assert_allclose(model.nbrs_.kneighbors(ROLL[450:], 3), peer.nbrs_.kneighbors(ROLL[450:], 3))


def test_attributes_say_what_ran():
    model = Isomap(n_neighbors=8, path_method="FW", neighbors_algorithm="kd_tree").fit(ROLL)
    ran = model.eigen_solver_, model.path_method_, model.neighbors_algorithm_
    assert ran == ("arpack", "D", "cells")
    model.set_params(p=1, eigen_solver="arpack").fit(ROLL[:100])
    assert (model.eigen_solver_, model.neighbors_algorithm_) == ("dense", "brute")
    assert SpectralEmbedding(eigen_solver="amg", random_state=0).fit(ROLL).eigen_solver_ == "arpack"


def test_mahalanobis_takes_a_covariance_or_finds_it():
    X = ROLL[:50].astype(np.float32)
    covariance = np.cov(X.T)
    expected = cdist(X, X, "mahalanobis", VI=np.linalg.inv(covariance))
    for params in (None, {"V": covariance}):
        model = ClassicalMDS(metric="mahalanobis", metric_params=params).fit(X)
        assert_allclose(model.dissimilarity_matrix_, expected)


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


def test_past_many_pieces_comes_the_smoothest_vector_of_the_longest():
    paths = [sp.eye_array(n, k=1) for n in (40, 5, 5, 5, 5, 5)]
    graph = sp.block_diag(paths, "csr")
    with pytest.warns(UserWarning, match="6 pieces"):
        last = SpectralEmbedding(6, affinity="precomputed").fit_transform(graph + graph.T)[:, -1]
    assert_allclose(last / last[0], np.r_[np.cos(np.linspace(0, np.pi, 40)), [0] * 25], atol=1e-9)


@pytest.mark.parametrize("model", [SpectralEmbedding(random_state=0), Isomap(random_state=0)])
def test_defaults_on_twenty_thousand_rows_are_small_and_follow_the_roll(model):
    X, angle = make_swiss_roll(19_000 if isinstance(model, Isomap) else 20_000, random_state=0)
    tracemalloc.start()
    try:
        Y = clone(model).fit_transform(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 500e6
    nearest = Neighbors(Y, "euclidean", {}).of_points(Y, 1)[0][:, 0]
    assert np.median(abs(angle - angle[nearest])) < 0.05


@pytest.mark.parametrize("form", ["dense", "sparse", "distances"])
def test_spectral_landmarks_give_the_embedding_of_all_the_points(monkeypatch, form):
    X = make_blobs(1200, 4, centers=12, cluster_std=3, random_state=0)[0] * [3, 2, 1, 1]
    exact = SpectralEmbedding(random_state=0).fit_transform(X)
    monkeypatch.setattr("steepest.reduction._spectral._MOST_EXACT", 1000)
    monkeypatch.setattr("steepest.reduction._spectral._EDGES", 60_000)
    given = {"dense": X, "sparse": sp.csr_array(X), "distances": cdist(X, X)}[form]
    affinity = "precomputed_nearest_neighbors" if form == "distances" else "nearest_neighbors"
    model = SpectralEmbedding(affinity=affinity, random_state=0).fit(given)
    assert model.affinity_matrix_.nnz <= 2 * 60_000
    assert np.cos(subspace_angles(model.embedding_, exact)).min() > 0.97


def test_isomaps_landmarks_are_the_same_without_a_seed():
    first, second = (Isomap(n_neighbors=8, n_landmarks=30).fit(ROLL) for _ in range(2))
    assert_array_equal(first.embedding_, second.embedding_)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e7)])
@pytest.mark.parametrize(
    "model", [ClassicalMDS(), Isomap(n_neighbors=8), SpectralEmbedding(random_state=0)]
)
def test_embeddings_keep_their_shape_in_other_units(model, scale, shift):
    plain, moved = (clone(model).fit_transform(X) for X in (ROLL, ROLL * scale + shift))
    assert_allclose(moved / moved.std(), plain / plain.std(), atol=1e-6)


@pytest.mark.parametrize("scale", [1e-9, 1e3, 1e9])
def test_the_default_gamma_suits_the_units(scale):
    model = SpectralEmbedding(affinity="rbf", random_state=0)
    assert model.fit(ROLL).gamma_ == 1 / 3
    assert model.fit(ROLL * scale).gamma_ * scale**2 == pytest.approx(1 / ROLL.var(axis=0).sum())
