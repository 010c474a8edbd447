from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import balanced_accuracy_score, f1_score
from sklearn.svm import LinearSVC

from steepest._backends.sparse import pack
from steepest.linear._solvers.dual.targets import one_against_rest
from steepest.text import ReviewClassifier
from steepest.text._reviews import label_search, margins, train_labels
from steepest.text._reviews.counting import count_reviews
from steepest.text._reviews.emphasis import inverse_lengths
from steepest.text._reviews.examples import gather_examples, one_hot
from steepest.text._reviews.inputs import Columns

WORDS = np.array(
    ["".join(word) for word in np.random.default_rng(0).choice([*"abcdefg"], (900, 7))]
)


def topics(shares, n_texts, seed=0, clarity=0.35):
    """Each class has five words, each of which is the next class's too with a third the chance."""
    rng = np.random.default_rng(seed)
    codes = rng.choice(len(shares), n_texts, p=np.divide(shares, np.sum(shares)))
    owners = (codes[:, None] + (rng.random((n_texts, 8)) < 0.25)) % len(shares)
    own, filler = (
        5 * owners + rng.integers(5, size=owners.shape),
        rng.integers(800, 900, owners.shape),
    )
    return [
        " ".join(row) for row in WORDS[np.where(rng.random(own.shape) < clarity, own, filler)]
    ], codes


def tagged(n_texts, seed=0, chances=(0.5, 0.3, 0.1, 0.05)):
    """A label shows by one of its three words, nine times in ten."""
    rng = np.random.default_rng(seed)
    y = rng.random((n_texts, len(chances))) < chances
    own = 3 * np.arange(len(chances)) + rng.integers(3, size=y.shape)
    shown = np.where(y & (rng.random(y.shape) < 0.9), own, rng.integers(800, 900, y.shape))
    return [" ".join(row) for row in WORDS[np.c_[shown, rng.integers(800, 900, y.shape)]]], 1 * y


def calibration_error(model, texts, codes):
    sure, is_right = model.predict_proba(texts).max(axis=1), model.predict(texts) == codes
    return np.abs(np.bincount((sure * 10).astype(int), sure - is_right)).sum() / len(codes)


def examples_of(texts, codes, weights=None):
    matrix = count_reviews(ReviewClassifier()._settings(Columns()), texts)
    weights = np.ones(len(texts)) if weights is None else weights
    labels = one_hot(np.asarray(codes), max(codes) + 1)
    return gather_examples(matrix, np.arange(len(texts)), labels, weights, True)


@pytest.mark.parametrize("shares", [[1, 1], [9, 1], [1] * 12, 1 / np.arange(1, 9)])
def test_probabilities_are_calibrated_and_agree_with_the_predictions(shares):
    model = ReviewClassifier().fit(*topics(shares, 2000))
    texts, codes = topics(shares, 3000, seed=1)
    probabilities = model.predict_proba(texts)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(probabilities.argmax(axis=1), model.predict(texts))
    assert calibration_error(model, texts, codes) < 0.04
    assert 1 - model._cv_losses.mean() == pytest.approx(model.score(texts, codes), abs=0.035)
    errors = model.cv_errors_
    assert errors[model.alphas_ == model.alpha_] <= 1.001 * errors.min()
    # At both ends of the search, the error has all but stopped falling.
    assert np.all(errors[[0, -1]] > 0.995 * errors[[1, -2]])


def test_a_given_alpha_is_calibrated_too():
    model = ReviewClassifier(alpha=30.0).fit(*topics([1] * 4, 2000))
    assert model.alpha_ == 30
    assert calibration_error(model, *topics([1] * 4, 3000, seed=1)) < 0.06


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_margins_minimise_the_weighted_squared_hinge(n_classes, rng):
    examples = examples_of(*topics([1] * n_classes, 200), rng.uniform(1, 3, 200)).examples
    packed = pack(examples.corpus.presence)
    (scaling,) = margins.learn_scalings(examples, packed, np.ones((1, 200), bool))
    problem = margins.MarginProblem(margins.Outline.of(examples), scaling, packed, 0)
    targets = one_against_rest(examples.labels[:, -examples.n_outputs :], examples.n_outputs)
    found, _ = problem.solve(2.0, margins.Effort(1e-8, 1000), margins.Start(), targets)
    X = examples.corpus.presence.toarray() * scaling.emphasis
    X *= inverse_lengths(np.square(X).sum(axis=1))[:, None]
    peer = LinearSVC(C=1 / 4, dual=False, tol=1e-7, intercept_scaling=30, random_state=0)
    peer.fit(X, examples.labels.indices, examples.corpus.weights)
    expected = peer.decision_function(X).reshape(200, -1)
    margins_of = problem.margins_of(examples.corpus.presence, np.arange(200))
    assert_allclose(margins_of(found), expected, atol=5e-3)


