import math
import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn import linear_model as sk
from sklearn.cluster import KMeans
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from steepest.generalization import holdout_interval, rademacher_bound, report, vc_bound
from steepest.generalization._fitted import price_of, round_up
from steepest.linear import Ridge
from steepest.text import HashingVectorizer, ReviewScorer, TfidfVectorizer
from tests.samples import reviews

NORM_BOUNDS = ("covering", "rademacher")


def data(kind, n=2000, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    noisy = X + 0.2 * rng.normal(size=X.shape)
    targets = {
        "binary": noisy[:, 0] > 0.3,
        "multiclass": np.array(["c", "a", "b"])[noisy[:, :3].argmax(axis=1)],
        "multilabel": (noisy[:, :2] > 0).astype(int),
        "regression": 5 + noisy[:, 0],
        "two targets": 5 + noisy[:, :2],
    }
    return X, targets[kind]


def linear(coef, intercept=0.0, classes=None):
    """A model that has nothing but the attributes of a linear one."""
    coef = np.atleast_2d(coef)
    model = SimpleNamespace(coef_=coef, intercept_=intercept)
    if classes is None:
        model.predict = lambda X: X @ coef.T + intercept
    else:
        model.classes_ = np.array(classes)
        if len(coef) == 1:
            model.predict = lambda X: model.classes_[1 * (X @ coef[0] + intercept > 0)]
        else:
            model.predict = lambda X: model.classes_[(X @ coef.T + intercept).argmax(axis=1)]
    return model


def limits(result):
    return {name: bound.limit for name, bound in result.bounds.items() if bound.limit is not None}


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (sk.LogisticRegression(), "binary"),
        (sk.LogisticRegression(), "multiclass"),
        (sk.RidgeClassifier(fit_intercept=False), "binary"),
        (sk.SGDClassifier(random_state=0), "multiclass"),
        (SVC(kernel="linear", random_state=0), "binary"),
        (sk.Lasso(0.01, random_state=0), "regression"),
        (Ridge(), "regression"),
        (Ridge(), "two targets"),
    ],
)
@pytest.mark.parametrize("form", [np.asarray, np.float32, sp.csr_matrix, pd.DataFrame])
def test_a_linear_model_gets_bounds_above_its_held_out_loss(model, kind, form):
    (X, y), (X_test, y_test) = data(kind), data(kind, 500, seed=1)
    X, X_test = form(X), form(X_test)
    result = report(model.fit(X, y), X, y, X_test, y_test)
    if hasattr(model, "classes_"):
        wrong = int((model.predict(X_test) != y_test).sum())
        assert result.test_loss == wrong / 500
        assert result.test_interval == holdout_interval(wrong, 500)
        assert result.train_loss == pytest.approx(1 - model.score(X, y))
    else:
        assert result.test_loss == pytest.approx(mean_squared_error(y_test, model.predict(X_test)))
        assert result.test_interval[0] < result.test_loss < result.test_interval[1]
    assert result.bounds["vc"].applies == hasattr(model, "classes_")
    assert all(result.bounds[name].applies for name in NORM_BOUNDS)
    assert min(limits(result).values()) > result.test_loss
    assert result.gap == result.test_loss - result.train_loss


@pytest.mark.parametrize("form", [sp.csc_array, sp.coo_matrix, np.ndarray.tolist, pl.DataFrame])
def test_the_form_of_the_data_does_not_matter(form):
    X, y = data("multiclass")
    dense = report(sk.LogisticRegression().fit(X, y), X, y)
    found = report(sk.LogisticRegression().fit(form(X), y).sparsify(), form(X), pd.Series(y))
    assert limits(found) == pytest.approx(limits(dense), rel=1e-4)


@pytest.mark.parametrize("n_classes", [None, 2, 3])
def test_the_bounds_hold_for_a_model_that_learns_noise_but_not_if_shrunk(rng, n_classes):
    n, d, k = 4000, 200, n_classes or 2
    results = []
    for _ in range(20):
        places, y = rng.integers(d, size=n), rng.integers(k, size=n)
        X = sp.csr_array((np.ones(n), (np.arange(n), places)), shape=(n, d))
        votes = np.eye(k)[(np.eye(k)[y].T @ X).argmax(axis=0)].T
        if n_classes is None:
            model = linear(votes[1] - 0.5, 0.5)
        else:
            model = linear(votes[1] - votes[0] if k == 2 else votes, classes=range(k))
        results.append(report(model, X, y))
    # Every prediction is a class, and is right by chance alone.
    gaps = 1 - 1 / k - np.array([result.train_loss for result in results])
    for name in limits(results[0]):
        bounds = np.array([result.bounds[name].gap for result in results])
        assert np.mean(gaps > bounds) <= 0.05 < np.mean(gaps > bounds / 15)


