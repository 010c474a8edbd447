import datetime
import gzip
import json
import re
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import steepest
from steepest._base.fields import declaration_of
from steepest._cli.model import KNOWN_NAMES
from steepest._io.models import container, read_file, schema
from steepest.text import (
    HashedReviewClassifier,
    HashedReviewScorer,
    ReviewClassifier,
    ReviewScorer,
)
from tests.cli.topics import TOPICS, one_topic, write
from tests.samples import reviews, run_python

KINDS = [ReviewScorer, ReviewClassifier, HashedReviewScorer, HashedReviewClassifier]
ADDED = ["probability", "predicted_label"]


@pytest.fixture(scope="module")
def classifier():
    return ReviewClassifier().fit(*zip(*one_topic(noise=0.2), strict=True))


@pytest.fixture(autouse=True)
def saved(run, classifier, monkeypatch):
    monkeypatch.setattr("steepest._io.table.BATCH_SIZE", 300)
    monkeypatch.setattr("steepest._cli.model.CHUNK_SIZE", 2)
    steepest.save(classifier, "model")


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def json_lines(path, **options):
    lines = Path(path).read_text(encoding="utf-8").splitlines()
    return [json.loads(line, parse_constant=refuse, **options) for line in lines]


def without_added(records):
    assert all(list(record)[-2:] == ADDED for record in records)
    return [{name: record[name] for name in list(record)[:-2]} for record in records]


def test_probabilities_and_top_labels_are_those_of_the_model(run, classifier):
    texts = [text for text, _ in one_topic(9, seed=1)] + [""]
    write("new.csv", [["text", "probability"], *([text, 1] for text in texts)])
    header, *rows = run.table("predict model new.csv --top 2")
    ranked = ["label_1", "probability_1", "label_2", "probability_2"]
    assert header[2:] == [*ranked, "new_probability", "predicted_label"]
    assert [row[-1] for row in rows] == classifier.predict(texts).tolist()
    for row, expected in zip(rows, classifier.predict_proba(texts), strict=True):
        assert row[2:4] == row[:-3:-1]
        assert [float(row[3]), float(row[5])] == pytest.approx(sorted(expected)[:-3:-1])
        assert float(row[5]) == pytest.approx(expected[TOPICS.index(row[4])])
    assert len(run.table("predict model new.csv --top 99")[0]) == 2 + 2 * len(TOPICS) + 2


def test_a_file_of_csv_holds_what_would_be_printed(run):
    write("new.csv", [["text"], ["=loan é"], ["a\rb"]])
    printed = run("predict model new.csv")
    assert run("predict model new.csv -o out.csv.gz") == ""
    assert gzip.decompress(Path("out.csv.gz").read_bytes()).decode() == printed
    assert "'=loan é" in printed


def test_parquet_named_gz_compresses_its_pages_and_opens_as_it_is(run):
    write("new.csv", [["text"], ["loan é"]])
    run("predict model new.csv -o out.parquet.gz")
    assert pd.read_parquet("out.parquet.gz")["text"].tolist() == ["loan é"]
    assert pq.read_metadata("out.parquet.gz").row_group(0).column(0).compression == "GZIP"
    assert "loan é" in run("predict model out.parquet.gz")


@pytest.mark.parametrize("separator", ",\t")
def test_the_cells_of_csv_stay_exact_and_their_names_distinct(run, separator):
    rows = [["=loan", "007", " 1.10 ", ""], ["  a\u2028b", '"q"\r\n', "-", "1e5"]] * 4
    write("new.csv", [["text", "id", "id", "id_2"], *rows], delimiter=separator)
    expected = [dict(zip(["text", "id", "id_3", "id_2"], row, strict=True)) for row in rows]
    run("predict model new.csv -o out.jsonl")
    run("predict model new.csv -o out.parquet")
    assert without_added(json_lines("out.jsonl")) == expected
    assert pq.read_table("out.parquet").to_pylist() == json_lines("out.jsonl")
    assert pq.read_schema("out.parquet").field("probability").type == pa.float64()


