"""Components, numberings and sweeps in place."""

import numpy as np
import pytest
import scipy.sparse as sp

from examples.decisions import slippery_moves
from steepest._backends import bellman, graph
from steepest._backends.bellman.model import Model
from steepest.mdp import MDP
from steepest.mdp._components import solve_in_order
from steepest.mdp._gauss_seidel import layout_from, sweep_in_place
from steepest.mdp._numbering import renumbered, stray_share


def model_of(successors, rewards, discount, shared=False):
    """``successors`` has a line for each pair, with equally likely outcomes."""
    n_states, n_actions = rewards.shape
    rows = None
    if shared:
        successors, rows = np.unique(successors, axis=0, return_inverse=True)
        rows = rows.ravel().astype(np.int32)
    n_rows, width = successors.shape
    return Model(
        np.arange(n_states + 1) * n_actions,
        np.arange(n_rows + 1) * width,
        successors.ravel().astype(np.int32),
        np.full(successors.size, 1 / width),
        rewards.ravel(),
        discount,
        rows,
    )


def grid(side, rewards, discount=0.99):
    return MDP(slippery_moves(side, side), rewards, discount)._model


def iterated(model):
    values = np.zeros(model.n_states)
    for _ in range(60):
        values = bellman.backup(model, values).values
    return values


def test_a_long_chain_with_loops_takes_one_pass_and_no_recursion():
    n = 300_000
    states = np.arange(n)
    successors = np.column_stack([states, np.minimum(states + 1, n - 1)])
    rewards = np.where(states < n - 1, -1.0, 0.0)[:, None]
    values = solve_in_order(model_of(successors, rewards, 1.0), None)
    np.testing.assert_array_equal(values, -2.0 * states[::-1])


@pytest.mark.parametrize("shared", [False, True])
def test_only_large_components_go_to_the_general_solver(shared, rng):
    sizes = np.array([100, *[5] * 500, 200, *[1] * 10_000, 300])
    ends = np.repeat(np.cumsum(sizes), sizes)[:, None]
    size = np.repeat(sizes, sizes)[:, None]
    n = len(ends)
    around = ends - size + (np.arange(n)[:, None] + 1 - ends) % size
    earlier = rng.integers(np.maximum(ends - size, 1), size=(n, 8))
    onward = np.column_stack([around, earlier])
    successors = np.stack([onward, onward, np.sort(onward)], axis=1).reshape(-1, 9)
    model = model_of(successors, rng.normal(size=(n, 3)), 0.5, shared)
    seen = []

    def solve_large(part):
        seen.append(part.n_states)
        return iterated(part)

    np.testing.assert_allclose(solve_in_order(model, solve_large), iterated(model), atol=1e-13)
    assert seen == [100, 201, 301]


def test_a_model_with_one_large_component_is_left_alone():
    assert solve_in_order(grid(80, np.ones(6400)), None) is None


def test_a_shuffled_grid_gets_a_local_numbering_with_the_same_choices(rng):
    model = grid(60, rng.integers(2, size=(3600, 4)))
    assert renumbered(model) is None
    shuffled = graph.permute_states(model, rng.permutation(3600).astype(np.int32))
    local = renumbered(shuffled)
    assert stray_share(local.model) < 0.1 < 0.8 < stray_share(shuffled)
    pairs, successors = sp.coo_array(local.model.transitions).coords
    assert np.abs(pairs // 4 - successors).max() <= 2 * 60 + 2
    step = bellman.backup(local.model, np.zeros(3600))
    expected = bellman.backup(shuffled, np.zeros(3600))
    np.testing.assert_array_equal(local.restore(step.choices), expected.choices)


def test_random_successors_are_not_renumbered(rng):
    model = model_of(rng.integers(2000, size=(6000, 5)), rng.random((2000, 3)), 0.9)
    assert renumbered(model) is None


def test_one_pass_nearly_solves_a_grid_in_which_one_cell_pays_for_ever():
    model = grid(200, np.where(np.arange(40_000) == 12_345, 1.0, 0.0))
    values = np.zeros(40_000)
    sweep_in_place(model, values, layout_from(model, np.array([12_345])), 1e-9)
    assert np.abs(bellman.backup(model, values).values - values).max() < 1e-4


def test_a_pass_skips_the_states_that_no_news_reaches():
    model = grid(200, np.where(np.arange(40_000) == 0, 1.0, 0.0), 0.5)
    values = np.zeros(40_000)
    layout = layout_from(model, np.array([0]))
    sweep_in_place(model, values, layout, 1e-9, earlier=np.eye(1, 40_000)[0])
    assert np.abs(bellman.backup(model, values).values - values).max() < 1e-8
    assert np.count_nonzero(values) < 10_000


@pytest.mark.parametrize("max_sweeps", [3, 20])
def test_a_pass_that_cannot_settle_keeps_to_its_budget(max_sweeps, rng):
    model = grid(150, rng.random((22_500, 4)), 0.9999)
    layout = layout_from(model, np.array([0]))
    n_sweeps = sweep_in_place(model, np.zeros(22_500), layout, 0.0, max_sweeps)
    assert max_sweeps / 2 < n_sweeps < max_sweeps + 2
