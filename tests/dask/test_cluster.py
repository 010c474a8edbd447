"""Fits on two worker processes, which talk over the loopback interface."""

import os
import pkgutil
import signal

import dask
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin, get_worker
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import ThreadpoolController, threadpool_limits

import steepest
from steepest import dask as sd
from steepest.dask import _descent, _rounds
from steepest.dask._collections import map_paired, task
from tests.dask.test_reviews import SCORES, SMALL_LIMITS, TEXTS, UNSEEN, UNSEEN_SCORES
from tests.dask.test_row_order import FEATURES, merged, slope

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


@pytest.fixture(scope="module")
def client():
    limits = dict(SMALL_LIMITS)

    class SmallLimits(WorkerPlugin):
        """A worker that is started again gets them too."""

        def setup(self, worker):
            for path, value in limits.items():
                module, _, name = path.rpartition(".")
                setattr(pkgutil.resolve_name(module), name, value)

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # With no dashboard, a scheduler still serves HTTP, by default on a port only one can have.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client, pytest.MonkeyPatch.context() as patch:
        for path, value in limits.items():
            patch.setattr(path, value)
        client.register_plugin(SmallLimits())
        yield client


@pytest.fixture(scope="module")
def parquet(tmp_path_factory):
    folder, ids = tmp_path_factory.mktemp("reviews"), np.arange(len(TEXTS))
    tables = {
        "texts": pd.DataFrame({"id": ids, "text": TEXTS}),
        "scores": pd.DataFrame({"id": ids, "score": SCORES}).sort_values(
            "score", ignore_index=True
        ),
    }
    for name, table in tables.items():
        dd.from_pandas(table, 3).to_parquet(folder / name, compute_kwargs={"scheduler": "sync"})
    return [dd.read_parquet(folder / name) for name in tables]


def test_a_task_takes_one_thread(client):
    assert task(steepest.get_config)().compute()["n_threads"] == 1


def test_a_task_holds_its_workers_blas_to_one_thread(client):
    def blas_threads():
        return {
            each["num_threads"] for each in ThreadpoolController().select(user_api="blas").info()
        }

    def within_and_after():
        with threadpool_limits(2, "blas"):
            return task(blas_threads)().compute(scheduler="sync"), blas_threads()

    assert client.submit(within_and_after).result() == ({1}, {2})


@pytest.mark.parametrize("places", [(0, 1, 1, 0), (0, 0, 0, 0)])
def test_blocks_are_shared_evenly_and_then_stay(client, places):
    workers = sorted(client.nthreads())
    held = [client.scatter([[n] * 10], workers=workers[at])[0] for n, at in enumerate(places)]
    bag = db.from_delayed(list(map(dask.delayed, held)))
    blocks = _rounds.Blocks(*map_paired(lambda rows, *_: rows, "X", bag, None, None, None))
    rounds = [blocks.total(lambda _: [get_worker().address]) for _ in range(8)]
    assert sorted(rounds[-1]) == sorted(2 * workers)
    assert all(each == rounds[-1] for each in rounds[4:])
    assert sum(a != workers[at] for a, at in zip(rounds[-1], places, strict=True)) <= 2


def test_a_merge_stays_paired(client):
    frame = merged()
    words = sd.HashingVectorizer(n_features=16).transform(frame["text"])
    assert sd.Ridge().fit(words, frame["label"]).score(words, frame["label"]) > 0.99
    assert slope(frame[FEATURES], frame["spoilt"], frame["weight"]) == pytest.approx(2)
    assert slope(frame[FEATURES].values, frame["y"].values) == pytest.approx(2)
    kept = frame.persist()
    assert slope(kept[FEATURES], kept["y"].compute()) == pytest.approx(2)


def test_scores_from_a_merge_of_parquet_files(client, parquet):
    frame = parquet[0].merge(parquet[1], on="id")
    model = sd.ReviewScorer().fit(frame["text"], frame["score"])
    expected = steepest.text.ReviewScorer().fit(TEXTS, SCORES)
    assert model.score(UNSEEN, UNSEEN_SCORES) > expected.score(UNSEEN, UNSEEN_SCORES) - 0.01
    assert model.score(frame["text"], frame["score"]) == pytest.approx(model.score(TEXTS, SCORES))
    assert_array_equal(model.predict(parquet[0]["text"]).compute(), model.predict(TEXTS))


def test_labels_from_a_shuffle_by_label(client, parquet):
    frame = parquet[0].merge(parquet[1], on="id").shuffle("score", npartitions=4)
    model = sd.ReviewClassifier().fit(frame["text"], frame["score"] > 3)
    expected = steepest.text.ReviewClassifier().fit(TEXTS, SCORES > 3)
    assert model.score(UNSEEN, UNSEEN_SCORES > 3) > expected.score(UNSEEN, UNSEEN_SCORES > 3) - 0.01


def test_a_worker_warns_the_user(client):
    scores = np.r_[SCORES[:149], 999]
    with pytest.warns(UserWarning, match="999 in row 149"):
        model = sd.ReviewScorer().fit(db.from_sequence(TEXTS[:150], npartitions=2), scores)
    assert model.top_words(1)[0][0][1] > 0


def fit_with_a_kill(client, monkeypatch, owner, method, fit):
    """Kill the worker that holds most, at the sixth call of a method."""
    client.wait_for_workers(2)
    original, pids, calls = getattr(owner, method), client.run(os.getpid), []

    def sabotaged(*arguments, **named):
        calls.append(method)
        if len(calls) == 6:
            held = client.has_what()
            os.kill(pids[max(held, key=lambda worker: len(held[worker]))], signal.SIGKILL)
        return original(*arguments, **named)

    monkeypatch.setattr(owner, method, sabotaged)
    model = fit()
    assert set(pids.values()) - set(client.run(os.getpid).values())
    return model


def test_a_killed_worker_does_not_change_a_review_model(client, monkeypatch):
    def fit():
        return sd.ReviewScorer().fit(db.from_sequence(TEXTS, npartitions=4), SCORES)

    calm = fit()
    shaken = fit_with_a_kill(client, monkeypatch, _descent._Rounds, "run", fit)
    assert_array_equal(shaken.predict(UNSEEN), calm.predict(UNSEEN))


def test_a_killed_worker_does_not_change_newtons_answer(client, monkeypatch):
    vectorizer, texts, labels = (
        sd.HashingVectorizer(n_features=2**14),
        TEXTS[:300],
        SCORES[:300] > 3,
    )
    X = vectorizer.transform(db.from_sequence(texts, npartitions=6))

    def fit():
        return sd.LogisticRegression(C=10).fit(X, labels)

    calm = fit()
    shaken = fit_with_a_kill(client, monkeypatch, _rounds.Blocks, "total", fit)
    assert_array_equal(shaken.coef_, calm.coef_)
    expected = calm.to_local().set_params(tol=1e-6).fit(vectorizer.transform(texts), labels)
    assert_allclose(calm.coef_, expected.coef_, atol=2e-3)
