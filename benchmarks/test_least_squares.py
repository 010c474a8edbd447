import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import linear_model as peer
from sklearn.model_selection import GridSearchCV

from benchmarks.matrices import dense_data
from benchmarks.report import THREADS
from steepest.linear import LinearRegression, Ridge, RidgeCV


def no_worse(X, y, alpha):
    def objective(model):
        return np.sum((model.predict(X) - y) ** 2) + alpha * model.coef_ @ model.coef_

    def check(ours, theirs):
        assert objective(ours) <= objective(theirs) * (1 + 1e-12)

    return check


@pytest.mark.parametrize("copies", [1, 10])
def test_ridge(copies, race, tfidf):
    X, y = sp.vstack([tfidf[0]] * copies, format="csr"), np.tile(tfidf[1], copies)
    race(
        "`Ridge().fit`" + (", ten times the rows" if copies > 1 else ""),
        lambda: Ridge().fit(X, y),
        {"scikit-learn, `lsqr`": lambda: peer.Ridge(solver="lsqr").fit(X, y)},
        no_worse(X, y, 1),
        rounds=15 if copies == 1 else 3,
    )


@pytest.mark.parametrize("grid_search", [False, True])
def test_ridge_cv(grid_search, race, tfidf):
    X, y, alphas = *tfidf[:2], np.logspace(-2, 2, 20)
    search = GridSearchCV(peer.Ridge(solver="lsqr"), {"alpha": alphas}, cv=5, n_jobs=THREADS)
    theirs = search if grid_search else peer.RidgeCV(alphas, cv=5)
    name = f"`GridSearchCV` of `lsqr`, {THREADS} processes" if grid_search else "scikit-learn"

    def check(ours, theirs):
        assert ours.alpha_ == (theirs.best_params_["alpha"] if grid_search else theirs.alpha_)
        assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=1e-4)
        return "the same alpha and score"

    race(
        "`RidgeCV`, 20 alphas from 0.01 to 100, 5 folds",
        lambda: RidgeCV(alphas, cv=5).fit(X, y),
        {name: lambda: theirs.fit(X, y)},
        check,
        peer_rounds=2,
    )


def same_coefficients(ours, theirs):
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=100 * np.finfo(np.float32).eps)


@pytest.mark.parametrize("cls", [LinearRegression, Ridge, RidgeCV])
def test_dense(cls, race):
    X, y = dense_data("float64")
    race(
        f"`{cls.__name__}().fit`, dense 200,000 x 200",
        lambda: cls().fit(X, y),
        {"scikit-learn": lambda: getattr(peer, cls.__name__)().fit(X, y)},
        same_coefficients,
        rounds=3,
    )
