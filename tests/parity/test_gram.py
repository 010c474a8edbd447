import numpy as np
import pytest
from numpy.testing import assert_array_equal

import steepest
from steepest._backends.gram import shifted_gram
from tests.parity.harness import ENGINES, assert_parity, running_on

LAYOUTS = {"C": np.array, "F": np.asfortranarray, "reversed": lambda X: X[::-1, ::-1]}
PRECISIONS = [(np.float32, np.float32), (np.float32, np.float64), (np.float64, np.float64)]


@pytest.mark.parametrize(("stored", "multiplied"), PRECISIONS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(1, 1), (9000, 3), (193, 47), (1700, 96), (200, 331)])
def test_shifted_gram(rng, stored, multiplied, layout, shape):
    X = LAYOUTS[layout](rng.normal(5, 1, shape).astype(stored))
    extra = LAYOUTS[layout](rng.normal(5, 1, (len(X), 3)))
    shift, roots = rng.normal(4, 1, shape[1] + 3).astype(multiplied), rng.random(len(X))
    assert_parity(lambda: shifted_gram(X, shift[:-3]).astype(multiplied))
    assert_parity(lambda: shifted_gram(X, shift, roots, extra).astype(multiplied))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("density", [0, 0.05, 0.4])
def test_skipping_zeros_changes_no_sum(rng, dtype, density):
    X = (rng.integers(-9, 9, (500, 301)) * (rng.random((500, 301)) < density)).astype(dtype)
    assert_parity(lambda: shifted_gram(X, np.zeros(301, dtype)), 0)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_reaches_the_diagonal_even_without_weight(engine, value):
    X, roots = np.zeros((300, 221)), np.ones(300)
    X[250, [2, 220]] = value
    roots[250] = 0
    with running_on(*engine):
        diagonal = shifted_gram(X, np.zeros(221), roots).diagonal()
    assert_array_equal(np.flatnonzero(~np.isfinite(diagonal)), [2, 220])


def test_threads_that_share_a_table_give_the_same_sums(rng):
    X = rng.integers(-2, 3, (1100, 900)).astype(np.float32)
    with steepest.config_context(n_threads=64):
        gram = shifted_gram(X, np.zeros(900, np.float32))
    assert_array_equal(gram[-1, :-1], X.sum(axis=0))
    assert_array_equal(gram[:-1, :-1], X.T @ X)


@pytest.mark.parametrize("n_threads", [3, 16, 64])
@pytest.mark.parametrize("order", ["C", "F"])
def test_many_threads_give_the_same_sums_from_low_blocks(n_threads, order, rng):
    values = rng.integers(-2, 3, (33_001, 190)) * (rng.random((33_001, 1)) < 0.7)
    X = np.asarray(values, np.float64, order=order)
    with steepest.config_context(n_threads=n_threads):
        gram = shifted_gram(X, np.zeros(190))
    assert_array_equal(gram[:-1, :-1], X.T @ X)
