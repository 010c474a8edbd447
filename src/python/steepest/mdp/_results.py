"""What the solvers and the simulator return."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import ClassVar, TypeAlias

import numpy as np

from steepest._base import kinds
from steepest._base.fields import Fields, Record, require
from steepest._base.kinds import FLAG, NUMBER, TEXT, Instance, Numbers
from steepest._base.parameters import check_integer
from steepest._base.types import Block, Indices, Integers, Vector
from steepest.mdp._model import MDP

Columns: TypeAlias = dict[str, list[Hashable]]


def _table(mdp: MDP, values: Vector, policy: Indices) -> Columns:
    chosen = np.where(mdp.terminal, -1, policy).tolist()
    labels = mdp.actions
    return {
        "state": list(mdp.states),
        "action": [None if action < 0 else labels[action] for action in chosen],
        "value": list(values.tolist()),
    }


def _action(mdp: MDP, policy: Indices, state: Hashable) -> Hashable:
    place = mdp._states.index("state", state)
    first, last = mdp._model.first_pair[place : place + 2]
    return mdp.actions[policy[place]] if first < last else None


@dataclass(frozen=True, eq=False)
class Solution(Record):
    """The result of `solve`.

    Attributes
    ----------
    mdp : MDP
        The model that was solved.
    values : (S,) ndarray
        With discount 1, a state from which the episode may never end can have an infinite one.
    policy : (S,) ndarray
        Indices into ``mdp.actions``. A terminal state has 0, which means nothing.
    error_bound : float
        No value is further than this from the optimum, rounding included. It may be infinite.
    converged : bool
        Whether ``error_bound`` meets ``tol`` and, under its default, small values are resolved.
    method : str
        The one that finished the solve.
    history : list of float
        The bound after each iteration. With discount 1, all but the last are Bellman residuals.
    """

    mdp: MDP = field(repr=False)
    values: Vector
    policy: Indices
    error_bound: float
    converged: bool
    method: str
    history: list[float] = field(repr=False)

    _saved_fields: ClassVar[Fields] = {
        "mdp": Instance(MDP),
        "values": Numbers("states"),
        "policy": kinds.Integers("states"),
        "error_bound": NUMBER,
        "converged": FLAG,
        "method": TEXT,
        "history": Numbers(None),
    }

    @property
    def n_iter(self) -> int:
        """The number of iterations."""
        return len(self.history)

    def value_of(self, state: Hashable) -> float:
        """Return the value of one state.

        Parameters
        ----------
        state : label
            One of ``mdp.states``.
        """
        return float(self.values[self.mdp._states.index("state", state)])

    def action_of(self, state: Hashable) -> Hashable:
        """Return the label of the best action in one state, or None if that is terminal.

        Parameters
        ----------
        state : label
            One of ``mdp.states``.
        """
        return _action(self.mdp, self.policy, state)

    def action_values(self) -> Block:
        """Return `MDP.action_values` of these values."""
        return self.mdp.action_values(self.values)

    def to_table(self) -> Columns:
        """Return the columns "state", "action" and "value", as pandas and Polars take them."""
        return _table(self.mdp, self.values, self.policy)

    def _check_fields(self) -> None:
        require(len(self.values) == self.mdp.n_states, "the values and the MDP")


@dataclass(frozen=True, eq=False)
class AverageSolution(Solution):
    """The result of `average_reward`.

    Attributes
    ----------
    gain : float
        The best reward per step.
    values : (S,) ndarray
        How much better it is to start in each state than in the first.
    error_bound : float
        On the gain alone.
    mdp : MDP
        The model that was solved.
    policy : (S,) ndarray
        Indices into ``mdp.actions``.
    converged : bool
        Whether ``error_bound`` meets ``tol``.
    method : str
        The one that finished the solve.
    history : list of float
        The bound after each iteration.
    """

    gain: float

    _saved_fields: ClassVar[Fields] = {
        "gain": NUMBER,
    }

    def action_values(self) -> Block:
        """Return the relative value of each action."""
        return self.mdp.with_discount(1).action_values(self.values) - self.gain


@dataclass(frozen=True, eq=False)
class Reachability(Record):
    """The result of `reach_probability` or `reach_reward`.

    Attributes
    ----------
    mdp : MDP
        The model that was solved.
    values : (S,) ndarray
        The probability or the expected reward from each state.
    lower, upper : (S,) ndarray
        Both the optimal value and the policy's lie between these, rounding included. They are
        equal where the graph alone decides the value.
    policy : (S,) ndarray
        Indices into ``mdp.actions``. With a limit on the steps, these are for the first step.
    switches : (N, 3) ndarray
        With a limit on the steps, each step and state at which the action changes, and the new
        action. `policy_at` reads them.
    converged : bool
        Whether the bounds meet ``tol``.
    """

    mdp: MDP = field(repr=False)
    values: Vector
    lower: Vector = field(repr=False)
    upper: Vector = field(repr=False)
    policy: Indices
    switches: Integers = field(repr=False)
    converged: bool

    _saved_fields: ClassVar[Fields] = {
        "mdp": Instance(MDP),
        "values": Numbers("states"),
        "lower": Numbers("states"),
        "upper": Numbers("states"),
        "policy": kinds.Integers("states"),
        "switches": kinds.Integers(None, 3),
        "converged": FLAG,
    }

    @property
    def error_bound(self) -> float:
        """No value is further than this from the optimum. It may be infinite."""
        inexact = self.lower < self.upper
        values = self.values[inexact]
        if not np.isfinite(values).all():
            return np.inf
        errors = np.maximum(self.upper[inexact] - values, values - self.lower[inexact])
        return float(errors.max(initial=0))

    @property
    def start_value(self) -> float:
        """The value at the initial state, or the mean under ``mdp.start`` if there are several."""
        start = self.mdp.start
        values = self.values[start > 0]
        return float(np.clip(start[start > 0] @ values, values.min(), values.max()))

    def value_of(self, state: Hashable) -> float:
        """Return the value of one state.

        Parameters
        ----------
        state : label
            One of ``mdp.states``.
        """
        return float(self.values[self.mdp._states.index("state", state)])

    def action_of(self, state: Hashable, step: int = 0) -> Hashable:
        """Return the label of the best action in one state, or None if that is terminal.

        Parameters
        ----------
        state : label
            One of ``mdp.states``.
        step : int
            The steps that have been taken.
        """
        return _action(self.mdp, self.policy_at(step), state)

    def policy_at(self, step: int) -> Indices:
        """Return the action of each state. Only a limit on the steps makes it depend on the step.

        Parameters
        ----------
        step : int
            The steps that have been taken.
        """
        count = np.searchsorted(self.switches[:, 0], check_integer("step", step, 0), "right")
        _, states, actions = self.switches[:count][::-1].T
        states, latest = np.unique(states, return_index=True)
        policy = self.policy.copy()
        policy[states] = actions[latest]
        return policy

    def to_table(self) -> Columns:
        """Return the columns "state", "action" and "value", as pandas and Polars take them."""
        return _table(self.mdp, self.values, self.policy)

    def _check_fields(self) -> None:
        require(len(self.values) == self.mdp.n_states, "the values and the MDP")
        changes = self.switches[:, 1:]
        is_inside = (changes >= 0) & (changes < (self.mdp.n_states, self.mdp.n_actions))
        require(is_inside.all(), "the switches and the MDP")


@dataclass(frozen=True, eq=False)
class Plan(Record):
    """The result of `backward_induction`.

    Attributes
    ----------
    mdp : MDP
        The model that was solved.
    values : (horizon + 1, S) ndarray
        Row t is the worth of each state when t steps have been taken.
    policy : (horizon, S) ndarray
        Row t has the actions for step t.
    error_bound : float
        On the rounding of any value.
    """

    mdp: MDP = field(repr=False)
    values: Block
    policy: Integers
    error_bound: float

    _saved_fields: ClassVar[Fields] = {
        "mdp": Instance(MDP),
        "values": Numbers(None, "states"),
        "policy": kinds.Integers(None, "states"),
        "error_bound": NUMBER,
    }

    def to_table(self) -> Columns:
        """Return the columns "step", "state", "action" and "value"."""
        table: Columns = {"step": [], "state": [], "action": [], "value": []}
        for step, policy in enumerate(self.policy):
            table["step"] += [step] * len(policy)
            for name, column in _table(self.mdp, self.values[step], policy).items():
                table[name] += column
        return table

    def _check_fields(self) -> None:
        shape = (len(self.policy) + 1, self.mdp.n_states)
        require(self.values.shape == shape, "the values, the policy and the MDP")


@dataclass(frozen=True, eq=False)
class Episodes(Record):
    """The result of `simulate`, with a row for each episode.

    Attributes
    ----------
    states : (n_episodes, n_steps + 1) ndarray
        The index of the first state, and of the state after each step.
    actions, rewards : (n_episodes, n_steps) ndarray
        After an episode has ended, states and actions are -1, and rewards are 0.
    lengths : (n_episodes,) ndarray
        The steps taken.
    returns : (n_episodes,) ndarray
        The sums of the discounted rewards.
    """

    states: Integers
    actions: Integers
    rewards: Block
    lengths: Indices
    returns: Vector

    _saved_fields: ClassVar[Fields] = {
        "states": kinds.Integers("episodes", None),
        "actions": kinds.Integers("episodes", "steps"),
        "rewards": Numbers("episodes", "steps"),
        "lengths": kinds.Integers("episodes"),
        "returns": Numbers("episodes"),
    }

    def _check_fields(self) -> None:
        require(self.states.shape[1] == self.actions.shape[1] + 1, "the states and the actions")
