import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn import decomposition, manifold

from benchmarks.estimators import INTELEX, intelex
from benchmarks.racing import Peer
from benchmarks.report import THREADS
from steepest.reduction import PCA, TSNE, Isomap, TruncatedSVD


def same_variances(ours, theirs):
    assert_allclose(ours.explained_variance_, theirs.explained_variance_, rtol=2e-3)


@pytest.mark.parametrize(("n_columns", "times"), [(784, 1), (100, 10)])
def test_pca(race, fashion, n_columns, times):
    X = np.tile(fashion[0][:, -n_columns:], (times, 1))
    peers = {
        INTELEX: intelex("PCA", X, n_components=50),
        "scikit-learn": lambda: decomposition.PCA(50).fit(X),
    }
    work = f"`PCA(50).fit`, {len(X):,} x {n_columns}, float32"
    race(work, lambda: PCA(50).fit(X), peers, same_variances)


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
    )


def test_isomap(race, fashion):
    X = fashion[0][:5000]
    ours, theirs = Isomap(n_neighbors=10), manifold.Isomap(n_neighbors=10, n_jobs=THREADS)
    race(
        "`Isomap(n_neighbors=10)`, 5,000 images",
        lambda: ours.fit_transform(X),
        {"scikit-learn": lambda: theirs.fit_transform(X)},
        lambda found, expected: assert_allclose(found, expected, atol=0.01),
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


def test_tsne(race, fashion):
    X = PCA(50).fit_transform(fashion[0])[:20_000]

    def check(ours, theirs):
        maps = ours, np.asarray(theirs.embedding_ if hasattr(theirs, "embedding_") else theirs)
        found, expected = (trustworthiness(X, Y) for Y in maps)
        assert found >= expected - 0.003
        return f"trustworthiness {found:.4f} against {expected:.4f}"

    def open_tsne():
        import openTSNE

        return lambda: openTSNE.TSNE(n_jobs=THREADS, random_state=0).fit(X)

    peers = {
        INTELEX: intelex("TSNE", X, random_state=0),
        "openTSNE": Peer("openTSNE", open_tsne),
        "scikit-learn": lambda: manifold.TSNE(n_jobs=THREADS, random_state=0).fit(X),
    }
    race(
        "`TSNE`, 20,000 rows",
        lambda: TSNE(random_state=0).fit_transform(X),
        peers,
        check,
    )
