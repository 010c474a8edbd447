"""Proximal policy optimisation."""

from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

import numpy as np

from steepest._backends import agents as kernels
from steepest._backends.agents.deep import MAX_LOG_STD, MIN_LOG_STD, log_chances
from steepest._backends.neural.memory import PARAMETERS
from steepest._base.estimator import store_parameters
from steepest._base.fields import Field, Fields, Part, require
from steepest._base.kinds import Numbers, OrNone
from steepest._base.parameters import check_integer, check_number, check_positive
from steepest._base.types import Block, Floats, Seed, Vector
from steepest.neural._layers import Tanh
from steepest.neural._state import State
from steepest.optimize._schedules import Schedule
from steepest.rl._agent import Segment, rollout_lengths
from steepest.rl._deep import DeepAgent, RunningMoments
from steepest.rl._environments import Environment, Environments, Rollout
from steepest.rl._spaces import Points, inner_bounds

# A side of a Box that is longer than this stands for one with no end.
_ENDLESS = 1e30
_MAX_EPOCHS = 10_000
# The first policy hardly depends on the observation, and the first values are near 0.
_LAST_LAYER_GAIN = 0.01


def advantages_of(
    rollout: Rollout, values: Block, following_values: Block, discount: float, decay: float
) -> Block:
    """Return generalised advantage estimates (Schulman et al., 2016).

    Every end of an episode stops the sum, but only termination makes the next value 0.
    """
    discounts = np.where(rollout.terminated, 0.0, discount)
    sums = rollout.rewards + discounts * following_values - values
    weights = np.where(rollout.ended, 0.0, discount * decay)
    reach = 1
    # After each round, an entry has summed twice as many errors.
    while reach < len(sums):
        sums[:-reach] += weights[:-reach] * sums[reach:]
        weights[:-reach] *= weights[reach:]
        reach *= 2
    return sums