def test_json_keeps_its_types_its_digits_and_its_late_keys(run):
    lines = [
        *['{"text": "loan", "n": 1, "id": "1", "ID": null}'] * 5,
        '{"n": 0.12345678901234567890123, "text": "\\ud83d", "b": [1e999, 123456789012345678901]}',
        '{"late": {"a": [true, {}]}}',
    ]
    Path("new.jsonl").write_text("\n".join(lines))
    run("predict model new.jsonl -o out.jsonl")
    expected = json_lines("new.jsonl", parse_float=Decimal)
    assert repr(without_added(json_lines("out.jsonl", parse_float=Decimal))) == repr(expected)
    assert run.err == ""
    run("predict model new.jsonl -o out.parquet", status=1)
    assert "'text' holds half of a surrogate pair" in run.err


@pytest.mark.parametrize(
    ("early", "late", "kind"),
    [
        (None, "a", pa.string()),
        (1, 2.5, pa.float64()),
        (1, 2**62 + 1, pa.int64()),
        (True, None, pa.bool_()),
        ([], [1, None], pa.list_(pa.int64())),
        ({"a": None}, {"a": ["x"]}, pa.struct({"a": pa.list_(pa.string())})),
        (1, "1", None),
        (1, True, None),
        (0.5, 2**62 + 1, None),
        ({}, {}, None),
    ],
)
def test_a_column_of_json_gets_a_type_that_holds_its_last_row_too(run, early, late, kind):
    values = [early] * 9 + [late]
    Path("new.json").write_text(json.dumps([{"text": "a", "x": value} for value in values]))
    run("predict model new.json -o out.parquet")
    column = pq.read_table("out.parquet")["x"]
    assert column.type == (kind or pa.string())
    assert column.to_pylist() == (values if kind else list(map(json.dumps, values)))


TYPED = pa.table(
    {
        "text": pa.array(["loan", None]).dictionary_encode(),
        "id": pa.array([2**64 - 1, None], pa.uint64()),
        "single": pa.array([4.1, float("inf")], pa.float32()),
        "money": [Decimal("12345678901234567890.10"), None],
        "at": pa.array([1, None], pa.timestamp("ns", "UTC")),
        "day": [datetime.date(2020, 1, 2), None],
        "picture": [b"\xff\xd8", b""],
        "nested": [{"a": [1, None]}, None],
    }
)


def test_parquet_keeps_its_types(run):
    pq.write_table(TYPED, "new.parquet")
    run("predict model new.parquet -o out.parquet")
    assert pq.read_table("out.parquet").drop_columns(ADDED).equals(pq.read_table("new.parquet"))
    run("predict model new.parquet -o out.jsonl")
    first, second = without_added(json_lines("out.jsonl", parse_float=Decimal))
    assert list(first.values()) == [
        "loan",
        2**64 - 1,
        Decimal("4.1"),
        Decimal("12345678901234567890.10"),
        "1970-01-01 00:00:00.000000001+00:00",
        "2020-01-02",
        "/9g=",
        {"a": [1, None]},
    ]
    assert list(second.values()) == [None, None, "Infinity", None, None, None, "", None]


def test_a_frame_comes_back_with_its_index(run, monkeypatch):
    monkeypatch.setattr("steepest._cli.results.parquet._ROW_GROUP_SIZE", 1)
    frame = pd.DataFrame({"text": ["loan", "cash"] * 20, "n": pd.array([1, None] * 20)})
    frame.index = pd.Index(np.arange(40) ** 2, name="key")
    frame.to_parquet("new.parquet")
    run("predict model new.parquet -o out.parquet")
    scored = pd.read_parquet("out.parquet")
    pd.testing.assert_frame_equal(scored[["text", "n"]], frame)
    assert scored.predicted_label.tolist() == frame.text.tolist()


