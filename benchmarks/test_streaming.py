import csv
import itertools
import resource
import subprocess
import sys
import time

import numpy as np
import pytest

import steepest
from benchmarks.corpora import spliced
from benchmarks.data_sets import load_data_set
from benchmarks.report import seconds
from steepest.text import ReviewClassifier, ReviewScorer

COMMAND = """
import re, sys
from steepest._cli import main
status = main(sys.argv[1:])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr)
sys.exit(status)
"""


def capped(*arguments):
    """Run a command with 1 GB of writable memory. Return its time and its peak resident size."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", COMMAND, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9)),
    )
    assert done.returncode == 0, done.stderr
    return f"{seconds(time.perf_counter() - start)}, {int(done.stderr) * 1024 / 1e6:.0f} MB"


def split_classes(texts, labels, n_labels):
    """Split the classes into more, which a last word tells apart."""
    codes = np.unique(labels, return_inverse=True)[1]
    n_classes = codes.max() + 1
    parts = np.arange(len(texts)) % ((n_labels - 1 - codes) // n_classes + 1)
    texts = [f"{text} part{part}" for text, part in zip(texts, parts, strict=True)]
    return texts, [f"{label} {part}" for label, part in zip(labels, parts, strict=True)]


def write(path, target, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(itertools.chain([("text", target)], rows))


def megabytes_of(path):
    return f"{path.stat().st_size / 1e6:.{0 if path.suffix else 1}f} MB"


def test_streaming_scores(record, imdb, tmp_path):
    (train, held_out), path, model = imdb, tmp_path / "reviews.csv", tmp_path / "model"
    write(path, "score", spliced(*train, megabytes=100))
    cost = capped("train", path, "-o", model, "--stream")
    streamed, plain = (
        np.mean((own.predict(held_out.texts) > 0.5) == held_out.scores)
        for own in (steepest.load(model), ReviewScorer().fit(*train))
    )
    assert streamed > plain - 0.01
    note = f"accuracy {streamed:.3f} against {plain:.3f}; a file of {megabytes_of(model)}"
    record(f"`train --stream`, scores, {megabytes_of(path)}", cost, note=note)
    record(f"`predict`, {megabytes_of(path)}", capped("predict", model, path))
    path.unlink()


@pytest.mark.parametrize("n_labels", [77, 1000])
def test_streaming_labels(record, n_labels, tmp_path):
    train, test = load_data_set("banking77")
    if n_labels > len(set(train[1])):
        train, test = split_classes(*train, n_labels), split_classes(*test, n_labels)
    path, model = tmp_path / "queries.csv", tmp_path / "model"
    rows = list(spliced(*train, megabytes=3))
    write(path, "label", rows)
    cost = capped("train", path, "-o", model, "--label", "label", "--stream")
    learnt = steepest.load(model)
    # The same rows and penalty. A search on so many rows would take several times as long.
    in_memory = ReviewClassifier(alpha=learnt.alpha_).fit(*map(list, zip(*rows, strict=True)))
    streamed, plain = learnt.score(*test), in_memory.score(*test)
    assert streamed > plain - 0.01
    note = f"accuracy {streamed:.3f} against {plain:.3f}; a file of {megabytes_of(model)}"
    record(f"`train --stream`, {n_labels:,} labels, {megabytes_of(path)}", cost, note=note)