class PPO(DeepAgent):
    """An actor and a critic, trained on the clipped objective (Schulman et al., 2017).

    The policy is a softmax, or for a Box of actions a Gaussian, whose mean and spread the actor
    gives. Its range from -1 to 1 is stretched over the Box, and actions are clipped to that.
    In a Box of whole numbers, they are rounded.

    Parameters
    ----------
    hidden_layer_sizes : list of int
        Of tanh units, in each of the two nets.
    discount : float, optional
        By default an MDP's own, or 0.98.
    learning_rate : float
        Adam's, for each net.
    schedule : str, callable or None
        Of the rate, as in `Adam`. It runs over each call of `fit` or `partial_fit`.
    clip_norm : float, optional
        The largest norm of each net's gradient.
    rollout_steps, n_epochs, batch_size : int
        After so many steps, of all envs together, come so many passes over them in batches.
    gae_lambda : float
        The decay of the advantage estimates.
    clip_range : float
        No gain comes from changing an action's chance by more than this share.
    entropy_weight : float
        Of the policy's entropy in the objective.
    normalize : bool
        Standardise observations, and the critic's targets, by their running mean and spread.
    random_state : int, RandomState or None
        Seeds the first weights, the actions, the batches and the environment.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    episode_returns_, episode_lengths_ : ndarray
        The sum of the rewards, and the number of steps, in each finished episode of training.
    loss_curve_ : list of float
        The critic's mean loss on each rollout, on its standardised targets.
    n_steps_ : int
        The steps taken in the environment so far.

    Examples
    --------
    >>> from steepest.mdp import MDP
    >>> levers = MDP([[[1.0]], [[1.0]]], [[0, 1]], 0.5)
    >>> PPO(16, rollout_steps=256, random_state=0).fit(levers, 1024).predict(0)
    1
    """

    _ACTIONS = ("Discrete", "Box")
    _USUAL_DISCOUNT = 0.98
    rollout_steps: int
    n_epochs: int
    gae_lambda: float
    clip_range: float
    entropy_weight: float
    _origin: Vector | None  # the first mean action, along each side that has no end

    _saved_fields: ClassVar[Fields] = {
        "_actor": Part(State, inputs="n_inputs"),
        "_critic": Part(State, inputs="n_inputs"),
        "_returns": Field(Part(RunningMoments), name="return_moments"),
        "_origin": OrNone(Numbers("controls")),
    }

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (64, 64),
        *,
        discount: float | None = None,
        learning_rate: float = 0.001,
        schedule: Schedule = "linear",
        clip_norm: float | None = 0.5,
        rollout_steps: int = 2048,
        n_epochs: int = 10,
        batch_size: int = 64,
        gae_lambda: float = 0.9,
        clip_range: float = 0.2,
        entropy_weight: float = 0.0,
        normalize: bool = True,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    def _learn(
        self, env: Environment, n_steps: int, generator: np.random.Generator, first: bool
    ) -> Iterator[Segment]:
        check_integer("rollout_steps", self.rollout_steps)
        check_integer("n_epochs", self.n_epochs, 1, _MAX_EPOCHS)
        check_number("gae_lambda", self.gae_lambda, 0, 1, "[]")
        check_positive("clip_range", self.clip_range)
        check_number("entropy_weight", self.entropy_weight)
        envs = self._enter(env, generator, first)
        self._prepare(first)
        if first:
            self._actor = self._draw_net(Tanh(), self._n_policy_outputs(), generator)
            self._critic = self._draw_net(Tanh(), 1, generator)
            for net in (self._actor, self._critic):
                for view in net.views(PARAMETERS)[-2:]:
                    view *= _LAST_LAYER_GAIN
            self._returns = RunningMoments.empty(1)
            self._origin = np.clip(0.0, self._actions.low, self._actions.high)
        self._actor = self._actor.fork()
        self._critic = self._critic.fork()
        done = 0
        for n_ticks in rollout_lengths(n_steps, self.rollout_steps, envs.count):
            rollout, actions = self._play(envs, n_ticks, generator)
            if rollout.played.any():
                self._update(self._training_batch(rollout, actions), done, n_steps, generator)
            done += rollout.rewards.size
            yield Segment(rollout.rewards.size, *envs.episodes(rollout))

    def _n_policy_outputs(self) -> int:
        """A score for each action, or a mean and a log spread for each side of a Box."""
        return self._actions.size if self._actions.finite else 2 * len(self._actions.low)

    def _action_map(self) -> Callable[[Floats], Floats]:
        """Return the map from the policy's range to the Box."""
        space = self._actions
        low, high = inner_bounds(space.low[None], space.high[None], space.float_type)
        origin = 0.0 if self._origin is None else self._origin
        with np.errstate(over="ignore", invalid="ignore"):
            bounded = high - low < low.dtype.type(_ENDLESS)
            centre = np.where(bounded, (high + low) / 2, origin).astype(low.dtype)
            half = np.where(bounded, (high - low) / 2, 1)

        def clipped(actions: Floats) -> Floats:
            return np.minimum(np.maximum(centre + half * actions, low), high)

        if np.dtype(space.dtype).kind == "f":
            return clipped
        return lambda actions: np.rint(clipped(actions))

    def _play(
        self, envs: Environments, n_ticks: int, generator: np.random.Generator
    ) -> tuple[Rollout, Points]:
        predict = self._actor.engine.predict
        inputs = self._inputs
        shape = n_ticks, envs.count
        if self._actions.finite:
            noise = generator.gumbel(size=(*shape, self._actions.size)).astype(np.float32)
            actions: Points = np.empty(shape, np.int64)

            def act(t: int, rows: Points) -> Points:
                return (predict(inputs(rows)) + noise[t]).argmax(1, actions[t])
        else:
            width = len(self._actions.low)
            into_box = self._action_map()
            actions = generator.standard_normal((*shape, width), np.float32)
            least = np.full((1, width), MIN_LOG_STD, np.float32)
            most = np.full((1, width), MAX_LOG_STD, np.float32)

            def act(t: int, rows: Points) -> Points:
                outputs = predict(inputs(rows))
                spreads = np.exp(np.minimum(np.maximum(outputs[:, width:], least), most))
                # The action takes the place of its noise.
                draw = actions[t]
                return into_box(np.add(outputs[:, :width], draw * spreads, draw))

        return envs.collect(n_ticks, act), actions

    def _state_values(self, observations: Points) -> Block:
        """Return the critic's value for each tick and copy."""
        n_ticks, n_copies = observations.shape[:2]
        rows = observations.reshape(n_ticks * n_copies, -1)
        values = self._critic.engine.predict(self._inputs(rows))
        if self.normalize:
            values = values * self._returns.deviation + self._returns.mean
        return values.reshape(n_ticks, n_copies)

    def _training_batch(self, rollout: Rollout, actions: Points) -> kernels.RolloutBatch:
        played = rollout.played
        seen = rollout.observations[played]
        actions = actions[played]
        old_logs = log_chances(self._actor.engine.predict(self._inputs(seen)), actions).logs
        values = self._state_values(rollout.observations)
        following = self._state_values(rollout.following)
        estimates = advantages_of(rollout, values, following, self.discount_, self.gae_lambda)
        returns: Floats = (estimates + values)[played, None]
        advantages = estimates[played, None]
        if self.normalize:
            self._returns = self._returns.including(returns, "rewards")
            returns = self._returns.standardized(returns)
        self._watch(seen)
        moments = RunningMoments.empty(1).including(advantages, "rewards")
        return kernels.RolloutBatch(
            inputs=self._inputs(seen),
            actions=actions,
            old_logs=old_logs.astype(np.float32),
            advantages=moments.standardized(advantages)[:, 0].astype(np.float32),
            returns=returns.astype(np.float32),
        )

    def _update(
        self, batch: kernels.RolloutBatch, step: int, n_steps: int, generator: np.random.Generator
    ) -> None:
        order = np.concatenate(
            [generator.permutation(len(batch.inputs)) for _ in range(self.n_epochs)]
        )
        plan = self._plan_updates(order, step, n_steps, self._actor, self._critic)
        actor_loss, critic_loss = kernels.policy_steps(
            self._actor.model, self._critic.model, batch, plan, self.clip_range, self.entropy_weight
        )
        self._require_finite(actor_loss, critic_loss)
        self.loss_curve_.append(critic_loss / len(plan.rates))

    def _greedy(self, rows: Points) -> Points:
        outputs = self._actor.engine.predict(self._inputs(rows))
        if self._actions.finite:
            return outputs.argmax(axis=1)
        return self._action_map()(outputs[:, : len(self._actions.low)])

    def _check_fields(self) -> None:
        sizes = (self._observations.n_features, self._n_policy_outputs())
        require((self._actor.n_inputs, self._actor.n_outputs) == sizes, "the actor and the spaces")
