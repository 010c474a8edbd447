"""Training data that stays on the workers, and the rounds that sum over it."""

import contextlib
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from steepest._base.estimator import forget_fit
from steepest._base.types import Floats, Indices, Matrix, Vector
from steepest._validation.data import check_matrix, check_targets
from steepest.dask._blas import one_blas_thread
from steepest.dask._collections import is_lazy, map_paired
from steepest.dask._rounds import Blocks, realigned
from steepest.dask._types import CheckY, Data, Partition

# A sparse matrix, with its indices and its packed form, is about this many times its values.
_SPARSE_SIZE_FACTOR = 3


class Shard:
    """One block's checked rows. ``cache`` holds what can be made again, and never travels."""

    def __init__(self, X: Matrix, y: NDArray[Any] | None, weights: Vector, first_row: int) -> None:
        self.X: Matrix = realigned(X)
        self.y = realigned(y)
        self.weights: Vector = realigned(weights)
        self.first_row = first_row
        self.cache: dict[str, Any] = {}

    def __reduce__(self) -> tuple[type["Shard"], tuple[object, ...]]:
        return Shard, (self.X, self.y, self.weights, self.first_row)

    def __sizeof__(self) -> int:
        """Dask spills and moves blocks by their size."""
        size = (
            self.X.nbytes
            if isinstance(self.X, np.ndarray)
            else _SPARSE_SIZE_FACTOR * self.X.data.nbytes
        )
        return size + 2 * self.weights.nbytes


def checked_weights(weights: Partition, n_rows: int, first_row: int) -> Vector:
    """Unlike a whole fit, a block may have no weight."""
    if weights is None or np.isscalar(weights):
        weights = np.full(n_rows, 1.0 if weights is None else weights)
    weights = check_targets(weights, n_rows, several=False, name="sample_weight")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative in row {first_row + weights.argmin()}.")
    return np.ascontiguousarray(weights)


def _checked(
    X: Partition, y: Partition, weights: Partition, first_row: int, check_y: CheckY | None
) -> Shard:
    X = check_matrix("X", X)
    weights = checked_weights(weights, X.shape[0], first_row)
    return Shard(X, None if check_y is None else check_y(y, X.shape[0]), weights, first_row)


class _Description(NamedTuple):
    n_rows: int
    n_columns: int
    dtype: np.dtype
    is_sparse: bool
    n_entries: int
    weight: float


def _describe(shard: Shard) -> list[_Description]:
    X = shard.X
    return [_Description(*X.shape, X.dtype, sp.issparse(X), X.size, float(shard.weights.sum()))]


def _used_columns(shard: Shard) -> NDArray[np.uint8]:
    used = np.full(shard.X.shape[1], not sp.issparse(shard.X))
    used[getattr(shard.X, "indices", [])] = True
    return np.packbits(used)


def _with_columns(shard: Shard, bits: NDArray[np.uint8]) -> Shard:
    X = shard.X[:, np.flatnonzero(np.unpackbits(bits))]
    return Shard(X, shard.y, shard.weights, shard.first_row)


def _with_type(shard: Shard, dtype: np.dtype) -> Shard:
    return Shard(shard.X.astype(dtype, copy=False), shard.y, shard.weights, shard.first_row)


class Shards(Blocks):
    """The blocks of a matrix that have rows."""

    def __init__(
        self,
        X: Data,
        y: "Data | None" = None,
        weights: "Data | None" = None,
        check_y: CheckY | None = None,
    ) -> None:
        super().__init__(*map_paired(_checked, "X", X, y if check_y else None, weights, check_y))
        blocks = self.total(_describe)
        widths = {block.n_columns for block in blocks}
        if len(widths) > 1:
            raise ValueError(f"The blocks of X have from {min(widths)} to {max(widths)} columns.")
        self.weight = sum(block.weight for block in blocks)
        if not self.weight > 0:
            raise ValueError(
                "sample_weight is zero in every row. At least one weight must be positive."
            )
        self.width = widths.pop()
        self.columns: Indices | slice = slice(None)
        self.shape = (sum(block.n_rows for block in blocks), self.width)
        self.sparse = any(block.is_sparse for block in blocks)
        self.size = sum(block.n_entries for block in blocks)
        dtypes = {block.dtype for block in blocks}
        self.dtype = np.result_type(*dtypes)
        if len(dtypes) > 1:
            self.blocks = self.mapped(_with_type, self.dtype).blocks

    def drop_empty_columns(self) -> None:
        """Most hashed columns are empty, and would only lengthen every vector that travels."""
        if not self.sparse:
            return
        bits = self.total(_used_columns, merge=operator.or_)
        used = np.flatnonzero(np.unpackbits(bits))
        if 0 < len(used) < self.width / 2:
            self.columns = used
            self.shape = (self.shape[0], len(used))
            self.blocks = self.mapped(_with_columns, bits).blocks

    def widened(self, coef: Floats) -> Floats:
        whole = np.zeros((*coef.shape[:-1], self.width), coef.dtype)
        whole[..., self.columns] = coef
        return whole


@contextlib.contextmanager
def fitting(
    model: BaseEstimator,
    X: Data,
    y: "Data | None" = None,
    weights: "Data | None" = None,
    check_y: CheckY | None = None,
) -> Iterator[Shards]:
    """Give a model its shards, and then the attributes that every fit has."""
    with one_blas_thread():
        shards = Shards(X, y, weights, check_y)
        forget_fit(model)
        yield shards
    model.n_features_in_ = shards.width
    model.n_rounds_ = shards.traffic.n_rounds
    model.n_bytes_ = shards.traffic.n_bytes
    names = list(getattr(X, "columns", []))
    if names and not is_lazy(X):
        validate_data(model, X, skip_check_array=True)
    elif names and all(isinstance(name, str) for name in names):
        model.feature_names_in_ = np.array(names, object)
