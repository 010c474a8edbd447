import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der
from scipy.special import expit, softmax

from steepest.text._reviews.calibration import Evidence, calibrate, plain_classes, plain_label_sets
from steepest.text._reviews.minimize import minimize_within

N = 20_000


def classes(n):
    return plain_classes(np.arange(n), np.full(n, 1 / n))


def label_sets(n, at_least_one=False):
    return plain_label_sets(np.arange(n), np.full(n, 0.3), at_least_one)


@pytest.fixture
def labelled(rng):
    """Margins of three labels, with the truth drawn from logistic curves of slopes 2, 4 and 6."""
    margins = rng.normal(-0.6, 0.5, (N, 3))
    chances = expit((margins + np.array([0, 0.3, -0.2])) * [2, 4, 6])
    return Evidence(margins, 1.0 * (rng.random((N, 3)) < chances), np.ones(N)), chances


def f1(given, truth, axis=None):
    return 2 * (given * truth).sum(axis) / (given.sum(axis) + truth.sum(axis))


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
@pytest.mark.parametrize(("limit", "least"), [(np.inf, [1, 1]), (0.5, [0.5, 0.25])])
def test_the_descent_finds_the_floor_of_rosenbrocks_valley(scale, limit, least):
    def objective(point):
        return scale * rosen(point), scale * rosen_der(point)

    found = minimize_within(objective, np.array([limit, np.inf]), 1e-14, 100)
    assert_allclose(found, least, atol=1e-4)


@pytest.mark.parametrize("upper_slope", [5, 2])
def test_a_planted_softmax_is_recovered(upper_slope, rng):
    margins = rng.normal(-0.5, 0.5, (N, 4))
    past_knee = margins + np.array([0.3, 0, 0, -0.3]) + 0.5
    chances = softmax(np.where(past_knee > 0, upper_slope, 5) * past_knee, axis=1)
    found = calibrate(classes(4), Evidence(margins, rng.multinomial(1, chances), np.ones(N)))
    assert_allclose(found.head.calibration.slopes, 5, rtol=0.1)
    assert np.abs(found.probabilities(margins) - chances).mean() < 0.005


def test_weights_multiply_the_odds_of_two_classes(rng):
    margins = rng.normal(0, 0.5, (N, 1))
    is_second = rng.random(N) < expit(4 * margins[:, 0])
    evidence = Evidence(margins, np.eye(2)[1 * is_second], np.where(is_second, 3e-200, 1e-200))
    found = calibrate(classes(2), evidence).probabilities(margins)
    assert_allclose(found[:, 1], expit(4 * margins[:, 0] + np.log(3)), atol=0.02)


def test_each_of_several_labels_has_its_own_curve(labelled):
    evidence, chances = labelled
    found = calibrate(label_sets(3), evidence).probabilities(evidence.margins)
    assert np.abs(found - chances).max() < 0.04


def test_the_shared_threshold_has_about_the_best_f1(labelled):
    margins, truth, _ = evidence = labelled[0]
    best = max(f1(margins > threshold, truth) for threshold in np.linspace(-1, 1, 201))
    assert f1(calibrate(label_sets(3), evidence).head.decide(margins), truth) > best - 0.005


def test_balanced_thresholds_have_about_the_best_f1_of_each_label(labelled):
    margins, truth, _ = evidence = labelled[0]
    best = np.max([f1(margins > threshold, truth, 0) for threshold in np.linspace(-1, 1, 201)], 0)
    given = calibrate(label_sets(3), evidence, "balanced").head.decide(margins)
    assert_allclose(f1(given, truth, 0), best, atol=0.01)


def test_a_labels_weight_divides_the_odds_that_it_needs(labelled):
    heads = [calibrate(label_sets(3), labelled[0], own).head for own in (None, {1: 5, 2: 0})]
    plain, weighted = (head.calibration.logits(head.thresholds[None])[0] for head in heads)
    assert_allclose((plain - weighted)[:2], [0, np.log(5)], atol=1e-9)
    assert not heads[1].decide(labelled[0].margins)[:, 2].any()


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("n_texts", [0, 2, 6])
def test_a_few_texts_neither_make_it_certain_nor_turn_it_round(sign, n_texts):
    codes = np.arange(n_texts) % 2
    evidence = Evidence(sign * (2.0 * codes[:, None] - 1), np.eye(2)[codes], np.ones(n_texts))
    assert 0.55 < calibrate(classes(2), evidence).probabilities(np.ones((1, 1)))[0, 1] < 0.99


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_with_no_texts_a_label_is_given_at_a_margin_of_one_and_not_at_minus_one(class_weight):
    nothing = Evidence(np.zeros((0, 2)), np.zeros((0, 2)), np.zeros(0))
    head = calibrate(label_sets(2, True), nothing, class_weight).head
    assert head.decide(np.array([[1.0, -1], [1, 1]])).tolist() == [[1, 0], [1, 1]]


def test_the_squared_error_of_copies_that_disagree_is_that_of_their_rows():
    found = calibrate(classes(3), Evidence(np.zeros((0, 3)), np.zeros((0, 3)), np.zeros(0)))
    merged = Evidence(np.zeros((1, 3)), np.array([[0.5, 0.5, 0]]), np.ones(1))
    assert found.squared_error(merged) == pytest.approx((2 / 3) ** 2 + 2 * (1 / 3) ** 2)
    assert_allclose(found.errors(merged), [0.5])
