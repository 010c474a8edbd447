"""Solves Newton's equations by preconditioned conjugate gradients.

The first preconditioner is the Hessian's diagonal. A better one is its block for each score,
estimated from a sample of the rows. The blocks are built, and later rebuilt, once the steps since
have cost about as much, so that an easy problem never pays for them.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.linalg.lapack import dpotrf, spotrf

from steepest._backends.logistic import solve_factored, upper_factor
from steepest._base.config import thread_count
from steepest._base.parallel import parallel_map
from steepest._base.types import Block, Indices, Mask, Vector
from steepest._linalg.conjugate import ConjugateGradients, Product
from steepest.linear._losses.base import Caution
from steepest.linear._losses.softmax import Softmax
from steepest.linear._sums import Line, Point, Sums

_MAX_BLOCK_SIDE = 3000
# Blocks may always hold this many numbers, and otherwise as many as X.
_FREE_MEMORY = 2**21
# The sample is as large as this many products with the Hessian would pay for.
_BUILD_COST = 25
# With this many rows for each column, a block is right to about a tenth, which is enough.
_AMPLE_ROWS = 500
# So many blocks of this side are factorised side by side.
_MIN_THREADED_BLOCKS, _MIN_THREADED_SIDE = 2, 256
_MAX_STEPS = 500
_MAX_DOUBT = 0.05
# A line search that keeps less than this share of a step calls for damping.
_SHORT_STEP = 0.3
_FIRST_DAMPING = 0.01
# A direction is flat if its curvature is this share of what the preconditioner expects.
_FLAT = 1e-14


# Returns an upper Cholesky factor from an upper triangle, and whether the matrix has one.
_Factorise: TypeAlias = Callable[[Block], tuple[Block, bool]]
# A score's part of the Hessian's diagonal, and its item of `Curvature.grams`.
_HessianBlock: TypeAlias = tuple[Vector, tuple[Block, Vector]]


def _lapack_factor(gram: Block) -> tuple[Block, bool]:
    cholesky = spotrf if gram.dtype == np.float32 else dpotrf
    lower, failed = cholesky(gram.T, lower=True, clean=False)
    return lower.T, not failed


class _Factor:
    """The Cholesky factor of ``A' diag(curvatures) A + diag(ridge)``, for some columns of A."""

    def __init__(
        self, gram: Block, sizes: Vector, ridge: Vector, diagonal: Vector, factorise: _Factorise
    ) -> None:
        # A sample can miss a rare column, but the exact diagonal does not.
        full = np.maximum(gram.diagonal(), diagonal / sizes**2) + ridge / sizes**2
        units = 1 / np.sqrt(np.where(full > 1e-30 * (gram.dtype == np.float32), full, np.inf))
        self.units = units / sizes
        gram *= units.astype(gram.dtype)
        gram *= units.astype(gram.dtype)[:, None]
        damping, is_definite = 64 * float(np.finfo(gram.dtype).eps), False
        while not is_definite and damping < 1e9:
            np.fill_diagonal(gram, 1 + damping)
            self.upper, is_definite = factorise(np.ascontiguousarray(gram.T))
            damping *= 100


