"""The definitions of the kernels for decision processes."""

import math
from collections.abc import Callable, Container, Iterator, Sequence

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
from steepest._backends.sizes import count_blocks
from steepest._backends.sparse import CsrArrays
from steepest._base.types import Indices, Integers, Mask, Vector

# Between two rounds that choose actions, so many keep the last choice.
KEPT_ROUNDS = 3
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


def update_states(
    model: Model, values: Vector, states: Indices, choices: Indices, choose: bool
) -> float:
    """Update some states in place, one after another, and return the largest change.

    A chance of staying put is solved for, so an absorbing state takes one update.
    """
    largest = 0.0
    for s in states:
        first, last = model.first_pair[s], model.first_pair[s + 1]
        best = 0.0 if first == last else -math.inf
        if not choose and choices[s] >= 0:
            first, last = choices[s], choices[s] + 1
        for pair in range(first, last):
            stay = leave = 0.0
            for k in range(model.first_entry[pair], model.first_entry[pair + 1]):
                if model.successors[k] == s:
                    stay += model.probabilities[k]
                else:
                    leave += model.probabilities[k] * values[model.successors[k]]
            if model.discount * stay < 1:
                q = (model.rewards[pair] + model.discount * leave) / (1 - model.discount * stay)
                if q > best:
                    best = q
                    choices[s] = pair
        if best > -math.inf:
            largest = max(largest, abs(best - values[s]))
            values[s] = best
    return largest


def gauss_seidel(
    model: Model,
    values: Vector,
    order: Indices,
    block_size: int,
    width: int,
    stride: float,
    threshold: float,
    update: Callable[[Model, Vector, Indices, Indices, bool], float] = update_states,
) -> int:
    """Slide a window along the order, updating its states in rounds. Return the number of updates.

    The window leaves the blocks at its front when they change by no more than the threshold in a
    round that chooses actions, or when it has fallen behind its least pace.
    """
    model = model.expanded()
    n_blocks = count_blocks(len(order), block_size)
    choices = np.full(model.n_states, -1)
    front = end = n_rounds = n_updates = 0
    while front < n_blocks:
        choose = n_rounds % (KEPT_ROUNDS + 1) == 0
        first_unsettled = front
        first_new = end
        end = min(front + width, n_blocks)
        for block in range(front, end):
            states = order[block * block_size : (block + 1) * block_size]
            change = update(model, values, states, choices, choose or block >= first_new)
            if choose and block == first_unsettled and change <= threshold:
                first_unsettled += 1
            n_updates += len(states)
        n_rounds += 1
        least_front = math.floor(n_rounds * stride) - width + 1
        front = max(first_unsettled, min(least_front, end))
    return n_updates


def search_backward(
    model: Model, usable: Mask, seeds: Indices, share: float, rule: str
) -> tuple[Indices, Indices]:
    """Search breadth first, from the seeds to the states whose usable pairs lead there.

    An entry counts if it is positive, and at least ``share`` of the largest in its row. By the rule
    "all", a state is found when all its usable pairs lead to found ones. By "any", one is enough.
    "cover" is "any", but goes on until it has every state: from one that it has missed, it follows
    first entries to a cycle or a dead end, and takes that as a seed.

    Return the states in the order found, and for each state the pair that found it, or -1.
    """
    state_of = owners(model.first_pair).tolist()
    pairs_into: list[list[int]] = [[] for _ in range(model.n_states)]
    first_successors: dict[int, int] = {}
    for pair, successor in _edges(model.expanded(), usable, share):
        pairs_into[successor].append(pair)
        first_successors.setdefault(state_of[pair], successor)
    n_pairs_left = np.bincount(owners(model.first_pair)[usable], minlength=model.n_states)
    spent_pairs: set[int] = set()
    found: dict[int, int] = {}

    def spread(queue: list[int]) -> None:
        found.update(dict.fromkeys(queue, -1))
        for successor in queue:
            for pair in pairs_into[successor]:
                s = state_of[pair]
                if s in found or pair in spent_pairs:
                    continue
                spent_pairs.add(pair)
                n_pairs_left[s] -= 1
                if rule != "all" or n_pairs_left[s] == 0:
                    found[s] = pair
                    queue.append(s)

    spread(seeds.tolist())
    if rule == "cover":
        for start in range(model.n_states):
            end = _follow(start, first_successors, found)
            if end not in found:
                spread([end])
    pairs = np.full(model.n_states, -1)
    pairs[list(found)] = list(found.values())
    return np.array(list(found), np.int32), pairs


def _edges(model: Model, usable: Mask, share: float) -> Iterator[tuple[int, int]]:
    """Yield the pair and the successor of each entry that counts in `search_backward`."""
    pair_of = owners(model.first_entry)
    probabilities = model.probabilities
    largest = reduce_segments(np.maximum, probabilities, model.first_entry, 0)[pair_of]
    counted = usable[pair_of] & (probabilities > 0) & (probabilities >= share * largest)
    return zip(pair_of[counted].tolist(), model.successors[counted].tolist(), strict=True)


def _follow(state: int, successors: dict[int, int], found: Container[int]) -> int:
    """Follow successors to a found state, a dead end or a cycle, and return where that is."""
    path = set()
    while state not in found and state not in path:
        path.add(state)
        state = successors.get(state, state)
    return state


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
