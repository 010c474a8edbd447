"""The definitions of the kernels that use the graph of a decision process."""

import functools
import itertools
import math
from collections.abc import Callable, Container, Iterator

import numpy as np

from steepest._backends.bellman.model import (
    TIE,
    Model,
    offsets_of,
    owners,
    reduce_segments,
    segments_at,
)
from steepest._backends.graph import ModelFields, Window
from steepest._base.types import Indices, Mask, Vector

# Between two rounds that choose actions, so many keep the last choice.
_KEPT_ROUNDS = 3
# The share of the work that the window may spend before it moves. The first states often hold a
# cycle that earns for ever, and all other values wait on theirs.
_HEAD_START = 0.25
_MOST_IMPROVEMENTS = 200

Update = Callable[[Model, Indices, Vector, Indices, Indices, bool], None]


def _all_rows(model: Model) -> Indices:
    return model.rows_of(np.arange(len(model.rewards)))


def update_states(
    model: Model, rows: Indices, values: Vector, states: Indices, choices: Indices, choose: bool
) -> None:
    """Update some states in place, one after another. ``rows`` has the row of each pair.

    A chance of staying put is solved for, so an absorbing state takes one update.
    """
    for s in states:
        first, last = model.first_pair[s], model.first_pair[s + 1]
        best = 0.0 if first == last else -math.inf
        if not choose and choices[s] >= 0:
            first, last = choices[s], choices[s] + 1
        for pair in range(first, last):
            stay = leave = 0.0
            for k in range(model.first_entry[rows[pair]], model.first_entry[rows[pair] + 1]):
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
            values[s] = best


def sweep_in_order(
    model: Model, values: Vector, order: Indices, update: Update = update_states
) -> None:
    """Update every state once, in place, by its best action."""
    update(model, _all_rows(model), values, order, np.empty(model.n_states, np.int64), True)


def gauss_seidel(
    model: Model, values: Vector, order: Indices, window: Window, update: Update = update_states
) -> float:
    """Slide a window along the order, updating its states in rounds. Return the work, in sweeps.

    Steps take turns: one round that chooses actions, and then a few that keep them. In a step, each
    lane sees the values of the others as the step found them, so threads can take them at once.

    A lane's share of a block rests once it is settled, until actions are chosen again. The window
    leaves the blocks at its front when they are settled then, or when it has overspent. If a whole
    window is settled as it enters, no news has come so far, and it skips to the next pending block.
    """
    n_blocks = len(window.ends)
    pending = _pending_blocks(values, order, window)
    lane_of = _lanes_of_places(window)
    lanes = [
        _Lane(model, order, np.flatnonzero(lane_of == lane), window, update)
        for lane in range(window.n_lanes)
    ]
    sweep = sum(int(lane.to_choose.sum()) for lane in lanes)
    progress = (np.arange(n_blocks) + window.ends) / (2 * n_blocks)
    allowances = window.max_sweeps * sweep * (_HEAD_START + (1 - _HEAD_START) * progress)
    front = end = 0
    chooses = False
    while front < n_blocks:
        is_fresh = front >= end
        chooses = is_fresh or not chooses
        first_new = end
        end = int(window.ends[front])
        steps = [lane.step(values, range(front, end), chooses, first_new) for lane in lanes]
        for states, new in steps:
            values[states] = new
        while chooses and front < end and all(lane.settled[front] for lane in lanes):
            front += 1
        if is_fresh and front == end:
            while front < n_blocks and not pending[front]:
                front += 1
        while front < end and sum(lane.work for lane in lanes) > allowances[front]:
            front += 1
    return sum(lane.work for lane in lanes) / sweep


def _work_by_state(model: Model) -> tuple[Indices, Indices]:
    """Count the rows and entries that it takes to choose an action, and at most to follow one."""
    work = 1 + model.by_pair(np.diff(model.first_entry))
    return (
        reduce_segments(np.add, work, model.first_pair, 1),
        reduce_segments(np.maximum, work, model.first_pair, 1),
    )


