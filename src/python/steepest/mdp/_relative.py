"""Policy iteration to a relative precision, for sums of rewards that are not negative.

Every policy must end, unless the sum is minimised and each cycle costs something.
"""

from typing import NamedTuple

import numpy as np

from steepest._backends import bellman
from steepest._backends.bellman.model import VALUES, Model, owners
from steepest._backends.equations import Chain
from steepest._base.types import Indices, Vector
from steepest.mdp._bounds import UNIT
from steepest.mdp._elimination import (
    DENSE,
    FINE,
    FINE_UNIT,
    FLOOR,
    Reduction,
    System,
    solve_dense,
    without_loops,
)
from steepest.mdp._evaluation import PolicyEquations
from steepest.mdp._graph import leading_to

_FIRST_MARGIN = 1e-12  # as a share of a value, for each step
_LEAST_MARGIN = 64  # roundings
# If the margin adds this share to a value, some policy dawdles for too long to give a bound.
_MAX_DRIFT = 0.01
_MAX_REFINEMENTS = 60
_REFINEMENT_GAIN = 1e-12  # the share of its residual that a correction aims to leave
# A dawdling policy's equations are nearly singular. So with a margin, a correction gets this many
# times the work of the dearest without, and one that leaves this share of its residual is the last.
_MAX_OVERRUN = 8
_STALLED = 0.1
# Sweeps carry a gain to other states before the next evaluation. They double while they gain.
_FIRST_SWEEPS = 16
_MAX_SWEEPS = 4096
_CLEAR_GAIN = 1e-10  # the share of a value that sweeps in float64 can tell from rounding


class Bracket(NamedTuple):
    """Both the optimal values and those of the policy lie from ``lower`` to ``upper``."""

    values: Vector
    lower: Vector
    upper: Vector
    pairs: Indices


class _Policy(NamedTuple):
    rows: Indices
    values: Vector
    error: float  # as a share of the values, or infinite if the equations were not solved directly


def solve_relative(
    model: Model, worths: Vector, minimize: bool, tol: float, max_iter: int, persists: bool
) -> Bracket:
    """Find the best expected sum of rewards, with the worth of the terminal state at its end."""
    going = ~model.terminal
    whole = Bracket(worths.copy(), worths.copy(), worths.copy(), np.full(len(going), -1))
    if not going.any():
        return whole
    # Values that overflow or are not numbers fail the checks, and so get no finite bound.
    with np.errstate(all="ignore"):
        system = without_loops(System.of(model, worths), minimize)
        if system is None:
            raise ValueError("A state's chance to move on is too small to compute with.")
        reduction = Reduction(system, minimize)
        core = _PolicyIteration(reduction.core, minimize, max_iter).solve(tol / 2, persists)
        error = 2 * reduction.error + 4 * UNIT
        count = int(going.sum())
        whole.values[going] = reduction.values(core.values)[:count]
        whole.lower[going] = (reduction.values(core.lower)[:count] * (1 - error) - FLOOR).clip(0)
        whole.upper[going] = reduction.values(core.upper)[:count] * (1 + error) + FLOOR
    whole.pairs[going] = reduction.pairs(core.pairs)[:count]
    return whole


