"""The usual forms of data skip scikit-learn's checks, and get the verdict that those would give."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from steepest._base.draws import random_source
from steepest._validation.data import check_features, check_targets
from steepest._validation.labels import check_labels, class_codes, find_classes
from tests.samples import recent_peer

FRAME = pd.DataFrame({"a": [1.5, 2], "b": [3, 4], "c": [True, False]})


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_features_are_counted_and_must_be_finite(form, dtype):
    estimator = BaseEstimator()
    largest = np.full((3, 2), np.finfo(dtype).max, dtype)
    for X in (np.ones((3, 2), dtype), largest):
        assert check_features(estimator, form(X), reset=True).dtype == dtype
        assert estimator.n_features_in_ == 2
    with pytest.raises(ValueError, match="expecting 2 features"):
        check_features(estimator, form(np.ones((3, 3), dtype)), reset=False)
    for bad in (np.nan, np.inf):
        with pytest.raises(ValueError, match=r"NaN|infinity"):
            check_features(estimator, form(np.array([[1, bad]], dtype)), reset=True)
    with pytest.raises(ValueError, match="0 sample"):
        check_features(estimator, form(np.ones((0, 2), dtype)), reset=True)


@pytest.mark.parametrize("y", [[True, False], [3, 4], [0.5, 1e308], [[1, 2], [3, 4]]])
def test_targets_become_float64(y):
    checked = check_targets(np.array(y), 2, several=True)
    assert checked.dtype == np.float64
    assert_array_equal(checked, y)


@pytest.mark.parametrize("y", [[0.5, 1.0], [np.nan, 1.0], [np.inf, 1.0], [1, 2, 3]])
def test_bad_labels_are_refused(y):
    with pytest.raises(ValueError, match=r"continuous|NaN|infinity|inconsistent"):
        check_labels(np.array(y), 2)


@pytest.mark.parametrize(
    "X",
    [
        FRAME,
        FRAME.astype(np.float32),
        FRAME.astype({"a": np.float32, "b": np.int8}),
        FRAME.astype({"b": "Int64"}),
        FRAME.set_axis(range(3), axis=1),
        pytest.param(pl.DataFrame({"a": [1.5, 2.0], "b": [3, 4]}), marks=recent_peer),
        pytest.param(pl.DataFrame({"a": np.ones(2, np.float32)}), marks=recent_peer),
        [[1, 2], [3, 4]],
        [np.ones(2, np.float32)],
        np.eye(2, dtype=bool),
        np.eye(2, dtype=np.float16),
        np.eye(2, dtype=np.int8),
    ],
)
def test_features_are_converted_and_recorded_as_scikit_learn_would(X):
    ours, theirs = BaseEstimator(), BaseEstimator()
    ours.feature_names_in_ = np.array(["stale"], dtype=object)
    expected = validate_data(theirs, X, dtype=[np.float64, np.float32])
    for reset in (True, False):
        assert_array_equal(check_features(ours, X, reset=reset), expected, strict=True)
    np.testing.assert_equal(vars(ours), vars(theirs))


def test_the_names_of_columns_are_compared():
    estimator = BaseEstimator()
    check_features(estimator, FRAME, reset=True)
    with pytest.raises(ValueError, match="same order"):
        check_features(estimator, FRAME[["b", "a", "c"]], reset=False)
    with pytest.warns(UserWarning, match="feature names"):
        check_features(estimator, np.ones((1, 3)), reset=False)


@pytest.mark.parametrize(
    "form", [list, np.array, pd.Series, lambda y: pd.Series(y, dtype="category")]
)
@pytest.mark.parametrize("y", [[2, 0, 2, 2], [-1, 1, 1], [10**12, 0, 0], ["b", "a", "b"]])
def test_classes_are_sorted_and_codes_index_them(form, y):
    labels = check_labels(form(y), len(y))
    classes = find_classes(labels)
    assert classes.tolist() == sorted(set(y))
    assert classes[class_codes(labels, classes)].tolist() == y


@pytest.mark.parametrize("seed", [0, 2**32 - 1])
def test_a_seed_gives_numpys_own_source(seed):
    source = random_source(seed)
    assert b"steepest" not in pickle.dumps(source)
    assert_array_equal(source.normal(size=5), np.random.RandomState(seed).normal(size=5))
