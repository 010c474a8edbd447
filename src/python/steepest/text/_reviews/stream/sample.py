"""Samples of a stream whose rows are in the order of their hashes, which is a random one."""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from steepest._base.types import Csr, Indices
from steepest._predictor import Reading
from steepest.text._reviews.characters import choose_reading
from steepest.text._reviews.contract import Settings
from steepest.text._reviews.stream.row_files import RowSpool
from steepest.text._reviews.stream.rows import Rows
from steepest.text._reviews.stream.terms import count_terms, repeated

# The rows that stand for the strata are at most about so many, of so many characters.
_MOST_ROWS, _MOST_SIZE = 3000, 1 << 22
# But each stratum has at least this many, unless their texts are very long.
_LEAST_QUOTA = 5
_FEWEST_TEXTS = 10
# The limits of the search's sample. A size is in characters, and an entry is a term in a text.
_SAMPLE_TEXTS, _SAMPLE_SIZE, _SAMPLE_ENTRIES = 30_000, 40_000_000, 12_000_000
_SAMPLE_TERMS = 1 << 21
_SAMPLE_WEIGHTS = 1 << 25  # the terms that a fit keeps, times the outputs
_SAMPLE_OUTPUTS = 1 << 22  # texts times outputs


class Stream(NamedTuple):
    """The distinct texts, in the order of their hashes."""

    spool: RowSpool | list[Rows]
    representatives: Rows
    n_texts: int


class Scanning(NamedTuple):
    reading: Reading
    density: float  # entries for each character

    def size_of(self, n_entries: int, most_size: int) -> int:
        """Return how many characters give so many entries, up to a limit."""
        return int(min(n_entries / self.density, most_size))


class Representatives:
    """The first rows of each stratum, such as a label, so that a sample misses no rare one."""

    def __init__(self) -> None:
        self._parts: list[tuple[Rows, Indices]] = []  # rows, and their ranks in their strata
        self._n_seen: Indices = np.zeros(0, np.int64)
        self._quota = self._size = 0

    def add(self, rows: Rows, strata: Csr) -> None:
        if not self._quota:
            self._n_seen = np.zeros(strata.shape[1], np.int64)
            self._quota = max(_MOST_ROWS // strata.shape[1], _LEAST_QUOTA)
        ranks = self._ranks(rows, strata)
        self._keep(rows, ranks)
        while self._size > _MOST_SIZE and self._quota > 1:
            parts, self._parts, self._size = self._parts, [], 0
            self._quota //= 2
            for part in parts:
                self._keep(*part)

    def _ranks(self, rows: Rows, strata: Csr) -> Indices:
        """For each row, the fewest rows that came before its text in any one of its strata."""
        by_stratum = strata.tocsc()
        counts = np.diff(by_stratum.indptr)
        earlier = np.repeat(self._n_seen - by_stratum.indptr[:-1], counts)
        self._n_seen += counts
        texts = rows.text_numbers()
        ranks = np.full(len(texts), self._quota)
        np.minimum.at(ranks, texts[by_stratum.indices], earlier + np.arange(by_stratum.nnz))
        return ranks[texts]

    def _keep(self, rows: Rows, ranks: Indices) -> None:
        is_kept = ranks < self._quota
        if is_kept.any() or not self._parts:
            kept = rows.take(is_kept)
            self._parts.append((kept, ranks[is_kept]))
            self._size += int(kept.sizes().sum())

    def rows(self) -> Rows:
        """Return the first of each stratum, then the second, and so on."""
        parts, ranks = zip(*self._parts, strict=True)
        return Rows.stacked(parts).take(np.argsort(np.concatenate(ranks), kind="stable"))


def scan_sample(settings: Settings, stream: Stream, n_outputs: int) -> tuple[Rows, Scanning]:
    """Return a sample, and how it says that texts should be read."""
    most_texts = min(_SAMPLE_TEXTS, _SAMPLE_OUTPUTS // n_outputs)
    sample = draw_sample(stream.representatives, stream.spool, most_texts, _SAMPLE_SIZE)
    reading, first = choose_reading(settings, sample.distinct_texts()), stream.spool[0]
    n_entries = int(count_terms(reading, first.texts.tolist()).text_counts.sum())
    scanning = Scanning(reading, max(n_entries, 1) / int(first.sizes().sum()))
    sample = _first_texts(sample, most_texts, scanning.size_of(_SAMPLE_ENTRIES, _SAMPLE_SIZE))
    return sample, scanning


def search_sample(sample: Rows, scanning: Scanning, n_outputs: int) -> Rows:
    """Return as much of the sample as can be fitted in memory."""
    most_terms = _SAMPLE_WEIGHTS // n_outputs
    if scanning.density * sample.sizes().sum() > min(most_terms, _SAMPLE_TERMS):
        return _with_few_terms(sample, scanning.reading, most_terms)
    return sample


def _with_few_terms(sample: Rows, reading: Reading, most_terms: int) -> Rows:
    """Grow a part of the sample for as long as its terms, and those that a fit keeps, are few."""
    n_texts = len(sample.firsts())
    parts = [
        _first_texts(sample, max(math.ceil(share * n_texts), _FEWEST_TEXTS), _SAMPLE_SIZE)
        for share in (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)
    ]
    for smaller, part in itertools.pairwise(parts):
        counts = count_terms(reading, part.distinct_texts())
        if counts.terms.size > _SAMPLE_TERMS or repeated(counts, reading).terms.size > most_terms:
            return smaller
    return sample


def draw_sample(
    representatives: Rows, stream: Iterable[Rows], most_texts: int, most_size: int
) -> Rows:
    """Return the representatives, and then the first other texts of the stream, to either limit."""
    parts = [representatives]
    n_texts, size = len(representatives.firsts()), int(representatives.sizes().sum())
    taken = np.sort(representatives.hashes)
    for rows in stream:
        if n_texts >= most_texts or size >= most_size:
            break
        is_new = taken.searchsorted(rows.hashes) == taken.searchsorted(rows.hashes, "right")
        parts.append(rows.take(is_new))
        n_texts += len(parts[-1].firsts())
        size += int(parts[-1].sizes().sum())
    return _first_texts(Rows.stacked(parts), most_texts, most_size)


def last_texts(stream: RowSpool | list[Rows], most_texts: int, most_size: int) -> Rows:
    """Return the last texts of the stream, to either limit."""
    backwards = (
        stream[number].take(slice(None, None, -1)) for number in reversed(range(len(stream)))
    )
    return draw_sample(stream[0].take(slice(0)), backwards, most_texts, most_size)


def _first_texts(rows: Rows, most_texts: int, most_size: int) -> Rows:
    """Cut the rows at either limit. However long they are, a few texts remain."""
    texts = rows.text_numbers()
    n_fitting = int(np.searchsorted(np.cumsum(np.bincount(texts, rows.sizes())), most_size))
    return rows.take(texts < min(max(n_fitting, _FEWEST_TEXTS), most_texts))
