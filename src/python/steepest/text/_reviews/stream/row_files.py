"""Rows on disk. Their texts lie as UTF-8, which threads write and read without the interpreter."""

import bisect
import itertools
import math
from collections.abc import Iterator

import numpy as np

from steepest._backends.stream import decode_strings, encode_strings
from steepest._base.types import AnyArray, Indices
from steepest.text._reviews.stream.rows import Rows
from steepest.text._reviews.stream.spool import Tape

_RECORDS, _TEXTS = range(2)


class RowFile:
    """A row's record has the number of bytes of each of its strings, and its other columns.

    A mark is the place of a row on the tape: where its record starts, and where its text.
    """

    def __init__(self, tape: Tape) -> None:
        self._tape = tape
        self._record: np.dtype[np.void]

    def write(self, rows: Rows, cuts: Indices) -> Indices:
        """Return the mark of the row at each cut, or of the end. There is at least one row."""
        texts = rows.texts.tolist()
        fields = () if isinstance(texts[0], str) else (len(texts[0]),)
        utf8, starts = encode_strings(itertools.chain.from_iterable(texts) if fields else texts)
        columns = rows._asdict() | {"texts": np.diff(starts).reshape(-1, *fields)}
        self._record = np.dtype([(name, own.dtype, own.shape[1:]) for name, own in columns.items()])
        records = np.empty(len(rows.texts), self._record)
        for name, own in columns.items():
            records[name] = own
        first_record = self._tape.append(records.view(np.uint8).data).start
        first_text = self._tape.append(utf8.data).start
        text_starts = starts[:: math.prod(fields)]
        return np.c_[first_record + cuts * records.itemsize, first_text + text_starts[cuts]]

    def sizes(self, firsts: Indices, ends: Indices, row_size: int) -> Indices:
        """Return the bytes of text between pairs of marks, plus a size for each row."""
        n_bytes = ends - firsts
        return n_bytes[..., _TEXTS] + n_bytes[..., _RECORDS] // self._record.itemsize * row_size

    def read(self, firsts: Indices, ends: Indices) -> Rows:
        """Return the rows between some pairs of marks, each pair from one call of `write`."""
        records = self._bytes(firsts, ends, _RECORDS).view(self._record)
        n_bytes = records["texts"]
        strings = decode_strings(self._bytes(firsts, ends, _TEXTS), np.r_[0, n_bytes.cumsum()])
        if n_bytes.ndim == 1:
            return _rows(np.fromiter(strings, object, len(records)), records)
        reviews = zip(*[iter(strings)] * n_bytes.shape[1], strict=True)
        return _rows(np.fromiter(reviews, object, len(records)), records)

    def read_without_texts(self, firsts: Indices, ends: Indices) -> Rows:
        records = self._bytes(firsts, ends, _RECORDS).view(self._record)
        return _rows(np.zeros(len(records), bool), records)

    def _bytes(self, firsts: Indices, ends: Indices, kind: int) -> AnyArray:
        return self._tape.read(list(map(range, firsts[:, kind].tolist(), ends[:, kind].tolist())))


def _rows(texts: AnyArray, records: AnyArray) -> Rows:
    return Rows(texts, *(records[name].copy() for name in Rows._fields[1:]))


class RowSpool:
    """A list of parts. Those that were written together are read together, to give threads work."""

    def __init__(self, tape: Tape) -> None:
        self._file = RowFile(tape)
        self._blocks: list[tuple[Indices, Indices]] = []  # the cuts between parts, and their marks
        self._n_before = [0]  # the parts before each block

    def append(self, rows: Rows, lengths: list[int]) -> None:
        """Keep the rows as parts of these lengths."""
        cuts = np.cumsum([0, *lengths])
        self._blocks.append((cuts, self._file.write(rows, cuts)))
        self._n_before.append(len(self) + len(lengths))

    def __len__(self) -> int:
        return self._n_before[-1]

    def __getitem__(self, number: int) -> Rows:
        block = bisect.bisect_right(self._n_before, number) - 1
        (_, marks), own = self._blocks[block], number - self._n_before[block]
        return self._file.read(marks[[own]], marks[[own + 1]])

    def __iter__(self) -> Iterator[Rows]:
        for cuts, marks in self._blocks:
            rows = self._file.read(marks[:1], marks[-1:])
            for first, end in itertools.pairwise(cuts.tolist()):
                yield rows.take(slice(first, end))

    def without_texts(self) -> Iterator[Rows]:
        return (self._file.read_without_texts(marks[:1], marks[-1:]) for _, marks in self._blocks)
