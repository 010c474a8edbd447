import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest._backends.sparse import pack
from steepest._base.monitor import Monitor
from steepest._linalg.centred import centred
from steepest.linear._losses.margin import Hinge, Logistic, SquaredHinge, signs_of
from steepest.linear._losses.regression import Squared
from steepest.linear._penalties.elastic import Elastic
from steepest.linear._problem import Problem
from steepest.linear._solvers.base import Settings
from steepest.linear._solvers.dual.descent import DualDescent
from steepest.linear._solvers.dual.targets import one_against_rest, one_score
from steepest.linear._solvers.registry import solve
from tests.linear.topics import topical_rows

SMOOTH = [Squared(), Logistic(), SquaredHinge()]


def descent_of(X, targets, costs, loss, **options):
    return DualDescent(pack(X), (*X.shape, X.nnz), targets, costs, loss, **options)


def problem_of(X, y, loss, penalty):
    weights = np.arange(len(y)) % 3 * 1.0
    return Problem(centred(X, weights), signs_of(y, y.max() + 1), weights, loss, penalty)


def solved(problem, solver="dual_cd", start=None):
    return solve(problem, Settings(solver, max_iter=20_000), start, Monitor())


def objective(problem, found):
    scores = problem.matrix.X @ found.coef.T + found.intercept
    losses = problem.loss.value(scores, problem.targets)
    return problem.weights @ losses + problem.penalty.value(found.coef.T)


@pytest.mark.parametrize("loss", SMOOTH, ids=lambda loss: loss.name)
def test_the_slopes_vanish_for_rows_with_several_labels(loss, rng):
    X, _ = topical_rows(rng, 2, 1500, density=0.15)
    labels = rng.random((1500, 11)) < 0.1
    costs, factors = rng.integers(0, 3, 1500) / 2, rng.uniform(0.5, 3, 11)
    targets = one_against_rest(sp.csr_array(labels), 11, factors)
    found = descent_of(X, targets, costs, loss).run(1e-10, 500, 0)
    slopes = loss.derivative(X @ found.coef.T + found.intercept, 2.0 * labels - 1)
    slopes *= costs[:, None] * np.where(labels, factors, 1)
    assert found.converged
    assert_allclose(X.T @ slopes, -found.coef.T, atol=1e-3)
    assert_allclose(slopes.sum(axis=0), 0, atol=2e-2)


@pytest.mark.parametrize("loss", [Logistic(), Hinge(), SquaredHinge()], ids=lambda loss: loss.name)
def test_a_label_of_no_row_or_of_every_row(loss, rng):
    X, y = topical_rows(rng, 2)
    labels = sp.csr_array(np.column_stack([y, 0 * y, 0 * y + 1]))
    found = descent_of(X, one_against_rest(labels, 3), np.full(400, 0.1), loss).run(1e-6, 500, 0)
    assert found.converged
    assert not found.coef[1:].any()
    assert found.intercept[1] <= -1 <= 1 <= found.intercept[2]


def test_many_classes_give_the_same_bits_on_any_number_of_threads(rng):
    X, y = topical_rows(rng, 30, 1500, density=0.15)
    descent = descent_of(X, one_against_rest(y, 30), np.ones(1500), SquaredHinge())
    found = []
    for n_threads in (1, 3):
        with steepest.config_context(n_threads=n_threads):
            found.append(descent.run(1e-2, 100, 0, dtype=np.float32, exact=False))
    assert found[0].converged
    assert_array_equal(found[0].coef, found[1].coef)


def test_kept_duals_resume_a_solve(rng):
    X, y = topical_rows(rng, 5)
    descent = descent_of(X, one_against_rest(y, 5), np.ones(400), Hinge())
    duals = np.zeros((400, 5))
    first = descent.run(1e-8, 1000, 0, duals=duals)
    second = descent.run(1e-6, 1000, 1, duals=duals, intercepts=first.intercept)
    assert_allclose(X.T @ duals, second.coef.T, atol=1e-9)
    assert second.converged
    assert second.n_iter == 1 < first.n_iter


def test_regression_targets_far_below_float32s_range(rng):
    X, _ = topical_rows(rng, 2, 1500, density=0.15)
    y = rng.normal(size=1500)
    plain, tiny = (
        descent_of(X, one_score(scale * y), np.ones(1500), Squared()).run(1e-10, 100, 0).coef
        for scale in (1, 1e-60)
    )
    assert_allclose(tiny * 1e60, plain, atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_two_methods_agree_on_the_hinge_with_a_free_intercept(form, n_classes, rng):
    X = rng.normal(size=(120, 5))
    y = (X[:, :n_classes] + rng.normal(size=(120, n_classes))).argmax(axis=1)
    problem = problem_of(form(X + np.array([0, 0, 0, 1, 1e6])), y, Hinge(), Elastic(l2=3.0))
    dual, interior = solved(problem), solved(problem, "interior_point")
    assert dual.converged
    assert interior.converged
    assert objective(problem, dual) == pytest.approx(objective(problem, interior), 2e-8)


@pytest.mark.parametrize("penalty", [Elastic(0.5, 1), Elastic(0, 1, True), Elastic(0.5, 1, True)])
@pytest.mark.parametrize("loss", [Logistic(), SquaredHinge()], ids=lambda loss: loss.name)
def test_the_proximal_form_stops_at_a_fixed_point(loss, penalty, rng):
    X, y = topical_rows(rng, 3)
    problem = problem_of(X, y, loss, penalty)
    found = solved(problem)
    slopes = loss.derivative(X @ found.coef.T + found.intercept, problem.targets)
    stepped = found.coef.T - X.T @ (problem.weights[:, None] * slopes)
    assert_allclose(penalty.prox(stepped, 1), found.coef.T, atol=3e-3)
    assert 0.1 < np.mean(found.coef == 0) < 1


def test_the_hinge_with_an_elastic_net_and_a_bound():
    # The objective is 2 max(1 - w1 + w2, 0) + 0.5 |w|_1 + 3 |w|^2 / 2, which is least at (0.5, 0).
    X, signs = np.array([[1.0, -1], [-1, 1]]), np.array([[1.0], [-1]])
    problem = Problem(centred(X, centre=False), signs, np.ones(2), Hinge(), Elastic(0.5, 3, True))
    assert_allclose(solved(problem, "auto").coef, [[0.5, 0]], atol=1e-6)


@pytest.mark.parametrize("loss", [Logistic(), SquaredHinge()], ids=lambda loss: loss.name)
def test_a_good_start_saves_epochs_and_a_bad_one_costs_few(loss, rng):
    problem = problem_of(*topical_rows(rng, 2), loss, Elastic(l2=1.0))
    cold = solved(problem)
    assert solved(problem, start=cold).n_iter < cold.n_iter / 2
    wild = solved(problem, start=cold._replace(coef=100 * rng.normal(size=cold.coef.shape)))
    assert wild.n_iter < 2 * cold.n_iter
    assert objective(problem, wild) == pytest.approx(objective(problem, cold), 2e-8)
