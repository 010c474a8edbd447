"""Finds the smoothest functions on a weighted graph: the low eigenvectors of its Laplacian."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, splu

from steepest._base.entries import row_of_entries
from steepest._base.types import Block, Csr, Indices, Matrix, Vector
from steepest._base.warn import warn
from steepest._linalg.lapack import interruptible
from steepest._linalg.operators import operator
from steepest._linalg.svd import UnconvergedError, top_eigenpairs
from steepest.reduction._base import check_nonnegative
from steepest.reduction._graphs import describe_pieces, find_pieces

_SYMMETRY_TOLERANCE = 1e-6  # of the largest affinity
_DIRECT_ITERATIONS = 30  # of the eigensolver, before the Laplacian is factorised
_INVERSE_ITERATIONS = 1000
_SHIFT = 1e-10  # makes the Laplacian invertible
_LEAST_INVERSE_TOL = 1e-10
_SLOW_FACTORIZATION = 2000  # nodes
_FEW_PIECES = 4  # whose null space is quicker to apply as a dense matrix


def edge_weights(affinities: Matrix) -> Matrix:
    """Return a symmetric copy in float64, with no edge from a node to itself."""
    check_nonnegative(affinities, "affinities")
    weights = affinities.astype(np.float64, copy=False)
    if isinstance(weights, np.ndarray):
        _warn_if_asymmetric(weights - weights.T, weights.max())
        dense = weights + weights.T
        dense /= 2
        np.fill_diagonal(dense, 0)
        return dense
    _warn_if_asymmetric(sp.csr_array(weights - weights.T), weights.max())
    graph = sp.csr_array(weights + weights.T)
    graph.data /= 2
    return without_loops(graph)


def without_loops(graph: Csr) -> Csr:
    """Remove each edge from a node to itself, in place."""
    graph.data[graph.indices == row_of_entries(graph.indptr)] = 0
    graph.eliminate_zeros()
    return graph


def _warn_if_asymmetric(differences: Matrix, largest: float | np.floating) -> None:
    # The differences are antisymmetric, so the largest is also the largest in size.
    if differences.max() > _SYMMETRY_TOLERANCE * largest:
        warn("The affinities are not symmetric, so each pair takes its mean.")


def smoothest_vectors(weights: Matrix, k: int, tol: float, source: np.random.RandomState) -> Block:
    """Solve (D - W) y = lambda D y for the k least lambda, without the constant y. W is spent."""
    degrees = weights.sum(axis=1)
    roots = np.sqrt(np.where(degrees > 0, degrees, 1))
    n_pieces, pieces = find_pieces(weights)
    if n_pieces > 1:
        warn(
            f"{describe_pieces(pieces)} The first coordinates only tell those apart. "
            "Raise n_neighbors, or embed each piece alone."
        )
    # Each piece has an eigenvalue of zero, whose vector is known. Lanczos would miss some.
    volumes = np.bincount(pieces, roots**2)
    n_known = min(k, n_pieces - 1)
    largest = np.argsort(-volumes, kind="stable")[:n_known]
    indicators = np.where(pieces[:, None] == largest, roots[:, None], 0)
    basis, _ = np.linalg.qr(np.column_stack([roots, indicators]))
    vectors = basis[:, 1:]
    if n_known < k:
        units = roots / np.sqrt(volumes[pieces])
        null_space = _rows_by_piece(units, pieces, n_pieces)
        _normalize_in_place(weights, roots)
        others = _past_null_space(weights, null_space, k - n_known, tol, source)
        vectors = np.hstack([vectors, others])
    return vectors / roots[:, None]


def _rows_by_piece(values: Vector, pieces: Indices, n_pieces: int) -> Matrix:
    """Return a row for each piece, with the values of its nodes among zeros."""
    if n_pieces <= _FEW_PIECES:
        return np.where(pieces == np.arange(n_pieces)[:, None], values, 0)
    return sp.csr_array((values, (pieces, np.arange(len(values)))))


def _normalize_in_place(weights: Matrix, roots: Vector) -> None:
    """Divide each row and each column by its root."""
    if isinstance(weights, np.ndarray):
        weights /= roots
        weights /= roots[:, None]
    else:
        weights.data /= roots[weights.indices]
        weights.data /= np.repeat(roots, np.diff(weights.indptr))


def _deflated(product: Callable[[Block], Block], null_space: Matrix) -> LinearOperator:
    """Restrict a symmetric product to what is orthogonal to the rows of ``null_space``."""
    # SciPy takes longer to transpose a small matrix than to multiply by it.
    columns = null_space.T

    def deflate(vectors: Block) -> Block:
        return vectors - columns @ (null_space @ vectors)

    def multiply(vectors: Block) -> Block:
        return deflate(product(deflate(vectors)))

    size = null_space.shape[1]
    return operator((size, size), multiply, multiply)


def _past_null_space(
    normalized: Matrix, null_space: Matrix, k: int, tol: float, source: np.random.RandomState
) -> Block:
    # Adding 2 puts every eigenvalue above the zeros that deflation leaves.
    raised = _deflated(lambda vectors: normalized @ vectors + 2 * vectors, null_space)
    try:
        _, vectors = top_eigenpairs(raised, k, tol, _DIRECT_ITERATIONS, source)
    except UnconvergedError:
        # Eigenvalues crowd near zero on a long, thin graph, which is cheap to factorise.
        inverse = _deflated(_laplacian_solver(normalized), null_space)
        tol = max(tol, _LEAST_INVERSE_TOL)
        _, vectors = top_eigenpairs(inverse, k, tol, _INVERSE_ITERATIONS, source)
    return vectors


def _laplacian_solver(normalized: Matrix) -> Callable[[Block], Block]:
    size = normalized.shape[0]
    laplacian = sp.csc_array((1 + _SHIFT) * sp.eye_array(size) - normalized)
    factors = interruptible(
        splu,
        laplacian,
        large=size > _SLOW_FACTORIZATION,
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )
    return factors.solve
