"""Given policies, finite horizons and the average reward."""

import itertools
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from examples.decisions import machine, slippery_moves
from steepest.mdp import (
    MDP,
    average_reward,
    backward_induction,
    evaluate,
    simulate,
    solve,
    stationary_distribution,
)
from tests.mdp.models import FOREST, exact, random_transitions, ring, solve_exactly, true_error


@pytest.mark.parametrize("size", [7, 400])
@pytest.mark.parametrize("discount", [0.95, 1])
def test_a_policys_values_solve_its_equations(size, discount, rng):
    P, R = (
        0.9 * random_transitions(rng, 3, size) + 0.1 * np.eye(size)[2],
        rng.normal(size=(size, 3)),
    )
    mdp, chosen = MDP(P, R, discount, terminal=2, minimize=True), rng.integers(3, size=size)
    P[:, 2], R[2] = 0, 0
    mixed = rng.dirichlet(np.ones(3), size)
    for policy, weights in ((chosen, np.eye(3)[chosen]), (mixed, mixed)):
        chain = np.einsum("sa,ast->st", weights, P)
        expected = np.linalg.solve(np.eye(size) - discount * chain, (weights * R).sum(axis=1))
        assert_allclose(evaluate(mdp, policy), expected, atol=2e-9)


def test_every_form_of_a_policy_is_the_same():
    mdp, names = machine(), ["run", "run", "replace", "replace"]
    as_dict = dict(zip(mdp.states, names, strict=True))
    forms = solve(mdp), names, [0.0, 0, 1, 1], as_dict, as_dict | {"worn": {"run": 1, "replace": 0}}
    for policy in forms:
        assert_allclose(evaluate(mdp, policy), solve(mdp).values)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0, 0, 0, 0], "state 'broken', action 'run' is not available"),
        ([0, 0, 2, 1], "state 'failing' must be an index from 0 to 1"),
        ([0, 0.5, 1, 1], "state 'worn' must be an index"),
        ([0, 1], "shape of policy"),
        ({"new": "run"}, "state 'worn' has no action"),
        ({"new": "sell"}, "no action 'sell'"),
        ([[1, 0], [0.5, 0.4], [0, 1], [0, 1]], r"state 'worn' sum to 0\.9"),
        ([[1, 0], [2, -1], [0, 1], [0, 1]], "state 'worn', action 'replace' .* negative"),
        ([[1, 0], [np.nan, 1], [0, 1], [0, 1]], "NaN"),
    ],
)
@pytest.mark.parametrize("function", [evaluate, simulate, stationary_distribution])
def test_a_bad_policy_names_the_state(function, policy, message):
    with pytest.raises(ValueError, match=message):
        function(machine(), policy)


def test_simulated_returns_average_to_the_values(rng):
    P, R, policy = (
        random_transitions(rng, 2, 5),
        rng.normal(size=(2, 5, 5)),
        rng.dirichlet([1, 1], 5),
    )
    mdp, start = MDP(P, R, 0.8, terminal=4, minimize=True), [0.5, 0.2, 0.2, 0, 0.1]
    runs = simulate(mdp, policy, 80, n_episodes=20_000, start=start, random_state=0)
    assert abs(runs.returns.mean() - start @ evaluate(mdp, policy)) < 4 * runs.returns.std() / 141
    taken = runs.actions >= 0
    steps = runs.actions[taken], runs.states[:, :-1][taken], runs.states[:, 1:][taken]
    assert (P[steps] > 0).all()
    assert_array_equal(runs.rewards[taken], R[steps])
    assert_array_equal(runs.lengths, taken.sum(axis=1))
    assert_array_equal(runs.states[np.arange(20_000), runs.lengths][runs.lengths < 80], 4)
    assert_array_equal(runs.states[:, 1:][~taken], -1)
    again = simulate(mdp, policy, 80, n_episodes=20_000, start=start, random_state=0)
    assert_array_equal(again.states, runs.states)


def test_a_result_that_is_too_large_is_refused():
    with pytest.raises(ValueError, match="cells"):
        simulate(MDP(*FOREST, 0.9), [0, 0, 0], 10**9, n_episodes=10**9)
    with pytest.raises(ValueError, match="cells"):
        backward_induction(MDP(*FOREST, 0.9), 10**12)


def queue(size, arrival):
    places = np.arange(size)
    ends = np.tile(places, 2), np.append((places + 1).clip(max=size - 1), (places - 1).clip(0))
    return sp.coo_array((np.repeat([arrival, 1 - arrival], size), ends))


@pytest.mark.parametrize(("size", "arrival"), [(5, 0.3), (3000, 0.3), (3000, 0.7), (30_000, 0.5)])
def test_a_queue_has_the_geometric_distribution(size, arrival):
    logs = np.arange(size) * np.log(arrival / (1 - arrival))
    shares = np.exp(logs - logs.max())
    found = stationary_distribution(MDP([queue(size, arrival)], 0, 1), np.zeros(size))
    assert_allclose(found, shares / shares.sum(), atol=1e-10)


