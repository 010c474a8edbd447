"""Matrices of word counts, and what topic models report about them."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Protocol, TypeAlias

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from steepest._base.draws import draw_from_rows
from steepest._base.parameters import check_integer
from steepest._base.types import Block, Csr, Indices, Integers, Labels, MatrixLike, Vector
from steepest._validation.data import check_features
from steepest.latent._threads import ARITHMETIC, map_blocks

MAX_TOKENS = 2**31 - 1
MAX_COUNTS = 2 * 10**9  # topics times words or documents
_MAX_COUNT = 1e100
_SORTING_COST = 64  # of an entry, in columns of a mask


class Vectorizer(Protocol):
    def get_feature_names_out(self) -> Labels: ...


# A fitted vectoriser, or each word's column, or each column's word.
Vocabulary: TypeAlias = Vectorizer | Mapping[str, int] | Sequence[Hashable] | Labels


def check_counts(model: BaseEstimator, X: MatrixLike, *, reset: bool) -> Csr:
    checked = check_features(model, X, reset=reset)
    if isinstance(checked, np.ndarray):
        counts = _nonzero_entries(checked)
    else:
        counts = sp.csr_array(checked, copy=True).astype(np.float64, copy=False)
        counts.sum_duplicates()
        counts.eliminate_zeros()
    if counts.data.min(initial=0) < 0:
        raise ValueError("Negative values in data: X must hold counts of words.")
    if counts.data.max(initial=0) > _MAX_COUNT:
        raise ValueError("X holds counts above 1e100.")
    return counts


def _nonzero_entries(X: Block) -> Csr:
    """SciPy's own conversion takes longer than the inference of a document."""
    rows, words = np.nonzero(X)
    starts = np.searchsorted(rows, np.arange(len(X) + 1))
    return sp.csr_array((X[rows, words].astype(np.float64, copy=False), words, starts), X.shape)


def used_words(X: Csr) -> tuple[Indices | slice, Csr]:
    """Return some columns that hold all of X's entries, and X with those alone.

    A few documents then cost in proportion to their own words, not to the vocabulary.
    """
    if not 0 < X.nnz < X.shape[1]:
        return slice(None), X
    words: Indices
    places: Indices
    if X.nnz * _SORTING_COST < X.shape[1]:
        words, places = np.unique(X.indices, return_inverse=True)
    else:
        is_used = np.zeros(X.shape[1], bool)
        is_used[X.indices] = True
        words = np.flatnonzero(is_used)
        numbers = np.empty(X.shape[1], X.indices.dtype)
        numbers[words] = np.arange(len(words))
        places = numbers.take(X.indices)
    return words, sp.csr_array((X.data, places, X.indptr), (X.shape[0], len(words)))


def is_whole(X: Csr) -> bool:
    def are_whole(entries: slice) -> bool:
        return bool((X.data[entries] == np.floor(X.data[entries])).all())

    return all(map_blocks(are_whole, X.nnz, 1, ARITHMETIC))


def total_tokens(X: Csr) -> int:
    """Return the number of tokens, if a sampler can take them."""
    total = X.data.sum()
    if not is_whole(X) or total > MAX_TOKENS:
        raise ValueError(
            f"X must hold whole counts, at most {MAX_TOKENS:,} in all, for Gibbs sampling."
        )
    return int(total)


def tokens_of(X: Csr) -> tuple[Indices, Indices]:
    """Return where each document starts, and a word for each of its tokens."""
    total_tokens(X)
    counts = X.data.astype(np.int64)
    entry_starts = np.r_[0, np.cumsum(counts)]
    return entry_starts[X.indptr], np.repeat(X.indices.astype(np.int32), counts)


def halves(X: Csr) -> tuple[Csr, Csr]:
    """Deal each document's tokens, in order of word, to two halves in turn."""

    def dealt_first(count: Vector) -> Vector:
        return count // 2 + np.minimum(count % 2, 1)

    sums = np.r_[0, np.cumsum(X.data % 2)]
    before = sums[:-1] - np.repeat(sums[X.indptr[:-1]], np.diff(X.indptr))
    first = np.clip(dealt_first(before + X.data) - dealt_first(before), 0, X.data)
    seen = sp.csr_array((first, X.indices, X.indptr), X.shape)
    held = sp.csr_array((X.data - first, X.indices, X.indptr), X.shape)
    return seen, held


def names_of(model: BaseEstimator, vocabulary: Vocabulary | None) -> list[Hashable]:
    """Return each column's word. With no vocabulary, it is the column's name or number."""
    names: object = vocabulary
    if vocabulary is not None and hasattr(vocabulary, "get_feature_names_out"):
        names = vocabulary.get_feature_names_out()
    elif isinstance(vocabulary, dict):
        names = sorted(vocabulary, key=vocabulary.__getitem__)
    elif vocabulary is None:
        names = getattr(model, "feature_names_in_", range(model.n_features_in_))
    words = np.asarray(names, dtype=object)
    if words.shape != (model.n_features_in_,):
        raise ValueError(f"vocabulary must name each of the {model.n_features_in_} columns.")
    return words.tolist()


def top_columns(topics: Block, n: int) -> Integers:
    return np.argsort(-topics, axis=1, kind="stable")[:, : check_integer("n", n)]


def top_words(model: BaseEstimator, vocabulary: Vocabulary | None, n: int) -> list[list[Hashable]]:
    names = names_of(model, vocabulary)
    return [[names[j] for j in row] for row in top_columns(model.components_, n)]


def coherence(X: Csr, tops: Integers, measure: str) -> Vector:
    """Average over each topic's pairs of top words, by the documents that hold them."""
    n_documents = X.shape[0]
    present = (X > 0).tocsc().astype(np.float64)
    later, earlier = np.tril_indices(tops.shape[1], -1)
    scores = []
    for words in tops:
        columns = present[:, words]
        both = (columns.T @ columns).toarray()
        alone = np.maximum(both.diagonal(), 1)
        joint = both[later, earlier]
        if measure == "umass":
            pair_scores = np.log((joint + 1) / alone[earlier])
        else:
            pair_scores = _npmi(joint, alone[later] * alone[earlier], n_documents)
        scores.append(pair_scores.mean())
    return np.array(scores)


def _npmi(joint: Vector, products: Vector, n_documents: int) -> Vector:
    """Return normalised pointwise mutual information, with its limits where it is 0 / 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.log(joint * n_documents / products) / np.log(n_documents / joint)
    return np.select([joint == 0, joint == n_documents], [-1, 1], ratios)


def draw_documents(
    topics: Block, mixtures: Block, length: int, generator: np.random.Generator
) -> Csr:
    documents = np.repeat(np.arange(len(mixtures)), check_integer("length", length))
    token_topics = draw_from_rows(mixtures, documents, generator)
    words = draw_from_rows(topics, token_topics, generator)
    ones = np.ones(len(words), np.int64)
    return sp.csr_array((ones, (documents, words)), shape=(len(mixtures), topics.shape[1]))
