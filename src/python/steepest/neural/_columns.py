"""Measures the columns of X or y, and finds the shift and scale that bring odd ones near 1.

A network's starting weights, rates and tolerance all suit values near 1. Columns that are of that
size already are left exactly as they are.
"""

import functools
from typing import NamedTuple, Self, overload

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from steepest._base.blocks import row_blocks
from steepest._base.parallel import parallel_map
from steepest._base.types import Block, Csr, Indices, Mask, Matrix, Vector

_GLANCE_ROWS = 512
_BLOCK_ENTRIES = 1 << 16
_MOST_GROUPS = 16  # of blocks that are read side by side, each with its own temporaries
_OUTLIER_REACH = 20  # times the distance from the median that holds nine values in ten
_USUAL_SHARE = 0.9
_MOSTLY_FILLED = 0.5  # a column with a larger share of values other than zero may be centred
_PIXELS_SAMPLED = 16  # of each image, to find outliers
_LEAST_BLOCK_ROWS = 16
_MOST_OFFSET = 4  # of a column's mean, in spreads
_MOST_OFFSET_AMONG_MANY = 16
# Many columns of one smallish size, such as pixels or TF-IDF weights, add up to enough.
_MANY_COLUMNS = 50
_LEAST_COMMON_SIZE = 0.02
_LEAST_ROW_NORM = 0.35
_MOST_BELOW_COMMON = 10  # times
_FAINTEST_PIXEL = 1 / 256


class Band(NamedTuple):
    """The sizes of a column that need no scaling."""

    least: float
    most: float
    robust: bool  # whether a size discounts gross outliers


class Summary(NamedTuple):
    """Weighted statistics of each column."""

    weight: Vector
    mean: Vector
    spread: Vector
    fill: Vector  # the share that is not zero

    def merged(self, other: "Summary") -> "Summary":
        weight = self.weight + other.weight
        gap = other.mean - self.mean
        share = other.weight / weight
        within = np.hypot(np.sqrt(1 - share) * self.spread, np.sqrt(share) * other.spread)
        return Summary(
            weight,
            self.mean + share * gap,
            np.hypot(within, np.sqrt(share * (1 - share)) * gap),
            self.fill + share * (other.fill - self.fill),
        )

    def sizes(self, may_shift: bool) -> tuple[Mask, Vector]:
        """Return which columns would be centred, and how large their values then are.

        A column that is mostly zero keeps its zeros, and is as large as its other values.
        """
        centred = (self.fill > _MOSTLY_FILLED) & (self.spread > 0) & may_shift
        about_zero = np.hypot(self.mean, self.spread) / np.sqrt(np.where(self.fill, self.fill, 1))
        return centred, np.where(centred, self.spread, about_zero)


def _dense_summary(X: Block, weights: Vector) -> Summary:
    shares = weights / weights.sum()
    # Gaps from one of the rows are exactly zero in a constant column.
    gaps = np.subtract(X, X[0], dtype=np.float64)
    unit = np.abs(gaps).max(axis=0)
    gaps /= np.where(unit > 0, unit, 1)
    mean = np.einsum("i,ij->j", shares, gaps)
    gaps -= mean
    return Summary(
        np.full(X.shape[1], weights.sum()),
        X[0] + unit * mean,
        unit * np.sqrt(np.einsum("i,ij,ij->j", shares, gaps, gaps)),
        np.einsum("i,ij->j", shares, X != 0),
    )


def _sparse_summary(X: Csr, weights: Vector) -> Summary:
    shares = np.repeat(weights / weights.sum(), np.diff(X.indptr))
    n_columns = X.shape[1]
    sums = functools.partial(np.bincount, X.indices, minlength=n_columns)
    unit = sums(np.abs(X.data))
    values = X.data / np.where(unit > 0, unit, 1)[X.indices]
    mean = sums(shares * values)
    spread = np.sqrt(np.maximum(sums(shares * values**2) - mean**2, 0))
    fill = sums(shares * (values != 0))
    # With no entries at all, the sums are integers.
    return Summary(*np.array([np.full(n_columns, weights.sum()), unit * mean, unit * spread, fill]))


def glance(weights: Vector) -> Indices:
    """Return a few rows with weight, from all over the data."""
    rows = np.flatnonzero(weights)
    if len(rows) <= _GLANCE_ROWS:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, _GLANCE_ROWS, replace=False))


def _outlier_limits(sample: Block) -> tuple[Vector, Vector]:
    median = np.median(sample, axis=0)
    reach = _OUTLIER_REACH * np.quantile(
        np.abs(sample - median), _USUAL_SHARE, axis=0, method="lower"
    )
    reach[(reach == 0) | (np.mean(sample != 0, axis=0) <= _MOSTLY_FILLED)] = np.inf
    return median - reach, median + reach