def test_the_shares_of_delta_sum_to_at_most_one():
    points = dict(map(round_up, [0, *np.geomspace(1e-30, 1e30, 10**4)]))
    assert 0.99 < sum(math.exp(-price) for price in points.values()) <= 1
    assert sum(math.exp(-price_of(j)) for j in range(-1000, 1000)) <= 1
    assert all(v <= round_up(v)[0] <= 1.045 * v for v in np.geomspace(1e-300, 1e300, 999))


def test_a_regression_worked_from_the_theorem():
    X = np.resize([2.0, -2.0], (100, 1))
    result = report(linear([0.25], 0.31), X, X[:, 0] / 4 + 0.41, max_error=1)
    # The norm is point -32 of its grid. The intercept is 0.01 from point 12, at 12 / 40.
    shares = 0.05 / 2 / (2 * 33 * 34) / (2 * 13 * 14)
    gap = 2 * 2 * 0.01 + 2 * 2 * 0.25 * 2 / 10 + 3 * math.sqrt(-math.log(shares) / 200)
    assert result.train_loss == pytest.approx(0.01)
    assert result.bounds["rademacher"].gap == pytest.approx(gap)


def test_three_classes_worked_from_the_theorem():
    y = np.arange(30_000) % 3
    result = report(linear(np.eye(3), classes=range(3)), np.eye(3)[y], y)
    # The least scale with no ramp loss takes the norm from sqrt(3) to 2, point 16 of its grid.
    shares = 0.05 / 2 / (2 * 17 * 18) / 4**3
    gap = 2 * (2 * 3**0.5) * 2 / 30_000**0.5 + 3 * math.sqrt(-math.log(shares) / 60_000)
    assert result.bounds["rademacher"].limit == pytest.approx(gap)


def test_what_is_read_off_the_data_is_paid_for():
    X, y = data("regression")
    model, cap = Ridge().fit(X, y), round_up(np.ptp(y))[0]
    read, stated = (report(model, X, y, max_error=given) for given in (None, cap))
    assert all(read.bounds[name].gap > stated.bounds[name].gap for name in NORM_BOUNDS)
    norms = {"weight_norm": np.linalg.norm(model.coef_), "x_norm": np.linalg.norm(X) / 2000**0.5}
    known = rademacher_bound(2000, lipschitz=2 * cap, loss_range=cap**2, **norms)
    assert stated.bounds["rademacher"].gap > known
    far = report(Ridge().fit(X, y + 1e6), X, y + 1e6, max_error=cap)
    assert all(1 < far.bounds[name].gap / stated.bounds[name].gap < 2 for name in NORM_BOUNDS)


def test_one_long_row_raises_the_covering_bound():
    X, y = data("binary")
    model = linear([1.0, 0, 0, 0], -0.3, [False, True])
    before, X[0, 3] = report(model, X, y), 1e4
    assert report(model, X, y).bounds["covering"].limit > before.bounds["covering"].limit


def test_the_vc_bound_counts_the_intercept_and_the_classes():
    confidence = math.sqrt(math.log(20) / 4000)
    for kind, n_rules in [("binary", 1), ("multiclass", 2)]:
        X, y = data(kind)
        gap = report(sk.RidgeClassifier().fit(X, y), X, y).bounds["vc"].gap
        expected = (vc_bound(2000, vc_dimension=5) - confidence) * n_rules**0.5 + confidence
        assert gap == pytest.approx(expected)


@pytest.mark.parametrize("size", [1e-200, 1e-3, 1e200])
def test_the_scale_of_a_classifier_is_free_and_that_of_the_rows_nearly_so(size):
    X, y = data("binary")
    coef, classes = np.array([1.0, 0.1, 0, 0]), [False, True]
    expected = limits(report(linear(coef, -0.3, classes), X, y))
    assert limits(report(linear(coef * size, -0.3 * size, classes), X, y)) == pytest.approx(
        expected
    )
    for name, limit in limits(report(linear(coef / size, -0.3, classes), X * size, y)).items():
        assert 0.95 < limit / expected[name] < 1.3


@pytest.mark.parametrize("classes", [None, [False, True]])
@pytest.mark.parametrize("weight", [0, 1e-310, 1e150])
@pytest.mark.parametrize("size", [0, 1e-310, 1e150])
@pytest.mark.parametrize("intercept", [0, 1e307])
def test_extreme_models_give_a_limit(classes, weight, size, intercept):
    X, y = data("binary", 50)
    result = report(linear(np.full(4, weight), intercept, classes), X * size, y, X * size, y)
    assert all(limit >= result.train_loss for limit in limits(result).values())
    assert "nan" not in str(result)


def test_the_verdicts():
    for n, verdict in [(20, "vacuous"), (400, "weak"), (5000, "informative")]:
        X, y = data("binary", n)
        result = report(sk.LogisticRegression().fit(X, y), X, y)
        assert result.bounds["vc"].verdict.startswith(verdict)
        assert result.bounds["vc"].vacuous == (verdict == "vacuous")
        assert verdict in str(result)
    assert (result.test_loss, result.test_interval, result.gap) == (None, None, None)
    assert pickle.loads(pickle.dumps(result)) == result


