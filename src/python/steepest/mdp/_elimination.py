"""Eliminates the states that have no choice, with no subtraction.

This is the method of Grassmann, Taksar and Heyman. A value is a ratio of sums of products that
have one factor from each row. So if the entries of a row change by some share, no value changes by
more than twice that share, however small it is and however long a run lasts.
"""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from steepest._backends.bellman.model import Model, offsets_of, owners, reduce_segments
from steepest._base.types import Block, Csr, Indices, Mask, Vector

FINE = np.longdouble
FINE_UNIT = float(np.finfo(FINE).eps) / 2
DENSE = 150  # states of a chain, which are eliminated in a full matrix
# While a row stands for fewer steps than the first, underflow moves no value by the second.
_MAX_STEPS = np.finfo(FINE).tiny ** FINE(-0.8)
FLOOR = max(1e-290, float(np.finfo(FINE).tiny ** FINE(0.1)))
_MAX_FILL = 8  # the entries that eliminating a state may add
_LEAST_SHARE = 0.02  # of the states, which a round must eliminate
_ROUNDINGS = 8  # of a value, for each entry that a round reads or writes


class System(NamedTuple):
    """The equations of the unknown values, with a row for each pair. No reward is negative.

    The last column of the matrix is the chance to end, after which nothing is earned.
    """

    first_pair: Indices
    matrix: Csr
    rewards: Vector
    steps: Vector  # of the model, which a row takes on average
    pairs: Indices  # of the model

    @classmethod
    def of(cls, model: Model, worths: Vector) -> Self:
        """The unknowns are the states that are not terminal, and then any shared rows.

        A run earns the worth of the terminal state in which it ends.
        """
        going = ~model.terminal
        n_going = int(going.sum())
        n_pairs = len(model.rewards)
        n_shared = 0 if model.rows is None else model.n_rows
        end = n_going + n_shared
        columns = np.where(going, np.cumsum(going) - 1, end)[model.successors]
        chances = model.probabilities.astype(FINE)
        rewards = reduce_segments(np.add, chances * worths[model.successors], model.first_entry, 0)
        # Dividing by the row's sum must leave the pair's own reward as it is.
        sums = reduce_segments(np.add, chances, model.first_entry, 0)
        matrix = sp.csr_array((chances, columns, model.first_entry.copy()), (len(sums), end + 1))
        first_pair = np.append(model.first_pair[:-1][going], n_pairs + np.arange(n_shared + 1))
        if model.rows is None:
            rewards += sums * model.rewards
        else:
            links = np.ones(n_pairs, FINE), n_going + model.rows, np.arange(n_pairs + 1)
            matrix = sp.vstack([sp.csr_array(links, (n_pairs, end + 1)), matrix], format="csr")
            rewards = np.append(model.rewards, rewards)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return cls(first_pair, matrix, rewards, np.ones_like(rewards), np.arange(len(rewards)))

    @property
    def n_states(self) -> int:
        return len(self.first_pair) - 1

    @property
    def is_chain(self) -> bool:
        return len(self.rewards) == self.n_states

    def taking(self, first_pair: Indices, rows: Indices) -> "System":
        return System(
            first_pair, self.matrix[rows], self.rewards[rows], self.steps[rows], self.pairs[rows]
        )

    def under(self, rows: Indices) -> "System":
        """Return the chain in which each state has only its row."""
        return self.taking(np.arange(len(rows) + 1), rows)

    def action_values(self, values: Vector) -> Vector:
        return self.rewards + self.matrix @ np.append(values, 0)


def without_loops(system: System, minimize: bool) -> System | None:
    """Repeat each pair until it leaves its state, and make the rows sum to 1.

    A pair that costs something and never leaves is dropped. Return None if a row is at risk of
    underflow.
    """
    matrix = system.matrix.copy()
    matrix.data[matrix.indices == owners(system.first_pair)[owners(matrix.indptr)]] = 0
    matrix.eliminate_zeros()
    system = system._replace(matrix=matrix)
    leaves = np.diff(matrix.indptr) > 0
    if not leaves.all():
        first_pair = offsets_of(leaves)[system.first_pair]
        if not (minimize and system.rewards[~leaves].all() and np.diff(first_pair).all()):
            return None
        system = system.taking(first_pair, np.flatnonzero(leaves))
        matrix = system.matrix
    sums = np.add.reduceat(matrix.data, matrix.indptr[:-1])
    if (system.steps > _MAX_STEPS * sums).any():
        return None
    matrix.data /= np.repeat(sums, np.diff(matrix.indptr))
    return system._replace(rewards=system.rewards / sums, steps=system.steps / sums)


