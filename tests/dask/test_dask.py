import itertools

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import steepest
from steepest import dask as sd

CUTS = (70, 0, 1, 229, *[25] * 12)  # uneven, empty, and more than one level of the tree
RNG = np.random.default_rng(0)
DENSE = RNG.normal(size=(600, 6)) * [1, 2, 3, 4, 5, 0] + RNG.integers(3, size=(600, 1)) * 9 + 100
SPARSE = sp.csr_array(
    RNG.random((600, 900)) * (RNG.random((600, 900)) < 0.05) * (np.arange(900) % 3 == 0)
)
WEIGHTS = np.r_[np.zeros(71), RNG.random(529)]

pytestmark = pytest.mark.usefixtures("in_this_thread")


def lazy(X, known=True):
    starts = np.cumsum([0, *CUTS])
    blocks = [
        da.from_delayed(
            dask.delayed(X[a:b]),
            (b - a if known else np.nan, *X.shape[1:]),
            meta=X[:0, :0] if sp.issparse(X) else X[:0],
        )
        for a, b in itertools.pairwise(starts)
    ]
    return da.concatenate(blocks, allow_unknown_chunksizes=True)


def targets(X, n_classes=None):
    y = X @ np.sin(np.arange(X.shape[1])) + np.random.default_rng(1).normal(size=600)
    return (
        y if n_classes is None else np.array(list("abc"))[y.argsort().argsort() * n_classes // 600]
    )


@pytest.mark.parametrize("X", [DENSE, SPARSE], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (sd.Ridge(tol=1e-8), None),
        (sd.Ridge(positive=True, tol=1e-8), None),
        (sd.Ridge(2, fit_intercept=False, solver="sparse_cg", tol=1e-10), None),
        (sd.LogisticRegression(tol=1e-6), 2),
        (sd.LogisticRegression(C=3, class_weight="balanced", tol=1e-6), 3),
    ],
)
def test_linear_models_equal_the_fit_on_one_machine(model, n_classes, X):
    y = targets(X, n_classes)
    found = clone(model).fit(lazy(X, known=False), da.from_array(y, 111), WEIGHTS)
    expected = model.to_local().fit(X, y, WEIGHTS)
    assert_allclose(found.coef_, expected.coef_, atol=2e-5)
    predictions = found.predict(lazy(X, known=False))
    assert dask.is_dask_collection(predictions)
    assert predictions.compute().tolist() == pytest.approx(found.to_local().predict(X).tolist())
    assert found.score(lazy(X), y, WEIGHTS) == pytest.approx(
        expected.score(X, y, WEIGHTS), abs=1e-4
    )
    assert (
        type(found.to_local()) is type(expected) is getattr(steepest.linear, type(model).__name__)
    )


@pytest.mark.parametrize(("n_classes", "C"), [(2, 1), (3, 1), (2, 1e6)])
def test_wide_rows_lose_nothing_to_their_float32_copy(n_classes, C):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(600, 8)) @ rng.normal(size=(8, 260)) + 0.1 * rng.normal(size=(600, 260))
    y, X = targets(X / 20, n_classes), X * np.geomspace(1e-3, 1e3, 260) + 1e4
    X[:, 5] = 7
    model = sd.LogisticRegression(C=C, tol=1e-6, max_iter=300)
    found, expected = clone(model).fit(da.from_array(X, (250, -1)), y), model.to_local().fit(X, y)
    assert_allclose(found.to_local().predict_proba(X), expected.predict_proba(X), atol=1e-4)


def test_several_targets_with_no_penalty_from_a_frame():
    frame, y = pd.DataFrame(DENSE, columns=list("abcdef")), np.c_[targets(DENSE), DENSE[:, 0] * 1e6]
    found = sd.Ridge(0).fit(dd.from_pandas(frame, 3), dd.from_pandas(pd.DataFrame(y), 2))
    assert_allclose(
        found.predict(dd.from_pandas(frame, 2)).compute(),
        steepest.linear.Ridge(0).fit(DENSE, y).predict(DENSE),
        rtol=1e-6,
        atol=1e-6,
    )
    assert found.feature_names_in_.tolist() == list("abcdef")


@pytest.mark.parametrize(
    ("X", "solver"), [(DENSE, "auto"), (DENSE, "randomized"), (SPARSE, "arpack")]
)
def test_principal_components(X, solver):
    found = sd.PCA(2, svd_solver=solver, random_state=0).fit(lazy(X))
    expected = steepest.reduction.PCA(2, random_state=0).fit(X)
    assert_allclose(found.explained_variance_ratio_, expected.explained_variance_ratio_)
    assert_allclose(found.transform(lazy(X)).compute(), expected.transform(X), atol=1e-7)


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_mixtures(kind):
    found = sd.GaussianMixture(3, covariance_type=kind, random_state=0).fit(
        lazy(DENSE, known=False)
    )
    expected = clone(found).to_local().fit(DENSE)
    assert_allclose(found.covariances_, expected.covariances_, atol=1e-8)
    assert_array_equal(found.predict(lazy(DENSE)).compute(), expected.predict(DENSE))
    assert found.bic(lazy(DENSE)) == pytest.approx(expected.bic(DENSE))


def test_nothing_is_computed_until_it_is_asked_for():
    model, broken = (
        sd.Ridge().fit(DENSE, targets(DENSE)),
        lazy(DENSE).map_blocks(lambda _: 1 / 0, meta=DENSE[:0]),
    )
    predictions = model.predict(broken)
    with pytest.raises(ZeroDivisionError):
        predictions.compute()


@pytest.mark.parametrize(
    ("model", "X", "y", "message"),
    [
        (sd.Ridge(), DENSE, np.ones(599), "y has 599 rows, but X has 600"),
        (sd.Ridge(), np.where(DENSE > 130, np.nan, DENSE), np.ones(600), "X contains NaN"),
        (sd.Ridge(), DENSE, None, "y is None"),
        (sd.LogisticRegression(), DENSE, np.ones(600), "1 class"),
        (sd.LogisticRegression(l1_ratio=1), DENSE, np.arange(600) % 2, "l1_ratio must be 0"),
        (sd.GaussianMixture(), SPARSE, None, "must be dense"),
    ],
)
def test_bad_input_is_named(model, X, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(lazy(X), y)


def test_a_vectoriser_uses_the_hooks_of_its_subclass():
    class Stemmed(sd.HashingVectorizer):
        def build_analyzer(self):
            analyze = super().build_analyzer()
            return lambda doc: [term[:3] for term in analyze(doc)]

    texts, model = ["running runs", "walked"], Stemmed(n_features=64)
    expected = steepest.text.HashingVectorizer(n_features=64).transform(["run run", "wal"])
    lazy = model.transform(db.from_sequence(texts, npartitions=2))
    for found in (lazy.compute(), model.transform(texts), model.to_local().transform(texts)):
        assert_array_equal(found.toarray(), expected.toarray())


def test_a_subclass_may_put_a_mixin_first():
    class Mixin:
        pass

    class Mixed(Mixin, sd.Ridge):
        pass

    X, y = da.from_array(DENSE, (300, 6)), da.from_array(DENSE[:, 0], 300)
    assert_allclose(Mixed().fit(X, y).predict(X), sd.Ridge().fit(X, y).predict(X))
