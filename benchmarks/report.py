"""Formats the benchmarks' results, and measures memory and its speed."""

import contextlib
import functools
import importlib.metadata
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

THREADS = 2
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
    return f"{value * scale:.3g} {unit}"


def peak_megabytes(setup, work, n_threads=THREADS):
    """How far ``work`` lifts a fresh process's resident memory above what ``setup`` left. Linux."""
    code = f"""
import ctypes, gc, re, steepest
steepest.set_config(n_threads={THREADS})
{setup}
steepest.set_config(n_threads={n_threads})
gc.collect()
ctypes.CDLL(None).malloc_trim(0)  # or the work would reuse freed pages, unseen
size = lambda name: int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
with open("/proc/self/clear_refs", "w") as file:
    file.write("5")  # resets the peak
before = size("VmRSS")
{work}
print((size("VmHWM") - before) * 1024 / 1e6)
"""
    return float(subprocess.check_output([sys.executable, "-c", code], cwd=_ROOT))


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
    peers = ", ".join(
        f"{name} {importlib.metadata.version(name)}" for name in ("scikit-learn", "SciPy")
    )
    cpu = model[1] if model else platform.machine()
    threads = "One thread" if name in _ON_ONE_THREAD else f"{THREADS} threads"
    return f"{threads} of {cpu} with {facts['instruction set']}; {facts['compiler']}; {peers}."


def write_table(name, rows, save):
    lines = [
        "| work | steepest | first call | peer | its figure | ratio | note |",
        "|---" * 7 + "|",
    ]
    for row in rows:
        ratio = "" if row.ratio is None else f"**{row.ratio:.1f}x**"
        lines.append(f"| {' | '.join([*row[:5], ratio, row.note or ''])} |")
    table = "\n".join([*lines, "", _machine(name)])
    if save:
        page = _ROOT / "docs" / "performance.md"
        before, start, rest = page.read_text("utf-8").partition(f"<!-- {name} -->\n")
        assert start, f"{page} has no place for {name}"
        page.write_text(f"{before}{start}{table}\n{rest[rest.index('<!-- end -->') :]}", "utf-8")
    return table
