import itertools

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest import dask as sd
from steepest import text
from tests.samples import reviews

pytestmark = pytest.mark.usefixtures("in_this_thread")

TEXTS, SCORES = reviews(1200, seed=2)
UNSEEN, UNSEEN_SCORES = reviews(400, seed=1)
# Limits that send a thousand texts down the paths that millions take.
SMALL_LIMITS = {
    "steepest.text._reviews.stream.sample._SAMPLE_TEXTS": 200,
    "steepest.text._reviews.stream.sample._MOST_ROWS": 20,
    "steepest.text._reviews.stream.learner._EMPHASIS_TEXTS": 600,
    "steepest.dask._review_blocks._HEAD": (700, 10**6),
    "steepest.dask._review_blocks._TAIL": (200, 10**6),
    "steepest.dask._review_training._PART_SIZE": 5000,
}


@pytest.fixture
def small_limits(monkeypatch):
    for name, value in SMALL_LIMITS.items():
        monkeypatch.setattr(name, value)


def bag(items, cuts=(0, 0.1, 0.1, 0.7, 1)):
    """The blocks are uneven, and one is empty."""
    bounds = itertools.pairwise(round(cut * len(items)) for cut in cuts)
    return db.from_delayed([dask.delayed(list(items[a:b]), traverse=False) for a, b in bounds])


def series(values, dtype=None, n_blocks=3):
    return dd.from_pandas(pd.Series(values, dtype=dtype), n_blocks)


def outputs(model, texts=UNSEEN):
    return getattr(model, "predict_proba", model.predict)(texts)


COLLECTIONS = {
    "bags": lambda texts, y: (bag(texts), bag(y, (0, 0.5, 1))),
    "Arrow strings": lambda texts, y: (series(texts, "string[pyarrow]"), series(y, n_blocks=2)),
    "arrays": lambda texts, y: (da.from_array(np.array(texts), 70), da.from_array(y, 111)),
    "plain y": lambda texts, y: (series(texts), y.tolist()),
    "plain texts": lambda texts, y: (texts, series(y)),
}


@pytest.mark.parametrize("kind", [sd.ReviewScorer, sd.ReviewClassifier])
@pytest.mark.parametrize("collect", COLLECTIONS.values(), ids=COLLECTIONS)
def test_few_texts_give_the_model_of_memory(kind, collect, rng):
    texts, scores, weights = TEXTS[:200], SCORES[:200], rng.integers(0, 4, 200)
    found = kind().fit(*collect(texts, scores), weights)
    expected = kind().to_local().fit(texts, scores, weights)
    assert found.alpha_ == pytest.approx(expected.alpha_)
    assert_allclose(outputs(found), outputs(expected), atol=5e-3)
    score = found.score(*collect(UNSEEN, UNSEEN_SCORES), np.arange(400))
    assert score == pytest.approx(found.to_local().score(UNSEEN, UNSEEN_SCORES, np.arange(400)))