def test_capped_errors_are_counted():
    X, y = np.zeros((4, 1)), [0, 0, 1, 100]
    result = report(linear([0.0]), X, y, max_error=2)
    assert result.train_loss == (1 + 4) / 4
    assert "changes 1 of" in result.notes[-1]


def test_only_features_fixed_beforehand_keep_the_guarantee():
    X, y = data("binary")
    frozen = FrozenEstimator(StandardScaler().fit(data("binary", seed=1)[0]))
    for step, applies in [
        (Normalizer(), True),
        ("passthrough", True),
        (frozen, True),
        (StandardScaler(), False),
        (make_pipeline(Normalizer(), StandardScaler()), False),
    ]:
        pipeline = make_pipeline(step, sk.LogisticRegression())
        search = GridSearchCV(pipeline, {"logisticregression__tol": [1e-3, 1e-4]}, cv=2).fit(X, y)
        result, best = report(search, X, y), search.best_estimator_
        assert {bound.applies for bound in result.bounds.values()} == {applies}
        assert ("StandardScaler learnt" in str(result)) != applies
        assert limits(result) == limits(report(best[-1], best[:-1].transform(X), y))


def test_texts_may_come_from_iterators():
    texts, scores = reviews()
    for model, applies in [
        (make_pipeline(HashingVectorizer(n_features=256), Ridge()), True),
        (make_pipeline(TfidfVectorizer(), Ridge()), False),
        (ReviewScorer(random_state=0), False),
    ]:
        model.fit(texts[::2], scores[::2])
        result = report(model, iter(texts[::2]), scores[::2], iter(texts[1::2]), scores[1::2])
        assert result.bounds["rademacher"].applies == applies
        expected = mean_squared_error(scores[1::2], model.predict(texts[1::2]))
        assert result.test_loss == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "kind", "reason"),
    [
        (DecisionTreeClassifier(random_state=0), "binary", "not a linear model"),
        (SVC(random_state=0), "binary", "not a linear model"),
        (SVC(kernel="linear", random_state=0), "multiclass", "does not predict by"),
        (sk.PoissonRegressor(), "regression", "does not predict by"),
        (sk.RidgeClassifier(), "multilabel", "several labels"),
    ],
)
def test_other_models_get_the_held_out_figures_alone(model, kind, reason):
    X, y = data(kind, 300)
    result = report(model.fit(X, y), X, y, *data(kind, 300, seed=1))
    assert not limits(result)
    assert not any(bound.applies for bound in result.bounds.values())
    assert reason in result.notes[0]
    assert result.test_interval[0] < result.test_loss < result.test_interval[1]


def test_a_new_class_in_the_test_is_an_error():
    model, X = linear([1.0], classes=["no", "yes"]), np.array([[-1.0], [1.0]])
    assert report(model, X, ["no", "yes"], X, ["no", "maybe"]).test_loss == 0.5


@pytest.mark.parametrize("kind", ["multiclass", "regression"])
@pytest.mark.parametrize("part", ["train", "test"])
@pytest.mark.parametrize(
    ("letter", "change"),
    [
        ("X", lambda X: None),
        ("X", lambda X: X[:0]),
        ("X", lambda X: X[:, :2]),
        ("X", lambda X: X * np.nan),
        ("y", lambda y: None),
        ("y", lambda y: 3),
        ("y", lambda y: y[1:]),
        ("y", lambda y: np.c_[y, y]),
        ("y", lambda y: [None, *y[1:]]),
        ("y", lambda y: np.full(len(y), np.nan)),
        ("y", lambda y: np.full(len(y), "other")),
    ],
)
def test_bad_data_is_named(kind, part, letter, change):
    X, y = data(kind, 30)
    model = (Ridge() if kind == "regression" else sk.RidgeClassifier()).fit(X, y)
    arguments, name = {"X_train": X, "y_train": y, "X_test": X, "y_test": y}, f"{letter}_{part}"
    with pytest.raises(ValueError, match=name):
        report(model, **arguments | {name: change(arguments[name])})


def test_bad_models_and_settings_are_named():
    X, y = data("binary", 30)
    with pytest.raises(NotFittedError):
        report(Ridge(), X, y)
    for model in (None, Ridge, StandardScaler().fit(X), KMeans(2, random_state=0).fit(X)):
        with pytest.raises(ValueError, match="model must be"):
            report(model, X, y)
    for name, value in [("delta", 0), ("delta", 95), ("max_error", 0), ("max_error", 1e200)]:
        with pytest.raises(ValueError, match=name):
            report(Ridge().fit(X, y), X, y, **{name: value})
    with pytest.raises(ValueError, match="max_error is for regression"):
        report(sk.RidgeClassifier().fit(X, y), X, y, max_error=1)
    with pytest.raises(ValueError, match="y_train has a range"):
        report(Ridge().fit(X, y), X, y * 1e200)
