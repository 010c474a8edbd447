"""The small square matrices that stand for a least-squares problem.

A Gram matrix is quick to form but squares the condition number. A triangle, from a QR
factorisation, takes a few times as long and loses nothing.
"""

import numpy as np

from steepest._backends.gram import shifted_gram
from steepest._backends.squares import sparse_gram
from steepest._base.types import Block
from steepest._linalg.centred import SparseCentred
from steepest._linalg.lapack import interruptible
from steepest.linear._problem import require_finite_squares
from steepest.linear._solvers.squares.form import Gram, LeastSquares, has_few_targets


def column_gram(problem: LeastSquares) -> tuple[Gram, Block]:
    """Return B'B and B' targets. The problem keeps them."""
    if problem.column_gram is None:
        problem.column_gram = _column_gram(problem)
    return problem.column_gram


def _column_gram(problem: LeastSquares) -> tuple[Gram, Block]:
    X, roots, width = problem.matrix, problem.roots[:, 0], problem.n_columns
    if isinstance(X, SparseCentred):
        matrix = sparse_gram(X.stored, roots, of_rows=False)
        sizes = matrix.diagonal().copy()
        require_finite_squares(sizes)
        weighted_means = np.sqrt(problem.source.total) * X.stored_means
        matrix -= np.outer(weighted_means, weighted_means)
        return Gram(matrix, sizes), problem.multiply_transposed(problem.targets)
    if has_few_targets(X.shape, problem.y):
        shift = np.concatenate([X.means, problem.source.y_means * problem.fit_intercept])
        products = shifted_gram(np.asarray(X.X), shift, roots, problem.y)
        cross = products[:width, width:-1]
    else:
        products = shifted_gram(np.asarray(X.X), X.means, roots)
        with np.errstate(over="ignore", invalid="ignore"):
            cross = problem.multiply_transposed(problem.targets)
    matrix = products[:width, :width]
    require_finite_squares(matrix.diagonal())
    return Gram(matrix, matrix.diagonal()), cross


class RowBasis:
    """An orthonormal basis H of the space that holds the columns of B and the targets.

    With an intercept they are all orthogonal to the roots of the weights. Leaving that direction
    out makes a wide B of full rank again. H is all but the first column of a reflection.
    """

    def __init__(self, problem: LeastSquares) -> None:
        self._normal = None
        if problem.fit_intercept:
            normal = problem.roots / np.sqrt(problem.source.total)
            normal[0] += 1
            self._normal = normal / np.sqrt(normal[0])

    def reduce(self, vectors: Block) -> Block:
        """Return H' vectors."""
        if self._normal is None:
            return vectors
        return vectors[1:] - self._normal[1:] * (self._normal.T @ vectors)

    def reduce_symmetric(self, matrix: Block) -> Block:
        """Return H' matrix H."""
        normal = self._normal
        if normal is None:
            return matrix
        image = matrix @ normal
        image -= normal * (normal.T @ image) / 2
        pair = np.hstack([normal[1:], image[1:]])
        change = pair @ pair[:, ::-1].T.copy()
        return np.subtract(matrix[1:, 1:], change, out=change)

    def expand(self, vectors: Block) -> Block:
        """Return H vectors."""
        if self._normal is None:
            return vectors
        result = -self._normal * (self._normal[1:].T @ vectors)
        result[1:] += vectors
        return result


def row_gram(problem: LeastSquares, basis: RowBasis) -> Gram:
    """Return H'BB'H. The problem keeps it."""
    if problem.row_gram is None:
        problem.row_gram = _row_gram(problem, basis)
    return problem.row_gram


@np.errstate(over="ignore", invalid="ignore")
def _row_gram(problem: LeastSquares, basis: RowBasis) -> Gram:
    if isinstance(problem.matrix, SparseCentred):
        matrix = sparse_gram(problem.matrix.stored, problem.roots[:, 0], of_rows=True)
    else:
        matrix = np.zeros((problem.n_rows, problem.n_rows))
        for block in problem.column_blocks(at_least=min(problem.n_rows * 2, 2048)):
            matrix += interruptible(lambda part: part @ part.T, block)
    sizes = matrix.diagonal()
    require_finite_squares(sizes)
    matrix = basis.reduce_symmetric(matrix)
    return Gram(matrix, np.full(len(matrix), sizes.max()))


def column_triangle(problem: LeastSquares) -> tuple[Block, Block]:
    """Return R and Q' targets, where B = QR."""
    width, targets = problem.n_columns, problem.targets
    triangle, rotated = np.zeros((0, width)), np.zeros((0, targets.shape[1]))
    for rows, block in problem.row_blocks(at_least=2 * width):
        stacked = np.block([[triangle, rotated], [block, targets[rows]]])
        both = interruptible(np.linalg.qr, stacked, mode="r")[:width]
        triangle, rotated = both[:, :width], both[:, width:]
    return triangle, rotated


def row_triangle(problem: LeastSquares, basis: RowBasis) -> Block:
    """Return R, where B'H = QR."""
    size = problem.n_rows - problem.fit_intercept
    triangle = np.zeros((size, size))
    for block in problem.column_blocks(at_least=2 * size):
        stacked = np.concatenate([basis.reduce(block).T, triangle])
        triangle = interruptible(np.linalg.qr, stacked, mode="r")
    return triangle
