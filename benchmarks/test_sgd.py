import functools
import itertools
import math
import statistics
import time

import numpy as np
import pytest
import scipy.sparse as sp
import threadpoolctl
from sklearn import datasets
from sklearn import linear_model as peer
from sklearn.datasets import make_classification
from sklearn.preprocessing import scale

import steepest
from benchmarks.matrices import character_ngrams, tenfold
from benchmarks.report import THREADS, peak_megabytes, seconds
from steepest.linear import SGDClassifier, SGDRegressor

EPOCHS = {"max_iter": 10, "tol": None, "n_jobs": THREADS}


def race_fits(race, work, data, n_seeds, parameters, **options):
    X, y, X_held, y_held = data

    def fit(cls, seed=0):
        return cls(**EPOCHS, **parameters, random_state=seed).fit(X, y)

    def accuracy(cls):
        scores = [fit(cls, seed).score(X_held, y_held) for seed in range(n_seeds)]
        return np.mean(scores), np.std(scores, ddof=1) / math.sqrt(n_seeds)

    # One seed's accuracy varies by more than the two libraries differ.
    (own, own_error), (other, other_error) = map(accuracy, (SGDClassifier, peer.SGDClassifier))
    noise = 2 * math.hypot(own_error, other_error)
    assert own >= other - (noise if options.get("target") else max(noise, 0.002))

    def check(ours, theirs):
        assert ours.t_ == theirs.t_
        verdict = "lower accuracy," if own < other - noise else "accuracy"
        return f"{verdict} {own:.4f} ± {own_error:.4f} against {other:.4f} ± {other_error:.4f}"

    peers = {"scikit-learn": functools.partial(fit, peer.SGDClassifier)}
    race(work, functools.partial(fit, SGDClassifier), peers, check, **options)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("hinge loss", {}),
        ("logistic loss", {"loss": "log_loss"}),
        ("elastic net", {"penalty": "elasticnet"}),
    ],
)
def test_imdb(name, parameters, race, tfidf):
    target = None if "penalty" in parameters else 2.3
    race_fits(race, f"IMDB, {name}", tfidf, 10, parameters, rounds=9)


def test_ten_times_the_rows(race, tfidf):
    X, y, *held_out = tfidf
    data = *tenfold(X, y), *held_out
    race_fits(race, "IMDB, ten times the rows", data, 3, {}, rounds=3)


@pytest.mark.parametrize(("name", "loss"), [("hinge", "hinge"), ("logistic", "log_loss")])
def test_character_ngrams(name, loss, race):
    X, y = character_ngrams()
    is_held = np.arange(len(y)) % 5 == 0
    data = X[~is_held], y[~is_held], X[is_held], y[is_held]
    race_fits(race, f"character n-grams, {name} loss", data, 10, {"loss": loss})


def five_classes(X, y):
    """Split each sentiment by the length of the review."""
    lengths = np.diff(X.indptr)
    return np.where(y > 0, np.digitize(lengths, [90, 150]), 3 + (lengths > 110))


def test_sparse_classes(race, tfidf):
    X, y, X_held, y_held = tfidf
    data = X, five_classes(X, y), X_held, five_classes(X_held, y_held)
    race_fits(race, "IMDB, 5 classes", data, 3, {}, rounds=3)


def test_partial_fit(race, imdb, tfidf):
    train, _ = imdb
    X = steepest.text.HashingVectorizer(n_features=2**20).transform(train.texts[:640])
    y = five_classes(*tfidf[:2])

    def feeder(cls):
        model = cls(n_jobs=THREADS, random_state=0)
        batches = [(X[i : i + 32], y[i : i + 32]) for i in range(0, 640, 32)]
        for batch in batches:
            model.partial_fit(*batch, classes=range(5))
        coming = itertools.cycle(batches)
        return lambda: model.partial_fit(*next(coming))

    def check(ours, theirs):
        assert ours.score(X, y[:640]) > 1 / 5

    work = "`partial_fit`, 32 rows, 2²⁰ columns, 5 classes"
    peers = {"scikit-learn": feeder(peer.SGDClassifier)}
    race(work, feeder(SGDClassifier), peers, check, rounds=3, repeats=20)


