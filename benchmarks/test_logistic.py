import pytest
from sklearn import linear_model as peer

from benchmarks.estimators import INTELEX, intelex
from benchmarks.linear_peers import liblinear, logistic_objective, race_to_the_minimum, snap_ml
from benchmarks.matrices import tenfold
from steepest.linear import LogisticRegression


@pytest.mark.parametrize("times", [1, 10])
def test_text(times, race, tfidf):
    X, y = tenfold(*tfidf[:2]) if times == 10 else tfidf[:2]
    settings = {"C": 10, "fit_intercept": False}
    newton = peer.LogisticRegression(solver="newton-cg", tol=1e-5, **settings)
    race_to_the_minimum(
        race,
        "IMDB, C 10, no intercept" + ", ten times the rows" * (times == 10),
        lambda: LogisticRegression(**settings).fit(X, y),
        {
            "LIBLINEAR": liblinear(X, y, "-s 7 -c 10 -e 0.01"),
            "Snap ML": snap_ml("LogisticRegression", X, y, regularizer=0.1),
            "scikit-learn, `newton-cg`": lambda: newton.fit(X, y),
        },
        logistic_objective(X, y, 10),
        slack=1e-7,
    )


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_softmax(dtype, race, fashion):
    X, y = fashion[0][:20_000].astype(dtype), fashion[1][:20_000]
    peers = {}
    for solver in ("newton-cg", "lbfgs"):
        settings = {"C": 0.1, "solver": solver, "max_iter": 10_000}
        model = peer.LogisticRegression(**settings)
        peers[f"scikit-learn, `{solver}`"] = lambda model=model: model.fit(X, y)
        peers[f"{INTELEX}, `{solver}`"] = intelex(
            "LogisticRegression", X, y, in_child=True, **settings
        )
    race_to_the_minimum(
        race,
        f"20,000 Fashion-MNIST images, C 0.1, {dtype}",
        lambda: LogisticRegression(C=0.1).fit(X, y),
        peers,
        logistic_objective(X, y, 0.1),
        slack=1e-7,
    )
