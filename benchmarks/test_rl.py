import time

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as peer
import torch

from benchmarks.report import THREADS
from steepest.mdp import MDP
from steepest.rl import DQN, PPO, QLearning

torch.set_num_threads(THREADS)


@pytest.mark.parametrize(
    ("kind", "task", "n_steps", "least"),
    [
        (QLearning, "FrozenLake-v1", 500_000, 0.7),
        (DQN, "CartPole-v1", 100_000, 475),
        (PPO, "Pendulum-v1", 200_000, -200),
        (PPO, "CartPole-v1", 100_000, 475),
        (PPO, "Acrobot-v1", 100_000, None),
        (DQN, "Acrobot-v1", 100_000, None),
        (DQN, "MountainCar-v0", 100_000, None),
        (PPO, "MountainCarContinuous-v0", 100_000, None),
    ],
)
def test_returns_with_defaults(record, kind, task, n_steps, least):
    n_episodes = 2000 if kind is QLearning else 20
    agents = (kind(random_state=seed).fit(gym.make(task), n_steps) for seed in range(5))
    means = sorted(a.evaluate(gym.make(task), n_episodes, random_state=9).mean() for a in agents)
    assert least is None or means[2] >= least
    note = f"five seeds: {means[0]:.3g} to {means[-1]:.3g}" + f"; wanted: {least}" * bool(least)
    record(f"`{kind.__name__}` on {task}, {n_steps:,} steps", f"return {means[2]:.3g}", note=note)


def own_seconds(task, n_steps):
    """What the environment alone takes."""
    env = gym.make(task)
    actions, _ = [env.action_space.sample() for _ in range(n_steps)], env.reset(seed=0)
    start = time.perf_counter()
    for action in [int(a) if np.ndim(a) == 0 else a for a in actions]:
        if any(env.step(action)[2:4]):
            env.reset()
    return time.perf_counter() - start


def like(agent, env):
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
    ("agent", "task", "target"),
    [
        (PPO(), "Pendulum-v1", 8),
        (PPO(), "CartPole-v1", 8),
        (DQN(), "CartPole-v1", 8),
        (DQN(rollout_steps=4, gradient_steps=1, batch_size=32), "CartPole-v1", None),
    ],
)
def test_steps_a_second(race, agent, task, target):
    n_steps = 20_480

    def check(ours, theirs):
        assert ours.n_steps_ == theirs.num_timesteps
        alone = own_seconds(task, n_steps)
        return lambda own: (
            f"{n_steps / own:,.0f} steps a second; the environment takes {alone / own:.0%}"
        )

    race(
        f"`{agent!r}`, {n_steps:,} steps of {task}",
        lambda: agent.fit(gym.make(task), n_steps),
        {"Stable-Baselines3": lambda: like(agent, gym.make(task)).learn(n_steps)},
        check,
        rounds=3,
        peer_rounds=1,
    )


def numpy_loop(mdp, n_steps):
    _, _, transitions, rewards = mdp.to_pairs()
    sums, q, rng = (
        transitions.toarray().cumsum(axis=1),
        np.zeros((mdp.n_states, 4)),
        np.random.default_rng(0),
    )
    state = 0
    for explore, drawn, luck in rng.random((n_steps, 3)):
        action = int(4 * drawn) if explore < 0.1 else q[state].argmax()
        following = sums[pair := 4 * state + action, :-1].searchsorted(luck)
        q[state, action] += 0.1 * (rewards[pair] + 0.9 * q[following].max() - q[state, action])
        state = following


@pytest.mark.parametrize("n_states", [16, 1000])
def test_native_q_learning(record, n_states):
    rng = np.random.default_rng(0)
    chances = rng.random((4, n_states, n_states)).argsort(axis=2) < 3
    mdp, rates = MDP(chances, rng.random((n_states, 4)), 0.9, normalize=True), []
    for run, n_steps in ((QLearning().fit, 50_000_000), (numpy_loop, 500_000)):
        start = time.perf_counter()
        run(mdp, n_steps)
        rates.append(n_steps / (time.perf_counter() - start))
    ours, theirs = (f"{rate / 1e6:.3g} M steps a second" for rate in rates)
    note = "wanted: 20 M a second, or 100x" * (n_states == 16)
    record(
        f"`QLearning` in an `MDP` of {n_states:,} states",
        ours,
        "",
        "a NumPy loop",
        theirs,
        rates[0] / rates[1],
        note=note,
    )
