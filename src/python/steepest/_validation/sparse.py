"""Checks a SciPy sparse matrix before any compiled code, SciPy's included, follows its indices."""

from typing import TypeAlias, TypeGuard

import numpy as np
import scipy.sparse as sp

from steepest._backends import sparse as kernels
from steepest._base.types import Csr, Integers, contiguous

MAX_COLUMNS = 2**31 - 1

# A SciPy matrix has the attributes of the array of its format, so the arrays stand for both.
Compressed: TypeAlias = "sp.csr_array | sp.csc_array | sp.bsr_array"
AnySparse: TypeAlias = "Compressed | sp.coo_array | sp.lil_array | sp.dia_array | sp.dok_array"


def is_sparse(value: object) -> TypeGuard[AnySparse]:
    """SciPy's ``issparse``, whose own type tells nothing of the attributes."""
    return sp.issparse(value)


def require_sparse(name: str, value: object) -> AnySparse:
    if not is_sparse(value):
        found = type(value).__name__
        raise TypeError(f"{name} must be a SciPy sparse array or matrix, not {found}.")
    return value


def require_real(name: str, matrix: AnySparse) -> None:
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers. Complex data not supported.")


def check_sparse(name: str, value: object) -> Csr:
    """Return a CSR array of floats with no repeated index. It shares what memory it can."""
    matrix = require_sparse(name, value)
    if matrix.ndim != 2:
        raise ValueError(f"{name} must have 2 dimensions, not {matrix.ndim}. Reshape your data.")
    require_real(name, matrix)
    if max(matrix.shape) > MAX_COLUMNS:
        raise ValueError(f"{name} has shape {matrix.shape}; a side is at most {MAX_COLUMNS:,}.")
    if matrix.format != "csr":
        check_structure(name, matrix)
        # As floats, so that repeated entries do not overflow their type as they add up.
        matrix = matrix.astype(_float_type(matrix), copy=False).tocsr()
    size = check_offsets(name, matrix, matrix.shape[0])
    checked = _for_kernels(matrix, size)
    found = kernels.inspect_indices(checked)
    if found == "out_of_range":
        _check_range(name, checked.indices, matrix.shape[1])
    if found == "repeated":
        checked = checked.copy()
        checked.sum_duplicates()
    return checked


def _for_kernels(matrix: Csr, size: int) -> Csr:
    """Return a new array of the first ``size`` entries, in the types that kernels take."""
    index_type = np.int32 if matrix.indices.dtype == np.int32 else np.int64
    indices = contiguous(matrix.indices, index_type)
    data = contiguous(matrix.data, _float_type(matrix))
    is_unchanged = indices is matrix.indices and data is matrix.data
    if is_unchanged and indices.dtype == matrix.indptr.dtype and len(indices) == len(data) == size:
        return sp.csr_array(matrix)  # three times as quick as building it from its parts
    return sp.csr_array((data[:size], indices[:size], matrix.indptr), shape=matrix.shape)


def check_structure(name: str, value: object) -> None:
    """Raise ValueError unless every index of the matrix, in its own format, is in range."""
    matrix = require_sparse(name, value)
    if matrix.format == "csr" or matrix.format == "csc" or matrix.format == "bsr":
        shape = (1, *matrix.shape)[-2:]
        major, minor = shape[::-1] if matrix.format == "csc" else shape
        height, width = getattr(matrix, "blocksize", (1, 1))
        size = check_offsets(name, matrix, major // height)
        _check_range(name, matrix.indices[:size], minor // width)
    elif matrix.format == "coo":
        for indices, side in zip(matrix.coords, matrix.shape, strict=True):
            if indices.shape != matrix.data.shape:
                raise ValueError(f"{name}: its coordinates and data differ in length.")
            _check_range(name, indices, side)
    elif matrix.format == "lil":
        lengths = [len(row) for row in matrix.rows]
        if len(lengths) != matrix.shape[0] or lengths != [len(row) for row in matrix.data]:
            raise ValueError(f"{name}: its rows and data differ in length.")
    elif matrix.format == "dia" and len(matrix.offsets) != len(matrix.data):
        raise ValueError(f"{name}: its offsets and data differ in length.")


def _float_type(matrix: AnySparse) -> type[np.float32 | np.float64]:
    return np.float32 if matrix.dtype == np.float32 else np.float64


def check_offsets(name: str, matrix: Compressed, n_lines: int) -> int:
    """Check ``indptr``, and return the number of entries that it covers."""
    indptr = matrix.indptr
    if indptr.shape != (n_lines + 1,) or indptr[0] != 0 or (indptr[1:] < indptr[:-1]).any():
        raise ValueError(f"{name}: indptr must be {n_lines + 1} offsets that rise from 0.")
    if indptr[-1] > min(len(matrix.indices), len(matrix.data)):
        raise ValueError(f"{name}: indptr ends at {indptr[-1]}, past its indices or its data.")
    return int(indptr[-1])


def _check_range(name: str, indices: Integers, side: int) -> None:
    if not indices.size:
        return
    for index in (indices.min(), indices.max()):
        if not 0 <= index < side:
            raise ValueError(f"{name} has the index {index}, out of range for a side of {side}.")
