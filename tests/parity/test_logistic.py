import numpy as np
import pytest
from scipy.special import softmax

from steepest._backends import logistic
from tests.parity.harness import accumulated, assert_parity

LAYOUTS = [np.asarray, np.asfortranarray, lambda X: X[::-1, ::-1], np.float32]


def probabilities(rng, n_scores, n_rows):
    return softmax(rng.normal(size=(n_scores + (n_scores == 1), n_rows)), axis=0)[:n_scores]


@pytest.mark.parametrize("shape", [(1, 1), (7, 17), (301, 70), (1100, 130)])
@pytest.mark.parametrize(("n_scores", "layout"), list(zip([1, 3, 5, 12], LAYOUTS, strict=True)))
def test_products(shape, n_scores, layout, rng):
    X, means = layout(rng.normal(size=shape) + 5), np.full(shape[1], 5.0)
    vectors, factors = rng.normal(size=(n_scores, shape[1])), rng.normal(size=(n_scores, shape[0]))
    rows = rng.normal(size=n_scores), probabilities(rng, n_scores, shape[0]), rng.random(shape[0])
    assert_parity(
        lambda: (
            logistic.centred_scores(X, means, vectors),
            logistic.centred_sums(X, means, factors),
            logistic.centred_sums(X, means, factors, squared=True),
            np.column_stack(logistic.hessian_product(X, means, vectors, *rows)),
        )
    )
    padded = logistic.padded_zeros(*shape)
    padded[: shape[0], : shape[1]] = X - means
    wide = rng.normal(size=(n_scores, padded.shape[1]))
    assert_parity(
        lambda: np.float32(np.column_stack(logistic.hessian_product(padded, None, wide, *rows)))
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_columns", [1, 21, 70, 130])
def test_a_sampled_gram_matrix_solves_its_equations(dtype, n_columns, rng):
    X, shift = rng.normal(size=(500, n_columns)).astype(dtype) + 2, np.full(n_columns, 2.0)
    rows, roots = rng.integers(0, 500, 400), rng.random(400)
    sides = rng.normal(size=(3, n_columns + 1)).astype(dtype)

    def call():
        gram = logistic.sampled_gram(X, shift, rows, roots)
        upper, is_definite = logistic.upper_factor(np.triu(gram))
        solutions = sides.copy()
        logistic.solve_factored([upper] * 3, list(solutions))
        assert is_definite
        assert not logistic.upper_factor(-gram)[1]
        assert not logistic.sampled_gram(X, shift, rows[:0], roots[:0]).any()
        np.testing.assert_allclose(solutions @ gram, sides, atol=1e-4)
        return gram, upper, solutions

    assert_parity(call, accumulated(400))


@pytest.mark.parametrize("layout", LAYOUTS[:3])
@pytest.mark.parametrize("shape", [(1, 1), (5, 3), (2000, 7)])
def test_softmax_terms(shape, layout, rng):
    scores, targets = layout(30 * rng.normal(size=shape)), rng.integers(0, shape[1], shape[0])
    assert_parity(lambda: logistic.softmax_terms(scores, targets))
