"""What a decision process holds and tells, however it was built."""

import functools
import importlib
from collections.abc import Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Self

import numpy as np

from steepest._backends import bellman
from steepest._backends.bellman.model import Model, owners
from steepest._base.extras import import_extra
from steepest._base.parameters import check_flag, check_integer, check_number
from steepest._base.types import Block, Csr, Floats, Indices, Integers, Mask, Vector
from steepest.mdp._draft import Draft, Packer
from steepest.mdp._labels import LabelIndex, Start, StateValues, Terminal

if TYPE_CHECKING:
    import gymnasium

MAX_CELLS = 2**31


def check_cells(what: str, *shape: int) -> None:
    if shape[0] * shape[1] > MAX_CELLS:
        raise ValueError(f"{what} would be {shape[0]:,} by {shape[1]:,}, past {MAX_CELLS:,} cells.")


class DecisionProcess:
    """The base of `MDP`, which adds the constructors."""

    _states: LabelIndex
    _actions: LabelIndex
    _groups: Mapping[str, Indices] = MappingProxyType({})  # the states that have each label

    def _finish(
        self,
        draft: Draft,
        discount: float,
        terminal: Terminal = None,
        start: Start | None = None,
        minimize: bool = False,
        normalize: bool = False,
        must_end: bool = False,
    ) -> Self:
        """If ``must_end``, the terminal states are a target, as in PRISM: see `_miss_value`."""
        self._must_end = must_end
        self._minimize = check_flag("minimize", minimize)
        self._start = None if start is None else self._states.distribution("start", start)
        is_terminal = self._states.mask("terminal", terminal)
        packed = Packer(draft, self._states, self._actions).pack(
            is_terminal,
            check_number("discount", discount, 0, 1, "[]"),
            self._minimize,
            check_flag("normalize", normalize),
        )
        self._model: Model = packed.model
        self._precision = packed.precision
        self._pair_actions = packed.actions
        self._entry_rewards = packed.entry_rewards
        n_going = len(is_terminal) - np.count_nonzero(is_terminal)
        self._has_every_action = len(packed.actions) == n_going * self.n_actions
        return self

    @property
    def n_states(self) -> int:
        """The number of states."""
        return len(self._states)

    @property
    def n_actions(self) -> int:
        """The number of actions, of which a state may have only some."""
        return len(self._actions)

    @property
    def states(self) -> Sequence[Hashable]:
        """The labels, in the order of every array of values."""
        return self._states.items

    @property
    def actions(self) -> Sequence[Hashable]:
        """The labels. An array of actions holds indices into these."""
        return self._actions.items

    @property
    def labels(self) -> dict[str, Mask]:
        """For each label of a ``.lab`` file, a flag for each state."""
        states = np.arange(self.n_states)
        return {name: np.isin(states, group) for name, group in self._groups.items()}

    @property
    def discount(self) -> float:
        """What a reward is multiplied by for each step that it lies ahead."""
        return self._model.discount

    @property
    def minimize(self) -> bool:
        """Whether the rewards are costs."""
        return self._minimize

    @property
    def terminal(self) -> Mask:
        """A flag for each state."""
        return self._model.terminal[: self.n_states]

    @property
    def start(self) -> Vector:
        """The probability that an episode starts in each state."""
        return np.eye(1, self.n_states)[0] if self._start is None else self._start.copy()

    def with_discount(self, discount: float) -> Self:
        """Return the same process with another discount. The two share their memory.

        Parameters
        ----------
        discount : float
            From 0 to 1.
        """
        other = object.__new__(type(self))
        vars(other).update((name, part) for name, part in vars(self).items() if name != "_sweeper")
        other._model = self._model._replace(discount=check_number("discount", discount, 0, 1, "[]"))
        return other

    def to_pairs(self) -> tuple[Indices, Indices, Csr, Vector]:
        """Return copies of the states, actions, transitions and expected rewards of the pairs.

        What a row of a model from Gymnasium lacks of 1 is the chance that it ends the episode.
        """
        transitions = self._model.transitions
        if self._model.n_states > self.n_states:
            transitions = transitions[:, : self.n_states]
        transitions.sum_duplicates()
        rewards = self._signed(self._model.rewards.copy())
        return owners(self._model.first_pair), self._pair_actions.copy(), transitions, rewards

    def to_gymnasium(self, max_episode_steps: int | None = None) -> "gymnasium.Env[object, object]":
        """Return the process as an environment, whose states and actions are numbers from 0.

        Costs become negative rewards. ``info["action_mask"]`` marks the available actions. Any
        other does what the first available one does, so the optimal values are unchanged.

        Parameters
        ----------
        max_episode_steps : int, optional
            The steps after which an episode is truncated.
        """
        wrappers = import_extra("gymnasium.wrappers", "rl")
        env = importlib.import_module("steepest.mdp._gymnasium").ProcessEnv(self)
        if max_episode_steps is None:
            return env
        return wrappers.TimeLimit(env, check_integer("max_episode_steps", max_episode_steps))

    def action_values(self, values: StateValues) -> Block:
        """Return the (S, A) worth of taking each action once, if states are then worth ``values``.

        An action that is not available has -inf, or +inf for costs. A terminal state has zeros.

        Parameters
        ----------
        values : (S,) array, or dict from labels to numbers
            A state that a dict leaves out is worth 0.
        """
        check_cells("The action values", self.n_states, self.n_actions)
        table = np.full((self.n_states, self.n_actions), -np.inf)
        model = self._model
        inner = self._inner_values("values", values, infinite=True)
        is_infinite = np.isinf(inner)
        q = bellman.action_values(model, np.where(is_infinite, 0.0, inner))
        for infinity in np.unique(inner[is_infinite]):
            unpaid = model._replace(rewards=np.zeros_like(q))
            chances = bellman.action_values(unpaid, (inner == infinity).astype(float))
            q[chances > 0] = infinity
        table[owners(model.first_pair), self._pair_actions] = q
        table[self.terminal] = 0
        return self._signed(table)

    def __repr__(self) -> str:
        model = self._model
        lengths = np.diff(model.first_entry).astype(np.min_scalar_type(self._precision.longest))
        n_transitions = model.by_pair(lengths).sum()
        costs = ", costs" if self.minimize else ""
        return (
            f"<MDP with {self.n_states:,} states, {self.n_actions:,} actions, "
            f"{len(model.rewards):,} pairs, {n_transitions:,} transitions, "
            f"discount {self.discount}{costs}>"
        )

    def _signed(self, values: Floats) -> Floats:
        """Turn the user's sign into the kernels', or back."""
        return 0.0 - values if self._minimize else values

    def _miss_value(self) -> float | None:
        """Return what a run that never ends is worth, with the kernels' sign, or None for its sum.

        PRISM and Storm give an infinite reward to a run that misses the target, whether they seek
        the least or the most. They have no negative rewards, so those are taken as costs.
        """
        if not self._must_end:
            return None
        return -np.inf if self._minimize or (self._model.rewards < 0).any() else np.inf

    def _earnings(self, pairs: Integers, entries: Integers) -> Floats:
        """Return the rewards of some transitions, with the kernels' sign."""
        if self._entry_rewards is None:
            return self._model.rewards[pairs]
        return self._signed(self._entry_rewards[entries])

    def _inner_values(self, name: str, values: StateValues, infinite: bool = False) -> Vector:
        vector = self._signed(self._states.vector(name, values, infinite))
        return vector if self._model.n_states == len(vector) else np.append(vector, 0)

    def _outer_values(self, values: Vector) -> Vector:
        return self._signed(values[: self.n_states])

    @functools.cached_property
    def _sweeper(self) -> bellman.Sweeper:
        return bellman.Sweeper(self._model, patience=1)

    def _find_pairs(self, states: Indices, actions: Indices) -> Indices:
        """Bisect for the pair of each state and action, or -1. No state may be terminal."""
        pairs = self._model.first_pair[states]
        n_left = self._model.first_pair[states + 1] - pairs
        while (half := n_left // 2).any():
            pairs += np.where(self._pair_actions[pairs + half] <= actions, half, 0)
            n_left -= half
        return np.where(self._pair_actions[pairs] == actions, pairs, -1)

    def _policy(self, choices: Indices) -> Indices:
        """Return the action that each state's choice stands for. A terminal state gets 0."""
        if self._has_every_action:
            return choices[: self.n_states]
        pairs = self._model.pairs_of(choices)[: self.n_states]
        return np.where(pairs >= 0, self._pair_actions[pairs], 0).astype(np.int64)