def _pending_blocks(values: Vector, order: Indices, window: Window) -> Mask:
    if window.earlier is None:
        return np.ones(len(window.ends), bool)
    has_changed = np.abs(values - window.earlier) > window.threshold
    return np.logical_or.reduceat(has_changed[order], np.arange(0, len(order), window.block_size))


def _lanes_of_places(window: Window) -> Indices:
    """Cut each level evenly. A search keeps neighbours close, so a lane mostly reads itself."""
    level = owners(window.level_starts)
    widths = np.maximum(np.diff(window.level_starts), window.n_lanes * window.least_width)
    return (np.arange(len(level)) - window.level_starts[level]) * window.n_lanes // widths[level]


class _Lane:
    """The states at some places of the order, by blocks."""

    def __init__(
        self, model: Model, order: Indices, places: Indices, window: Window, update: Update
    ) -> None:
        self._update = functools.partial(update, model, _all_rows(model))
        self._window = window
        self._states = order[places]
        self._starts = np.searchsorted(places, np.arange(len(window.ends) + 1) * window.block_size)
        self._choices = np.full(model.n_states, -1)
        self.to_choose, self._to_follow = (
            np.diff(offsets_of(work[self._states])[self._starts]) for work in _work_by_state(model)
        )
        self.settled = np.zeros(len(window.ends), bool)
        self.work = 0

    def step(
        self, values: Vector, blocks: range, chooses: bool, first_new: int
    ) -> tuple[Indices, Vector]:
        """Return the states of some blocks and their new values. ``values`` ends as it began."""
        states = self._states[self._starts[blocks.start] : self._starts[blocks.stop]]
        old = values[states]
        for n_rounds, b in itertools.product(range(1 if chooses else _KEPT_ROUNDS), blocks):
            own = self._states[self._starts[b] : self._starts[b + 1]]
            if chooses or (n_rounds == 0 and b >= first_new):
                self.settled[b] = self._choose(values, own)
                self.work += int(self.to_choose[b])
            elif not self.settled[b]:
                self._update(values, own, self._choices, False)
                self.work += int(self._to_follow[b])
        new = values[states]
        values[states] = old
        return states, new

    def _choose(self, values: Vector, states: Indices) -> bool:
        """Update some states by their best actions, and return whether they are settled."""
        old = values[states]
        self._update(values, states, self._choices, True)
        new = values[states]
        return bool(
            (abs(new - old) <= self._window.threshold + self._window.relative * abs(new)).all()
        )


def search_backward(
    model: Model, usable: Mask, seeds: Indices, share: float, rule: str
) -> tuple[Indices, Indices]:
    """Search breadth first, from the seeds to the states whose usable pairs lead there.

    An entry counts if it is positive, and at least ``share`` of the largest in its row. By the rule
    "all", a state is found when all its usable pairs lead to found ones. By "any", one is enough.

    Return the states in the order found, and for each state the pair that found it or -1.
    """
    search = _Search(model, usable, share, rule)
    search.spread(seeds.tolist())
    pairs = np.full(model.n_states, -1)
    pairs[list(search.found)] = list(search.found.values())
    return np.array(list(search.found), np.int32), pairs


def search_by_levels(
    model: Model, usable: Mask, seeds: Indices, share: float
) -> tuple[Indices, Indices, int]:
    """Search backward by the rule "any", and go on until every state is found.

    From a state that it has missed, it follows first entries to a cycle or a dead end, and spreads
    from there. Return the order, where each level starts, and how many have spread from the seeds.
    """
    search = _Search(model, usable, share, "any")
    search.spread(seeds.tolist())
    n_seeded = len(search.level_starts)
    for start in range(model.n_states):
        end = _follow(start, search.first_successors, search.found)
        if end not in search.found:
            search.spread([end])
    return np.array(list(search.found), np.int32), np.array(search.level_starts, np.int64), n_seeded


