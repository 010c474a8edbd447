"""A centred matrix by columns, which serves all the products of coordinate descent."""

from weakref import WeakKeyDictionary

import numpy as np

from steepest._backends.coordinate import Columns, dense_columns, sparse_columns
from steepest._base.types import Block, Indices, Mask, Matrix, Vector, contiguous
from steepest._linalg.centred import ALL, CentredMatrix, Selection, SparseCentred, centred

# The targets, folds and penalties of one fit share a matrix, and so its copy.
_copies: WeakKeyDictionary[CentredMatrix, Columns] = WeakKeyDictionary()


class ByColumns(CentredMatrix):
    """Sparse columns lose only their far origins: the kernels centre them as they go."""

    def __init__(self, matrix: CentredMatrix) -> None:
        is_sparse = isinstance(matrix, SparseCentred)
        origins = matrix.origin if isinstance(matrix, SparseCentred) else matrix.means
        super().__init__(matrix.X, None, matrix.is_centred, origins)
        self.n_entries = matrix.n_entries
        self.is_sparse = is_sparse
        self._source = matrix
        if matrix not in _copies:
            _copies[matrix] = _copy_of(matrix)
        self.columns = _copies[matrix]

    @property
    def _matrix(self) -> CentredMatrix:
        return self._source

    def _find_means(self) -> Vector:
        return self._matrix.means

    def multiply(self, vectors: Block) -> Block:
        return self.columns.multiply(contiguous(vectors.T, np.float64)).T

    def multiply_transposed(self, factors: Block) -> Block:
        return self.columns.multiply_transposed(contiguous(factors.T, np.float64)).T

    def column_squares(self, weights: Block) -> Block:
        return np.array([self.columns.squares(own) for own in contiguous(weights.T, np.float64)]).T

    def row_squares(self) -> Vector:
        return self._matrix.row_squares()

    def block(self, rows: Selection = ALL, columns: Selection = ALL) -> Block:
        return self._matrix.block(rows, columns) + (self._matrix.means - self.means)[columns]

    @property
    def varying(self) -> Mask:
        return self._matrix.varying


class SomeColumns(ByColumns):
    """Some columns of a sparse matrix. Products share its copy."""

    def __init__(self, whole: ByColumns, chosen: Indices) -> None:
        CentredMatrix.__init__(self, whole.X, None, whole.is_centred, whole.means[chosen])
        self.n_columns = len(chosen)
        self.shape = self.n_rows, self.n_columns
        self.n_entries = whole.n_entries
        self.is_sparse = True
        self._source = whole
        self._chosen = chosen
        self.columns = whole.columns.some_columns(chosen)

    @property
    def X(self) -> Matrix:
        return self._X[:, self._chosen]

    @property
    def _matrix(self) -> CentredMatrix:
        return centred(self.X, centre=self.is_centred, means=self.means)


def _copy_of(matrix: CentredMatrix) -> Columns:
    if isinstance(matrix, SparseCentred):
        return sparse_columns(matrix.stored)
    return dense_columns(np.asarray(matrix.X), matrix.means)
