import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn import linear_model as peer
from sklearn.metrics import accuracy_score, make_scorer, mean_absolute_error
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit

from steepest.linear import (
    LassoCV,
    Ridge,
    RidgeClassifier,
    RidgeClassifierCV,
    RidgeCV,
    _heldout,
    _ridge_search,
)
from tests.samples import random_csr, recent_peer

ALPHAS = [30, 0.01, 1, 0.2]


def problem(rng, n_rows, n_columns, *y_shape):
    X = rng.normal(0.5, 1, size=(n_rows, n_columns))
    return X, X @ rng.normal(size=(n_columns, *y_shape)) + rng.normal(3, 2, (n_rows, *y_shape))


@pytest.mark.parametrize("shape", [(14, 3), (7, 12), (7, 6), (7, 7)])
@pytest.mark.parametrize("container", [np.array, sp.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("scale", [1, 1e6])
def test_leave_one_out_equals_refitting(shape, container, intercept, scale, rng):
    X, y = problem(rng, *shape)
    X, weights = X * scale, rng.uniform(0.5, 2, len(y))
    model = RidgeCV(ALPHAS, fit_intercept=intercept, store_cv_results=True).fit(
        container(X), y, weights
    )
    assert model.cv_method_ == "leave-one-out"
    for i, a in np.ndindex(model.cv_results_.shape):
        refit = Ridge(ALPHAS[a], fit_intercept=intercept).fit(
            X, y, weights * (np.arange(len(y)) != i)
        )
        error = weights[i] * (refit.predict(X[[i]])[0] - y[i]) ** 2
        assert model.cv_results_[i, a] == pytest.approx(error, rel=1e-5)


@pytest.mark.parametrize("shape", [(30, 4), (30, 4, 1), (30, 4, 3), (15, 40, 2)])
@pytest.mark.parametrize(
    "options",
    [
        {"store_cv_results": True},
        {"gcv_mode": "svd"},
        {"alpha_per_target": True},
        {"scoring": "r2", "store_cv_results": True},
        {"scoring": "neg_mean_absolute_error", "alpha_per_target": True},
        {"cv": 3},
        {"cv": ShuffleSplit(3, test_size=0.3, random_state=0), "scoring": "neg_mean_squared_error"},
        {"cv": 3, "scoring": make_scorer(mean_absolute_error, greater_is_better=False)},
    ],
    ids=str,
)
def test_the_choice_is_scikit_learns(shape, options, rng):
    if len(shape) == 2 and "alpha_per_target" in options:
        shape = (*shape, 2)  # scikit-learn's needs a matrix here
    X, y = problem(rng, *shape)
    ours, theirs = RidgeCV(ALPHAS, **options).fit(X, y), peer.RidgeCV(ALPHAS, **options).fit(X, y)
    for attribute in {"alpha_", "best_score_", "coef_", "intercept_", "cv_results_"} & set(
        vars(theirs)
    ):
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), rtol=1e-7)
    assert ours.coef_.shape == theirs.coef_.shape


