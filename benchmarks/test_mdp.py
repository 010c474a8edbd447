import functools
import math
import signal
import statistics
import time

import numpy as np
import pytest

from benchmarks.decision_models import (
    FURTHER,
    TEXTBOOK,
    WITH_A_GOAL,
    garnet,
    goal_grid,
    goal_grid_by_action,
    savings_in_product_form,
    shuffled,
)
from benchmarks.decision_peers import PEERS, TOL, fastest_peer
from benchmarks.report import peak_megabytes, read_bandwidth, seconds
from steepest.kernels import bellman_backup
from steepest.mdp import MDP, solve

MODELS = TEXTBOOK | WITH_A_GOAL
NAMED_METHODS = ("value_iteration", "modified_policy_iteration", "gauss_seidel", "policy_iteration")
SWEPT = {
    "slippery 500 x 500 grid": goal_grid,
    "the grid, with its states shuffled": lambda: shuffled(goal_grid()),
    "garnet": garnet,
}


def build_and_solve(model):
    solution = solve(MDP.from_pairs(*model), tol=TOL)
    assert solution.converged
    return solution


def median_time(call, *arguments, rounds=3):
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        call(*arguments)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def at_most(value, limit, unit):
    return f"the target is at most {limit:,}{unit}" + (", missed" if value > limit else "")


@pytest.fixture
def race_the_fastest_peer(race, cache):
    """The heats take minutes, so their winners are kept until pytest gets ``--cache-clear``."""

    def race_on(name, model, target):
        def check(ours, theirs):
            assert np.abs(ours.values - theirs).max() < 3 * TOL
            return f"{len(ours.values):,} states, discount {model.discount}"

        key = f"fastest_peer/{name}"
        peer = cache.get(key, None) or fastest_peer(model)
        cache.set(key, peer)
        peers = {peer: PEERS[peer](model)}
        # The peers take seconds on the models with a goal, so one run tells their time.
        peer_rounds = 1 if name in WITH_A_GOAL else 3
        ours = functools.partial(build_and_solve, model)
        return race(name, ours, peers, check, peer_rounds=peer_rounds)

    return race_on


@pytest.fixture(scope="module")
def textbook_ratios():
    return []


@pytest.mark.parametrize("name", TEXTBOOK)
def test_textbook_models(name, race_the_fastest_peer, record, textbook_ratios):
    textbook_ratios.append(race_the_fastest_peer(name, TEXTBOOK[name](), target=2.5))
    if len(textbook_ratios) == len(TEXTBOOK):
        mean = statistics.geometric_mean(textbook_ratios)
        record("the geometric mean of those", "", ratio=mean)


@pytest.mark.parametrize("name", WITH_A_GOAL)
def test_models_with_a_goal(name, race_the_fastest_peer):
    race_the_fastest_peer(name, WITH_A_GOAL[name](), target=12)


@pytest.mark.parametrize("name", FURTHER)
def test_further_models(name, race_the_fastest_peer):
    race_the_fastest_peer(name, FURTHER[name](), target=2)


def record_slowdowns(record, work, slowdowns, limit):
    worst = max(slowdowns, key=slowdowns.get)
    typical = statistics.median(slowdowns.values())
    figure = f"{typical:.1f} times at the median, {slowdowns[worst]:.1f} at most"
    record(work, figure, note=f"the most is on {worst}; {at_most(slowdowns[worst], limit, '')}")


def test_shuffled_states_cost_little(record):
    slowdowns = {}
    for name, make in MODELS.items():
        model = make()
        in_order = median_time(build_and_solve, model)
        slowdowns[name] = median_time(build_and_solve, shuffled(model)) / in_order
    record_slowdowns(record, "with shuffled states, over the model's own time", slowdowns, 2)


def time_within(limit, call):
    """Return the time of a call, or infinity if it has to be interrupted."""
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, limit)
        took = median_time(call, rounds=1)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        if signal.setitimer(signal.ITIMER_REAL, 0)[0]:
            raise  # time was left, so this is a real Ctrl-C
        return math.inf
    finally:
        signal.signal(signal.SIGALRM, previous)
    return took


def test_auto_is_close_to_the_best_named_method(record):
    slowdowns = {}
    for name, make in TEXTBOOK.items():
        mdp = MDP.from_pairs(*make())
        auto = median_time(solve, mdp, "auto", TOL)
        best = 2 * auto  # a method that takes longer is cut off
        for method in NAMED_METHODS:
            call = functools.partial(solve, mdp, method, TOL)
            best = min(best, statistics.median(time_within(best, call) for _ in range(3)))
        slowdowns[name] = auto / best
    record_slowdowns(record, "`auto`, over the best named method's time", slowdowns, 1.5)


@pytest.mark.parametrize("name", SWEPT)
def test_one_sweep(name, race):
    """The peer's rows are by action, which makes its maximum quickest. It finds no policy."""
    model = SWEPT[name]()
    mdp = MDP.from_pairs(*model)
    by_action = np.argsort(model.actions, kind="stable")
    stacked, rewards = model.transitions[by_action], model.rewards[by_action]
    values = np.random.default_rng(0).random(mdp.n_states)

    def peer():
        q = stacked @ (model.discount * values)
        q += rewards
        return q.reshape(mdp.n_actions, -1).max(axis=0)

    def check(ours, theirs):
        np.testing.assert_allclose(ours[0], theirs, atol=1e-14)
        size = 12 * stacked.nnz + 16 * rewards.size
        return lambda took: (
            f"{size / took / 1e9:.0f} GB/s of CSR; memory gives {read_bandwidth() / 1e9:.0f}"
        )

    race(
        f"`bellman_backup`: {name}",
        lambda: bellman_backup(mdp, values),
        {"SciPy and NumPy": peer},
        check,
        repeats=20,
    )


def solve_in_product_form(model, rows):
    assert solve(MDP.from_pairs(*model, rows=rows), tol=TOL).converged


def test_the_product_form_fits_in_a_gigabyte(record):
    took = median_time(solve_in_product_form, *savings_in_product_form(2000))
    job = "solve_in_product_form(*savings_in_product_form(2000))"
    peak = peak_megabytes("from benchmarks.test_mdp import *", job)
    note = f"the memory includes the user's arrays; {at_most(peak, 1000, ' MB')}"
    work = "savings with 2,000 asset levels, in product form"
    record(work, f"{seconds(took)}, {peak:,.0f} MB", note=note)


def test_a_sweep_is_linear_up_to_ten_million_states(record):
    costs = []
    for side in (316, 1000, 3163):
        mdp = MDP(*goal_grid_by_action(side))
        took = median_time(bellman_backup, mdp, np.zeros(side * side), rounds=9)
        costs.append(f"{took / side**2 * 1e9:.1f} ns at {side**2 / 1e6:.2g} M")
    record("a sweep of the grid, for each state", ", ".join(costs))
    start = time.perf_counter()
    assert solve(mdp, tol=TOL).converged
    took = time.perf_counter() - start
    del mdp
    job = "data = goal_grid_by_action(3163)\nassert solve(MDP(*data), tol=TOL).converged"
    peak = peak_megabytes("from benchmarks.test_mdp import *", job)
    note = f"the memory includes the user's matrices; {at_most(peak, 6000, ' MB')}"
    record("solving a grid of ten million states", f"{seconds(took)}, {peak:,.0f} MB", note=note)
