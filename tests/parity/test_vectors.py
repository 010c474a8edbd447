import numpy as np
import pytest
from scipy.special import expit, kl_div

import steepest
from steepest._backends import vectors
from tests.parity.harness import assert_parity

SHAPES = [(0, 3), (3, 0), (1, 1), (7, 3), (70_001, 1), (20_000, 5), (5, 20_000), (300, 400)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n_threads", [1, 3, 64])
def test_arithmetic_broadcasts_in_any_order(shape, n_threads, rng, backend):
    a, b = rng.normal(size=shape), rng.normal(size=shape[::-1]).T[::-1]
    row, column = rng.normal(size=shape[1]), rng.normal(size=(shape[0], 1))
    with steepest.config_context(n_threads=n_threads):
        np.testing.assert_array_equal(vectors.multiply(b, column), b * column)
        np.testing.assert_allclose(vectors.column_dots(a, b), (a * b).sum(axis=0), atol=1e-10)
        np.testing.assert_allclose(vectors.column_dots(b, 2.0), 2 * b.sum(axis=0), atol=1e-10)
        expected = b * row + column * a
        assert vectors.combine(b, row, column, a, out=b) is b
    np.testing.assert_allclose(b, expected, atol=1e-14)


def test_every_backend_combines_alike(rng):
    a, b = rng.normal(size=(2, 50, 3))
    assert_parity(lambda: (vectors.combine(a, 2.0, b, a), vectors.column_dots(a, b)))


@pytest.mark.parametrize("n_threads", [1, 3])
def test_absolute_sums_and_log_losses(n_threads, rng, backend):
    scores = rng.normal(size=(50_001, 3)) * 10 ** rng.uniform(-3, 3, size=(50_001, 3))
    targets = rng.choice([-1.0, 1.0], size=scores.shape)
    with steepest.config_context(n_threads=n_threads):
        assert vectors.absolute_sum(scores.T) == pytest.approx(np.abs(scores).sum(), rel=1e-12)
        losses, derivatives = vectors.log_loss_terms(scores, targets)
    np.testing.assert_allclose(losses, np.logaddexp(0, -targets * scores), 1e-13, 1e-300)
    np.testing.assert_allclose(derivatives, -targets * expit(-targets * scores), 1e-13, 1e-300)


@pytest.mark.parametrize("n_threads", [1, 16])
def test_the_gaps_of_the_log_loss_are_divergences(n_threads, rng, backend):
    scores = rng.normal(size=(5001, 3)) * 10 ** rng.uniform(-3, 2, size=(5001, 3))
    targets = rng.choice([-1.0, 1.0], size=scores.shape)
    chances = rng.choice([0, 1e-9, 0.3, 0.999], size=scores.shape)
    with steepest.config_context(n_threads=n_threads):
        gaps = vectors.log_loss_gaps(scores, -targets * chances, targets)
    margins = targets * scores
    expected = kl_div(chances, expit(-margins)) + kl_div(1 - chances, expit(margins))
    np.testing.assert_allclose(gaps, expected, 1e-10, 1e-14)


def test_shapes_that_do_not_fit_are_refused(backend):
    with pytest.raises(ValueError, match="shape"):
        vectors.multiply(np.ones((3, 2)), 1.0, out=np.empty((4, 2)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_scan_finds_one_bad_value_anywhere(dtype, bad, backend):
    values = np.full(200_003, np.finfo(dtype).max)
    with steepest.config_context(n_threads=3):
        assert vectors.all_finite(values)
        for place in (0, 66_667, 100_000, -1):
            spoilt = values.copy()
            spoilt[place] = bad
            assert not vectors.all_finite(spoilt)