class _Search:
    def __init__(self, model: Model, usable: Mask, share: float, rule: str) -> None:
        self._rule = rule
        self._state_of = owners(model.first_pair).tolist()
        self._rows_into: list[list[int]] = [[] for _ in range(model.n_states)]
        first_of_row: dict[int, int] = {}
        for row, successor in _edges(model, share):
            self._rows_into[successor].append(row)
            first_of_row.setdefault(row, successor)
        self._unspent_pairs: dict[int, list[int]] = {}  # of each row
        self.first_successors: dict[int, int] = {}
        pairs = np.flatnonzero(usable)
        for pair, row in zip(pairs.tolist(), model.rows_of(pairs).tolist(), strict=True):
            self._unspent_pairs.setdefault(row, []).append(pair)
            if row in first_of_row:
                self.first_successors.setdefault(self._state_of[pair], first_of_row[row])
        self._n_pairs_left = np.bincount(owners(model.first_pair)[usable], minlength=model.n_states)
        self.found: dict[int, int] = {}  # each state's pair
        self.level_starts: list[int] = []

    def spread(self, seeds: list[int]) -> None:
        level = dict.fromkeys(seeds, -1)
        while level:
            self.level_starts.append(len(self.found))
            self.found.update(level)
            rows = [row for successor in level for row in self._rows_into[successor]]
            level = {}
            for pair in (pair for row in rows for pair in self._unspent_pairs.pop(row, ())):
                s = self._state_of[pair]
                self._n_pairs_left[s] -= 1
                if s not in self.found and (self._rule != "all" or self._n_pairs_left[s] == 0):
                    level.setdefault(s, pair)


def _edges(model: Model, share: float) -> Iterator[tuple[int, int]]:
    """Yield the row and the successor of each entry that counts in `search_backward`."""
    row_of = owners(model.first_entry)
    probabilities = model.probabilities
    largest = reduce_segments(np.maximum, probabilities, model.first_entry, 0)[row_of]
    counted = (probabilities > 0) & (probabilities >= share * largest)
    return zip(row_of[counted].tolist(), model.successors[counted].tolist(), strict=True)


def _follow(state: int, successors: dict[int, int], found: Container[int]) -> int:
    """Follow successors to a found state, a dead end or a cycle, and return where that is."""
    path = set()
    while state not in found and state not in path:
        path.add(state)
        state = successors.get(state, state)
    return state


def strong_components(model: Model, usable: Mask | None, limit: int) -> tuple[Indices, Indices]:
    """Return the states by component, each after all that it leads to, and where each starts.

    Both are empty if a component has more than ``limit`` states. This is Gabow's path-based search.
    Rows are nodes too, numbered after the states, so that a shared one is read once.
    """
    n_states = model.n_states
    order: list[int] = []
    starts = [0]
    open_nodes: list[int] = []
    roots: list[int] = []  # where in open_nodes each component so far begins
    places: dict[int, float] = {}  # in open_nodes, or infinity once a node has its component
    path = [(-1, iter(range(n_states)))]
    while path:
        node, ahead = path[-1]
        following = next(ahead, None)
        if following is None:
            path.pop()
            if path and roots[-1] == places[node]:
                members = open_nodes[roots[-1] :]
                del open_nodes[roots.pop() :]
                places.update(dict.fromkeys(members, math.inf))
                order += [member for member in reversed(members) if member < n_states]
                starts += [len(order)] * (len(order) > starts[-1])
        elif following in places:
            while roots and roots[-1] > places[following]:
                roots.pop()
        else:
            places[following] = len(open_nodes)
            roots.append(len(open_nodes))
            open_nodes.append(following)
            path.append((following, iter(_nodes_after(model, usable, following))))
    if np.diff(starts).max() > limit:
        order = starts = []
    return np.array(order, np.int32), np.array(starts, np.int64)


def _nodes_after(model: Model, usable: Mask | None, node: int) -> list[int]:
    if node < model.n_states:
        pairs = np.arange(*model.first_pair[node : node + 2])
        nodes = model.n_states + model.rows_of(pairs if usable is None else pairs[usable[pairs]])
    else:
        entries = slice(*model.first_entry[node - model.n_states :][:2])
        nodes = model.successors[entries][model.probabilities[entries] > 0]
    return list(nodes.tolist())


