"""The C-level API as functions that `numba.njit` code can call. It needs the extra ``jit``.

Arrays are C-contiguous, with int32 indices. Unlike the C functions, these check sizes and indices.
"""

import ctypes
import functools
import importlib
from typing import TYPE_CHECKING

import numpy as np

from steepest._base.extras import import_extra
from steepest._base.types import Block, Indices, Vector

if TYPE_CHECKING:
    from numba.core.types import Array, ExternalFunction, Type

__all__ = [
    "IDENTITY",
    "RELU",
    "SIGMOID",
    "TANH",
    "bellman_backup",
    "dense_forward",
    "sparse_dot",
    "sparse_pair_dot",
    "sparse_update",
]

IDENTITY, RELU, TANH, SIGMOID = range(4)

_numba = import_extra("numba", "jit")
_types = _numba.types
_open_capsule = ctypes.PYFUNCTYPE(
    ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p
)(("PyCapsule_GetPointer", ctypes.pythonapi))
_table = _open_capsule(importlib.import_module("steepest._native").c_api, b"steepest._native.c_api")

# The types of the C functions' arguments.
_SIZE = _types.intp
_INT = _types.intc
_DOUBLE = _types.float64
_POINTER = _types.voidptr
_VOID = _types.void
_MAX_LENGTH = 2**31  # that int32 indices can address


def _bind(place: int, result: "Type", arguments: "list[Type]") -> "ExternalFunction":
    """Link a function of the table by name, not by address, so that Numba's cache stays valid."""
    name = f"steepest_table_{place}"
    importlib.import_module("llvmlite.binding").add_symbol(name, _table[place])
    return _types.ExternalFunction(name, result(*arguments))


# As steepest.h declares them.
_dot = _bind(1, _DOUBLE, [_SIZE, _POINTER, _POINTER, _POINTER])
_update = _bind(2, _VOID, [_SIZE, _POINTER, _POINTER, _DOUBLE, _POINTER])
_pair_dot = _bind(3, _DOUBLE, [_SIZE, _POINTER, _POINTER, _SIZE, _POINTER, _POINTER])
_DENSE_ARGUMENTS = [_SIZE, _SIZE, _SIZE, _POINTER, _POINTER, _POINTER, _INT, _POINTER]
_dense64 = _bind(4, _VOID, _DENSE_ARGUMENTS)
_dense32 = _bind(5, _VOID, _DENSE_ARGUMENTS)
_backup = _bind(6, _DOUBLE, [_SIZE, *[_POINTER] * 5, _DOUBLE, *[_POINTER] * 3])


def _read_only(entry: "Type", n_dimensions: int = 1) -> "Array":
    return _types.Array(entry, n_dimensions, "C", readonly=True)


def _dense_signature(entry: "Type") -> "tuple[Type, ...]":
    matrix = _read_only(entry, 2)
    return matrix, matrix, _read_only(entry), _SIZE, entry[:, ::1]


_compiled = functools.partial(_numba.njit, nogil=True)
_INDICES = _read_only(_types.int32)
_OFFSETS = _read_only(_types.int64)
_VALUES = _read_only(_DOUBLE)
_WRITTEN_VALUES = _DOUBLE[::1]
_WRITTEN_CHOICES = _types.int64[::1]
# A decision process: from first_pair to discount.
_PROCESS = (_OFFSETS, _OFFSETS, _INDICES, _VALUES, _VALUES, _DOUBLE)


@_compiled([(_INDICES, _VALUES, _SIZE)])
def _check_row(indices: Indices, values: Vector, limit: int) -> None:
    largest = np.uint32(0)
    for k in range(len(indices)):
        largest = max(largest, np.uint32(indices[k]))
    # Without its sign, a negative index is past any limit.
    is_outside = len(indices) > 0 and largest >= min(limit, _MAX_LENGTH)
    if is_outside or len(indices) != len(values):
        raise ValueError("An index is out of range, or indices and values differ in length.")


@_compiled([(_OFFSETS, _SIZE, _SIZE)])
def _check_offsets(offsets: Indices, count: int, end: int) -> None:
    wrong = len(offsets) != count + 1 or offsets[0] != 0 or offsets[-1] != end
    for k in range(1, len(offsets)):
        wrong |= offsets[k] < offsets[k - 1]
    if wrong:
        raise ValueError("first_pair and first_entry must rise from 0 to the end of their arrays.")


@_compiled([(_INDICES, _VALUES, _VALUES)])
def sparse_dot(indices: Indices, values: Vector, weights: Vector) -> float:
    """Return ``values @ weights[indices]``.

    Parameters
    ----------
    indices : int32 array of shape (entries,)
        The column of each entry of a sparse row.
    values : float64 array of shape (entries,)
        The entries of the sparse row.
    weights : float64 array of shape (columns,)
        The dense vector.

    Returns
    -------
    float
        The dot product.
    """
    _check_row(indices, values, len(weights))
    return _dot(len(indices), indices.ctypes, values.ctypes, weights.ctypes)


