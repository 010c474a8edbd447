import time
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hmmlearn import hmm
from sklearn import mixture

from benchmarks.corpora import letters_of, topic_vectorizer
from benchmarks.report import THREADS, peak_megabytes, seconds
from steepest.latent import CategoricalHMM, GaussianMixture, LatentDirichletAllocation
from steepest.reduction import PCA

# Its extension warns as it loads.
with warnings.catch_warnings(action="ignore"):
    import tomotopy


@pytest.fixture(scope="module")
def scores(fashion):
    return PCA(30).fit_transform(fashion[0])


@pytest.fixture(scope="module")
def letters(imdb):
    return letters_of(imdb[0].texts)


@pytest.fixture(scope="module")
def counts(imdb):
    vectorizer = topic_vectorizer()
    return vectorizer.fit_transform(imdb[0].texts), vectorizer.transform(imdb[1].texts)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("kind", "dtype", "target"),
    [("full", "float32", 5), ("full", "float64", 5), ("diag", "float64", None)],
)
def test_mixture(race, scores, kind, dtype, target):
    X, units = (
        scores.astype(dtype),
        np.array([np.eye(30) if kind == "full" else np.ones(30)] * 10, dtype),
    )
    start = {"weights_init": np.full(10, 0.1), "means_init": X[:10], "precisions_init": units}
    ours, theirs = (
        each(10, covariance_type=kind, max_iter=20, tol=0, init_params="random_from_data", **start)
        for each in (GaussianMixture, mixture.GaussianMixture)
    )

    def check(found, expected):
        assert found.lower_bound_ == pytest.approx(expected.lower_bound_, rel=1e-4)

    work = f"10 `{kind}` Gaussians, 60,000 x 30, {dtype}, 20 iterations"
    race(
        work,
        lambda: ours.fit(X),
        {"scikit-learn": lambda: theirs.fit(X)},
        check,
        rounds=3,
        peer_rounds=1,
    )


@pytest.mark.parametrize(("k", "n_sequences", "target"), [(16, 1, 8), (5, 1000, None)])
def test_hmm(race, letters, k, n_sequences, target):
    def fit(kind):
        rng = np.random.default_rng(0)
        model = kind(k, n_iter=10, tol=0, init_params="", implementation="scaling")
        model.startprob_, model.transmat_ = np.full(k, 1 / k), rng.dirichlet(np.ones(k), k)
        model.emissionprob_ = rng.dirichlet(np.ones(27), k)
        return model.fit(letters, [len(letters) // n_sequences] * n_sequences)

    def check(found, expected):
        assert found.history_ == pytest.approx(list(expected.monitor_.history), rel=1e-9)

    sequences = f"{n_sequences:,} sequence{'s' * (n_sequences > 1)}"
    work = f"{k} states, a million letters as {sequences}, 10 iterations"
    peers = {"hmmlearn, `scaling`": lambda: fit(hmm.CategoricalHMM)}
    race(work, lambda: fit(CategoricalHMM), peers, check, rounds=3, peer_rounds=1)


def perplexity(topics, X):
    X, topics = X.tocoo(), (topics / topics.sum(axis=1, keepdims=True)).T.copy()
    seen = np.random.default_rng(0).binomial(X.data, 0.5)
    mixtures, rows = np.ones((X.shape[0], topics.shape[1])), topics[X.col]
    for _ in range(30):
        ratios = sp.csr_array(
            (seen / np.einsum("ik,ik->i", mixtures[X.row], rows), X.coords), X.shape
        )
        mixtures = 0.1 + mixtures * (ratios @ topics)
    chances = np.einsum("ik,ik->i", mixtures[X.row], rows) / mixtures.sum(axis=1)[X.row]
    return np.exp(-np.average(np.log(chances), weights=X.data - seen))


def test_topics(race, record, counts):
    X, held_out = counts
    documents = [list(map(str, np.repeat(row.indices, row.data))) for row in sp.csr_matrix(X)]

    def peer():
        model = tomotopy.LDAModel(k=50, seed=0)
        for document in documents:
            model.add_doc(document)
        model.train(200, workers=THREADS)
        order = np.argsort(list(map(int, model.used_vocabs)))
        return np.array([model.get_topic_word_dist(k) for k in range(50)])[:, order]

    def check(ours, theirs):
        found, expected = perplexity(ours.components_, held_out), perplexity(theirs, held_out)
        assert found <= 1.03 * expected
        return f"perplexity {found:.0f} against {expected:.0f}"

    model = LatentDirichletAllocation(50, random_state=0)
    with pytest.warns(RuntimeWarning, match="may differ even with fixed seed"):
        race(
            "50 topics, defaults",
            lambda: model.fit(X),
            {"tomotopy": peer},
            check,
            rounds=1,
        )
    for method, max_iter in (("gibbs", 50), ("gibbs", 200), ("batch", 10), ("online", 3)):
        start = time.perf_counter()
        model.set_params(learning_method=method, max_iter=max_iter).fit(X)
        took = seconds(time.perf_counter() - start)
        record(
            f"50 topics, `{method}`, `max_iter={max_iter}`",
            took,
            note=f"perplexity {perplexity(model.components_, held_out):.0f}",
        )


@pytest.mark.parametrize(
    ("model", "data"),
    [
        ("GaussianMixture(10, init_params='k-means++', max_iter=10, tol=0)", "scores"),
        ("CategoricalHMM(16, n_iter=2, tol=0)", "letters"),
        ("LatentDirichletAllocation(50, max_iter=5)", "counts"),
    ],
)
def test_ten_times_the_data(record, request, tmp_path, model, data):
    X, figures = request.getfixturevalue(data), []
    for times in (1, 10):
        path = str(tmp_path / ("X.npz" if data == "counts" else "X.npy"))
        sp.save_npz(path, sp.vstack([X[0][:5000]] * times), False) if data == "counts" else np.save(
            path, np.tile(X, (times, 1))
        )
        load = "scipy.sparse.load_npz" if data == "counts" else "numpy.load"
        setup = (
            f"import numpy, scipy.sparse, time\nfrom steepest.latent import *\nX = {load}({path!r})"
        )
        clock = str(tmp_path / "took")
        work = f"start = time.perf_counter()\n{model}.fit(X)\n"
        work += f"open({clock!r}, 'w').write(str(time.perf_counter() - start))"
        size = peak_megabytes(setup, work)
        figures.append(f"{seconds(float((tmp_path / 'took').read_text()))}, {size:.0f} MB")
    record(f"`{model}`; on ten times the data", "; ".join(figures))
