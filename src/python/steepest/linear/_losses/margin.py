"""Losses of the margin, ``target * score``, for targets of -1 and 1.

With several scores, each tells one class from the rest.
"""

import numpy as np
from scipy.special import entr, expit

from steepest._backends.vectors import log_loss_gaps, log_loss_terms
from steepest._base.types import Block, Indices, Vector
from steepest.linear._losses.base import Caution, Loss, SmoothLoss


def signs_of(codes: Indices, n_classes: int) -> Block:
    """Return the targets: a column for each class, or of two classes only for the second."""
    classes = np.arange(n_classes) if n_classes > 2 else np.array([1])
    return np.where(codes[:, None] == classes, 1.0, -1.0)


class Logistic(SmoothLoss):
    """``log(1 + exp(-margin))``."""

    name = "log_loss"
    classifies = True

    def evaluate(self, scores: Block, targets: Block) -> tuple[Vector, Block]:
        values, derivatives = log_loss_terms(scores, targets)
        return values.sum(axis=1), derivatives

    def value(self, scores: Block, targets: Block) -> Vector:
        return self.evaluate(scores, targets)[0]

    def derivative(self, scores: Block, targets: Block) -> Block:
        return -targets * expit(-targets * scores)

    def curvature(self, scores: Block, targets: Block) -> Block:
        return expit(scores) * expit(-scores)

    def safe_curvature(self, scores: Block, targets: Block) -> float:
        return 0.5

    def hessians(
        self, scores: Block, derivatives: Block, targets: Block, caution: Caution
    ) -> Block:
        """Each row is taken to be less wrong by the doubt, and nearer to even by the damping."""
        doubt, damping = caution
        wrong = np.abs(derivatives) * ((1 - doubt) * (1 - damping)) + damping / 2
        return wrong * (1 - wrong)

    def constant_scores(self, targets: Block, weights: Vector) -> Vector:
        second = np.einsum("i,ik->k", weights, targets > 0)
        first = np.einsum("i,ik->k", weights, targets < 0)
        mixed = (first > 0) & (second > 0)
        return np.log(np.where(mixed, second, 1)) - np.log(np.where(mixed, first, 1))

    def conjugate(self, duals: Block, targets: Block) -> Vector:
        wrong = -targets * duals
        return -(entr(wrong) + entr(1 - wrong)).sum(axis=1)

    def gap(self, scores: Block, duals: Block, targets: Block) -> Vector:
        return log_loss_gaps(scores, duals, targets).sum(axis=1)


class Hinge(Loss):
    """``max(1 - margin, 0)``."""

    name = "hinge"
    classifies = True

    def value(self, scores: Block, targets: Block) -> Vector:
        return np.maximum(1 - targets * scores, 0).sum(axis=1)

    def derivative(self, scores: Block, targets: Block) -> Block:
        return -targets * (targets * scores < 1)

    def conjugate(self, duals: Block, targets: Block) -> Vector:
        return (targets * duals).sum(axis=1)


class SquaredHinge(SmoothLoss):
    """``max(1 - margin, 0)^2``."""

    name = "squared_hinge"
    classifies = True

    def value(self, scores: Block, targets: Block) -> Vector:
        return (np.maximum(1 - targets * scores, 0) ** 2).sum(axis=1)

    def derivative(self, scores: Block, targets: Block) -> Block:
        return -2 * targets * np.maximum(1 - targets * scores, 0)

    def curvature(self, scores: Block, targets: Block) -> Block:
        return 2.0 * (targets * scores < 1)

    def safe_curvature(self, scores: Block, targets: Block) -> float:
        return 2.0

    def constant_scores(self, targets: Block, weights: Vector) -> Vector:
        return np.average(targets, axis=0, weights=weights)

    def conjugate(self, duals: Block, targets: Block) -> Vector:
        return (duals * (targets + duals / 4)).sum(axis=1)

    def gap(self, scores: Block, duals: Block, targets: Block) -> Vector:
        shortfall = 1 - targets * scores
        pull = -targets * duals
        inside = (np.maximum(shortfall, 0) - pull / 2) ** 2
        return (inside - pull * np.minimum(shortfall, 0)).sum(axis=1)
