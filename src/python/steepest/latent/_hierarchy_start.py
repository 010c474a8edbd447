"""Where a chain over trees starts.

A chain is slow to rebuild the upper levels of a tree, because every token's level has adapted to
them. Two documents are the more alike the more nodes their paths share, so a clustering of the
documents finds those levels directly.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform
from scipy.special import gammaln

from steepest._base.draws import draw_from_rows, normalized
from steepest._base.entries import row_of_entries
from steepest._base.types import Block, Csr, Indices, Integers, Vector
from steepest.latent._gibbs import log_polya
from steepest.latent._threads import map_blocks

_MAX_CLUSTERED = 1000  # documents, as the clustering compares every pair
_SIMILARITY_STEPS = 256  # similarities, which lie between 0 and 1, are rounded to so many steps
_EM_ITERATIONS = 20
_LEVEL_SPREAD = 0.5  # of a word's tokens, about the level that its frequency suggests
_LEAST_SHARE = 0.01  # EM is slow to raise a share from near zero
_PAIRS_IN_BLOCK = 2**20  # of a document and a leaf


class _Dendrogram(NamedTuple):
    """Of n documents. Merge i makes cluster n + i."""

    members: list[Indices]  # of each cluster
    children: Integers  # of each merge
    similarities: Vector  # the mean over the pairs of documents that each merge joins
    n_pairs: Vector


def first_paths(counts: Csr, depth: int, eta: float, generator: np.random.Generator) -> Integers:
    """Cluster a sample of the documents into a tree, and give each document its nearest leaf."""
    lengths = counts.sum(axis=1)
    sample = generator.permutation(np.flatnonzero(lengths))[:_MAX_CLUSTERED]
    if depth == 1 or len(sample) < 2:
        return np.tile(np.arange(depth), (len(lengths), 1))
    # The roots of a document's frequencies form a unit vector, which no common word dominates.
    points = (sp.diags_array(1 / np.maximum(lengths, 1)) @ counts).sqrt()
    paths = _cut(_ward(points[sample]), counts[sample], depth, eta)
    branches, leaves, sizes = np.unique(paths, axis=0, return_inverse=True, return_counts=True)
    leaves = leaves.ravel()
    centres = sp.csr_array((1 / sizes[leaves], (leaves, np.arange(len(sample))))) @ points[sample]
    return branches[_nearest(points, centres.T.toarray(order="C"))]


def _nearest(points: Csr, centres: Block) -> Indices:
    """Return the nearest column of ``centres`` to each point."""
    half_squares = (centres**2).sum(axis=0) / 2

    def of_rows(rows: slice) -> Indices:
        return (points[rows] @ centres - half_squares).argmax(axis=1)

    return np.concatenate(map_blocks(of_rows, points.shape[0], len(half_squares), _PAIRS_IN_BLOCK))


def _ward(points: Csr) -> _Dendrogram:
    products = (points @ points.T).toarray()
    distances = np.sqrt(np.maximum(2 - 2 * squareform(products, checks=False), 0))
    children = linkage(distances, "ward")[:, :2].astype(np.int64)
    members = list(np.arange(len(products))[:, None])
    sums = list(products)  # of each cluster's rows
    totals, n_pairs = np.empty((2, len(children)))
    for merge, (left, right) in enumerate(children):
        totals[merge] = sums[left][members[right]].sum()
        n_pairs[merge] = len(members[left]) * len(members[right])
        members.append(np.concatenate([members[left], members[right]]))
        sums.append(sums[left] + sums[right])
    return _Dendrogram(members, children, totals / n_pairs, n_pairs)


def _cut(dendrogram: _Dendrogram, counts: Csr, depth: int, eta: float) -> Integers:
    """Return the documents' paths. The less alike two clusters, the nearer the root they part."""
    n_documents = counts.shape[0]
    grades = _grades(dendrogram.similarities, dendrogram.n_pairs, depth)
    paths = np.tile(np.arange(depth), (n_documents, 1))
    n_nodes = depth
    pending = [(len(dendrogram.members) - 1, 1)]  # a cluster, and the first level where it may part
    while pending:
        cluster, level = pending.pop()
        merge = cluster - n_documents
        if merge < 0 or grades[merge] == grades.max():
            continue
        left, right = dendrogram.children[merge]
        if not _differ(counts[dendrogram.members[left]], counts[dendrogram.members[right]], eta):
            continue
        level = max(level, grades[merge] + 1)
        paths[dendrogram.members[right], level:] = n_nodes + np.arange(depth - level)
        n_nodes += depth - level
        pending += [(left, level), (right, level)]
    return paths


