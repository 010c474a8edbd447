"""What it takes to serve a classifier: the time of one prediction, and the size of its file."""

import itertools

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import steepest
from benchmarks import fasttext_peer
from benchmarks.data_sets import load_data_set
from benchmarks.racing import Peer
from steepest.text import ReviewClassifier


@pytest.fixture(scope="module")
def banking():
    """The texts and labels to train on, then those to test on."""
    return load_data_set("banking77")


@pytest.fixture(scope="module")
def model(banking):
    return ReviewClassifier().fit(*banking[0])


def one_at_a_time(predict, texts, accuracy):
    """Each call predicts the next text, and hands the model's accuracy on to the check."""
    upcoming = itertools.cycle(texts)

    def call():
        predict([next(upcoming)])
        return accuracy

    return call


def test_one_text(model, banking, race, tmp_path):
    train, (texts, labels) = banking

    def fasttext():
        peer = fasttext_peer.prepare_training(*train, tmp_path / "train")()
        words = list(map(fasttext_peer.as_words, texts))
        return one_at_a_time(peer.predict, words, fasttext_peer.accuracy(peer, texts, labels))

    def pipeline():
        words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
        characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
        peer = make_pipeline(make_union(words, characters), LinearSVC()).fit(*train)
        return one_at_a_time(peer.predict, texts, peer.score(texts, labels))

    def check(own, other):
        assert own >= other - 0.005
        return f"accuracy {own:.3f} against {other:.3f}"

    race(
        "`ReviewClassifier.predict` of one text",
        one_at_a_time(model.predict, texts, model.score(texts, labels)),
        {
            "fastText": Peer("fasttext", fasttext),
            "scikit-learn, TF-IDF and `LinearSVC`": Peer("sklearn", pipeline),
        },
        check,
        repeats=len(texts),
    )


def test_size_of_the_file(model, record, tmp_path):
    steepest.save(model, tmp_path / "model")
    megabytes = (tmp_path / "model").stat().st_size / 1e6
    assert megabytes <= 10
    record("the model's file", f"{megabytes:.1f} MB")
