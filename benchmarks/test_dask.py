import contextlib
import itertools
import time

import dask
import dask.array as da
import dask.bag as db
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from sklearn.preprocessing import scale

from benchmarks.corpora import spliced
from benchmarks.report import THREADS, seconds
from steepest import dask as sd
from steepest.text import ReviewClassifier, ReviewScorer

pytestmark = pytest.mark.filterwarnings("ignore")

N_REVIEWS, N_BLOCKS = 100_000, 4
VECTORIZER = sd.HashingVectorizer(binary=True, ngram_range=(1, 2), alternate_sign=False)


@contextlib.contextmanager
def connected(n_workers):
    cluster = LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        memory_limit=0,
    )
    with cluster, Client(cluster) as client:
        client.run(sd.Ridge)  # so that the workers have imported the library
        yield client


@pytest.fixture(scope="module")
def client():
    with connected(THREADS) as client:
        yield client


def traffic(model):
    return f"{model.n_rounds_} rounds, {model.n_bytes_ / 1e6:,.1f} MB for each block"


@pytest.fixture(scope="module")
def reviews(imdb):
    """Distinct texts, sorted by score."""
    train, _ = imdb
    megabytes = 1.2 * N_REVIEWS * np.mean([len(each) for each in train.texts]) / 1e6
    rows = list(dict(spliced(train.texts, train.scores, megabytes)).items())
    kept = np.sort(np.random.default_rng(0).choice(len(rows), N_REVIEWS, replace=False))
    texts, scores = zip(*(rows[row] for row in kept), strict=True)
    return list(texts), np.array(scores)


def spread_over(client, texts):
    """Deal four blocks out to the workers, as if they had read them."""
    workers, size = itertools.cycle(client.nthreads()), len(texts) // N_BLOCKS
    blocks = [
        client.scatter([texts[first : first + size]], workers=next(workers))[0]
        for first in range(0, len(texts), size)
    ]
    return db.from_delayed(list(map(dask.delayed, blocks)))


def loopback_bytes():
    counters = psutil.net_io_counters(pernic=True)
    return sum(own.bytes_sent for name, own in counters.items() if name in ("lo", "lo0"))


def accuracy(predictions, held_out):
    return np.mean((predictions > 0.5) == held_out.scores)


def fit_reviews(model, texts, scores, held_out):
    """Return the time, the accuracy, and a note on the traffic."""
    reads_texts = isinstance(model, sd.ReviewScorer | sd.ReviewClassifier)
    features = (lambda texts: texts) if reads_texts else VECTORIZER.transform
    sent, start = loopback_bytes(), time.perf_counter()
    model.fit(features(texts), scores)
    took, sent = time.perf_counter() - start, loopback_bytes() - sent
    right = accuracy(model.predict(features(held_out.texts)), held_out)
    return took, right, f"{traffic(model)}, {sent / N_BLOCKS / 1e6:.0f} MB on the wire"


def test_scoring_reviews(record, imdb, reviews, client):
    (texts, scores), (_, held_out) = reviews, imdb
    in_memory = {
        kind.__name__: accuracy(kind().fit(texts, scores).predict(held_out.texts), held_out)
        for kind in (ReviewScorer, ReviewClassifier)
    }

    def measure(model, lazy, workers, alone=None):
        name = type(model).__name__
        took, right, sent = fit_reviews(model, lazy, scores, held_out)
        notes = [f"accuracy {right:.3f}", sent]
        if name in in_memory:
            assert right > in_memory[name] - 0.005
            notes[0] += f", against {in_memory[name]:.3f} in memory"
        if alone:
            notes.append(f"{alone / took:.2f} times one worker's speed")
        work = f"`{name}` on {N_REVIEWS:,} reviews, {workers}"
        record(work, seconds(took), note="; ".join(notes))
        return took

    with connected(1) as single:
        alone = measure(sd.ReviewScorer(), spread_over(single, texts), "1 worker")
    lazy, workers = spread_over(client, texts), f"{THREADS} workers"
    measure(sd.ReviewScorer(), lazy, workers, alone)
    for model in (sd.ReviewClassifier(), sd.Ridge(5), sd.LogisticRegression(C=2)):
        measure(model, lazy, workers)


def block(seed, n_rows, n_columns):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns)) + rng.standard_normal((n_rows, 1))
    return X, 1 * (X @ np.sin(np.arange(n_columns)) / 3 > rng.logistic(size=n_rows))


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("data", ["Fashion-MNIST", "correlated normals"])
def test_logistic_regression(race, fashion, data):
    from dask_ml.linear_model import LogisticRegression

    if data == "Fashion-MNIST":
        X, y = scale(fashion[0].astype(float)), np.isin(fashion[1], [2, 4, 6]).astype(int)
    else:
        X, y = block(0, 1_000_000, 100)

    def objective(model):
        coef = np.ravel(model.coef_)
        return np.logaddexp(0, (1 - 2 * y) * (X @ coef + model.intercept_)).sum() + coef @ coef / 2

    def check(ours, theirs):
        excess = objective(theirs) / objective(ours) - 1
        assert excess > -1e-8
        return f"the peer's objective is {excess:.0e} higher; {traffic(ours)}"

    lazy = dask.persist(*(da.from_array(each, (len(X) // 4, -1)[: each.ndim]) for each in (X, y)))
    da.compute(*(each.sum() for each in lazy))
    peers = {
        f"Dask-ML `{solver}`": lambda solver=solver: LogisticRegression(
            solver=solver, max_iter=1000
        ).fit(*lazy)
        # On the images, its L-BFGS takes minutes.
        for solver in ("newton", "lbfgs")[: 1 if data == "Fashion-MNIST" else 2]
    }
    work = f"`LogisticRegression`, {data}, {len(X):,} x {X.shape[1]}, {THREADS} workers"
    race(work, lambda: sd.LogisticRegression().fit(*lazy), peers, check)
