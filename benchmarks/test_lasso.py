import numpy as np
import pytest
from sklearn import linear_model as peer
from sklearn.model_selection import KFold

from benchmarks.estimators import INTELEX, intelex, stoppable_fit
from benchmarks.linear_peers import (
    Weights,
    liblinear,
    logistic_objective,
    race_to_the_minimum,
    skglm,
    snap_ml,
    sum_of_squares,
)
from benchmarks.matrices import character_ngrams, dense_data, imdb_tfidf, tenfold
from benchmarks.report import THREADS
from steepest.linear import Lasso, LassoCV, LogisticRegression

MATRICES = {
    "IMDB": imdb_tfidf,
    "character n-grams": character_ngrams,
    "IMDB, ten times the rows": lambda: tenfold(*imdb_tfidf()),
    "200,000 x 200": lambda: dense_data("float64"),
}
# Two converged objectives may differ by this share.
SLACK = 1e-7
# skglm's tolerance is on the gradient, so it is given as a share of the penalty.
SKGLM_TOLERANCE = 0.01


@pytest.mark.parametrize(
    ("name", "C"),
    [
        ("IMDB", 1),
        ("IMDB", 10),
        ("character n-grams", 1),
        ("character n-grams", 10),
        ("IMDB, ten times the rows", 1),
    ],
)
def test_l1_logistic(name, C, race):
    X, y = MATRICES[name]()
    alpha = 1 / C / len(y)

    def prox_newton(skglm, X, y):
        solver = skglm.solvers.ProxNewton(tol=SKGLM_TOLERANCE * alpha, fit_intercept=False)
        parts = skglm.datafits.Logistic(), skglm.penalties.L1(alpha), solver
        return Weights(skglm.GeneralizedLinearEstimator(*parts).fit(X, 2 * y - 1).coef_)

    race_to_the_minimum(
        race,
        f"L1 logistic, C {C}, {name}",
        lambda: LogisticRegression(C=C, l1_ratio=1, fit_intercept=False).fit(X, y),
        {
            "LIBLINEAR": liblinear(X, y, f"-s 6 -c {C} -e 0.0001"),
            "skglm": skglm(prox_newton, X, y),
            "Snap ML": snap_ml(
                "LogisticRegression", X, y, regularizer=1 / C, penalty="l1", dual=False
            ),
        },
        logistic_objective(X, y, C, l1_ratio=1),
        SLACK,
    )


@pytest.mark.parametrize(
    ("name", "alpha"), [("IMDB", 2e-5), ("character n-grams", 2e-5), ("200,000 x 200", 0.01)]
)
def test_lasso(name, alpha, race):
    X, y = MATRICES[name]()

    def working_sets(skglm, X, y):
        return skglm.Lasso(alpha, tol=SKGLM_TOLERANCE * alpha).fit(X, y)

    def objective(model):
        return sum_of_squares(model, X, y) / (2 * len(y)) + alpha * np.abs(model.coef_).sum()

    peers = {"skglm": skglm(working_sets, X, y)}
    if isinstance(X, np.ndarray):
        peers[INTELEX] = intelex("Lasso", X, y, alpha=alpha)
        peers["scikit-learn"] = lambda: peer.Lasso(alpha, precompute=True).fit(X, y)
    else:
        peers["scikit-learn"] = stoppable_fit(peer.Lasso(alpha), X, y)
    work = f"`Lasso({alpha:g})`, {name}"
    race_to_the_minimum(race, work, lambda: Lasso(alpha).fit(X, y), peers, objective, SLACK)


def test_search(race):
    X, y = (part[:3000] for part in imdb_tfidf())
    largest = np.abs(X.T @ (y - y.mean())).max() / len(y)
    alphas = largest * np.geomspace(1, 0.03, 10)

    def warm_starts(skglm, X, y):
        errors = np.zeros(len(alphas))
        for train, test in KFold(5).split(X):
            model, columns = skglm.Lasso(warm_start=True), X[train].tocsc()
            for place, alpha in enumerate(alphas):
                model.set_params(alpha=alpha, tol=SKGLM_TOLERANCE * alpha).fit(columns, y[train])
                errors[place] += sum_of_squares(model, X[test], y[test])
        best = alphas[errors.argmin()]
        return skglm.Lasso(best, tol=SKGLM_TOLERANCE * best).fit(X, y)

    def same_choice(ours, theirs):
        assert ours.alpha_ == (theirs.alpha_ if hasattr(theirs, "alpha_") else theirs.alpha)
        return "the same alpha"

    race(
        "`LassoCV`, 3,000 reviews, 10 alphas down to 3% of the largest, 5 folds",
        lambda: LassoCV(alphas=alphas, n_jobs=THREADS).fit(X, y),
        {
            "skglm": skglm(warm_starts, X, y),
            "scikit-learn": stoppable_fit(peer.LassoCV(alphas=alphas, n_jobs=THREADS), X, y),
        },
        same_choice,
    )
