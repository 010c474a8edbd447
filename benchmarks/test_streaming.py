import csv
import resource
import subprocess
import sys
import time

import numpy as np
import pytest

import steepest
from benchmarks.report import seconds

pytestmark = pytest.mark.filterwarnings("ignore")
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


@pytest.mark.parametrize("gigabytes", [0, 5])
def test_streaming_under_a_cap(record, imdb, gigabytes, tmp_path):
    (train, held_out), path = imdb, tmp_path / "reviews.csv"
    n_copies = int(gigabytes * 1e9 / sum(map(len, train.texts))) + 1
    with open(path, "w", newline="", encoding="utf-8") as file:
        (writer := csv.writer(file)).writerow(["text", "score"])
        for score in (0, 1):
            rows = [(text, score) for text, own in zip(*train, strict=True) if own == score]
            for _ in range(n_copies):
                writer.writerows(rows)
    cost, size = (
        capped("train", path, "-o", tmp_path / "model", "--stream"),
        path.stat().st_size / 1e9,
    )
    streamed, whole = (
        np.mean((model.predict(held_out.texts) > 0.5) == held_out.scores)
        for model in (steepest.load(tmp_path / "model"), steepest.text.ReviewScorer().fit(*train))
    )
    assert streamed > whole - 0.01
    record(
        f"`train --stream`, {size:.2f} GB",
        cost,
        note=f"accuracy {streamed:.4f}; {whole:.4f} in memory",
    )
    record(f"`predict`, {size:.2f} GB", capped("predict", tmp_path / "model", path))
    path.unlink()
