"""The built-in penalty."""

import math
from dataclasses import dataclass

import numpy as np

from steepest._backends.vectors import absolute_sum
from steepest._base.types import Block
from steepest.linear._penalties.base import Penalty


def _dot(a: Block, b: Block) -> float:
    return float(np.einsum("jk,jk->", a, b))


@dataclass(frozen=True)
class Elastic(Penalty):
    """``l1 |coef|_1 + l2 |coef|^2 / 2``. If ``positive``, no coefficient may be negative."""

    l1: float = 0.0
    l2: float = 0.0
    positive: bool = False

    @property
    def is_smooth(self) -> bool:
        return not (self.l1 or self.positive)

    def value(self, coef: Block) -> float:
        if self.positive and (coef < 0).any():
            return math.inf
        absolute = self.l1 * absolute_sum(coef) if self.l1 else 0.0
        squared = self.l2 * _dot(coef, coef) / 2 if self.l2 else 0.0
        return absolute + squared

    def prox(self, coef: Block, step: float | Block) -> Block:
        """Each coefficient may have a step of its own."""
        threshold = step * self.l1
        lowest = -math.inf if self.positive else -threshold
        return (coef - np.clip(coef, lowest, threshold)) / (1 + step * self.l2)

    def conjugate(self, slopes: Block) -> float:
        excess = slopes - self.absorbed(slopes)
        if self.l2:
            return _dot(excess, excess) / (2 * self.l2)
        return math.inf if excess.any() else 0.0

    def absorbed(self, slopes: Block) -> Block:
        """Return the nearest subgradient at zero: what the L1 term and the bound can resist."""
        return slopes.clip(-math.inf if self.positive else -self.l1, self.l1)

    @property
    def _name(self) -> str:
        names = [["none", "l2"], ["l1", "elasticnet"]]
        name = names[bool(self.l1)][bool(self.l2)]
        return f"{name} with positive=True" if self.positive else name

    def _scaled(self, factor: float) -> "Elastic":
        return Elastic(self.l1 * factor, self.l2 * factor, self.positive)

    def _gaps(self, coef: Block, slopes: Block) -> list[tuple[float, float]]:
        gaps = []
        if self.l1:
            # With slopes no steeper than l1, the conjugate is zero.
            steepest = -slopes.min() if self.positive else np.maximum(slopes.max(), -slopes.min())
            shrink = self.l1 / max(float(steepest), self.l1)
            gaps.append((shrink, self.value(coef) + shrink * _dot(coef, slopes)))
        if self.l2 and self.is_smooth:
            mismatch = slopes + self.l2 * coef
            gaps.append((1.0, _dot(mismatch, mismatch) / (2 * self.l2)))
        elif self.l2:
            absorbed = self.absorbed(-slopes)
            mismatch = slopes + absorbed + self.l2 * coef
            kinks = float(np.sum(self.l1 * np.abs(coef) - absorbed * coef))
            gaps.append((1.0, _dot(mismatch, mismatch) / (2 * self.l2) + kinks))
        return gaps
