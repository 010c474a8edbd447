"""fastText's classifier, with word pairs and the settings of its tutorial for small data."""

import contextlib
import ctypes
import re

import numpy as np

from benchmarks.report import THREADS

_PREFIX = "__label__"
_M_PERTURB = -6  # glibc's option that fills new memory with the complement of a byte


@contextlib.contextmanager
def zeroed_memory():
    """On under ten threads, fastText leaves part of its first matrix as it finds it, NaN or not."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: None)
    mallopt(_M_PERTURB, 0xFF)
    try:
        yield
    finally:
        mallopt(_M_PERTURB, 0)


def as_words(text):
    """fastText cuts a text at its spaces only."""
    return " ".join(re.findall(r"\w+|\S", text.lower()))


def prepare_training(texts, labels, path):
    """Write the file, and return the call that trains on it."""
    import fasttext

    rows = np.random.default_rng(0).permutation(len(texts))
    path.write_text("".join(f"{_PREFIX}{labels[i]} {as_words(texts[i])}\n" for i in rows), "utf-8")
    settings = {"epoch": 25, "lr": 1.0, "wordNgrams": 2, "bucket": 200_000}

    @zeroed_memory()
    def train():
        return fasttext.train_supervised(str(path), thread=THREADS, verbose=0, **settings)

    return train


def accuracy(model, texts, labels):
    found, _ = model.predict([as_words(text) for text in texts])
    return np.mean(labels == [best.removeprefix(_PREFIX) for (best,) in found])
