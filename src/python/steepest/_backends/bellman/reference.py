"""The definitions of the kernels for decision processes."""

import itertools
from collections.abc import Sequence

import numpy as np

from steepest._backends.bellman import BackupFields, KeptFields, RowsFields, SortedFields
from steepest._backends.bellman.model import (
    CHOICES,
    GAPS,
    MAX_ACTIONS,
    MAX_REWARD,
    TIE,
    Model,
    Source,
    offsets_of,
    owners,
    reduce_segments,
    segments_at,
)
from steepest._backends.random.reference import random_uniform
from steepest._backends.sparse import CsrArrays
from steepest._base.types import Indices, Integers, Mask, Vector

_SHAPED_BLOCK = 2**16  # pairs, whose rows take little memory
_LARGEST_GAP = 1e38  # since gaps are kept in float32
_ROW_WORK = 2  # what a row costs beside its entries
_UNIT = 2.0**-53


def sort_pairs(states: Indices, actions: Indices, n_states: int) -> SortedFields | None:
    """Sort pairs by state and then by action. Return None if either is out of range."""
    if ((states < 0) | (states >= n_states) | (actions < 0) | (actions >= MAX_ACTIONS)).any():
        return None
    order = np.lexsort((actions, states)).astype(np.int32)
    states, actions = states[order], actions[order].astype(np.int32)
    repeats = np.flatnonzero((np.diff(states) == 0) & (np.diff(actions) == 0))
    were_in_order = len(repeats) == 0 and (np.diff(order) > 0).all()
    return (
        offsets_of(np.bincount(states, minlength=n_states)),
        actions,
        None if were_in_order else order,
        int(actions.max()) + 1,
        int(repeats[0]) if len(repeats) else -1,
    )


def keep_pairs(
    first_pair: Indices,
    actions: Indices | None,
    rewards: Vector,
    rows: Indices | None,
    allowed: Mask | None,
    terminal: Mask,
    n_rows: int,
    sign: float,
) -> KeptFields:
    """Multiply the rewards by the sign, and keep the pairs that can be taken.

    Those are allowed, have no reward of -inf, and belong to no terminal state. By default a state's
    actions are the numbers from 0. The result is sound if every state that is not terminal keeps a
    pair, and all rewards and rows are in range.
    """
    state = owners(first_pair)
    kept = ~terminal[state] & (sign * rewards != -np.inf)
    if allowed is not None:
        kept &= allowed
    pairs = np.flatnonzero(kept)
    actions = pairs - first_pair[state[pairs]] if actions is None else actions[pairs]
    first_pair = offsets_of(kept)[first_pair]
    rewards = sign * rewards[pairs]
    named = pairs if rows is None else rows[pairs]
    exists = (named >= 0) & (named < n_rows)
    used = np.zeros(0 if rows is None else n_rows, np.uint8)
    if rows is not None:
        used[named[exists]] = 1
    can_act = (np.diff(first_pair) > 0) | terminal
    is_sound = bool(can_act.all() and exists.all() and (np.abs(rewards) <= MAX_REWARD).all())
    rows = None if rows is None and kept.all() else np.where(exists, named, -1).astype(np.int32)
    return first_pair, actions.astype(np.int32), rewards, rows, used, is_sound


def _csr_arrays(source: Source) -> CsrArrays:
    if len(source) == 3:
        return source
    (matrix,) = source
    return offsets_of(np.count_nonzero(matrix, axis=1)), matrix.nonzero()[1], matrix[matrix != 0]


def _take_rows(sources: Sequence[Source], rows: Indices | None) -> CsrArrays:
    matrices = [_csr_arrays(source) for source in sources]
    lengths = np.concatenate([np.diff(indptr) for indptr, _, _ in matrices])
    indices = np.concatenate([indices[: indptr[-1]] for indptr, indices, _ in matrices])
    data = np.concatenate([data[: indptr[-1]] for indptr, _, data in matrices])
    places = np.arange(len(lengths)).reshape(len(sources), -1).T.ravel()
    first_entry, entries = segments_at(
        offsets_of(lengths), places if rows is None else places[rows]
    )
    return first_entry, indices[entries], data[entries].astype(float)