@pytest.mark.parametrize(
    "errors",
    [
        {0.25: 1.1, 0.5: 1.0, 1: 1.1},
        {0.5: 1.4, 1: 1.2, 2: 1.1, 4: 1.05, 8: 1.07},
        {0.25: 0.998, 0.5: 1.0, 1: 1.1},  # the next gain would be at most a fiftieth of 0.002
    ],
)
def test_the_search_tries_alphas_while_they_may_gain(errors):
    def trial(alpha):
        return label_search.Trial(alpha, None, None, errors[alpha], True)

    best, alphas, _ = label_search.search_alpha(SimpleNamespace(trial=trial, texts=range(5000)))
    assert best.alpha == min(errors, key=errors.get)
    assert_array_equal(alphas, list(errors))


@pytest.mark.parametrize("n_classes", [2, 10])
def test_random_labels_are_held_out_at_chance_and_get_their_shares(n_classes, rng):
    texts, codes = topics([1], 1500)[0], rng.integers(n_classes, size=1500)
    model = ReviewClassifier().fit(texts * 2, np.tile(codes, 2))
    assert 1 - model._cv_losses.mean() == pytest.approx(1 / n_classes, abs=0.04)
    probabilities = model.predict_proba(topics([1], 200, seed=1)[0])
    assert np.abs(probabilities - 1 / n_classes).mean() < 0.03


@pytest.mark.parametrize(
    ("n_texts", "n_held_out", "n_folds"), [(3, 3, 3), (100, 100, 5), (250, 100, 2), (2000, 200, 1)]
)
def test_more_texts_take_fewer_folds(n_texts, n_held_out, n_folds, monkeypatch):
    monkeypatch.setattr(label_search, "_ENOUGH_TEXTS", 100)
    monkeypatch.setattr(label_search, "_MOST_TEXTS", 200)
    codes = np.arange(n_texts) % 2
    examples = examples_of(topics([1], n_texts)[0], codes).examples
    folds = label_search.assign_folds(examples)
    assert (np.count_nonzero(folds >= 0), folds.max() + 1) == (n_held_out, n_folds)
    assert abs(2 * examples.labels.indices[folds == 0].sum() - np.sum(folds == 0)) <= 1


@pytest.mark.parametrize("n_classes", [2, 3, 150])
@pytest.mark.parametrize("n_each", [1, 2])
def test_texts_that_share_no_word_keep_their_own_classes(n_classes, n_each):
    texts, codes = WORDS[: n_classes * n_each], np.arange(n_classes * n_each) % n_classes
    model = ReviewClassifier(characters=False).fit(texts, codes)
    assert_array_equal(model.predict(texts), codes)
    assert model.predict_proba(texts).max() < 0.99


def test_a_class_with_one_text_is_learnt_and_counts_as_an_error_when_held_out():
    texts, codes = topics([1, 1], 100, clarity=1)
    model = ReviewClassifier().fit([*texts, "lost my wallet"], [*codes, 2])
    assert model.predict(["lost my wallet"]).tolist() == [2]
    assert model._cv_losses.sum() >= 1


def test_one_distinct_text_gets_its_commonest_label():
    model = ReviewClassifier().fit(["fine"] * 5, list("abbbc"))
    assert model.predict(["fine", ""]).tolist() == ["b", "b"]


@pytest.mark.parametrize("n_copies", [30, 10**6])
@pytest.mark.parametrize("winner", [0, 1, 2])
def test_copies_that_disagree_get_the_margins_of_their_shares(winner, n_copies):
    texts, codes = topics([1] * 3, 300)
    weights = np.r_[np.ones(300), n_copies * np.roll([0.6, 0.3, 0.1], winner)]
    model = ReviewClassifier(alpha=1.0).fit(
        [*texts, "okay", "okay", "okay"], [*codes, 0, 1, 2], weights
    )
    found = np.roll(model.decision_function(["okay"])[0], -winner)
    assert_allclose(found, 2 * np.array([0.6, 0.3, 0.1]) - 1, atol=0.15)


@pytest.mark.parametrize("alpha", [1.0, "auto"])
def test_a_weight_counts_copies(alpha, rng):
    (texts, codes), weights = topics([1] * 3, 300), rng.integers(0, 4, 300)
    weighted = ReviewClassifier(alpha=alpha).fit(texts, codes, weights)
    copied = ReviewClassifier(alpha=alpha).fit(np.repeat(texts, weights), np.repeat(codes, weights))
    assert_allclose(weighted.predict_proba(texts), copied.predict_proba(texts), atol=0.02)