def _in_groups(blocks: list[slice]) -> list[list[slice]]:
    """Deal the blocks out. The groups, and so the rounding, do not depend on the threads."""
    return [blocks[first::_MOST_GROUPS] for first in range(min(len(blocks), _MOST_GROUPS))]


def summarize(X: Matrix, weights: Vector, rows: Indices, n_channels: int, robust: bool) -> Summary:
    """Measure some rows. The pixels of an image count as values of its channels.

    If ``robust``, a gross outlier counts for little, so that it does not flatten its column.
    """
    if not isinstance(X, np.ndarray):
        summary = _sparse_summary(X[rows], weights[rows])
        full = np.flatnonzero(summary.fill > _MOSTLY_FILLED)
        if full.size:
            exact = summarize(X[:, full].toarray(), weights, rows, len(full), robust)
            for statistic, part in zip(summary, exact, strict=True):
                statistic[full] = part
        return summary
    n_pixels = X.shape[1] // n_channels
    limits = None
    if robust:
        few = rows[glance(weights[rows])]
        sample = X[few].reshape(-1, n_channels)
        # An odd stride does not keep to one column of an image of even width.
        stride = (n_pixels // _PIXELS_SAMPLED) | 1
        limits = _outlier_limits(sample[::stride].astype(np.float64))

    def of_block(block: slice) -> Summary:
        values = X[rows[block]].reshape(-1, n_channels)
        values = values if limits is None else values.clip(*limits)
        return _dense_summary(values, np.repeat(weights[rows[block]] / n_pixels, n_pixels))

    def of_blocks(blocks: list[slice]) -> Summary:
        return functools.reduce(Summary.merged, map(of_block, blocks))

    blocks = list(row_blocks(len(rows), X.shape[1], _LEAST_BLOCK_ROWS, entries=_BLOCK_ENTRIES))
    return functools.reduce(Summary.merged, parallel_map(of_blocks, _in_groups(blocks)))


def _common_size(sizes: Vector) -> float:
    """Return the usual size of many columns that together are large enough, or else zero."""
    if len(sizes) < _MANY_COLUMNS or not sizes.any():
        return 0.0
    common = float(np.median(sizes[sizes > 0]))
    least = max(_LEAST_COMMON_SIZE, _LEAST_ROW_NORM / len(sizes) ** 0.5)
    return common if common >= least else 0.0


class Frame(NamedTuple):
    """Training sees a column x as ``(x - centre) / scale``."""

    centre: Vector
    scale: Vector

    @classmethod
    def identity(cls, n_columns: int) -> Self:
        return cls(np.zeros(n_columns), np.ones(n_columns))

    @property
    def is_identity(self) -> bool:
        return not (np.count_nonzero(self.centre) or np.count_nonzero(self.scale != 1))

    def misfits(self, summary: Summary, band: Band, slack: float, may_shift: bool) -> Mask:
        """Return which columns lie outside the band, when that is widened ``slack`` times."""
        centred, sizes = summary.sizes(may_shift)
        sizes = sizes / self.scale
        offsets = np.abs(summary.mean - self.centre) / self.scale
        least: Vector | float = band.least
        most_offset = _MOST_OFFSET
        common = _common_size(sizes)
        if common:
            least = np.where(centred, min(band.least, common / _MOST_BELOW_COMMON), _FAINTEST_PIXEL)
            most_offset = _MOST_OFFSET_AMONG_MANY
        small = (sizes > 0) & (sizes * slack < least)
        shifted = offsets > np.minimum(1 + sizes, most_offset * sizes) * slack
        return small | shifted | (sizes > band.most * slack)

    def refitted(self, summary: Summary, misfits: Mask, may_shift: bool) -> "Frame":
        centred, sizes = summary.sizes(may_shift)
        return Frame(
            np.where(misfits, np.where(centred, summary.mean, 0), self.centre),
            np.where(misfits & (sizes > 0), sizes, self.scale),
        )

    @overload
    def apply(self, X: Block, dtype: DTypeLike) -> Block: ...
    @overload
    def apply(self, X: Csr, dtype: DTypeLike) -> Csr: ...
    def apply(self, X: Matrix, dtype: DTypeLike) -> Matrix:
        if self.is_identity:
            return X
        if not isinstance(X, np.ndarray):
            return self._apply_to_sparse(X)
        result = np.empty(X.shape, dtype)

        def fill(blocks: list[slice]) -> None:
            for rows in blocks:
                scaled = (X[rows].reshape(-1, len(self.scale)) - self.centre) / self.scale
                result[rows] = scaled.reshape(-1, X.shape[1])

        with np.errstate(over="ignore"):
            parallel_map(fill, _in_groups(list(row_blocks(*X.shape, entries=_BLOCK_ENTRIES))))
        return result

    def _apply_to_sparse(self, X: Csr) -> Csr:
        """Only columns that are mostly filled have a centre, so the result is sparse too."""
        centres = sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(self.centre[None])
        result = sp.csr_array(X) - centres
        result.data /= self.scale[result.indices]
        return result
