import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import f1_score, recall_score

from steepest.text import HashedReviewClassifier, HashedReviewScorer, ReviewClassifier, ReviewScorer
from steepest.text._reviews.stream.rows import Rows
from steepest.text._reviews.stream.sorting import sort_by_hash
from tests.samples import reviews

STREAM = "steepest.text._reviews.stream"
TEXTS, SCORES = reviews(1500, seed=2)
UNSEEN, UNSEEN_SCORES = reviews(500, seed=1)
PAIRS = [(HashedReviewScorer, ReviewScorer), (HashedReviewClassifier, ReviewClassifier)]


@pytest.fixture
def little_memory(monkeypatch):
    """Limits that send a thousand texts down the paths that millions take."""
    monkeypatch.setattr("steepest.text._reviews.train_stream._SPOOLED_SIZE", 5000)
    monkeypatch.setattr("steepest.text._reviews.train_stream._SPOOLED_AT_ONCE", 3)
    monkeypatch.setattr(f"{STREAM}.spool._GRAIN", 5000)
    monkeypatch.setattr(f"{STREAM}.sorting._SORTED_AT_ONCE", 60_000)
    monkeypatch.setattr(f"{STREAM}.sorting._DIGIT_BITS", 2)
    monkeypatch.setattr(f"{STREAM}.sorting._N_BUCKETS", 4)
    monkeypatch.setattr(f"{STREAM}.terms._LONGEST_RUN", 3)
    monkeypatch.setattr(f"{STREAM}.sample._SAMPLE_TEXTS", 200)
    monkeypatch.setattr(f"{STREAM}.sample._MOST_ROWS", 20)
    monkeypatch.setattr(f"{STREAM}.learner._EMPHASIS_TEXTS", 600)
    monkeypatch.setattr(f"{STREAM}.learner._BATCH_SIZE", 30_000)


def in_batches(*columns, order=None, n_batches=7):
    order = np.arange(len(columns[0])) if order is None else order
    for rows in np.array_split(order, n_batches):
        yield [columns[0][row] for row in rows], *(np.asarray(own)[rows] for own in columns[1:])


def outputs(model, texts=UNSEEN):
    return getattr(model, "predict_proba", model.predict)(texts)


def topics(labels, rng, reliability=1.0):
    """Each text has common words, and the word of its label, or else that of a random one."""
    shown = np.where(rng.random(len(labels)) < reliability, labels, rng.permutation(labels))
    common = rng.integers(0, 50, (len(labels), 4))
    return [f"t{t} w{a} w{b} w{c} w{d}" for t, (a, b, c, d) in zip(shown, common, strict=True)]


@pytest.mark.parametrize(("streamed", "in_memory"), PAIRS)
@pytest.mark.parametrize(
    "options", [{}, {"stop_words": ["w1"], "characters": False}, {"tokenizer": str.split}], ids=str
)
def test_a_stream_that_fits_in_the_sample_gives_the_model_of_memory(
    streamed, in_memory, options, rng
):
    texts, scores, weights = TEXTS[:300], SCORES[:300], rng.integers(1, 4, 300)
    model = streamed(**options).fit_batches(in_batches(texts, scores, weights))
    expected = in_memory(**options).fit(texts, scores, weights)
    assert model.alpha_ == pytest.approx(expected.alpha_)
    assert_allclose(outputs(model), outputs(expected), atol=1e-3)
    assert dict(model.explain(UNSEEN[0])) == pytest.approx(dict(expected.explain(UNSEEN[0])))


