"""The review models on many threads, and the steps of theirs that work in blocks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest._backends.text import Terms, Vocabulary
from steepest._backends.text.review_terms import PHRASE, WORD
from steepest._predictor import Listed
from steepest.text import HashedReviewClassifier, HashedReviewScorer, ReviewClassifier, ReviewScorer
from steepest.text._reviews import assembly, counting, search, train_scores
from steepest.text._reviews.contract import Features
from steepest.text._reviews.stream import sample


@pytest.fixture(scope="module")
def reviews():
    """Texts in the order of their scores, with copies and one very long text, and their weights."""
    rng = np.random.default_rng(0)
    words, effects = rng.zipf(1.2, (2500, 50)) % 5000, rng.normal(size=5000)
    words[:100] = words[100]
    scores = effects[words].mean(axis=1) + 0.05 * rng.normal(size=len(words))
    texts = [" ".join(f"w{word}" for word in row) for row in words[np.argsort(scores)]]
    texts[7] = " ".join(texts[:800])
    return texts, np.sort(scores), rng.integers(0, 4, len(texts))


def graded(n_grades):
    return lambda scores: np.arange(len(scores)) * n_grades // len(scores)


def label_sets(scores):
    return scores[:, None] > np.quantile(scores, np.linspace(0.1, 0.9, 20))


@pytest.mark.parametrize(
    ("make", "targets"),
    [
        (ReviewScorer, np.asarray),
        (ReviewClassifier, graded(2)),
        (ReviewClassifier, graded(20)),
        (ReviewClassifier, label_sets),
        (HashedReviewScorer, np.asarray),
        (HashedReviewClassifier, graded(10)),
    ],
)
def test_fits_on_any_number_of_threads_repeat_and_agree(make, targets, reviews, monkeypatch):
    monkeypatch.setattr(sample, "_SAMPLE_TEXTS", 500)
    texts, scores, weights = reviews

    def outputs(n_threads):
        with steepest.config_context(n_threads=n_threads):
            model = make(characters=False).fit(texts, targets(scores), sample_weight=weights)
        return getattr(model, "decision_function", model.predict)(texts[::10])

    alone = outputs(1)
    for n_threads in (3, 16, 64):
        found = outputs(n_threads)
        assert np.abs(found - alone).mean() < 0.03 * alone.std()
        if n_threads == 16:
            assert_array_equal(outputs(n_threads), found)


@pytest.mark.parametrize("n_values", [1, 30, 10**6])
@pytest.mark.parametrize("power", [0, 4])
def test_pruning_drops_the_phrases_of_least_effect(rng, n_values, power):
    n_terms = 40_000
    is_phrase = rng.random(n_terms) < 0.8
    terms = Terms.of(f"{number} a" if own else str(number) for number, own in enumerate(is_phrase))
    shares, weights = (rng.integers(1, n_values + 1, (2, n_terms)) / n_values) ** [[1], [power]]
    emphasis = 1.0 * (rng.random(n_terms) < 0.9)
    lengths = shares * emphasis
    effects = lengths * weights**2
    is_kept = emphasis > 0
    order = np.argsort(np.where(is_phrase & is_kept, effects, np.inf), kind="stable")
    is_slight = effects[order].cumsum() < 0.001 * effects.sum()
    is_kept[order[is_slight & (lengths[order].cumsum() < 0.03 * lengths.sum())]] = False

    features = Features(None, Listed(Vocabulary(terms)), emphasis, shares)
    kept, factor = assembly._prune(features, weights[:, None], 1.0)
    assert_array_equal(kept, np.flatnonzero(is_kept))
    assert_allclose(factor**2, lengths[is_kept].sum() / lengths.sum())


@pytest.mark.parametrize("n_threads", [1, 16])
def test_the_fit_beside_the_folds_is_the_fit_at_the_chosen_alpha(reviews, n_threads, monkeypatch):
    texts, scores = (column[::2] for column in reviews[:2])
    weights = 1 + np.arange(len(texts)) % 2
    distinct = np.unique(texts, return_index=True)[1]
    data = [texts[row] for row in distinct], scores[distinct], weights[distinct]
    with steepest.config_context(n_threads=n_threads):
        with monkeypatch.context() as patch:
            patch.setattr(search, "_QUICK_ENTRIES", 0)
            patch.delattr(train_scores, "fit_ridge")
            searched = ReviewScorer(characters=False).fit(*data)
        given = ReviewScorer(characters=False, alpha=searched.alpha_).fit(*data)
    others = reviews[0][1::2]
    assert_allclose(searched.predict(others), given.predict(others), atol=3e-3 * scores.std())


@pytest.mark.parametrize("n_threads", [1, 3, 64])
def test_columns_are_the_words_and_repeated_phrases_by_rising_frequency(rng, n_threads):
    counts, kinds = rng.zipf(1.5, 200_000), rng.choice([WORD, PHRASE], 200_000)
    with steepest.config_context(n_threads=n_threads):
        kept, columns = counting._choose_columns(counts, kinds)
    expected = np.flatnonzero((kinds == WORD) | (counts > 1))
    assert_array_equal(kept, expected[np.argsort(counts[expected].clip(0, 255), kind="stable")])
    assert_array_equal(columns[kept], np.arange(len(kept)))
    assert np.all(np.delete(columns, kept) == -1)
