"""Exact least squares, by factorising the smaller side of the matrix."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from steepest._base.types import Block, Vector
from steepest._linalg.centred import ALL
from steepest._linalg.conjugate import Product
from steepest._linalg.lapack import interruptible
from steepest.linear._problem import Solution
from steepest.linear._solvers.squares import factors
from steepest.linear._solvers.squares.conditioning import with_huge_columns_shrunk
from steepest.linear._solvers.squares.form import (
    Gram,
    LeastSquares,
    Source,
    Targets,
    rotated_problem,
)
from steepest.linear._solvers.squares.refinement import refined

# A Cholesky factor serves while the scaled matrix has no eigenvalue below this.
_WELL_CONDITIONED = 1e-7
# With one below this, a solve loses enough digits to repay refinement.
_ACCURATE = 1e-4
# If alpha alone lifts them all above this, they need no estimate, and a solve no correction.
_DOMINANT = 0.1
# A column of a smaller length has products that may have underflowed.
_LEAST_SCALE = 1e-140
# The side of a matrix whose factorisation takes about as long as a call.
_TINY_SIDE = 100


class Factor(NamedTuple):
    upper: Block
    smallest: float  # about the least eigenvalue of the scaled matrix

    def invert(self, vectors: Block) -> Block:
        return lapack.dpotrs(self.upper, vectors)[0]


def solve_directly(problem: LeastSquares, alphas: Vector, try_cholesky: bool) -> Solution:
    """Solve for each target with its own alpha. Where that is 0, give the least norm."""
    shape = (len(alphas), problem.n_columns)
    if problem.n_rows == problem.fit_intercept:
        return exact("svd", problem.source.solution(np.zeros(shape).T), 0, np.zeros((1, 1)))
    solver = (_Wide if problem.is_wide else _Tall)(problem)

    def solve(alpha: float, chosen: Targets) -> Solution:
        return (try_cholesky and solver.by_cholesky(alpha, chosen)) or solver.by_svd(alpha, chosen)

    distinct = sorted(set(alphas.tolist()), reverse=True)
    if len(distinct) == 1:
        return solve(distinct[0], ALL)
    coef, intercept = np.empty(shape), np.empty(len(alphas))
    for alpha in distinct:
        chosen = alphas == alpha
        found = solve(alpha, chosen)
        coef[chosen] = found.coef
        intercept[chosen] = found.intercept
    return found._replace(coef=coef, intercept=intercept)


def exact(solver: str, found: Solution, rank: int, root: Block) -> Solution:
    return Solution(
        found.coef, found.intercept, 0.0, True, n_iter=1, solver=solver, rank=rank, root=root
    )


def reduced(problem: LeastSquares) -> LeastSquares:
    """Return a problem with the solutions of a tall one, and only as many rows as columns."""
    gram, cross = factors.column_gram(problem)
    factor = column_cholesky(problem.source, gram, 0.0)
    if factor is None or factor.smallest < _ACCURATE:
        return rotated_problem(*factors.column_triangle(problem), problem.source)
    targets = solve_triangular(factor.upper, cross, trans="T", check_finite=False)
    return rotated_problem(factor.upper, targets, problem.source)


def upper_factor(matrix: Block) -> Block | None:
    """SciPy's call is the quicker to make, but it holds the GIL and has threads of its own."""
    if len(matrix) <= _TINY_SIDE:
        upper, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
        return None if failed else upper
    try:
        return interruptible(np.linalg.cholesky, matrix.T).T
    except np.linalg.LinAlgError:
        return None


def _cholesky(matrix: Block, alpha: float, sizes: Vector) -> Factor | None:
    """Return the upper factor of ``matrix + alpha I``, or None if rounding would spoil a solve."""
    scales = np.sqrt(sizes + alpha)
    if alpha < _LEAST_SCALE**2 and scales.min() < _LEAST_SCALE:
        return None
    inverses = 1 / scales
    scaled = np.multiply(matrix, inverses, order="C")
    scaled *= inverses[:, None]
    lifts = alpha * inverses * inverses
    scaled.ravel()[:: len(scaled) + 1] += lifts
    upper = upper_factor(scaled)
    if upper is None:
        return None
    smallest = float(lifts.min())
    if smallest < _DOMINANT:
        smallest, _ = lapack.dpocon(upper, 1.0)
    upper *= scales
    return Factor(upper, smallest) if smallest >= _WELL_CONDITIONED else None


def column_cholesky(source: Source, gram: Gram, alpha: float) -> Factor | None:
    noise = source.means * (source.noise(alpha) * math.sqrt(source.total) / _WELL_CONDITIONED**0.5)
    return _cholesky(gram.matrix, alpha, gram.sizes + noise * noise)


