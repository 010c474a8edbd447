import numpy as np
import pytest
import skglm
from liblinear.liblinearutil import train
from skglm.datafits import Logistic
from skglm.penalties import L1
from skglm.solvers import ProxNewton
from sklearn import linear_model as peer

from benchmarks.matrices import character_ngrams, imdb_tfidf
from steepest.linear import Lasso, LassoCV, LogisticRegression

pytestmark = pytest.mark.filterwarnings("ignore")
MATRICES = {"IMDB": imdb_tfidf, "character n-grams": character_ngrams}
# Two converged objectives may differ by this share.
ROUNDING = 1e-9


def no_worse(objective):
    def check(ours, theirs):
        excess = objective(theirs) / objective(ours) - 1
        assert excess >= -ROUNDING
        return f"the peer's objective differs by {excess:+.0e} of ours"

    return check


@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.parametrize("C", [1, 10])
def test_l1_logistic(name, C, race):
    X, y = MATRICES[name]()
    signs = 2 * y - 1

    def liblinear():
        model = train(y, X, f"-s 6 -c {C} -e 0.0001 -q")
        weights = np.ctypeslib.as_array(model.w, (X.shape[1],))
        return weights * (1 if model.get_labels()[0] == 1 else -1)

    def prox_newton():
        alpha = 1 / C / len(y)
        solver = ProxNewton(tol=alpha / 100, fit_intercept=False)
        model = skglm.GeneralizedLinearEstimator(Logistic(), L1(alpha), solver)
        return model.fit(X, signs).coef_.ravel()

    race(
        f"{name}, L1 logistic, C {C}",
        lambda: LogisticRegression(C=C, l1_ratio=1, fit_intercept=False).fit(X, y).coef_[0],
        {"LIBLINEAR": liblinear, "skglm": prox_newton},
        no_worse(lambda coef: C * np.logaddexp(0, -signs * (X @ coef)).sum() + np.abs(coef).sum()),
        rounds=3,
    )


@pytest.mark.parametrize("name", MATRICES)
def test_lasso(name, race):
    X, y = MATRICES[name]()
    alpha = 2e-5

    def objective(model):
        return np.mean((y - model.predict(X)) ** 2) / 2 + alpha * np.abs(model.coef_).sum()

    race(
        f"{name}, `Lasso(2e-5)`",
        lambda: Lasso(alpha).fit(X, y),
        {
            "scikit-learn": lambda: peer.Lasso(alpha).fit(X, y),
            "skglm": lambda: skglm.Lasso(alpha, tol=alpha / 100).fit(X, y),
        },
        no_worse(objective),
        rounds=3,
    )


def test_search(race):
    X, y = imdb_tfidf()
    options = {"alphas": 10, "eps": 0.01, "n_jobs": -1}

    def same_choice(ours, theirs):
        assert ours.alpha_ == pytest.approx(theirs.alpha_)
        return (
            f"held-out errors differ by {np.abs(ours.mse_path_ / theirs.mse_path_ - 1).max():.0e}"
        )

    race(
        "IMDB, `LassoCV`, ten alphas down to 1%",
        lambda: LassoCV(**options).fit(X, y),
        {"scikit-learn": lambda: peer.LassoCV(**options).fit(X, y)},
        same_choice,
        rounds=3,
        peer_rounds=1,
    )