@pytest.mark.usefixtures("little_memory")
class TestPastTheSample:
    def test_scores_are_learnt_as_well_as_in_memory(self):
        model = HashedReviewScorer().fit_batches(in_batches(TEXTS, SCORES))
        expected = ReviewScorer().fit(TEXTS, SCORES).score(UNSEEN, UNSEEN_SCORES)
        assert model.score(UNSEEN, UNSEEN_SCORES) > expected - 0.005
        assert model.predict([""]) == pytest.approx(SCORES.mean())

    def test_many_labels_are_learnt_as_well_as_in_memory(self, monkeypatch, rng):
        """A label is a subject and a part, so that no one word tells it."""
        # The emphasis needs more than five texts for each label, and the real limit gives hundreds.
        monkeypatch.setattr(f"{STREAM}.learner._EMPHASIS_TEXTS", 3000)
        labels = rng.integers(0, 120, 12_000)
        subjects, parts = np.divmod(labels, 10)
        telling = 3 * subjects[:, None] + rng.integers(0, 6, (len(labels), 3))
        common = rng.zipf(1.3, (len(labels), 4)) % 300
        texts = [
            " ".join([*(f"t{k}" for k in own), *(f"w{k}" for k in others), f"part{part}"])
            for own, others, part in zip(telling, common, parts, strict=True)
        ]
        streamed, in_memory = (
            make(alpha=1, characters=False).fit(texts[:3000], labels[:3000])
            for make in (HashedReviewClassifier, ReviewClassifier)
        )
        unseen = texts[3000:], labels[3000:]
        assert streamed.score(*unseen) > in_memory.score(*unseen) - 0.01
        # With a penalty, the intercepts would stay near -1.
        found, expected = (own._predictor.intercepts.mean() for own in (streamed, in_memory))
        assert found == pytest.approx(expected, abs=0.1)

    @pytest.mark.parametrize("make", [HashedReviewScorer, HashedReviewClassifier])
    def test_the_order_and_the_unit_of_weight_change_nothing(self, make):
        weights, order = np.full(len(TEXTS), 1e-200), np.argsort(-SCORES)
        in_order = make().fit_batches(in_batches(TEXTS, SCORES, weights, order=order))
        assert_allclose(outputs(in_order), outputs(make().fit(TEXTS, SCORES)), atol=1e-4)

    @pytest.mark.parametrize("make", [HashedReviewScorer, HashedReviewClassifier])
    def test_a_weight_counts_copies(self, make, rng):
        weights = rng.integers(0, 3, len(TEXTS))
        repeated = make().fit(np.repeat(TEXTS, weights), np.repeat(SCORES, weights))
        assert_allclose(outputs(make().fit(TEXTS, SCORES, weights)), outputs(repeated), atol=1e-4)

    def test_held_out_texts_are_not_remembered(self, rng):
        model = HashedReviewClassifier().fit(TEXTS * 2, np.tile(rng.integers(0, 2, len(TEXTS)), 2))
        assert len(model.cv_targets_) == len(TEXTS) // 5
        assert np.mean(model.cv_predictions_ == model.cv_targets_) < 0.6

    def test_near_copies_do_not_flatter_the_held_out_predictions(self, rng):
        texts = [text + sign for sign in ("", "!!", " 👍", " :)") for text in TEXTS[:500]]
        model = HashedReviewClassifier(alpha=0.1).fit(texts, np.tile(rng.integers(0, 2, 500), 4))
        assert np.mean(model.cv_predictions_ == model.cv_targets_) < 0.65

    def test_probabilities_match_how_often_a_label_is_right(self, rng):
        labels = rng.integers(0, 5, 6000)
        texts = topics(labels, rng, reliability=0.6)
        model = HashedReviewClassifier().fit(texts[:4000], labels[:4000])
        confidence = model.predict_proba(texts[4000:]).max(axis=1).mean()
        assert confidence == pytest.approx(model.score(texts[4000:], labels[4000:]), abs=0.05)

    @pytest.mark.parametrize("n_features", [80, 2**21])
    def test_rare_labels_that_come_last_are_learnt(self, n_features, rng):
        labels = np.r_[rng.integers(0, 2, 3000), np.repeat([2, 3, 4], 6)]
        model = HashedReviewClassifier(n_features=n_features, characters=False)
        model.fit_batches(in_batches(topics(labels, rng), labels))
        assert len(model._predictor.weights) <= n_features
        assert model.predict([f"t{label}" for label in range(5)]).tolist() == list(range(5))

    def test_balanced_classes_go_by_the_whole_stream(self, rng):
        labels = np.repeat([0, 1], [2700, 300])
        texts, fresh = (topics(labels, rng, reliability=0.3) for _ in range(2))
        plain, balanced = (
            recall_score(labels, model.fit(texts, labels).predict(fresh))
            for model in (HashedReviewClassifier(), HashedReviewClassifier(class_weight="balanced"))
        )
        assert plain < 0.2
        assert balanced > 0.3

    def test_a_text_may_have_several_labels(self, rng):
        labels = (rng.random((2000, 11)) < 0.2).astype(int)
        texts = [
            " ".join([*(f"t{k}" for k in np.flatnonzero(row)), f"w{rng.integers(500)}"])
            for row in labels
        ]
        model = HashedReviewClassifier().fit_batches(in_batches(texts[:1500], labels[:1500]))
        assert f1_score(labels[1500:], model.predict(texts[1500:]), average="micro") > 0.98

    def test_columns_of_text_are_told_apart(self):
        frame = pd.DataFrame({"title": TEXTS[::-1], "body": TEXTS})
        model = HashedReviewScorer().fit(frame, SCORES)
        fresh = pd.DataFrame({"title": UNSEEN[::-1], "body": UNSEEN})
        assert model.score(fresh, UNSEEN_SCORES) > 0.9

    def test_a_script_that_comes_late_gets_its_characters(self, rng):
        signs = [chr(0x4E00 + number) for number in range(100)]

        def unspaced(scores):
            return ["".join([*rng.choice(signs, 8), "好" if s > 3 else "差"]) for s in scores]

        late, fresh = rng.choice([1, 5], 300), np.repeat([1, 5], 50)
        model = HashedReviewScorer().fit_batches([(TEXTS, SCORES), (unspaced(late), late)])
        assert model.score(unspaced(fresh), fresh) > 0.8

    def test_a_common_text_whose_copies_disagree_gets_its_commonest_label(self, rng):
        labels = rng.integers(0, 3, 1000)
        texts = topics(labels, rng) + [f"often{number}" for number in range(10)] * 500
        contested = np.repeat([0, 1, 2], [1000, 3000, 1000])
        model = HashedReviewClassifier().fit(texts, np.r_[labels, contested])
        assert_array_equal(model.predict(texts[-10:]), 1)

    def test_a_stray_is_named_and_left_out(self):
        scores = np.where(np.arange(len(TEXTS)) == 1234, 999, SCORES)
        with pytest.warns(UserWarning, match="999 in row 1234"):
            model = HashedReviewScorer().fit_batches(in_batches(TEXTS, scores))
        assert model.score_range_ == (1, 5)
        assert model.score(UNSEEN, UNSEEN_SCORES) > 0.95

    def test_common_terms_outlast_a_flood_of_rare_ones(self, monkeypatch):
        monkeypatch.setattr(f"{STREAM}.terms._COUNTED_TERMS", 300)
        texts = [f"{text} id{row}" for row, text in enumerate(TEXTS)]
        model = HashedReviewScorer(n_features=100, characters=False).fit(texts, SCORES)
        assert model.score(UNSEEN, UNSEEN_SCORES) > 0.95

    def test_memory_does_not_grow_with_the_texts(self, rng, monkeypatch):
        # Even the shorter stream reaches every limit, and the sort goes as deep for both.
        monkeypatch.setattr(f"{STREAM}.sorting._DIGIT_BITS", 4)
        monkeypatch.setattr(f"{STREAM}.sorting._N_BUCKETS", 16)
        monkeypatch.setattr(f"{STREAM}.terms._COUNTED_TERMS", 1000)
        monkeypatch.setattr(f"{STREAM}.learner._EMPHASIS_TEXTS", 200)
        monkeypatch.setattr(f"{STREAM}.learner._HELD_OUT_TEXTS", 80)
        model = HashedReviewScorer(characters=False, alpha=1, max_iter=1, n_features=1000)

        def peak(n_batches):
            scores = (rng.integers(0, 5, 100) for _ in range(n_batches))
            batches = (([text * 20 for text in topics(own, rng)], own) for own in scores)
            tracemalloc.start()
            model.fit_batches(batches)
            size = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            return size

        peak(1)  # a first fit fills some caches
        assert peak(12) < 1.5 * peak(4)

    def test_the_sort_on_disk_adds_up_copies(self, rng):
        hashes = rng.integers(0, 2**64, 2000, np.uint64)[rng.zipf(1.3, 9000) % 2000]
        rows = Rows.of([""] * 9000, hashes, np.zeros(9000, int), np.ones(9000))
        parts = (rows.take(own) for own in np.array_split(np.arange(9000), 30))
        merged = Rows.stacked(sort_by_hash(parts, lambda targets: targets, None))
        distinct, counts = np.unique(hashes, return_counts=True)
        assert_array_equal(merged.hashes, distinct)
        assert_array_equal(merged.weights, counts)


