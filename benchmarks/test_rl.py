import time

import numpy as np
import pytest

from benchmarks.racing import Peer, timed
from benchmarks.report import THREADS
from steepest.mdp import MDP
from steepest.rl import DQN, PPO, QLearning

gym = pytest.importorskip("gymnasium")


@pytest.mark.parametrize(
    ("kind", "task", "n_steps", "least"),
    [
        (QLearning, "FrozenLake-v1", 500_000, 0.7),
        (DQN, "CartPole-v1", 100_000, 475),
        (PPO, "Pendulum-v1", 200_000, -200),
        (PPO, "CartPole-v1", 100_000, 475),
        (DQN, "MountainCar-v0", 100_000, None),
        (PPO, "MountainCarContinuous-v0", 100_000, None),
    ],
)
def test_returns_with_defaults(record, kind, task, n_steps, least):
    n_episodes = 2000 if kind is QLearning else 20
    agents = (kind(random_state=seed).fit(gym.make(task), n_steps) for seed in range(3))
    means = sorted(a.evaluate(gym.make(task), n_episodes, random_state=9).mean() for a in agents)
    assert least is None or means[1] >= least
    note = f"three seeds: {means[0]:.3g} to {means[-1]:.3g}"
    record(f"`{kind.__name__}` on {task}, {n_steps:,} steps", f"return {means[1]:.3g}", note=note)


def own_seconds(task, n_steps):
    """What the environment alone takes."""
    env = gym.make(task)
    actions, _ = [env.action_space.sample() for _ in range(n_steps)], env.reset(seed=0)
    start = time.perf_counter()
    for action in [int(a) if np.ndim(a) == 0 else a for a in actions]:
        if any(env.step(action)[2:4]):
            env.reset()
    return time.perf_counter() - start


def like(peer, agent, env):
    """Stable-Baselines3 with the same nets and schedule."""
    shared = {"gamma": 0.99, "batch_size": agent.batch_size, "learning_rate": agent.learning_rate}
    shared |= {"policy_kwargs": {"net_arch": list(agent.hidden_layer_sizes)}, "seed": 0}
    if isinstance(agent, PPO):
        return peer.PPO(
            "MlpPolicy", env, n_steps=agent.rollout_steps, n_epochs=agent.n_epochs, **shared
        )
    names = "gradient_steps buffer_size learning_starts target_update_interval exploration_fraction"
    shared |= {name: getattr(agent, name) for name in names.split()}
    return peer.DQN(
        "MlpPolicy", env, train_freq=agent.rollout_steps, n_steps=agent.return_steps, **shared
    )


@pytest.mark.parametrize(
    ("agent", "task"),
    [
        (PPO(), "Pendulum-v1"),
        (PPO(), "CartPole-v1"),
        (DQN(), "CartPole-v1"),
        (DQN(rollout_steps=4, gradient_steps=1, batch_size=32), "CartPole-v1"),
    ],
)
def test_steps_a_second(race, agent, task):
    n_steps = 10_240

    def stable_baselines():
        import stable_baselines3
        import torch

        torch.set_num_threads(THREADS)
        like(stable_baselines3, agent, gym.make(task))  # its first optimiser imports much
        return lambda: like(stable_baselines3, agent, gym.make(task)).learn(n_steps)

    def check(ours, theirs):
        assert ours.n_steps_ == theirs.num_timesteps
        alone = own_seconds(task, n_steps)
        return lambda own: (
            f"{n_steps / own:,.0f} steps a second; the environment takes {alone / own:.0%}"
        )

    race(
        f"`{agent!r}`, {n_steps:,} steps of {task}",
        lambda: agent.fit(gym.make(task), n_steps),
        {"Stable-Baselines3": Peer("stable_baselines3", stable_baselines)},
        check,
    )


def test_native_q_learning(record):
    n_states, n_steps, rng = 1000, 20_000_000, np.random.default_rng(0)
    chances = rng.random((4, n_states, n_states)).argsort(axis=2) < 3
    mdp = MDP(chances, rng.random((n_states, 4)), 0.9, normalize=True)
    took, _ = timed(lambda: QLearning().fit(mdp, n_steps))
    work = f"`QLearning` in an `MDP` of {n_states:,} states"
    record(work, f"{n_steps / took / 1e6:.3g} M steps a second")