def small_problems():
    for name in ("iris", "wine", "breast_cancer", "digits", "diabetes"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        cls = SGDRegressor if name == "diabetes" else SGDClassifier
        yield name, cls, X, y
        yield f"{name}, standardised", cls, scale(X), y
    X = datasets.load_iris().data
    yield "iris's petal width", SGDRegressor, X[:, :3].copy(), X[:, 3].copy()
    for shape in ((1000, 20), (10_000, 100)):
        size = f"{shape[0]:,} x {shape[1]}"
        yield f"{size}, classes", SGDClassifier, *make_classification(*shape, random_state=0)
        numbers = datasets.make_regression(*shape, noise=10, random_state=0)
        yield f"{size}, numbers", SGDRegressor, *numbers


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_default_fits(record):
    """Each seed stops after its own number of epochs, so a figure is the median over seeds."""

    def timed_fit(model, X, y):
        start = time.perf_counter()
        model.fit(X, y)
        return time.perf_counter() - start, model.score(X, y)

    ratios = []
    with steepest.config_context(n_threads=1), threadpoolctl.threadpool_limits(1):
        for name, cls, X, y in small_problems():
            kinds = cls, getattr(peer, cls.__name__)
            runs = [[timed_fit(kind(random_state=s), X, y) for kind in kinds] for s in range(9)]
            (own, own_score), (other, other_score) = np.median(runs, axis=0)
            assert own_score > other_score - 0.04
            ratios.append(other / own)
            note = f"training score {own_score:.3f} against {other_score:.3f}"
            times = seconds(own), "", "scikit-learn", seconds(other)
            record(f"default fit, {name}", *times, ratios[-1], note)
    record("default fits, geometric mean", "", ratio=statistics.geometric_mean(ratios))


def test_dense_classes(race):
    X, y = make_classification(
        210_000, 100, n_informative=50, n_classes=10, n_clusters_per_class=1, random_state=0
    )
    X = (X / X.std(axis=0)).astype(np.float32)
    data = X[:200_000], y[:200_000], X[200_000:], y[200_000:]
    work = "made-up dense 200,000 x 100, float32, 10 classes"
    race_fits(race, work, data, 3, {}, rounds=3, peer_rounds=2)


def logistic(prediction, target):
    return math.log1p(math.exp(-target * prediction))


def logistic_slope(prediction, target):
    return -target / (1 + math.exp(target * prediction))


def test_a_users_loss(race, tfidf):
    def fit(loss):
        return SGDClassifier(loss, **EPOCHS, random_state=0).fit(*tfidf[:2])

    race(
        "IMDB, a user's loss",
        lambda: fit((logistic, logistic_slope)),
        {"steepest, built in": lambda: fit("log_loss")},
        lambda ours, theirs: np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-4),
        rounds=9,
    )


def test_memory(record, tfidf, tmp_path):
    X, y = sp.vstack([tfidf[0]] * 10, format="csr"), np.tile(tfidf[1], 10)
    sp.save_npz(tmp_path / "X.npz", X, compressed=False)
    np.save(tmp_path / "y.npy", y)
    setup = f"""
import numpy as np, scipy.sparse as sp
from steepest.linear import SGDClassifier
X, y = sp.load_npz({str(tmp_path / "X.npz")!r}), np.load({str(tmp_path / "y.npy")!r})
"""
    peak = peak_megabytes(setup, f"SGDClassifier(**{EPOCHS}).fit(X, y)")
    size = (X.data.nbytes + X.indices.nbytes) / 1e6
    assert peak < size
    record("peak memory, ten times the rows", f"{peak:.0f} MB", note=f"X takes {size:.0f} MB")