def _differ(left: Csr, right: Csr, eta: float) -> bool:
    """Return whether two groups of documents are likelier with a topic each than with one.

    Only the words that they use count. A large vocabulary would forbid every small leaf.
    """
    sizes = np.array([left.shape[0], right.shape[0]])
    pooled = np.array([left.sum(axis=0), right.sum(axis=0)], np.int64)
    pooled = pooled[:, pooled.any(axis=0)]
    n_words = pooled.shape[1]
    apart = gammaln(sizes).sum() + log_polya(pooled, eta, n_words)
    together = gammaln(sizes.sum()) + log_polya(pooled.sum(axis=0, keepdims=True), eta, n_words)
    return bool(apart > together)


def _grades(similarities: Vector, weights: Vector, n_grades: int) -> Indices:
    """Group the similarities, from low to high, with the least weighted squared error.

    This is k-means on a line, which dynamic programming solves exactly.
    """
    values, places = np.unique(np.round(similarities * _SIMILARITY_STEPS), return_inverse=True)
    masses = np.bincount(places, weights)
    mass_below = np.append(0, np.cumsum(masses))
    sum_below = np.append(0, np.cumsum(masses * values))
    # A group of values[begin:end] lowers the error by its squared sum over its mass.
    begin, end = np.triu_indices(len(values) + 1, 1)
    gains = np.full((len(values) + 1,) * 2, -np.inf)
    sums = sum_below[end] - sum_below[begin]
    gains[begin, end] = sums**2 / (mass_below[end] - mass_below[begin])
    best = gains[0]
    last_begins = []
    for _ in range(min(n_grades, len(values)) - 1):
        extended = best[:, None] + gains
        last_begins.append(extended.argmax(axis=0))
        best = extended.max(axis=0)
    grades = np.zeros(len(values), np.int64)
    boundary = len(values)
    for begins in reversed(last_begins):
        boundary = begins[boundary]
        grades[boundary:] += 1
    return grades[places]


def first_levels(
    starts: Indices, words: Indices, paths: Integers, generator: np.random.Generator
) -> Indices:
    """Fit the topics by EM, with equal shares for the levels, and draw the tokens' levels."""
    # The tokens of one word under one leaf are alike, and form a cell.
    documents = row_of_entries(starts)
    n_words = int(words.max()) + 1
    _, firsts, cells, sizes = np.unique(
        paths[documents, -1] * n_words + words,
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    nodes = paths[documents[firsts]]
    _, entries = np.unique(nodes * n_words + words[firsts, None], return_inverse=True)
    entries = entries.reshape(nodes.shape)
    shares = _shares_by_frequency(words, paths.shape[1])[words[firsts]]
    for _ in range(_EM_ITERATIONS):
        expected = (shares * sizes[:, None]).ravel()
        of_word = np.bincount(entries.ravel(), expected)
        totals = np.bincount(nodes.ravel(), expected)
        shares = normalized(of_word[entries] / totals[nodes])
    return draw_from_rows(shares, cells, generator).astype(np.int32)


def _shares_by_frequency(words: Indices, depth: int) -> Block:
    """Frequent words tend to lie near the root. Where a path does not branch, only this says so."""
    counts = np.bincount(words)
    order = np.argsort(-counts, kind="stable")
    midpoints = np.cumsum(counts[order]) - counts[order] / 2
    places = np.empty(len(counts))
    places[order] = midpoints / len(words) * depth - 0.5
    gaps = (places[:, None] - np.arange(depth)) / _LEVEL_SPREAD
    return normalized(np.exp(-(gaps**2) / 2) + _LEAST_SHARE)
