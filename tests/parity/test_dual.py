import numpy as np
import pytest

from steepest._backends import dual
from steepest._backends.dual import DualProblem, DualState, Schedule, dual_solve
from steepest._backends.sparse import pack
from steepest.linear._solvers.dual.targets import one_against_rest, one_score
from tests.parity.harness import ENGINES, accumulated, assert_parity, running_on
from tests.samples import random_csr

LOSSES = [dual.SQUARED, dual.LOGISTIC, dual.HINGE, dual.SQUARED_HINGE]
N_COLUMNS = 150


def sample(rng, loss, n_rows, n_scores, **penalties):
    X = random_csr(rng, n_rows, N_COLUMNS)
    if n_scores == 1:
        targets = one_score(rng.choice([-1.0, 1.0], n_rows))
    else:
        factors = rng.integers(0, 4, n_scores) / 2
        targets = one_against_rest(rng.integers(0, n_scores, n_rows), n_scores, factors)
    costs = rng.integers(0, 4, n_rows) / 30
    costs[0] = 0.1
    curvatures = X.multiply(X) @ np.ones(N_COLUMNS) + 0.5
    return X, DualProblem(loss, *targets, costs, curvatures, 0.5, **penalties)


def zeros(n_rows, n_scores, dtype=np.float64, order="C"):
    sums = np.zeros((n_scores, N_COLUMNS), dtype, order)
    return DualState(sums, np.zeros(n_scores), np.zeros((n_rows, n_scores)))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("n_scores", "n_parts"), [(1, 1), (1, 2), (1, 5), (11, 1)])
@pytest.mark.parametrize("n_rows", [1, 103])
def test_a_solve_of_a_few_epochs(loss, n_scores, n_parts, n_rows, rng):
    X, problem = sample(rng, loss, n_rows, n_scores, intercept_penalty=0.7)

    def call():
        state = zeros(n_rows, n_scores)
        schedule = Schedule(7, 3, n_parts, share_rows=10, goal=1e-9)
        gaps, objectives, n_epochs = dual_solve(pack(X), problem, schedule, state)
        # A gap is a difference of terms as large as the objective.
        return gaps + objectives, objectives, n_epochs, state

    assert_parity(call, accumulated(4 * n_rows * N_COLUMNS))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("n_scores", "n_parts", "n_hot", "cost"), [(1, 1, 150, 1), (1, 9, 40, 1), (11, 3, 0, 30)]
)
def test_a_few_epochs_of_batches(loss, n_scores, n_parts, n_hot, cost, rng):
    X, problem = sample(rng, loss, 103, n_scores, intercept_penalty=0.7)
    problem = problem._replace(costs=cost * problem.costs)

    def call():
        state = zeros(103, n_scores)
        schedule = Schedule(7, 3, n_parts, goal=1e-9, batch_rows=29, n_hot=n_hot)
        gaps, objectives, n_epochs = dual_solve(pack(X), problem, schedule, state)
        return gaps + objectives, objectives, n_epochs, state

    assert_parity(call, accumulated(4 * 103 * N_COLUMNS))


@pytest.mark.parametrize("loss", [dual.LOGISTIC, dual.HINGE])
@pytest.mark.parametrize("lower", [-0.02, -np.inf])
def test_a_warm_start_with_a_dead_zone(loss, lower, rng):
    X, problem = sample(rng, loss, 103, 3, lower=lower, upper=0.02)
    start = rng.normal(size=(103, 3)) / 20

    def call():
        state = zeros(103, 3)._replace(duals=start.copy())
        return dual_solve(pack(X), problem, Schedule(7, 2), state), state

    assert_parity(call, accumulated(3 * 103 * N_COLUMNS))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("n_scores", "order"), [(1, "C"), (9, "C"), (9, "F")])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_solve_fills_the_callers_model(loss, n_scores, order, dtype, rng):
    X, problem = sample(rng, loss, 53, n_scores)

    def call():
        state = zeros(53, n_scores, dtype, order)
        dual_solve(pack(X), problem, Schedule(7, 2), state)
        return tuple(array.astype(dtype) for array in state)

    assert_parity(call, accumulated(2 * 53))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("n_scores", [1, 3])
@pytest.mark.parametrize(("goal", "exact"), [(1e-3, False), (1e-15, True)])
@pytest.mark.parametrize("batch_rows", [0, 9])
def test_steps_in_float32_reach_the_same_minimum(loss, n_scores, goal, exact, batch_rows, rng):
    X, problem = sample(rng, loss, 53, n_scores, intercept_penalty=0.7)
    schedule = Schedule(
        7, 1000, goal=goal, single=True, exact=exact, batch_rows=batch_rows, n_hot=20
    )
    with running_on("native", None, 1):
        least = dual_solve(pack(X), problem, Schedule(0, 1000), zeros(53, n_scores))[1]
    for engine in ENGINES:
        with running_on(*engine):
            gaps, objectives, _ = dual_solve(pack(X), problem, schedule, zeros(53, n_scores))
        assert (gaps <= max(goal, 1e-13) * objectives).all()
        assert (np.abs(objectives - least) <= gaps + (1e-13 if exact else 1e-6) * least).all()
