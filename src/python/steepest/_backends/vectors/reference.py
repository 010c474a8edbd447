"""The definitions of the vector kernels."""

import numpy as np

from steepest._base.types import Block, Floats, Vector


@np.errstate(all="ignore")
def multiply_entries(a: Floats, b: Floats, out: Floats) -> None:
    out[...] = a * b


@np.errstate(all="ignore")
def combine_entries(a: Floats, b: Floats, c: Floats, d: Floats, out: Floats) -> None:
    out[...] = a * b + c * d


def column_dots(a: Block, b: Floats) -> Vector:
    return np.einsum("ij,ij->j", a, np.broadcast_to(b, a.shape))


def absolute_sum(values: Vector) -> float:
    return float(np.abs(values).sum())


def log_loss_terms(scores: Vector, targets: Vector) -> tuple[Vector, Vector]:
    margins = targets * scores
    odds = np.exp(-np.abs(margins))
    wrong = np.where(margins < 0, 1, odds) / (1 + odds)
    return np.log1p(odds) - np.minimum(margins, 0), -targets * wrong


def all_finite(values: Vector) -> bool:
    return bool(np.isfinite(values).all())