class _PolicyIteration:
    def __init__(self, system: System, minimize: bool, max_iter: int) -> None:
        self._system = system
        self._minimize = minimize
        self._sign = -1 if minimize else 1
        self._n_left = max_iter
        self._state = owners(system.first_pair)
        self._rounding = 2 * (int(np.diff(system.matrix.indptr).max()) + 4) * FINE_UNIT
        self._equations = PolicyEquations()
        self._most_work = 0.0
        # The same system for the kernels, in which the end is a terminal state.
        chances = system.matrix.astype(float)
        rewards = (self._sign * system.rewards).astype(float)
        self._model = Model.of(np.append(system.first_pair, len(rewards)), chances, rewards, 1.0)
        self._sweep = bellman.Sweeper(self._model)

    def solve(self, tol: float, persists: bool) -> Bracket:
        """Try a margin that is quick to reach, and if it ``persists`` the least there can be."""
        size = self._system.n_states
        policy = _Policy(self._first_rows(), np.zeros(size, FINE), np.inf)
        lower = np.zeros(size, FINE)
        upper = np.full(size, np.inf, FINE)
        least = _LEAST_MARGIN * self._rounding
        first = max(_FIRST_MARGIN, least)
        for margin in (first, least) if persists and least < first else (first,):
            policy = self._improve(self._system, policy, margin)
            values = policy.values
            if self._is_surely_best(policy):
                slack = 2 * policy.error * values
                return Bracket(values, values - slack, values + slack, policy.rows)
            best, own = self._bounds(policy, margin)
            low, high = (best, own) if self._minimize else (own, best)
            # What bounded an earlier policy's values need not bound this one's.
            if self._minimize:
                upper = np.full_like(upper, np.inf)
            else:
                lower = np.zeros_like(lower)
            lower = lower if low is None else np.maximum(lower, low)
            upper = upper if high is None else np.minimum(upper, high)
            if (upper - lower <= tol * lower + FLOOR / tol).all():
                break
        return Bracket(np.nan_to_num(values).clip(lower, upper), lower, upper, policy.rows)

    def _is_surely_best(self, policy: _Policy) -> bool:
        """Whether the values have a bound of their own, by which every other action is worse."""
        if not policy.error < 1:
            return False
        worth = self._system.action_values(policy.values)
        values = policy.values[self._state]
        doubt = 4 * (policy.error + self._rounding) * (worth + values) + FLOOR
        is_worse = self._sign * (values - worth) > doubt
        is_worse[policy.rows] = True
        return bool(is_worse.all())

    def _bounds(self, policy: _Policy, margin: float) -> tuple[Vector | None, Vector | None]:
        """Return values that no policy betters, and values that this one does, or None for each.

        They are the solutions for rewards that are better and worse by a margin at every step.
        """
        system = self._system
        bonus = (self._sign * margin * (np.abs(policy.values) + FLOOR))[self._state]
        best = self._improve(system._replace(rewards=system.rewards + bonus), policy, margin).values
        own = self._evaluate(system._replace(rewards=system.rewards - bonus), policy, margin).values
        gains, doubts = self._gains(best)
        best_holds = (gains <= -doubts).all()
        gains, doubts = self._gains(own)
        own_holds = (gains >= doubts)[policy.rows].all()
        return best if best_holds else None, own if own_holds else None

    def _gains(self, values: Vector) -> tuple[Vector, Vector]:
        """Return how much each pair betters its state's value, and the most rounding in that."""
        gains = self._sign * (self._system.action_values(values) - values[self._state])
        sizes = self._system.action_values(np.abs(values)) + np.abs(values)[self._state]
        return gains, self._rounding * sizes

    def _first_rows(self) -> Indices:
        """Head for the rewards if they are sought, and in any case for the end."""
        pairs = np.full(self._model.n_states, -1)
        if not self._minimize:
            rows = self._best_rows(self._system.rewards)
            paid = np.flatnonzero(self._system.rewards[rows] > 0)
            pairs[paid] = rows[paid]
            pairs = leading_to(self._model, pairs, paid)
        rows = self._ending(pairs[:-1])
        return np.where(rows < 0, self._system.first_pair[:-1], rows)

    def _ending(self, rows: Indices) -> Indices:
        return leading_to(self._model, np.append(rows, -1), np.array([len(rows)]))[:-1]

    def _best_rows(self, worth: Vector) -> Indices:
        starts = self._system.first_pair[:-1]
        signed = self._sign * worth
        is_worse = signed < np.maximum.reduceat(signed, starts)[self._state]
        return np.minimum.reduceat(np.where(is_worse, len(worth), np.arange(len(worth))), starts)

    def _switched(self, system: System, rows: Indices, values: Vector, share: float) -> Indices:
        """Change each action that another betters by more than a share of the value."""
        worth = system.action_values(values)
        best = self._best_rows(worth)
        gains = self._sign * (worth[best] - worth[rows])
        return np.where(gains > share * (np.abs(values) + FLOOR), best, rows)

    def _improve(self, system: System, policy: _Policy, margin: float) -> _Policy:
        seen: set[int] = set()
        n_sweeps = _FIRST_SWEEPS
        has_margin = system is not self._system
        start = policy.values
        while True:
            policy = self._evaluate(system, policy, margin)
            drift = np.abs(policy.values - start)
            if has_margin and not (drift <= _MAX_DRIFT * start + FLOOR).all():
                return policy
            seen.add(hash(policy.rows.tobytes()))
            rows = self._switched(system, policy.rows, policy.values, margin / 4)
            if self._n_left == 0 or np.array_equal(rows, policy.rows):
                return policy
            self._n_left -= 1
            if not has_margin:
                swept = self._swept(policy, n_sweeps)
                rows = self._switched(system, rows, swept, _CLEAR_GAIN)
                has_gained = swept is not policy.values
                n_sweeps = min(2 * n_sweeps, _MAX_SWEEPS) if has_gained else _FIRST_SWEEPS
            if self._minimize:
                rows = self._ending(rows)
            if hash(rows.tobytes()) in seen:
                return policy
            policy = policy._replace(rows=rows)

    def _swept(self, policy: _Policy, n_sweeps: int) -> Vector:
        """Return the values after some sweeps, or the policy's own if those gain nothing clear."""
        start = np.append(self._sign * policy.values, 0).astype(float)
        values = start
        for _ in range(n_sweeps if np.isfinite(start).all() else 0):
            values = self._sweep(values, VALUES).values
        has_gained = (values - start > _CLEAR_GAIN * np.abs(start) + FLOOR).any()
        return self._sign * values[:-1].astype(FINE) if has_gained else policy.values

    def _evaluate(self, system: System, policy: _Policy, margin: float) -> _Policy:
        reduction = Reduction(system.under(policy.rows), minimize=False)
        chain = reduction.core
        if chain.n_states <= DENSE:
            values, error = solve_dense(chain)
        else:
            start = np.nan_to_num(reduction.restricted(policy.values))
            values = self._refined(chain, start, margin / 4, has_margin=system is not self._system)
            error = np.inf
        return _Policy(policy.rows, reduction.values(values), error + reduction.error)

    def _refined(self, chain: System, values: Vector, share: float, has_margin: bool) -> Vector:
        """Correct the values until each residual is within a share of its own.

        A correction leaves out the residuals that are small enough, so it sees the smaller values.
        """
        matrix = chain.matrix[:, :-1].astype(float)
        rows = Chain(
            matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data, 1.0
        )
        max_work = _MAX_OVERRUN * self._most_work if has_margin and self._most_work else np.inf
        before = np.inf
        for _ in range(_MAX_REFINEMENTS):
            residuals = chain.action_values(values) - values
            allowed = share * (np.abs(values) + FLOOR)
            if (np.abs(residuals) <= allowed).all():
                break
            residuals[np.abs(residuals) <= allowed / 4] = 0
            largest = np.abs(residuals).max()
            if not largest < before:
                break
            before = largest
            right = (residuals / largest).astype(float)
            start = np.zeros(len(right))
            step = self._equations.solve_chain(rows, right, start, _REFINEMENT_GAIN, max_work)
            values = values + largest * step.values
            if not has_margin:
                self._most_work = max(self._most_work, step.work)
            elif step.residual > _STALLED:
                break
        return values
