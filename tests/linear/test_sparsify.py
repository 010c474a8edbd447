import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

import steepest
from steepest.linear import (
    LinearSVC,
    LogisticRegression,
    LogisticRegressionCV,
    SGDClassifier,
    SGDRegressor,
)

X = np.random.default_rng(0).normal(size=(120, 6))
STREAMS = [
    SGDClassifier(penalty="l1", alpha=0.05, random_state=0),
    SGDRegressor(penalty="l1", alpha=0.05, random_state=0),
]


def labels(n_classes):
    return X[:, :n_classes].argmax(axis=1)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", [*STREAMS, LogisticRegression(), LinearSVC()], ids=repr)
def test_sparse_coefficients_give_the_same_scores_also_from_a_file(model, n_classes, tmp_path):
    model = clone(model).fit(X, labels(n_classes))
    coef = model.coef_.copy()
    expected = (X @ coef.T + model.intercept_).squeeze()
    steepest.save(model.sparsify(), tmp_path / "model")
    for each in model, pickle.loads(pickle.dumps(model)), steepest.load(tmp_path / "model"):
        assert sp.isspmatrix_csr(each.coef_)
        scores = each.decision_function if is_classifier(each) else each.predict
        for rows in X, sp.csr_array(X):
            assert_allclose(scores(rows), expected, atol=1e-12)
        assert_array_equal(each.densify().coef_, coef, strict=True)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("model", STREAMS, ids=repr)
def test_a_stream_goes_on_from_sparse_coefficients(model, form):
    dense = clone(model).fit(X, labels(3))
    sparse = copy.deepcopy(dense).sparsify()
    for each in dense, sparse:
        each.partial_fit(form(X), labels(3))
    assert_array_equal(sparse.coef_, dense.coef_)


@pytest.mark.parametrize("model", [*STREAMS, LogisticRegression()], ids=repr)
def test_a_warm_start_reads_sparse_coefficients(model):
    dense = clone(model).set_params(warm_start=True).fit(X, labels(3))
    sparse = copy.deepcopy(dense).sparsify()
    assert_array_equal(sparse.fit(X, labels(3)).coef_, dense.fit(X, labels(3)).coef_)


@pytest.mark.parametrize("method", ["sparsify", "densify"])
def test_there_must_be_coefficients_to_convert(method):
    with pytest.raises(NotFittedError):
        getattr(LogisticRegressionCV(), method)()
