import numpy as np
import pytest

from examples.decisions import slippery_moves
from steepest._backends import bellman
from steepest._backends.bellman.model import CHOICES, GAPS, VALUES, Model, offsets_of, owners
from steepest.mdp import MDP
from tests.parity.harness import assert_parity


def random_model(rng, n_states, actions, entries):
    """``actions`` and ``entries`` are the counts that a state and a row may have."""
    first_pair = offsets_of(rng.choice(actions, n_states))
    first_entry = offsets_of(rng.choice(entries, first_pair[-1]))
    chances = rng.integers(0, 4, first_entry[-1]).astype(float)
    chances[first_entry[:-1]] += 1
    chances /= np.bincount(owners(first_entry), chances)[owners(first_entry)]
    successors = rng.integers(n_states, size=len(chances), dtype=np.int32)
    return Model(first_pair, first_entry, successors, chances, rng.normal(size=first_pair[-1]), 0.9)


shapes = pytest.mark.parametrize(
    ("actions", "entries"),
    [
        ([1], [1]),
        ([4], [3]),
        ([5], [10]),
        ([0, 1, 2, 9], [1, 2, 7, 8, 9, 33]),
        ([3] * 30 + [0], [2] * 50 + [3]),
    ],
)


@shapes
@pytest.mark.parametrize("n_states", [1, 37, 5003])
def test_sweeps(n_states, actions, entries, rng):
    model, values = (
        random_model(rng, n_states, [max(actions)] if n_states == 1 else actions, entries),
        rng.normal(size=n_states),
    )
    tied = model._replace(
        rewards=model.rewards.round() + rng.integers(0, 2, len(model.rewards)) * 1e-15
    )
    assert_parity(
        lambda: (
            bellman.action_values(model, values),
            bellman.backup(model, values, GAPS),
            bellman.backup(model, values, CHOICES, bellman.arrange(model)),
            bellman.backup(model, values, VALUES),
            bellman.backup(tied, np.ones(n_states)).choices,
        )
    )


