import functools
import itertools
import math
import statistics

import numpy as np
import pytest
from sklearn import linear_model as peer
from sklearn.datasets import make_classification

import steepest
from benchmarks.matrices import character_ngrams, tenfold
from benchmarks.racing import timed
from benchmarks.report import THREADS, seconds
from steepest.linear import SGDClassifier

EPOCHS = {"max_iter": 10, "tol": None, "n_jobs": THREADS}
# Our mean accuracy may trail by this much, or by the noise of the seeds if that is more.
ACCURACY_MARGIN = 0.003


def race_fits(race, work, data, n_seeds, parameters):
    X, y, X_held, y_held = data

    def fit(cls, seed=0):
        return cls(**EPOCHS, **parameters, random_state=seed).fit(X, y)

    def accuracy(cls):
        scores = [fit(cls, seed).score(X_held, y_held) for seed in range(n_seeds)]
        return np.mean(scores), np.std(scores, ddof=1) / math.sqrt(n_seeds)

    # One seed's accuracy varies by more than the two libraries differ.
    (own, own_error), (other, other_error) = map(accuracy, (SGDClassifier, peer.SGDClassifier))
    noise = 2 * math.hypot(own_error, other_error)
    assert own >= other - max(noise, ACCURACY_MARGIN)

    def check(ours, theirs):
        assert ours.t_ == theirs.t_
        verdict = "lower accuracy," if own < other - noise else "accuracy"
        return f"{verdict} {own:.4f} ± {own_error:.4f} against {other:.4f} ± {other_error:.4f}"

    peers = {"scikit-learn": functools.partial(fit, peer.SGDClassifier)}
    race(work, functools.partial(fit, SGDClassifier), peers, check)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("hinge loss", {}),
        ("logistic loss", {"loss": "log_loss"}),
        ("elastic net", {"penalty": "elasticnet"}),
    ],
    ids=["hinge", "logistic", "elastic_net"],
)
def test_imdb(name, parameters, race, tfidf):
    race_fits(race, f"IMDB, {name}", tfidf, 10, parameters)


def test_ten_times_the_rows(race, tfidf):
    X, y, *held_out = tfidf
    data = *tenfold(X, y), *held_out
    race_fits(race, "IMDB, ten times the rows", data, 3, {})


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
    race_fits(race, "IMDB, 5 classes", data, 3, {})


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
    race(work, feeder(SGDClassifier), peers, check, repeats=20)


def test_default_fit_on_counts(race, imdb):
    train, _ = imdb
    X, y = steepest.text.CountVectorizer().fit_transform(train.texts[:1000]), train.scores[:1000]

    def objective(model):
        hinge = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0).mean()
        return hinge + model.alpha * np.sum(model.coef_**2) / 2

    def check(ours, theirs):
        assert objective(ours) <= objective(theirs)
        return f"objective {objective(ours):.2g} against {objective(theirs):.2g}"

    race(
        "a default fit, on the word counts of 1,000 reviews",
        lambda: SGDClassifier(random_state=0).fit(X, y),
        {"scikit-learn": lambda: peer.SGDClassifier(random_state=0).fit(X, y)},
        check,
    )


def test_dense_classes(race):
    X, y = make_classification(
        60_000, 100, n_informative=50, n_classes=10, n_clusters_per_class=1, random_state=0
    )
    X = (X / X.std(axis=0)).astype(np.float32)
    data = X[:50_000], y[:50_000], X[50_000:], y[50_000:]
    work = "made-up dense 50,000 x 100, float32, 10 classes"
    race_fits(race, work, data, 3, {})


def logistic(prediction, target):
    return math.log1p(math.exp(-target * prediction))


def logistic_slope(prediction, target):
    return -target / (1 + math.exp(target * prediction))


def test_a_users_loss(record, tfidf):
    def fit(loss):
        return timed(lambda: SGDClassifier(loss, **EPOCHS, random_state=0).fit(*tfidf[:2]))

    first_call, ours = fit((logistic, logistic_slope))
    np.testing.assert_allclose(ours.coef_, fit("log_loss")[1].coef_, atol=1e-4)
    took = statistics.median(fit((logistic, logistic_slope))[0] for _ in range(5))
    work = "IMDB, a logistic loss written in Python"
    record(work, seconds(took), seconds(first_call), note="the first call compiles it")
