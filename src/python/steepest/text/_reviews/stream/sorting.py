"""The external sort of rows by hash, which shuffles them and merges copies."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from steepest._base.types import Indices
from steepest.text._reviews.stream.row_files import RowFile
from steepest.text._reviews.stream.rows import HASH_BITS, ROW_SIZE, Grouping, Rows, merge_copies
from steepest.text._reviews.stream.spool import Folder, Tape

# Rows of this size in all are sorted in memory.
_SORTED_AT_ONCE = 1 << 23
_DIGIT_BITS = 8
_N_BUCKETS = 1 << _DIGIT_BITS


def sort_by_hash(
    parts: Iterable[Rows], grouping: Grouping, folder: Folder, shift: int = HASH_BITS
) -> Iterator[Rows]:
    """Yield the merged rows in order. All of ``parts`` is read before ``grouping`` is called.

    This is a radix sort: rows go to buckets on disk by the digit of their hash below the bit
    ``shift``. Small buckets are sorted with their neighbours, and a large one by its next digit.
    """
    parts = _gather(parts)
    leading = list(itertools.islice(parts, 2))
    if len(leading) < 2 or shift == 0:
        if leading:
            yield merge_copies(Rows.stacked([*leading, *parts]), grouping)
        return
    shift -= _DIGIT_BITS
    with Tape(folder) as tape:
        file = RowFile(tape)
        written = [_distribute(leading.pop(), shift, file) for _ in range(len(leading))]
        marks = np.array(written + [_distribute(rows, shift, file) for rows in parts])
        sizes = file.sizes(marks[:, :-1], marks[:, 1:], ROW_SIZE)
        for digits in _runs(sizes.sum(axis=0)):
            firsts, ends = marks[:, digits.start], marks[:, digits.stop]
            runs = list(_runs(sizes[:, digits].sum(axis=1)))
            # Merging first shrinks a bucket that is full of one text, which no digit would split.
            merged = (merge_copies(file.read(firsts[own], ends[own]), grouping) for own in runs)
            yield from sort_by_hash(merged, grouping, folder, shift) if len(runs) > 1 else merged


def _gather(parts: Iterable[Rows]) -> Iterator[Rows]:
    """Join neighbouring parts until there is enough to sort. No result is empty."""
    held, total = [], 0
    for part in parts:
        if not len(part.texts):
            continue
        held.append(part)
        total += int(part.sizes().sum())
        if total >= _SORTED_AT_ONCE:
            yield Rows.stacked(held)
            held, total = [], 0
    if held:
        yield Rows.stacked(held)


def _distribute(rows: Rows, shift: int, file: RowFile) -> Indices:
    """Write the rows by their digit above the bit ``shift``. Return the marks of the buckets."""
    digits = ((rows.hashes >> np.uint64(shift)) % _N_BUCKETS).astype(np.uint8)
    order = np.argsort(digits, kind="stable")
    return file.write(rows.take(order), np.searchsorted(digits[order], np.arange(_N_BUCKETS + 1)))


def _runs(sizes: Indices) -> Iterator[slice]:
    """Join neighbours while they can be sorted at once. A larger one is alone. None is empty."""
    first, total = 0, 0
    for place, size in enumerate(sizes.tolist()):
        if total + size > _SORTED_AT_ONCE:
            if total:
                yield slice(first, place)
            first, total = place, 0
        total += size
    if total:
        yield slice(first, len(sizes))
