"""The work that a solve takes, counted in full backups."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import steepest
from benchmarks import decision_models as models
from steepest._backends.bellman.model import GAPS
from steepest.mdp import MDP, _gauss_seidel, solve
from steepest.mdp._iteration import Budget, Iteration
from steepest.mdp._methods import METHODS

TOL = 1e-6


def finished_run(mdp, method):
    run = Iteration(mdp._model, mdp._precision, TOL, Budget.unlimited())
    METHODS[method](run)
    assert run.distance <= TOL
    return run


def band(rng):
    successors = (np.arange(5000)[:, None, None] + [[1, 0], [2, -1]]) % 5000
    return models.with_every_action(successors, [0.9, 0.1], rng.random((5000, 2)), 0.999)


def single_successors(rng):
    successors = rng.integers(5000, size=(5000, 6, 1))
    return models.with_every_action(successors, 1, rng.random((5000, 6)), 0.99)


def many_random_actions(rng):
    successors = rng.integers(300, size=(300, 60, 3))
    successors = (np.arange(300)[:, None, None] + successors % 7 - 3) % 300
    return models.with_every_action(successors, [0.5, 0.3, 0.2], rng.random((300, 60)), 0.9)


KINDS = {
    "growth": lambda _: models.growth(800),
    "savings": lambda _: models.savings(100),
    "queues": lambda _: models.queues(0.99, 80),
    "patient queues": lambda _: models.queues(0.999, 80),
    "random rewards": lambda _: models.random_rewards(60),
    "paying cell": lambda _: models.paying_cell(120),
    "goal": lambda _: models.goal_grid(120),
    "garnet": lambda _: models.garnet(2000),
    "band": band,
    "single successors": single_successors,
}


@pytest.mark.parametrize("kind", KINDS)
def test_auto_takes_at_most_twice_the_work_of_modified_policy_iteration(kind, rng):
    mdp = MDP.from_pairs(*KINDS[kind](rng))
    plain = finished_run(mdp, "modified_policy_iteration")
    assert finished_run(mdp, "auto").n_sweeps <= 2 * plain.n_sweeps


def test_a_shuffled_band_is_still_left_to_policy_iteration(rng):
    pairs = band(rng)
    in_order = solve(MDP.from_pairs(*pairs), tol=TOL)
    shuffled = solve(MDP.from_pairs(*models.shuffled(pairs)), tol=TOL)
    assert shuffled.method == "policy_iteration"
    assert shuffled.n_iter <= 2 * in_order.n_iter


def test_a_settled_policy_that_ends_slowly_has_its_equations_solved(rng):
    successors = rng.integers(1, 3000, size=(3000, 2, 3))
    successors[..., 0] = 0
    chances = [0.001, 0.5, 0.499]
    pairs = models.with_every_action(successors, chances, rng.random((3000, 2)), 1)
    mdp = MDP.from_pairs(*pairs, terminal=0)
    plain = finished_run(mdp, "modified_policy_iteration")
    assert finished_run(mdp, "auto").n_sweeps <= plain.n_sweeps / 2


@pytest.mark.parametrize("kind", ["goal", "paying cell"])
def test_gauss_seidel_starts_below_the_optimum_and_needs_few_passes(kind, rng, monkeypatch):
    mdp = MDP.from_pairs(*KINDS[kind](rng))
    optimum = solve(mdp, "modified_policy_iteration", TOL).values
    sweep_in_place = _gauss_seidel.sweep_in_place
    excesses = []

    def watched(model, values, *arguments, **options):
        excesses.append((values - optimum).max())
        return sweep_in_place(model, values, *arguments, **options)

    monkeypatch.setattr(_gauss_seidel, "sweep_in_place", watched)
    # With many lanes in so small a grid, the last pass may be left to policy sweeps.
    with steepest.config_context(n_threads=2):
        run = finished_run(mdp, "auto")
    assert run.method == "gauss_seidel"
    assert max(excesses) <= 2 * TOL
    assert len(excesses) <= 6


@pytest.mark.parametrize("make", [KINDS["growth"], KINDS["savings"], many_random_actions])
def test_pairs_that_the_bound_rules_out_are_dropped_and_the_answer_stays(make, rng):
    mdp = MDP.from_pairs(*make(rng))
    # Threads change the stretches between backups, and a run may end before it has dropped any.
    with steepest.config_context(n_threads=1):
        run = finished_run(mdp, "modified_policy_iteration")
    assert len(run.model.rewards) < len(mdp._model.rewards) / 4
    whole = solve(mdp, "value_iteration", 1e-10)
    found = solve(mdp, "modified_policy_iteration", TOL)
    assert np.abs(found.values - whole.values).max() <= found.error_bound + whole.error_bound
    assert_array_equal(found.policy, whole.policy)


@pytest.mark.parametrize("n_backups", [10, 25, 60])
def test_no_optimal_pair_is_dropped_and_the_first_of_equal_ones_wins(n_backups, rng):
    """The best reward pays at once. The optimal actions pay nothing, but lead to a better state."""
    n_states, n_actions = 400, 60
    successors = np.zeros((n_states, n_actions, 1), int)
    successors[1] = successors[2:, [20, 40]] = 1
    rewards = -100 - rng.random((n_states, n_actions))
    rewards[0, 0], rewards[1, 0] = 0, 1
    rewards[2:, 0], rewards[2:, [20, 40]] = 8.999, 0
    mdp = MDP.from_pairs(*models.with_every_action(successors, 1, rewards, 0.9))
    run = Iteration(mdp._model, mdp._precision, TOL, Budget.unlimited())
    run.visit(np.zeros(n_states))
    for _ in range(n_backups):
        run.visit(run.step.values, detail=GAPS)
    assert_array_equal(run.choices[2:], 0)
    run.drop_ruled_out()
    assert len(run.model.rewards) == 3 * n_states - 4
    METHODS["modified_policy_iteration"](run)
    assert_array_equal(run.choices[2:], 20)


def test_auto_leaves_gauss_seidel_where_values_do_not_flow_one_way():
    mdp = MDP.from_pairs(*models.sailing())
    plain = finished_run(mdp, "modified_policy_iteration")
    assert finished_run(mdp, "auto").n_sweeps < 2 * plain.n_sweeps
