"""Conjugate gradients, for several symmetric positive systems side by side."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from steepest._backends.vectors import column_dots, combine, multiply
from steepest._base.types import Block, Floats, Mask, Vector

Product: TypeAlias = Callable[[Block], Block]
# What one system's unknowns are in a block: each column, each row, or all of it.
Layout: TypeAlias = Literal["columns", "rows", "whole"]


@np.errstate(over="ignore")
def ratio(top: Floats, bottom: Floats, active: Mask | bool = True) -> Floats:
    """Divide where ``active`` and the bottom is positive, and give zero elsewhere."""
    return np.divide(top, bottom, out=np.zeros(top.shape), where=active & (bottom > 0))


class ConjugateGradients:
    """Solves ``A x = b`` a step at a time. The caller decides when each system is solved.

    ``product`` multiplies by A and returns a new block. ``residual`` is ``b - A start``, and is
    copied; ``start`` is changed in place. A system whose curvature along the direction is no more
    than ``flat`` times its ``size`` takes no step.

    The vectors ``size``, ``length``, ``momentum`` and ``curvature`` have an entry for each system.
    """

    def __init__(
        self,
        product: Product,
        residual: Block,
        precondition: Product | None = None,
        *,
        start: Block | None = None,
        layout: Layout = "columns",
        flat: float = 0.0,
    ) -> None:
        self._product = product
        self._precondition = precondition
        self._layout = layout
        self._flat = flat
        self.residual = multiply(residual, 1.0)
        self.solution = np.zeros(residual.shape) if start is None else start
        self.direction = np.zeros(residual.shape)
        self._measure()
        self.n_steps = 0
        # Of the latest step: the size before it, and the multiples of the new and old directions.
        self.previous_size: Vector = np.zeros(len(self.size))
        self.length: Vector = np.zeros(len(self.size))
        self.momentum: Vector = np.zeros(len(self.size))
        self.curvature: Vector = np.zeros(len(self.size))

    def dots(self, a: Block, b: Block) -> Vector:
        """Return a dot product for each system."""
        if self._layout == "whole":
            return column_dots(a.reshape(-1, 1), b.reshape(-1, 1))
        return column_dots(a.T, b.T) if self._layout == "rows" else column_dots(a, b)

    def step(self, active: Mask | bool = True) -> None:
        """Take one step in each ``active`` system. The others stand still."""
        self.momentum = ratio(self.size, self.previous_size, active)
        momentum = self._spread(self.momentum)
        combine(self.direction, momentum, self._preconditioned, 1.0, out=self.direction)
        image = self._product(self.direction)
        self.curvature = self.dots(self.direction, image)
        curved = self.curvature > self._flat * self.size
        self.length = ratio(self.size, self.curvature, active & curved)
        length = self._spread(self.length)
        combine(self.solution, 1.0, self.direction, length, out=self.solution)
        combine(self.residual, 1.0, image, -length, out=self.residual)
        self.previous_size = self.size
        self.n_steps += 1
        self._measure()

    def _measure(self) -> None:
        precondition = self._precondition
        self._preconditioned = precondition(self.residual) if precondition else self.residual
        # The residual's square in the preconditioner's norm.
        self.size = self.dots(self.residual, self._preconditioned)

    def _spread(self, values: Vector) -> Block:
        return values[:, None] if self._layout == "rows" else values[None]


class Shifts:
    """The coefficients that solve ``(A + shift I) x = b`` for many shifts, from a run on A alone.

    A shift leaves the Krylov spaces as they are, so each shifted residual is a multiple,
    ``shrinkage``, of the run's. The run has no preconditioner. With r its residual before a step,
    a shifted system takes that step as::

        direction = momentum * direction + previous_shrinkage * r
        x += length * direction

    Each of these blocks has a row for each of the run's systems and a column for each shift.
    """

    def __init__(self, shifts: Vector, n_systems: int) -> None:
        self._shifts = shifts
        shape = (n_systems, len(shifts))
        self.shrinkage: Block = np.ones(shape)
        self.previous_shrinkage: Block = np.ones(shape)
        self.momentum: Block = np.zeros(shape)
        self.length: Block = np.zeros(shape)
        self._factor: Block = np.ones(shape)
        self._previous_length: Vector = np.ones(n_systems)

    def follow(self, run: ConjugateGradients) -> None:
        """Call after each step of the run."""
        length = run.length[:, None]
        coupling = ratio(run.momentum, self._previous_length)[:, None]
        self.momentum = run.momentum[:, None] * self._factor**2
        self._factor = 1 / (1 + length * (self._shifts + coupling * (1 - self._factor)))
        self.length = length * self._factor
        self.previous_shrinkage = self.shrinkage
        self.shrinkage = self.shrinkage * self._factor
        self._previous_length = run.length
