"""What it takes to serve a classifier: the time of one prediction, and the size of its file."""

import itertools
import re

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import steepest
from benchmarks.data_sets import load_data_set
from benchmarks.report import THREADS
from steepest.text import ReviewClassifier


@pytest.fixture(scope="module")
def banking():
    """The texts and labels to train on, then those to test on."""
    return load_data_set("banking77")


@pytest.fixture(scope="module")
def model(banking):
    return ReviewClassifier().fit(*banking[0])


def one_at_a_time(predict, texts):
    upcoming = itertools.cycle(texts)
    return lambda: predict([next(upcoming)])


def as_words(text):
    """fastText cuts a text at its spaces only."""
    return " ".join(re.findall(r"\w+|\S", text.lower()))


def test_one_text_beside_scikit_learn(model, banking, race):
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    peer = make_pipeline(make_union(words, characters), LinearSVC()).fit(*banking[0])
    own, other = model.score(*banking[1]), peer.score(*banking[1])
    assert own >= other - 0.005
    race(
        "`ReviewClassifier.predict` of one text",
        one_at_a_time(model.predict, banking[1][0]),
        {"TF-IDF, then `LinearSVC`": one_at_a_time(peer.predict, banking[1][0])},
        lambda *_: f"accuracy {own:.3f} against {other:.3f}",
        repeats=200,
        peer_rounds=1,
    )


def test_one_text_beside_fasttext(model, banking, race, tmp_path):
    fasttext = pytest.importorskip("fasttext")
    rows = zip(*banking[0], strict=True)
    lines = [f"__label__{label} {as_words(text)}\n" for text, label in rows]
    path = tmp_path / "train.txt"
    path.write_text("".join(np.random.default_rng(0).permutation(lines)), "utf-8")
    peer = fasttext.train_supervised(
        str(path), epoch=25, lr=0.5, wordNgrams=2, bucket=200_000, thread=THREADS, verbose=0
    )
    texts, labels = banking[1]
    prepared = [as_words(text) for text in texts]
    found = [best.removeprefix("__label__") for (best,) in peer.predict(prepared)[0]]
    own, other = model.score(texts, labels), np.mean(labels == found)
    assert own >= other
    race(
        "the same",
        one_at_a_time(model.predict, texts),
        {"fastText": one_at_a_time(peer.predict, prepared)},
        lambda *_: f"accuracy {own:.3f} against {other:.3f}",
        repeats=len(texts),
    )


def test_size_of_the_file(model, record, tmp_path):
    steepest.save(model, tmp_path / "model")
    megabytes = (tmp_path / "model").stat().st_size / 1e6
    assert megabytes <= 10
    record("the model's file", f"{megabytes:.1f} MB")
