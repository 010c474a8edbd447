"""Units, repeats and the order of rows change each estimator only as the mathematics says.

Each table gives every estimator that a property concerns a rule, so a new one fails until it has
its own. Factors are powers of two, which add no rounding of their own.
"""

import functools
from typing import NamedTuple

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from steepest.mdp import MDP
from tests.estimators import AGENTS, ALL, name_of, output
from tests.samples import reviews

TINY, HUGE = 2.0**-30, 2.0**30
N_ROWS = 150


class Same(NamedTuple):
    """The output is multiplied by the factor to ``power``, up to a share ``error`` of its spread.

    ``matched`` gives the power of the factor by which each parameter that has units is multiplied.
    """

    power: int = 0
    matched: dict[str, int] = {}  # noqa: RUF012
    error: float = 1e-6


class AsGood(NamedTuple):
    """A stochastic fit takes another path, and scores at most ``margin`` lower."""

    margin: float = 0.1
    matched: dict[str, int] = {}  # noqa: RUF012


class Depends(NamedTuple):
    """The mathematics promises nothing."""

    reason: str


def table(*rows):
    return {name: rule for names, rule in rows for name in names.split()}


SOLVED = 1e-2  # the error of a solver that stops at its default tolerance
RIDGES = "Ridge RidgeClassifier DaskRidge"
RIDGE_SEARCHES = "RidgeCV RidgeClassifierCV"
LASSOS = "Lasso ElasticNet LassoCV ElasticNetCV"
LOGISTIC = "LogisticRegression DaskLogisticRegression"
SGD = "SGDClassifier SGDRegressor"
NETS = "MLPClassifier MLPRegressor Network"
REVIEWS = "ReviewScorer ReviewClassifier DaskReviewScorer DaskReviewClassifier"
HASHED_REVIEWS = "HashedReviewScorer HashedReviewClassifier"
PROJECTIONS = "GaussianRandomProjection SparseRandomProjection"
MIXTURES = "GaussianMixture DaskGaussianMixture"
COUNTING = "CountVectorizer TokenVectorizer HashingVectorizer DaskHashingVectorizer"
TOPICS = "LatentDirichletAllocation HierarchicalLDA"
SEQUENCES = "CategoricalHMM GaussianHMM"
ON_COUNTS = f"{TOPICS} CategoricalHMM GradeOfMembership BernoulliRBM"
SAMPLERS = "IndianBuffet BernoulliRBM VAE GAN SelfSupervisedEncoder Word2Vec"

