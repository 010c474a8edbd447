import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn import linear_model as peer
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold

from steepest.linear import LogisticRegression, LogisticRegressionCV, Ridge, RidgeClassifier
from tests.samples import random_csr, recent_peer


def labelled(rng, X, n_classes=2):
    scores = X @ rng.normal(size=(X.shape[1], n_classes))
    y = (scores / scores.std() + rng.gumbel(size=scores.shape) / 2).argmax(axis=1)
    y[:n_classes] = range(n_classes)
    return y


def objective(model, X, y, weights=1):
    """From the definition, divided by C."""
    scores = X @ model.coef_.T.astype(float) + model.intercept_
    if scores.shape[1] == 1:
        scores = np.column_stack([0 * scores, scores])
    losses = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(y)), y]
    coef, ratio = model.coef_.astype(float), model.l1_ratio
    return (
        np.sum(weights * losses)
        + (ratio * np.abs(coef).sum() + (1 - ratio) * np.sum(coef**2) / 2) / model.C
    )


def violation(model, X, y, weights=1):
    """The largest failure of the optimality conditions, for columns of mean square one."""
    X = X.toarray() if sp.issparse(X) else X
    errors = (model.predict_proba(X) - np.eye(len(model.classes_))[y]).T[
        -len(model.coef_) :
    ] * weights
    X = X - X.mean(axis=0) * model.fit_intercept
    l1, coef = model.l1_ratio / model.C, model.coef_
    slope = errors @ X + (1 - model.l1_ratio) / model.C * coef
    excess = np.where(coef != 0, slope + l1 * np.sign(coef), np.maximum(np.abs(slope) - l1, 0))
    sizes = np.sqrt(np.mean(X**2, axis=0) + 1 / model.C / len(y))
    return max(
        np.abs(excess / sizes).max(), np.abs(errors.sum(axis=1)).max() * model.fit_intercept
    ) / len(y)


def test_one_binary_column_gives_the_log_odds_ratio(backend):
    model = LogisticRegression(C=np.inf).fit([[0], [0], [1], [1]], [0, 1, 0, 1], [30, 10, 5, 20])
    assert_allclose([model.intercept_[0], model.coef_[0, 0]], np.log([1 / 3, 12]))


@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(12, 40), (80, 6), (300, 25)]),
    n_classes=st.sampled_from([2, 3, 4]),
    l1_ratio=st.sampled_from([0, 0.5, 1]),
    C=st.sampled_from([1e-3, 1, 100]),
    flags=st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
def test_the_answer_is_optimal_and_every_gap_is_a_bound(seed, shape, n_classes, l1_ratio, C, flags):
    rng, (sparse, fit_intercept, unscaled) = np.random.default_rng(seed), flags
    X = rng.normal(size=shape) * (rng.random(shape) < 0.6)
    y, weights = labelled(rng, X, n_classes), rng.integers(1, 4, len(X))
    if unscaled:
        X = (X + 100 * (rng.random(shape[1]) < 0.3)) * 10 ** rng.uniform(-3, 3, shape[1])
    X = sp.csr_array(X) if sparse else X
    model = LogisticRegression(C=C, l1_ratio=l1_ratio, fit_intercept=fit_intercept)
    best = objective(model.fit(X, y, weights), X, y, weights)
    assert violation(model, X, y, weights) < 1e-4
    assert fit_intercept or not model.intercept_.any()
    assert model.dual_gap_ <= 1e-6 * best
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.set_params(max_iter=seed % 5).fit(X, y, weights)
    assert objective(model, X, y, weights) - best <= model.dual_gap_ + 1e-10 * best


@pytest.mark.parametrize("load", [datasets.load_breast_cancer, datasets.load_wine])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_unscaled_real_data_needs_no_settings(load, l1_ratio):
    X, y = load(return_X_y=True)
    assert violation(LogisticRegression(l1_ratio=l1_ratio).fit(X, y), X, y) < 1e-5


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options", [{}, {"l1_ratio": 0.7}, {"class_weight": "balanced"}, {"class_weight": {1: 3}}]
)
@pytest.mark.filterwarnings("ignore:'C' was deprecated")
@recent_peer
def test_the_objective_is_scikit_learns(n_classes, options, rng):
    X = rng.normal(size=(100, 4))
    y, weights = labelled(rng, X, n_classes), rng.integers(1, 4, 100)
    ours = LogisticRegression(C=0.2, **options).fit(X, y, weights)
    solver = "saga" if "l1_ratio" in options else "newton-cg"
    theirs = peer.LogisticRegression(
        C=0.2, solver=solver, tol=1e-10, max_iter=10_000, random_state=0, **options
    )
    assert_allclose(ours.coef_, theirs.fit(X, y, weights).coef_, atol=1e-6)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-6)


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_dual_descent_and_newton_agree_on_text_like_rows(fit_intercept, rng):
    X = random_csr(rng, 6000, 3000) / 3
    y, weights = labelled(rng, X), rng.integers(0, 3, 6000)
    dual, newton = (
        LogisticRegression(solver=s, fit_intercept=fit_intercept).fit(X, y, weights)
        for s in ("auto", "newton-cg")
    )
    assert (dual.solver_, newton.solver_) == ("dual_cd", "newton-cg")
    assert objective(dual, X, y, weights) == pytest.approx(objective(newton, X, y, weights), 1e-8)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("noise", [0.1, 1e-5])
