"""Collapsed Gibbs sampling of topics."""

import heapq
import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from steepest._backends import topics as kernels
from steepest._base.config import thread_count
from steepest._base.draws import draw_from_rows, generator_of, random_key
from steepest._base.monitor import Monitor
from steepest._base.types import Block, Csr, Indices, Integers, Vector
from steepest.latent._corpus import total_tokens
from steepest.latent._threads import map_blocks, take_rows

_GRAIN = 20_000  # tokens worth a part; a thread takes two parts
_LEAST_BLOCK = 400  # tokens that a part of the documents shares with a part of the words
_HEAVY_SHARE = 1 / 32  # of a part's tokens
_COUNTS_IN_BLOCK = 1 << 15  # most of which are zero
_AVERAGED = 20  # sweeps, at most
_RECORDING_PERIOD = 10  # sweeps


class Sampler(NamedTuple):
    """Each part's rows of counts lie together, or a core would prefetch those of another."""

    state: kernels.GibbsState
    document_rows: Indices  # in the state's counts
    word_rows: Indices


def _rows_by_part(parts: Indices) -> Indices:
    rows = np.empty(len(parts), np.int32)
    rows[np.argsort(parts.astype(np.int16), kind="stable")] = np.arange(len(parts))
    return rows


def _deal(sizes: Vector, n_parts: int, generator: np.random.Generator) -> Indices:
    """Return a part for each document or word, so that the parts have about equally many tokens.

    The heavy ones go first, each to the lightest part. The others fill the parts up in a random
    order, so that the blocks are even too, however the corpus is sorted.
    """
    parts = np.zeros(len(sizes), np.int64)
    share = sizes.sum() / n_parts
    is_heavy = sizes > _HEAVY_SHARE * share
    heavy = np.flatnonzero(is_heavy)
    loads = [(0.0, part) for part in range(n_parts)]
    for item in heavy[np.argsort(-sizes[heavy], kind="stable")].tolist():
        load, part = loads[0]
        parts[item] = part
        heapq.heapreplace(loads, (load + float(sizes[item]), part))
    room = np.maximum(share - np.bincount(parts[heavy], sizes[heavy], n_parts), 0)
    light = generator.permutation(np.flatnonzero(~is_heavy))
    parts[light] = np.searchsorted(np.cumsum(room[:-1]), np.cumsum(sizes[light]))
    return parts


def _count_parts(n_tokens: int) -> int:
    worthwhile = min(n_tokens // _GRAIN, math.isqrt(n_tokens // _LEAST_BLOCK)) + 1
    return min(2 * thread_count(), worthwhile)


def _deal_corpus(X: Csr, n_parts: int, generator: np.random.Generator) -> tuple[Indices, Indices]:
    if n_parts == 1:
        return np.zeros(X.shape[0], np.int64), np.zeros(X.shape[1], np.int64)
    lengths, frequencies = X @ np.ones(X.shape[1]), np.ones(X.shape[0]) @ X
    return _deal(lengths, n_parts, generator), _deal(frequencies, n_parts, generator)


def first_sampler(
    X: Csr, k: int, alpha: float, beta: float, start: Block | None, source: np.random.RandomState
) -> Sampler:
    """Each token draws its first topic evenly, or by its word's weights in some topics."""
    n_parts = _count_parts(total_tokens(X))
    generator = generator_of(source)
    parts = _deal_corpus(X, n_parts, generator)
    block_starts, documents, words = kernels.arrange_tokens(X, *parts, n_parts)
    document_rows, word_rows = map(_rows_by_part, parts)
    if start is None:
        drawn: Indices = generator.integers(k, size=len(words), dtype=np.int32)
    else:
        drawn = draw_from_rows(start.T, words, generator).astype(np.int32)
    state = kernels.GibbsState(
        block_starts,
        take_rows(document_rows, documents),
        take_rows(word_rows, words),
        drawn,
        kernels.padded_zeros(X.shape[0], k, np.int32),
        kernels.padded_zeros(X.shape[1], k, np.int32),
        np.zeros(k, np.int64),
        alpha,
        beta,
        random_key(source),
    )
    kernels.count_tokens(state)
    return Sampler(state, document_rows, word_rows)


def _log_rising(counts: Indices | Integers, base: float) -> float:
    """Return the log of the product of base (base + 1) ... (base + count - 1), over all counts."""
    return float((gammaln(counts[counts > 0] + base) - gammaln(base)).sum())


def log_polya(counts: Integers, prior: float, size: int) -> float:
    """The log chance of sequences with these rows of counts, each under a symmetric Dirichlet."""

    def of_rows(rows: slice) -> float:
        lengths = counts[rows].sum(axis=1)
        return _log_rising(counts[rows], prior) - _log_rising(lengths, size * prior)

    return sum(map_blocks(of_rows, len(counts), counts.shape[1], _COUNTS_IN_BLOCK))


def _log_joint(state: kernels.GibbsState) -> float:
    counts = state.word_counts
    rising = map_blocks(
        lambda rows: _log_rising(counts[rows], state.beta),
        len(counts),
        counts.shape[1],
        _COUNTS_IN_BLOCK,
    )
    of_words = sum(rising) - _log_rising(state.totals, len(counts) * state.beta)
    of_topics = log_polya(state.document_counts, state.alpha, len(state.totals))
    return of_words + of_topics


def sample_topics(sampler: Sampler, n_sweeps: int, verbose: object) -> tuple[Block, list[float]]:
    """Return the topics' mean counts in the last sweeps, and the log joint after every tenth."""
    state = sampler.state
    # The last tenth of the sweeps is averaged.
    n_averaged = min(n_sweeps // 10 + 1, _AVERAGED)
    n_topics = len(state.totals)
    means = np.zeros((n_topics, len(state.word_counts)))

    def add_counts(words: slice) -> None:
        means[:, words] += state.word_counts[sampler.word_rows[words], :n_topics].T / n_averaged

    if n_sweeps == 0:
        add_counts(slice(None))
    with Monitor(verbose, "Gibbs", "sweeps", measure="log joint") as monitor:
        for sweep in monitor.over(range(n_sweeps)):
            kernels.gibbs_sweep(state, sweep * len(state.words))
            n_left = n_sweeps - 1 - sweep
            if n_left < n_averaged:
                map_blocks(add_counts, means.shape[1], n_topics, _COUNTS_IN_BLOCK)
            if n_left % _RECORDING_PERIOD == 0:
                monitor.record(_log_joint(state))
    return means, monitor.history
