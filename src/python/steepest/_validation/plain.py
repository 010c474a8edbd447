"""Converts the usual forms of data, with the result that scikit-learn's checks would give.

Those checks take longer than a small fit. A function here returns None if it has any doubt, and
leaves the verdict and the message to them.
"""

import math
import sys
from typing import TYPE_CHECKING, NamedTuple, TypeGuard

import numpy as np
import scipy.sparse as sp

from steepest._backends.vectors import all_finite
from steepest._base.types import AnyArray, Csr, Matrix

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_INDICES = (np.dtype(np.int32), np.dtype(np.int64))
_REAL_KINDS = "biuf"
# So many values repay the call of a kernel.
_LONG_SCAN = 1 << 14


class Table(NamedTuple):
    values: Matrix
    names: list[str] | None


def has_finite_sum(values: AnyArray) -> bool:
    """True only if every value is finite. Unlike ``sum``, ``einsum`` overflows in silence."""
    if values.size >= _LONG_SCAN and values.dtype in _FLOATS:
        flags = values.flags
        if flags.aligned and flags.forc:
            return all_finite(values.ravel("K"))
    return math.isfinite(np.einsum("ij->" if values.ndim == 2 else "i->", values))


def is_real(dtype: object) -> bool:
    """Say whether this is a type of NumPy's that float64 holds without overflow."""
    return isinstance(dtype, np.dtype) and dtype.kind in _REAL_KINDS and dtype.itemsize <= 8


def _is_pandas_frame(value: object) -> "TypeGuard[pd.DataFrame]":
    return type(value) is getattr(sys.modules.get("pandas"), "DataFrame", None)


def _is_polars_frame(value: object) -> "TypeGuard[pl.DataFrame]":
    return type(value) is getattr(sys.modules.get("polars"), "DataFrame", None)


def _is_series(value: object) -> "TypeGuard[pd.Series]":
    return type(value) is getattr(sys.modules.get("pandas"), "Series", None)


def plain_array(value: object) -> AnyArray | None:
    """Return the entries of an array, a list or a pandas series."""
    if type(value) is np.ndarray:
        return value
    if type(value) is list:
        try:
            return np.asarray(value)
        except (TypeError, ValueError):
            return None
    if _is_series(value) and (is_real(value.dtype) or value.dtype.kind == "O"):
        return value.to_numpy()
    return None


def _pandas_table(frame: "pd.DataFrame") -> Table | None:
    dtypes = set(frame.dtypes.to_numpy())
    if not dtypes or not all(map(is_real, dtypes)):
        return None
    names = frame.columns.tolist()
    name_types = set(map(type, names))
    if name_types not in ({str}, {int}) or len(set(names)) < len(names):
        return None
    dtype = np.float32 if np.result_type(*dtypes) == np.float32 else np.float64
    return Table(frame.to_numpy(dtype), names if name_types == {str} else None)


def _polars_table(frame: "pl.DataFrame") -> Table | None:
    if not all(dtype.is_float() or dtype.is_integer() for dtype in frame.dtypes):
        return None
    return Table(np.asarray(frame, np.float64), frame.columns)


def _float_table(X: object) -> Table | None:
    if _is_pandas_frame(X):
        return _pandas_table(X)
    if _is_polars_frame(X):
        return _polars_table(X)
    array = plain_array(X)
    if array is None or not is_real(array.dtype):
        return None
    keeps_type = array is X and array.dtype in _FLOATS
    return Table(array if keeps_type else array.astype(np.float64), None)


def is_plain_csr(X: object) -> TypeGuard[Csr]:
    """Say whether X has rows, in arrays that a kernel takes. Their contents are not looked at."""
    if not isinstance(X, sp.csr_array | sp.csr_matrix) or X.ndim != 2:
        return False
    if X.data.dtype not in _FLOATS or X.indices.dtype not in _INDICES:
        return False
    is_flat = all(array.ndim == 1 and array.flags.carray for array in (X.data, X.indices))
    return is_flat and X.shape[0] > 0 and X.indptr.shape == (X.shape[0] + 1,)


def plain_table(X: object, *, sparse: bool, finite: bool) -> Table | None:
    """Return a matrix of floats. A sparse X is one that `check_sparse` has returned."""
    table = Table(X, None) if sparse and type(X) is sp.csr_array else _float_table(X)
    if table is None:
        return None
    matrix = table.values
    if matrix.ndim != 2 or 0 in matrix.shape:
        return None
    if finite and not has_finite_sum(matrix if isinstance(matrix, np.ndarray) else matrix.data):
        return None
    return table
