"""Cuts Dask collections into blocks of rows, and joins lazy results into an array."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from steepest._checks import import_extra
from steepest._config import config_context, get_config


def dask_module(name: str = "") -> Any:
    return import_extra(f"dask.{name}" if name else "dask", "dask")


def is_lazy(data: Any) -> bool:
    return dask_module().is_dask_collection(data)


def _alone(backend: str, function: Callable[..., Any], *arguments: Any) -> Any:
    with config_context(backend=backend, n_threads=1):
        return function(*arguments)


def task(function: Callable[..., Any]) -> Any:
    """Dask runs a task on each of a worker's threads, so a task takes one thread only."""
    own = functools.partial(_alone, get_config()["backend"], function)
    return dask_module().delayed(own, name=getattr(function, "__name__", "block"), pure=False)


def constant(value: Any) -> Any:
    """Put a value in the graph once, for any number of tasks."""
    return dask_module().delayed(value, traverse=False, pure=False)


def count_rows(block: Any) -> int:
    return block.shape[0] if hasattr(block, "shape") else len(block)


def blocks_of(name: str, data: Any) -> tuple[list[Any], list[float]]:
    """Return each block as a delayed value, and its length, which may be NaN."""
    if not is_lazy(data):
        if not (
            hasattr(data, "__len__") and np.shape(data[:0] if isinstance(data, list) else data)
        ):
            raise ValueError(
                f"{name} must be a Dask collection or an array, not {type(data).__name__}."
            )
        return [constant(data)], [count_rows(data)]
    if not hasattr(data, "to_delayed") or getattr(data, "ndim", 1) not in (1, 2):
        raise ValueError(f"{name} must be a Dask array, frame or bag, with one or two dimensions.")
    if hasattr(data, "numblocks"):
        whole_rows = data.rechunk({1: -1}) if data.numblocks[1:] > (1,) else data
        return list(whole_rows.to_delayed().ravel()), list(data.chunks[0])
    return data.to_delayed(), [math.nan] * data.npartitions


def _joined(cuts: list[slice], *pieces: Any) -> Any:
    """The pieces are arguments of their own: within a list, Dask would not keep them alive."""
    return np.concatenate([np.asarray(piece)[cut] for piece, cut in zip(pieces, cuts, strict=True)])


def _same(block: Any) -> Any:
    return block


def measured(name: str, data: Any) -> tuple[list[Any], list[int]]:
    """The same, with the blocks kept in memory and their lengths known."""
    blocks, lengths = blocks_of(name, data)
    # Under its own key, a block could be released by the end of an earlier fit.
    blocks = list(dask_module().persist(*map(task(_same), blocks)))
    if np.isnan(lengths).any():
        lengths = dask_module().compute(*map(task(count_rows), blocks))
    return blocks, list(map(int, lengths))


def aligned(name: str, data: Any, lengths: list[int]) -> list[Any]:
    """Cut a column of values as X is cut."""
    if data is None or np.isscalar(data):
        return [data] * len(lengths)
    blocks, own = measured(name, data)
    if sum(own) != sum(lengths):
        raise ValueError(f"{name} has {sum(own):,} rows, but X has {sum(lengths):,}.")
    starts, ends, result = np.cumsum([0, *own]), np.cumsum(lengths), []
    for begin, end in zip((ends - lengths).tolist(), ends.tolist(), strict=True):
        near = range(np.searchsorted(starts, begin, "right") - 1, np.searchsorted(starts, end))
        used = [i for i in near if own[i]]
        cuts = [slice(max(begin - int(starts[i]), 0), end - int(starts[i])) for i in used]
        result.append(task(_joined)(cuts, *(blocks[i] for i in used)) if begin < end else None)
    return result


def _on_block(call: Callable[[Any], Any], empty: Any, block: Any) -> Any:
    return call(block) if count_rows(block) else empty


def map_rows(call: Callable[[Any], Any], X: Any, empty: Any) -> Any:
    """Return a lazy array of each block's result. ``empty`` is that of a block with no rows."""
    array, (blocks, lengths), shared = dask_module("array"), blocks_of("X", X), constant(call)
    parts = [
        array.from_delayed(
            task(_on_block)(shared, empty, block),
            (n, *empty.shape[1:]),
            meta=empty[:0, :0] if sp.issparse(empty) else empty,
        )
        for block, n in zip(blocks, lengths, strict=True)
    ]
    return array.concatenate(parts, allow_unknown_chunksizes=True)
