"""Cuts Dask collections into blocks of rows, and joins lazy results into an array."""

import bisect
import itertools
import math
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
import scipy.sparse as sp

from steepest._base.config import config_context, get_config
from steepest._base.extras import import_extra
from steepest.dask._blas import one_blas_thread
from steepest.dask._placement import Homes, on
from steepest.dask._row_order import (
    Measured,
    Plan,
    mapping_plan,
    optimized_plan,
    paired_plans,
    require_one_order,
)
from steepest.dask._types import Data, LazyRows, Partition

if TYPE_CHECKING:
    from dask.array import Array
    from dask.delayed import Delayed


def dask_module(name: str = "") -> ModuleType:
    return import_extra(f"dask.{name}" if name else "dask", "dask")


def is_lazy(data: object) -> TypeGuard[LazyRows]:
    return dask_module().is_dask_collection(data)


class _Alone:
    """Dask runs a task on each of a worker's threads, so a task takes one thread only."""

    def __init__(self, function: Callable[..., object], name: str) -> None:
        self._function, self._backend = function, get_config()["backend"]
        self.__name__ = name

    def __call__(self, *arguments: object) -> object:
        with config_context(backend=self._backend, n_threads=1), one_blas_thread():
            return self._function(*arguments)


def task(function: Callable[..., object], named_after: object = None) -> "Callable[..., Delayed]":
    """Dask expects tasks of one name to take the same time."""
    name = getattr(named_after or function, "__name__", "merge")
    return dask_module().delayed(_Alone(function, name), name=name, pure=False)


def constant(value: object) -> "Delayed":
    """Put a value in the graph once, for any number of tasks."""
    return dask_module().delayed(value, traverse=False, pure=False)


def count_rows(block: Partition) -> int:
    return block.shape[0] if hasattr(block, "shape") else len(block)


def _in_whole_rows(name: str, data: Any) -> LazyRows:
    """Check a collection, and join the blocks of an array that lie side by side."""
    if not hasattr(data, "to_delayed") or getattr(data, "ndim", 1) not in (1, 2):
        raise ValueError(f"{name} must be a Dask array, frame or bag, with one or two dimensions.")
    has_blocks_side_by_side = getattr(data, "numblocks", ())[1:] > (1,)
    return data.rechunk({1: -1}) if has_blocks_side_by_side else data


def _one_block(name: str, data: Partition) -> Plan:
    has_rows = isinstance(data, list) or (hasattr(data, "__len__") and np.shape(data))
    if not has_rows:
        raise ValueError(
            f"{name} must be a Dask collection or an array, not {type(data).__name__}."
        )
    return Plan([constant(data)], shuffles={}, sorts=False, groupings=[], by_index=False)


def _joined(cuts: list[slice], *pieces: Partition) -> Partition:
    """The pieces are arguments of their own: within a list, Dask would not keep them alive."""
    pairs = list(zip(pieces, cuts, strict=True))
    if all(hasattr(piece, "iloc") for piece in pieces):
        return import_extra("pandas", "dask").concat([piece.iloc[cut] for piece, cut in pairs])
    if all(isinstance(piece, list | tuple) for piece in pieces):
        return [row for piece, cut in pairs for row in piece[cut]]
    if all(map(sp.issparse, pieces)):
        return sp.vstack([sp.csr_array(piece)[cut] for piece, cut in pairs], format="csr")
    return np.concatenate([np.asarray(piece)[cut] for piece, cut in pairs])


def _same(block: Partition) -> Partition:
    return block


def _measure(block: Partition, by_index: bool) -> tuple[int, bool]:
    return count_rows(block), by_index and block.index.is_unique