class _Tall:
    def __init__(self, problem: LeastSquares) -> None:
        self.problem = problem
        self.triangle: tuple[Block, Block] | None = None

    def by_cholesky(self, alpha: float, chosen: Targets) -> Solution | None:
        source = self.problem.source
        gram, cross = factors.column_gram(self.problem)
        factor = column_cholesky(source, gram, alpha)
        if factor is None:
            return None
        found = source.solution(factor.invert(cross[:, chosen]), chosen)
        found = exact("cholesky", found, len(cross), factor.upper)
        if factor.smallest >= _ACCURATE:
            return found
        return refined(self.problem, alpha, chosen, found, factor.invert)

    def by_svd(self, alpha: float, chosen: Targets) -> Solution:
        problem, source = self.problem, self.problem.source
        triangle, rotated = self.triangle = self.triangle or factors.column_triangle(problem)
        plain = penalised = _ScaledSvd(source, triangle, source.noise(alpha))
        # Directions of mere rounding go first, or a tiny penalty would let them fit the residual.
        targets = plain.left.T @ rotated[:, chosen]
        if alpha > 0:
            rows = [plain.left.T @ triangle, np.sqrt(alpha) * np.eye(problem.n_columns)]
            penalised = _ScaledSvd(source, np.concatenate(rows), source.noise(alpha))
            targets = penalised.left[: plain.rank].T @ targets
        vectors = penalised.solve(targets)
        is_dependent = plain.rank < problem.n_columns
        if is_dependent:
            plain.remove_null_part(vectors)
        found = source.solution(vectors, chosen)
        found = exact("svd", found, plain.rank, triangle)
        if is_dependent:
            return found
        return refined(problem, alpha, chosen, found, penalised.invert_gram)


class _ScaledSvd:
    """The SVD of a matrix with its columns scaled, without the values below ``noise``."""

    def __init__(self, source: Source, matrix: Block, noise: float) -> None:
        # Scaled to their sizes before centring, all the columns carry the same rounding error.
        scales = np.hypot(np.hypot.reduce(matrix), np.sqrt(source.total) * source.means)
        self._scales = np.where(scales > 0, scales, 1)[:, None]
        left, values, right = interruptible(
            np.linalg.svd, matrix / self._scales.T, full_matrices=len(matrix) < len(scales)
        )
        self._noise = max(noise, source.rounding_level * values[0])
        self.rank = rank = int((values > self._noise).sum())
        self.left, self._values = left[:, :rank], values[:rank, None]
        self._right, self._null = right[:rank].T, right[rank:].T

    def solve(self, coordinates: Block) -> Block:
        """Return the coefficients that give these multiples of the left vectors."""
        return self._right @ (coordinates / self._values) / self._scales

    def invert_gram(self, vectors: Block) -> Block:
        return self.solve(self._right.T @ (vectors / self._scales) / self._values)

    def remove_null_part(self, solution: Block) -> None:
        """Make the norm least, in place, without changing the fit."""
        if self.rank == 0:
            return
        # A column outside every dependence must not join one through rounding.
        least = min(self._noise / self._values[-1, 0], 1e-4)
        involved = np.hypot.reduce(self._null, axis=1) > least
        null = interruptible(np.linalg.qr, self._null[involved] / self._scales[involved])[0]
        solution[involved] -= null @ (null.T @ solution[involved])


class _Wide:
    """The solution is B'H a, where (H'BB'H + alpha I) a = H' targets."""

    def __init__(self, problem: LeastSquares) -> None:
        self.problem = problem
        self.basis = factors.RowBasis(problem)
        self.svd: tuple[Block, Vector, Block] | None = None

    def by_cholesky(self, alpha: float, chosen: Targets) -> Solution | None:
        matrix, sizes = factors.row_gram(self.problem, self.basis)
        factor = _cholesky(matrix, alpha, sizes)
        if factor is None:
            return None
        n_corrections = sum(factor.smallest < level for level in (_DOMINANT, _ACCURATE))
        found = self._solve(alpha, chosen, factor.invert, n_corrections)
        return exact("cholesky", found, len(matrix), factor.upper)

    def by_svd(self, alpha: float, chosen: Targets) -> Solution:
        shrunk, sizes = with_huge_columns_shrunk(self.problem, alpha)
        if shrunk is self.problem:
            return self._by_plain_svd(alpha, chosen)
        found = _Wide(shrunk)._by_plain_svd(alpha, chosen)
        root = factors.row_triangle(self.problem, self.basis)
        return found._replace(coef=found.coef * sizes, root=root)

    def _by_plain_svd(self, alpha: float, chosen: Targets) -> Solution:
        if self.svd is None:
            self.svd = interruptible(np.linalg.svd, factors.row_triangle(self.problem, self.basis))
        _, values, right = self.svd
        rank = int((values > self.problem.source.rounding_level * values[0]).sum())
        kept, sizes = right[:rank], np.hypot(values[:rank, None], np.sqrt(alpha))
        found = self._solve(alpha, chosen, lambda r: kept.T @ (kept @ r / sizes / sizes), 2)
        return exact("svd", found, rank, np.diag(values))

    def _solve(
        self, alpha: float, chosen: Targets, invert: Product, n_corrections: int
    ) -> Solution:
        """A large column multiplies the rounding error of ``a``. The corrections remove that."""
        problem, basis = self.problem, self.basis
        targets = problem.targets[:, chosen]
        dual = invert(basis.reduce(targets))
        solution = problem.multiply_transposed(basis.expand(dual))
        for _ in range(n_corrections):
            step = invert(basis.reduce(targets - problem.multiply(solution)) - alpha * dual)
            dual += step
            solution += problem.multiply_transposed(basis.expand(step))
        return problem.source.solution(solution, chosen)
