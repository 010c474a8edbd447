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


@shapes
def test_walk(actions, entries, rng):
    model, starts = random_model(rng, 50, actions, entries), rng.integers(50, size=9)
    weights = 1 / np.diff(model.first_pair)[owners(model.first_pair)]
    assert_parity(lambda: bellman.walk(model, weights, starts, 20, 2**63 + 5))


@shapes
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_gather_rows(index_type, actions, entries, rng):
    model = random_model(rng, 4000, actions, entries)
    indptr, indices = model.first_entry.astype(index_type), model.successors.astype(index_type)
    sources = [
        (indptr, indices, model.probabilities),
        (indptr, indices[::-1].copy(), model.probabilities - 0.01),
    ]
    rows = rng.integers(2 * len(model.rewards), size=20_000)

    def call():
        *arrays, sums = bellman.gather_rows(sources, rows, 3990)
        return *arrays, np.isnan(sums), np.nan_to_num(sums)

    assert_parity(call)
