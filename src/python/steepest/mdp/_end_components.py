"""The sets of states among which an agent can stay for ever, and models that merge each."""

import numpy as np

from steepest._backends import bellman, graph
from steepest._backends.bellman.model import Model, offsets_of, owners
from steepest._base.types import Indices, Mask
from steepest.mdp._graph import components, leading_to, model_of_rows, moving_pairs

_PLAIN_ROUNDS = 3  # before small sets are peeled off one by one
# Searches that find no closed set may read so many entries in a round, and this share of them all.
_LEAST_WASTE = 2000
_WASTED_SHARE = 0.02


def end_components(model: Model, usable: Mask) -> tuple[Indices, Mask]:
    """Find the largest sets of states among which usable pairs can move for ever.

    Return a label for each state, shared within each set, and flags for the pairs that stay.
    """
    state = owners(model.first_pair)
    moving = moving_pairs(model)
    loops = usable & ~moving
    usable = usable & moving
    n_rounds = 0
    while usable.any():
        # A pair that may lead to a state with no way on cannot stay. Removing all those in one
        # search keeps a long chain from losing one state to each round.
        dead = np.flatnonzero(np.bincount(state[usable], minlength=model.n_states) == 0)
        trapped, _ = graph.search_backward(model, usable, dead, rule="all")
        usable &= ~np.isin(state, trapped, kind="table")
        labels, leaves = components(model, usable)
        leaves &= usable
        if not leaves.any():
            return labels, usable | loops
        usable &= ~leaves
        n_rounds += 1
        if n_rounds >= _PLAIN_ROUNDS:
            _Peeler(model, usable).peel(state[leaves].tolist())
    return np.arange(model.n_states), loops


class _Peeler:
    """Clears the flags of pairs that enter a closed set, from which there is no way back.

    That may close the set of their own states, and so on. A chain of small end components thus
    comes apart in one round, where strongly connected components would give a link in each.
    """

    def __init__(self, model: Model, usable: Mask) -> None:
        # Python reads the elements of a memoryview far faster than those of an array.
        self._usable = usable.data
        self._first_pair = model.first_pair.data
        self._state = owners(model.first_pair).data
        rows = model.rows_of(np.arange(len(usable)))
        self._row = rows.data
        self._pairs_with = _Lists(rows, np.arange(len(rows)), model.n_rows)
        possible = model.probabilities > 0
        entry_rows = owners(model.first_entry)[possible]
        successors = model.successors[possible]
        self._successors = _Lists(entry_rows, successors, model.n_rows)
        self._rows_into = _Lists(successors, entry_rows, model.n_states)
        self._allowance = _LEAST_WASTE + _WASTED_SHARE * len(successors)

    def peel(self, suspects: list[int]) -> None:
        """Start from states that have lost a pair."""
        sealed: set[int] = set()
        while suspects and self._allowance > 0:
            start = suspects.pop()
            if start in sealed:
                continue
            closed = self._closed_set(start)
            sealed |= closed
            for row in {row for state in closed for row in self._rows_into[state]}:
                for pair in self._pairs_with[row]:
                    if self._usable[pair] and self._state[pair] not in closed:
                        self._usable[pair] = False
                        suspects.append(self._state[pair])

    def _closed_set(self, start: int) -> set[int]:
        """Return the states that one leads to, or none if they take half the allowance to find."""
        found = {start}
        queue = [start]
        n_read = 0
        for state in queue:
            for pair in range(self._first_pair[state], self._first_pair[state + 1]):
                if self._usable[pair]:
                    successors = self._successors[self._row[pair]]
                    n_read += len(successors)
                    new = set(successors) - found
                    found |= new
                    queue += new
            if n_read > self._allowance / 2:
                self._allowance -= n_read
                return set()
        return found


class _Lists:
    """The items that go with each key."""

    def __init__(self, keys: Indices, items: Indices, n_keys: int) -> None:
        self._offsets = offsets_of(np.bincount(keys, minlength=n_keys)).data
        self._items = items[np.argsort(keys, kind="stable")].data

    def __getitem__(self, key: int) -> memoryview:
        return self._items[self._offsets[key] : self._offsets[key + 1]]


class Merged:
    """The model with one state for each set in which an agent can stay for ever at no reward.

    Such a state has all the ways out of its set and last, if it ``may_rest``, a pair that ends the
    run. No policy can then go on for ever and earn nothing, so the Bellman equation has one
    solution. ``labels`` and ``idle`` give the sets, as `end_components` does.
    """

    def __init__(self, model: Model, labels: Indices, idle: Mask, may_rest: bool) -> None:
        self._original = model
        self._state = owners(model.first_pair)
        self.model = model
        self.labels = labels
        self._idle = idle
        if not idle.any():
            self.labels = np.arange(model.n_states)
            return
        kept = np.flatnonzero(~idle)
        pair_labels = labels[self._state]
        sets = np.unique(pair_labels[idle]) if may_rest else labels[:0]
        states = np.concatenate([pair_labels[kept], sets])
        self._origins = np.append(kept, np.full(len(sets), -1))[np.argsort(states, kind="stable")]
        self.model = with_stops(model, labels, states, self._origins)

    def original_pairs(self, pairs: Indices) -> Indices:
        """Within a set, every state makes for the one that has the chosen way out."""
        if self.model is self._original:
            return pairs
        idle = np.flatnonzero(self._idle)[::-1]
        chosen = self._origins[pairs[pairs >= 0]]
        chosen = chosen[chosen >= 0]
        own = np.full(self._original.n_states, -1)
        own[self._state[idle]] = idle
        own[self._state[chosen]] = chosen
        exits = self._state[chosen].astype(np.int64)
        staying = np.flatnonzero(~np.isin(self.labels, self.labels[exits]))
        return leading_to(self._original, own, np.append(exits, staying), self._idle)


def with_stops(model: Model, labels: Indices, states: Indices, origins: Indices) -> Model:
    """Build a model from pairs in the order of their new ``states``, with successors relabelled.

    An origin of -1 stands for a pair that leads to a new terminal state, at no reward.
    """
    end = int(labels.max()) + 1
    extended = model._replace(
        first_entry=np.append(model.first_entry, model.first_entry[-1] + 1),
        successors=np.append(labels[model.successors], [end]),
        probabilities=np.append(model.probabilities, 1.0),
        rewards=np.append(model.rewards, 0),
        discount=1.0,
        rows=None if model.rows is None else np.append(model.rows, [model.n_rows]),
    )
    first_pair = offsets_of(np.bincount(states, minlength=end + 1))
    return with_pairs(extended, first_pair, origins % len(extended.rewards))


def with_pairs(model: Model, first_pair: Indices, pairs: Indices) -> Model:
    """Return the model of some pairs, whose rows are still shared if they were."""
    wanted = model.rows_of(pairs)
    shared = None
    if model.rows is not None:
        is_used = np.bincount(wanted, minlength=model.n_rows) > 0
        shared = offsets_of(is_used).astype(np.int32)[wanted]
        wanted = np.flatnonzero(is_used)
    source = model.first_entry, model.successors, model.probabilities
    rows = bellman.gather_rows([source], wanted, len(first_pair) - 1)
    return model_of_rows(first_pair, rows, model.rewards[pairs], model.discount)._replace(
        rows=shared
    )
