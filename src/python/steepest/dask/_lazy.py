"""What the estimators share after a fit: lazy methods, and the ordinary model."""

import copy
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from sklearn.base import BaseEstimator

from steepest._base.estimator import require_fit
from steepest._base.fields import Fields, optional
from steepest._base.kinds import COUNT
from steepest.dask._collections import is_lazy, map_rows
from steepest.dask._types import Data, LazyRows, Partition

if TYPE_CHECKING:
    from dask.array import Array


class Distributed:
    n_features_in_: int

    _saved_fields: ClassVar[Fields] = {
        "n_rounds_": optional(COUNT),
        "n_bytes_": optional(COUNT),
    }

    @classmethod
    def _local_class(cls) -> type[BaseEstimator]:
        return cls.__mro__[cls.__mro__.index(Distributed) + 1]

    def _shallow(self) -> BaseEstimator:
        local = object.__new__(self._local_class())
        vars(local).update(vars(self))
        return local

    def to_local(self) -> BaseEstimator:
        """Return a copy as the ordinary estimator of the same name, which needs no Dask."""
        return copy.deepcopy(self._shallow())


def lazily(name: str, takes_output: bool = False) -> Callable[..., Any]:
    """Make a method that maps the ordinary model's over the blocks of a Dask collection."""

    def method(self: BaseEstimator, X: Data) -> "Array | NDArray[Any]":
        require_fit(self, "n_features_in_")
        local = self._shallow()
        if not is_lazy(X):
            return getattr(local, name)(X)
        width = self.n_components_ if takes_output else self.n_features_in_
        shape = X.shape if hasattr(X, "shape") and getattr(X, "ndim", 1) == 2 else ()
        if shape and shape[1] != width:
            raise ValueError(f"X has {shape[1]} features, but {name} expects {width}.")
        empty = _empty_result(self._shallow(), name, width, _float_type(X))
        return map_rows(functools.partial(_as_array, local, name), X, empty)

    method.__name__ = name
    method.__doc__ = f"""The ordinary `{name}`, which is lazy for a Dask collection.

    Parameters
    ----------
    X : Dask array or frame, or array-like, with two dimensions
        The rows, as the ordinary method takes them.
    """
    return method


def _float_type(X: LazyRows) -> DTypeLike:
    dtypes = getattr(X, "dtypes", getattr(X, "dtype", None))
    return np.float32 if np.all(dtypes == np.float32) else np.float64


def _empty_result(local: BaseEstimator, name: str, width: int, dtype: DTypeLike) -> NDArray[Any]:
    """One row of zeros shows the type and the shape of a method's results."""
    vars(local).pop("feature_names_in_", None)
    return _as_array(local, name, np.zeros((1, width), dtype))[:0]


def _as_array(model: BaseEstimator, name: str, block: Partition) -> NDArray[Any]:
    return np.asarray(getattr(model, name)(block))
