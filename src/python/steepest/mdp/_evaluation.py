"""Solves the equations of a policy: x = rewards + discount * P x."""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from steepest._backends import equations
from steepest._backends.bellman.model import Model, owners
from steepest._backends.equations import Chain
from steepest._base.types import Csr, Indices, Vector
from steepest._linalg.lapack import interruptible
from steepest.mdp._graph import chain_of, take_rows

# LAPACK takes up to so many states, and any chain that mixes slowly and fills this share of P.
_SMALL = 80
_DENSE_SHARE = 0.25
_MOST_DISTINCT = 0.7  # rows for each state, at which solving for the rows pays

# Work is counted in entries of a plain sweep. These are the costs of other steps.
_STATE_COST = 6  # of BiCGSTAB's vectors, for each state and product
_SUBSTITUTION_COST = 3  # for each entry of the factors
_ELIMINATION_COST = 16  # for each entry that factoring reads
_DENSE_COST = 0.1  # for each cube of the states

_FIRST_THRESHOLD = 0.015  # of the fill that factors keep
_THRESHOLD_STEP = 10  # from one set of factors to the next
_LEAST_THRESHOLD = 1e-8  # below which factors are exact
_RELAXATION = 0.95  # of the dropped fill goes to the pivot, which helps the smoothest errors
_FIRST_READS = 4  # expected of the first factoring, for each entry and state
_GROWTH = 4  # expected of the work, from one set of factors to the next
_OVERRUN = 4  # times its expected work, after which factoring is given up
_LEAST_FACTORING = 1e6  # work that is too little to give up
_MAX_ENTRIES = 40_000_000  # of the factors, unless that is below _MAX_FILL for each of P's
_MAX_FILL = 4

_TRIAL_PRODUCTS = 10  # that show whether the chain mixes
_STALE_PRODUCTS = 2  # that show whether the factors of an earlier policy still serve
_EXACT_PRODUCTS = 2  # within which exact factors meet any goal
_CHEAP_PRODUCTS = 10  # whose work is a low price for exact factors
_FRESH_PRODUCTS = 24  # that show how good new factors are
_MAX_PRODUCTS = 20_000  # of one solve
_MAX_FAILURES = 3  # runs with no progress, once no better factors are to be had
_LEAST_RESIDUAL = 2e-15  # as a share of the solution
_NEAR_ROUNDING = 16  # times the least residual
_TINY = 1e-300  # keeps a divisor from zero


class Evaluation(NamedTuple):
    values: Vector
    residual: float  # the largest in any state's equation
    work: float  # in entries of a plain sweep


