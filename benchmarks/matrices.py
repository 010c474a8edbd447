"""The matrices on which the linear models are timed. Those of text have labels of 0 and 1."""

import functools
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from examples.imdb import load_imdb, load_sentences
from steepest.text import TfidfVectorizer

_FOLDER = Path(__file__).parent.parent / ".data"
# The share of a row's entries that each of its variants keeps.
_KEPT = 0.8


def _cached(name, load, **options):
    matrix_path, labels_path = _FOLDER / f"{name}.npz", _FOLDER / f"{name}.npy"
    if not labels_path.exists():
        train, _ = load()
        X = TfidfVectorizer(**options).fit_transform(train.texts)
        sp.save_npz(matrix_path, X, compressed=False)
        np.save(labels_path, train.scores)
    return sp.load_npz(matrix_path), np.load(labels_path)


def imdb_tfidf():
    """The words of 20,000 long reviews."""
    return _cached("imdb_tfidf", load_imdb)


def character_ngrams():
    """The runs of two to five characters in 7,000 sentences."""
    return _cached("character_ngrams", load_sentences, analyzer="char_wb", ngram_range=(2, 5))


def tenfold(X, y):
    """Ten variants of each row. Exact copies would make the problem no harder than the first."""
    rng = np.random.default_rng(0)
    variants = sp.vstack([X] * 10, format="csr")
    variants.data *= rng.random(variants.nnz, dtype=np.float32) < _KEPT
    variants.eliminate_zeros()
    return normalize(variants, copy=False), np.tile(y, 10)


@functools.cache
def dense_data(dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 200))
    y = X @ rng.normal(size=200) + rng.normal(size=200_000)
    return X.astype(dtype, copy=False), y.astype(dtype)
