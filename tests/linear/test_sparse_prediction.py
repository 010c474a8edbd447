"""Prediction from sparse rows, whose kernel does the checking."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from steepest.linear import Ridge


@pytest.fixture(params=[1, 3], ids=["one target", "three"])
def model(request, rng):
    fitted = Ridge().fit(rng.normal(size=(20, 4)), rng.normal(size=(20, request.param)))
    fitted.coef_[..., 2] = 0
    return fitted


@pytest.fixture
def rows():
    """Unsorted, with a repeated column, and long enough for the kernel of many scores."""
    return sp.csr_array((np.arange(40.0), np.tile([3, 0, 2, 3], 10), np.arange(0, 41, 4)), (10, 4))


def test_repeated_entries_add_up(model, rows, backend):
    assert_allclose(model.predict(rows), model.predict(rows.toarray()))


@pytest.mark.parametrize(
    ("part", "place", "value", "message"),
    [
        ("indices", 5, 4, "the index 4, out of range"),
        ("indices", 5, -1, "the index -1, out of range"),
        ("indptr", 1, 99, "indptr must be"),
        ("indptr", 0, -4, "indptr must be"),
        ("indptr", -1, 99, "indptr ends at 99"),
        ("data", 2, np.nan, "NaN"),
        ("data", 2, np.inf, "infinity"),
    ],
)
def test_a_damaged_matrix_is_refused_by_name(model, rows, part, place, value, message, backend):
    getattr(rows, part)[place] = value
    with pytest.raises(ValueError, match=message):
        model.predict(rows)