def test_texts_that_differ_in_a_sign_are_not_copies():
    model = HashedReviewScorer().fit(["grade A+", "grade A"] * 5, [5, 4] * 5)
    assert np.diff(model.predict(["grade A", "grade A+"])) > 0.2


def test_hundreds_of_labels_are_learnt(rng):
    labels = np.arange(260).repeat(3)
    model = HashedReviewClassifier(alpha=0.5, characters=False).fit(topics(labels, rng), labels)
    assert model.score(topics(labels[::3], rng), labels[::3]) > 0.99


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        ([(["a"], [1]), (["b"], ["x"])], "strings in some batches"),
        ([(["a"], [1]), (["b"], [[0, 1]])], "matrix"),
        ([(["a"], [[0, 1]]), (["b"], [[0, 1, 1]])], "columns"),
        ([(["a"], [1]), (["b"], [1])], "1 class"),
        ([(["a"] * 1000, range(1000)), (["b"], [1000])], "more than 1,000 different labels"),
        ([(["a"], [1], [0]), (["b"], [2], [0])], "zero in every row"),
        ([(["a", "b"], [1, 2], [1e308, 1e308])], "Scale it down"),
    ],
)
def test_batches_that_cannot_be_learnt_together_are_refused(batches, message):
    with pytest.raises(ValueError, match=message):
        HashedReviewClassifier().fit_batches(batches)
