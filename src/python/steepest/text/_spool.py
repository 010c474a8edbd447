"""Hashed texts on disk, which can be read again in any order."""

import contextlib
import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from steepest._types import Csr, Indices, Vector

# A batch is read in strips of about this many entries, so it mixes rows from all over the input.
_STRIP, _STRIPS_IN_BATCH = 1 << 14, 1 << 9


class Batch(NamedTuple):
    presence: Csr
    targets: Vector
    duals: Vector


class Spool:
    """A strip is its rows' duals, targets and lengths as float64, and then their columns."""

    def __init__(self, file: Any, n_columns: int) -> None:
        self._file, self._n_columns = file, n_columns
        self._strips: list[Indices] = []  # rows of the offset, the rows and the entries

    def add(self, presence: Csr, targets: Vector, generator: np.random.Generator) -> None:
        order = generator.permutation(len(targets))
        presence, targets, strips = presence[order], targets[order], []
        starts, lengths = presence.indptr, np.diff(presence.indptr)
        cuts = np.flatnonzero(
            np.diff((starts[:-1] + 6 * np.arange(len(order))) // _STRIP, prepend=-1)
        )
        for first, last in zip(cuts, [*cuts[1:], len(order)], strict=True):
            strips.append((self._file.tell(), last - first, starts[last] - starts[first]))
            self._file.write(
                np.array([np.zeros(last - first), targets[first:last], lengths[first:last]])
            )
            self._file.write(
                presence.indices[starts[first] : starts[last]].astype(np.int32, copy=False)
            )
        self._strips.append(np.array(strips, np.int64))

    def batches(self, generator: np.random.Generator) -> Iterator[Batch]:
        """Yield every row once. Changes to a batch's duals are written back."""
        strips = generator.permutation(np.concatenate(self._strips))
        for group in np.array_split(strips, -(-len(strips) // _STRIPS_IN_BATCH)):
            offsets, n_rows, n_entries = group[group[:, 0].argsort()].T
            columns, heads = np.empty(n_entries.sum(), np.int32), [np.empty((3, n)) for n in n_rows]
            parts = np.split(columns, n_entries.cumsum()[:-1])
            for offset, head, part in zip(offsets, heads, parts, strict=True):
                self._file.seek(offset)
                self._file.readinto(head)
                self._file.readinto(part)
            duals, targets, lengths = np.hstack(heads)
            arrays = (
                np.ones(len(columns), bool),
                columns,
                np.r_[0, lengths.cumsum()].astype(np.int32),
            )
            yield Batch(sp.csr_array(arrays, shape=(len(duals), self._n_columns)), targets, duals)
            for offset, part in zip(offsets, np.split(duals, n_rows.cumsum()[:-1]), strict=True):
                self._file.seek(offset)
                self._file.write(part)


@contextlib.contextmanager
def spool_in(folder: Any, n_columns: int) -> Iterator[Spool]:
    """The file has no name, so it is gone however the process ends."""
    with tempfile.TemporaryFile(dir=folder) as file:
        yield Spool(file, n_columns)
