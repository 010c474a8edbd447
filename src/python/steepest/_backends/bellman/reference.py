"""The definitions of the kernels for decision processes."""

from collections.abc import Sequence

import numpy as np

from steepest._backends.bellman import BackupFields
from steepest._backends.bellman.model import (
    CHOICES,
    GAPS,
    TIE,
    Model,
    offsets_of,
    owners,
    reduce_segments,
    segments_at,
)
from steepest._backends.random.reference import random_uniform
from steepest._backends.sparse import CsrArrays
from steepest._base.types import Indices, Integers, Vector

# Gaps are kept in float32.
_LARGEST_GAP = 1e38


def gather_rows(
    sources: Sequence[CsrArrays], rows: Indices, n_columns: int
) -> tuple[Indices, Indices, Vector, Vector]:
    """Copy some rows of CSR matrices, each given as (indptr, indices, data), and sum each row.

    Rows count through the matrices in turn. A sum is NaN if its row has an index out of range, or
    an entry that is negative or NaN.
    """
    lengths = np.concatenate([np.diff(indptr) for indptr, _, _ in sources]).astype(np.int64)
    indices = np.concatenate([indices[: indptr[-1]] for indptr, indices, _ in sources])
    data = np.concatenate([data[: indptr[-1]] for indptr, _, data in sources])
    first_entry, entries = segments_at(offsets_of(lengths), rows)
    indices, data = indices[entries], data[entries]
    valid = (indices >= 0) & (indices < n_columns) & (data >= 0)
    with np.errstate(over="ignore"):
        sums = reduce_segments(np.add, np.where(valid, data, np.nan), first_entry, 0)
    return first_entry, indices.astype(np.int32), data, sums


def action_values(model: Model, values: Vector) -> Vector:
    """Return r(s, a) + discount * sum_t p(s, a, t) values(t), for each pair."""
    terms = model.probabilities * values[model.successors]
    expected = reduce_segments(np.add, terms, model.first_entry, 0)
    return model.rewards + model.discount * model.by_pair(expected)


def arrange(model: Model) -> None:
    """Return whatever makes `backup` of this model quicker. It changes only the rounding."""


def backup(model: Model, values: Vector, detail: int, tiling: None) -> BackupFields:
    """Return each state's largest action value, its choice, each pair's gap, and `extremes`.

    A choice is the first pair that ties with the largest, counted from the state's first. A gap is
    how far a pair falls short. What ``detail`` does not ask for is empty.
    """
    q = action_values(model, values)
    best = reduce_segments(np.maximum, q, model.first_pair, 0)
    choices = np.empty(0, np.int64)
    if detail >= CHOICES:
        state = owners(model.first_pair)
        slack = TIE * ((np.abs(best) + np.abs(values))[state] + np.abs(model.rewards))
        ranks = np.arange(len(q)) - model.first_pair[state]
        ties = np.where(best[state] - q <= slack, ranks, len(q))
        choices = reduce_segments(np.minimum, ties, model.first_pair, 0)
    return best, choices, gaps(model, q, best, detail), *extremes(values, best)


def gaps(model: Model, q: Vector, best: Vector, detail: int) -> Vector:
    if detail != GAPS:
        return np.empty(0, np.float32)
    shortfalls = best[owners(model.first_pair)] - q
    return np.minimum(shortfalls, _LARGEST_GAP).astype(np.float32)


def extremes(old: Vector, new: Vector) -> tuple[float, float, float]:
    """Return the least and the most change, and the largest magnitude."""
    change = new - old
    return float(change.min()), float(change.max()), float(max(abs(old).max(), abs(new).max()))


def walk(
    model: Model, weights: Vector, starts: Indices, n_steps: int, key: int
) -> tuple[Integers, Integers]:
    """Return the pairs and entries that each episode takes, and -1 from a terminal state on.

    ``weights`` holds the policy's chance of each pair.
    """
    pairs = np.full((len(starts), n_steps), -1)
    entries = np.full((len(starts), n_steps), -1)
    for episode, s in enumerate(starts):
        for step in range(n_steps):
            if model.first_pair[s] == model.first_pair[s + 1]:
                break
            draws = random_uniform(key, 2 * (episode * n_steps + step), 2)
            pair = _pick(weights, model.first_pair[s : s + 2], draws[0])
            row = pair if model.rows is None else model.rows[pair]
            entry = _pick(model.probabilities, model.first_entry[row : row + 2], draws[1])
            pairs[episode, step] = pair
            entries[episode, step] = entry
            s = model.successors[entry]
    return pairs, entries


def _pick(chances: Vector, ends: Indices, draw: float) -> int:
    """Return the outcome between the ends that a uniform draw gives. Its chance is positive."""
    first, last = ends
    n_passed = np.searchsorted(np.cumsum(chances[first:last]), draw, side="right")
    last_possible = np.flatnonzero(chances[first:last])[-1]
    return int(first) + min(int(n_passed), int(last_possible))
