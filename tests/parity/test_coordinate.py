import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import softmax

from steepest._backends import coordinate
from steepest._backends.coordinate import Aim, PathOptions, Paths, Quadratic
from steepest._backends.coordinate.reference import absorbed
from tests.parity.harness import ENGINES, accumulated, assert_parity, running_on

FORMS = [np.asarray, np.float32, sp.csr_array, lambda X: sp.csr_array(X, dtype=np.float32)]
EPS = np.finfo(np.float64).eps


def matrix(rng, n_rows, n_columns):
    """The columns are from empty to full."""
    shape = n_rows, n_columns
    return (rng.normal(size=shape) + 1) * (rng.random(shape) < np.linspace(0, 1, n_columns))


def columns_of(X):
    if sp.issparse(X):
        return coordinate.sparse_columns(X)
    return coordinate.dense_columns(X, np.full(X.shape[1], 0.5))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(1, 1), (37, 9), (2001, 220)])
def test_products(form, shape, rng):
    X = form(matrix(rng, *shape))
    vectors, factors = rng.normal(size=(2, shape[1])), rng.normal(size=(2, shape[0]))

    def call():
        columns = columns_of(X)
        products = columns.multiply(vectors), columns.multiply_transposed(factors)
        return *products, columns.squares(factors[0] ** 2), columns.absolute_sums(factors[0] ** 2)

    assert_parity(call, accumulated(max(shape)))


def test_a_view_of_some_columns_keeps_the_whole_alive(rng, backend):
    X, chosen = matrix(rng, 50, 9), np.array([7, 0, 3])
    view = columns_of(sp.csr_array(X)).some_columns(chosen)
    vectors, factors = rng.normal(size=(2, 3)), rng.normal(size=(2, 50))
    np.testing.assert_allclose(view.multiply(vectors), vectors @ X[:, chosen].T, atol=1e-13)
    np.testing.assert_allclose(
        view.multiply_transposed(factors), factors @ X[:, chosen], atol=1e-13
    )


@pytest.mark.parametrize("form", FORMS[::3])
@pytest.mark.parametrize("n_scores", [1, 3])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_newton_step(form, n_scores, positive, fit_intercept, rng):
    X, weights = form(matrix(rng, 70, 8)), rng.random(70)
    probabilities = softmax(rng.normal(size=(3, 70)), axis=0) if n_scores > 1 else None
    factors = rng.normal(size=(n_scores, 70))
    slopes = np.column_stack([columns_of(X).multiply_transposed(factors), factors.sum(axis=1)])
    start = rng.random((n_scores, 9))
    # With all of softmax's intercepts free, the minimum would not be unique.
    places = [j for j in range(start.size) if j % 9 < 8 or (fit_intercept and n_scores == 1)]

    def call():
        model = start.copy()
        quadratic = Quadratic(1.0, slopes, weights, probabilities)
        aim = Aim(1e-20, 0, 1000)
        columns_of(X).newton_step(quadratic, (1, 4, positive), np.array(places), model, aim)
        return np.float32(model)

    # The native Hessian is of columns rounded to float32.
    assert_parity(call, accumulated(70))


@pytest.mark.parametrize("form", FORMS[::3])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_paths(form, positive, fit_intercept, rng):
    X = form(matrix(rng, 60, 12))
    targets, weights = rng.normal(size=(2, 60)), rng.integers(0, 3, (2, 60)).astype(float)
    l1 = np.array([[30.0, 8, 1], [9, 3, 0]])
    paths = Paths(targets, weights, l1, np.ones((2, 3)), np.zeros((2, 12)))
    options = PathOptions(fit_intercept, positive, 0.0, 100, 0)

    def call():
        models, _, _, converged = columns_of(X).lasso_paths(paths, options, None)
        errors, *_ = columns_of(X).lasso_paths(paths, options, 2 - weights)
        return models, errors, converged

    # Both stop at a gap below 1e-12, and with l2 = 1 a model is within sqrt(2 gap) of the best.
    assert_parity(call, 2 * np.sqrt(2e-12) / EPS)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_step_on_many_near_copies_meets_the_optimality_conditions(positive, fit_intercept, rng):
    """The Hessian is too large to form, so the rows are copied and neighbours are found."""
    n_rows, n_columns, l1, l2 = 3001, 2100, 0.3, 0.01
    shares = 1 / np.arange(1, n_columns // 3 + 1) + 0.004
    words = rng.random((n_rows, len(shares))) < shares
    rows, columns = np.nonzero(np.tile(words, 3))
    values = (1 + rng.random(len(rows)) / 10) * (rng.random(len(rows)) < 0.97)
    X = sp.csr_array((values, (rows, columns)), (n_rows, n_columns))
    weights = rng.random(n_rows) * (rng.random(n_rows) < 0.9)
    factors = weights * rng.normal(size=n_rows)
    slopes = np.append(X.T @ factors, factors.sum())[None]

    def call():
        model = np.zeros_like(slopes)
        quadratic = Quadratic(1.0, slopes, weights, None)
        places = np.arange(n_columns + fit_intercept)
        aim = Aim(1e-16, 0, 1000)
        columns_of(X).newton_step(quadratic, (l1, l2, positive), places, model, aim)
        return model[0, :-1], model[0, -1]

    for engine in (engine for engine in ENGINES if engine[0] == "native"):
        with running_on(*engine):
            coef, intercept = call()
        derivatives = factors + weights * (X @ coef + intercept)
        pulls = -X.T @ derivatives - l2 * coef
        resisted = np.where(coef, l1 * np.sign(coef), absorbed(pulls, l1, positive))
        # The Hessian is in float32, so a few of its roundings of the first slopes remain.
        allowed = 8 * np.finfo(np.float32).eps * np.abs(slopes).max()
        assert np.abs(pulls - resisted).max() < allowed
        assert abs(derivatives.sum()) * fit_intercept < allowed
        assert coef.min() >= 0 or not positive
