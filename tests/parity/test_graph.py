import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from examples.decisions import slippery_moves
from steepest._backends import bellman, graph
from steepest._backends.bellman.model import Model, offsets_of, owners
from steepest._backends.graph import Window
from steepest.mdp import MDP
from steepest.mdp._gauss_seidel import layout_from
from tests.parity.harness import assert_parity


def random_model(rng, n_states, actions, entries, n_rows, reach=None):
    """With ``reach``, a row leads at most so far above its share of the states."""
    first_pair = offsets_of(rng.choice(actions, n_states))
    n_pairs = first_pair[-1]
    first_entry = offsets_of(rng.choice(entries, n_rows or n_pairs))
    row = owners(first_entry)
    chances = rng.integers(0, 4, len(row)) * rng.random(len(row))
    chances[first_entry[:-1]] += 1
    chances /= np.bincount(row, chances)[row]
    successors = rng.integers(n_states, size=len(row))
    if reach is not None:
        home = row * n_states // n_rows if n_rows else owners(first_pair)[row]
        successors = np.clip(home + rng.integers(-9, reach + 1, len(row)), 0, n_states - 1)
    rows = np.sort(rng.integers(n_rows, size=n_pairs, dtype=np.int32)) if n_rows else None
    rewards = rng.normal(size=n_pairs)
    return Model(first_pair, first_entry, successors.astype(np.int32), chances, rewards, 0.9, rows)


shapes = pytest.mark.parametrize(
    "shape",
    [
        ([1], [1], None),
        ([4], [3], None),
        ([0, 1, 2, 9], [1, 2, 4, 9], None),
        ([0, 2, 3], [1, 2], 50),
        ([0, 9, 9], [20], 5),
    ],
)


