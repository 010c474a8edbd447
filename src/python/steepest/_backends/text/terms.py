"""A list of terms, without a Python string for each."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from steepest._backends.dispatch import Dispatcher
from steepest._base.types import Indices, Mask, contiguous

# Python's strings may hold lone surrogates, and so may terms.
CODEC = ("utf-8", "surrogatepass")
_IS_SPACE = np.arange(256) == ord(" ")


class TermKernels(Protocol):
    """The text kernels that take terms alone."""

    def take_segments(
        self, values: Indices, starts: Indices, places: Indices, /
    ) -> tuple[Indices, Indices]: ...

    def choose_columns(self, keys: Indices, /) -> tuple[Indices, Indices]: ...

    def checksum_terms(self, terms: "Terms", /) -> Indices: ...

    def sum_bytes(self, terms: "Terms", values: Indices, /) -> Indices: ...

    def kinds_of_terms(self, terms: "Terms", /) -> Indices: ...


term_kernels: Dispatcher[TermKernels] = Dispatcher("text")


def take_segments(values: Indices, starts: Indices, places: Indices) -> tuple[Indices, Indices]:
    """Return some segments of uint8, int32 or int64 values end to end, and where each starts."""
    return term_kernels.active().take_segments(
        contiguous(values, None), contiguous(starts, np.int64), contiguous(places, np.int64)
    )


def choose_columns(keys: Indices | Mask) -> tuple[Indices, Indices]:
    """Return the term of each column, and the column of each term, or -1 if its key is zero.

    A key is a byte or a flag. The columns are in the order of the keys, and then of the terms.
    """
    return term_kernels.active().choose_columns(keys.view(np.uint8))


def _span_exactly(starts: Indices, size: int) -> bool:
    if len(starts) == 0 or starts[0] != 0 or starts[-1] != size:
        return False
    return bool((np.diff(starts) >= 0).all())


class Terms(NamedTuple):
    utf8: Indices  # the terms' bytes, end to end
    starts: Indices  # of each term, and the end of the last

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    @classmethod
    def of(cls, strings: Iterable[str]) -> "Terms":
        encoded = [string.encode(*CODEC) for string in strings]
        starts = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        return cls(np.frombuffer(b"".join(encoded), np.uint8), starts)

    @classmethod
    def joined(cls, lists: Sequence["Terms"]) -> "Terms":
        lengths = np.concatenate([[0], *(np.diff(terms.starts) for terms in lists)])
        return cls(np.concatenate([terms.utf8 for terms in lists]), np.cumsum(lengths))

    def checked(self) -> "Terms":
        """Return these terms, which came from a file, if their offsets fit their bytes."""
        utf8, starts = self
        has_types = utf8.dtype == np.uint8 and starts.dtype == np.int64
        is_flat = utf8.ndim == starts.ndim == 1
        if not (has_types and is_flat and _span_exactly(starts, len(utf8))):
            raise ValueError("the offsets of the terms do not fit their bytes")
        return self

    def take(self, places: Indices) -> "Terms":
        return Terms(*take_segments(self.utf8, self.starts, places))

    def checksums(self) -> Indices:
        """The CRC-32 of each term."""
        return term_kernels.active().checksum_terms(self)

    def count_bytes(self, is_counted: Mask) -> Indices:
        """How many of each term's bytes are among those marked of the 256, modulo 256."""
        return term_kernels.active().sum_bytes(self, is_counted.view(np.uint8))

    def count_spaces(self) -> Indices:
        """The number of spaces in each term, modulo 256."""
        return self.count_bytes(_IS_SPACE)

    def strings(self, places: Indices | None = None) -> list[str]:
        """Decode all the terms, or those at some places."""
        if places is None:
            raw = self.utf8.tobytes()
            bounds = itertools.pairwise(self.starts.tolist())
            return [raw[start:end].decode(*CODEC) for start, end in bounds]
        return [
            self.utf8[self.starts[i] : self.starts[i + 1]].tobytes().decode(*CODEC) for i in places
        ]
