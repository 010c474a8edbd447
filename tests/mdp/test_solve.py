import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from examples.decisions import slippery_moves
from steepest.kernels import bellman_backup
from steepest.mdp import MDP, evaluate, solve
from tests.mdp.models import FOREST, exact_optimum, methods, random_transitions, ring, true_error


@methods
def test_two_states_that_mix_at_once(method, backend):
    found = solve(MDP([[[0.5, 0.5], [0.5, 0.5]]], [1, 0], 0.99), method)
    assert found.converged
    assert np.abs(found.values - [50.5, 49.5]).max() <= found.error_bound + 1e-13 <= 1e-6


@methods
def test_every_reward_one(method, rng):
    found = solve(MDP(random_transitions(rng, 3, 20), np.ones(20), 0.9), method)
    assert_allclose(found.values, 10, atol=1e-6, rtol=0)


@methods
def test_the_forest_of_mdptoolbox(method, backend):
    found = solve(MDP(*FOREST, 0.9), method)
    assert_allclose(found.values, [26.244, 29.484, 33.484], atol=1e-6, rtol=0)
    assert_array_equal(found.policy, [0, 0, 0])


@methods
def test_the_gridworld_of_sutton_and_barto(method):
    def outcomes(cell, move):
        if cell in (jumps := {(0, 1): ((4, 1), 1, 10), (0, 3): ((2, 3), 1, 5)}):
            return [jumps[cell]]
        to = cell[0] + move[0], cell[1] + move[1]
        return [(to, 1, 0) if min(to) >= 0 and max(to) < 5 else (cell, 1, -1)]

    found = solve(
        MDP.from_function((0, 0), [(-1, 0), (1, 0), (0, 1), (0, -1)], outcomes, 0.9), method
    )
    rows = [[round(found.value_of((row, column)), 1) for column in range(5)] for row in (0, 4)]
    assert rows == [[22.0, 24.4, 22.0, 19.4, 17.5], [14.4, 16.0, 14.4, 13.0, 11.7]]


@methods
@given(
    seed=st.integers(0, 2**32),
    discount=st.sampled_from([0, 0.3, 0.9, 0.99]),
    scale=st.sampled_from([1e-9, 1, 1e4, 1e9]),
    tol=st.sampled_from([1e-16, 1e-11, 1e-6, 1]),
    max_iter=st.sampled_from([None, None, 1, 2, 7]),
)
def test_the_bound_is_true_in_exact_arithmetic(method, seed, discount, scale, tol, max_iter):
    rng = np.random.default_rng(seed)
    n_actions, n_states = rng.integers(1, 4), rng.integers(1, 7)
    P, sign = random_transitions(rng, n_actions, n_states, rng.integers(1, 5)), rng.choice([-1, 1])
    R = scale * (
        rng.normal(size=P.shape if seed % 2 else (n_states, n_actions)) + rng.choice([0, 9])
    )
    terminal = rng.random(n_states) < rng.choice([0, 0.3])
    mdp = MDP(P, R, discount, terminal=terminal, minimize=bool(sign < 0))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = solve(mdp, method, tol, max_iter=max_iter)
    P[:, terminal] = 0
    R = R if R.ndim == 3 else R * ~terminal[:, None]
    assert (
        true_error(found.values, sign * exact_optimum(P, sign * R, discount)) <= found.error_bound
    )
    assert found.converged == (found.error_bound <= tol) == (not caught)
    assert found.converged or max_iter or tol < 1e-11 * scale
    assert found.n_iter <= (max_iter or np.inf)


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="needs extended precision")
@pytest.mark.parametrize("method", ["auto", "policy_iteration", "linear_program"])
def test_a_discount_near_one_is_solved_past_the_rounding_of_a_sweep(method, rng):
    P, R = random_transitions(rng, 2, 6), rng.random((6, 2))
    found = solve(MDP(P, R, 0.999999), method)
    assert true_error(found.values, exact_optimum(P, R, 0.999999)) <= found.error_bound <= 1e-6


@methods
def test_a_huge_penalty_spoils_neither_the_bound_nor_the_policy(method):
    P, R = FOREST
    for rewards in (
        np.column_stack([[-1e30] * 3, R]),
        np.stack([-1e30 + 0 * P[1], *R.T[..., None] + 0 * P]),
    ):
        found = solve(MDP([P[1], *P], rewards, 0.9), method)
        assert_allclose(found.values, [26.244, 29.484, 33.484], atol=1e-6, rtol=0)
        assert_array_equal(found.policy, 1)


def test_the_first_policy_takes_no_huge_penalty_on_its_way_to_the_best_reward(rng):
    stay = rng.random(2000)
    rewards = np.column_stack([np.full((2000, 2), -1e30), stay])
    found = solve(MDP([*ring(2000), sp.eye_array(2000)], rewards, 1 - 2**-20), "policy_iteration")
    assert_allclose(found.values, 2**20 * stay, atol=1e-6, rtol=0)
    assert max(found.history) < 1e7


@methods
def test_of_actions_equal_to_within_rounding_the_first_wins(method):
    assert 0.1 + 0.2 > 0.3
    assert solve(MDP([[[1]]] * 3, [[0.2, 0.3, 0.1 + 0.2]], 0.9), method).policy == [1]
    assert solve(MDP([[[1]]] * 2, [[0.3, 0.3 + 1e-11]], 0.9), method).policy == [1]
    assert solve(MDP([[[1]]] * 2, [[0.1 + 0.2, 0.3]], 0.9, minimize=True), method).policy == [0]


