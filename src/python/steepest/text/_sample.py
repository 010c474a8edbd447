"""A bounded, even sample of the distinct texts in a stream."""

import heapq

import numpy as np

from steepest._types import Csr, Vector
from steepest.kernels import sparse as kernels
from steepest.kernels.random import random_bits
from steepest.text._search import MAX_TEXTS

_MAX_CHARACTERS = 40_000_000
_RANGE = 2**30


class Sample:
    """Keeps the texts whose sets of terms have the least hashes, whatever their order or copies."""

    def __init__(self, n_columns: int, key: int) -> None:
        self._marks = (random_bits(key, 0, n_columns) % np.uint64(_RANGE)).astype(np.float64)[None]
        self._limit, self._n_characters = _RANGE, 0
        self._texts: dict[int, tuple[str, list[float]]] = {}  # with its target, and its copies
        self._heap: list[int] = []

    def add(self, texts: list[str], presence: Csr, targets: Vector) -> None:
        sums = kernels.score_rows(
            kernels.offsets_of(presence), presence.indices, presence.data, self._marks
        )
        hashes = (sums[:, 0] % _RANGE).astype(np.int64)
        for row in np.flatnonzero(hashes < self._limit).tolist():
            if (own := int(hashes[row])) in self._texts:
                self._texts[own][1][1] += 1
            elif own < self._limit:
                self._texts[own] = texts[row], [targets[row], 1]
                self._n_characters += len(texts[row])
                heapq.heappush(self._heap, -own)
            while len(self._heap) > MAX_TEXTS or (
                self._n_characters > _MAX_CHARACTERS and len(self._heap) > 10
            ):
                self._limit = -heapq.heappop(self._heap)
                self._n_characters -= len(self._texts.pop(self._limit)[0])

    def result(self) -> tuple[list[str], Vector, float]:
        """Return the texts, their targets, and the mean number of copies of one in the stream."""
        texts, numbers = zip(*(self._texts[own] for own in sorted(self._texts)), strict=True)
        targets, copies = np.array(numbers).T
        # A stock phrase may have any number of copies, which says nothing of the other texts.
        return list(texts), targets, float(np.minimum(copies, np.quantile(copies, 0.9)).mean())
