"""Scores of a dense or a sparse matrix, and other products that are summed in float64."""

import numpy as np
import scipy.sparse as sp

from steepest._backends import sparse as kernels
from steepest._backends.logistic import centred_scores
from steepest._base.blocks import cached_blocks
from steepest._base.types import Block, Csr, Matrix, Vector, contiguous

# With more scores than this, BLAS repays converting a block of rows to float64.
_FEW_SCORES = 32


def _dense_product(X: Block, vectors: Block) -> Block:
    """Work a block of rows at a time, so that float32 is never converted whole."""
    if X.dtype == np.float64:
        return X @ vectors
    blocks = cached_blocks(*X.shape, at_least=16)
    return np.concatenate([X[rows].astype(np.float64, copy=False) @ vectors for rows in blocks])


def column_dots(a: Block, b: Block) -> Vector:
    """The dot product of each pair of columns. BLAS would wake threads that then fight ours."""
    return np.einsum("ij,ij->j", a, b)


def _product_with_sparse(X: Matrix, weights: Csr) -> Block:
    scores = X @ weights.astype(np.float64, copy=False).T
    return scores if isinstance(scores, np.ndarray) else scores.toarray()


def linear_scores(X: Matrix, coef: Matrix, intercept: Vector | float) -> Block:
    """Return ``X @ coef.T + intercept``, summed in float64. A few rows cost no copy of ``coef``."""
    is_sparsified = not isinstance(coef, np.ndarray) and sp.issparse(coef)
    weights = (
        sp.csr_array(coef.reshape(-1, coef.shape[-1])) if is_sparsified else np.atleast_2d(coef)
    )
    if weights.dtype != np.float32:
        weights = weights.astype(np.float64, copy=False)
    if weights.shape[1] != X.shape[1]:
        raise ValueError(f"X has {X.shape[1]} features, but coef_ has {weights.shape[1]}.")
    if is_sparsified:
        scores = _product_with_sparse(X, weights)
    elif not isinstance(X, np.ndarray):
        scores = kernels.score_rows(kernels.offsets_of(X), X.indices, X.data, weights)
    elif (
        X.dtype == np.float32 and X.flags.aligned and len(weights) <= min(len(X) // 8, _FEW_SCORES)
    ):
        # The kernel widens each entry as it reads it, where BLAS would need a copy.
        scores = centred_scores(X, np.zeros(X.shape[1]), contiguous(weights, np.float64)).T
    elif weights.dtype == np.float64:
        scores = _dense_product(X, weights.T)
    else:
        scores = np.zeros((len(X), len(weights)))
        for part in cached_blocks(X.shape[1], len(weights) * 16):
            scores += _dense_product(X[:, part], weights[:, part].T.astype(np.float64))
    scores += intercept
    scores = scores.astype(np.result_type(X.dtype, weights.dtype), order="C", copy=False)
    return scores[:, 0] if np.ndim(coef) == 1 else scores