def _measured(inputs: Mapping[str, Data]) -> dict[str, Measured]:
    """Bring the inputs' blocks into memory in one computation, so that shared tasks run once."""
    lazy = {name: _in_whole_rows(name, data) for name, data in inputs.items() if is_lazy(data)}
    if len(inputs) > 1:
        plans = paired_plans(lazy)
    else:
        plans = {name: optimized_plan(data) for name, data in lazy.items()}
    plans |= {name: _one_block(name, data) for name, data in inputs.items() if name not in lazy}
    # Under its own key, a block could be released by the end of an earlier fit.
    copies = {name: list(map(task(_same), plan.blocks)) for name, plan in plans.items()}
    (kept,) = dask_module().persist(copies)
    # An array's declared lengths may come from another run of its shuffles.
    measurements = {
        name: [task(_measure)(block, plan.by_index) for block in kept[name]]
        for name, plan in plans.items()
    }
    (facts,) = dask_module().compute(measurements)
    result = {}
    for name, plan in plans.items():
        lengths, unique = zip(*facts[name], strict=True)
        result[name] = Measured(plan._replace(blocks=kept[name]), list(lengths), all(unique))
    return result


def _rows_between(column: Measured, starts: list[int], begin: int, end: int) -> "Delayed":
    """Join some rows of a column, whose blocks begin at the rows ``starts``."""
    near = range(bisect.bisect_right(starts, begin) - 1, bisect.bisect_left(starts, end))
    used = [place for place in near if column.lengths[place]]
    cuts = [slice(max(begin - starts[place], 0), end - starts[place]) for place in used]
    return task(_joined)(cuts, *(column.plan.blocks[place] for place in used))


def _aligned(name: str, column: Measured, X_name: str, X: Measured) -> "list[Delayed | None]":
    """Cut a column of values as X is cut."""
    require_one_order(name, column, X_name, X)
    if sum(column.lengths) != sum(X.lengths):
        raise ValueError(
            f"{name} has {sum(column.lengths):,} rows, but {X_name} has {sum(X.lengths):,}."
        )
    starts = [0, *itertools.accumulate(column.lengths)]
    bounds = itertools.pairwise([0, *itertools.accumulate(X.lengths)])
    return [
        _rows_between(column, starts, begin, end) if begin < end else None for begin, end in bounds
    ]


def map_paired(
    function: Callable[..., object],
    X_name: str,
    X: Data,
    y: "Data | None",
    weights: "Data | None",
    argument: object,
) -> "tuple[list[Delayed], Homes]":
    """Return the task ``function(X, y, weights, first_row, argument)`` of each block with rows."""
    columns = {"y": y, "sample_weight": weights}
    by_row = {
        name: data for name, data in columns.items() if data is not None and not np.isscalar(data)
    }
    inputs = _measured({X_name: X, **by_row})
    rows = inputs[X_name]
    blocks, lengths = rows.plan.blocks, rows.lengths
    if not sum(lengths):
        raise ValueError(f"{X_name} has no rows.")
    pieces = [
        _aligned(name, inputs[name], X_name, rows) if name in by_row else [data] * len(blocks)
        for name, data in columns.items()
    ]
    first_rows, shared = np.cumsum([0, *lengths[:-1]]).tolist(), constant(argument)
    arguments = list(itertools.compress(zip(blocks, *pieces, first_rows, strict=True), lengths))
    homes, tasks = Homes([length for length in lengths if length]), []
    homes.update(list(itertools.compress(blocks, lengths)))
    for own, worker in zip(arguments, homes.workers, strict=True):
        with on(worker):
            tasks.append(task(function)(*own, shared))
    return tasks, homes


def _on_block(
    call: Callable[[Partition], Partition], empty: Partition, block: Partition
) -> Partition:
    return call(block) if count_rows(block) else empty


def map_rows(
    call: Callable[[Partition], Partition], X: LazyRows, empty: Partition, name: str = "X"
) -> "Array":
    """Return a lazy array of each block's result. ``empty`` is that of a block with no rows."""
    array = dask_module("array")
    shared = constant(call)
    blocks = mapping_plan(_in_whole_rows(name, X)).blocks
    lengths = X.chunks[0] if isinstance(X, array.Array) else [math.nan] * len(blocks)
    meta = empty if isinstance(empty, np.ndarray) else empty[:0, :0]
    parts = [
        array.from_delayed(
            task(_on_block)(shared, empty, block),
            (length, *empty.shape[1:]),
            meta=meta,
        )
        for block, length in zip(blocks, lengths, strict=True)
    ]
    return array.concatenate(parts, allow_unknown_chunksizes=True)
