"""Checks of the data that users pass to estimators."""

from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from functools import partial
from numbers import Real
from typing import overload

import numpy as np
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from steepest._base.types import Block, Floats, Matrix, Vector, contiguous
from steepest._validation.plain import Table, has_finite_sum, is_real, plain_array, plain_table
from steepest._validation.sparse import check_sparse, check_structure, is_sparse

_FLOATS = [np.float64, np.float32]


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put the argument's name before a message from NumPy or scikit-learn that lacks it."""
    try:
        yield
    except ValueError as error:
        if str(error).startswith((name, f"Input {name}")):
            raise
        raise ValueError(f"{name}: {error}") from None


def _with_sound_indices(name: str, X: object) -> object:
    """scikit-learn's conversions trust a sparse matrix's indices."""
    if type(X) is np.ndarray or not is_sparse(X):
        return X
    with naming(name):
        return check_sparse(name, X)


def _float_matrix(name: str, X: object, convert: Callable[..., Matrix]) -> Matrix:
    """Apply one of scikit-learn's conversions."""
    with naming(name):
        matrix = convert(X, dtype=_FLOATS)
        if isinstance(matrix, np.ndarray) or matrix.format == "csr":
            return matrix
        # A data frame with sparse columns has only now become a sparse matrix.
        return check_sparse(name, matrix)


def _record_columns(estimator: object, table: Table) -> None:
    attributes = vars(estimator)
    attributes["n_features_in_"] = table.values.shape[1]
    if table.names is None:
        attributes.pop("feature_names_in_", None)
    else:
        attributes["feature_names_in_"] = np.array(table.names, dtype=object)


def _has_recorded_columns(estimator: object, table: Table) -> bool:
    if getattr(estimator, "n_features_in_", None) != table.values.shape[1]:
        return False
    recorded = getattr(estimator, "feature_names_in_", None)
    return table.names == (None if recorded is None else list(recorded))


def check_features(
    estimator: object, X: object, *, reset: bool, sparse: bool = True, finite: bool = True
) -> Matrix:
    """Return X as finite floats, and record or compare the number and names of its columns."""
    X = _with_sound_indices("X", X)
    table = plain_table(X, sparse=sparse, finite=finite)
    if table is not None:
        if reset:
            _record_columns(estimator, table)
        if reset or _has_recorded_columns(estimator, table):
            return table.values
    convert = partial(
        validate_data, estimator, reset=reset, accept_sparse=sparse, ensure_all_finite=finite
    )
    return _float_matrix("X", X, convert)


def check_matrix(name: str, X: object) -> Matrix:
    """Return finite floats, from a matrix that is no estimator's features."""
    X = _with_sound_indices(name, X)
    table = plain_table(X, sparse=True, finite=True)
    if table is not None:
        return table.values
    return _float_matrix(name, X, partial(check_array, accept_sparse=True, input_name=name))


@overload
def require_dense(X: Matrix, name: str = "X") -> Block: ...
@overload
def require_dense(X: object, name: str = "X") -> object: ...
def require_dense(X: object, name: str = "X") -> object:
    if type(X) is not np.ndarray and is_sparse(X):
        raise ValueError(
            f"{name} must be dense: sparse input is not supported. Call toarray() on it."
        )
    return X


def check_dense(estimator: object, X: object, *, reset: bool, finite: bool = True) -> Block:
    """As `check_features`, for an estimator that takes only dense data. It is put in C order."""
    checked = check_features(estimator, require_dense(X), reset=reset, finite=finite)
    dense = require_dense(checked)
    return contiguous(dense, dense.dtype.newbyteorder("="))


def check_length(name: str, values: Sized, n_rows: int, other: str = "X") -> None:
    if len(values) != n_rows:
        raise ValueError(
            f"{name} has {len(values)} rows, but {other} has {n_rows}: "
            "inconsistent numbers of samples."
        )


def check_targets(
    y: object, n_rows: int, *, several: bool, name: str = "y", other: str = "X"
) -> Floats:
    """Return finite float64 targets: a vector, or a matrix too if ``several``."""
    if y is None:
        raise ValueError(f"fit requires {name} to be passed, but the target {name} is None.")
    plain = plain_array(y)
    if plain is not None and plain.size and is_real(plain.dtype):
        is_shaped = plain.ndim == 1 or (several and plain.ndim == 2)
        if is_shaped and len(plain) == n_rows and has_finite_sum(plain):
            return plain.astype(np.float64, copy=False)
    with naming(name):
        if is_sparse(y):
            check_structure(name, y)
            y = y.toarray()
        if np.ndim(np.asarray(y)) == 0:
            raise ValueError(f"expected one value for each row, not {y!r}.")
        targets = check_array(y, ensure_2d=False, dtype=np.float64, input_name=name)
        if not several:
            targets = column_or_1d(targets, warn=True)
        # None in a list becomes NaN only after scikit-learn has looked.
        if not np.isfinite(targets).all():
            raise ValueError(f"{name} contains NaN or None.")
    check_length(name, targets, n_rows, other)
    return targets


def check_sample_weight(sample_weight: object, n_rows: int, other: str = "X") -> Vector:
    """Return one finite, non-negative float64 weight for each row."""
    name = "sample_weight"
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_targets(sample_weight, n_rows, several=True, name=name, other=other)
    if weights.ndim != 1:
        raise ValueError(f"{name} must be a vector, not of shape {weights.shape}.")
    if weights.min() < 0:
        raise ValueError(f"{name} is negative in row {weights.argmin()}.")
    if weights.max() == 0:
        raise ValueError(f"{name} is zero in every row. At least one weight must be positive.")
    return contiguous(weights, np.float64)
