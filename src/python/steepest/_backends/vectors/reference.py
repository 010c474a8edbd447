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


@np.errstate(all="ignore")
def _divergence(a: Vector, b: Vector) -> Vector:
    return np.where(a == 0, b, a * np.log(a / b) - a + b)


def log_loss_gaps(scores: Vector, duals: Vector, targets: Vector) -> Vector:
    margins = targets * scores
    odds = np.exp(-np.abs(margins))
    wrong = np.where(margins < 0, 1, odds) / (1 + odds)
    right = np.where(margins < 0, odds, 1) / (1 + odds)
    dual_wrong = np.clip(-targets * duals, 0, 1)
    dual_right = np.maximum(right + (wrong - dual_wrong), 0)
    return _divergence(dual_wrong, wrong) + _divergence(dual_right, right)


def all_finite(values: Vector) -> bool:
    return bool(np.isfinite(values).all())
