"""Looks up a row of a table for each id."""

import numpy as np

from steepest._backends.neural.plan import Call, Gradients, Result, Rows
from steepest._base.types import Floats, Indices


def forward(call: Call, ids: Indices) -> Result:
    (table,) = call.parameters
    strays = ids[(ids < 0) | (ids >= len(table))]
    if strays.size:
        raise ValueError(
            f"X holds the id {strays[0]}, which is out of range for an Embedding with "
            f"n_words={len(table)}."
        )

    def backward(g: Floats) -> tuple[None, Gradients]:
        if call.stage.settings["frozen"]:
            return None, [Rows(ids[:0], g[:0])]
        words, word_at = np.unique(ids, return_inverse=True)
        sums = np.zeros((len(words), table.shape[1]), table.dtype)
        np.add.at(sums, word_at, g)
        return None, [Rows(words, sums)]

    return Result(table[ids], backward)