def test_parts_of_parquet_may_differ_in_their_types(run):
    parts = {"1": {"text": ["a"], "x": pa.nulls(1)}, "2": {"y": [1], "x": [0.5], "text": ["b"]}}
    for year, part in parts.items():
        Path(f"parts/year={year}").mkdir(parents=True)
        pq.write_table(pa.table(part), f"parts/year={year}/0.parquet")
    run("predict model parts -o out.parquet")
    assert without_added(pq.read_table("out.parquet").to_pylist()) == [
        {"text": "a", "x": None, "year": "1", "y": None},
        {"text": "b", "x": 0.5, "year": "2", "y": 1},
    ]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_a_late_fault_leaves_the_old_output_unless_it_is_skipped(run, name, tmp_path):
    Path("new.csv").write_text("id,text\n" + "1,loan\n" * 30 + '2,a,b\n3,"open\n4,cash\n')
    Path(name).write_text("earlier")
    run(f"predict model new.csv -o {name}", status=1)
    assert Path(name).read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 3
    run(f"predict model new.csv -o {name} --skip-bad-rows")
    assert "skipped 2 bad rows" in run.err
    _, *rows = run.table(f"predict model {name}")
    assert [row[:2] for row in rows] == [["1", "loan"]] * 30 + [["4", "cash"]]


def test_explain_adds_up_and_takes_a_label(run, classifier):
    title, *lines = run("explain model 'my loan w1 w2' -n 1").splitlines()
    probability = classifier.predict_proba(["my loan w1 w2"]).max()
    assert title == f"Label 'loan', with probability {probability:.3f}."
    total = sum(part for _, part in classifier.explain("my loan w1 w2"))
    assert [line.split()[-1] for line in lines] == ["loan", "more)"]
    assert sum(float(line.split()[0]) for line in lines) == pytest.approx(total, abs=2e-3)
    assert run("explain model loan --label CASH").splitlines()[1].split()[0].startswith("-")
    run("explain model loan --label car", status=1)
    assert "no label 'car'" in run.err
    scorer = ReviewScorer().fit(*reviews())
    steepest.save(scorer, "model")
    assert run("explain model great").startswith(f"Score {scorer.predict(['great'])[0]:.4g},")


@pytest.mark.parametrize("kind", KINDS)
def test_a_prediction_starts_without_slow_imports(kind):
    model = kind().fit(*reviews())
    steepest.save(model, "model")
    write("new.csv", [["text"], ["great"]])
    done = run_python("""
        import sys
        from steepest._cli import main
        main(["predict", "model", "new.csv"])
        print(*sys.modules)
    """)
    _, row, modules = done.stdout.splitlines()
    assert float(row.split(",")[-1]) == pytest.approx(model.predict(["great"])[0])
    slow = {"sklearn", "scipy", "joblib", "pandas", "pyarrow", "tqdm", "numba", "multiprocessing"}
    assert (slow | {"importlib.metadata", "numpy.random"}) & set(modules.split()) == set()


def test_the_names_that_need_no_class_are_those_that_the_classes_save():
    saved = [[*declaration_of(kind).attributes, *schema.parameter_names(kind)] for kind in KINDS]
    assert set().union(*saved) - {"predictor"} == KNOWN_NAMES


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda node: node["fields"].update(novelty=1), "names the field .*novelty"),
        (lambda node: node["parameters"].update(novelty=1), "names the parameter novelty"),
        (lambda node: node["fields"]["predictor"]["fields"].update(units=1), "is damaged"),
        (lambda node: node.update({"class": "text.ReviewScorer"}), "names the|is damaged"),
        (lambda node: node.update(notes={"_table_layout": 1}), "is damaged"),
    ],
)
def test_a_quick_start_refuses_what_load_refuses(run, change, message):
    metadata, tensors = read_file("model")
    tree = json.loads(metadata["model"])
    change(tree["model"])
    metadata["model"] = json.dumps(tree)
    metadata["checksum"] = container.checksum(metadata["model"], tensors)
    Path("model").write_bytes(b"".join(map(bytes, container.serialize(metadata, tensors))))
    run("explain model loan", status=1)
    assert re.search(message, run.err)


def test_a_flipped_bit_is_noticed(run):
    content = bytearray(Path("model").read_bytes())
    content[-1] ^= 1
    Path("model").write_bytes(content)
    run("explain model loan", status=1)
    assert "checksum does not match" in run.err
