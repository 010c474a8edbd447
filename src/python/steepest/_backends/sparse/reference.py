"""The definitions of the sparse kernels."""

import numpy as np

from steepest._base.entries import row_of_entries
from steepest._base.types import Block, Indices, Vector


def _sums(places: Indices, others: Indices, values: Vector, vectors: Block, size: int) -> Block:
    """Multiply each value by a vector's element at ``others``, and add it up at ``places``."""
    result = np.zeros((size, vectors.shape[1]))
    for c, vector in enumerate(vectors.T):
        terms = np.multiply(values, vector[others], dtype=np.float64)
        result[:, c] = np.bincount(places, terms, minlength=size)
    return result


class PackedMatrix:
    """A copy of a CSR matrix, or of its transpose, called A below."""

    def __init__(
        self, indptr: Indices, indices: Indices, data: Vector, n_columns: int, transpose: bool
    ) -> None:
        if transpose:
            order = np.argsort(indices, kind="stable")
            self.indptr: Indices = np.searchsorted(indices[order], np.arange(n_columns + 1))
            self.indices: Indices = row_of_entries(indptr)[order]
            self.data: Vector = data[order].astype(np.float64, copy=False)
            self.n_columns = len(indptr) - 1
        else:
            self.indptr = indptr.copy()
            self.indices = indices.copy()
            self.data = data.astype(np.float64)
            self.n_columns = n_columns
        self.n_rows = len(self.indptr) - 1

    def row(self, i: int) -> tuple[Indices, Vector]:
        entries = slice(self.indptr[i], self.indptr[i + 1])
        return self.indices[entries], self.data[entries]

    def scale(self, rows: Vector, columns: Vector) -> None:
        """Set each stored entry (i, j) to rows[i] * columns[j], in float32."""
        products = rows[row_of_entries(self.indptr)] * columns[self.indices]
        self.data = products.astype(np.float32).astype(np.float64)

    def multiply(self, vectors: Block) -> Block:
        """Return A vectors."""
        return _sums(row_of_entries(self.indptr), self.indices, self.data, vectors, self.n_rows)

    def multiply_transposed(self, vectors: Block, squared: bool = False) -> Block:
        """Return A' vectors, or the same with each entry of A squared."""
        values = self.data**2 if squared else self.data
        return _sums(self.indices, row_of_entries(self.indptr), values, vectors, self.n_columns)

    def row_squares(self) -> Vector:
        """Return the squared length of each row."""
        squares = np.bincount(row_of_entries(self.indptr), self.data**2, self.n_rows)
        return squares.astype(np.float64)

    def multiply_gram(
        self, vectors: Block, weights: Block, offsets: Vector
    ) -> tuple[Block, Vector]:
        """Return A' r and the column sums of r, where r = weights * (A vectors - offsets)."""
        residuals = weights * (self.multiply(vectors) - offsets)
        return self.multiply_transposed(residuals), residuals.sum(axis=0)


def inspect_indices(indptr: Indices, indices: Indices, n_columns: int) -> str:
    """Say whether an index is "out_of_range", or "repeated" in its row, or all are "distinct"."""
    if ((indices < 0) | (indices >= n_columns)).any():
        return "out_of_range"
    places = np.sort(row_of_entries(indptr) * n_columns + indices)
    return "repeated" if (places[1:] == places[:-1]).any() else "distinct"


def check_rows(indptr: Indices, indices: Indices, data: Vector, n_columns: int) -> None:
    """Raise ValueError unless these are the arrays of a CSR matrix."""
    if indptr[0] != 0 or indptr[-1] != len(indices) or (indptr[1:] < indptr[:-1]).any():
        raise ValueError("offsets must rise from 0 to the number of entries")
    if len(data) != len(indices):
        raise ValueError("indices and data differ in length")
    if indices.size and not 0 <= indices.min() <= indices.max() < n_columns:
        raise ValueError("a column has no weight")


def score_rows(indptr: Indices, indices: Indices, data: Vector, weights: Block) -> Block:
    """Return A weights' for the CSR matrix A, with no copy of either. A may be unchecked."""
    check_rows(indptr, indices, data, weights.shape[1])
    return _sums(row_of_entries(indptr), indices, data, weights.T, len(indptr) - 1)


def sparse_dot(a_indices: Indices, a_data: Vector, b_indices: Indices, b_data: Vector) -> float:
    """Return the dot product of two vectors whose indices rise strictly."""
    _, in_a, in_b = np.intersect1d(a_indices, b_indices, assume_unique=True, return_indices=True)
    return float(a_data[in_a].astype(np.float64) @ b_data[in_b])