# A squared penalty has the units of the squared loss, so it needs no match.
TARGETS = table(
    ("LinearRegression Ridge RidgeCV DaskRidge", Same(1)),
    ("LassoCV", Same(1)),
    ("LinearModel", Same(1, {"epsilon": 1}, SOLVED)),
    ("Lasso ElasticNet", Depends("An L1 penalty has the units of the targets.")),
    ("ElasticNetCV", Depends("The two parts of the penalty have different units.")),
    ("ReviewScorer HashedReviewScorer DaskReviewScorer", Same(1, error=SOLVED)),
    ("SGDRegressor MLPRegressor", AsGood()),
)
# Coefficients shrink as the columns grow, so a penalty on them has the columns' units, squared.
COLUMN_SCALES = table(
    ("LinearRegression", Same()),
    (RIDGES, Same(matched={"alpha": 2})),
    (RIDGE_SEARCHES, Same(matched={"alphas": 2})),
    ("Lasso", Same(matched={"alpha": 1})),
    ("LinearModel", Same(matched={"alpha": 2}, error=SOLVED)),
    ("LassoCV", Same()),
    ("ElasticNet ElasticNetCV", Depends("The two parts of the penalty have different units.")),
    (LOGISTIC, Same(matched={"C": -2}, error=SOLVED)),
    ("LinearSVC", Same(matched={"C": -2, "intercept_scaling": 1}, error=SOLVED)),
    ("LogisticRegressionCV", Same(matched={"Cs": -2}, error=SOLVED)),
    (SGD, AsGood(matched={"alpha": 2})),
    (NETS, AsGood()),
    (f"PCA DaskPCA TruncatedSVD {PROJECTIONS} ClassicalMDS Isomap", Same(1)),
    ("SpectralEmbedding TSNE", Same(error=SOLVED)),
    (MIXTURES, Same(matched={"reg_covar": 2})),
    ("GaussianHMM IndianBuffet KMeans", Same()),
    ("VAE SelfSupervisedEncoder", Same(error=SOLVED)),
    ("GAN", Same(1, error=SOLVED)),
    ("TfidfTransformer", Same()),
    (ON_COUNTS, Depends("Counts, symbols and probabilities have no unit.")),
)
# A penalty is set against a sum over the rows, unless it is searched for or set against a mean.
WEIGHTS = table(
    (LASSOS, Same()),
    ("LinearRegression KMeans", Same()),
    (RIDGES, Same(matched={"alpha": 1})),
    (RIDGE_SEARCHES, Same(matched={"alphas": 1})),
    (f"{LOGISTIC} LinearSVC", Same(matched={"C": -1}, error=SOLVED)),
    ("LogisticRegressionCV", Same(matched={"Cs": -1}, error=SOLVED)),
    (SGD, AsGood(matched={"alpha": 1})),
    (NETS, AsGood(matched={"alpha": 1})),
    (f"LinearModel {REVIEWS} {HASHED_REVIEWS}", Same(error=SOLVED)),
)
REPEATS = table(
    (f"{LASSOS} LinearModel", Same(error=SOLVED)),
    (f"LinearRegression PCA DaskPCA TruncatedSVD {PROJECTIONS} {COUNTING}", Same()),
    (RIDGES, Same(matched={"alpha": 1})),
    (f"{LOGISTIC} LinearSVC", Same(matched={"C": -1}, error=SOLVED)),
    (RIDGE_SEARCHES, AsGood(0.01, {"alphas": 1})),
    ("LogisticRegressionCV", AsGood(0.03, {"Cs": -1})),
    (f"{SGD} {NETS} {REVIEWS} {HASHED_REVIEWS} {MIXTURES}", AsGood()),
    ("KMeans", AsGood(1)),
    ("ClassicalMDS", Same()),
    ("Isomap SpectralEmbedding TSNE", Depends("Copies take the places of a row's neighbours.")),
    (
        "TfidfVectorizer TfidfTransformer BM25Vectorizer",
        Depends("The smoothing and min_df count documents."),
    ),
    (f"{TOPICS} GradeOfMembership", Depends("More rows outweigh the prior.")),
    (SEQUENCES, Depends("The rows are steps in time.")),
    (SAMPLERS, Depends("An epoch over more rows takes more steps.")),
)
ORDERS = table(
    ("Lasso ElasticNet", Same()),
    ("LassoCV ElasticNetCV", AsGood(0.03)),
    (f"LinearRegression {RIDGES} {RIDGE_SEARCHES} PCA DaskPCA TruncatedSVD {PROJECTIONS}", Same()),
    (f"ClassicalMDS Isomap TfidfVectorizer TfidfTransformer BM25Vectorizer {COUNTING}", Same()),
    (f"{LOGISTIC} LinearSVC LinearModel SpectralEmbedding", Same(error=SOLVED)),
    ("LogisticRegressionCV", AsGood(0.03)),
    (f"{SGD} {NETS} {REVIEWS} {HASHED_REVIEWS} {MIXTURES}", AsGood()),
    ("KMeans", AsGood(1)),
    (SEQUENCES, Depends("The rows are steps in time.")),
    (
        f"TSNE {TOPICS} GradeOfMembership {SAMPLERS}",
        Depends("Draws go by a row's place, so another order is another seed."),
    ),
)
REWARDS = table(("QLearning Sarsa ModelBasedAgent DQN PPO", Same()))


def takes_texts(estimator):
    return get_tags(estimator).input_tags.string


ON_ROWS = [each for each in ALL if each not in AGENTS]
CONCERNED = [
    (TARGETS, [each for each in ON_ROWS if is_regressor(each)]),
    (COLUMN_SCALES, [each for each in ON_ROWS if not takes_texts(each)]),
    (WEIGHTS, [each for each in ON_ROWS if has_fit_parameter(each, "sample_weight")]),
    (REPEATS, ON_ROWS),
    (ORDERS, ON_ROWS),
    (REWARDS, AGENTS),
]


@pytest.mark.parametrize(("rules", "estimators"), CONCERNED, ids=range(len(CONCERNED)))
def test_every_estimator_has_a_rule_for_each_property(rules, estimators):
    assert set(rules) == set(map(name_of, estimators))


