"""The definitions of Q-learning, Sarsa, and the updates of DQN and PPO."""

from collections.abc import Iterator

import numpy as np

from steepest._backends.agents.deep import ReplayBatch, RolloutBatch, UpdatePlan, log_chances
from steepest._backends.agents.tabular import (
    LearningSettings,
    TransitionArrays,
    choose,
    move_towards,
)
from steepest._backends.neural.memory import Model
from steepest._backends.neural.plan import Goal, Optimizer
from steepest._backends.neural.reference import Engine
from steepest._backends.random.reference import random_bits
from steepest._base.types import Block, Indices, Vector

_MAX_LOG_RATIO = 20  # of an action's new chance to its old one, so that the ratio stays finite


def _pick(sums: Vector, bits: int) -> int:
    uniform = (bits >> 11) * 2.0**-53
    return int(np.searchsorted(sums[:-1], uniform * sums[-1], side="right"))


def temporal_differences(
    process: TransitionArrays,
    settings: LearningSettings,
    q: Vector,
    visits: Vector,
    episode: Vector,
    first: int,
    last: int,
) -> tuple[Vector, Indices]:
    """Take the steps from first to last. Return the return and length of each episode that ends.

    ``episode`` holds the pair to play, the length and the return. A length of 0 starts a new one.
    """
    pair = int(episode[0])
    length = int(episode[1])
    earned = episode[2]
    returns = []
    lengths = []
    for t in range(first, last):
        bits = random_bits(settings.key, 4 * t, 4).tolist()
        epsilon = settings.epsilon(t)
        if length == 0:
            state = _pick(process.start_sums, bits[0])
            begin, end = process.first_pair[state : state + 2]
            pair = begin + choose(q[begin:end].tolist(), epsilon, bits[1])
            earned = 0.0
        first_entry, past_entries = process.first_entry[pair : pair + 2]
        entry = first_entry + _pick(process.sums[first_entry:past_entries], bits[2])
        state = process.successors[entry]
        reward = process.rewards[entry]
        begin, end = process.first_pair[state : state + 2]
        is_terminal = begin == end
        next_pair = begin
        future = 0.0
        if not is_terminal:
            next_pair += choose(q[begin:end].tolist(), epsilon, bits[3])
            future = q[next_pair] if settings.on_policy else q[begin:end].max()
        move_towards(settings, q, visits, pair, reward + settings.discount * future)
        pair = next_pair
        length += 1
        earned += reward
        if is_terminal or length == process.episode_limit:
            returns.append(earned)
            lengths.append(length)
            length = 0
    episode[:] = pair, length, earned
    return np.array(returns, float), np.array(lengths, np.int64)


def _batches(plan: UpdatePlan) -> Iterator[tuple[Indices, tuple[Optimizer, float, int, bool]]]:
    """Yield each batch's rows, and the last arguments of `Engine.descend`."""
    for batch, rate in enumerate(plan.rates.tolist()):
        start = batch * plan.batch_size
        rows = plan.order[start : start + plan.batch_size]
        yield rows, (plan.optimizer, rate, plan.n_steps + batch + 1, False)


def huber(values: Block, actions: Indices, targets: Vector) -> tuple[float, Block]:
    """Return the mean loss of the values of the actions taken, and its gradient."""
    taken = np.arange(len(values)), actions
    errors = values[taken] - targets
    slopes = errors.clip(-1, 1)
    gradient = np.zeros_like(values)
    gradient[taken] = slopes / len(values)
    return float(np.mean(slopes * (errors - slopes / 2))), gradient


def q_steps(net: Model, replay: ReplayBatch, plan: UpdatePlan, double: bool) -> float:
    """Return the sum of the batches' losses. With double estimates, the net picks the action."""
    engine = Engine(net)
    total = 0.0
    for rows, step in _batches(plan):
        batch = ReplayBatch._make(column[rows] for column in replay)
        next_values = engine.predict(batch.following) if double else batch.target_values
        future = batch.target_values[np.arange(len(rows)), next_values.argmax(axis=1)]
        targets = batch.rewards + batch.discounts * future
        loss, gradient = huber(engine.forward(batch.inputs, True, 0), batch.actions, targets)
        total += loss + engine.descend(gradient, 1.0, *step)[0]
    return total


def clipped_loss(
    outputs: Block, batch: RolloutBatch, clip: float, entropy: float
) -> tuple[float, Block]:
    """Return minus the mean of PPO's objective (Schulman et al., 2017), and its gradient."""
    policy = log_chances(outputs, batch.actions)
    ratios = np.exp(np.minimum(policy.logs - batch.old_logs, _MAX_LOG_RATIO))
    unclipped = ratios * batch.advantages
    clipped = ratios.clip(1 - clip, 1 + clip) * batch.advantages
    objective = np.minimum(unclipped, clipped) + entropy * policy.entropies
    slopes = np.where(unclipped <= clipped, unclipped, 0)
    gradient = slopes[:, None] * policy.log_gradient + entropy * policy.entropy_gradient
    return -float(np.mean(objective)), -gradient / len(outputs)


def policy_steps(
    actor: Model,
    critic: Model,
    rollout: RolloutBatch,
    plan: UpdatePlan,
    clip: float,
    entropy: float,
) -> tuple[float, float]:
    """Return the sums of the batches' losses: the actor's, and the critic's half squared error."""
    actor_engine = Engine(actor)
    critic_engine = Engine(critic)
    actor_loss = critic_loss = 0.0
    for rows, step in _batches(plan):
        batch = RolloutBatch._make(column[rows] for column in rollout)
        outputs = actor_engine.forward(batch.inputs, True, 0)
        loss, gradient = clipped_loss(outputs, batch, clip, entropy)
        actor_loss += loss + actor_engine.descend(gradient, 1.0, *step)[0]
        critic_engine.forward(batch.inputs, True, 0)
        goal = Goal("squared_error", batch.returns, np.full(len(rows), 1 / len(rows)))
        critic_loss += critic_engine.descend(goal, 1.0, *step)[0]
    return actor_loss, critic_loss
