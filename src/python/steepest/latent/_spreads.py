"""Each column's own unit, in which models of Gaussians set their defaults."""

import functools

import numpy as np

from steepest._base.types import Block, Indices, Vector
from steepest._linalg.moments import require_finite

_SAMPLE_ROWS = 2048
_NARROW_QUANTILE = 0.1
_LEAST_SHARE = 1e-6  # of the deviation, so that values apart only by rounding do not set the unit
_HEADROOM = 1e4  # over the least number whose square a float can hold
_NORMAL_REMAINDER = 1 - 2 / np.pi  # of a normal variance, after a cut at the mean
_MOST_EMPHASIS = 3
_GRID_STEPS = 10  # the most that a narrow spread spans, where many values share a few grid points
_CROWDED = 0.02  # the share of the rows at such a point
_FEW_VALUES = 20  # too few to show clusters


class Spreads:
    """The distinct values of each column that varies, in some rows, and the units they give."""

    def __init__(self, X: Block) -> None:
        columns = _sorted_columns(X)
        self._varying = columns[:, 0] < columns[:, -1]
        self._least = _HEADROOM * float(np.finfo(X.dtype).tiny) ** 0.5
        if not self._varying.all():
            columns = columns[self._varying]
        with np.errstate(over="ignore", invalid="ignore"):
            self._deviations: Vector = columns.std(axis=1)
        require_finite(self._deviations, X)
        if len(columns) and self._deviations.max() < self._least:
            raise ValueError(f"X has gaps whose squares underflow {X.dtype}. Rescale it.")
        self._steps = _grid_steps(columns)
        repeated = columns[:, 1:] == columns[:, :-1]
        if repeated.any():
            np.copyto(columns[:, 1:], np.nan, where=repeated)
            columns.sort(axis=1)
        self._values = columns  # a rising row for each column, which NaN fills up
        self._counts: Indices = columns.shape[1] - np.count_nonzero(repeated, axis=1)
        self._lags = np.maximum(np.sqrt(self._counts).astype(np.int64) // 2, 1)

    def narrow(self) -> Vector:
        """Return each column's spread where its values lie closest: a unit for floors and priors.

        For a normal column this is near the standard deviation. But that also grows with
        outliers and with the gaps between clusters, and a floor in its unit would blur those.
        """
        spreads = np.minimum(self._spacings(_NARROW_QUANTILE), _GRID_STEPS * self._steps)
        return self._as_units(spreads)

    def clustering_units(self) -> Vector:
        """Return the units in which k-means compares the columns.

        In standard deviations, a column of noise would count as much as one that shows the
        clusters. So the unit is the typical spread within clusters, and smaller still where a cut
        explains more of the column than it would of a normal one.
        """
        remainders = np.maximum(self._remainders(), _NORMAL_REMAINDER / _MOST_EMPHASIS**0.5)
        emphasis = np.maximum(_NORMAL_REMAINDER / remainders, 1) ** 2
        emphasis[self._counts < _FEW_VALUES] = 1
        return self._as_units(self._spacings(0.5) / emphasis)

    @functools.cached_property
    def _widths(self) -> Block:
        """The widths of each column's short runs of values, rising, and then NaN."""
        widths = np.full(self._values.shape, np.nan)
        for lag in set(self._lags.tolist()):
            columns = (self._lags == lag)[:, None]
            ends, starts = self._values[:, lag:], self._values[:, :-lag]
            np.subtract(ends, starts, out=widths[:, :-lag], where=columns)
        widths.sort(axis=1)
        return widths

    def _spacings(self, quantile: float) -> Vector:
        """Return a quantile of those widths, as a standard deviation."""
        places = (quantile * (self._counts - self._lags - 1)).astype(np.int64)
        spans = self._widths[np.arange(len(places)), places] / self._lags * (self._counts - 1)
        # At its median spacing, a normal sample would span about pi standard deviations.
        return spans / np.pi

    def _remainders(self) -> Vector:
        """Return the share of the values' variance that the best cut in two leaves."""
        gaps = self._values - self._values[:, :1]
        padding = np.isnan(gaps)
        gaps[padding] = 0
        gaps /= gaps.max(axis=1, keepdims=True)
        gaps -= (gaps.sum(axis=1) / self._counts)[:, None]
        gaps[padding] = 0
        total = np.einsum("ij,ij->i", gaps, gaps)
        below = np.arange(1.0, gaps.shape[1] + 1)
        pairs = self._counts.astype(np.float64)[:, None] - below
        pairs *= below  # of values that each cut parts
        explained = np.square(np.cumsum(gaps, axis=1, out=gaps), out=gaps)
        explained /= np.maximum(pairs, 1, out=pairs)
        return 1 - self._counts * explained.max(axis=1) / total

    def _as_units(self, spreads: Vector) -> Vector:
        """Return a safe unit for every column. A constant one borrows that of the others."""
        spreads = np.maximum(spreads, np.maximum(_LEAST_SHARE * self._deviations, self._least))
        if len(spreads) == len(self._varying):
            return spreads
        units = np.full(len(self._varying), np.median(spreads) if len(spreads) else 1.0)
        units[self._varying] = spreads
        return units


def _grid_steps(columns: Block) -> Vector:
    """Return each sorted column's least gap between two crowded values, or else infinity."""
    reach = max(int(_CROWDED * columns.shape[1]), 2)
    tied = columns[:, reach:] == columns[:, :-reach]
    gaps = np.diff(columns)[:, reach:-reach]
    between = tied[:, : -reach - 1] & tied[:, reach + 1 :] & (gaps > 0)
    return gaps.min(axis=1, where=between, initial=np.inf)


def _sorted_columns(X: Block) -> Block:
    """Return a row of rising values for each column, which are all equal only if the column is."""
    step = len(X) // _SAMPLE_ROWS + 1
    columns = np.array(X[::step].T, np.float64, order="C")
    columns.sort(axis=1)
    flat = columns[:, 0] == columns[:, -1]
    if step > 1 and flat.any():
        columns[flat, 0] = X.min(axis=0)[flat]
        columns[flat, -1] = X.max(axis=0)[flat]
    return columns
