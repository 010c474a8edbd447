"""Probability vectors: checks of a user's, and draws from them."""

from typing import Any

import numpy as np

from steepest._arrays import finite_array
from steepest._estimator import random_source
from steepest._types import Block, Indices


def generator_of(source: np.random.RandomState) -> np.random.Generator:
    return np.random.default_rng(source.randint(2**32, size=4, dtype=np.uint32))


def generator_for(model: Any, random_state: Any) -> np.random.Generator:
    """A call's own ``random_state`` comes before its model's."""
    return generator_of(random_source(model.random_state if random_state is None else random_state))


def shaped(name: str, value: Any, shape: tuple[int, ...]) -> Block:
    if (array := finite_array(name, value)).shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}.")
    return array


def check_chances(name: str, value: Any, shape: tuple[int, ...]) -> Block:
    """Return a distribution, or one in each row."""
    rows = np.atleast_2d(array := shaped(name, value, shape))
    if (faulty := (rows < 0).any(axis=1) | (abs(rows.sum(axis=1) - 1) > 1e-5)).any():
        row, place = rows[faulty.argmax()], f"row {faulty.argmax()} of " * (array.ndim == 2)
        fault = "has a negative entry" if row.min() < 0 else f"sums to {row.sum():.6g}, not 1"
        raise ValueError(f"{place}{name} {fault}.")
    return array


def normalized(weights: Block) -> Block:
    return weights / weights.sum(axis=-1, keepdims=True)


def draw_from_rows(weights: Block, rows: Indices, generator: Any) -> Indices:
    """Draw a column in proportion to the weights, for each of some rows."""
    sums = np.cumsum(weights, axis=1, dtype=np.float64)
    goals, drawn = generator.random(len(rows)) * sums[rows, -1], np.zeros(len(rows), np.int64)
    for bit in reversed(range(weights.shape[1].bit_length())):
        further = np.minimum(drawn + (1 << bit), weights.shape[1])
        drawn = np.where(sums[rows, further - 1] <= goals, further, drawn)
    return np.minimum(drawn, weights.shape[1] - 1)