def test_periodic_and_passing_states_have_a_distribution_but_two_classes_do_not():
    assert_allclose(
        stationary_distribution(MDP([np.eye(3)[[1, 2, 1]]], 0, 1), [0] * 3), [0, 0.5, 0.5]
    )
    assert_allclose(
        stationary_distribution(MDP([np.eye(2)[[1, 0]]], 0, 1, terminal=1), [0, 0]), [0, 1]
    )
    with pytest.raises(ValueError, match="state 0 and state 1"):
        stationary_distribution(MDP([np.eye(2)], 0, 1), [0, 0])


@given(seed=st.integers(0, 2**32), discount=st.sampled_from([0.5, 1]), horizon=st.integers(0, 6))
def test_backward_induction_is_the_recursion_in_exact_arithmetic(seed, discount, horizon):
    rng = np.random.default_rng(seed)
    P, R, final = random_transitions(rng, 2, 4), rng.normal(size=(4, 2)), rng.normal(size=4)
    plan, values = (
        backward_induction(MDP(P, R, discount, minimize=True), horizon, final),
        exact(final),
    )
    assert_array_equal(plan.values[horizon], final)
    for step in reversed(range(horizon)):
        q = exact(R) + Fraction(discount) * (exact(P) @ values).T
        values = q.min(axis=1)
        assert true_error(plan.values[step], values) <= plan.error_bound < 1e-12
        assert_array_equal(plan.policy[step], q.argmin(axis=1))
    assert plan.to_table()["step"] == np.repeat(range(horizon), 4).tolist()


@given(
    seed=st.integers(0, 2**32), mixing=st.sampled_from([0.5, 1e-4]), sign=st.sampled_from([1, -1])
)
def test_the_gain_is_that_of_the_best_of_all_policies(seed, mixing, sign):
    rng, states = np.random.default_rng(seed), np.arange(4)
    P = (1 - mixing) * random_transitions(rng, 2, 4, 1) + mixing * np.eye(4)[[1, 2, 3, 0]]
    R = rng.normal(size=(4, 2))

    def gain(policy):
        chain = exact(P[policy, states])
        system = exact(np.eye(4)) - chain / chain.sum(axis=1, keepdims=True) + exact(np.eye(4)[0])
        return solve_exactly(system, exact(R[states, policy]))[0]

    best = sign * max(sign * gain(list(policy)) for policy in itertools.product([0, 1], repeat=4))
    found = average_reward(MDP(P, R, 0.5, minimize=sign < 0))
    assert abs(Fraction(found.gain) - best) <= found.error_bound <= 1e-6
    assert abs(gain(found.policy) - best) <= 2e-6
    assert_allclose(found.action_values()[states, found.policy], found.values, atol=2e-6)


def test_the_gain_of_models_that_mix_slowly(rng):
    rewards = rng.random(20_000)
    assert average_reward(MDP(ring(20_000)[:1], rewards, 1)).gain == pytest.approx(rewards.mean())
    best_two = (rewards + np.roll(rewards, 1)).max() / 2
    assert average_reward(MDP(ring(20_000), rewards, 1)).gain == pytest.approx(best_two)
    mdp = MDP(
        [moves[:-1, :-1] for moves in slippery_moves(30, 30)], rewards[:899], 1, normalize=True
    )
    found = average_reward(mdp)
    assert found.gain == pytest.approx(
        0.001 * evaluate(mdp.with_discount(0.999), found).max(), abs=2e-3
    )


@pytest.mark.parametrize(
    ("mdp", "message"),
    [
        (MDP([np.eye(2)], [0, 1], 1), "not ergodic"),
        (
            MDP([np.eye(2), np.eye(2)[[1, 1]]], [1, 0], 1),
            "not ergodic: state 1 can never lead to state 0",
        ),
        (MDP(*FOREST, 1, terminal=2), "episodes that end"),
    ],
)
def test_a_model_with_no_one_gain_is_refused(mdp, message):
    with pytest.raises(ValueError, match=message):
        average_reward(mdp)


def test_the_gain_of_a_long_queue_whose_first_policies_let_it_fill():
    size = 5000
    costs = np.arange(size)[:, None] + np.array([0, 5])
    found = average_reward(MDP([queue(size, 0.6), queue(size, 0.3)], costs, 1, minimize=True))

    def cost(threshold):
        """Service is slow below the threshold. The shares follow from detailed balance."""
        fast = np.arange(size) >= threshold
        up = np.where(fast, 0.3, 0.6)
        shares = np.cumprod(np.append(1, up[:-1] / (1 - up[1:])))
        return shares @ (np.arange(size) + 5 * fast) / shares.sum()

    assert abs(found.gain - min(map(cost, range(20)))) <= found.error_bound < 1e-5


def test_following_a_policy_takes_no_memory_for_each_pair(rng):
    rewards = rng.random((1000, 1000))
    mdp = MDP(np.eye(1000), rewards, 0.5, rows=np.arange(1000))
    policy = rng.integers(1000, size=1000)
    tracemalloc.start()
    try:
        episode = simulate(mdp, policy, 1, random_state=0)
        evaluate(mdp, policy)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert episode.rewards[0, 0] == rewards[0, policy[0]]
    assert peak < 2 * rewards.size
