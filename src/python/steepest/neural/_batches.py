"""Checks the input of a network, and puts it in the form that the kernels take."""

import math
from typing import Any, TypeAlias, cast

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from steepest._base.parameters import refusal
from steepest._base.types import Block, Floats, Indices, Matrix, Vector, contiguous
from steepest._validation.data import check_features, naming
from steepest.neural._ids import check_ids
from steepest.neural._layers import Flatten, Layers, Shape
from steepest.neural._layers.lists import every_layer
from steepest.neural._stages import takes_ids, words_known
from steepest.neural._state import State

_SINGLE = np.dtype(np.float32)
_DOUBLE = np.dtype(np.float64)

# Dense samples, or the row starts, columns and values of sparse ones.
Batch: TypeAlias = Floats | tuple[Indices, Indices, Vector]


def sample_shape(shape: Shape, layers: Layers = ()) -> Shape:
    """Two axes are a sequence if the layers read one, and otherwise an image of one channel."""
    if not 1 <= len(shape) <= 3:
        raise ValueError(
            f"X has samples of shape {shape}. A sample must be a vector, a sequence or an image."
        )
    if len(shape) != 2:
        return shape
    listed = list(every_layer(layers))
    default = "image"
    if any(hasattr(layer, "forward") for layer in listed):
        # A user's layer gets X as it is given, unless some other layer needs an image.
        listed = [layer for layer in listed if not isinstance(layer, Flatten)]
        default = "sequence"
    readings = (layer._reads for layer in listed if layer._reads)
    return shape if next(readings, default) == "sequence" else (*shape, 1)


def natural_dtype(X: Matrix) -> np.dtype[np.floating]:
    """Return the dtype of a network on this X. Ids have no precision to keep."""
    return X.dtype if X.dtype.kind == "f" else _SINGLE


def check_dtype(dtype: Any) -> np.dtype[np.floating]:
    if dtype not in ("float32", np.float32, "float64", np.float64):
        raise refusal("dtype", "float32 or float64", dtype)
    return np.dtype(dtype)


def check_batch(
    model: BaseEstimator, X: Any, state: State | None, images: bool, layers: Layers = ()
) -> tuple[Matrix, Shape]:
    """Return X with flat rows, and a sample's given shape.

    With no ``state``, a fit of these ``layers`` is starting. Ids stay integers.
    """
    if state.takes_ids if state else takes_ids(layers):
        ids = check_ids(X, words_known(state.layers if state else layers))
        if state is None:
            model.n_features_in_ = ids.shape[1]
        return cast(Block, ids), ids.shape[1:]
    if images and not sp.issparse(X) and not hasattr(X, "columns"):
        with naming("X"):
            X = np.asarray(X)
    given = shape = None
    if images and isinstance(X, np.ndarray) and X.ndim > 1:
        given = X.shape[1:]
        shape = sample_shape(given, state.layers if state else layers)
        X = X.reshape(len(X), math.prod(shape))
        if state and shape != state.input_shape:
            # Vectors of the wrong length get scikit-learn's message, below.
            are_vectors = len(shape) == len(state.input_shape) == 1
            if not are_vectors:
                raise _mismatch(shape, state)
    try:
        X = check_features(model, X, reset=state is None)
    except ValueError as error:
        if state and "is expecting" in str(error):
            raise ValueError(f"{error} {_mismatch(np.shape(X)[1:], state)}") from None
        raise
    if state and (shape or X.shape[1:]) != state.input_shape:
        raise _mismatch(X.shape[1:], state)
    return X, given or X.shape[1:]


def _mismatch(shape: Shape, state: State) -> ValueError:
    return ValueError(
        f"X has samples of shape {shape}, but layers[0], {state.layers[0]!r}, "
        f"needs {state.input_shape}."
    )


def is_ready(model: BaseEstimator, X: object, state: State) -> bool:
    """Whether a kernel can take X as it is. The kernel itself looks for NaN."""
    return (
        type(X) is np.ndarray
        and X.shape[1:] == state.input_shape
        and not state.takes_ids
        and (X.dtype is _SINGLE or X.dtype is _DOUBLE)
        and X.flags.c_contiguous
        and X.flags.aligned
        and len(X) > 0
        and "feature_names_in_" not in model.__dict__
    )


def kernel_form(X: Matrix, state: State) -> Batch:
    if isinstance(X, np.ndarray):
        return contiguous(X, None)
    if not state.model.stages[0].takes_sparse:
        raise ValueError(f"X is sparse, so layers[0] must be Dense, not {state.layers[0]!r}.")
    if np.abs(X.data).max(initial=0) > np.finfo(state.dtype).max:
        raise ValueError(f"X holds values too large for {state.dtype}. Use float64.")
    return (
        contiguous(X.indptr, np.int64),
        contiguous(X.indices, np.int32),
        contiguous(X.data, state.dtype),
    )
