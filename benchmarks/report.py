"""Formats the benchmarks' results, and measures memory and its speed."""

import contextlib
import functools
import io
import platform
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

import steepest
from steepest import _native

THREADS = _native.thread_count()
# The name under which each peer is imported, and the one under which it is installed.
PEER_PACKAGES = {
    "sklearnex": "scikit-learn-intelex",
    "liblinear": "liblinear-official",
    "snapml": "snapml",
    "skglm": "skglm",
    "torch": "torch",
    "jax": "jax",
    "optax": "optax",
    "fasttext": "fasttext",
    "quantecon": "quantecon",
    "mdpsolver": "mdpsolver",
    "gensim": "gensim",
    "openTSNE": "openTSNE",
    "hmmlearn": "hmmlearn",
    "tomotopy": "tomotopy",
    "stable_baselines3": "stable-baselines3",
    "dask_ml": "dask-ml",
}
_HEADER = ("work", "steepest", "first call", "fastest peer", "its figure", "ratio", "note")
_ON_ONE_THREAD = {"test_small"}
_ROOT = Path(__file__).parent.parent


class Row(NamedTuple):
    work: str
    ours: str
    first_call: str = ""
    peer: str = ""
    theirs: str = ""
    ratio: float | None = None
    note: str | None = None


def seconds(value):
    unit, scale = ("s", 1) if value >= 1 else ("ms", 1e3) if value >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{value * scale:.3g}'):g} {unit}"


def times_as_fast(ratio):
    """A ratio under 1 has two places, and is never rounded up to 1."""
    return f"{min(ratio, 0.99):.2f}x" if ratio < 1 else f"{ratio:.1f}x"


def _in_fresh_process(setup, work, n_threads):
    """Return the seconds and the megabytes that ``work`` takes. This needs Linux."""
    code = f"""
import ctypes, gc, re, time, steepest
steepest.set_config(n_threads={THREADS})
{setup}
steepest.set_config(n_threads={n_threads})
gc.collect()
ctypes.CDLL(None).malloc_trim(0)  # or the work would reuse freed pages, unseen
size = lambda name: int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
with open("/proc/self/clear_refs", "w") as file:
    file.write("5")  # resets the peak
before = size("VmRSS")
start = time.perf_counter()
{work}
print(time.perf_counter() - start, (size("VmHWM") - before) * 1024 / 1e6)
"""
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=_ROOT)
    return tuple(map(float, printed.split()[-2:]))


def peak_megabytes(setup, work, n_threads=THREADS):
    """How far ``work`` lifts a fresh process's resident memory above what ``setup`` left."""
    return _in_fresh_process(setup, work, n_threads)[1]


def time_and_memory(setup, work):
    took, megabytes = _in_fresh_process(setup, work, THREADS)
    return f"{seconds(took)}, {megabytes:,.0f} MB"


@functools.cache
def read_bandwidth():
    """Bytes a second, with every thread reading its own array, far larger than the cache."""
    arrays, rates = [np.ones(40_000_000, np.int64) for _ in range(THREADS)], []
    with ThreadPoolExecutor(THREADS) as threads:
        for _ in range(5):
            start = time.perf_counter()
            list(threads.map(np.max, arrays))
            rates.append(sum(array.nbytes for array in arrays) / (time.perf_counter() - start))
    return max(rates)


def _machine(name):
    with contextlib.redirect_stdout(io.StringIO()) as shown:
        steepest.show_config()
    facts = dict(re.findall(r"(.*): +([^(\n]*\w)", shown.getvalue()))
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cpu = model[1] if model else platform.machine()
    threads = "One thread" if name in _ON_ONE_THREAD or THREADS == 1 else f"{THREADS} threads"
    return f"{threads} of {cpu} with {facts['instruction set']}; {facts['compiler']}."


def columns_of(row):
    ratio = "" if row.ratio is None else f"**{times_as_fast(row.ratio)}**"
    return dict(zip(_HEADER, [*row[:5], ratio, row.note or ""], strict=True))


def format_table(name, rows):
    """Each row maps headings to cells. The longest gives the header, and a short one is padded."""
    header = list(max(rows, key=len))
    lines = [f"| {' | '.join(header)} |", "|---" * len(header) + "|"]
    for row in rows:
        cells = [*row.values(), *[""] * (len(header) - len(row))]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join([*lines, "", _machine(name)])
