"""Every method on models of many structures, whose optimum is known exactly at any size.

The values are chosen first. A pair's reward is then what makes it fall short of its state's value
by a chosen regret, which is 0 for some pair of each state. So the values solve Bellman's equation.
Every number has few enough binary digits for that to hold without rounding.
"""

import warnings
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

import steepest
from steepest.mdp import MDP, solve
from tests.mdp.models import methods

TOL = 1e-6
N_ACTIONS, N_OUTCOMES = 4, 3
LEAST_REGRET = 2.0**-6
PENALTY = 1e12
MODERATE, PATIENT = 1 - 2.0**-5, 1 - 2.0**-20


def anywhere(rng, here, size):
    return rng.integers(size, size=here.shape)


def line(rng, here, size):
    return (here + rng.integers(-1, 2, here.shape)).clip(0, size - 1)


def cycle(rng, here, size):
    return (here + 1) % size


def acyclic(rng, here, size):
    return np.minimum(here + rng.integers(1, 9, here.shape), size - 1)


def grid(rng, here, size):
    side = int(size**0.5)
    return (here + rng.choice([-side, -1, 1, side], here.shape)) % size


def replacement(rng, here, size):
    """A machine ages, until the first action makes it new."""
    successors = np.minimum(here + rng.integers(3, size=here.shape), size - 1)
    successors[:, 0] = 0
    return successors


def islands(rng, here, size):
    """Groups of states that never meet."""
    group = max(size // 5, 1)
    return np.minimum(here // group * group + rng.integers(group, size=here.shape), size - 1)


def stages(rng, here, size):
    """Small components, each of which leaks into the next."""
    return np.minimum(here // 6 * 6 + rng.integers(7, size=here.shape), size - 1)


def single_successors(rng, here, size):
    return np.repeat(anywhere(rng, here[..., :1], size), here.shape[-1], axis=-1)


def shared_rows(rng, here, size):
    distinct = rng.integers(size, size=(size // 8 + 1, here.shape[-1]))
    return distinct[rng.integers(len(distinct), size=here.shape[:-1])]


STRUCTURES = [anywhere, line, cycle, acyclic, grid, replacement, islands, stages]
STRUCTURES += [single_successors, shared_rows]
structures = pytest.mark.parametrize("structure", STRUCTURES)


class Planted(NamedTuple):
    mdp: MDP
    values: np.ndarray
    regrets: np.ndarray


def planted(structure, size, discount, *, ties=0, penalties=0, ends=0, shuffle=False, seed=0):
    """``ties`` and ``penalties`` are shares of the pairs, and ``ends`` is a share of the states."""
    rng, shape = np.random.default_rng(seed), (size, N_ACTIONS)
    here = np.indices((*shape, N_OUTCOMES))[0]
    successors = structure(rng, here, size)
    if shuffle:
        order = rng.permutation(size)
        successors = np.argsort(order)[successors[order]]
    chances = np.tile([5 / 8, 1 / 4, 1 / 8], size * N_ACTIONS)
    starts = np.arange(0, len(chances) + 1, N_OUTCOMES)
    transitions = sp.csr_array((chances, successors.ravel(), starts), (size * N_ACTIONS, size))

    terminal = rng.random(size) < ends
    values = np.where(terminal, 0.0, rng.integers(-64, 64, size))
    regrets = LEAST_REGRET * rng.integers(1, 256, shape)
    regrets[rng.random(shape) < ties] = 0
    regrets[rng.random(shape) < penalties] = PENALTY
    regrets[np.arange(size), rng.integers(N_ACTIONS, size=size)] = 0
    regrets[terminal] = 0

    states, actions = np.indices(shape).reshape(2, -1)
    rewards = values[states] - discount * (transitions @ values) - regrets.ravel()
    mdp = MDP.from_pairs(states, actions, transitions, rewards, discount, terminal=terminal)
    return Planted(mdp, values, regrets)


def assert_solves(model, method="auto"):
    solution = solve(model.mdp, method, TOL)
    assert np.abs(solution.values - model.values).max() <= solution.error_bound <= TOL
    assert not np.take_along_axis(model.regrets, solution.policy[:, None], axis=1).any()
    return solution


@structures
@methods
def test_every_method_finds_the_optimum(structure, method):
    assert_solves(planted(structure, 60, MODERATE), method)


@structures
@pytest.mark.parametrize("size", [1, 2, 37, 1500])
@pytest.mark.parametrize("discount", [0, 0.5, 1 - 2.0**-10, PATIENT])
def test_auto_finds_the_optimum_at_any_discount(structure, size, discount):
    assert_solves(planted(structure, size, discount))


@structures
@pytest.mark.parametrize(
    "options",
    [{"ties": 0.5}, {"ties": 1}, {"penalties": 0.3}, {"ends": 0.05}, {"shuffle": True}],
    ids=str,
)
def test_ties_penalties_ends_and_numbering_do_not_mislead(structure, options):
    assert_solves(planted(structure, 1000, 1 - 2.0**-8, **options))


@structures
@pytest.mark.parametrize("n_threads", [1, 2, 3, 4])
def test_threads_find_the_optimum_and_repeat_it_exactly(structure, n_threads):
    model = planted(structure, 12_000, MODERATE, ties=0.1, shuffle=n_threads > 2, seed=n_threads)
    with steepest.config_context(n_threads=n_threads):
        first, second = assert_solves(model), assert_solves(model)
    np.testing.assert_array_equal(first.values, second.values)
    np.testing.assert_array_equal(first.policy, second.policy)


@structures
@pytest.mark.parametrize(
    "method", ["auto", "value_iteration", "gauss_seidel", "modified_policy_iteration"]
)
@pytest.mark.parametrize(
    ("discount", "ends", "max_iter"), [(MODERATE, 0, 1), (MODERATE, 0.01, 3), (PATIENT, 0, 2)]
)
def test_the_bound_holds_when_a_solve_is_cut_short(structure, method, discount, ends, max_iter):
    model = planted(structure, 400, discount, penalties=0.1, ends=ends)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        solution = solve(model.mdp, method, TOL, max_iter=max_iter)
    assert np.abs(solution.values - model.values).max() <= solution.error_bound < np.inf
