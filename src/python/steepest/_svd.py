"""The largest singular values and eigenvalues, with their vectors."""

from typing import Any

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

from steepest._checks import check_choice
from steepest._lapack import patiently
from steepest._types import Block, Vector


def check_normalizer(name: Any) -> None:
    check_choice("power_iteration_normalizer", name, ["auto", "QR"])


def orthonormalize(vectors: Block, passes: int = 1) -> Block:
    """Return a basis with as many columns. One pass leaves them orthogonal to about 1e-7."""
    for _ in range(passes):
        with np.errstate(all="ignore"):
            gram = vectors.T @ vectors
            lengths = np.sqrt(np.diag(gram))
            gram /= np.outer(lengths, lengths)
        # Cholesky's way is several times quicker than Householder's, but squares the condition.
        if not np.isfinite(gram).all() or np.linalg.eigvalsh(gram)[0] < 1e-8:
            return patiently(np.linalg.qr, vectors)[0]
        vectors = vectors @ (np.linalg.inv(np.linalg.cholesky(gram)) / lengths).T
    return vectors


def _from_basis(A: LinearOperator, basis: Block, k: int, transposed: bool) -> tuple[Vector, Block]:
    """Decompose A on a basis of its rows' space, or A' on one of its columns' space."""
    image = A.rmatmat(basis) if transposed else A.matmat(basis)
    image_basis = orthonormalize(image, 2)
    left, values, right = np.linalg.svd(image_basis.T @ image, full_matrices=False)
    return values[:k], left.T[:k] @ image_basis.T if transposed else right[:k] @ basis.T


def randomized_svd(
    A: LinearOperator, k: int, n_oversamples: int, n_iter: int, source: np.random.RandomState
) -> tuple[Vector, Block]:
    """Return k singular values and right vectors, by Halko, Martinsson and Tropp's method (2011).

    The power iterations keep their basis on the shorter side of A.
    """
    wide = A.shape[0] < A.shape[1]
    outward, back = (A.rmatmat, A.matmat) if wide else (A.matmat, A.rmatmat)
    basis = source.standard_normal((min(A.shape), min(k + n_oversamples, *A.shape)))
    for _ in range(n_iter):
        basis = orthonormalize(back(outward(basis)))
    return _from_basis(A, orthonormalize(outward(basis), 2), k, not wide)


def lanczos_svd(
    A: LinearOperator, k: int, tol: float, source: np.random.RandomState
) -> tuple[Vector, Block]:
    """The same to a tolerance, by ARPACK."""
    wide = A.shape[0] < A.shape[1]
    _, basis = top_eigenpairs(A @ A.H if wide else A.H @ A, k, tol**2, None, source)
    return _from_basis(A, orthonormalize(basis), k, wide)


def dense_eigenpairs(matrix: Block, k: int) -> tuple[Vector, Block]:
    """Return the k largest eigenvalues of a symmetric matrix, falling, and their columns."""
    size = len(matrix)
    if 8 * k < size:
        wanted = size - k, size - 1
        values, vectors = patiently(scipy.linalg.eigh, matrix, subset_by_index=wanted)
    # LAPACK's search for a few can miss some of a cluster.
    if 8 * k >= size or len(values) < k:
        values, vectors = patiently(np.linalg.eigh, matrix)
    return values[::-1][:k], vectors[:, ::-1][:, :k]


class UnconvergedError(ValueError):
    pass


def top_eigenpairs(
    A: LinearOperator, k: int, tol: float, max_iter: int | None, source: np.random.RandomState
) -> tuple[Vector, Block]:
    """The same for an operator, by ARPACK unless it is small."""
    size = A.shape[0]
    if size <= max(200, 3 * k):
        return dense_eigenpairs(A.matmat(np.eye(size)), k)
    start = source.uniform(-1, 1, size)
    if not (image := A.matvec(start)).any():
        return np.zeros(k), np.eye(size, k)
    # ARPACK's test of convergence is absolute for small values.
    scale = np.abs(image).max()
    try:
        values, vectors = eigsh(A * (1 / scale), k, which="LA", v0=start, tol=tol, maxiter=max_iter)
    except ArpackNoConvergence:
        raise UnconvergedError("ARPACK did not converge. Raise tol or max_iter.") from None
    return values[::-1] * scale, vectors[:, ::-1]
