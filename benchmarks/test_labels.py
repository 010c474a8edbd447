import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from benchmarks import fasttext_peer
from benchmarks.data_sets import load_data_set
from benchmarks.racing import Peer, timed
from benchmarks.report import peak_megabytes, seconds
from steepest.text import ReviewClassifier

# A peer counts if its accuracy is no further than this below ours.
CLOSE_ENOUGH = 0.03


def peer():
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    return make_pipeline(make_union(words, characters), LinearSVC(C=0.5, random_state=0))


def calibration_error(model, texts, labels):
    """The mean gap between confidence and accuracy, over ten bins of equal width."""
    confidence, is_right = model.predict_proba(texts).max(axis=1), model.predict(texts) == labels
    bins = np.minimum(confidence * 10, 9).astype(int)
    return np.abs(np.bincount(bins, confidence - is_right)).sum() / len(labels)


@pytest.mark.parametrize(
    ("title", "name", "floor"),
    [("banking77", "banking77", 0.91), ("Thai messages", "thai", 0.70)],
    ids=["banking77", "thai"],
)
def test_fit(title, name, floor, race, tmp_path):
    train, test = load_data_set(name)

    def accuracy(model):
        is_estimator = hasattr(model, "score")
        return model.score(*test) if is_estimator else fasttext_peer.accuracy(model, *test)

    def check(ours, theirs):
        own, other, error = accuracy(ours), accuracy(theirs), calibration_error(ours, *test)
        assert own >= max(floor, other - 0.01)
        assert error <= 0.03
        return f"accuracy {own:.3f} against {other:.3f}; calibration error {error:.3f}"

    fasttext = Peer("fasttext", lambda: fasttext_peer.prepare_training(*train, tmp_path / "train"))
    race(
        f"`ReviewClassifier().fit` on {title}",
        lambda: ReviewClassifier().fit(*train),
        {"fastText": fasttext, "scikit-learn, TF-IDF and `LinearSVC`": lambda: peer().fit(*train)},
        check,
        close_enough=lambda ours, theirs: accuracy(theirs) >= accuracy(ours) - CLOSE_ENOUGH,
    )


def test_several_labels(record):
    (texts, labels), (unseen, truth) = load_data_set("emotions")
    names = sorted({name for cell in labels for name in cell.split(";")})

    def matrix(cells):
        return np.array([[name in cell.split(";") for name in names] for cell in cells], int)

    marks = matrix(labels)
    took, model = timed(lambda: ReviewClassifier().fit(texts, marks))
    f1 = f1_score(matrix(truth), model.predict(unseen), average="micro")
    assert f1 >= 0.56
    record(
        f"`ReviewClassifier().fit` on emotions, with {len(names)} labels",
        seconds(took),
        note=f"micro-F1 {f1:.3f}",
    )


def test_two_classes(record, imdb):
    took, model = timed(lambda: ReviewClassifier().fit(*imdb[0]))
    accuracy, error = model.score(*imdb[1]), calibration_error(model, *imdb[1])
    assert accuracy >= 0.915
    setup = "from examples.imdb import load_imdb; from steepest import text; data = load_imdb()[0]"
    peak = peak_megabytes(setup, "text.ReviewClassifier().fit(*data)")
    record(
        "`ReviewClassifier().fit` on IMDB",
        f"{seconds(took)}, {peak:.0f} MB",
        note=f"accuracy {accuracy:.4f}; calibration error {error:.3f}",
    )
