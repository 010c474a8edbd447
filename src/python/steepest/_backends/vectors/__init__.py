"""Arithmetic on long vectors and blocks, on the pool. NumPy would use one thread.

Operands are numbers, vectors or blocks in any order, and broadcast as in NumPy. Results are
float64. ``out`` may be one of the operands, but must not otherwise overlap one.
"""

from typing import Protocol, TypeAlias

import numpy as np

from steepest._backends.dispatch import Dispatcher
from steepest._base.config import thread_count
from steepest._base.types import Block, Floats, Vector, contiguous

Operand: TypeAlias = Floats | float

_LEAST_SHARED_LOSSES = 1 << 12


class Kernels(Protocol):
    def multiply_entries(self, a: Floats, b: Floats, out: Floats, /) -> None: ...

    def combine_entries(
        self, a: Floats, b: Floats, c: Floats, d: Floats, out: Floats, /
    ) -> None: ...

    def column_dots(self, a: Block, b: Floats, /) -> Vector: ...

    def absolute_sum(self, values: Vector, /) -> float: ...

    def log_loss_terms(self, scores: Vector, targets: Vector, /) -> tuple[Vector, Vector]: ...

    def log_loss_gaps(self, scores: Vector, duals: Vector, targets: Vector, /) -> Vector: ...

    def all_finite(self, values: Vector, /) -> bool: ...


_dispatcher: Dispatcher[Kernels] = Dispatcher("vectors")


def _doubles(operand: Operand) -> Floats:
    array = np.asarray(operand, np.float64)
    return array if array.flags.aligned else array.copy()


def multiply(a: Operand, b: Operand, out: Floats | None = None) -> Floats:
    """Return ``a * b``, in C order unless ``out`` is given."""
    if out is None:
        out = np.empty(np.broadcast(a, b).shape)
    _dispatcher.active().multiply_entries(_doubles(a), _doubles(b), out)
    return out


def combine(a: Operand, b: Operand, c: Operand, d: Operand, out: Floats | None = None) -> Floats:
    """Return ``a * b + c * d``, in C order unless ``out`` is given."""
    if out is None:
        out = np.empty(np.broadcast(a, b, c, d).shape)
    _dispatcher.active().combine_entries(_doubles(a), _doubles(b), _doubles(c), _doubles(d), out)
    return out


def column_dots(a: Block, b: Operand) -> Vector:
    """Return the column sums of ``a * b``, which has the shape of ``a``."""
    return _dispatcher.active().column_dots(_doubles(a), _doubles(b))


def _flat(array: Floats) -> Vector:
    return contiguous(array, np.float64).reshape(-1)


def absolute_sum(values: Floats) -> float:
    return _dispatcher.active().absolute_sum(_flat(values))


def log_loss_terms(scores: Block, targets: Block) -> tuple[Block, Block]:
    """Return ``log(1 + exp(-targets * scores))`` and its derivative by the scores."""
    # On one thread, NumPy's vector exponentials are at least as quick as the C library's.
    is_shared = scores.size >= _LEAST_SHARED_LOSSES and thread_count() > 1
    kernels = _dispatcher.active() if is_shared else _dispatcher.reference()
    if targets.shape != scores.shape:
        scores, targets = np.broadcast_arrays(scores, targets)
    losses, derivatives = kernels.log_loss_terms(_flat(scores), _flat(targets))
    return losses.reshape(scores.shape), derivatives.reshape(scores.shape)


def log_loss_gaps(scores: Block, duals: Block, targets: Block) -> Block:
    """Return that loss's shares of a duality gap. They are zero where the duals are derivatives."""
    if not scores.shape == duals.shape == targets.shape:
        scores, duals, targets = np.broadcast_arrays(scores, duals, targets)
    gaps = _dispatcher.active().log_loss_gaps(_flat(scores), _flat(duals), _flat(targets))
    return gaps.reshape(scores.shape)


def all_finite(values: Vector) -> bool:
    """``values`` is an aligned, contiguous vector of float32 or float64."""
    return _dispatcher.active().all_finite(values)
