import statistics
import subprocess
import sys
import time

import pytest
import threadpoolctl

from benchmarks.report import THREADS, peak_megabytes, seconds

TEXTS = "from examples.imdb import load_imdb; texts, y = load_imdb()[0]"
TFIDF = TEXTS + "; X = steepest.text.TfidfVectorizer().fit_transform(texts)"
IMAGES = "from benchmarks.fashion import load_fashion; X, y = load_fashion()[:2]"
SCORES = IMAGES + "; X = steepest.reduction.PCA(30).fit_transform(X)"
GRID = (
    "from examples.decisions import slippery_moves; import numpy as np;"
    "X = steepest.mdp.MDP(slippery_moves(300, 300), np.random.default_rng(0).random(90_000), 0.99)"
)
WORK = [
    (TEXTS, "text.CountVectorizer().fit_transform(texts)"),
    (TEXTS, "text.ReviewScorer().fit(texts, y)"),
    (TEXTS, "embedding.Word2Vec(epochs=1).fit(texts)"),
    (TFIDF, "linear.LogisticRegression(C=10).fit(X, y)"),
    (IMAGES, "neural.MLPClassifier(256, max_iter=1, tol=None).fit(X, y)"),
    (IMAGES, "generative.VAE(max_iter=1).fit(X)"),
    (IMAGES, "reduction.PCA(50).fit(X)"),
    (SCORES, "reduction.TSNE(max_iter=250).fit(X[:10_000])"),
    (SCORES, "latent.GaussianMixture(10, tol=0, max_iter=20, random_state=0).fit(X)"),
    (GRID, "mdp.solve(X)"),
]


@pytest.mark.parametrize(("setup", "call"), WORK)
def test_threads_and_memory(record, setup, call):
    names, times = {}, {1: [], THREADS: []}
    exec(f"import steepest; {setup}", names)
    for n_threads in [*times] * 3:
        with threadpoolctl.threadpool_limits(n_threads):
            time.sleep(0.25)
            start = time.perf_counter()
            exec(f"steepest.{call}", names)
            times[n_threads].append(time.perf_counter() - start)
    one, all_threads = map(statistics.median, times.values())
    memory = peak_megabytes(f"{setup}; steepest.{call.partition('(')[0]}", f"steepest.{call}")
    record(
        f"`{call}`",
        seconds(all_threads),
        "",
        "one thread",
        seconds(one),
        one / all_threads,
        note=f"peak memory {memory:.0f} MB",
    )


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("steepest", "sklearn"),
        ("steepest.linear", "sklearn.linear_model"),
        ("steepest.neural", "torch"),
    ],
)
def test_import_time(race, ours, theirs):
    def importer(module):
        return lambda: subprocess.run([sys.executable, "-c", f"import {module}"], check=True)

    race(
        f"start Python and `import {ours}`",
        importer(ours),
        {f"`{theirs}`": importer(theirs)},
        lambda *_: None,
    )