@pytest.mark.filterwarnings("ignore:'C' was deprecated")
@recent_peer
def test_a_large_matrix_of_correlated_columns_far_from_the_origin(dtype, n_classes, noise, rng):
    hidden = rng.normal(size=(7000, 40))
    y = labelled(rng, hidden, n_classes)
    X = (1e4 * (hidden[:, :1] + noise * hidden + 3)).astype(dtype)
    model = LogisticRegression().fit(X, y)
    exact = peer.LogisticRegression(C=1.0, solver="newton-cholesky", tol=1e-9)
    rotated = np.linalg.svd(X - X.mean(axis=0, dtype=float), full_matrices=False)
    Z = rotated.U * rotated.S
    assert model.coef_.dtype == dtype
    assert objective(model, X, y) == pytest.approx(
        objective(exact.fit(Z, y), Z, y), 1e-7 if dtype is np.float64 else 1e-4
    )


def test_many_classes_share_one_preconditioner(rng):
    X = rng.normal(size=(400, 5)) @ rng.normal(size=(5, 300)) + 0.1 * rng.normal(size=(400, 300))
    y = labelled(rng, X, 25)
    assert violation(LogisticRegression().fit(X, y), X, y) < 1e-5


def test_many_classes_that_are_well_fitted_take_few_steps(rng):
    y = np.minimum(rng.geometric(0.05, 800), 50)
    common, own = (
        rng.zipf(1.3, (800, 20)) % 1000,
        1000 + 50 * y[:, None] + rng.zipf(1.5, (800, 6)) % 50,
    )
    rows, columns = np.arange(800).repeat(26), np.hstack([common, own]).ravel()
    X = sp.csr_array((np.full(len(rows), 0.2), (rows, columns)))
    assert LogisticRegression(C=10, solver="newton-cg").fit(X, y).n_iter_[0] <= 10


def test_with_no_penalty_separable_data_is_separated():
    X, y = datasets.load_digits(return_X_y=True)
    assert objective(LogisticRegression(C=np.inf).fit(X, y), X, y) < 1e-6


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_constant_and_repeated_columns_get_no_wild_coefficients(form, rng):
    x = rng.normal(size=(50, 1))
    y, X = labelled(rng, x), np.column_stack([x, x, np.full(50, 0.1), np.zeros(50)])
    slope = LogisticRegression(penalty=None).fit(x, y).coef_[0, 0]
    found = LogisticRegression(penalty=None).fit(form(X), y).coef_[0]
    assert_allclose(found, [slope / 2, slope / 2, 0, 0], atol=0.02)


def test_very_low_scores_give_the_right_probabilities():
    model = LogisticRegression().fit([[0], [1], [2]], [0, 1, 2])
    model.intercept_ = np.array([-800.0, -801, -802])
    assert_allclose(model.predict_proba([[0]]), [[0.665, 0.245, 0.090]], atol=5e-4)
    model.fit([[0], [1]], [0, 1]).intercept_ = np.array([-800.0])
    assert_allclose(model.predict_log_proba([[0]]), [[0, -800]])


def test_a_class_with_no_weight_is_never_predicted(rng):
    X = rng.normal(size=(90, 3))
    y = labelled(rng, X, 4)
    model, without = (
        LogisticRegression().fit(X, y, y != 1),
        LogisticRegression().fit(X[y != 1], y[y != 1]),
    )
    assert_allclose(
        model.predict_proba(X), np.insert(without.predict_proba(X), 1, 0, axis=1), atol=1e-9
    )


def test_running_out_of_steps_is_a_warning():
    with pytest.warns(ConvergenceWarning, match="after 2 steps. Raise max_iter"):
        LogisticRegression(max_iter=2).fit(*datasets.load_wine(return_X_y=True))


def test_a_warm_start_goes_on_from_the_last_fit(rng):
    X = rng.normal(size=(2000, 5)) + 9
    y = labelled(rng, X - 9, 3)
    model = LogisticRegression(warm_start=True).fit(X, y)
    assert model.n_iter_[0] > 2
    assert model.fit(X, y).n_iter_[0] == 0
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X[:, :2], y)