@pytest.mark.parametrize("shape", [(300, 500), (900, 250)])
@pytest.mark.parametrize("kind", ["sparse", "dense", "unscaled", "no intercept"])
@recent_peer
def test_one_shifted_run_equals_a_fit_for_each_alpha_and_fold(shape, kind, rng, monkeypatch):
    monkeypatch.setattr(_heldout, "AFFORDABLE_SIDE", 0)
    X = abs(random_csr(rng, *shape))
    y = X @ rng.normal(size=(shape[1], 2)) + rng.normal(3, 1, (shape[0], 2))
    if kind == "unscaled":
        X = X @ sp.diags_array(10 ** rng.uniform(-1, 4, shape[1]))
    weights, intercept = rng.integers(0, 3, len(y)), kind != "no intercept"
    cv = ShuffleSplit(9 if kind == "sparse" else 2, train_size=0.6, test_size=0.2, random_state=0)
    model = RidgeCV(ALPHAS, cv=cv, fit_intercept=intercept)
    model.fit(X.toarray() if kind == "dense" else X, y, weights)
    search = GridSearchCV(Ridge(fit_intercept=intercept), {"alpha": ALPHAS}, cv=cv)
    expected = search.fit(X.toarray(), y, sample_weight=weights).cv_results_["mean_test_score"]
    assert_allclose(model.cv_scores_, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("n_columns", [20, 250])
def test_folds_take_alpha_zero(n_columns, rng):
    X = random_csr(rng, 3000, n_columns)
    assert RidgeCV([5, 0], cv=3).fit(X, X @ rng.normal(size=n_columns)).alpha_ == 0


def test_constant_targets_are_fitted(rng):
    model = RidgeCV(cv=3).fit(random_csr(rng, 300, 300), np.full(300, 2.0))
    assert (model.intercept_, np.abs(model.coef_).max()) == (2, 0)


def test_past_a_few_thousand_five_shuffled_folds_run(rng, monkeypatch):
    X, y = problem(rng, 400, 20)
    X, y = X[np.argsort(y)], np.sort(y)
    exact = RidgeCV(ALPHAS).fit(X, y)
    monkeypatch.setattr(_ridge_search, "AFFORDABLE_SIDE", 10)
    model = RidgeCV(ALPHAS).fit(X, y)
    assert model.cv_method_ == "folds"
    assert_allclose(model.cv_scores_, exact.cv_scores_, rtol=0.1)


@pytest.mark.parametrize("sparse", [False, True])
def test_memory_is_linear_on_200_000_rows(sparse, rng):
    X = (
        random_csr(rng, 200_000, 50_000, per_row=10) / 8
        if sparse
        else rng.normal(size=(200_000, 50))
    )
    y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=200_000)
    tracemalloc.start()
    model = RidgeCV().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.cv_method_ == ("folds" if sparse else "leave-one-out")
    assert peak < 250e6


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(("cls", "scores"), [(RidgeCV, "cv_scores_"), (LassoCV, "mse_path_")])
def test_groups_reach_the_splitter(cls, scores, routing, rng):
    (X, y), groups = problem(rng, 30, 3), np.arange(30) % 6
    expected = cls(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    with config_context(enable_metadata_routing=routing):
        model = cls(cv=GroupKFold(3)).fit(X, y, groups=groups)
    assert_allclose(getattr(model, scores), getattr(expected, scores))


@pytest.mark.parametrize("cv", [None, 3])
def test_a_scorer_gets_the_weights_that_it_requests(cv, rng):
    (X, y), weights = problem(rng, 30, 3), rng.random(30)
    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(mean_absolute_error, greater_is_better=False)
        scorer.set_score_request(sample_weight="importance")
        ours, theirs = (
            cls(ALPHAS, cv=cv, scoring=scorer).fit(X, y, importance=weights)
            for cls in (RidgeCV, peer.RidgeCV)
        )
    assert ours.best_score_ == pytest.approx(theirs.best_score_)


@pytest.mark.filterwarnings("ignore:R.2 score")
def test_with_no_score_the_first_alpha_is_taken(rng):
    with pytest.warns(UserWarning, match="NaN for every alpha"):
        assert RidgeCV(ALPHAS, cv=6).fit(*problem(rng, 6, 2)).alpha_ == ALPHAS[0]


def test_few_alphas_on_wide_data_score_as_they_do_among_many(rng):
    X, y = problem(rng, 20, 50, 2)
    few, many = RidgeCV(ALPHAS).fit(X, y), RidgeCV(ALPHAS * 3).fit(X, y)
    assert_allclose(few.cv_scores_, many.cv_scores_[: len(ALPHAS)], rtol=1e-10)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"store_cv_results": True, "class_weight": "balanced"},
        {"cv": 3},
        {"cv": 3, "scoring": "f1_macro"},
        {"cv": 3, "scoring": make_scorer(accuracy_score)},
    ],
    ids=str,
)
@recent_peer
def test_the_classifiers_choice_is_scikit_learns(n_classes, options, rng):
    X, scores = problem(rng, 90, 6, n_classes)
    y = np.array(list("abc"))[(scores - scores.mean(axis=0)).argmax(axis=1)]
    ours, theirs = (
        cls(ALPHAS, **options).fit(X, y) for cls in (RidgeClassifierCV, peer.RidgeClassifierCV)
    )
    for name in {"alpha_", "best_score_", "coef_", "intercept_", "cv_results_"} & set(vars(theirs)):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-7)
    assert ours.predict(X).tolist() == theirs.predict(X).tolist()


def test_leave_one_out_accuracy_of_two_classes_equals_refitting(rng):
    X, scores = problem(rng, 20, 6)
    y = np.where(scores > np.median(scores), "high", "low")
    others = ~np.eye(20, dtype=bool)
    guesses = [RidgeClassifier().fit(X[rows], y[rows]).predict(X[~rows])[0] for rows in others]
    model = RidgeClassifierCV([1.0], scoring="accuracy").fit(X, y)
    assert model.best_score_ == pytest.approx(np.mean(y == guesses))


@pytest.mark.parametrize(
    "options",
    [
        {"alphas": []},
        {"alphas": [0, 1]},
        {"cv": 1},
        {"cv": 99},
        {"cv": []},
        {"cv": [([0], [99])]},
        {"store_cv_results": True, "cv": 3},
    ],
    ids=str,
)
def test_a_parameter_out_of_range_is_named(options, rng):
    with pytest.raises(ValueError, match=next(iter(options))):
        RidgeCV(**options).fit(*problem(rng, 10, 2))
