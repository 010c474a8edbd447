"""NumPy's work on large arrays, shared among threads by blocks of rows.

The blocks depend on the shape alone, so no result depends on the number of threads.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from steepest._base.blocks import row_blocks
from steepest._base.parallel import parallel_map, thread_parts
from steepest._base.types import Block, Indices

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
    blocks = list(row_blocks(n_rows, width, entries=entries))
    shares = parallel_map(
        lambda share: [function(block) for block in blocks[share]], thread_parts(len(blocks), 1)
    )
    return [result for share in shares for result in share]


def as_float64(X: Block) -> Block:
    if X.dtype == np.float64:
        return X
    wide = np.empty(X.shape)
    map_blocks(lambda rows: np.copyto(wide[rows], X[rows]), *X.shape, ARITHMETIC)
    return wide


def take_rows(table: Table, rows: Indices) -> Table:
    """Return ``table[rows]``, where a row past the end stands for the last."""
    taken = np.empty_like(table, shape=(len(rows), *table.shape[1:]))

    def take(block: slice) -> None:
        table.take(rows[block], axis=0, out=taken[block], mode="clip")

    map_blocks(take, len(rows), table[0].size, ARITHMETIC)
    return taken