def solve_components(
    model: Model, values: Vector, order: Indices, starts: Indices, update: Update = update_states
) -> None:
    """Write the optimal values of some components in turn, given those of the states they lead to.

    A component of more than one state needs a discount below 1.
    """
    rows = _all_rows(model)
    choices = np.empty(model.n_states, np.int64)
    for start, end in itertools.pairwise(starts):
        if end - start == 1:
            update(model, rows, values, order[start:end], choices, True)
        else:
            _iterate_policies(model, values, order[start:end])


def _iterate_policies(model: Model, values: Vector, states: Indices) -> None:
    first_pair, pairs = segments_at(model.first_pair, states)
    first_entry, entries = segments_at(model.first_entry, model.rows_of(pairs))
    successors = model.successors[entries]
    weights = model.discount * model.probabilities[entries]
    inner = np.zeros((len(pairs), len(states)))
    entry, place = np.nonzero(successors[:, None] == states)
    np.add.at(inner, (owners(first_entry)[entry], place), weights[entry])
    outer = np.where(np.isin(successors, states), 0, weights * values[successors])
    rewards = model.rewards[pairs] + reduce_segments(np.add, outer, first_entry, 0)
    policy = None
    for _ in range(_MOST_IMPROVEMENTS):
        q = rewards + inner @ values[states]
        best = np.array([a + q[a:b].argmax() for a, b in itertools.pairwise(first_pair)])
        if policy is not None:
            best = np.where(q[best] - q[policy] <= TIE * abs(q[best]), policy, best)
            if (best == policy).all():
                return
        policy = best
        values[states] = np.linalg.solve(np.eye(len(states)) - inner[policy], rewards[policy])


def search_forward(model: Model, widest: int) -> Indices:
    """Order the states breadth first along the transitions, from each that is not yet found.

    Return nothing if more than ``widest`` ever wait in the queue: then no order is local.
    """
    queue: list[int] = []
    found: set[int] = set()
    roots = (s for s in range(model.n_states) if s not in found)
    for place in range(model.n_states):
        if place == len(queue):
            queue.append(next(roots))
            found.add(queue[-1])
        if len(queue) - place > widest:
            return np.empty(0, np.int32)
        pairs = np.arange(*model.first_pair[queue[place] :][:2])
        _, entries = segments_at(model.first_entry, model.rows_of(pairs))
        queue += [s for s in dict.fromkeys(model.successors[entries].tolist()) if s not in found]
        found.update(queue[len(found) :])
    return np.array(queue, np.int32)


def permute_states(model: Model, order: Indices) -> ModelFields:
    """Return the model whose state i is ``order[i]``. Rows are numbered by their first use."""
    return _renumbered(model, order, np.argsort(order))


def keep_states(model: Model, inside: Mask) -> ModelFields:
    """Return the model of the states inside. One more, which is terminal, stands for the others."""
    states = np.flatnonzero(inside)
    kept = _renumbered(model, states, np.where(inside, np.cumsum(inside) - 1, len(states)))
    return kept._replace(first_pair=np.append(kept.first_pair, len(kept.rewards)))


def _renumbered(model: Model, order: Indices, places: Indices) -> Model:
    first_pair, pairs = segments_at(model.first_pair, order)
    old_rows = model.rows_of(pairs)
    rows = None
    if model.rows is not None:
        distinct, first_uses, inverse = np.unique(old_rows, return_index=True, return_inverse=True)
        by_use = np.argsort(first_uses)
        old_rows = distinct[by_use]
        rows = np.argsort(by_use)[inverse].astype(np.int32)
    first_entry, entries = segments_at(model.first_entry, old_rows)
    successors = places.astype(np.int32)[model.successors[entries]]
    probabilities = model.probabilities[entries]
    rewards = model.rewards[pairs]
    return Model(first_pair, first_entry, successors, probabilities, rewards, model.discount, rows)