class _Round(NamedTuple):
    eliminated: Mask
    rows: System  # of those states, with columns for the others


class Reduction:
    """What is left of a system when the states that are cheap to eliminate have gone.

    Under every policy, rounding moves each value by at most the share ``error``.
    """

    def __init__(self, system: System, minimize: bool) -> None:
        self.core = system
        self.error = _ROUNDINGS * FINE_UNIT * (system.matrix.nnz + len(system.rewards))
        self._minimize = minimize
        self._rounds: list[_Round] = []
        while not (self.core.is_chain and self.core.n_states <= DENSE) and self._eliminate():
            pass

    def values(self, of_core: Vector) -> Vector:
        values = of_core
        for eliminated, rows in reversed(self._rounds):
            values = _interleaved(eliminated, rows.action_values(values), values)
        return values

    def restricted(self, values: Vector) -> Vector:
        """Keep the values of the states of the core."""
        for eliminated, _ in self._rounds:
            values = values[~eliminated]
        return values

    def pairs(self, core_rows: Indices) -> Indices:
        pairs = self.core.pairs[core_rows]
        for eliminated, rows in reversed(self._rounds):
            pairs = _interleaved(eliminated, rows.pairs, pairs)
        return pairs

    def _eliminate(self) -> bool:
        """Run one round, unless it would gain too little."""
        system = self.core
        chosen, n_products = _independent_states(system)
        if not _LEAST_SHARE * len(chosen) <= chosen.sum() < len(chosen):
            return False
        staying = np.append(np.flatnonzero(~chosen), len(chosen))
        gone = system.under(system.first_pair[:-1][chosen])
        gone = gone._replace(matrix=gone.matrix[:, staying])
        kept = system.taking(
            offsets_of(np.diff(system.first_pair)[~chosen]),
            np.flatnonzero(~chosen[owners(system.first_pair)]),
        )
        into = kept.matrix[:, np.flatnonzero(chosen)]
        joined = kept._replace(
            matrix=kept.matrix[:, staying] + into @ gone.matrix,
            rewards=kept.rewards + into @ gone.rewards,
            steps=kept.steps + into @ gone.steps,
        )
        core = without_loops(joined, self._minimize)
        if core is None:
            return False
        self.error += _ROUNDINGS * FINE_UNIT * (system.matrix.nnz + core.matrix.nnz + n_products)
        self._rounds.append(_Round(chosen, gone))
        self.core = core
        return True


def _interleaved(mask: Mask, flagged: Vector | Indices, others: Vector | Indices) -> np.ndarray:
    whole = np.empty(len(mask), others.dtype)
    whole[mask] = flagged
    whole[~mask] = others
    return whole


def _independent_states(system: System) -> tuple[Mask, int]:
    """Choose cheap states of which none leads to another, and count the products they need."""
    matrix = system.matrix
    n_in = np.bincount(matrix.indices, minlength=system.n_states + 1)[:-1]
    n_out = np.diff(matrix.indptr)[system.first_pair[:-1]]
    fill = n_in * n_out - n_in - n_out
    chosen = np.append((np.diff(system.first_pair) == 1) & (fill <= _MAX_FILL), False)
    sources = owners(system.first_pair)[owners(matrix.indptr)]
    clash = chosen[sources] & chosen[matrix.indices]
    sources = sources[clash]
    successors = matrix.indices[clash]
    # Ties that went by the states' numbers would leave one winner on a whole path.
    rank = fill + (_MAX_FILL + 1) * np.random.default_rng(0).random(len(fill))
    chosen[np.where(rank[sources] > rank[successors], sources, successors)] = False
    return chosen[:-1], int((n_in * n_out)[chosen[:-1]].sum())


def solve_dense(chain: System) -> tuple[Vector, float]:
    """Return the values of a small chain, and the share by which they may be wrong."""
    size = chain.n_states
    table: Block = np.column_stack([chain.matrix.toarray(), chain.rewards, chain.steps])
    for state in range(size):
        later = slice(state + 1, None)
        table[state, later] /= table[state, state + 1 : size + 1].sum()
        sources = state + 1 + np.flatnonzero(table[later, state])
        table[sources, later] += np.outer(table[sources, state], table[state, later])
    totals = table[:, -2:]
    for state in reversed(range(size)):
        totals[state] += table[state, state + 1 : size] @ totals[state + 1 :]
    values, steps = totals.T
    is_safe = (steps <= _MAX_STEPS).all()
    return values, _ROUNDINGS * FINE_UNIT * (size + 1) ** 3 if is_safe else np.inf
