"""The parameters of scikit-learn's logistic classes, old and new."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model as peer
from sklearn.metrics import get_scorer, make_scorer
from sklearn.model_selection import GroupKFold, KFold, cross_validate

import steepest
from steepest.linear import LogisticRegression, LogisticRegressionCV
from tests.linear.test_logistic import labelled
from tests.model_files.files import FOLDERS


@pytest.fixture
def data(rng):
    X = rng.normal(size=(90, 4))
    return X + 2, labelled(rng, X)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def test_alpha_is_the_inverse_of_c(data):
    by_alpha = LogisticRegression(alpha=4).fit(*data)
    assert_array_equal(by_alpha.coef_, LogisticRegression(C=0.25).fit(*data).coef_)
    with pytest.raises(ValueError, match="not both"):
        LogisticRegression(alpha=4, C=2).fit(*data)
    with pytest.raises(ValueError, match="not both"):
        LogisticRegressionCV(alphas=[4], Cs=[2]).fit(*data)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_default_search_has_the_shapes_of_the_installed_scikit_learn(data):
    ours = LogisticRegressionCV().fit(*data)
    theirs = peer.LogisticRegressionCV().fit(*data)
    assert type(ours.scores_) is type(theirs.scores_)
    assert np.shape(ours.C_) == np.shape(theirs.C_)


def test_alphas_bring_the_newer_shapes(data):
    new = LogisticRegressionCV(alphas=[8, 0, 0.5], scoring="neg_log_loss").fit(*data)
    old = LogisticRegressionCV(
        Cs=[1 / 8, np.inf, 2], scoring="neg_log_loss", use_legacy_attributes=True
    ).fit(*data)
    assert (new.scores_.shape, new.coefs_paths_.shape) == ((5, 1, 3), (5, 1, 3, 1, 5))
    assert_array_equal(new.scores_[:, 0], old.scores_[1])
    assert_array_equal([new.alphas_, new.Cs_], [old.alphas_, old.Cs_])
    assert (new.alpha_, [new.C_]) == (old.alpha_, old.C_.tolist())
    assert_allclose(LogisticRegressionCV(alphas=3).fit(*data).alphas_, [1e4, 1, 1e-4])


@pytest.mark.skipif(not hasattr(peer.LogisticRegression(), "alpha"), reason="no alpha before 1.10")
@pytest.mark.parametrize("refit", [False, True])
def test_a_search_of_alphas_is_scikit_learns(refit, data):
    options = {"alphas": [30, 3, 0.1], "scoring": "neg_log_loss", "refit": refit, "tol": 1e-10}
    ours = LogisticRegressionCV(**options).fit(*data)
    theirs = peer.LogisticRegressionCV(solver="newton-cholesky", **options).fit(*data)
    for name in ("coef_", "alpha_", "l1_ratio_", "scores_", "coefs_paths_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-6, strict=True)


@pytest.mark.parametrize("cls", [LogisticRegression, LogisticRegressionCV])
def test_the_defaults_of_scikit_learn_and_of_saved_models_are_ours(cls, data):
    defaults = getattr(peer, cls.__name__)().get_params()
    defaults.pop("multi_class", None)
    saved = steepest.load(FOLDERS[1] / f"{cls.__name__}.steepest").get_params()
    saved.pop("Cs", None), saved.pop("cv", None)
    for parameters in (defaults, saved):
        assert_allclose(cls(**parameters).fit(*data).coef_, cls().fit(*data).coef_)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("scaling", [0.3, 1, 1e4])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_liblinears_intercept_is_penalised(form, scaling, l1_ratio, data):
    X, y = data
    model = LogisticRegression(
        alpha=2, l1_ratio=l1_ratio, solver="liblinear", intercept_scaling=scaling, dual=True
    ).fit(form(X), y)
    errors = model.predict_proba(X)[:, 1] - y
    slopes = np.append(errors @ X, errors.sum() * scaling) / 2
    weights = np.append(model.coef_, model.intercept_ / scaling)
    if l1_ratio:
        expected = np.where(weights == 0, slopes.clip(-1, 1), -np.sign(weights))
    else:
        expected = -weights
    assert_allclose(slopes, expected, atol=1e-4)


def test_the_search_and_a_warm_start_penalise_the_intercept_too(data):
    options = {"solver": "liblinear", "intercept_scaling": 0.5}
    model = LogisticRegression(warm_start=True, **options).fit(*data)
    search = LogisticRegressionCV(Cs=[1], **options).fit(*data)
    assert_allclose(search.intercept_, model.intercept_)
    assert model.fit(*data).n_iter_[0] == 0


def test_liblinear_is_refused_where_it_has_no_objective_or_no_solver(data):
    X, y = data
    with pytest.raises(ValueError, match="two classes"):
        LogisticRegression(solver="liblinear").fit(X, np.arange(len(y)) % 3)
    with pytest.raises(ValueError, match="penalises the intercept"):
        steepest.dask.LogisticRegression(solver="liblinear").fit(da.from_array(X), y)


@pytest.mark.parametrize("labels", [[1, 2], ["no", "yes"]])
@pytest.mark.parametrize("scoring", ["f1", "neg_brier_score"])
def test_the_second_class_is_the_positive_one_in_the_folds(labels, scoring, data):
    X, y = data
    model = LogisticRegressionCV(alphas=3, scoring=scoring)
    expected = model.fit(X, y).scores_
    assert_array_equal(model.fit(X, np.take(labels, y)).scores_, expected)


def test_groups_reach_the_splitter_through_another_search(data, routing):
    groups = np.arange(90) % 9
    model = LogisticRegressionCV(alphas=2, cv=GroupKFold(3))
    found = cross_validate(
        model, *data, cv=KFold(2), params={"groups": groups}, return_estimator=True
    )
    X, y = (part[45:] for part in data)
    model.set_params(cv=list(GroupKFold(3).split(X, y, groups[45:])))
    assert_array_equal(found["estimator"][0].scores_, model.fit(X, y).scores_)


def test_a_scorer_gets_the_held_out_rows_of_what_it_requests(data, routing):
    scorer = make_scorer(lambda y, predicted, cost: sum(cost)).set_score_request(cost=True)
    model = LogisticRegressionCV(alphas=1, cv=KFold(2), scoring=scorer)
    costs = list(range(90))
    assert model.fit(*data, cost=costs).scores_.ravel().tolist() == [
        sum(costs[:45]),
        sum(costs[45:]),
    ]
    assert model.score(*data, cost=costs) == sum(costs)


def test_a_scorer_is_weighted_only_if_it_asks_to_be(data, routing):
    weights = 1 + 9 * data[1]

    def scores(scoring):
        return LogisticRegressionCV(alphas=2, scoring=scoring).fit(*data, weights).scores_

    weighted = scores(get_scorer("accuracy").set_score_request(sample_weight=True))
    plain = scores(get_scorer("accuracy").set_score_request(sample_weight=False))
    assert_allclose(weighted, scores("accuracy"))
    assert not np.allclose(weighted, plain)


def test_other_metadata_needs_routing(data):
    with pytest.raises(ValueError, match="takes cost only"):
        LogisticRegressionCV().fit(*data, cost=1)
