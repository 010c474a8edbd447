import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn import decomposition, random_projection

import steepest
from steepest.reduction import (
    PCA,
    GaussianRandomProjection,
    SparseRandomProjection,
    TruncatedSVD,
    distortion,
    johnson_lindenstrauss_min_dim,
)

SOLVERS = ["auto", "full", "covariance_eigh", "arpack", "randomized"]
ATTRIBUTES = "components_ explained_variance_ explained_variance_ratio_ singular_values_".split()  # noqa: SIM905


def decaying(n, d, seed=0):
    rng, rank = np.random.default_rng(seed), min(n, d)
    axes = np.linalg.qr(rng.normal(size=(d, rank)))[0].T
    return rng.normal(size=(n, rank)) * 0.6 ** np.minimum(np.arange(rank), 20) @ axes + rng.random(
        d
    )


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(300, 9), (260, 230), (210, 250), (6, 40)])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_pca_agrees_with_scikit_learns_full_solver(solver, shape, form):
    X, model = decaying(*shape), PCA(4, svd_solver=solver, whiten=True, random_state=0)
    if (solver, form) == ("full", sp.csr_array):
        with pytest.raises(ValueError, match="dense"):
            model.fit(form(X))
        return
    peer = decomposition.PCA(4, svd_solver="full", whiten=True).fit(X)
    model.fit(form(X))
    for name in [*ATTRIBUTES, "mean_", "noise_variance_", "n_components_", "n_samples_"]:
        assert_allclose(getattr(model, name), getattr(peer, name), atol=1e-9, err_msg=name)
    scores = model.transform(form(X))
    assert_allclose(scores, peer.transform(X), atol=1e-8)
    assert_allclose(model.transform(form(X[:1])), scores[:1], atol=1e-8)
    assert_allclose(model.inverse_transform(scores), peer.inverse_transform(scores), atol=1e-8)


@pytest.mark.parametrize("n_components", [None, 0.5, 0.97, "mle"])
@pytest.mark.parametrize("seed", range(3))
def test_the_number_of_components(n_components, seed):
    X = decaying(150, 12, seed) + np.random.default_rng(seed + 9).normal(0, 0.1, (150, 12))
    assert (
        PCA(n_components).fit(X).n_components_
        == decomposition.PCA(n_components).fit(X).n_components_
    )


@pytest.mark.parametrize("k", [2, 6])
def test_scores_are_a_normal_density(k):
    X = decaying(200, 6)
    model = PCA(k).fit(X)
    assert np.trace(model.get_covariance()) == pytest.approx(X.var(axis=0, ddof=1).sum())
    assert_allclose(model.get_precision() @ model.get_covariance(), np.eye(6), atol=1e-10)
    density = multivariate_normal(X.mean(axis=0), model.get_covariance())
    assert_allclose(model.score_samples(X), density.logpdf(X))


@pytest.mark.parametrize("solver", SOLVERS)
def test_pca_of_float32_far_from_the_origin(solver):
    X = (decaying(3000, 20) + 1e5).astype(np.float32)
    exact = PCA(3, svd_solver="full").fit(X.astype(float))
    model = PCA(3, svd_solver=solver, random_state=0).fit(X)
    assert model.components_.dtype == model.transform(X).dtype == np.float32
    assert_allclose(model.explained_variance_, exact.explained_variance_, rtol=1e-4)
    assert_allclose(model.components_, exact.components_, atol=1e-4)
    assert_allclose(model.transform(X), exact.transform(X.astype(float)), atol=0.01)


@pytest.mark.parametrize("scale", [1e-25, 1e18, 1e25])
@pytest.mark.parametrize(
    "model",
    [
        *(PCA(3, svd_solver=solver, whiten=True, random_state=0) for solver in SOLVERS),
        *(TruncatedSVD(3, algorithm=name, random_state=0) for name in ("randomized", "arpack")),
    ],
    ids=repr,
)
def test_float32_whose_squares_leave_its_range(model, scale):
    X = decaying(300, 220)
    scores = model.fit_transform(X) * (1 if isinstance(model, PCA) else scale)
    components, variances = model.components_, model.explained_variance_
    found = model.fit_transform((X * scale).astype("f4"))
    assert found.dtype == model.components_.dtype == np.float32
    assert_allclose(found, scores, atol=1e-4 * abs(scores).max())
    assert_allclose(model.components_, components, atol=1e-4)
    assert_allclose(model.explained_variance_, variances * scale**2, rtol=1e-4)


