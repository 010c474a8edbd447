import numpy as np
import pytest
from sklearn import svm
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

from benchmarks.matrices import character_ngrams, imdb_tfidf, tenfold
from steepest.linear import LinearSVC

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

# Either may stop this far above the minimum, relatively.
_TOLERANCE = 1e-8


def clusters_of_sentences():
    X, _ = character_ngrams()
    return X, KMeans(24, n_init=1, max_iter=3, random_state=0).fit_predict(X)


CASES = {
    "IMDB": (imdb_tfidf, "squared_hinge", 3),
    "IMDB, ten times the rows": (lambda: tenfold(*imdb_tfidf()), "squared_hinge", 2),
    "character n-grams": (character_ngrams, "squared_hinge", 2),
    "character n-grams, 24 classes": (clusters_of_sentences, "squared_hinge", None),
    "IMDB, hinge": (imdb_tfidf, "hinge", None),
    "digits": (lambda: load_digits(return_X_y=True), "squared_hinge", None),
    "digits, hinge": (lambda: load_digits(return_X_y=True), "hinge", None),
}


def objective(model, X, y):
    signs = np.where(y[:, None] == model.classes_[-len(model.coef_) :], 1, -1)
    losses = np.maximum(1 - signs * (X @ model.coef_.T + model.intercept_), 0)
    squares = np.sum(model.coef_**2) + np.sum(model.intercept_**2)
    return np.sum(losses if model.loss == "hinge" else losses**2) + squares / 2


@pytest.mark.parametrize("name", CASES)
def test_default_fit(name, race):
    load, loss, target = CASES[name]
    X, y = load()

    def no_worse(ours, theirs):
        excess = objective(theirs, X, y) / objective(ours, X, y) - 1
        assert excess >= -_TOLERANCE
        return f"the peer's objective differs by {excess:+.0e} of ours"

    race(
        name,
        lambda: LinearSVC(loss=loss).fit(X, y),
        {"scikit-learn": lambda: svm.LinearSVC(loss=loss).fit(X, y)},
        no_worse,
        rounds=1 if len(y) > 100_000 else 3,
    )