@shapes
@pytest.mark.parametrize("layout", ["scattered", "consecutive"])
def test_shared_rows_act_as_their_copies(layout, actions, entries, rng):
    model, values = random_model(rng, 300, actions, entries), rng.normal(size=300)
    first_pair = offsets_of(rng.choice([0, 1, 5, 8, 17, 70], 300))
    pairs = np.arange(first_pair[-1])
    rows = (pairs if layout == "consecutive" else rng.permutation(pairs)) % model.n_rows
    rewards = rng.normal(size=len(pairs)).round()
    model = model._replace(first_pair=first_pair, rewards=rewards, rows=rows.astype(np.int32))

    def results(model):
        return (
            bellman.action_values(model, values),
            *bellman.backup(model, values, GAPS),
            *bellman.backup(model, values, VALUES),
            *bellman.backup(model, np.ones(300), CHOICES, bellman.arrange(model)),
            *bellman.walk(model, np.full(len(pairs), 0.2), np.arange(9), 5, 1)[:1],
        )

    assert_parity(lambda: results(model))
    for shared, copied in zip(results(model), results(model.expanded()), strict=True):
        np.testing.assert_allclose(shared, copied, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("kind", ["runs", "runs with gaps", "bands"])
def test_tiled_sweeps(kind, rng):
    if kind == "bands":
        model = random_model(rng, 140_003, [0, 2, 2, 2, 3], [1, 3])
    else:
        allowed = (rng.random((2491, 4)) < 0.98) | (kind == "runs")
        rewards, terminal = rng.integers(2, size=(2491, 4)), ~allowed[:, 1:].all(axis=1)
        model = MDP(slippery_moves(47, 53), rewards, 0.9, allowed=allowed, terminal=terminal)._model
    for values in (rng.normal(size=model.n_states), np.ones(model.n_states)):
        assert_parity(lambda v=values: bellman.backup(model, v, CHOICES, bellman.arrange(model)))


@pytest.mark.parametrize("size", [15, 16, 17, 31, 32, 45, 100])
def test_consecutive_successors_are_told_from_those_with_a_stray(size, rng):
    successors = np.tile(np.arange(3, size + 3, dtype=np.int32), (size + 1, 1))
    np.fill_diagonal(successors, 0)
    offsets = np.arange(size + 4).clip(max=size + 1), size * np.arange(size + 2)
    chances = rng.dirichlet(np.ones(size), size + 1)
    model = Model(*offsets, successors.ravel(), chances.ravel(), np.zeros(size + 1), 1.0)
    values = rng.normal(size=size + 3)
    expected = (chances * values[successors]).sum(axis=1)
    np.testing.assert_allclose(bellman.action_values(model, values), expected, atol=1e-14)


@shapes
def test_walk(actions, entries, rng):
    model, starts = random_model(rng, 50, actions, entries), rng.integers(50, size=9)
    weights = 1 / np.diff(model.first_pair)[owners(model.first_pair)]
    assert_parity(lambda: bellman.walk(model, weights, starts, 20, 2**63 + 5))


def sources_of(model, layout, real):
    """Two matrices, of which the second has faults."""
    data = model.probabilities.astype(real)
    if layout == "dense":
        matrix = model._replace(probabilities=data).transitions.toarray()
        return [(matrix,), (matrix[::-1] * real(1.5),)]
    indptr, indices = model.first_entry.astype(layout), model.successors.astype(layout)
    return [(indptr, indices, data), (indptr, indices[::-1] + 1, data - real(0.01))]


layouts = pytest.mark.parametrize("layout", ["int32", "int64", "dense"])
reals = pytest.mark.parametrize("real", [np.float32, np.float64])


@layouts
@reals
@pytest.mark.parametrize("tolerance", [0, 1e-5, np.inf])
def test_gather_rows(layout, real, tolerance, rng):
    model = random_model(rng, 101, [0, 1, 9], [1, 2, 9, 33])
    sources = sources_of(model, layout, real)

    def call(sources, rows):
        *fields, faulty_sum = bellman.gather_rows(sources, rows, 101, tolerance)
        return *fields, float(np.nan_to_num(faulty_sum, nan=-1))

    rows = rng.integers(2 * model.n_rows, size=20_000)
    assert_parity(lambda: (call(sources, rows), call(sources, None), call(sources[:1], None)))


@reals
@pytest.mark.parametrize("width", [1, 7, 16, 37])
@pytest.mark.parametrize("stray", [0, -0.1, np.nan, np.inf])
def test_gather_full_rows(stray, width, real, rng):
    for column in (0, width - 1):
        matrix = rng.dirichlet(np.ones(width), 9)
        matrix[5, 0] += matrix[5, column] - np.nan_to_num(stray, posinf=0)
        matrix[5, column] = stray

        def call(matrix=matrix):
            rows = bellman.gather_rows([(matrix.astype(real),)], None, width, 1e-5)
            return [np.nan_to_num(field, nan=-1, posinf=2) for field in rows]

        assert_parity(call)


@layouts
@reals
@pytest.mark.parametrize("entries", [[1], [3, 40]])
def test_share_rows(layout, real, entries, rng):
    model = random_model(rng, 101, [3], entries)
    sources = sources_of(model, layout, real)
    rows = np.append(np.arange(30_000) % 500, rng.integers(606, size=10_000))

    def call():
        distinct, kinds = bellman.share_rows(sources, rows, 101)
        found, wanted = (bellman.gather_rows(sources, r, 101) for r in (distinct[kinds], rows))
        assert all(map(np.array_equal, found[:3], wanted[:3]))
        return len(distinct)

    assert_parity(call)


def test_runs_of_rows_that_nearly_repeat_are_told_apart(backend, rng):
    n_rows = 60_000
    indptr = np.arange(n_rows + 1, dtype=np.int32) * 2
    indices, data = np.arange(2 * n_rows, dtype=np.int32) % 600, np.full(2 * n_rows, 0.5)
    indptr[rng.choice(np.arange(1, n_rows), 50, replace=False)] += 1
    indices[rng.integers(2 * n_rows, size=50)] = 7
    data[rng.integers(2 * n_rows, size=50)] = np.nextafter(0.5, 1)
    sources = [(indptr, indices, data)]
    distinct, kinds = bellman.share_rows(sources, None, 600)
    found = bellman.gather_rows(sources, distinct[kinds], 600)
    assert len(distinct) <= 300 + 200
    assert all(map(np.array_equal, found[:3], sources[0]))


@pytest.mark.parametrize(("n_copies", "is_shared"), [(1, False), (4, True)])
def test_rows_are_shared_if_that_pays(n_copies, is_shared, backend, rng):
    sources = sources_of(random_model(rng, 5000, [2], [4]), "int32", np.float64)[:1]
    rows = rng.permutation(n_copies * 10_000) % 10_000
    assert (bellman.share_rows(sources, rows, 5000) is not None) == is_shared


@pytest.mark.parametrize("form", ["sorted", "shuffled", "repeated", "two halves"])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_sort_pairs(form, index_type, rng):
    states, actions = np.nonzero(rng.random((90_000, 4)) < 0.4)
    places = np.arange(len(states))
    order = {
        "sorted": places,
        "shuffled": rng.permutation(places),
        "repeated": np.insert(places, 99_000, 99_000),
        "two halves": np.roll(places, len(places) // 2),
    }[form]
    states, actions = states[order].astype(index_type), actions[order]

    def call():
        found = bellman.sort_pairs(states, actions, 90_003)
        assert bellman.sort_pairs(states, actions - 1, 90_003) is None
        assert bellman.sort_pairs(states, actions, states.max()) is None
        return [field for field in found if field is not None]

    assert_parity(call)


@pytest.mark.parametrize("share", [0.0, 0.2])
@pytest.mark.parametrize("is_named", [False, True])
def test_keep_pairs(share, is_named, rng):
    first_pair = offsets_of(rng.choice([1, 7], 40_000))
    size = first_pair[-1]
    rewards = np.where(rng.random(size) < share, np.inf, rng.normal(size=size))
    actions = rng.integers(9, size=size, dtype=np.int32) if is_named else None
    rows = rng.integers(-int(5 * share), size, size) if is_named else None
    allowed, terminal = rng.random(size) >= share, rng.random(40_000) < share

    def call():
        kept = bellman.keep_pairs(first_pair, actions, rewards, rows, allowed, terminal, size, -1.0)
        return [field for field in kept if field is not None]

    assert_parity(call)
