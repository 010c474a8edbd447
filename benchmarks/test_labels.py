import time

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from benchmarks.data_sets import load_data_set
from benchmarks.report import THREADS, peak_megabytes, seconds
from steepest.text import ReviewClassifier


def peer():
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    return make_pipeline(make_union(words, characters), LinearSVC(C=0.5, random_state=0))


def calibration_error(model, texts, labels):
    """The mean gap between confidence and accuracy, over ten bins of equal width."""
    confidence, is_right = model.predict_proba(texts).max(axis=1), model.predict(texts) == labels
    bins = np.minimum(confidence * 10, 9).astype(int)
    return np.abs(np.bincount(bins, confidence - is_right)).sum() / len(labels)


def timed_fit(*data):
    start = time.perf_counter()
    return ReviewClassifier().fit(*data), time.perf_counter() - start


@pytest.mark.parametrize(
    ("title", "name", "floor", "target"),
    [("banking77", "banking77", 0.91, 2), ("Thai messages", "thai", 0.70, None)],
)
def test_fit(title, name, floor, target, race):
    train, test = load_data_set(name)

    def check(ours, theirs):
        own, other, error = ours.score(*test), theirs.score(*test), calibration_error(ours, *test)
        assert own >= max(floor, other - 0.01)
        assert error <= 0.03
        return f"accuracy {own:.3f} against {other:.3f}; calibration error {error:.3f}"

    race(
        f"`ReviewClassifier().fit` on {title}",
        lambda: ReviewClassifier().fit(*train),
        {"TF-IDF, then `LinearSVC`": lambda: peer().fit(*train)},
        check,
        rounds=2,
        peer_rounds=1,
    )


def test_fasttext(race, tmp_path):
    fasttext = pytest.importorskip("fasttext")
    train, test = load_data_set("banking77")
    path, options = tmp_path / "train.txt", {"epoch": 25, "lr": 1.0, "wordNgrams": 2}

    def plain(text):
        return " ".join("".join(c if c.isalnum() else f" {c} " for c in text.lower()).split())

    def write(texts, labels):
        rows = np.random.default_rng(0).permutation(len(texts))
        path.write_text("".join(f"__label__{labels[i]} {plain(texts[i])}\n" for i in rows), "utf-8")

    def check(ours, theirs):
        found, _ = theirs.predict([plain(text) for text in test[0]])
        own, other = (
            ours.score(*test),
            np.mean(np.ravel(found) == np.char.add("__label__", test[1])),
        )
        assert own >= other
        return f"accuracy {own:.3f} against {other:.3f}"

    def fit_peer():
        return fasttext.train_supervised(str(path), thread=THREADS, verbose=0, **options)

    write(*train)
    race(
        "`ReviewClassifier().fit` on banking77",
        lambda: ReviewClassifier().fit(*train),
        {"fastText": fit_peer},
        check,
        rounds=1,
    )


def test_several_labels(record):
    (texts, labels), (unseen, truth) = load_data_set("emotions")
    names = sorted({name for cell in labels for name in cell.split(";")})

    def matrix(cells):
        return np.array([[name in cell.split(";") for name in names] for cell in cells], int)

    model, took = timed_fit(texts, matrix(labels))
    f1 = f1_score(matrix(truth), model.predict(unseen), average="micro")
    assert f1 >= 0.56
    record(
        f"the fit to emotions, with {len(names)} labels", seconds(took), note=f"micro-F1 {f1:.3f}"
    )


def test_two_classes(record, imdb):
    model, took = timed_fit(*imdb[0])
    accuracy, error = model.score(*imdb[1]), calibration_error(model, *imdb[1])
    assert accuracy >= 0.918
    setup = "from examples.imdb import load_imdb; from steepest import text; data = load_imdb()[0]"
    peak = peak_megabytes(setup, "text.ReviewClassifier().fit(*data)")
    record(
        "the fit to IMDB",
        f"{seconds(took)}, {peak:.0f} MB",
        note=f"accuracy {accuracy:.4f}; calibration error {error:.3f}",
    )
