"""What a network learns to predict: how targets become its goal, and its outputs predictions."""

import math
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import entr, expit, kl_div, log_expit, log_softmax
from sklearn.metrics import accuracy_score, r2_score

from steepest._base.fields import Fields, require
from steepest._base.kinds import COUNT, Array, Choice, OrNone
from steepest._base.types import Block, Floats, Labels, MatrixLike, Vector
from steepest._linalg.softmax import softmax_of_rows
from steepest._validation.data import check_targets, naming
from steepest._validation.labels import check_labels, class_codes, find_classes

REGRESSION_LOSSES = ("squared_error", "poisson")
LOSSES = (*REGRESSION_LOSSES, "cross_entropy", "binary_cross_entropy")

# The classes' numbers for cross-entropy, and otherwise rows of floats.
Targets: TypeAlias = NDArray[Any]


def has_columns(y: MatrixLike) -> bool:
    with naming("y"):
        shape = getattr(y, "shape", None) or np.asarray(y).shape
    return len(shape) == 2 and shape[1] > 1


def largest_exponent(dtype: np.dtype[np.floating]) -> float:
    """Within this distance of zero, an exponential is neither infinite nor zero."""
    return float(math.floor(-math.log(np.finfo(dtype).smallest_normal)))


def _means(scores: Block) -> Block:
    reach = largest_exponent(scores.dtype)
    return np.exp(scores.clip(-reach, reach))


class Task:
    """``classes`` is None if the targets are numbers: any numbers, or probabilities."""

    _saved_fields: ClassVar[Fields] = {
        "loss": Choice(*LOSSES),
        "n_outputs": COUNT,
        "classes": OrNone(Array(None)),
    }

    def __init__(self, loss: str, n_outputs: int, classes: Labels | None) -> None:
        self.loss = loss
        self.n_outputs = n_outputs
        self.classes = classes

    def _check_fields(self) -> None:
        if self.classes is not None:
            has_one_logit = len(self.classes) <= 2 and self.n_outputs == 1
            require(has_one_logit or len(self.classes) == self.n_outputs, "classes and outputs")

    @classmethod
    def of(
        cls, loss: str | None, y: MatrixLike, n_rows: int, classes: ArrayLike | None = None
    ) -> "Task":
        """With no ``loss``, it is the cross-entropy that suits the labels."""
        if loss in REGRESSION_LOSSES or (loss != "cross_entropy" and has_columns(y)):
            n_outputs = check_targets(y, n_rows, several=True).size // n_rows
            return cls(loss or "binary_cross_entropy", n_outputs, None)
        name, labels = ("y", y) if classes is None else ("classes", classes)
        checked = check_labels(labels, None, name)
        # scikit-learn's perceptron takes a lone class, as a small fold may have.
        found = np.unique(checked) if loss is None else find_classes(checked, name)
        if loss == "cross_entropy" or (loss is None and len(found) > 2):
            return cls("cross_entropy", len(found), found)
        if len(found) > 2:
            raise ValueError(
                f"{name} has {len(found)} classes. Use loss='cross_entropy' for more than two."
            )
        return cls("binary_cross_entropy", 1, found)

    @property
    def regresses(self) -> bool:
        return self.loss in REGRESSION_LOSSES

    def loss_factors(self, scales: Vector) -> Vector:
        """Return how many times a column's loss in the units of y is that of the scaled column."""
        return scales if self.loss == "poisson" else scales**2

    def encode(self, y: MatrixLike, n_rows: int) -> Targets:
        """Return the classes' numbers for cross-entropy, and otherwise rows of float64."""
        if self.classes is not None:
            codes = class_codes(check_labels(y, n_rows), self.classes)
            return codes if self.loss == "cross_entropy" else codes.astype(float)[:, None]
        values = check_targets(y, n_rows, several=True).reshape(n_rows, -1)
        if values.shape[1] != self.n_outputs:
            raise ValueError(
                f"y has {values.shape[1]} columns, but the earlier fit had {self.n_outputs}."
            )
        if self.loss == "poisson" and values.min() < 0:
            raise ValueError(f"y holds {values.min():g}, but loss='poisson' takes no negative y.")
        if not self.regresses and not 0 <= values.min() <= values.max() <= 1:
            raise ValueError("y has several columns, so its values must lie from 0 to 1.")
        return values

    def constant_loss(self, targets: Targets, weights: Vector) -> float:
        """Return the mean loss of the best prediction that ignores X."""
        shares = weights / weights.sum()
        if self.loss == "cross_entropy":
            return float(entr(np.bincount(targets, shares)).sum())
        means = np.einsum("i,ij->j", shares, targets)
        if self.loss == "binary_cross_entropy":
            return float((entr(means.clip(0, 1)) + entr(1 - means.clip(0, 1))).sum())
        if self.loss == "poisson":
            counted = shares > 0
            return float(shares[counted] @ kl_div(targets[counted], means).sum(axis=1))
        gaps = targets - means.astype(targets.dtype)
        return float(np.einsum("i,ij,ij", shares, gaps, gaps)) / 2

    def predictions(self, outputs: Block) -> Floats | Labels:
        if self.classes is not None:
            binary = self.n_outputs == 1
            return self.classes.take(
                outputs[:, 0] > 0 if binary else outputs.argmax(1), mode="clip"
            )
        if self.regresses:
            numbers = _means(outputs) if self.loss == "poisson" else outputs
            return numbers[:, 0] if self.n_outputs == 1 else numbers
        return (outputs > 0).astype(int)

    def probabilities(self, outputs: Block, *, log: bool) -> Block:
        if self.loss == "cross_entropy":
            return log_softmax(outputs, axis=1) if log else softmax_of_rows(outputs)
        if self.classes is not None:
            outputs = np.concatenate([-outputs, outputs], axis=1)
        if not log:
            return expit(outputs)
        # A probability that rounds to 1 has the logarithm 0, but one that underflows keeps its own.
        return np.where(outputs > 0, np.log(expit(np.abs(outputs))), log_expit(outputs))

    def score(self, outputs: Block, targets: Targets, weights: Vector) -> float | None:
        """R^2 or accuracy, or None if the targets are probabilities between 0 and 1."""
        if self.regresses:
            with np.errstate(over="ignore"):
                return r2_score(targets, self.predictions(outputs), sample_weight=weights)
        if self.loss == "cross_entropy":
            return accuracy_score(targets, outputs.argmax(axis=1), sample_weight=weights)
        if not np.isin(targets, (0, 1)).all():
            return None
        return float(np.average(((outputs > 0) == targets).all(axis=1), weights=weights))
