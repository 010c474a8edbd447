"""NumPy's work on large arrays, shared among threads by blocks of rows.

The blocks depend on the shape alone, so no result depends on the number of threads.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from steepest._base.blocks import row_blocks
from steepest._base.parallel import parallel_map
from steepest._base.types import Indices

Result = TypeVar("Result")
Table = TypeVar("Table", bound=np.ndarray[tuple[int, ...], np.dtype[np.generic]])

# Entries in a block, so that it takes long against the interpreter's part in it.
ARITHMETIC = 1 << 17
SPECIAL_FUNCTIONS = 1 << 14


def map_blocks(
    function: Callable[[slice], Result], n_rows: int, width: int, entries: int
) -> list[Result]:
    if n_rows * width <= entries:
        return [function(slice(0, n_rows))]
    return parallel_map(function, list(row_blocks(n_rows, width, entries=entries)))


def take_rows(table: Table, rows: Indices) -> Table:
    """Return ``table[rows]``, where a row past the end stands for the last."""
    taken = np.empty_like(table, shape=(len(rows), *table.shape[1:]))

    def take(block: slice) -> None:
        table.take(rows[block], axis=0, out=taken[block], mode="clip")

    map_blocks(take, len(rows), table[0].size, ARITHMETIC)
    return taken