def test_squares_that_overflow_float64_are_refused():
    X = decaying(500, 4)
    with pytest.raises(ValueError, match="overflow"):
        PCA().fit(X * 1e200)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("d", "first", "error"),
    [(30, "partial_fit", 1e-9), (30, "fit", 1e-9), (1100, "partial_fit", 1e-5)],
)
def test_batches_give_one_fit(form, d, first, error):
    X = decaying(500, d)
    X[400:] += 0.1
    model, whole = PCA(3, random_state=0), PCA(3, svd_solver="full").fit(X)
    getattr(model, first)(form(X[:300]))
    for batch in np.split(X[300:], [1, 100]):
        model.partial_fit(form(batch))
    for name in [*ATTRIBUTES, "mean_", "noise_variance_", "n_samples_"]:
        assert_allclose(getattr(model, name), getattr(whole, name), atol=error, err_msg=name)


@pytest.mark.parametrize("solver", SOLVERS)
def test_constant_data_gives_zeros(solver):
    model = PCA(2, svd_solver=solver, whiten=True, random_state=0).fit(np.ones((230, 210)))
    assert not model.transform(np.ones((1, 210))).any()
    assert_allclose(model.components_ @ model.components_.T, np.eye(2), atol=1e-12)


def test_huge_sparse_data_is_never_dense(rng):
    X = sp.random_array((200_000, 300_000), density=1e-7, format="csr", random_state=rng)
    assert PCA(
        1, svd_solver="randomized", n_oversamples=1, iterated_power=1, random_state=0
    ).fit_transform(X).shape == (200_000, 1)


@pytest.mark.parametrize("algorithm", ["randomized", "arpack"])
@pytest.mark.parametrize("shape", [(260, 230), (210, 250), (5, 5)])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_truncated_svd_is_the_top_of_the_full_one(algorithm, shape, form):
    X, model = decaying(*shape), TruncatedSVD(5, algorithm=algorithm, random_state=0)
    scores, (left, values, right) = model.fit_transform(form(X)), np.linalg.svd(X)
    assert_allclose(model.singular_values_, values[:5])
    assert_allclose(
        model.inverse_transform(scores), left[:, :5] * values[:5] @ right[:5], atol=1e-9
    )
    assert_allclose(model.transform(form(X)), scores, atol=1e-10)
    assert_allclose(model.explained_variance_ratio_, scores.var(axis=0) / X.var(axis=0).sum())


@pytest.mark.parametrize("algorithm", ["randomized", "arpack"])
def test_truncated_svd_of_float32_far_from_the_origin(algorithm):
    X = (decaying(400, 220) + 1e3).astype(np.float32)
    found = TruncatedSVD(4, algorithm=algorithm, random_state=0).fit(X).singular_values_
    assert_allclose(found, np.linalg.svd(X.astype(float))[1][:4], rtol=1e-4)


def test_the_published_dimensions():
    assert johnson_lindenstrauss_min_dim(1e6, eps=[0.5, 0.1, 0.01]).tolist() == [
        663,
        11841,
        1112658,
    ]


@pytest.mark.parametrize("kind", [GaussianRandomProjection, SparseRandomProjection])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_a_projection_keeps_distances_within_eps(rng, kind, form):
    X = form(rng.normal(size=(40, 900)))
    model = kind(eps=0.5, random_state=0).fit(X)
    reached = model.distortion(X)
    assert model.n_components_ == 177
    assert 0.1 < reached.eps < 0.5
    assert (reached.mean, reached.n_pairs) == (pytest.approx(1, abs=0.05), 780)
    assert model.distortion(X, max_pairs=50).eps <= reached.eps
    mapped = sp.csr_array(model.transform(X)).toarray()
    assert_allclose(model.transform(model.inverse_transform(mapped)), mapped, atol=1e-9)
    with pytest.raises(ValueError, match="Raise eps"):
        kind().fit(X)


def test_the_sparse_projection_has_its_density():
    components = (
        SparseRandomProjection(200, density=0.1, random_state=0).fit(np.eye(500)).components_
    )
    assert components.nnz == pytest.approx(10_000, abs=400)
    assert_allclose(np.unique(components.data), [-(20**-0.5), 20**-0.5])


def test_distortion_of_a_scaling(rng):
    X = rng.normal(size=(30, 3))
    assert distortion(X, 2 * X)[:4] == pytest.approx((3, 4, 4, 4))
    with pytest.raises(ValueError, match="no two rows"):
        distortion(np.ones((3, 2)), X[:3])


