"""Runs Python functions side by side, on the kernels' own pool of threads.

That pays only for a function that spends nearly all its time outside the interpreter's lock: in
kernels, or in NumPy's loops over large arrays.
"""

import contextvars
from collections.abc import Callable, Sequence
from typing import TypeVar

from steepest._base.blocks import row_blocks
from steepest._base.config import active_backend, config_context, run_tasks, thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

# NumPy's loops over so many entries far outlast their calls, and their operands stay in cache.
_BLOCK_ENTRIES = 1 << 15


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return ``[function(item) for item in items]``, or raise the error that it would raise.

    Each call has the caller's backend and NumPy error state. If there are several items, its
    kernels have one thread, so a result does not depend on the thread that ran it.
    """
    if len(items) <= 1 or thread_count() == 1:
        return [function(item) for item in items]
    backend, context = active_backend(), contextvars.copy_context()
    results: dict[int, Result] = {}
    errors: dict[int, Exception] = {}

    def run(index: int) -> None:
        if errors and min(errors.copy()) < index:
            return
        try:
            with config_context(backend=backend, n_threads=1):
                results[index] = context.copy().run(function, items[index])
        except Exception as error:
            errors[index] = error

    run_tasks(len(items), run)
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(items))]


def map_blocks(function: Callable[[slice], Result], n_rows: int, width: int = 1) -> list[Result]:
    """Call a function on each block of an array's rows. The blocks do not depend on the threads."""
    return parallel_map(function, list(row_blocks(n_rows, width, entries=_BLOCK_ENTRIES)))


def thread_parts(size: int, grain: int) -> list[slice]:
    """Cut ``range(size)`` evenly: one part for each thread, or fewer so that each has ``grain``."""
    n_parts = max(min(size // max(grain, 1), thread_count()), 1)
    return [slice(size * part // n_parts, size * (part + 1) // n_parts) for part in range(n_parts)]
