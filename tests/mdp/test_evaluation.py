"""The equations of one policy, against planted solutions."""

import numpy as np
import pytest
import scipy.sparse as sp

from steepest._backends import equations
from steepest._backends.bellman.model import Model
from steepest.mdp._evaluation import PolicyEquations

SIDE = 100
STATES = np.arange(SIDE**2)


def moves(*outcomes):
    successors, chances = zip(*outcomes, strict=True)
    size = len(successors[0])
    cells = np.tile(np.arange(size), len(chances)), np.concatenate(successors)
    return sp.csr_array((np.repeat(chances, size), cells), shape=(size, size))


def shifted(step):
    return (STATES + step).clip(0, STATES[-1])


def dense(rng):
    weights = np.exp(-0.3 * np.abs(np.subtract.outer(np.arange(300), np.arange(300))))
    return sp.csr_array(weights / weights.sum(axis=1, keepdims=True))


KINDS = {
    "cycle": lambda _: moves((np.roll(STATES, 1), 1.0)),
    "deterministic": lambda rng: moves((rng.integers(SIDE**2, size=SIDE**2), 1.0)),
    "birth and death": lambda _: moves((shifted(1), 0.5), (shifted(-1), 0.5)),
    "replacement": lambda _: moves((shifted(1), 0.9999), (0 * STATES, 0.0001)),
    "plane": lambda _: moves(*((shifted(step), 0.25) for step in (1, -1, SIDE, -SIDE))),
    "drift": lambda _: moves((shifted(1), 0.24), (shifted(SIDE), 0.24), (shifted(-1), 0.52)),
    "random": lambda rng: moves(*((rng.permutation(STATES), chance) for chance in (0.9, 0.1))),
    "small": lambda _: moves((np.roll(np.arange(9), 1), 1.0)),
    "dense": dense,
}


def planted(transitions, discount, rng):
    """The values are smooth, as those are the last to be found, with some noise."""
    size = transitions.shape[0]
    values = np.cos(np.linspace(0, 4, size)) + 0.01 * rng.normal(size=size)
    rewards = values - discount * (transitions @ values)
    return Model.of(np.arange(size + 1), transitions, rewards, discount), values


@pytest.mark.parametrize("discount", [0.5, 0.99, 1 - 1e-7])
@pytest.mark.parametrize("kind", KINDS)
def test_any_kind_of_chain_is_solved_for_the_work_of_few_sweeps(kind, discount, rng):
    chain, values = planted(KINDS[kind](rng), discount, rng)
    found = PolicyEquations().solve(chain, np.zeros(len(values)), 1e-13)
    assert found.residual <= 1e-13
    assert np.abs(found.values - values).max() <= 2e-13 / (1 - discount)
    assert found.work < 5000 * (len(chain.successors) + len(values))


def test_one_object_serves_unlike_chains_in_turn(rng):
    solver = PolicyEquations()
    for kind in [*KINDS.values(), *reversed(KINDS.values())]:
        chain, values = planted(kind(rng), 0.9999, rng)
        found = solver.solve(chain, np.zeros(len(values)), 0)
        np.testing.assert_allclose(found.values, values, 0, 1e-9)


@pytest.mark.parametrize("n_sweeps", [0, 10, 100])
def test_the_work_is_limited_and_the_residual_is_the_true_one(n_sweeps, rng):
    transitions = KINDS["plane"](rng)
    chain, _ = planted(transitions, 0.9999, rng)
    found = PolicyEquations().solve(chain, np.zeros(SIDE**2), 0, n_sweeps * transitions.nnz)
    errors = chain.rewards + 0.9999 * (transitions @ found.values) - found.values
    assert found.residual == pytest.approx(np.abs(errors).max())
    assert found.residual <= np.abs(chain.rewards).max()
    assert found.work <= (2 * n_sweeps + 10) * transitions.nnz


@pytest.mark.parametrize("kind", KINDS)
def test_equations_with_no_solution_end_no_worse_than_they_began(kind, rng):
    chain, values = planted(KINDS[kind](rng), 1.0, rng)
    found = PolicyEquations().solve(chain._replace(rewards=chain.rewards + 1), values, 1e-9)
    assert np.isfinite(found.values).all()
    assert found.residual <= 1 + 1e-12


def test_a_fair_walk_lasts_the_product_of_its_distances_from_the_ends():
    inner = STATES[1:-1]
    chain = Model.of(
        np.r_[0, np.arange(len(inner) + 1), len(inner)],
        KINDS["birth and death"](None)[inner],
        np.ones(len(inner)),
        1.0,
    )
    found = PolicyEquations().solve(chain, np.zeros(SIDE**2), 0)
    np.testing.assert_allclose(found.values, STATES * STATES[::-1], 1e-7, 1e-7)


@pytest.mark.parametrize("n_terminal", [0, 5])
@pytest.mark.parametrize("n_rows", [3, 120])
def test_shared_rows_are_solved_for_once(n_rows, n_terminal, rng):
    size, n_going = 400, 400 - n_terminal
    distinct = rng.dirichlet(np.full(size, 0.1), n_rows)
    rows = rng.integers(n_rows, size=2 * n_going, dtype=np.int32)
    first_pair = 2 * np.arange(size + 1).clip(max=n_going)
    model = Model.of(first_pair, sp.csr_array(distinct), rng.normal(size=2 * n_going), 0.99)
    pairs = model.pairs_of(rng.integers(2, size=size))
    found = PolicyEquations().solve_policy(model._replace(rows=rows), pairs, np.zeros(size), 1e-12)
    going = pairs >= 0
    matrix = np.eye(size) - 0.99 * going[:, None] * distinct[rows[pairs]]
    expected = np.linalg.solve(matrix, going * model.rewards[pairs])
    np.testing.assert_allclose(found.values, expected, 0, 1e-9)


def test_exact_factors_of_a_plane_are_not_made_where_they_do_not_fit(monkeypatch, rng):
    monkeypatch.setattr("steepest.mdp._evaluation._MAX_ENTRIES", 0)
    sizes = []
    factor_chain = equations.factor_chain

    def watched(*arguments):
        made = factor_chain(*arguments)
        sizes.append(made.n_entries)
        return made

    monkeypatch.setattr(equations, "factor_chain", watched)
    chain, _ = planted(KINDS["plane"](rng), 0.99999, rng)
    assert PolicyEquations().solve(chain, np.zeros(SIDE**2), 1e-12).residual <= 1e-12
    assert 0 < max(sizes) <= 5 * len(chain.successors)
