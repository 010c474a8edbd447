import numpy as np
import pytest
from sklearn import linear_model as peer
from sklearn.model_selection import GridSearchCV

from benchmarks.estimators import INTELEX, intelex, with_workers
from benchmarks.linear_peers import liblinear, race_to_the_minimum, snap_ml, sum_of_squares
from benchmarks.matrices import dense_data, tenfold
from benchmarks.report import THREADS
from steepest.linear import LinearRegression, Ridge, RidgeCV


@pytest.mark.parametrize("times", [1, 10])
def test_ridge(times, race, tfidf):
    X, y = tenfold(*tfidf[:2]) if times == 10 else tfidf[:2]
    race_to_the_minimum(
        race,
        "`Ridge`, IMDB" + ", ten times the rows" * (times == 10),
        lambda: Ridge().fit(X, y),
        {
            "LIBLINEAR": liblinear(X, y, "-s 12 -p 0 -c 0.5 -B 1 -e 0.001"),
            "scikit-learn, `lsqr`": lambda: peer.Ridge(solver="lsqr").fit(X, y),
            "Snap ML": snap_ml("LinearRegression", X, y, fit_intercept=True),
        },
        lambda model: sum_of_squares(model, X, y) + np.sum(model.coef_**2),
        slack=1e-8,
    )


def test_ridge_cv(race, tfidf):
    X, y, alphas = *tfidf[:2], np.logspace(-2, 2, 10)

    def grid_search():
        search = GridSearchCV(peer.Ridge(solver="lsqr"), {"alpha": alphas}, cv=5, n_jobs=THREADS)
        return search.fit(X, y)

    def check(ours, theirs):
        is_search = isinstance(theirs, GridSearchCV)
        assert ours.alpha_ == (theirs.best_params_["alpha"] if is_search else theirs.alpha_)
        assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=1e-4)
        return "the same alpha and score"

    race(
        "`RidgeCV`, IMDB, 10 alphas from 0.01 to 100, 5 folds",
        lambda: RidgeCV(alphas, cv=5).fit(X, y),
        {
            "scikit-learn, `GridSearchCV` of `lsqr`": with_workers(grid_search),
            "scikit-learn": lambda: peer.RidgeCV(alphas, cv=5).fit(X, y),
        },
        check,
    )


def same_coefficients(ours, theirs):
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=100 * np.finfo(np.float32).eps)


@pytest.mark.parametrize(
    ("cls", "dtype"),
    [
        (LinearRegression, "float64"),
        (LinearRegression, "float32"),
        (Ridge, "float64"),
        (Ridge, "float32"),
        (RidgeCV, "float64"),
    ],
)
def test_dense(cls, dtype, race):
    X, y = dense_data(dtype)
    name = cls.__name__
    peers = {} if cls is RidgeCV else {INTELEX: intelex(name, X, y)}
    peers["scikit-learn"] = lambda: getattr(peer, name)().fit(X, y)
    race(f"`{name}`, 200,000 x 200, {dtype}", lambda: cls().fit(X, y), peers, same_coefficients)