class PolicyEquations:
    """Solves the equations of one policy after another, and remembers what that took.

    BiCGSTAB alone suits a chain that mixes quickly. Whenever it looks like costing more than better
    incomplete LU factors would, those are made. They are exact at once for a chain with one
    dimension, or with no cycles, and in the end for any whose factors fit.

    No answer has a larger residual than its start. It falls short of the goal if the work runs out,
    or rounding stands in the way, or the equations are singular.
    """

    def __init__(self) -> None:
        self._preconditioner = _Preconditioner()

    def solve_policy(
        self, model: Model, pairs: Indices, start: Vector, goal: float, max_work: float = math.inf
    ) -> Evaluation:
        """Evaluate the policy that takes these pairs. Shared rows are solved for once."""
        if model.rows is None or model.n_states <= _SMALL:
            return self.solve(chain_of(model, pairs), start, goal, max_work)
        going = pairs >= 0
        taken = model.rows[pairs[going]]
        is_used = np.zeros(model.n_rows, bool)
        is_used[taken] = True
        if not 0 < np.count_nonzero(is_used) <= _MOST_DISTINCT * model.n_states:
            return self.solve(chain_of(model, pairs), start, goal, max_work)
        used = np.flatnonzero(is_used)
        distinct = take_rows(model, used)
        places = np.empty(model.n_rows, np.int32)
        places[used] = np.arange(len(used))
        rows = np.full(model.n_states, len(used), np.int32)
        rows[going] = places[taken]
        first_entry = distinct.first_entry
        if len(taken) < model.n_states:
            first_entry = np.append(first_entry, first_entry[-1])
        by_row = Chain(first_entry, distinct.successors, distinct.probabilities, model.discount)
        rewards = np.where(going, model.rewards[pairs], 0.0)
        return self._solve_rows(by_row, rows, rewards, start, goal, max_work)

    def _solve_rows(
        self,
        distinct: Chain,
        rows: Indices,
        rewards: Vector,
        start: Vector,
        goal: float,
        max_work: float,
    ) -> Evaluation:
        """Solve for each row's expected next value. A terminal state's row is empty."""
        arrays = distinct.probabilities, distinct.successors, distinct.first_entry
        matrix: Csr = sp.csr_array(arrays, shape=(len(distinct.first_entry) - 1, len(rows)))
        discount = distinct.discount
        chain = distinct._replace(successors=rows[distinct.successors])
        found = self.solve_chain(chain, matrix @ rewards, matrix @ start, goal, max_work)
        values = rewards + discount * found.values[rows]
        return Evaluation(values, discount * found.residual, found.work)

    def solve(
        self, chain: Model, start: Vector, goal: float, max_work: float = math.inf
    ) -> Evaluation:
        """Evaluate a model in which each state has one pair, or none."""
        chain = chain.expanded()
        first_entry, rewards = chain.first_entry, chain.rewards
        if len(rewards) < chain.n_states:
            first_entry = first_entry[chain.first_pair]
            rewards = np.zeros(chain.n_states)
            rewards[~chain.terminal] = chain.rewards
        rows = Chain(first_entry, chain.successors, chain.probabilities, chain.discount)
        return self.solve_chain(rows, rewards, start, goal, max_work)

    def solve_chain(
        self, chain: Chain, right: Vector, start: Vector, goal: float, max_work: float = math.inf
    ) -> Evaluation:
        """Solve x = right + discount * P x."""
        if len(right) <= _SMALL:
            return _solve_dense(chain, right, start)
        self._preconditioner.turn_to(chain)
        return _iterate(chain, right, start, goal, max_work, self._preconditioner)


class _Preconditioner:
    """The factors in use, and the price of better ones."""

    def __init__(self) -> None:
        self.factors: object = None
        self._threshold = _FIRST_THRESHOLD
        self._chain: Chain
        self._n_states = self._n_entries = 0
        self._last_work = 0.0  # of factoring with this threshold
        self._least_price = 0.0  # as attempts that were given up have shown
        self._is_exact = False

    def turn_to(self, chain: Chain) -> None:
        n_states = len(chain.first_entry) - 1
        if n_states != self._n_states:
            self.factors = None
            self._n_entries = 0
        elif _are_equal(chain, self._chain):
            return
        self._chain = chain
        self._n_states = n_states
        self._is_fresh = False
        self.is_dense = len(chain.successors) > _DENSE_SHARE * n_states**2

    @property
    def n_trial_products(self) -> int:
        if self.factors is None:
            return _TRIAL_PRODUCTS
        return _FRESH_PRODUCTS if self._is_fresh else _STALE_PRODUCTS

    @property
    def is_worth_renewing(self) -> bool:
        """Whether an earlier policy's factors were exact, and so cheap that a trial costs more."""
        is_stale = self.factors is not None and not self._is_fresh
        return is_stale and self._is_exact and self.price < _CHEAP_PRODUCTS * self.product_cost

    def record(self, n_products: int, meets_goal: bool) -> None:
        if self._is_fresh:
            self._is_exact = meets_goal and n_products <= _EXACT_PRODUCTS

    @property
    def product_cost(self) -> float:
        plain = len(self._chain.successors) + _STATE_COST * self._n_states
        return plain + (_SUBSTITUTION_COST * self._n_entries if self.factors else 0)

    @property
    def price(self) -> float:
        if self.is_dense:
            return _DENSE_COST * self._n_states**3
        if self._is_fresh and self._threshold == 0:
            return math.inf
        first = _ELIMINATION_COST * _FIRST_READS * (len(self._chain.successors) + self._n_states)
        expected = _GROWTH * self._last_work if self._is_fresh else self._last_work or first
        return max(expected, self._least_price)

    def improve(self) -> float:
        """Factor this chain, more exactly if that has been done. Return the work."""
        threshold = max(self._threshold, min(_THRESHOLD_STEP * self._threshold, _FIRST_THRESHOLD))
        if self._is_fresh:
            threshold = (
                self._threshold / _THRESHOLD_STEP if self._threshold > _LEAST_THRESHOLD else 0.0
            )
        limit = max(_OVERRUN * self.price, _LEAST_FACTORING)
        work = self._factor(threshold, limit)
        if self._is_fresh and self._threshold == threshold:
            return work
        # The work has run out, or else the memory.
        self._least_price = work if work > limit / _OVERRUN else math.inf
        if not self._is_fresh:
            work += self._factor(min(1.0, _THRESHOLD_STEP * threshold), limit)
        if not self._is_fresh:
            work += self._factor(1.0, limit)
        return work

    def _factor(self, threshold: float, limit: float) -> float:
        if not self._is_fresh:
            self.factors = None
        max_entries = max(_MAX_ENTRIES, _MAX_FILL * len(self._chain.successors))
        made = equations.factor_chain(
            self._chain, threshold, _RELAXATION, int(limit / _ELIMINATION_COST), max_entries
        )
        work = _ELIMINATION_COST * made.work
        if made.factors is not None:
            self.factors = made.factors
            self._n_entries = made.n_entries
            self._threshold = threshold
            self._last_work = work
            self._is_fresh = True
        return work


