import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from benchmarks.decision_models import with_every_action
from examples.decisions import slippery_moves
from steepest._backends import bellman, improvement
from steepest._backends.bellman.model import CHOICES, GAPS
from steepest.mdp import MDP
from tests.parity.harness import assert_parity
from tests.parity.test_bellman import random_model


def runs_of_rows(rng):
    """A ring whose stretches differ in their chances or their steps, and switch actions apart."""
    stretch = np.sort(rng.integers(120, size=9001))
    steps = np.array([[[1, -1], [2, 40]], [[1, -2], [2, 40]]])[stretch // 2 % 2]
    chances = np.array([[0.3, 0.7], [0.6, 0.4]])[(stretch + 1) // 2 % 2, None]
    successors = (np.arange(9001)[:, None, None] + steps) % 9001
    rewards = rng.random((120, 2))[stretch]
    return MDP.from_pairs(*with_every_action(successors, chances, rewards, 0.9))._model


def model_of_kind(kind, rng):
    if kind == "scattered":
        return random_model(rng, 9001, [1, 3, 40], [2, 3])
    if kind == "ragged, with terminal states":
        return random_model(rng, 1003, [0, 1, 2, 3], [1] * 9 + [200])
    if kind == "one state":
        return random_model(rng, 1, [3], [2])
    if kind == "shifted":
        return MDP(slippery_moves(97, 101), rng.random((97 * 101, 1)) + np.eye(4)[0], 0.9)._model
    if kind == "runs":
        return runs_of_rows(rng)
    if kind == "aligned":
        rows = rng.dirichlet(np.ones(45), (2, 45))
        return MDP(list(map(sp.csr_array, rows)), rng.random((45, 2)), 0.9)._model
    model = random_model(rng, 3001, [0, 2, 30], [2, 20] if kind == "long shared rows" else [2])
    size = model.first_entry[500]
    return model._replace(
        first_entry=model.first_entry[:501],
        successors=model.successors[:size],
        probabilities=model.probabilities[:size],
        rows=rng.integers(500, size=len(model.rewards), dtype=np.int32),
    )


kinds = pytest.mark.parametrize(
    "kind",
    [
        "scattered",
        "ragged, with terminal states",
        "one state",
        "shifted",
        "runs",
        "aligned",
        "short shared rows",
        "long shared rows",
    ],
)


@kinds
@pytest.mark.parametrize(
    ("detail", "n_backups", "effort"), [(CHOICES, 0, 1), (CHOICES, 4, 0.3), (GAPS, 4, 1)]
)
def test_rounds(kind, detail, n_backups, effort, rng):
    model = model_of_kind(kind, rng)
    values = np.where(model.terminal, 0, rng.normal(size=model.n_states))
    step = bellman.backup(model, values, detail)
    limits = improvement.Limits(0.1, 1e-3, n_backups * improvement.backup_work(model), effort)

    def rounds():
        found = improvement.policy_rounds(model, values, step, limits)
        return found.values.astype(np.float32), np.float32(found.work), found.n_sweeps

    assert_parity(rounds)


@kinds
def test_rounds_reach_the_optimum_to_more_digits_than_float32_has(kind, rng, backend):
    model = model_of_kind(kind, rng)
    values = np.zeros(model.n_states)
    step = bellman.backup(model, values)
    found = improvement.policy_rounds(model, values, step, improvement.Limits(1e30, 1e-11, 1e9))
    changes = bellman.backup(model, found.values).values - found.values
    assert_allclose(changes, changes.mean(), atol=1e-10, rtol=0)


def test_slow_sweeps_are_extrapolated(backend):
    """Two states that keep to themselves approach their values at the rate of the discount."""
    model = MDP([np.eye(2)], [0, 1], 0.999)._model
    step = bellman.backup(model, np.zeros(2))
    found = improvement.policy_rounds(model, np.zeros(2), step, improvement.Limits(1, 1e-9, 1e9))
    assert found.values[1] - found.values[0] == pytest.approx(1000, abs=1e-5)
    assert found.n_sweeps < 1000
