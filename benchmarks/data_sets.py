"""Reads the data sets of the folder that STEEPEST_DATA names. docs/performance.md lists them."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest

from benchmarks.fashion import has_fashion, load_fashion
from examples.imdb import Reviews

_NAMES = ("banking77", "sst", "thai", "korean", "emotions")


def _folder(name):
    return Path(os.environ.get("STEEPEST_DATA", ""), name)


def missing_data_sets():
    missing = [name for name in _NAMES if not (_folder(name) / "train.csv").exists()]
    return missing if has_fashion() else ["Fashion-MNIST", *missing]


def fashion_or_skip():
    if not has_fashion():
        pytest.skip("no Fashion-MNIST: install dataset-fashion-mnist, or set FASHION_MNIST")
    return load_fashion()


def load_data_set(name, target_type=str):
    """Return the texts and targets to train on, then those to test on. Or skip the case."""
    folder = _folder(name)
    if not (folder / "train.csv").exists():
        pytest.skip(f"STEEPEST_DATA has no {name}/train.csv")
    parts = []
    for part in ("train", "test"):
        with open(folder / f"{part}.csv", encoding="utf-8", newline="") as file:
            texts, targets = zip(*list(csv.reader(file))[1:], strict=True)
        parts.append(Reviews(list(texts), np.array(targets, target_type)))
    return parts
