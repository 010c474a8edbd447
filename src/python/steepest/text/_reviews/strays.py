"""Finds scores that lie far off the scale of the others, such as 999 for "no answer"."""

from typing import NamedTuple

import numpy as np

from steepest._base.types import Indices, Mask, Vector
from steepest._base.warn import warn

# On each side, strays are at most one score in this many. One stray needs fewer others.
_SCORES_PER_STRAY, _FEWEST_SCORES = 20, 10
# The gap to a stray, in ranges of the other scores. The more scores lie beyond it, the likelier
# they are meant, so it widens by _GAP_PER_SHARE times their share.
_GAP, _GAP_PER_SHARE = 5, 4000
# Counts and prices have wide gaps by nature. Their tail is long if its last _TAIL_SIZE scores
# cover more than _LONG_TAIL of the range.
_TAIL_SIZE, _LONG_TAIL, _LONG_TAIL_GAP = 10, 1 / 3, 1000
# What is remembered at each end: distinct scores, and rows to name.
_KEPT_VALUES, _KEPT_ROWS = 1000, 10


class Scale(NamedTuple):
    low: float
    high: float

    def excludes(self, scores: Vector) -> Mask:
        return (scores < self.low) | (scores > self.high)

    def shares(self, scores: Vector) -> Vector:
        """Place scores from 0 to 1. Those off the scale go to its ends."""
        return (scores.clip(self.low, self.high) - self.low) / (self.high - self.low)

    def checked(self) -> "Scale":
        low, high = self
        if not 0 < high - low < 1e150:
            wanted = "two different values" if low == high else "a range below 1e150"
            raise ValueError(f"scores run from {low:g} to {high:g}. Learning needs {wanted}.")
        return self


class Extremes:
    """The lowest and highest scores of a stream, in bounded memory."""

    def __init__(self) -> None:
        self._n_scores = 0
        self._values: Vector = np.zeros(0)
        self._counts: Vector = np.zeros(0)
        self._rows, self._row_scores = np.zeros(0, np.int64), np.zeros(0)

    def add(self, scores: Vector, rows: Indices) -> None:
        self._n_scores += len(scores)
        self._count(scores, np.ones(len(scores)))
        self._name(scores, rows)

    def merge(self, other: "Extremes") -> None:
        self._n_scores += other._n_scores
        self._count(other._values, other._counts)
        self._name(other._row_scores, other._rows)

    def _count(self, scores: Vector, counts: Vector) -> None:
        values, places = np.unique(np.r_[self._values, scores], return_inverse=True)
        totals = np.bincount(places, np.r_[self._counts, counts])
        kept = _ends(len(values), _KEPT_VALUES)
        self._values = values[kept]
        self._counts = totals[kept].astype(np.float64)

    def _name(self, scores: Vector, rows: Indices) -> None:
        rows, scores = np.r_[self._rows, rows], np.r_[self._row_scores, scores]
        kept = np.argsort(scores, kind="stable")[_ends(len(scores), _KEPT_ROWS)]
        self._rows, self._row_scores = rows[kept], scores[kept]

    def whole_scale(self) -> Scale:
        return Scale(float(self._values[0]), float(self._values[-1]))

    def usual_scale(self) -> Scale:
        """Grow a scale outwards from the middle scores, until a wide gap stops it on each side."""
        values, last = self._values.tolist(), len(self._values) - 1
        if self._n_scores < _FEWEST_SCORES or last < 2:
            return self.whole_scale()
        most_strays = max(self._n_scores // _SCORES_PER_STRAY, 1)
        low, from_top = (
            min(int(np.searchsorted(counts.cumsum(), most_strays, "right")), _KEPT_VALUES - 1)
            for counts in (self._counts, self._counts[::-1])
        )
        high = last - from_top
        if low == high:
            # One value makes no scale, so its nearest neighbour belongs, however rare.
            neighbours = [place for place in (low - 1, low + 1) if 0 <= place <= last]
            nearest = min(neighbours, key=lambda place: abs(values[place] - values[high]))
            low, high = sorted((high, nearest))
        while True:
            span = values[high] - values[low]
            if self._continues(values, self._counts, high, span):
                high += 1
            elif self._continues(values[::-1], self._counts[::-1], last - low, span):
                low -= 1
            else:
                return Scale(values[low], values[high])

    def _continues(self, values: list[float], counts: Vector, end: int, span: float) -> bool:
        """Whether the value after ``values[end]`` belongs to a scale of length ``span``."""
        if end == len(values) - 1:
            return False
        gap = abs(values[end + 1] - values[end])
        share_beyond = (counts[end + 1 :].sum() - 1) / self._n_scores
        if gap <= (_GAP + _GAP_PER_SHARE * float(share_beyond)) * span:
            return True
        tail_size = min(_TAIL_SIZE, self._n_scores // _TAIL_SIZE + 2)
        depth = min(int(np.searchsorted(counts[end::-1].cumsum(), tail_size)), end)
        tail = abs(values[end] - values[end - depth])
        # A tail thins out over many values. A rare grade on a short scale is no tail.
        is_long = depth >= tail_size // 2 and tail > _LONG_TAIL * span
        return is_long and gap <= _LONG_TAIL_GAP * span

    def warn_of_strays(self, scale: Scale) -> None:
        count = int(self._counts[scale.excludes(self._values)].sum())
        named = np.flatnonzero(scale.excludes(self._row_scores))
        named = named[np.argsort(self._rows[named])]
        places = [f"{self._row_scores[i]:g} in row {self._rows[i]}" for i in named]
        if count > len(places):
            places.append(f"and {count - len(places):,} more")
        subject = "One score is" if count == 1 else f"{count:,} scores are"
        warn(
            f"{subject} left out, as the others run from {scale.low:g} to {scale.high:g}: "
            f"{', '.join(places)}. The first text is row 0."
        )


def _ends(size: int, count: int) -> Indices:
    places = np.arange(size)
    return places[(places < count) | (places >= size - count)]
