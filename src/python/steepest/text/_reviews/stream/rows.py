"""Rows of a stream, and the hashes that give their order and tell their copies."""

import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple, TypeAlias

import numpy as np

from steepest._backends.stream import find_signs
from steepest._backends.text import Terms, Text, count_hashed, count_terms
from steepest._base.blocks import row_blocks
from steepest._base.parallel import parallel_map
from steepest._base.types import AnyArray, Indices, Mask, Vector
from steepest._predictor.reading import Reading, Review, joined_all
from steepest.text._reviews.copies import roles_of
from steepest.text._reviews.counting import term_kinds

# What a row takes in memory beside its text, in characters.
ROW_SIZE = 100
HASH_BITS = 64
_SIGNS = b"#$%&+/<=>"  # which tell "A+" from "A", though they make no word
_N_CODES = 2**31 - 1  # among which terms are hashed
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # Knuth's multiplier
_FLAG = np.dtype(bool)
_SUMMED_AT_ONCE = 1 << 17  # entries: with fewer, threads would wait for the interpreter's lock
# These bits of a hash tell near copies apart. The higher ones come from their wording.
_OWN_BITS = np.uint64(2**40 - 1)


class Rows(NamedTuple):
    texts: AnyArray  # of objects, each a string or a tuple of them
    hashes: AnyArray  # uint64, and equal among the copies of a text
    targets: AnyArray  # in the form that the task stores
    weights: Vector  # positive
    lengths: Indices  # in characters: of the text, or of the longest copy that it stands for

    @classmethod
    def of(
        cls, texts: list[Review], hashes: AnyArray, targets: AnyArray, weights: Vector
    ) -> "Rows":
        lengths = np.fromiter(map(len, joined_all(texts)), np.int64, len(texts))
        return cls(np.fromiter(texts, object, len(texts)), hashes, targets, weights, lengths)

    @classmethod
    def stacked(cls, parts: Iterable["Rows"]) -> "Rows":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, places: Indices | Mask | slice) -> "Rows":
        return Rows._make(column[places] for column in self)

    def sizes(self, row_size: int = ROW_SIZE) -> Indices:
        return self.lengths + row_size

    def firsts(self) -> Indices:
        """Return the first row of each distinct text. The rows of a text are neighbours."""
        return np.flatnonzero(self.are_firsts())

    def are_firsts(self) -> Mask:
        is_first = np.ones(len(self.hashes), bool)
        is_first[1:] = self.hashes[1:] != self.hashes[:-1]
        return is_first

    def text_numbers(self) -> Indices:
        """Number each row's distinct text."""
        return np.cumsum(self.are_firsts()) - 1

    def text_weights(self) -> Vector:
        """Return the weight of each distinct text."""
        return np.add.reduceat(self.weights, self.firsts())

    def distinct_texts(self) -> list[Review]:
        return self.texts[self.firsts()].tolist()


def hash_texts(reading: Reading, texts: list[Review], key: int) -> AnyArray:
    """Copies get the same hash. Near copies get neighbouring ones, so a cut seldom parts them."""
    reading = reading.changed(characters="none", stem_lengths=())
    items = list(reading.items(texts))
    own, wordings = _hash_contents(reading, items, texts, key), _hash_wordings(reading, items, key)
    return np.where(wordings == 0, own, (wordings & ~_OWN_BITS) | (own & _OWN_BITS))


def _hash_wordings(reading: Reading, items: list[Text], key: int) -> AnyArray:
    """Hash each text's set of words, without emoji or punctuation. A text with none gets zero."""
    words = reading.changed(max_n=reading.analyzer.min_n)
    tally = count_terms(words.analyzer, items, rows=True, totals=False)
    terms = Terms(*tally.terms)
    is_wording = roles_of(terms, term_kinds(terms, words)).is_wording
    marks = _scrambled(terms.checksums(), key) * is_wording
    indptr, columns, _ = tally.take_matrix(np.arange(terms.size, dtype=np.int32), _FLAG)
    sums = _row_sums(indptr, columns, marks.take)
    return _scrambled(sums, key) * (sums != 0)


