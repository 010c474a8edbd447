"""Checks the word ids that an `Embedding` takes. They are names, so they are never scaled."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from steepest._base.types import AnyArray, Csr, Mask, Matrix, contiguous
from steepest._validation.data import naming

MAX_WORDS = 2**31 - 1
_REMEDY = "TokenVectorizer turns texts into such ids."


def check_ids(X: object, n_words: int | None) -> NDArray[np.int32]:
    """Return a matrix of any width, whose entries are whole numbers from 0 to ``n_words - 1``."""
    if sp.issparse(X):
        raise ValueError(f"X is sparse, but an Embedding takes a dense matrix of ids. {_REMEDY}")
    with naming("X"):
        ids = np.asarray(X)
        if ids.dtype.kind == "O" and not any(isinstance(entry, str) for entry in ids.flat):
            ids = ids.astype(np.float64)
    if ids.dtype.kind not in "iuf":
        raise ValueError(f"X holds {ids.dtype.name}, but an Embedding takes integer ids. {_REMEDY}")
    if ids.ndim != 2 or not len(ids):
        raise ValueError(
            f"X has shape {ids.shape}, but an Embedding needs a row of ids for each of one or "
            "more samples."
        )
    if ids.dtype.kind == "f":
        _refuse(ids, ~np.isfinite(ids) | (ids != np.floor(ids)), "an id is a whole number.")
    if ids.min(initial=0) < 0:
        _refuse(ids, ids < 0, "an id cannot be negative. Pad with 0.")
    largest = int(ids.max(initial=0))
    if largest >= MAX_WORDS:
        _refuse(ids, ids == ids.max(), f"ids must be below {MAX_WORDS:,}.")
    if n_words is not None and largest >= n_words:
        _refuse(
            ids,
            ids == ids.max(),
            f"it is out of range: an Embedding with n_words={n_words} takes the ids 0 to "
            f"{n_words - 1}. Set n_words to the largest id plus one.",
        )
    return contiguous(ids, np.int32) if ids.size else np.zeros((len(ids), 1), np.int32)


def _refuse(ids: AnyArray, is_wrong: Mask, reason: str) -> None:
    if is_wrong.any():
        row, column = np.unravel_index(is_wrong.argmax(), ids.shape)
        raise ValueError(f"X[{row}, {column}] is the id {ids[row, column]}, but {reason}")


def without_padding(ids: Matrix) -> Csr:
    """Return the rows with their words at the front, so that equal texts have equal rows."""
    rows = sp.csr_array(ids)
    places = np.arange(rows.nnz) - np.repeat(rows.indptr[:-1], np.diff(rows.indptr))
    return sp.csr_array((rows.data, places, rows.indptr), shape=ids.shape)