def share_rows(
    sources: Sequence[Source], rows: Indices | None, n_columns: int
) -> tuple[Indices, Indices] | None:
    """Find which of some rows, or of all, are equal bit for bit.

    Return one row of each kind, in any order, and the kind of each given row. Return None if that
    does not halve the work of reading them. A backend may judge that from a sample, and ask more
    of very short rows.
    """
    first_entry, indices, data = _take_rows(sources, rows)
    numbers: dict[tuple[bytes, bytes], int] = {}
    kinds = np.empty(len(first_entry) - 1, np.int32)
    for row, (first, last) in enumerate(itertools.pairwise(first_entry.tolist())):
        key = indices[first:last].tobytes(), data[first:last].tobytes()
        kinds[row] = numbers.setdefault(key, len(numbers))
    _, firsts = np.unique(kinds, return_index=True)
    work = np.diff(first_entry) + _ROW_WORK
    if len(kinds) == 0 or 2 * work[firsts].sum() > work.sum():
        return None
    return (firsts if rows is None else rows[firsts]).astype(np.int32), kinds


def gather_rows(
    sources: Sequence[Source], rows: Indices | None, n_columns: int, tolerance: float
) -> RowsFields:
    """Copy some rows, or all, and rescale those whose sums miss 1 by more than rounding.

    A row that misses by more than the tolerance is faulty, and stays as it is. Its sum is NaN if it
    has an index out of range, or an entry that is negative or NaN.
    """
    first_entry, indices, data = _take_rows(sources, rows)
    longest = int(np.diff(first_entry).max(initial=0))
    valid = (indices >= 0) & (indices < n_columns) & (data >= 0)
    with np.errstate(over="ignore"):
        sums = reduce_segments(np.add, np.where(valid, data, np.nan), first_entry, 0)
    is_exact = np.abs(sums - 1) <= 2 * (longest + 1) * _UNIT
    is_near = (sums > 0) & (sums < np.inf) & (np.abs(sums - 1) <= tolerance)
    data /= np.where(is_near & ~is_exact, sums, 1)[owners(first_entry)]
    is_sound = is_exact | is_near
    faulty = -1 if is_sound.all() else int(is_sound.argmin())
    counted = np.where(is_sound[owners(first_entry)], data, 0)
    totals = reduce_segments(np.add, counted, first_entry, 0)[is_sound]
    return (
        first_entry,
        indices.astype(np.int32),
        data,
        longest,
        float(totals.min(initial=1)),
        float(totals.max(initial=1)),
        faulty,
        0.0 if faulty < 0 else float(sums[faulty]),
    )


def action_values(model: Model, values: Vector) -> Vector:
    """Return r(s, a) + discount * sum_t p(s, a, t) values(t), for each pair."""
    terms = model.probabilities * values[model.successors]
    expected = reduce_segments(np.add, terms, model.first_entry, 0)
    return model.rewards + model.discount * model.by_pair(expected)


def shaped_rewards(model: Model, rates: Vector, inside: Mask, weight: float) -> Vector:
    """Return each reward less its state's rate, plus ``weight`` times the rate's expected rise.

    Both terms are exactly 0 among equal rates. States that are not inside keep their rewards.
    """
    rewards = model.rewards.copy()
    state = owners(model.first_pair)
    pairs = np.flatnonzero(inside[state])
    for block in np.split(pairs, range(_SHAPED_BLOCK, len(pairs), _SHAPED_BLOCK)):
        own = rates[state[block]]
        first_entry, entries = segments_at(model.first_entry, model.rows_of(block))
        rises = _difference(rates[model.successors[entries]], own[owners(first_entry)])
        rise = reduce_segments(np.add, model.probabilities[entries] * rises, first_entry, 0)
        rewards[block] = _difference(rewards[block], own) + weight * rise
    return rewards


def _difference(one: Vector, other: Vector) -> Vector:
    """Subtract rewards, of which those that tie are equal."""
    return np.where(np.abs(one - other) <= TIE * np.abs(other), 0.0, one - other)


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
