import time

import numpy as np
import openTSNE
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn import decomposition, manifold

from benchmarks.report import THREADS, peak_megabytes, seconds
from steepest.reduction import PCA, TSNE, Isomap, TruncatedSVD
from steepest.reduction._neighbors import Neighbors


@pytest.fixture(scope="module")
def scores(fashion):
    return PCA(50).fit_transform(fashion[0])


def same_variances(ours, theirs):
    assert_allclose(ours.explained_variance_, theirs.explained_variance_, rtol=2e-3)


@pytest.mark.parametrize(("n_columns", "times", "target"), [(784, 1, 1), (100, 10, None)])
def test_pca(race, fashion, n_columns, times, target):
    X = np.tile(fashion[0][:, -n_columns:], (times, 1))
    peers = {"scikit-learn": lambda: decomposition.PCA(50).fit(X)}
    work = f"`PCA(50).fit`, {len(X):,} x {n_columns}, float32"
    race(work, lambda: PCA(50).fit(X), peers, same_variances, rounds=7)


def test_truncated_svd(race, tfidf):
    ours, theirs = (
        kind(100, random_state=0) for kind in (TruncatedSVD, decomposition.TruncatedSVD)
    )
    peers = {"scikit-learn": lambda: theirs.fit(tfidf[0])}
    race(
        "`TruncatedSVD(100).fit`, TF-IDF",
        lambda: ours.fit(tfidf[0]),
        peers,
        same_variances,
        rounds=3,
        peer_rounds=1,
    )


def test_isomap(race, fashion):
    X = fashion[0][:5000]
    ours, theirs = Isomap(n_neighbors=10), manifold.Isomap(n_neighbors=10, n_jobs=THREADS)
    race(
        "`Isomap(n_neighbors=10)`, 5,000 images",
        lambda: ours.fit_transform(X),
        {"scikit-learn": lambda: theirs.fit_transform(X)},
        lambda found, expected: assert_allclose(found, expected, atol=0.01),
        rounds=3,
        peer_rounds=1,
    )


def trustworthiness(X, Y, k=10):
    """Venna and Kaski's measure, on some rows: scikit-learn's keeps three matrices of all pairs."""
    rows, excess = np.random.default_rng(0).choice(len(X), 2000, replace=False), 0
    for some in np.split(rows, 10):
        before, after = cdist(X[some], X), cdist(Y[some], Y)
        after[np.arange(len(some)), some] = np.inf
        for lengths, near in zip(before, np.argpartition(after, k)[:, :k], strict=True):
            excess += np.maximum((lengths < lengths[near, None]).sum(axis=1) - k, 0).sum()
    return 1 - 2 * excess / (len(rows) * k * (2 * len(X) - 3 * k - 1))


def test_tsne(race, scores):
    X = scores[:20_000]

    def check(ours, theirs):
        found, expected = (trustworthiness(X, np.asarray(Y)) for Y in (ours, theirs))
        assert found >= expected - 0.003
        return f"trustworthiness {found:.4f} against {expected:.4f}"

    peers = {"openTSNE": lambda: openTSNE.TSNE(n_jobs=THREADS, random_state=0).fit(X)}
    race(
        "`TSNE`, 20,000 rows",
        lambda: TSNE(random_state=0).fit_transform(X),
        peers,
        check,
        rounds=1,
    )


def test_tsne_at_ten_times_the_size(record, scores, tmp_path):
    X = np.tile(scores, (4, 1))[:200_000] + np.random.default_rng(0).normal(
        0, 0.3, (200_000, 50)
    ).astype("f4")
    np.save(tmp_path / "X.npy", X)
    for n in (20_000, 200_000):
        setup = (
            f"import numpy, steepest.reduction; X = numpy.load({str(tmp_path / 'X.npy')!r})[:{n}]"
        )
        start = time.perf_counter()
        size = peak_megabytes(setup, "steepest.reduction.TSNE(max_iter=300).fit(X)")
        record(
            f"`TSNE(max_iter=300)`, {n:,} rows, in a new process",
            f"{seconds(time.perf_counter() - start)}, {size:.0f} MB",
        )
    search = Neighbors(X, "euclidean", {})
    exact, rough = (search.of(X[::200], 91, exact=exact)[0] for exact in (True, False))
    record(
        "the share of true neighbours found among 200,000",
        f"{(exact[:, :, None] == rough[:, None]).sum() / exact.size:.4f}",
    )