def test_a_class_weight_is_the_weight_of_its_texts():
    texts, codes = topics([20, 10, 1], 500)
    by_class = ReviewClassifier(class_weight={2: 20}).fit(texts, codes)
    by_text = ReviewClassifier().fit(texts, codes, np.where(codes == 2, 20, 1))
    assert_allclose(by_class.predict_proba(texts), by_text.predict_proba(texts), atol=1e-3)


@pytest.mark.parametrize("shares", [[30, 1], [30, 5, 1]])
def test_balanced_classes_get_the_probabilities_of_an_even_mixture(shares):
    data, (texts, codes) = topics(shares, 3000), topics(np.ones(len(shares)), 3000, seed=1)
    plain, balanced = (ReviewClassifier(class_weight=own).fit(*data) for own in (None, "balanced"))
    gains = [balanced_accuracy_score(codes, own.predict(texts)) for own in (plain, balanced)]
    assert gains[1] > gains[0] + 0.05
    assert calibration_error(balanced, texts, codes) < 0.06
    assert_array_equal(balanced.predict_proba(texts).argmax(axis=1), balanced.predict(texts))


def test_a_class_without_weight_is_never_given():
    texts, codes = topics([1] * 3, 90)
    model = ReviewClassifier(class_weight={1: 0}).fit(texts, codes)
    assert model.predict_proba([*texts, ""])[:, 1].max() < 1e-6
    with pytest.raises(ValueError, match="two classes or more"):
        ReviewClassifier(class_weight={0: 0, 1: 0}).fit(texts, codes)


@pytest.mark.parametrize("alpha", [1e-300, 1e300])
def test_any_alpha_gives_probabilities(alpha):
    texts, codes = topics([1] * 3, 60)
    assert_allclose(ReviewClassifier(alpha=alpha).fit(texts, codes).predict_proba(texts).sum(1), 1)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_several_labels_to_a_text(form):
    (texts, y), (unseen, truth) = tagged(1000), tagged(1000, seed=1)
    model = ReviewClassifier().fit(texts, form(y))
    given = model.predict(unseen)
    assert f1_score(truth, given, average="micro") > 0.92
    assert not given.any(axis=1).all()
    assert_allclose(model.predict_proba(unseen).mean(axis=0), truth.mean(axis=0), atol=0.03)


def test_if_every_text_has_a_label_every_text_gets_one():
    texts, y = tagged(600)
    has_label = y.any(axis=1)
    model = ReviewClassifier().fit(np.array(texts)[has_label], y[has_label])
    assert model.predict([*texts, ""]).any(axis=1).all()


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5}])
def test_labels_that_all_texts_have_or_none(class_weight):
    texts, y = tagged(100, chances=(0.5, 1, 0))
    given = ReviewClassifier(class_weight=class_weight).fit(texts, y).predict([*texts, ""])
    assert (given[:, 1:] == [1, 0]).all()


@pytest.mark.parametrize(
    ("n_labels", "n_texts", "message"),
    [(5000, 5000, "column of ids"), (10_001, 30_000, "The limit is 10,000")],
)
def test_too_many_labels_are_refused_before_a_text_is_read(n_labels, n_texts, message):
    with pytest.raises(ValueError, match=message):
        ReviewClassifier(tokenizer=pytest.fail).fit(["a"] * n_texts, np.arange(n_texts) % n_labels)


def test_beyond_its_memory_it_drops_rare_terms_and_keeps_no_duals(monkeypatch):
    data, unseen = topics([1] * 20, 1000), topics([1] * 20, 1000, seed=1)
    whole = ReviewClassifier().fit(*data)
    monkeypatch.setattr(train_labels, "MAX_WEIGHTS", 20 * 600)
    monkeypatch.setattr(margins, "_MOST_DUALS", 0)
    pruned = ReviewClassifier().fit(*data)
    assert len(pruned._predictor.weights) <= 600 < len(whole._predictor.weights)
    assert pruned.score(*unseen) > whole.score(*unseen) - 0.03


INTENTS = {
    "card not here yet": "delivery",
    "where is my card": "delivery",
    "is my card coming": "delivery",
    "refund my order": "refund",
    "I want a refund": "refund",
    "wrong fee": "fees",
}


def test_a_text_that_shares_only_a_few_letters_gets_the_shares_of_the_classes():
    model = ReviewClassifier().fit(list(INTENTS), list(INTENTS.values()))
    assert model.predict(["reqz xyzzee"]).tolist() == ["delivery"]
    assert model.predict_proba(["reqz xyzzee"])[0] == pytest.approx([3 / 6, 1 / 6, 2 / 6])
    assert model.explain("reqz xyzzee") == []
    assert model.predict(["rrefundd"]).tolist() == ["refund"]


def test_a_handful_of_texts_gives_no_certainty():
    model = ReviewClassifier().fit(list(INTENTS), list(INTENTS.values()))
    assert 0.6 < model.predict_proba(["a refund please"]).max() < 0.98
