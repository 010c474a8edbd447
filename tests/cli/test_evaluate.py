import json
from collections import Counter

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

import steepest
from steepest.text import ReviewClassifier
from tests.cli.topics import TOPICS, one_topic, some_topics, write
from tests.samples import reviews


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("steepest._io.table.BATCH_SIZE", 8000)
    monkeypatch.setattr("steepest._cli.model.CHUNK_SIZE", 50)


def test_the_figures_of_classes_are_scikit_learns(run):
    write("r.csv", [("text", "score"), *one_topic(), *one_topic(40, 2, topics=["cash"])])
    run("train r.csv -o model")
    rows = [*one_topic(400, seed=1, noise=0.3), *[("a loan", "mortgage")] * 30]
    write(
        "t.csv",
        [("text", "score"), *((text, label.replace("rate", "RATE")) for text, label in rows)],
    )
    report = json.loads(run("evaluate model t.csv --json"))
    texts, true = zip(*rows, strict=True)
    predicted = steepest.load("model").predict(texts).tolist()
    n_right = round(metrics.accuracy_score(true, predicted, normalize=False))
    assert (report["rows"], report["accuracy"]) == (430, pytest.approx(n_right / 430))
    assert report["intervals"]["accuracy"] == pytest.approx(binomtest(n_right, 430).proportion_ci())
    assert report["macro_f1"] == pytest.approx(metrics.f1_score(true, predicted, average="macro"))
    assert report["baseline"] == {
        "prediction": "cash",
        "accuracy": pytest.approx(true.count("cash") / 430),
        "macro_f1": pytest.approx(metrics.f1_score(true, ["cash"] * 430, average="macro")),
    }
    expected = metrics.precision_recall_fscore_support(
        true, predicted, labels=[*TOPICS, "mortgage"], zero_division=0, average=None
    )
    for name, values in zip(["precision", "recall", "f1", "rows"], expected, strict=True):
        assert [each[name] for each in report["classes"]] == pytest.approx(values)
    wrong = Counter(pair for pair in zip(true, predicted, strict=True) if len(set(pair)) == 2)
    assert [each["rows"] for each in report["confusions"]] == [n for _, n in wrong.most_common(10)]
    printed = run("evaluate model t.csv")
    assert "30   'mortgage' taken for 'loan'" in printed
    assert f"{report['macro_f1']:.3f}" in printed


def test_the_figures_of_several_labels_are_scikit_learns(run):
    write("r.csv", [("text", "score"), *((t, ";".join(tags)) for t, tags in some_topics())])
    run("train r.csv -o model --label-separator ;")
    rows = [*some_topics(seed=1, noise=0.1), ("loan", ["loan", "tax"])]
    write("t.csv", [("text", "score"), *((text, ";".join(tags)) for text, tags in rows)])
    report = json.loads(run("evaluate model t.csv --json"))
    texts, tags = zip(*rows, strict=True)
    true = MultiLabelBinarizer().fit_transform(tags)
    predicted = np.c_[steepest.load("model").predict(texts), np.zeros(len(rows), int)]
    assert report["accuracy"] == pytest.approx(metrics.accuracy_score(true, predicted))
    for mean in ("micro", "macro"):
        assert report[f"{mean}_f1"] == pytest.approx(
            metrics.f1_score(true, predicted, average=mean)
        )


@pytest.mark.parametrize("offset", [0, 1e9])
def test_the_figures_of_scores_are_scikit_learns(run, offset, rng):
    texts, scores = reviews()
    write("r.csv", [("text", "score"), *zip(texts, scores + offset, strict=True)])
    run("train r.csv -o model")
    texts, true = reviews(2000, seed=1)
    true += offset + rng.normal(size=2000)
    write("t.csv", [("text", "score"), *zip(texts, true, strict=True)])
    report = json.loads(run("evaluate model t.csv --json"))
    predicted = steepest.load("model").predict(texts)
    rmse = metrics.root_mean_squared_error(true, predicted)
    assert (report["r2"], report["rmse"]) == pytest.approx(
        (metrics.r2_score(true, predicted), rmse)
    )
    assert report["mae"] == pytest.approx(metrics.mean_absolute_error(true, predicted))
    baseline = np.sqrt(np.mean((true - offset - scores.mean()) ** 2))
    assert report["baseline"]["rmse"] == pytest.approx(baseline, rel=1e-4)
    # The root mean square of n normal errors has a relative deviation of 1 / sqrt(2 n).
    low, high = report["intervals"]["rmse"]
    assert high - low == pytest.approx(2 * 1.96 * rmse / np.sqrt(4000), rel=0.15)
    assert f"{rmse:.4g}" in run("evaluate model t.csv")


def test_one_row_has_figures(run):
    write("r.csv", [("text", "score"), *zip(*reviews(), strict=True)])
    run("train r.csv -o model")
    write("t.csv", [("text", "score"), ("great", 3.3), ("bad", "")])
    report = json.loads(run("evaluate model t.csv --json --skip-bad-rows"))
    assert (report["rows"], report["r2"]) == (1, 0)


def test_a_model_from_python_matches_its_numbers_to_the_cells(run):
    texts, labels = zip(*one_topic(), strict=True)
    codes = [TOPICS.index(label) for label in labels]
    steepest.save(ReviewClassifier().fit(texts, np.array(codes, float)), "model")
    write("t.csv", [("text", "label"), *zip(texts, codes, strict=True)])
    assert json.loads(run("evaluate model t.csv --json"))["accuracy"] == 1