def over(rules):
    cases = [
        pytest.param(each, rule, id=name_of(each))
        for each in ALL
        if isinstance(rule := rules.get(name_of(each)), Same | AsGood)
    ]
    return pytest.mark.parametrize(("estimator", "rule"), cases)


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def problem(estimator):
    """Texts, or two overlapping clusters in columns of different spreads, and their targets."""
    if takes_texts(estimator):
        texts, y = reviews(N_ROWS)
        X = np.array(texts, object)
    else:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(N_ROWS, 4)) * [1, 0.8, 0.6, 0.4] + rng.choice([-0.7, 0.7], (N_ROWS, 1))
        y = 3 + X @ [1, -1, 0.5, 0] + 0.2 * rng.normal(size=N_ROWS)
    return X, (y > 3).astype(int) if is_classifier(estimator) else y


def fit(estimator, X, y, **weights):
    model = clone(estimator)
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    return model.fit(X) if name_of(model) in SEQUENCES.split() else model.fit(X, y, **weights)


def matched(estimator, rule, factor):
    parameters = estimator.get_params()
    changes = {
        name: np.multiply(parameters[name], factor**power).tolist()
        for name, power in rule.matched.items()
    }
    return clone(estimator).set_params(**changes)


@functools.cache
def plain_fit(estimator):
    return fit(estimator, *problem(estimator))


def assert_close(found, expected, error):
    spread = np.std(expected)
    assert spread > 0
    assert_allclose(found, expected, rtol=0, atol=error * spread)


def check(estimator, rule, model, X, factor=1.0, own_rows=slice(None)):
    """Compare a model of changed data with the plain fit. X is the problem's, in the new units."""
    plain, (plain_X, y) = plain_fit(estimator), problem(estimator)
    if isinstance(rule, AsGood):
        assert model.score(X, y) >= plain.score(plain_X, y) - rule.margin
        return
    found, expected = output(model, X) / factor**rule.power, output(plain, plain_X)
    if hasattr(model, "embedding_") and name_of(model) != "SelfSupervisedEncoder":
        # A map may be mirrored, and lists its rows as it was given them.
        found = pdist(model.embedding_[own_rows]) / factor**rule.power
        expected = pdist(plain.embedding_)
    assert_close(found, expected, rule.error)


@over(TARGETS)
@pytest.mark.parametrize(("factor", "shift"), [(TINY, 0), (HUGE, 0), (1, 2.0**20)])
def test_predictions_follow_the_scale_and_shift_of_the_targets(estimator, rule, factor, shift):
    X, y = problem(estimator)
    plain = plain_fit(estimator)
    model = fit(matched(estimator, rule, factor), X, factor * y + shift)
    if isinstance(rule, AsGood):
        assert model.score(X, factor * y + shift) >= plain.score(X, y) - rule.margin
    else:
        assert_close((model.predict(X) - shift) / factor, plain.predict(X), rule.error)


@over(COLUMN_SCALES)
@pytest.mark.parametrize("factor", [TINY, HUGE])
def test_the_scale_of_the_columns(estimator, rule, factor):
    X, y = problem(estimator)
    model = fit(matched(estimator, rule, factor), factor * X, y)
    check(estimator, rule, model, factor * X, factor)


@over(WEIGHTS)
@pytest.mark.parametrize("factor", [TINY, HUGE])
def test_the_scale_of_the_weights(estimator, rule, factor):
    X, y = problem(estimator)
    model = fit(matched(estimator, rule, factor), X, y, sample_weight=np.full(N_ROWS, factor))
    check(estimator, rule, model, X)


@over(REPEATS)
def test_repeating_every_row(estimator, rule):
    (X, y), rows = problem(estimator), np.tile(np.arange(N_ROWS), 2)
    model = fit(matched(estimator, rule, 2.0), X[rows], y[rows])
    check(estimator, rule, model, X, own_rows=slice(N_ROWS))


@over(ORDERS)
def test_sorting_the_rows_by_their_targets(estimator, rule):
    X, y = problem(estimator)
    order = y.argsort(kind="stable")
    check(estimator, rule, fit(estimator, X[order], y[order]), X, own_rows=order.argsort())


def ring(unit):
    """Twelve states in a ring, in each of which the two actions earn different rewards."""
    rewards = unit * np.random.default_rng(0).normal(size=(12, 2))
    rows = [
        (state, action, (state + 1 + action) % 12, 1, rewards[state, action])
        for state, action in np.ndindex(12, 2)
    ]
    return MDP.from_table(rows, 0.9)


@over(REWARDS)
@pytest.mark.parametrize("factor", [TINY, HUGE])
def test_an_agent_acts_the_same_at_any_scale_of_the_rewards(estimator, rule, factor):
    plain, scaled = (clone(estimator).fit(ring(unit), 300) for unit in (1, factor))
    assert scaled.predict(np.arange(12)).tolist() == plain.predict(np.arange(12)).tolist()
