"""The sweeps in Numba. The other kernels of the family are the reference's."""

import math

import numpy as np

from steepest._backends.bellman import BackupFields, reference
from steepest._backends.bellman.model import TIE, VALUES, Model
from steepest._backends.bellman.reference import (
    arrange,
    gather_rows,
    keep_pairs,
    shaped_rewards,
    share_rows,
    sort_pairs,
    walk,
)
from steepest._backends.compiled import compiled
from steepest._base.types import Indices, Vector

__all__ = [
    "action_values",
    "arrange",
    "backup",
    "gather_rows",
    "keep_pairs",
    "shaped_rewards",
    "share_rows",
    "sort_pairs",
    "walk",
]


@compiled
def _expectations(model: Model, values: Vector) -> Vector:
    expected = np.empty(len(model.first_entry) - 1)
    for row in range(len(expected)):
        total = 0.0
        for k in range(model.first_entry[row], model.first_entry[row + 1]):
            total += model.probabilities[k] * values[model.successors[k]]
        expected[row] = total
    return expected


def action_values(model: Model, values: Vector) -> Vector:
    return model.rewards + model.discount * model.by_pair(_expectations(model, values))


@compiled
def _best(model: Model, values: Vector, q: Vector) -> tuple[Vector, Indices]:
    best = np.zeros(len(values))
    choices = np.zeros(len(values), np.int64)
    for s in range(len(values)):
        first, last = model.first_pair[s], model.first_pair[s + 1]
        if first < last:
            best[s] = -math.inf
        for pair in range(first, last):
            best[s] = max(best[s], q[pair])
        for pair in range(last - 1, first - 1, -1):
            slack = TIE * (abs(best[s]) + abs(values[s]) + abs(model.rewards[pair]))
            if best[s] - q[pair] <= slack:
                choices[s] = pair - first
    return best, choices


def backup(model: Model, values: Vector, detail: int, tiling: None) -> BackupFields:
    q = action_values(model, values)
    best, choices = _best(model, values, q)
    if detail == VALUES:
        choices = choices[:0]
    return best, choices, reference.gaps(model, q, best, detail), *reference.extremes(values, best)