@_compiled([(_INDICES, _VALUES, _DOUBLE, _WRITTEN_VALUES)])
def sparse_update(indices: Indices, values: Vector, scale: float, weights: Vector) -> None:
    """Add ``scale * values`` to ``weights[indices]``.

    Parameters
    ----------
    indices : int32 array of shape (entries,)
        An index may repeat.
    values : float64 array of shape (entries,)
        The entries of the sparse row.
    scale : float
        The factor on the values.
    weights : float64 array of shape (columns,)
        Changed in place.
    """
    _check_row(indices, values, len(weights))
    _update(len(indices), indices.ctypes, values.ctypes, scale, weights.ctypes)


@_compiled([(_INDICES, _VALUES, _INDICES, _VALUES)])
def sparse_pair_dot(a_indices: Indices, a: Vector, b_indices: Indices, b: Vector) -> float:
    """Return the dot product of two sparse vectors.

    Parameters
    ----------
    a_indices, b_indices : int32 arrays
        The places of each vector's entries, which rise strictly.
    a, b : float64 arrays
        The entries.

    Returns
    -------
    float
        The dot product.
    """
    _check_row(a_indices, a, _MAX_LENGTH)
    _check_row(b_indices, b, _MAX_LENGTH)
    return _pair_dot(len(a), a_indices.ctypes, a.ctypes, len(b), b_indices.ctypes, b.ctypes)


@_compiled([_dense_signature(_types.float32), _dense_signature(_DOUBLE)])
def dense_forward(x: Block, weights: Block, bias: Vector, activation: int, output: Block) -> None:
    """Write ``activation(x @ weights + bias)`` to the output. All are float32, or all float64.

    Parameters
    ----------
    x : array of shape (n, d)
        The layer's input, with a sample in each row.
    weights : array of shape (d, k)
        The weight from each input to each output.
    bias : array of shape (k,)
        The number added to each output, before the activation.
    activation : {IDENTITY, RELU, TANH, SIGMOID}
        The function that the layer applies to each output.
    output : array of shape (n, k)
        It must not overlap the others.
    """
    n, d = x.shape
    k = len(bias)
    if weights.shape != (d, k) or output.shape != (n, k) or not 0 <= activation <= SIGMOID:
        raise ValueError("The shapes do not fit together, or the activation is unknown.")
    if x.itemsize == 4:
        _dense32(n, d, k, x.ctypes, weights.ctypes, bias.ctypes, activation, output.ctypes)
    else:
        _dense64(n, d, k, x.ctypes, weights.ctypes, bias.ctypes, activation, output.ctypes)


@_compiled([(*_PROCESS, _VALUES, _WRITTEN_VALUES, _WRITTEN_CHOICES)])
def bellman_backup(
    first_pair: Indices,
    first_entry: Indices,
    successors: Indices,
    probabilities: Vector,
    rewards: Vector,
    discount: float,
    values: Vector,
    new_values: Vector,
    choices: Indices,
) -> float:
    """Write one sweep's values and choices, and return the largest change.

    Parameters
    ----------
    first_pair : int64 array of shape (states + 1,)
        Where each state's pairs of state and action start. A state with none is worth 0.
    first_entry : int64 array of shape (pairs + 1,)
        Where each pair's transitions start, as in a CSR matrix.
    successors : int32 array of shape (transitions,)
        The next state of each transition.
    probabilities : float64 array of shape (transitions,)
        The probability of each transition.
    rewards : float64 array of shape (pairs,)
        The expected reward of each pair.
    discount : float
        The factor on the next state's value.
    values : float64 array of shape (states,)
        The values before the sweep.
    new_values : float64 array of shape (states,)
        Receives the values after it. It must not overlap ``values``.
    choices : int64 array of shape (states,)
        Receives the place of each state's first best pair among its own.

    Returns
    -------
    float
        The largest absolute change of a state's value.
    """
    _check_offsets(first_pair, len(values), len(rewards))
    _check_offsets(first_entry, len(rewards), len(successors))
    _check_row(successors, probabilities, len(values))
    if not len(values) == len(new_values) == len(choices):
        raise ValueError("values, new_values and choices must have one length.")
    return _backup(
        len(values),
        first_pair.ctypes,
        first_entry.ctypes,
        successors.ctypes,
        probabilities.ctypes,
        rewards.ctypes,
        discount,
        values.ctypes,
        new_values.ctypes,
        choices.ctypes,
    )
