"""A decision process as the kernels take it."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
import scipy.sparse as sp

from steepest._base.types import Block, Csr, Indices, Mask, Vector

Entry = TypeVar("Entry", bound=np.generic)

# Actions tie if they differ by this share of the sizes of the reward and the values.
TIE = 2.0**-46
MAX_ACTIONS = 2**31 - 1
MAX_REWARD = 1e100
# How much a backup returns. Each has what those before it have.
VALUES, CHOICES, GAPS = range(3)

# The indptr, indices and data of a CSR matrix, or a dense matrix alone, in either precision. The
# sources of one call have the same shape and types. Their rows are numbered in turn: the first of
# each, then the second of each.
Source: TypeAlias = tuple[Indices, Indices, Vector] | tuple[Block]


class Model(NamedTuple):
    """The pairs of a state and an action, with those of a state side by side, and their rows.

    Rewards are maximised. A state with no pair is terminal, and worth 0. Pairs may share a row,
    and a row may name a successor twice. The kernels trust the indices.
    """

    first_pair: Indices  # int64, with one more element than there are states
    first_entry: Indices  # int64, with one more element than there are rows
    successors: Indices  # int32
    probabilities: Vector
    rewards: Vector
    discount: float
    rows: Indices | None = None  # int32, of each pair. With None, pair i has row i.

    @classmethod
    def of(cls, first_pair: Indices, transitions: Csr, rewards: Vector, discount: float) -> "Model":
        return cls(
            np.asarray(first_pair, np.int64),
            np.asarray(transitions.indptr, np.int64),
            np.asarray(transitions.indices, np.int32),
            transitions.data,
            rewards,
            discount,
        )

    @property
    def n_states(self) -> int:
        return len(self.first_pair) - 1

    @property
    def n_rows(self) -> int:
        return len(self.first_entry) - 1

    def rows_of(self, pairs: Indices) -> Indices:
        return pairs if self.rows is None else self.rows[pairs].astype(np.int64)

    def by_pair(
        self, by_row: np.ndarray[tuple[int], np.dtype[Entry]]
    ) -> np.ndarray[tuple[int], np.dtype[Entry]]:
        """Give each pair the element of its row."""
        return by_row if self.rows is None else by_row[self.rows]

    def expanded(self) -> "Model":
        """Return the same process with a row for each pair, which can take far more memory."""
        if self.rows is None:
            return self
        first_entry, entries = segments_at(self.first_entry, self.rows)
        return self._replace(
            first_entry=first_entry,
            successors=self.successors[entries],
            probabilities=self.probabilities[entries],
            rows=None,
        )

    @property
    def terminal(self) -> Mask:
        return self.first_pair[1:] == self.first_pair[:-1]

    def pairs_of(self, choices: Indices) -> Indices:
        """Return the pair that is each state's choice among its own, or -1 if it is terminal."""
        pairs = self.first_pair[:-1] + choices
        pairs[self.terminal] = -1
        return pairs

    @property
    def transitions(self) -> Csr:
        """A row for each pair. It is a copy, since SciPy sorts a matrix's arrays in place."""
        narrow = np.int32 if len(self.successors) < 2**31 else np.int64
        arrays = self.probabilities.copy(), self.successors.copy(), self.first_entry.astype(narrow)
        matrix: Csr = sp.csr_array(arrays, shape=(self.n_rows, self.n_states))
        return matrix if self.rows is None else matrix[self.rows]


class Rows(NamedTuple):
    """What `gather_rows` returns."""

    first_entry: Indices
    successors: Indices
    probabilities: Vector
    longest: int
    least_sum: float  # of the sound rows, and 1
    most_sum: float
    faulty: int  # the first row that is no distribution, or -1
    faulty_sum: float


class Sorted(NamedTuple):
    """What `sort_pairs` returns."""

    first_pair: Indices
    actions: Indices
    order: Indices | None  # None if the pairs came in order
    n_actions: int
    repeated: int  # the first place in the order whose pair the next repeats, or -1


class Kept(NamedTuple):
    """What `keep_pairs` returns."""

    first_pair: Indices
    actions: Indices
    rewards: Vector
    rows: Indices | None  # None if pair i has row i, and -1 for a row out of range
    used: Indices  # 1 for each row that a pair uses, if the pairs named their rows
    is_sound: bool


def owners(offsets: Indices) -> Indices:
    """Return the segment that each element belongs to: a pair's state, or an entry's pair."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def offsets_of(counts: Indices | Mask | Sequence[int]) -> Indices:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def segments_at(offsets: Indices, chosen: Indices) -> tuple[Indices, Indices]:
    """Return the offsets of some segments laid end to end, and where each element comes from."""
    lengths = offsets[chosen + 1] - offsets[chosen]
    joined = offsets_of(lengths)
    return joined, np.arange(joined[-1]) + np.repeat(offsets[chosen] - joined[:-1], lengths)


def reduce_segments(
    operation: np.ufunc,
    values: np.ndarray[tuple[int], np.dtype[Entry]],
    offsets: Indices,
    empty: float,
) -> np.ndarray[tuple[int], np.dtype[Entry]]:
    """Reduce each segment of values. One with no element gives ``empty``."""
    filled = offsets[1:] > offsets[:-1]
    if filled.all():
        return operation.reduceat(values, offsets[:-1])
    reduced = np.full(len(filled), empty, values.dtype)
    reduced[filled] = operation.reduceat(values, offsets[:-1][filled])
    return reduced