@shapes
@pytest.mark.parametrize(
    ("block_size", "width", "rest"),
    [
        (1000, 1, (1, 1, 0, 0, 0)),
        (7, 3, (2, 3, 0.05, 0, 30)),
        (2, 2, (1, 1, 3, 0, 9)),
        (1, 25, (5, 1, 1e-9, 1e-3, 6)),
    ],
)
@pytest.mark.parametrize("discount", [0.9, 1.0])
def test_gauss_seidel(block_size, width, rest, discount, shape, rng):
    model = random_model(rng, 41, *shape)._replace(discount=discount)
    start, order = rng.normal(size=41), rng.permutation(41).astype(np.int32)
    n_blocks = -(-41 // block_size)
    ends = np.minimum(np.arange(n_blocks) + width, n_blocks)
    earlier = start + 9 * (rng.random(41) < 0.2)
    window = Window(block_size, ends, np.array([0, 1, 1, 5, 30, 41]), *rest, earlier)

    def call():
        values = start.copy()
        return graph.gauss_seidel(model, values, order, window), values

    assert_parity(call)


def test_lanes_give_the_same_values_at_once_as_in_turn(rng):
    model = MDP(slippery_moves(30, 30), rng.random((900, 4)), 0.9)._model
    order, levels = layout_from(model, np.array([0]))
    window = Window(30, np.minimum(np.arange(30) + 20, 30), levels, 3, 4, 1e-3, 0, 6)

    def call():
        values = np.zeros(900)
        return graph.gauss_seidel(model, values, order, window), values

    assert_parity(call)


@shapes
@pytest.mark.parametrize("discount", [0.9, 1.0])
def test_sweep_in_order(discount, shape, rng):
    model = random_model(rng, 41, *shape)._replace(discount=discount)
    start, order = rng.normal(size=41), rng.permutation(41).astype(np.int32)

    def call():
        values = start.copy()
        graph.sweep_in_order(model, values, order)
        return values

    assert_parity(call)


def test_one_round_of_gauss_seidel_is_a_triangular_solve(rng):
    model, values = random_model(rng, 30, [1], [4], None), rng.normal(size=30)
    P = 0.9 * model.transitions.toarray()
    expected = np.linalg.solve(np.eye(30) - np.tril(P), model.rewards + np.triu(P, 1) @ values)
    window = Window(30, np.array([1]), np.array([0, 30]), 1, 1, 0, 0, 0)
    order, swept = np.arange(30, dtype=np.int32), values.copy()
    assert graph.gauss_seidel(model, values, order, window) == 1
    graph.sweep_in_order(model, swept, order)
    np.testing.assert_allclose([values, swept], [expected, expected])


@shapes
@pytest.mark.parametrize("share", [0.0, 0.6])
def test_search_backward(share, shape, rng):
    model = random_model(rng, 200, *shape)
    arguments = model, rng.random(len(model.rewards)) < 0.6, np.array([5, 3, 77]), share
    assert_parity(lambda: [graph.search_backward(*arguments, rule) for rule in ("any", "all")])
    assert_parity(lambda: graph.search_by_levels(*arguments))


@pytest.mark.parametrize("n_rows", [None, 13_000])
def test_threads_do_not_change_the_order_of_a_search(n_rows, rng):
    model = random_model(rng, 13_000, [2], [2], n_rows)
    assert_parity(lambda: graph.search_by_levels(model, np.ones(26_000, bool), np.array([1]), 0))


@shapes
@pytest.mark.parametrize("reach", [None, 0, 1])
def test_strong_components_are_scipys_and_come_after_those_they_lead_to(reach, shape, rng):
    model = random_model(rng, 120, *shape, reach)
    usable = rng.random(len(model.rewards)) < 0.8
    order, starts = graph.strong_components(model, usable, 120)
    labels = owners(starts)[np.argsort(order)]
    pairs, successors = model.transitions.nonzero()
    edges = owners(model.first_pair)[pairs[usable[pairs]]], successors[usable[pairs]]
    matrix = sp.csr_array((np.ones(len(edges[0])), edges), (120, 120))
    _, expected = connected_components(matrix, connection="strong")
    np.testing.assert_array_equal(labels[:, None] == labels, expected[:, None] == expected)
    assert (labels[edges[0]] >= labels[edges[1]]).all()
    largest = int(np.diff(starts).max())
    assert len(graph.strong_components(model, usable, largest - 1)[0]) == 0
    assert_parity(lambda: [graph.strong_components(model, usable, largest - i) for i in (0, 1)])


@shapes
@pytest.mark.parametrize("reach", [None, 0, 1])
def test_components_in_order_solve_the_bellman_equation(reach, shape, rng):
    model = random_model(rng, 120, *shape, reach)

    def call():
        values = np.zeros(120)
        graph.solve_components(model, values, *graph.strong_components(model, None, 120))
        return values

    np.testing.assert_allclose(bellman.backup(model, call()).values, call(), atol=1e-12)
    assert_parity(call, 1000)


@shapes
@pytest.mark.parametrize("widest", [5, 200])
def test_search_forward(widest, shape, rng):
    model = random_model(rng, 200, *shape)
    assert_parity(lambda: graph.search_forward(model, widest))


@shapes
def test_a_permuted_model_has_the_permuted_backup(shape, rng):
    model, values = random_model(rng, 3500, *shape), rng.normal(size=3500)
    order = rng.permutation(3500).astype(np.int32)
    step = bellman.backup(model, values)
    permuted = bellman.backup(graph.permute_states(model, order), values[order])
    np.testing.assert_allclose(permuted.values, step.values[order], atol=1e-14)
    np.testing.assert_array_equal(permuted.choices, step.choices[order])
    assert_parity(lambda: [a for a in graph.permute_states(model, order) if a is not None])


@shapes
@pytest.mark.parametrize(("n_states", "share"), [(40, 0), (40, 1), (20_000, 0.6)])
def test_kept_states_have_their_backup_with_the_others_worth_nothing(n_states, share, shape, rng):
    model = random_model(rng, n_states, *shape)
    inside = rng.random(n_states) < share
    values = rng.normal(size=n_states) * inside
    kept = bellman.backup(graph.keep_states(model, inside), np.append(values[inside], 0))
    expected = np.append(bellman.backup(model, values).values[inside], 0)
    np.testing.assert_allclose(kept.values, expected, atol=1e-14)
    assert_parity(lambda: [a for a in graph.keep_states(model, inside) if a is not None])


@shapes
def test_shaped_rewards_follow_their_formula(shape, rng):
    model = random_model(rng, 5000, *shape)
    rates, inside = rng.integers(3, size=5000) * 1.0, rng.random(5000) < 0.7
    state = owners(model.first_pair)
    shaped = model.rewards - rates[state] + 7 * (model.transitions @ rates - rates[state])
    expected = np.where(inside[state], shaped, model.rewards)
    np.testing.assert_allclose(
        bellman.shaped_rewards(model, rates, inside, 7), expected, atol=1e-13
    )
    assert_parity(lambda: bellman.shaped_rewards(model, rates, inside, 7), 100)
