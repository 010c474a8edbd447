"""The sparse kernels in Numba."""

import numpy as np

from steepest._backends.compiled import compiled
from steepest._backends.sparse import reference
from steepest._backends.sparse.reference import inspect_indices
from steepest._base.types import Block, Indices, Vector

__all__ = ["PackedMatrix", "inspect_indices", "score_rows", "sparse_dot"]

# From so many vectors on, the innermost loop runs along the values of one term.
_WIDE = 8


@compiled
def _gather(indptr: Indices, indices: Indices, data: Vector, vectors: Block, result: Block) -> None:
    for i in range(len(indptr) - 1):
        entries = range(indptr[i], indptr[i + 1])
        if vectors.shape[1] < _WIDE:
            for c in range(vectors.shape[1]):
                total = 0.0
                for k in entries:
                    total += np.float64(data[k]) * vectors[indices[k], c]
                result[i, c] = total
        else:
            result[i] = 0
            for k in entries:
                value, term = np.float64(data[k]), indices[k]
                for c in range(vectors.shape[1]):
                    result[i, c] += value * vectors[term, c]


@compiled
def _scatter(
    indptr: Indices, indices: Indices, data: Vector, vectors: Block, result: Block
) -> None:
    for i in range(len(indptr) - 1):
        entries = range(indptr[i], indptr[i + 1])
        if vectors.shape[1] < _WIDE:
            for c in range(vectors.shape[1]):
                scale = vectors[i, c]
                for k in entries:
                    result[indices[k], c] += data[k] * scale
        else:
            for k in entries:
                value, term = data[k], indices[k]
                for c in range(vectors.shape[1]):
                    result[term, c] += value * vectors[i, c]


class PackedMatrix(reference.PackedMatrix):
    def multiply(self, vectors: Block) -> Block:
        result = np.empty((self.n_rows, vectors.shape[1]))
        _gather(self.indptr, self.indices, self.data, vectors, result)
        return result

    def multiply_transposed(self, vectors: Block, squared: bool = False) -> Block:
        result = np.zeros((self.n_columns, vectors.shape[1]))
        _scatter(self.indptr, self.indices, self.data**2 if squared else self.data, vectors, result)
        return result


def score_rows(indptr: Indices, indices: Indices, data: Vector, weights: Block) -> Block:
    reference.check_rows(indptr, indices, data, weights.shape[1])
    scores = np.empty((len(indptr) - 1, len(weights)))
    _gather(indptr, indices, data, weights.T, scores)
    return scores


@compiled
def sparse_dot(a_indices: Indices, a_data: Vector, b_indices: Indices, b_data: Vector) -> float:
    total = 0.0
    i = j = 0
    while i < len(a_indices) and j < len(b_indices):
        a, b = a_indices[i], b_indices[j]
        if a == b:
            total += np.float64(a_data[i]) * b_data[j]
        if a <= b:
            i += 1
        if b <= a:
            j += 1
    return total
