"""The loss of several classes whose probabilities sum to one."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr, kl_div, softmax

from steepest._backends.logistic import softmax_terms
from steepest._base.parallel import map_blocks
from steepest._base.types import Block, Indices, Vector
from steepest.linear._losses.base import Caution, SmoothLoss


def _add_own_class(duals: Block, targets: Indices) -> None:
    """Turn duals, in C or Fortran order, into the probabilities of which they are derivatives."""
    row_step, class_step = (stride // duals.itemsize for stride in duals.strides)
    # One index is several times as quick as two.
    places, flat = np.arange(len(targets)) * row_step + targets * class_step, duals.ravel("K")
    flat[places] = np.maximum(1 + flat[places], 0)


@dataclass(frozen=True)
class Softmax(SmoothLoss):
    """``log(sum(exp(scores))) - scores[target]``. ``targets`` has each row's class, from 0.

    A row's Hessian is ``diag(p) - p p'``, of which `curvature` gives only the diagonal.
    """

    n_classes: int
    name = "softmax"
    classifies = True

    def n_scores(self, targets: Indices) -> int:
        return self.n_classes

    def evaluate(self, scores: Block, targets: Indices) -> tuple[Vector, Block]:
        return softmax_terms(scores, targets)

    def value(self, scores: Block, targets: Indices) -> Vector:
        return self.evaluate(scores, targets)[0]

    def derivative(self, scores: Block, targets: Indices) -> Block:
        return self.evaluate(scores, targets)[1]

    def curvature(self, scores: Block, targets: Indices) -> Block:
        probabilities = softmax(scores, axis=1)
        return probabilities * (1 - probabilities)

    def safe_curvature(self, scores: Block, targets: Indices) -> float:
        return 1 / self.n_classes

    def hessians(
        self, scores: Block, derivatives: Block, targets: Indices, caution: Caution
    ) -> Block:
        """Return each row's p: less wrong by the doubt, and nearer to even by the damping."""
        doubt, damping = caution
        probabilities = (1 - doubt) * derivatives
        _add_own_class(probabilities, targets)
        if damping:
            probabilities *= 1 - damping
            probabilities += damping / self.n_classes
        return probabilities

    def constant_scores(self, targets: Indices, weights: Vector) -> Vector:
        totals = np.bincount(targets, weights, self.n_classes)
        return np.log(totals) if totals.all() else np.zeros(self.n_classes)

    def probabilities(self, duals: Block, targets: Indices) -> Block:
        """Return the probabilities at which the duals are the derivatives."""
        probabilities = duals.copy(order="K")
        _add_own_class(probabilities, targets)
        return probabilities

    def conjugate(self, duals: Block, targets: Indices) -> Vector:
        return -entr(self.probabilities(duals, targets)).sum(axis=1)

    def gap(self, scores: Block, duals: Block, targets: Indices) -> Vector:
        def of_rows(rows: slice) -> Vector:
            probabilities = softmax(scores[rows], axis=1)
            moved = probabilities + (duals[rows] - self.derivative(scores[rows], targets[rows]))
            return kl_div(np.maximum(moved, 0), probabilities).sum(axis=1)

        return np.concatenate(map_blocks(of_rows, *scores.shape) or [np.zeros(0)])

    def flows(self, weighted_duals: Block, targets: Indices) -> Block:
        """Return the sums of each score's duals by group. A group is the rows of one class."""
        return np.array([np.bincount(targets, own, self.n_classes) for own in weighted_duals.T])

    def balancing_factors(self, flows: Block) -> Vector:
        factors = 1 - np.linalg.lstsq(flows, flows.sum(axis=1), rcond=1e-12)[0]
        return factors / factors.max() if factors.min() > 0 else np.zeros(len(factors))

    def shrunk(self, duals: Block, targets: Indices, factors: Vector) -> Block:
        return duals * factors[targets, None]
