import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from steepest._backends import labels
from tests.parity.harness import accumulated, assert_parity

shapes = pytest.mark.parametrize("shape", [(0, 3), (1, 2), (9000, 2), (700, 23), (20, 5000)])


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize(("n_labels", "share"), [(1, 1), (3, 0), (40, 0.002), (40, 0.2)])
def test_label_gains(rng, index_type, n_labels, share):
    presence = sp.random_array((1000, 300), density=0.1, format="csr", random_state=rng) > 0
    presence.indices = rng.permutation(300)[presence.indices].astype(index_type)
    by_label = sp.random_array((n_labels, 1000), density=share, format="csr", random_state=rng)
    priors = rng.random(n_labels)
    assert_parity(lambda: labels.label_gains(presence, by_label, priors), accumulated(1000))


@pytest.mark.parametrize(("term", "text", "weight"), [(2, 0, 1), (-1, 0, 1), (0, 2, 1), (0, 0, 0)])
def test_label_gains_refuses_what_does_not_fit(term, text, weight):
    presence, by_label = sp.eye_array(2, format="csr"), sp.eye_array(2, format="csr")
    presence.indices[0], by_label.indices[0], by_label.data[0] = term, text, weight
    with pytest.raises(ValueError, match=r"out of range|not positive"):
        labels.label_gains(presence, by_label, np.ones(2))


def evidence(rng, shape):
    return rng.normal(size=shape), rng.dirichlet(np.ones(shape[1]), shape[0]), rng.random(shape[0])


@shapes
@pytest.mark.parametrize("slope", [3.0, 900.0])
def test_curve_losses(rng, shape, slope):
    arrays = *evidence(rng, shape), rng.normal(size=shape[1])
    slopes, tolerance = slope * rng.random(shape[1]), accumulated(1 + shape[0] * shape[1])
    assert_parity(lambda: labels.logistic_curve_loss(*arrays, slopes), tolerance)
    assert_parity(lambda: labels.softmax_curve_loss(*arrays, slope, 0.4), tolerance)


def test_the_derivatives_of_curve_losses_match_finite_differences(rng):
    arrays = evidence(rng, (30, 4))

    def logistic(point):
        return labels.logistic_curve_loss(*arrays, point[4:], np.exp(point[:4]))

    def softmax(point):
        return labels.softmax_curve_loss(*arrays, point[2:], *np.exp(point[:2]))

    for sums, size in [(logistic, 8), (softmax, 6)]:
        point = rng.normal(size=size)
        assert_allclose(sums(point)[1:], approx_fprime(point, sums)[0], atol=1e-4)
