import functools

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import cluster, decomposition, mixture

from benchmarks.corpora import letters_of, topic_vectorizer
from benchmarks.estimators import INTELEX, intelex, with_workers
from benchmarks.racing import Peer
from benchmarks.report import THREADS
from steepest.latent import CategoricalHMM, GaussianMixture, KMeans, LatentDirichletAllocation
from steepest.reduction import PCA

N_TOPICS, N_DOCUMENTS = 50, 8000
# Our perplexity may pass the peer's by this factor.
PERPLEXITY_MARGIN = 1.03
# A peer counts if its perplexity is within this factor of ours.
CLOSE_ENOUGH = 1.1


@pytest.fixture(scope="module")
def scores(fashion):
    return PCA(30).fit_transform(fashion[0])


@pytest.fixture(scope="module")
def letters(imdb):
    return letters_of(imdb[0].texts)


@pytest.fixture(scope="module")
def counts(imdb):
    vectorizer = topic_vectorizer()
    return vectorizer.fit_transform(imdb[0].texts[:N_DOCUMENTS]), vectorizer.transform(
        imdb[1].texts[:2000]
    )


def test_kmeans(race, fashion):
    def check(ours, theirs):
        assert ours.n_iter_ == theirs.n_iter_ == 20
        assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-3)

    X = fashion[0]
    settings = {"n_clusters": 50, "init": X[:50], "max_iter": 20, "tol": 0}
    peers = {
        INTELEX: intelex("KMeans", X, **settings),
        "scikit-learn": lambda: cluster.KMeans(**settings).fit(X),
        "scikit-learn, `elkan`": lambda: cluster.KMeans(algorithm="elkan", **settings).fit(X),
    }
    work = "`KMeans(50)`, Fashion-MNIST, 20 iterations"
    race(work, lambda: KMeans(**settings).fit(X), peers, check)


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_mixture(race, scores, kind):
    X = scores.astype(float)
    units = np.array([np.eye(30) if kind == "full" else np.ones(30)] * 10)
    start = {"weights_init": np.full(10, 0.1), "means_init": X[:10], "precisions_init": units}
    ours, theirs = (
        each(10, covariance_type=kind, max_iter=20, tol=0, init_params="random_from_data", **start)
        for each in (GaussianMixture, mixture.GaussianMixture)
    )

    def check(found, expected):
        assert found.lower_bound_ == pytest.approx(expected.lower_bound_, rel=1e-4)

    work = f"`GaussianMixture(10)`, `{kind}`, 60,000 x 30, 20 iterations"
    race(
        work,
        lambda: ours.fit(X),
        {"scikit-learn": lambda: theirs.fit(X)},
        check,
    )


@pytest.mark.parametrize(("k", "n_sequences"), [(16, 1), (5, 1000)])
def test_hmm(race, letters, k, n_sequences):
    hmm = pytest.importorskip("hmmlearn.hmm")

    def fit(kind):
        rng = np.random.default_rng(0)
        model = kind(k, n_iter=5, tol=0, init_params="", implementation="scaling")
        model.startprob_, model.transmat_ = np.full(k, 1 / k), rng.dirichlet(np.ones(k), k)
        model.emissionprob_ = rng.dirichlet(np.ones(27), k)
        return model.fit(letters, [len(letters) // n_sequences] * n_sequences)

    def check(found, expected):
        assert found.history_ == pytest.approx(list(expected.monitor_.history), rel=1e-9)

    sequences = f"{n_sequences:,} sequence{'s' * (n_sequences > 1)}"
    work = f"`CategoricalHMM({k})`, a million letters as {sequences}, 5 iterations"
    peers = {"hmmlearn, `scaling`": lambda: fit(hmm.CategoricalHMM)}
    race(work, lambda: fit(CategoricalHMM), peers, check)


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


def prepare_tomotopy(X):
    import tomotopy

    documents = [list(map(str, np.repeat(row.indices, row.data))) for row in sp.csr_matrix(X)]

    def train():
        model = tomotopy.LDAModel(k=N_TOPICS, seed=0)
        for document in documents:
            model.add_doc(document)
        model.train(200, workers=THREADS)
        order = np.argsort(list(map(int, model.used_vocabs)))
        return np.array([model.get_topic_word_dist(k) for k in range(N_TOPICS)])[:, order]

    return train


def prepare_gensim(X):
    from gensim import matutils, models

    documents = list(matutils.Sparse2Corpus(X, documents_columns=False))
    settings = {"passes": 10, "eval_every": None, "workers": THREADS, "random_state": 0}
    return lambda: models.LdaMulticore(documents, N_TOPICS, **settings).get_topics()


def test_topics(race, counts):
    X, held_out = counts
    variational = decomposition.LatentDirichletAllocation(N_TOPICS, n_jobs=THREADS, random_state=0)

    def close_enough(ours, theirs):
        return perplexity(theirs, held_out) <= CLOSE_ENOUGH * perplexity(ours, held_out)

    def check(ours, theirs):
        found, expected = perplexity(ours, held_out), perplexity(theirs, held_out)
        assert found <= PERPLEXITY_MARGIN * expected
        return f"perplexity {found:.0f} against {expected:.0f}"

    race(
        f"`LatentDirichletAllocation({N_TOPICS})`, {N_DOCUMENTS:,} reviews",
        lambda: LatentDirichletAllocation(N_TOPICS, random_state=0).fit(X).components_,
        {
            "tomotopy": Peer("tomotopy", functools.partial(prepare_tomotopy, X)),
            "gensim": Peer("gensim", functools.partial(prepare_gensim, X), in_child=True),
            "scikit-learn": with_workers(lambda: variational.fit(X).components_),
        },
        check,
        close_enough=close_enough,
    )