def structured(kind, rng):
    if kind == "random":
        return list(map(sp.csr_array, random_transitions(rng, 3, 700))), rng.random((700, 3))
    if kind == "ring":
        return ring(900), rng.random(900)
    if kind == "reset":
        to_first = sp.csr_array((np.ones(900), np.zeros(900, int), np.arange(901)), (900, 900))
        return [0.9 * ring(900)[0] + 0.1 * sp.eye_array(900), to_first], rng.random((900, 2))
    costs = np.append(-np.ones(899), 0)
    return slippery_moves(30, 30), costs if kind == "grid" else rng.random(900)


@methods
@pytest.mark.parametrize("kind", ["random", "ring", "reset", "grid", "hills"])
def test_larger_models_of_each_structure(method, kind, rng):
    """The policy's own values, from LAPACK, are near ours, and no action betters them."""
    P, R = structured(kind, rng)
    found = solve(MDP(P, R, 0.99), method)
    P, states = np.array([matrix.toarray() for matrix in P]), np.arange(len(R))
    R = np.broadcast_to(R.reshape(len(R), -1), (len(R), len(P)))
    values = np.linalg.solve(
        np.eye(len(R)) - 0.99 * P[found.policy, states], R[states, found.policy]
    )
    assert np.abs(found.values - values).max() < 3e-6
    assert ((R + 0.99 * (P @ values).T).max(axis=1) - values).max() < 3e-6
    assert found.converged


@pytest.mark.parametrize("kind", ["ring", "reset", "grid", "hills"])
def test_auto_is_not_held_up_by_a_discount_near_one(kind, rng):
    found = solve(MDP(*structured(kind, rng), 0.99999), tol=1e-4)
    assert found.converged
    assert found.n_iter < 500


def test_auto_picks_by_structure_and_not_by_numbering(rng):
    assert solve(MDP(*structured("random", rng), 0.99)).method == "modified_policy_iteration"
    P, R, order = slippery_moves(80, 80), np.append(-np.ones(6399), 0), rng.permutation(6400)
    plain = solve(MDP(P, R, 0.99))
    shuffled = solve(MDP([matrix[order][:, order] for matrix in P], R[order], 0.99))
    assert plain.method == shuffled.method == "gauss_seidel"
    assert max(plain.n_iter, shuffled.n_iter) < 8
    assert_allclose(shuffled.values, plain.values[order], atol=2e-6, rtol=0)


def test_an_error_names_a_state_by_the_users_number_when_the_states_are_renumbered(rng):
    order = rng.permutation(40_000)
    moves = [matrix[order][:, order] for matrix in ring(40_000)] + [sp.eye_array(40_000)]
    rewards = np.full((40_000, 3), -1.0)
    rewards[1234, 2] = 1
    with pytest.raises(ValueError, match="state 1234 has no finite value"):
        solve(MDP(moves, rewards, 1, terminal=0))


@methods
def test_a_ring_of_100_000_states_takes_linear_memory(method):
    rewards = np.eye(1, 100_000)[0]
    tracemalloc.start()
    found = solve(MDP(ring(100_000)[:1], rewards, 0.9), method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(found.values, 0.9 ** (-np.arange(100_000) % 100_000), atol=1e-6, rtol=0)
    assert peak < 1500 * 100_000


def test_the_policy_earns_the_values(rng):
    mdp = MDP(*structured("grid", rng), 0.99)
    found = solve(mdp)
    assert np.abs(evaluate(mdp, found) - found.values).max() < 3e-6


def test_a_solve_that_stops_short_warns_and_says_why(rng):
    mdp = MDP(*structured("ring", rng), 0.99)
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        assert not solve(mdp, "value_iteration", max_iter=3).converged
    with pytest.warns(ConvergenceWarning, match="Raise tol"):
        assert solve(mdp, tol=1e-300).error_bound < 1e-11


def test_a_progress_bar_shows_only_if_asked(capsys):
    solve(MDP(*FOREST, 0.9))
    assert not capsys.readouterr().err
    solve(MDP(*FOREST, 0.9), verbose=True)
    assert "solving" in capsys.readouterr().err


@pytest.mark.parametrize(
    "bad",
    [
        {"mdp": FOREST},
        {"method": "vi"},
        {"tol": 0},
        {"tol": np.nan},
        {"max_iter": 0},
        {"verbose": "no"},
    ],
)
def test_a_bad_argument_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        solve(**{"mdp": MDP(*FOREST, 0.9)} | bad)


def test_one_backup_is_the_textbooks(backend, rng):
    P, R, values = random_transitions(rng, 3, 40), rng.normal(size=(40, 3)), rng.normal(size=40)
    q = R + 0.9 * (P @ values).T
    for minimize, best in ((False, q.argmax(axis=1)), (True, q.argmin(axis=1))):
        mdp = MDP(P, R, 0.9, minimize=minimize)
        new, policy = bellman_backup(mdp, values)
        assert_allclose(new, q[np.arange(40), best])
        assert_array_equal(policy, best)
        assert_allclose(mdp.action_values(values), q)
    for bad in (values[1:], np.where(values > 1, np.nan, values), "values"):
        with pytest.raises(ValueError, match="values"):
            bellman_backup(mdp, bad)


@pytest.mark.parametrize("method", ["policy_iteration", "auto"])
def test_news_crosses_a_long_chain_in_few_iterations(method):
    found = solve(MDP(ring(5000), -1, 1, terminal=0), method)
    assert_allclose(found.values, -np.minimum(np.arange(5000), 5000 - np.arange(5000)), atol=1e-6)
    assert found.n_iter < 20