def _hash_contents(reading: Reading, items: list[Text], texts: list[Review], key: int) -> AnyArray:
    """Hash each text's set of words, phrases and signs, or the text itself if it has no word."""
    indptr, codes, _ = count_hashed(reading.analyzer, items, _N_CODES, False, _FLAG)
    hashes = _row_sums(indptr, codes, lambda own: _scrambled(own, key))
    hashes += find_signs(joined_all(texts), _SIGNS)
    wordless = np.flatnonzero(np.diff(indptr) == 0)
    checksums = [zlib.crc32(ascii(texts[row]).encode()) for row in wordless]
    hashes[wordless] = np.array(checksums, np.uint64)
    return _scrambled(hashes, key)


def _row_sums(
    indptr: Indices, columns: Indices, marks_of: Callable[[Indices], AnyArray]
) -> AnyArray:
    """Add up the marks of each row's columns, modulo 2^64."""

    def sums_in(rows: slice) -> AnyArray:
        starts = indptr[rows.start : rows.stop + 1]
        running = np.zeros(starts[-1] - starts[0] + 1, np.uint64)
        np.cumsum(marks_of(columns[starts[0] : starts[-1]]), out=running[1:])
        return np.diff(running[starts - starts[0]])

    n_rows = len(indptr) - 1
    blocks = row_blocks(n_rows, len(columns) // n_rows + 1, entries=_SUMMED_AT_ONCE)
    return np.concatenate(parallel_map(sums_in, list(blocks)))


def _scrambled(numbers: AnyArray, key: int) -> AnyArray:
    bits = numbers.astype(np.uint64) + np.uint64(key)
    for _ in range(2):
        bits *= _GOLDEN_RATIO
        bits ^= bits >> np.uint64(HASH_BITS // 2)
    return bits


# Numbers the targets of some rows. The copies of a text that share a number become one row.
Grouping: TypeAlias = Callable[[AnyArray], Indices]


def merge_copies(rows: Rows, grouping: Grouping) -> Rows:
    """Sort by hash, and make one row of the copies that agree. Their order has no effect."""
    groups = grouping(rows.targets)
    order = np.lexsort((groups, rows.hashes))
    rows, groups = rows.take(order), groups[order]
    is_first = rows.are_firsts()
    is_first[1:] |= groups[1:] != groups[:-1]
    firsts = np.flatnonzero(is_first)
    weights, targets = np.add.reduceat(rows.weights, firsts), rows.targets[firsts]
    if targets.dtype.kind == "f":
        own = np.cumsum(is_first) - 1
        # A mean of departures leaves equal scores exactly as they are.
        departures = (rows.targets - targets[own]) * (rows.weights / weights[own])
        targets = targets + np.add.reduceat(departures, firsts)
    texts = np.minimum.reduceat(rows.texts, firsts)
    lengths = np.maximum.reduceat(rows.lengths, firsts)
    return Rows(texts, rows.hashes[firsts], targets, weights, lengths)


def rebatch(parts: Iterable[Rows], size: int, row_size: int = ROW_SIZE) -> Iterator[Rows]:
    """Cut sorted rows into batches of about a size, with all the rows of a text in one.

    The cuts do not depend on where the parts end. No batch is empty.
    """

    def numbered_pieces() -> Iterator[tuple[int, Rows]]:
        done = 0
        for rows in parts:
            firsts, sizes = rows.firsts(), rows.sizes(row_size)
            starts = done + np.cumsum(sizes) - sizes
            numbers, places = np.unique(starts[firsts] // size, return_index=True)
            bounds = itertools.pairwise([*firsts[places], len(sizes)])
            for number, (first, last) in zip(numbers, bounds, strict=True):
                yield number, rows.take(slice(first, last))
            done += int(sizes.sum())

    for _, pieces in itertools.groupby(numbered_pieces(), itemgetter(0)):
        yield Rows.stacked(piece for _, piece in pieces)
