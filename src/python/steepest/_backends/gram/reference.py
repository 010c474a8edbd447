"""The definition of the Gram kernel."""

import numpy as np

from steepest._base.types import Block, Vector

# This bounds the memory of the temporary arrays, and the length of a sum in float32.
_BLOCK_ROWS = 2048


@np.errstate(all="ignore")
def shifted_gram(X: Block, shift: Vector, roots: Vector | None, extra: Block | None) -> Block:
    """Return ``B.T @ B`` for ``B = roots[:, None] * [[X, extra] - shift, 1]``."""
    gram = np.zeros((len(shift) + 1, len(shift) + 1))
    for first in range(0, len(X), _BLOCK_ROWS):
        rows = slice(first, first + _BLOCK_ROWS)
        columns = X[rows] if extra is None else np.c_[X[rows], extra[rows]]
        B = np.c_[columns - shift, np.ones(len(columns))].astype(shift.dtype)
        if roots is not None:
            B *= roots[rows, None]
        gram += B.T @ B
    return gram