@pytest.mark.parametrize("cls", [LogisticRegression, LogisticRegressionCV, RidgeClassifier])
@pytest.mark.parametrize(
    ("y", "weights", "options", "message"),
    [
        ([1] * 10, None, {}, "y has 1 class"),
        ([0, 1] * 5, [1, 0] * 5, {"class_weight": {0: 0}}, "no row with any weight"),
        (["a", None] * 5, None, {}, "y: some labels are missing"),
        ([0.5, 1.5] * 5, None, {}, "y: Unknown label type"),
        ([0, 1] * 5, None, {"class_weight": {"1": 2}}, "class_weight has the key '1'"),
        ([0, 1] * 5, None, {"class_weight": {1: -2}}, r"class_weight\[1\]"),
    ],
)
def test_bad_labels_are_named(cls, y, weights, options, message):
    with pytest.raises(ValueError, match=message):
        cls(**options).fit(np.arange(10)[:, None], y, weights)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize(("size", "C"), [(1e100, 1), (1e-100, 1), (1, 1e-100), (1, 1e300)])
def test_extreme_sizes_give_probabilities_that_are_right_on_average(size, C, l1_ratio, rng):
    X = rng.normal(size=(60, 2))
    y = rng.integers(0, 3, 60)
    model = LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X * size, y)
    assert_allclose(model.predict_proba(X * size).sum(axis=0), np.bincount(y), rtol=1e-3)


def test_values_whose_squares_overflow_are_refused():
    with pytest.raises(ValueError, match="Rescale X"):
        LogisticRegression().fit([[1e200], [-1e200]], [0, 1])


def test_penalty_is_another_name_for_l1_ratio(rng):
    X = rng.normal(size=(40, 3))
    y = labelled(rng, X)
    assert_array_equal(
        LogisticRegression("l1").fit(X, y).coef_, LogisticRegression(l1_ratio=1).fit(X, y).coef_
    )
    with pytest.warns(UserWarning, match="overrides l1_ratio"):
        model = LogisticRegression("l2", l1_ratio=0.5).fit(X, y)
    assert_array_equal(model.coef_, LogisticRegression().fit(X, y).coef_)
    with pytest.warns(UserWarning, match="overrides C"):
        model = LogisticRegression(None, C=0.1).fit(X, y)
    assert_array_equal(model.coef_, LogisticRegression(alpha=0).fit(X, y).coef_)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_search_equals_a_grid_search(form, n_classes, rng):
    X = form(rng.normal(size=(90, 8)))
    y, groups = labelled(rng, X, n_classes), np.arange(90) % 9
    Cs, ratios, options = (
        [10, 0.02, 0.5],
        [0, 0.6],
        {"cv": GroupKFold(3), "scoring": "neg_log_loss"},
    )
    model = LogisticRegressionCV(
        Cs=Cs, l1_ratios=ratios, class_weight="balanced", use_legacy_attributes=False, **options
    ).fit(X, y, groups=groups)
    grid = GridSearchCV(
        LogisticRegression(class_weight="balanced"), {"C": Cs, "l1_ratio": ratios}, **options
    ).fit(X, y, groups=groups)
    assert_allclose(model.scores_.mean(axis=0).T.ravel(), grid.cv_results_["mean_test_score"])
    assert {"C": model.C_, "l1_ratio": model.l1_ratio_} == grid.best_params_
    assert_allclose(model.coef_, grid.best_estimator_.coef_, atol=1e-8)
    assert model.score(X, y) == pytest.approx(grid.score(X, y))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("refit", [False, True])
@recent_peer
def test_the_searchs_attributes_are_scikit_learns(n_classes, legacy, refit, rng):
    X = rng.normal(size=(60, 3))
    y = labelled(rng, X, n_classes)
    options = {"Cs": [0.01, 0.3, 9], "l1_ratios": [0.0], "scoring": "neg_log_loss", "tol": 1e-10}
    options |= {"use_legacy_attributes": legacy, "refit": refit}
    ours = LogisticRegressionCV(**options).fit(X, y)
    theirs = peer.LogisticRegressionCV(solver="newton-cg", **options).fit(X, y)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    for name in ("coef_", "intercept_", "C_", "scores_", "coefs_paths_"):
        own, other = getattr(ours, name), getattr(theirs, name)
        if isinstance(other, dict):
            own, other = [own[key] for key in other], list(other.values())
        assert_allclose(own, other, atol=1e-6, strict=True, err_msg=name)


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_a_class_that_some_folds_lack(rng):
    X = rng.normal(size=(60, 3))
    y = np.append(labelled(rng, X)[:-1], 2)
    model = LogisticRegressionCV(Cs=3, scoring="neg_log_loss").fit(X, y)
    assert np.isfinite(model.scores_[0]).all()
    assert model.coef_.shape == (3, 3)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_ridge_classification_is_ridge_on_one_hot_labels(n_classes, rng):
    X = rng.normal(size=(50, 3))
    y = labelled(rng, X, n_classes)
    model = RidgeClassifier(2, class_weight={"b": 3}).fit(X, np.array(list("abcd"))[y])
    scores = Ridge(2).fit(X, np.eye(n_classes)[y], 1 + 2 * (y == 1)).predict(X)
    assert_allclose(
        model.decision_function(X), 2 * (scores[:, 1] if n_classes == 2 else scores) - 1
    )
    assert_array_equal(model.predict(X), model.classes_[scores.argmax(axis=1)])