@pytest.mark.parametrize("solver", ["covariance_eigh", "full", "randomized", "arpack"])
@pytest.mark.parametrize(("dtype", "scale"), [("f8", 1e9), ("f8", 1e17), ("f4", 1e9)])
def test_a_huge_column_leaves_the_other_components_their_digits(rng, solver, dtype, scale):
    X = rng.normal(size=(400, 20)) @ rng.normal(size=(20, 20)) * 0.6 ** np.arange(20)
    X -= X.mean(axis=0)
    # The first component is that column, and the others come from what it does not explain.
    column = X[:, 7].copy()
    rest = X - np.outer(column, column @ X / (column @ column))
    variances = np.linalg.svd(rest, compute_uv=False)[:-1] ** 2 / 399
    X[:, 7] *= scale
    model = PCA(4, svd_solver=solver, whiten=True, random_state=0)
    scores = model.fit_transform(X.astype(dtype))
    assert_allclose(model.explained_variance_[1:], variances[:3], rtol=1e-4)
    assert model.noise_variance_ == pytest.approx(variances[3:].mean(), rel=1e-4)
    assert_allclose(np.cov(scores.T), np.eye(4), atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_no_components_leave_even_noise(form, tmp_path):
    X = decaying(30, 6)
    steepest.save(PCA(0, whiten=True).fit(form(X)), tmp_path / "model")
    model = steepest.load(tmp_path / "model")
    assert model.transform(form(X)).shape == (30, 0)
    density = multivariate_normal(X.mean(axis=0), X.var(axis=0, ddof=1).mean())
    assert_allclose(model.score_samples(X), density.logpdf(X))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_share_that_is_only_just_reached_takes_one_more_component(dtype):
    X = decaying(150, 8).astype(dtype)
    shares = PCA().fit(X).explained_variance_ratio_.cumsum()[:-1]
    assert [PCA(share).fit(X).n_components_ for share in shares] == list(range(2, 9))


def test_batches_continue_a_full_fit_of_wide_data_exactly():
    X = decaying(60, 90) + np.random.default_rng(1).normal(size=(60, 90))
    model = PCA(2).fit(X[:40])
    assert model.solver_ == "full"
    model.partial_fit(X[40:])
    assert_allclose(model.components_, PCA(2).fit(X).components_, atol=1e-12)


@pytest.mark.parametrize(("offset", "solver"), [(0, "covariance_eigh"), (1e6, "randomized")])
def test_truncated_svd_uses_the_gram_matrix_only_where_it_is_exact(offset, solver):
    X = decaying(200, 12) + offset
    model = TruncatedSVD(3, random_state=0)
    scores = model.fit_transform(X)
    assert model.solver_ == solver
    assert_allclose(model.singular_values_, np.linalg.svd(X)[1][:3], rtol=1e-8)
    assert_allclose(model.explained_variance_, scores.var(axis=0))


@pytest.mark.parametrize("n_rows", [1, 40])
@pytest.mark.parametrize("density", [0.01, 0.5])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_sparse_projection_of_dense_rows_is_the_product(rng, n_rows, density, dtype):
    X = rng.normal(size=(n_rows, 300)).astype(dtype)
    model = SparseRandomProjection(7, density=density, random_state=0).fit(X.astype("f4"))
    assert model.transform(X).dtype == dtype
    assert_allclose(model.transform(X), X @ model.components_.toarray().T, atol=1e-4)


def test_a_seed_gives_scikit_learns_gaussian_projection():
    ours = GaussianRandomProjection(7, random_state=3).fit(np.eye(9))
    theirs = random_projection.GaussianRandomProjection(7, random_state=3).fit(np.eye(9))
    assert_allclose(ours.components_, theirs.components_, rtol=1e-15)


@pytest.mark.parametrize("kind", [PCA, TruncatedSVD, GaussianRandomProjection])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(("n_rows", "k"), [(1, 1), (50, 1), (50, 5)])
def test_a_value_that_is_not_finite_is_refused_in_an_unused_column(kind, form, value, n_rows, k):
    X = decaying(50, 8)
    model = kind(k, random_state=0).fit(X)
    model.components_[:, 3] = 0
    X[0, 3] = value
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        model.transform(form(X[:n_rows]))


@pytest.mark.parametrize("shape", [(100, 80), (80, 100)])
def test_randomized_scores_are_white_before_the_iteration_has_converged(rng, shape):
    model = PCA(3, svd_solver="randomized", iterated_power=1, whiten=True, random_state=0)
    assert_allclose(np.cov(model.fit_transform(rng.normal(size=shape)).T), np.eye(3), atol=1e-12)
