"""Any number of threads builds the same model, solves it within the bound, and repeats exactly."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import steepest
from benchmarks import decision_models as models
from steepest._backends import improvement
from steepest.mdp import MDP, solve
from steepest.mdp._iteration import myopic_backup

MANY = (3, 16, 64)


def with_a_restart():
    """One more state leads to all the others by one long row, and nothing leads to it."""
    grid = models.random_rewards(150)
    n_states = grid.transitions.shape[1]
    long_row = models.sparse_rows(np.arange(n_states)[None], 1 / n_states, n_states)
    transitions = sp.vstack([grid.transitions, long_row], "csr")
    transitions.resize(transitions.shape[0], n_states + 1)
    states = np.append(grid.states, n_states)
    rewards = np.append(grid.rewards, 0)
    return models.Pairs(states, np.append(grid.actions, 0), transitions, rewards, 0.9)


KINDS = {
    "lanes": lambda: models.goal_grid(130),
    "renumbered": lambda: models.paying_cell(130, shuffle=True),
    "plateaus": lambda: models.frozen_lake(130)._replace(discount=0.9),
    "batches": lambda: models.queues(0.95, 160),
    "shared rows": lambda: models.sailing(40),
    "many actions": lambda: models.savings(100),
    "equations": lambda: models.queues(0.9999, 70),
    "one long row": with_a_restart,
}


@pytest.mark.parametrize("kind", KINDS)
def test_solutions_repeat_and_agree_within_their_bounds(kind):
    pairs = KINDS[kind]()
    with steepest.config_context(n_threads=1):
        alone = solve(MDP.from_pairs(*pairs))
    for n_threads in MANY:
        with steepest.config_context(n_threads=n_threads):
            found, again = (solve(MDP.from_pairs(*pairs)) for _ in range(2))
        assert found.converged
        assert_array_equal(found.values, again.values)
        assert np.abs(found.values - alone.values).max() <= found.error_bound + alone.error_bound


@pytest.mark.parametrize("n_threads", MANY)
def test_threads_find_the_same_distinct_rows(n_threads):
    pairs = models.sailing(40)
    with steepest.config_context(n_threads=1):
        alone = MDP.from_pairs(*pairs)
    with steepest.config_context(n_threads=n_threads):
        found = MDP.from_pairs(*pairs)
    assert found._model.n_rows == alone._model.n_rows < len(pairs.rewards)
    assert (found.to_pairs()[2] != alone.to_pairs()[2]).nnz == 0


@pytest.mark.parametrize("n_threads", [7, 16, 64])
@pytest.mark.parametrize("reach", [1, 300, 2000])
@pytest.mark.parametrize("n_alike", [1, 100])
def test_sweeps_in_batches_are_the_sweeps_of_the_policy(n_alike, reach, n_threads, rng):
    """The chain mixes so slowly that the one evaluation takes all the sweeps that it may."""
    n_states = 50_003
    steps = rng.integers(-reach, reach + 1, (n_states, 1, 3))[np.arange(n_states) // n_alike]
    successors = np.clip(np.arange(n_states)[:, None, None] + steps, 0, n_states - 1)
    rewards = np.arange(n_states)[:, None] + rng.random((n_states, 1))
    model = MDP.from_pairs(*models.with_every_action(successors, 1 / 3, rewards, 0.999))._model
    limits = improvement.Limits(nearness=0.5, goal=0, max_work=0)
    with steepest.config_context(n_threads=n_threads):
        found = improvement.policy_rounds(model, np.zeros(n_states), myopic_backup(model), limits)
    expected, transitions = model.rewards, model.transitions
    for _ in range(found.n_sweeps):
        expected = model.rewards + 0.999 * (transitions @ expected)
    assert found.n_sweeps > 1
    np.testing.assert_allclose(found.values, expected, rtol=0, atol=1e-6 * expected.max())


def test_many_threads_still_try_gauss_seidel_on_shortest_paths(rng):
    side = 200
    successors = models.neighbours(side)[:, :, None]
    costs = 1 + 0.3 * rng.random((side * side, 4))
    successors[7], costs[7] = 7, 0
    mdp = MDP.from_pairs(*models.with_every_action(successors, 1, -costs, 0.999))
    for n_threads in (1, 16):
        with steepest.config_context(n_threads=n_threads):
            assert solve(mdp).method == "gauss_seidel"
