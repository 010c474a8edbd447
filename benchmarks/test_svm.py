import numpy as np
import pytest
from sklearn import svm
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

from benchmarks.estimators import stoppable_fit
from benchmarks.linear_peers import liblinear, race_to_the_minimum, snap_ml
from benchmarks.matrices import character_ngrams, imdb_tfidf, tenfold
from steepest.linear import LinearSVC

# Either may stop this far above the minimum, relatively.
_TOLERANCE = 1e-7


def clusters_of_sentences():
    X, _ = character_ngrams()
    return X, KMeans(24, n_init=1, max_iter=3, random_state=0).fit_predict(X)


CASES = {
    "IMDB": (imdb_tfidf, "squared_hinge"),
    "IMDB, ten times the rows": (lambda: tenfold(*imdb_tfidf()), "squared_hinge"),
    "character n-grams": (character_ngrams, "squared_hinge"),
    "character n-grams, 24 classes": (clusters_of_sentences, "squared_hinge"),
    "IMDB, hinge": (imdb_tfidf, "hinge"),
    "digits": (lambda: load_digits(return_X_y=True), "squared_hinge"),
    "digits, hinge": (lambda: load_digits(return_X_y=True), "hinge"),
}


def objective(model, X, y, loss):
    coef = np.atleast_2d(model.coef_)
    signs = np.where(y[:, None] == np.unique(y)[-len(coef) :], 1, -1)
    losses = np.maximum(1 - signs * (X @ coef.T + model.intercept_), 0)
    squares = np.sum(coef**2) + np.sum(model.intercept_**2)
    return np.sum(losses if loss == "hinge" else losses**2) + squares / 2


@pytest.mark.parametrize("name", CASES)
def test_default_fit(name, race):
    load, loss = CASES[name]
    X, y = load()
    solver = 3 if loss == "hinge" else 1
    peers = {
        "LIBLINEAR": liblinear(X, y, f"-s {solver} -B 1 -e 0.01"),
        "Snap ML": snap_ml("SupportVectorMachine", X, y, loss=loss, fit_intercept=True),
        "scikit-learn": stoppable_fit(svm.LinearSVC(loss=loss), X, y),
    }
    race_to_the_minimum(
        race,
        name,
        lambda: LinearSVC(loss=loss).fit(X, y),
        peers,
        lambda model: objective(model, X, y, loss),
        _TOLERANCE,
    )
