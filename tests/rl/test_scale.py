"""The units of rewards and observations change nothing but the units of the values."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation, TransformReward
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest.rl import (
    DQN,
    PPO,
    UCB1,
    EpsilonGreedy,
    Exp3,
    LinUCB,
    ModelBasedAgent,
    QLearning,
    Sarsa,
    ThompsonSampling,
    simulate_bandit,
)

# Powers of two round nothing, so a run repeats exactly.
SCALES = [2.0**-150, 2.0**-30, 2.0**30, 2.0**150]
QUICK = {
    DQN: {
        "hidden_layer_sizes": [16],
        "learning_starts": 0,
        "rollout_steps": 50,
        "gradient_steps": 20,
    },
    PPO: {"hidden_layer_sizes": [16], "rollout_steps": 100, "learning_rate": 0.01},
}


def quick(kind, **options):
    return kind(random_state=0, **QUICK.get(kind, {}) | options)


class Lever(gym.Env):
    """One step an episode, paid by ``pay(action, time, generator)``."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, pay):
        self.pay, self.time = pay, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, self.pay(action, self.time, self.np_random), True, False, {}


def test_dqn_balances_the_pole_with_rewards_times_10000():
    env = TransformReward(gym.make("CartPole-v1"), lambda reward: 10_000 * reward)
    agent = DQN(random_state=0).fit(env, 100_000)
    assert agent.evaluate(gym.make("CartPole-v1"), 10, random_state=0).mean() >= 475


@pytest.mark.parametrize("kind", [QLearning, Sarsa, ModelBasedAgent, DQN, PPO])
@pytest.mark.parametrize(("task", "n_steps"), [("FrozenLake-v1", 1500), ("CliffWalking-v1", 300)])
def test_the_scale_of_the_rewards_changes_no_action(kind, task, n_steps):
    def fitted(scale):
        env = TransformReward(
            gym.make(task, max_episode_steps=30, is_slippery=False), lambda reward: scale * reward
        )
        return quick(kind).fit(env, n_steps)

    plain, states = fitted(1.0), np.arange(16)
    assert plain.episode_returns_.any()
    for scale in (SCALES[0], SCALES[-1]):
        scaled = fitted(scale)
        assert_array_equal(scaled.episode_returns_, scale * plain.episode_returns_)
        assert_array_equal(scaled.predict(states), plain.predict(states))
        if kind is DQN:
            assert_allclose(scaled.action_values(states), scale * plain.action_values(states))
            assert scaled.loss_curve_[-1] / scale**2 == pytest.approx(plain.loss_curve_[-1])
        elif kind is not PPO:
            assert_allclose(scaled.q_values_, scale * plain.q_values_)


@pytest.mark.parametrize("kind", [DQN, PPO])
@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize("cost", [0, 1e-6])
def test_a_reward_that_first_comes_late_is_learnt(kind, scale, cost, tmp_path):
    env = Lever(lambda action, time, _: scale * (action * (time > 500) - cost))
    steepest.save(quick(kind).fit(env, 500), tmp_path / "agent")
    agent = steepest.load(tmp_path / "agent")
    if kind is DQN:
        agent.set_params(buffer_size=200)
    agent.partial_fit(env, 1500)
    assert agent.episode_returns_[-100:].mean() > 0.9 * scale
    if kind is DQN:
        assert_allclose(agent.action_values(0) / scale, [0, 1], atol=0.1)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_dqn_values_a_rare_large_reward_at_its_mean(scale):
    env = Lever(lambda action, time, rng: scale * (20 * (rng.random() < 0.1) if action else 1))
    agent = quick(DQN, epsilon=1).fit(env, 4000)
    assert_allclose(agent.action_values(0) / scale, [1, 2], rtol=0.2)


def test_one_stray_reward_does_not_blur_dqns_values():
    env = Lever(lambda action, time, _: 1e6 if time == 100 else 1.0 + action)
    assert_allclose(quick(DQN).fit(env, 1500).action_values(0), [1, 2], atol=0.1)


def test_dqns_values_stay_when_their_unit_moves():
    agent = quick(DQN).fit(Lever(lambda action, *_: 3.0 + action), 500)
    before = agent.action_values(0)
    agent.set_params(learning_starts=10**6).partial_fit(Lever(lambda *_: 1e5), 100)
    assert_allclose(agent.action_values(0), before, rtol=1e-5)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_a_distant_reward_decides_every_action_of_a_plan(scale):
    """The first state's value is below 1e-20 of the reward."""
    back = [(state, 0, 0, max(state - 1, 0)) for state in range(300)]
    stall = [(state, 1, 0, state) for state in range(300)]
    on = [(state, 1, scale * (state == 299), state + 1) for state in range(300)]
    agent = ModelBasedAgent(0.9, random_state=0).fit_transitions(back + stall + on)
    assert agent.predict(list(range(300))) == [1] * 300


def seen_as(change, dtype):
    """CartPole, with a fifth column that is constant."""
    space = spaces.Box(-np.inf, np.inf, (5,), dtype)
    return TransformObservation(
        gym.make("CartPole-v1"), lambda x: change(np.append(x, [0.1])).astype(dtype), space
    )


@pytest.mark.parametrize("kind", [DQN, PPO])
@pytest.mark.parametrize(
    ("scale", "offset", "dtype"),
    [
        (2.0**-80, 0, np.float32),
        ([2.0**80, 1, 2.0**-30, 8, 2.0**40], 0, np.float32),
        (2.0**-300, 0, np.float64),
        (1, 1e9, np.float64),
    ],
)
def test_the_scale_and_offset_of_observations_change_no_action(kind, scale, offset, dtype):
    plain = quick(kind).fit(seen_as(lambda x: x, dtype), 300)
    moved = quick(kind).fit(seen_as(lambda x: x * scale + offset, dtype), 300)
    assert_array_equal(moved.episode_returns_, plain.episode_returns_)
    assert_allclose(moved.loss_curve_, plain.loss_curve_, rtol=1e-2)


@pytest.mark.parametrize(
    "make",
    [
        lambda scale: EpsilonGreedy(3, random_state=0),
        lambda scale: ThompsonSampling(3, "gaussian", random_state=0),
        lambda scale: UCB1(3, reward_range=None),
        lambda scale: UCB1(3, reward_range=(-scale, 2 * scale)),
        lambda scale: Exp3(3, reward_range=(-scale, 2 * scale), random_state=0),
    ],
)
def test_a_bandits_regret_is_in_proportion_to_the_rewards(make):
    def regret(scale):
        means = scale * np.array([0.0, 1.0, 0.2])
        return simulate_bandit(make(scale), means, 400, noise=0.2 * scale, random_state=0) / scale

    plain = regret(1.0)
    assert plain[-1] < 0.6 * 400 * 0.6  # Random play loses 0.6 a step.
    for scale in SCALES:
        assert_allclose(regret(scale), plain)


def test_linucbs_regret_is_in_proportion_to_the_rewards(rng):
    contexts, coef = rng.random((300, 4)), rng.random((3, 4))

    def regret(scale):
        means, options = scale * contexts @ coef.T, {"noise": 0.3 * scale, "random_state": 0}
        return simulate_bandit(LinUCB(3, 4), means, contexts=contexts, **options) / scale

    for scale in SCALES:
        assert_allclose(regret(scale), regret(1.0))
