import csv
import resource
import subprocess
import sys
import time

import dask
import dask.array as da
import dask.bag as db
import numpy as np
import pytest
from distributed import Client, LocalCluster

import steepest
from benchmarks.report import THREADS, seconds
from steepest import dask as sd

pytestmark = pytest.mark.filterwarnings("ignore")
COMMAND = """
import re, sys
from steepest._cli import main
status = main(sys.argv[1:])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr)
sys.exit(status)
"""


def capped(*arguments):
    """Run a command with 1 GB of writable memory. Return its time and its peak resident size."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", COMMAND, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9)),
    )
    assert done.returncode == 0, done.stderr
    return f"{seconds(time.perf_counter() - start)}, {int(done.stderr) * 1024 / 1e6:.0f} MB"


@pytest.mark.parametrize("gigabytes", [0, 5])
def test_streaming_under_a_cap(record, imdb, gigabytes, tmp_path):
    (train, held_out), path = imdb, tmp_path / "reviews.csv"
    n_copies = int(gigabytes * 1e9 / sum(map(len, train.texts))) + 1
    with open(path, "w", newline="", encoding="utf-8") as file:
        (writer := csv.writer(file)).writerow(["text", "score"])
        for score in (0, 1):
            rows = [(text, score) for text, own in zip(*train, strict=True) if own == score]
            for _ in range(n_copies):
                writer.writerows(rows)
    cost, size = (
        capped("train", path, "-o", tmp_path / "model", "--stream"),
        path.stat().st_size / 1e9,
    )
    streamed, whole = (
        np.mean((model.predict(held_out.texts) > 0.5) == held_out.scores)
        for model in (steepest.load(tmp_path / "model"), steepest.text.ReviewScorer().fit(*train))
    )
    assert streamed > whole - 0.01
    record(
        f"`train --stream`, {size:.2f} GB",
        cost,
        note=f"accuracy {streamed:.4f}; {whole:.4f} in memory",
    )
    record(f"`predict`, {size:.2f} GB", capped("predict", tmp_path / "model", path))
    path.unlink()


def cluster(n_workers):
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        memory_limit=0,
    )


def traffic(model):
    return f"{model.n_rounds_} rounds, {model.n_bytes_ / 1e6:.3g} MB for each block"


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
            took = model.fit(vectorizer.transform(texts), scores) and time.perf_counter() - start
            right = np.mean(
                (model.predict(vectorizer.transform(held_out.texts)) > 0.5) == held_out.scores
            )
            work = f"hash 100,000 reviews and fit `{type(model).__name__}`, {n_workers} worker{'s' * (n_workers > 1)}"
            record(work, seconds(took), note=f"accuracy {right:.3f}; {traffic(model)}")


def block(seed, n_rows, n_columns):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns)) + rng.standard_normal((n_rows, 1))
    return X, 1 * (X @ np.sin(np.arange(n_columns)) / 3 > rng.logistic(size=n_rows))


@pytest.mark.parametrize("data", ["Fashion-MNIST", "correlated normals"])
def test_logistic_regression(race, fashion, data):
    from dask_ml.linear_model import LogisticRegression

    if data == "Fashion-MNIST":
        X, y = fashion[0].astype(float), np.isin(fashion[1], [2, 4, 6]).astype(int)
    else:
        X, y = block(0, 1_000_000, 100)

    def objective(model):
        coef = np.ravel(model.coef_)
        return np.logaddexp(0, (1 - 2 * y) * (X @ coef + model.intercept_)).sum() + coef @ coef / 2

    def check(ours, theirs):
        assert (excess := objective(theirs) / objective(ours) - 1) > -1e-8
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
            for solver in ("lbfgs", "newton")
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
