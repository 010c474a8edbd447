"""What every agent shares: the outer loop, the record of episodes, and evaluation."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from steepest._base.draws import random_key
from steepest._base.estimator import Estimator, atomic, forget_fit, require_fit
from steepest._base.fields import Fields, Part
from steepest._base.kinds import COUNT, NUMBER, Integers, Numbers
from steepest._base.monitor import Monitor
from steepest._base.parameters import check_integer, check_number
from steepest._base.types import Indices, Seed, Vector
from steepest.mdp import MDP
from steepest.rl._environments import Environment, Environments
from steepest.rl._spaces import Points, Space

FINITE = ("Discrete", "MultiDiscrete", "MultiBinary", "Tuple")
EPISODE_LIMIT = 1000  # steps, in an MDP


class Segment(NamedTuple):
    """Some steps of training, and the episodes that ended in them."""

    n_steps: int
    returns: Vector
    lengths: Indices


class Agent(Estimator):
    _OBSERVATIONS: tuple[str, ...] = FINITE
    _ACTIONS: tuple[str, ...] = ("Discrete",)
    _USUAL_DISCOUNT = 0.99
    discount: float | None
    random_state: Seed
    verbose: bool
    episode_returns_: Vector
    episode_lengths_: Indices

    _saved_fields: ClassVar[Fields] = {
        "_observations": Part(Space, entries="low.size"),
        "_actions": Part(Space, controls="low.size"),
        "discount_": NUMBER,
        "_key": COUNT,
        "n_steps_": COUNT,
        "episode_returns_": Numbers("episodes"),
        "episode_lengths_": Integers("episodes"),
    }

    @atomic
    def fit(self, env: Environment, n_steps: int = 100_000) -> Self:
        """Learn from nothing, in a Gymnasium environment or an `MDP`.

        Parameters
        ----------
        env : gymnasium.Env, gymnasium.vector.VectorEnv or MDP
            The environment to act in.
        n_steps : int
            The steps of all copies of a vector environment count.
        """
        forget_fit(self)
        return self.partial_fit(env, n_steps)

    @atomic
    def partial_fit(self, env: Environment, n_steps: int = 100_000) -> Self:
        """Learn for more steps, from a new episode. Exploration stays at its last level.

        Parameters
        ----------
        env : gymnasium.Env, gymnasium.vector.VectorEnv or MDP
            With the spaces of the earlier calls.
        n_steps : int
            How many more steps to take.
        """
        n_steps = check_integer("n_steps", n_steps)
        first = not hasattr(self, "n_steps_")
        if first:
            self._start_record()
        self._choose_discount(env.discount if isinstance(env, MDP) else self._USUAL_DISCOUNT)
        generator = np.random.default_rng([self._key, self.n_steps_])
        returns = [self.episode_returns_]
        lengths = [self.episode_lengths_]
        with Monitor(self.verbose, "training", "steps", total=n_steps, measure="return") as monitor:
            for segment in self._learn(env, n_steps, generator, first):
                self.n_steps_ += segment.n_steps
                monitor.advance(segment.n_steps)
                if len(segment.returns):
                    returns.append(segment.returns)
                    lengths.append(segment.lengths)
                    monitor.record(segment.returns.sum() / len(segment.returns))
        self.episode_returns_ = np.concatenate(returns)
        self.episode_lengths_ = np.concatenate(lengths)
        return self

    def _start_record(self) -> None:
        self._key = random_key(self.random_state)
        self.n_steps_ = 0
        self.episode_returns_ = np.zeros(0)
        self.episode_lengths_ = np.zeros(0, np.int64)

    def _choose_discount(self, usual: float) -> None:
        discount = getattr(self, "discount_", usual) if self.discount is None else self.discount
        self.discount_: float = check_number("discount", discount, 0, 1, "[]")

    def _learn(
        self, env: Environment, n_steps: int, generator: np.random.Generator, first: bool
    ) -> Iterator[Segment]:
        """Must replace the fitted arrays that it changes."""
        raise NotImplementedError

    def _greedy(self, rows: Points) -> Points:
        """Return actions as `Environments` takes them."""
        raise NotImplementedError

    def _adopt(self, observations: Space, actions: Space, first: bool) -> None:
        if first:
            self._observations = observations
            self._actions = actions
        elif (observations, actions) != (self._observations, self._actions):
            raise ValueError("env has other spaces than the one that the agent learnt in.")

    def _enter(self, env: Environment, generator: np.random.Generator, first: bool) -> Environments:
        source = env.to_gymnasium(EPISODE_LIMIT) if isinstance(env, MDP) else env
        envs = Environments(source, type(self).__name__, self._OBSERVATIONS, self._ACTIONS)
        self._adopt(envs.observations, envs.actions, first)
        envs.reset(int(generator.integers(2**31)))
        return envs

    def predict(self, observation: ArrayLike) -> Any:
        """Return the greedy action for an observation, or one for each of a stack of them.

        Parameters
        ----------
        observation : array-like
            A point of the observation space, or several along a first axis.

        Returns
        -------
        int or ndarray
            A point of the action space, or several along a first axis.
        """
        require_fit(self, "n_steps_")
        rows, single = self._observations.rows(observation)
        space = self._actions
        actions = self._greedy(rows)
        if space.finite:
            actions = actions + space.low
            if single:
                return int(actions[0])
        actions = actions.astype(space.dtype or actions.dtype, copy=False)
        return actions.reshape(space.shape if single else (-1, *space.shape))

    def evaluate(
        self,
        env: Environment,
        n_episodes: int = 100,
        *,
        max_steps: int = 10_000,
        random_state: Seed = None,
    ) -> Vector:
        """Return the undiscounted returns of new greedy episodes.

        Parameters
        ----------
        env : gymnasium.Env, gymnasium.vector.VectorEnv or MDP
            The environment to play in, with the spaces of the fit.
        n_episodes : int
            How many episodes to play.
        max_steps : int
            An episode is cut after so many steps.
        random_state : int, RandomState or None
            Seeds the environment.

        Returns
        -------
        ndarray of shape (n_episodes,)
            The sum of the rewards in each episode.
        """
        require_fit(self, "n_steps_")
        n_episodes = check_integer("n_episodes", n_episodes)
        returns = []
        envs = self._enter(env, np.random.default_rng(random_key(random_state)), False)
        # Each copy plays one episode in a round, or short episodes would count for more.
        for _ in range(-(-n_episodes // envs.count)):
            earned = np.zeros(envs.count)
            going = np.ones(envs.count, bool)
            for _ in range(check_integer("max_steps", max_steps)):
                tick = envs.collect(1, lambda _, rows: self._greedy(rows))
                earned += np.where(going, tick.rewards[0], 0)
                going &= ~tick.ended[0]
                if not going.any():
                    break
            returns.append(earned)
            envs.reset(None)
        return np.concatenate(returns)[:n_episodes]


def rollout_lengths(n_steps: int, size: int, n_copies: int) -> Iterator[int]:
    """Cut the steps into rollouts of about this size, and count each in ticks."""
    n_ticks = -(-n_steps // n_copies)
    length = -(-size // n_copies)
    return (min(length, n_ticks - done) for done in range(0, n_ticks, length))


def exploration(
    epsilon: float, fraction: float, n_steps: int, first: bool
) -> tuple[float, float, float]:
    """Return the first chance of a random action, its fall in a step, and its last value."""
    last = check_number("epsilon", epsilon, 0, 1, "[]")
    fraction = check_number("exploration_fraction", fraction, 0, 1, "[]")
    if first and fraction:
        return 1.0, (1 - last) / max(fraction * n_steps, 1), last
    return last, 0, last
