"""Least squares by conjugate gradients, with one pass over the matrix for each step."""

from typing import Any, NamedTuple

import numpy as np

from steepest._types import Block, Vector
from steepest.linear._problem import EPS, LeastSquares, require_finite_squares
from steepest.linear._products import column_dots


class Iterated(NamedTuple):
    solution: Block
    n_iter: Vector
    # A bound on the objective's distance from its minimum: infinite where alpha is 0.
    gaps: Vector
    converged: bool
    method: str = "sparse_cg"


class _Run:
    """The state of one solve. Each target is a column, and takes its own steps."""

    def __init__(self, problem: LeastSquares, alphas: Vector, tol: float, scale: bool) -> None:
        self.problem, self.alphas, self.tol = problem, alphas, tol
        squares = problem.column_squares()
        require_finite_squares(squares)
        spreads = np.maximum(squares - problem.total * problem.means[:, None] ** 2, 1e-10 * squares)
        # Scaling a column that is small beside alpha would only spread the eigenvalues near alpha.
        with np.errstate(divide="ignore", over="ignore"):
            self.inverse_diagonal = 1 / (spreads + 4 * alphas)
        self.inverse_diagonal[np.isinf(self.inverse_diagonal)] = 0
        self.scale = scale
        self.at_zero = problem.residual_sums(None)
        self.first_objective = self.at_zero[1]
        # Rounding leaves each element of the gradient wrong by about EPS |column| |targets|.
        floors = (16 * EPS) ** 2 * (squares * self.inverse_diagonal).sum(axis=0)
        self.floor = floors * self.first_objective
        self.solution = np.zeros((problem.n_columns, len(alphas)))
        self.n_iter = np.zeros(len(alphas), np.int64)

    def measure(self) -> tuple[Block, Vector]:
        """Return minus half the gradient, and the objective, free of accumulated rounding."""
        descent, squares = (
            self.problem.residual_sums(self.solution) if self.n_iter.any() else self.at_zero
        )
        penalty = self.alphas * column_dots(self.solution, self.solution)
        return descent - self.alphas * self.solution, squares + penalty

    def unfinished(self, squares: Vector, scaled_squares: Vector, objective: Vector) -> Vector:
        """Compare the gradient's squared norm, plain and scaled, with the tolerance."""
        allowed = self.tol**2 * np.maximum(objective, 64 * EPS * self.first_objective)
        close = np.where(
            self.alphas > 0, squares <= self.alphas * allowed, scaled_squares <= allowed
        )
        return ~close & (scaled_squares > self.floor)

    def descend(self, descent: Block, objective: Vector, max_iter: int, bar: Any) -> bool:
        """Step until the recurrences claim convergence. Return whether there was a step to take."""
        problem, start = self.problem, self.n_iter.max()
        direction, previous = np.zeros_like(descent), np.ones(len(self.alphas))
        scaled, term = np.empty_like(descent), np.empty_like(descent)
        while True:
            np.multiply(descent, self.inverse_diagonal, out=scaled)
            squares, scaled_squares = column_dots(descent, descent), column_dots(descent, scaled)
            active = self.unfinished(squares, scaled_squares, objective)
            self.converged = not active.any()
            if self.converged or self.n_iter.max() >= max_iter:
                return bool(self.n_iter.max() > start)
            size = scaled_squares if self.scale else squares
            direction *= _ratio(size, previous, active)
            direction += scaled if self.scale else descent
            image = problem.normal_product(direction)
            image += np.multiply(direction, self.alphas, out=term)
            step = _ratio(size, column_dots(direction, image), active)
            self.solution += np.multiply(direction, step, out=term)
            descent -= np.multiply(image, step, out=term)
            objective, previous = objective - step * size, size
            self.n_iter += active
            bar.update()


def _ratio(top: Vector, bottom: Vector, active: Vector) -> Vector:
    return np.divide(top, bottom, out=np.zeros_like(top), where=active & (bottom > 0))


def solve_iteratively(
    problem: LeastSquares, alphas: Vector, tol: float, max_iter: int, scale: bool, bar: Any
) -> Iterated:
    """Stop when the objective is provably within ``tol**2`` of its minimum, relatively.

    With no penalty there is no such proof, and the test is that the cosines between the residual
    and the columns have norm ``tol``. To ``scale`` the columns takes fewer steps, but then a
    solution that is not unique need not be the one of least norm.
    """
    run = _Run(problem, alphas, tol, scale)
    while True:
        descent, objective = run.measure()
        if not run.descend(descent, objective, max_iter, bar):
            break
    gaps = np.divide(
        column_dots(descent, descent), alphas, out=np.full(len(alphas), np.inf), where=alphas > 0
    )
    return Iterated(run.solution, run.n_iter, gaps, run.converged)