def test_predictions_are_lazy_and_the_local_model_saves(tmp_path):
    model = sd.ReviewClassifier().fit(bag(TEXTS[:200]), np.where(SCORES[:200] > 3, "good", "bad"))
    local = model.to_local()
    assert type(local) is text.ReviewClassifier
    steepest.save(local, tmp_path / "model")
    loaded = steepest.load(tmp_path / "model")
    for name in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        assert_array_equal(
            getattr(model, name)(bag(UNSEEN)).compute(), getattr(loaded, name)(UNSEEN)
        )
    pending = model.predict(bag(UNSEEN).map(lambda _: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        pending.compute()


def test_a_frame_of_texts_may_have_missing_cells():
    table = pd.DataFrame({"title": ["great", None] * 100, "body": TEXTS[:200]})
    frame = dd.from_pandas(table, 3)
    found = sd.ReviewScorer().fit(frame, SCORES[:200])
    expected = text.ReviewScorer().fit(table, SCORES[:200])
    swapped = frame[["body", "title"]]
    assert_allclose(found.predict(swapped).compute(), expected.predict(table), atol=5e-3)
    assert found.score(swapped, SCORES[:200]) == pytest.approx(found.score(table, SCORES[:200]))


@pytest.mark.usefixtures("small_limits")
class TestPastTheSample:
    @pytest.mark.parametrize(
        ("kind", "peer"),
        [(sd.ReviewScorer, text.ReviewScorer), (sd.ReviewClassifier, text.HashedReviewClassifier)],
    )
    def test_sorted_blocks_learn_as_well_as_one_machine(self, kind, peer):
        order = SCORES.argsort()
        found = kind().fit(bag(np.array(TEXTS, object)[order]), SCORES[order])
        expected = peer().fit(TEXTS, SCORES).score(UNSEEN, UNSEEN_SCORES)
        assert found.score(UNSEEN, UNSEEN_SCORES) > expected - 0.01
        assert len(found.cv_predictions_) == len(found.cv_targets_) > 100
        assert len(found.alphas_) == len(found.cv_errors_) > 1

    def test_a_stream_so_short_that_all_of_it_teaches_the_emphasis(self):
        texts, scores = TEXTS[:400], SCORES[:400]
        found = sd.ReviewScorer(alpha=1.0).fit(bag(texts), scores)
        expected = text.ReviewScorer(alpha=1.0).fit(texts, scores)
        assert_allclose(found.predict(UNSEEN), expected.predict(UNSEEN), atol=0.1)
        assert found.predict([""]) == pytest.approx(scores.mean())

    def test_copies_in_other_blocks_are_held_out_together(self, rng):
        """The labels are noise, so only a leak could predict them."""
        labels = rng.integers(2, size=1200)
        model = sd.ReviewClassifier(alpha=0.01).fit(bag(TEXTS * 2), np.tile(labels, 2))
        assert np.mean(model.cv_predictions_ == model.cv_targets_) < 0.62
        assert model.score(TEXTS, labels) > 0.95

    def test_each_held_out_text_gets_its_own_prediction(self):
        """Some texts have copies in other blocks, with other labels."""
        texts, labels = TEXTS + TEXTS[:100], np.r_[SCORES > 3, SCORES[:100] > 4]
        model = sd.ReviewClassifier().fit(bag(texts), labels)
        found = np.mean(model.cv_predictions_ == model.cv_targets_)
        assert found == pytest.approx(model.score(UNSEEN, UNSEEN_SCORES > 3), abs=0.07)

    def test_a_weight_of_two_equals_a_copy_in_another_block(self):
        weights = np.r_[np.full(300, 2), np.ones(900)]
        weighted = sd.ReviewScorer(alpha=1.0).fit(bag(TEXTS), SCORES, weights)
        copied = sd.ReviewScorer(alpha=1.0).fit(
            bag(TEXTS + TEXTS[:300]), np.r_[SCORES, SCORES[:300]]
        )
        assert_allclose(copied.predict(UNSEEN), weighted.predict(UNSEEN), atol=0.1)

    def test_a_label_of_one_block_is_learnt_and_a_block_may_have_no_weight(self):
        texts = [*TEXTS, "lost parcel", "parcel never came", "where is my parcel"]
        labels = [*np.where(SCORES > 3, "good", "bad").tolist(), *["post"] * 3]
        labels[:120] = ["unused"] * 120
        model = sd.ReviewClassifier().fit(bag(texts), bag(labels), np.arange(1203) >= 120)
        assert model.classes_.tolist() == ["bad", "good", "post", "unused"]
        assert model.predict(["my parcel is lost"]).tolist() == ["post"]
        assert model.predict_proba(UNSEEN)[:, 3].max() < 1e-3

    @pytest.mark.parametrize("form", ["frame", "sparse"])
    def test_several_labels(self, form):
        def labels(scores):
            return pd.DataFrame({"high": scores > 3, "low": scores < 3, "top": scores == 5})

        table = labels(SCORES)
        y = dd.from_pandas(table, 2) if form == "frame" else sp.csr_array(table.to_numpy())
        model = sd.ReviewClassifier().fit(bag(TEXTS), y)
        assert model.classes_.tolist() == (list(table) if form == "frame" else [0, 1, 2])
        assert model.predict(bag(UNSEEN)).compute().shape == (400, 3)
        expected = text.ReviewClassifier().fit(TEXTS, table).score(UNSEEN, labels(UNSEEN_SCORES))
        assert model.score(bag(UNSEEN), labels(UNSEEN_SCORES)) > expected - 0.02

    def test_a_stray_score_is_named_by_its_row_in_the_whole(self):
        scores = np.where(np.arange(1200) == 1000, 999, SCORES)
        with pytest.warns(UserWarning, match="999 in row 1000"):
            model = sd.ReviewScorer().fit(bag(TEXTS), scores)
        assert model.score_range_ == (1, 5)


@pytest.mark.parametrize(
    ("model", "texts", "y", "weights", "message"),
    [
        (sd.ReviewScorer(), ["a", "b", "c", None], [1, 2, 3, 4], None, "row 1.*starts at row 2"),
        (sd.ReviewScorer(), list("abcd"), [1, 2, 3, np.nan], None, "NaN"),
        (sd.ReviewScorer(), list("abcd"), [1, 2, 3], None, "y has 3 rows, but texts has 4"),
        (sd.ReviewScorer(), list("abcd"), None, None, "y is None"),
        (sd.ReviewScorer(), list("abcd"), [1, 2, 3, 4], [0] * 4, "zero in every row"),
        (sd.ReviewScorer(), list("abcd"), [1, 2, 3, 4], [1, 1, 1, -1], "negative in row 3"),
        (sd.ReviewScorer(), [""] * 4, [1, 2, 3, 4], None, "empty vocabulary"),
        (sd.ReviewScorer(), [], [], None, "texts has no rows"),
        (sd.ReviewScorer(encoder="e"), list("abcd"), [1, 2, 3, 4], None, "encoder must be None"),
        (sd.ReviewClassifier(), list("abcd"), ["x", "y", "x", None], None, "missing|None"),
        (sd.ReviewClassifier(), list("abcd"), ["x", "y", 1, 2], None, "strings in some"),
        (sd.ReviewClassifier(), list("abcd"), ["x"] * 4, None, "1 class"),
    ],
)
def test_bad_input_is_named(model, texts, y, weights, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(bag(texts, (0, 0.5, 1)), y, weights)
