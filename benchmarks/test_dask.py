import time

import dask
import dask.array as da
import dask.bag as db
import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.preprocessing import scale

from benchmarks.report import THREADS, seconds
from steepest import dask as sd

pytestmark = pytest.mark.filterwarnings("ignore")


def cluster(n_workers):
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        memory_limit=0,
    )


def traffic(model):
    return f"{model.n_rounds_} rounds, {model.n_bytes_ / 1e6:,.1f} MB for each block"


@pytest.mark.parametrize("n_workers", [1, THREADS])
def test_scoring_reviews(record, imdb, n_workers):
    (train, held_out), vectorizer = (
        imdb,
        sd.HashingVectorizer(binary=True, ngram_range=(1, 2), alternate_sign=False),
    )
    with cluster(n_workers) as own, Client(own):
        texts = db.from_sequence(train.texts, npartitions=2).repartition(2).persist()
        texts = db.concat([texts] * 5).repartition(4).persist()
        scores, _ = np.tile(train.scores, 5), texts.count().compute()
        for model in (sd.Ridge(5), sd.LogisticRegression(C=2)):
            start = time.perf_counter()
            model.fit(vectorizer.transform(texts), scores)
            took = time.perf_counter() - start
            right = np.mean(
                (model.predict(vectorizer.transform(held_out.texts)) > 0.5) == held_out.scores
            )
            workers = f"{n_workers} worker{'s' * (n_workers > 1)}"
            work = f"hash 100,000 reviews and fit `{type(model).__name__}`, {workers}"
            record(work, seconds(took), note=f"accuracy {right:.3f}; {traffic(model)}")


def block(seed, n_rows, n_columns):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns)) + rng.standard_normal((n_rows, 1))
    return X, 1 * (X @ np.sin(np.arange(n_columns)) / 3 > rng.logistic(size=n_rows))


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

    with cluster(THREADS) as own, Client(own):
        lazy = dask.persist(
            *(da.from_array(each, (len(X) // 4, -1)[: each.ndim]) for each in (X, y))
        )
        da.compute(*(each.sum() for each in lazy))
        peers = {
            f"Dask-ML `{solver}`": lambda solver=solver: LogisticRegression(
                solver=solver, max_iter=1000
            ).fit(*lazy)
            # On the images, its L-BFGS takes minutes.
            for solver in ("newton", "lbfgs")[: 1 if data == "Fashion-MNIST" else 2]
        }
        work = f"`LogisticRegression`, {data}, {len(X):,} x {X.shape[1]}, 2 workers"
        race(
            work,
            lambda: sd.LogisticRegression().fit(*lazy),
            peers,
            check,
            target=3,
            rounds=3,
            peer_rounds=1,
        )