def _iterate(
    chain: Chain,
    right: Vector,
    values: Vector,
    goal: float,
    max_work: float,
    preconditioner: _Preconditioner,
) -> Evaluation:
    """Restart BiCGSTAB, with better factors whenever going on looks dearer than they are."""
    work = preconditioner.improve() if preconditioner.is_worth_renewing else 0.0
    n_products: float = preconditioner.n_trial_products
    max_work = min(max_work, _MAX_PRODUCTS * preconditioner.product_cost)
    rounding = _rounding(values)
    n_failures = 0
    while True:
        cost = preconditioner.product_cost
        limit = math.ceil(max(0, min(n_products, (max_work - work) / cost)))
        values, before, residual, n_done = equations.bicgstab(
            chain, preconditioner.factors, right, values, max(goal, rounding), limit
        )
        work += (n_done + 1) * cost
        preconditioner.record(n_done, residual <= goal)
        if residual <= goal or work >= max_work or residual == math.inf:
            break
        rounding = _rounding(values)
        if residual <= (rounding if residual < before / 2 else _NEAR_ROUNDING * rounding):
            break
        n_needed = _products_needed(before, residual, n_done, max(goal, rounding))
        if preconditioner.price < min(n_needed * cost, max_work - work):
            if preconditioner.is_dense:
                found = _solve_dense(chain, right, values)
                return found._replace(work=work + found.work)
            work += preconditioner.improve()
            n_products = preconditioner.n_trial_products
            continue
        n_failures += residual >= before
        if n_failures >= _MAX_FAILURES:
            break
        n_products = max(min(_GROWTH * n_products, n_needed), _TRIAL_PRODUCTS)
    return Evaluation(values, residual, work)


def _products_needed(before: float, after: float, n_done: int, goal: float) -> float:
    """Return the products that would reach the goal, at the pace of the last ones."""
    if after >= before:
        return math.inf
    return n_done * (math.log(after) - math.log(max(goal, _TINY))) / math.log(before / after)


def _rounding(values: Vector) -> float:
    return _LEAST_RESIDUAL * float(max(values.max(), -values.min()))


def _solve_dense(chain: Chain, right: Vector, start: Vector) -> Evaluation:
    size = len(right)
    cells = owners(chain.first_entry) * np.int64(size) + chain.successors
    matrix = np.bincount(cells, -chain.discount * chain.probabilities, size * size).astype(
        float, copy=False
    )
    matrix[:: size + 1] += 1
    matrix = matrix.reshape(size, size)
    work = _DENSE_COST * size**3
    with np.errstate(all="ignore"):
        before = float(np.abs(right - matrix @ start).max())
        try:
            values = interruptible(functools.partial(np.linalg.solve, b=right), matrix)
        except np.linalg.LinAlgError:
            return Evaluation(start, before, work)
        after = float(np.abs(right - matrix @ values).max())
    return Evaluation(values, after, work) if after <= before else Evaluation(start, before, work)


def _are_equal(one: Chain, other: Chain) -> bool:
    return (
        one.discount == other.discount
        and np.array_equal(one.successors, other.successors)
        and np.array_equal(one.probabilities, other.probabilities)
        and np.array_equal(one.first_entry, other.first_entry)
    )
