"""The small data sets, by the kind of model that takes them. Each is ``{name: (X, y)}``."""

import functools

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import minmax_scale, scale

from examples.imdb import load_imdb

_N_REVIEWS = 300
_LARGEST = (10_000, 100)


def _frame(X):
    return pd.DataFrame(X, columns=[f"x{column}" for column in range(X.shape[1])])


def _bundled(*names):
    cases = {}
    for name in names:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        label = name.replace("_", " ")
        cases[f"{label}, raw"] = X, y
        cases[f"{label}, standardised"] = scale(X), y
    return cases


def _in_other_forms(name, X, y):
    return {
        f"{name}, data frame": (_frame(X), pd.Series(y)),
        f"{name}, float32": (X.astype(np.float32), y),
    }


def _independent_columns(n_classes):
    """The best case of the peer's logistic solver, which needs ten steps at most."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=_LARGEST)
    scores = X @ rng.normal(size=(X.shape[1], n_classes)) / 5
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


@functools.cache
def _reviews():
    train = load_imdb()[0]
    return train.texts[:_N_REVIEWS], np.asarray(train.scores[:_N_REVIEWS], int)


@functools.cache
def texts():
    reviews, scores = _reviews()
    openings = [review[:60] for review in reviews[:20]]
    return {"20 sentences": (openings, None), f"{_N_REVIEWS} reviews": (list(reviews), scores)}


@functools.cache
def counts():
    return {
        f"{name}, counts": (CountVectorizer().fit_transform(X), y)
        for name, (X, y) in texts().items()
    }


@functools.cache
def _tfidf():
    reviews, scores = _reviews()
    return {f"{_N_REVIEWS} reviews, TF-IDF": (TfidfVectorizer().fit_transform(reviews), scores)}


@functools.cache
def dense_classes():
    cases = _bundled("iris", "wine", "breast_cancer", "digits")
    cases |= _in_other_forms("wine, standardised", *cases["wine, standardised"])
    for n_rows, n_columns, n_classes in [(1000, 20, 5), (200, 500, 2), (*_LARGEST, 2)]:
        cases[f"{n_rows:,} x {n_columns}, {n_classes} classes"] = datasets.make_classification(
            n_rows, n_columns, n_informative=10, n_classes=n_classes, random_state=0
        )
    for n_classes, dtype in [(2, "float64"), (2, "float32"), (10, "float64"), (10, "float32")]:
        X, y = _independent_columns(n_classes)
        cases[f"10,000 x 100 normals, {n_classes} classes, {dtype}"] = X.astype(dtype), y
    return cases


def classes():
    return dense_classes() | _tfidf()


@functools.cache
def targets():
    cases = _bundled("diabetes")
    iris = datasets.load_iris().data
    cases["iris, petal width"] = iris[:, :3].copy(), iris[:, 3].copy()
    cases |= _in_other_forms("diabetes, standardised", *cases["diabetes, standardised"])
    for n_rows, n_columns in [(1000, 20), (200, 500), _LARGEST]:
        X, y = datasets.make_regression(n_rows, n_columns, noise=10, random_state=0)
        cases[f"{n_rows:,} x {n_columns}"] = X, y
    cases["10,000 x 100, float32"] = X.astype(np.float32), y.astype(np.float32)
    return cases | _tfidf()


def tables():
    """Of the sets that differ only in their labels, one is kept."""
    return {name: case for name, case in dense_classes().items() if "10 classes" not in name}


def tables_and_text():
    return tables() | _tfidf()


def unit_tables():
    return {
        name.replace("raw", "from 0 to 1"): (minmax_scale(X).astype(X.dtype), y)
        for name, (X, y) in tables().items()
        if "standardised" not in name
    }


def _sticky_states(n_steps, rng):
    """A chain of three states, which stays in each for about ten steps."""
    return np.cumsum(rng.random(n_steps) < 0.1) % 3


def signals():
    rng = np.random.default_rng(0)
    cases = {}
    for n_steps, n_columns in [(150, 4), (1000, 2), (10_000, 10), _LARGEST]:
        means = rng.normal(size=(3, n_columns)) * 3
        X = means[_sticky_states(n_steps, rng)] + rng.normal(size=(n_steps, n_columns))
        cases[f"{n_steps:,} steps x {n_columns}"] = X, None
    return cases


def symbols():
    rng = np.random.default_rng(0)
    cases = {}
    for n_steps in (150, 1000, 10_000):
        X = 2 * _sticky_states(n_steps, rng) + rng.integers(4, size=n_steps)
        cases[f"{n_steps:,} symbols"] = X[:, None], None
    return cases
