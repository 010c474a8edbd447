"""The nets that race, each with its data."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import StandardScaler

from benchmarks.data_sets import fashion_or_skip
from examples.imdb import load_imdb
from steepest import neural
from steepest.text import TokenVectorizer

N_WORDS = 20_000
MAX_LENGTH = 256


@functools.cache
def pixels():
    """Like the three below, this returns the training X and y, then the held-out ones."""
    return fashion_or_skip()


def standardised(n_rows):
    X, y, X_held, y_held = pixels()
    scaler = StandardScaler().fit(X[:n_rows])
    return scaler.transform(X[:n_rows]), y[:n_rows], scaler.transform(X_held), y_held


def images():
    X, y, X_held, y_held = pixels()
    return X.reshape(-1, 28, 28, 1), y, X_held.reshape(-1, 28, 28, 1), y_held


@functools.cache
def word_ids():
    train, held = load_imdb()
    tokens = TokenVectorizer(MAX_LENGTH, max_features=N_WORDS - 1)
    X, X_held = tokens.fit_transform(train.texts), tokens.transform(held.texts)
    return X, train.scores.astype(np.int64), X_held, held.scores.astype(np.int64)


class Case(NamedTuple):
    title: str
    layers: list
    batch_size: int
    load: Callable
    n_rows: int  # of the training rows, in whole batches

    @property
    def name(self):
        return f"{self.title}, batch {self.batch_size}"

    def data(self):
        X, y, *held = self.load()
        return X[: self.n_rows], y[: self.n_rows], *held

    def network(self, **options):
        usual = {"batch_size": self.batch_size, "max_iter": 1, "random_state": 0}
        return neural.Network(self.layers, loss="cross_entropy", **usual | options)


def dense(widths, batch_size, n_rows, tanh=False):
    activation = neural.Tanh() if tanh else neural.ReLU()
    hidden = [layer for width in widths for layer in (neural.Dense(width), activation)]
    title = "-".join(map(str, [784, *widths, 10])) + " with tanh on standardised pixels" * tanh
    load = functools.partial(standardised, n_rows) if tanh else pixels
    return Case(title, [*hidden, neural.Dense(10)], batch_size, load, n_rows)


def convolutional():
    pool = neural.ReLU(), neural.MaxPool2D(2)
    head = neural.Flatten(), neural.Dense(128), neural.ReLU(), neural.Dense(10)
    layers = [neural.Conv2D(16, 3), *pool, neural.Conv2D(32, 3), *pool, *head]
    title = "convolutions of 16 and 32 with pooling, then 128-10"
    return Case(title, layers, 128, images, 10_240)


def residual():
    convolution, norm, relu = (
        neural.Conv2D(16, 3, padding="same"),
        neural.BatchNorm(),
        neural.ReLU(),
    )
    block = neural.MaxPool2D(2), neural.Residual([convolution, norm, relu, convolution, norm]), relu
    layers = [convolution, relu, *block, *block, neural.Flatten(), neural.Dense(10)]
    title = "a convolution and two residual blocks of 16, with batch normalisation"
    return Case(title, layers, 64, images, 5120)


def text():
    words = neural.Embedding(N_WORDS, 64), neural.Conv1D(128, 3), neural.ReLU()
    layers = [*words, neural.GlobalMaxPool(), neural.Dense(2)]
    title = "embedding of 64, 128 filters of width 3 and a global pool"
    return Case(title, layers, 32, word_ids, 20_000)


CASES = {
    "small": dense([100], 32, 60_000),
    "medium": dense([256, 128], 128, 59_904),
    "wide": dense([1024, 1024], 256, 10_240),
    "small_tanh": dense([100], 32, 60_000, tanh=True),
    "wide_tanh": dense([1024, 1024], 256, 10_240, tanh=True),
    "convolutional": convolutional(),
    "residual": residual(),
    "text": text(),
}