class _Blocks:
    """Multiplies by the inverses of factors of the same columns: each score's, or one for all."""

    def __init__(self, columns: Indices, factors: list[_Factor]) -> None:
        self._columns = columns
        self._uppers = [factor.upper for factor in factors]
        self._units = np.array([factor.units for factor in factors])

    def __call__(self, residual: Block) -> Block:
        scaled = np.multiply(residual.take(self._columns, axis=0).T, self._units, order="C")
        sizes = np.abs(scaled).max(axis=1, keepdims=True)
        sizes[sizes == 0] = 1
        vectors = (scaled / sizes).astype(self._uppers[0].dtype, copy=False)
        solve_factored(self._uppers * (len(vectors) // len(self._uppers)), list(vectors))
        result = np.zeros(residual.shape)
        result[self._columns] = (vectors * (self._units * sizes)).T
        return result


class Hessian:
    """The Hessian of the losses and the squared penalty. It lasts through a solve."""

    def __init__(self, sums: Sums, l2: float, float32: bool) -> None:
        self._sums = sums
        self._l2 = l2
        self._ridge = np.append(np.full(sums.n_columns, l2), 0)
        self._damping = 0.0
        self._blocks: _Blocks | None = None
        self._steps_since_build = 0
        self.float32 = float32
        # Whether the last solve ran out of steps.
        self.exhausted = False

    def move_to(self, point: Point, progress: float) -> None:
        """``progress`` is the last step's promised decrease, as a share of the objective."""
        # A row that is confidently wrong has a slope but no curvature, and would call for a step
        # without bound. So, far from the minimum, each row is taken to be a little less wrong.
        caution = Caution(min(progress, _MAX_DOUBT), self._damping)
        self.curvature = point.curvature(caution, self.float32)

    def adapt(self, line: Line, decrease: float, length: float) -> None:
        """Damp the next step if only a small ``length`` of this line helped.

        A row with no curvature does not resist a step that ruins it.
        """
        if length < _SHORT_STEP:
            size = line.safe_curvature()
            needed = min(decrease / length / size, _FIRST_DAMPING) if size > 0 else _FIRST_DAMPING
            self._damping = min(max(needed, 4 * self._damping), 1)
            self._steps_since_build = _MAX_STEPS
        elif length >= 1:
            self._damping /= 4

    def refresh(self) -> None:
        """Make the next step a true Newton step, with a preconditioner of its own."""
        self._damping = 0.0
        self._blocks = None
        self._steps_since_build = _MAX_STEPS

    def solve(
        self,
        slope: Block,
        is_enough: Callable[[Block, float, float], bool],
    ) -> Block:
        """Return a Newton step.

        ``is_enough`` gets the residual, and its preconditioned square now and at the start.
        """
        shared, precondition, max_steps = self._preconditioner()
        residual = -slope * self._sums.movable[:, None]
        # A shift of all the scores changes no probability. It is kept at zero.
        if isinstance(self._sums.loss, Softmax):
            residual = _without_shift(residual)
            if not (shared and self._l2):
                precondition = _composed(_without_shift, precondition)
        product = self._product_within(self._sums.movable)
        run = ConjugateGradients(product, residual, precondition, layout="whole", flat=_FLAT)
        first = float(run.size[0])
        self.exhausted = False
        for count in range(max_steps):
            size = float(run.size[0])
            if not size > 0 or (count and is_enough(run.residual, size, first)):
                return run.solution
            run.step()
            self._steps_since_build += 1
            if not run.length[0] > 0:
                return run.solution if count else run.direction
        self.exhausted = True
        return run.solution

    def _product_within(self, free: Mask) -> Product:
        fixed = np.flatnonzero(~free)

        def product(direction: Block) -> Block:
            image = self.curvature.product(direction)
            if self._l2:
                image[:-1] += self._l2 * direction[:-1]
            image[fixed] = 0
            return image

        return product

    def _preconditioner(self) -> tuple[bool, Product, int]:
        """Return whether the scores share it, it, and the steps to take before a better is due."""
        n_scores, side = self._sums.n_scores, int(self._sums.movable.sum())
        room = max(self._sums.n_entries, _FREE_MEMORY)
        # Where a block for each score would not fit, the scores share one.
        shared = n_scores * side**2 > room
        if not (0 < side <= _MAX_BLOCK_SIDE and side**2 <= room):
            return shared, self._by_diagonal(shared), _MAX_STEPS
        n_blocks = 1 if shared else n_scores
        n_rows, cost = self._plan_blocks(side, n_blocks)
        if self._steps_since_build >= (cost if self._blocks else cost // 3):
            self._blocks = None  # frees the old ones first
            self._blocks = self._build_blocks(n_blocks, n_rows)
            self._steps_since_build = 0
            return shared, self._blocks, _MAX_STEPS
        if self._blocks:
            return shared, self._blocks, max(2 * cost, 10)
        return shared, self._by_diagonal(shared), max(cost // 2, 2)

    def _plan_blocks(self, side: int, n_blocks: int) -> tuple[int, int]:
        """Return how many rows to sample, and the cost of the blocks in products."""
        sums = self._sums
        block_work = side**2 * n_blocks / 4
        product_work = (sums.n_entries + sums.overhead) * max(sums.n_scores, 4)
        affordable = max(_BUILD_COST * product_work / max(block_work, 1), 3 * side)
        n_rows = int(min(affordable, _AMPLE_ROWS * side, sums.n_rows))
        # However small a sample is, choosing it and finding the diagonal take passes over all rows.
        least = 3 if n_rows < sums.n_rows else 0
        return n_rows, max(int((n_rows + side) * block_work / product_work), least)

    def _build_blocks(self, n_blocks: int, n_rows: int) -> _Blocks:
        shared = n_blocks < self._sums.n_scores
        columns = np.flatnonzero(self._sums.movable)
        diagonals = self.curvature.diagonal(shared)[columns].T
        grams = self.curvature.grams([columns] * n_blocks, n_rows / self._sums.n_rows, shared)
        blocks = zip(diagonals, grams, strict=True)

        def factor(block: _HessianBlock, factorise: _Factorise = upper_factor) -> _Factor:
            diagonal, (gram, sizes) = block
            return _Factor(gram, sizes, self._ridge[columns], diagonal, factorise)

        # LAPACK can give one block all the threads, but it holds the interpreter's lock.
        is_large = len(columns) >= _MIN_THREADED_SIDE
        if is_large and min(n_blocks, thread_count()) >= _MIN_THREADED_BLOCKS:
            return _Blocks(columns, parallel_map(factor, list(blocks)))
        return _Blocks(columns, [factor(block, _lapack_factor) for block in blocks])

    def _by_diagonal(self, shared: bool) -> Product:
        # Scaling a column that is small beside the penalty would only spread the eigenvalues.
        diagonal = self.curvature.diagonal(shared) + 4 * self._ridge[:, None]
        inverse = self._sums.movable[:, None] / np.where(diagonal > 1e-300, diagonal, np.inf)
        return lambda residual: residual * inverse


def _without_shift(block: Block) -> Block:
    # On short rows, einsum is several times as quick as `mean`.
    return block - np.einsum("jk->j", block)[:, None] / block.shape[1]


def _composed(outer: Product, inner: Product) -> Product:
    return lambda block: outer(inner(block))
