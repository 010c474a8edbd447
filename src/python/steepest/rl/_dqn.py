"""Deep Q-learning."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from steepest._backends import agents as kernels
from steepest._backends.neural.memory import PARAMETERS
from steepest._base.blocks import row_blocks
from steepest._base.estimator import require_fit, store_parameters
from steepest._base.fields import Field, Fields, Part, require
from steepest._base.kinds import (
    COUNT,
    DATA,
    NUMBER,
    Either,
    Integers,
    Items,
    Numbers,
    OrNone,
    Tuple,
)
from steepest._base.parameters import check_flag, check_integer
from steepest._base.types import Block, Seed, Vector
from steepest.neural._layers import ReLU
from steepest.neural._state import State
from steepest.optimize._schedules import Schedule
from steepest.rl._agent import Segment, exploration, rollout_lengths
from steepest.rl._deep import MAX_COUNT, DeepAgent
from steepest.rl._environments import Environment, Environments, Rollout
from steepest.rl._replay import Replay, transitions
from steepest.rl._spaces import Points

# A size of reward becomes the unit once it is reached this often. A stray one would dwarf the rest.
_RECURRENCES = 5
_BLOCK_ENTRIES = 1 << 18  # of the inputs that one call of the kernel replays

# Observations, actions, rewards, discounts and the observations that follow.
_TRANSITIONS = Tuple(
    Numbers("memories", "entries"),
    Integers("memories"),
    Numbers("memories"),
    Numbers("memories"),
    Numbers("memories", "entries"),
)


class DQN(DeepAgent):
    """A net of action values, trained on replayed transitions (Mnih et al., 2015).

    The net measures values in units of the largest reward that recurs, so the rewards' scale does
    not matter. Huber's loss is a square up to that size, which lets a rare reward count in full.

    Parameters
    ----------
    hidden_layer_sizes : list of int
        Of rectified units.
    discount : float, optional
        By default an MDP's own, or 0.99.
    learning_rate : float
        Adam's.
    schedule : str, callable or None
        Of the rate, as in `Adam`. It runs over each call of `fit` or `partial_fit`.
    clip_norm : float, optional
        The largest norm of a gradient.
    rollout_steps, gradient_steps, batch_size : int
        After so many steps in the environment come so many of the net, on batches of this size.
    buffer_size, learning_starts : int
        The most transitions kept, and the steps before the first update.
    target_update_interval : int
        The target net is a copy, made at the first update after so many steps.
    return_steps : int
        The rewards of up to so many steps make a target.
    double : bool
        The net picks the next action, and the target net values it (van Hasselt et al., 2016).
    epsilon, exploration_fraction : float
        The chance of a random action falls from 1 to epsilon, over this share of the first fit.
    normalize : bool
        Standardise observations by their running mean and spread.
    random_state : int, RandomState or None
        Seeds the first weights, the exploration, the batches and the environment.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    episode_returns_, episode_lengths_ : ndarray
        The sum of the rewards, and the number of steps, in each finished episode of training.
    loss_curve_ : list of float
        The mean Huber loss of each round of updates, in squared units of reward.
    n_steps_ : int
        The steps taken in the environment so far.

    Examples
    --------
    >>> from steepest.mdp import MDP
    >>> levers = MDP([[[1.0]], [[1.0]]], [[0, 1]], 0.5)
    >>> DQN(16, random_state=0).fit(levers, 3000).predict(0)
    1
    """

    rollout_steps: int
    gradient_steps: int
    buffer_size: int
    learning_starts: int
    target_update_interval: int
    return_steps: int
    double: bool
    _reward_unit: float  # 0 while every reward has been 0
    _largest_rewards: Vector | None  # the largest few sizes so far, in rising order

    _saved_fields: ClassVar[Fields] = {
        "_net": Field(Part(State, inputs="n_inputs", actions="n_outputs"), name="network"),
        "_target": Field(
            Part(State, inputs="n_inputs", actions="n_outputs"), name="target_network"
        ),
        "_memory": Field(Either(Items(DATA, 0), _TRANSITIONS), name="replay"),
        "_copied_at": COUNT,
        "_reward_unit": NUMBER,
        "_largest_rewards": OrNone(Numbers(None)),
    }

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (64, 64),
        *,
        discount: float | None = None,
        learning_rate: float = 0.002,
        schedule: Schedule = "linear",
        clip_norm: float | None = None,
        rollout_steps: int = 256,
        gradient_steps: int = 128,
        batch_size: int = 64,
        buffer_size: int = 100_000,
        learning_starts: int = 1000,
        target_update_interval: int = 256,
        return_steps: int = 5,
        double: bool = True,
        epsilon: float = 0.05,
        exploration_fraction: float = 0.2,
        normalize: bool = True,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    def _learn(
        self, env: Environment, n_steps: int, generator: np.random.Generator, first: bool
    ) -> Iterator[Segment]:
        for name in ("rollout_steps", "buffer_size", "target_update_interval", "return_steps"):
            check_integer(name, getattr(self, name))
        check_integer("gradient_steps", self.gradient_steps, 1, MAX_COUNT)
        check_integer("learning_starts", self.learning_starts, 0)
        check_flag("double", self.double)
        envs = self._enter(env, generator, first)
        first_epsilon, slope, last_epsilon = exploration(
            self.epsilon, self.exploration_fraction, n_steps, first
        )
        self._prepare(first)
        if first:
            self._net = self._target = self._draw_net(ReLU(), self._actions.size, generator)
            self._memory: list[Points] = []
            self._copied_at = 0
            self._reward_unit = 0.0
            self._largest_rewards = None
        self._net = self._net.fork()
        self._target = self._target.fork()
        replay = Replay(self.buffer_size, self._memory)
        done = 0
        for n_ticks in rollout_lengths(n_steps, self.rollout_steps, envs.count):
            epsilon = max(first_epsilon - slope * done, last_epsilon)
            rollout, actions = self._play(envs, n_ticks, epsilon, generator)
            replay.add(transitions(rollout, actions, self.discount_, self.return_steps))
            self._watch(rollout.observations)
            self._watch_rewards(rollout.rewards[rollout.played])
            if self.n_steps_ + actions.size > self.learning_starts:
                self._update(replay, done, n_steps, generator)
            done += actions.size
            yield Segment(actions.size, *envs.episodes(rollout))
        self._memory = replay.oldest_first()

    def _play(
        self, envs: Environments, n_ticks: int, epsilon: float, generator: np.random.Generator
    ) -> tuple[Rollout, Points]:
        draws = generator.random((2, n_ticks, envs.count))
        actions = (draws[0] * self._actions.size).astype(np.int64)
        greedy = draws[1] >= epsilon
        n_greedy = greedy.sum(axis=1).tolist()
        predict = self._net.engine.predict
        inputs = self._inputs

        def act(t: int, rows: Points) -> Points:
            if n_greedy[t] == len(rows):
                predict(inputs(rows)).argmax(1, actions[t])
            elif n_greedy[t]:
                np.copyto(actions[t], predict(inputs(rows)).argmax(1), where=greedy[t])
            return actions[t]

        return envs.collect(n_ticks, act), actions

    def _watch_rewards(self, rewards: Vector) -> None:
        """Raise the nets' unit to these rewards, and keep the values that the nets stand for."""
        sizes = np.abs(rewards[rewards != 0])
        if not len(sizes):
            return
        if self._largest_rewards is not None:
            sizes = np.concatenate([self._largest_rewards, sizes])
        self._largest_rewards = np.sort(sizes)[-_RECURRENCES:].copy()
        old_unit = self._reward_unit
        self._reward_unit = max(old_unit, self._largest_rewards.item(0))
        if old_unit not in (0, self._reward_unit):
            for net in (self._net, self._target):
                for last_layer in net.views(PARAMETERS)[-2:]:
                    last_layer *= old_unit / self._reward_unit

    def _update(
        self, replay: Replay, step: int, n_steps: int, generator: np.random.Generator
    ) -> None:
        if self.n_steps_ - self._copied_at >= self.target_update_interval:
            self._target.model.arrays[PARAMETERS] = self._net.model.arrays[PARAMETERS]
            self._copied_at = self.n_steps_
        loss = 0.0
        width = self.batch_size * self._observations.n_features
        unit = self._reward_unit or 1.0
        for steps in row_blocks(self.gradient_steps, width, entries=_BLOCK_ENTRIES):
            n_rows = (steps.stop - steps.start) * self.batch_size
            drawn = generator.integers(len(replay), size=n_rows)
            seen, actions, rewards, discounts, following = replay.take(drawn)
            following = self._inputs(following)
            batch = kernels.ReplayBatch(
                self._inputs(seen),
                actions,
                (rewards / unit).astype(np.float32),
                discounts,
                following,
                self._target.engine.predict(following),
            )
            plan = self._plan_updates(np.arange(n_rows), step, n_steps, self._net)
            loss += kernels.q_steps(self._net.model, batch, plan, bool(self.double))
        self._require_finite(loss)
        self.loss_curve_.append(loss / self.gradient_steps * unit * unit)

    def _greedy(self, rows: Points) -> Points:
        return self._net.engine.predict(self._inputs(rows)).argmax(axis=1)

    def action_values(self, observation: ArrayLike) -> Block:
        """Return the value of each action, for an observation or for each of a stack of them.

        Parameters
        ----------
        observation : array-like
            A point of the observation space, or several along a first axis.

        Returns
        -------
        ndarray of shape (n_actions,) or (n_observations, n_actions)
            The estimated discounted return of each action, in the units of the rewards.
        """
        require_fit(self, "n_steps_")
        rows, single = self._observations.rows(observation)
        values = self._net.engine.predict(self._inputs(rows)).astype(np.float64)
        values *= self._reward_unit or 1.0
        return values[0] if single else values

    def _check_fields(self) -> None:
        sizes = (self._observations.n_features, self._actions.size)
        require((self._net.n_inputs, self._net.n_outputs) == sizes, "the network and the spaces")
