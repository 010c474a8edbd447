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


def _sparsified_product(X: Matrix, weights: Csr) -> Block:
    scores = X @ weights.astype(np.float64, copy=False).T
    return scores if isinstance(scores, np.ndarray) else scores.toarray()


def _product(X: Matrix, weights: Block) -> Block:
    if not isinstance(X, np.ndarray):
        return kernels.score_rows(kernels.offsets_of(X), X.indices, X.data, weights)
    if X.dtype == np.float32 and X.flags.aligned and len(weights) <= min(len(X) // 8, _FEW_SCORES):
        # The kernel widens each entry as it reads it, where BLAS would need a copy.
        return centred_scores(X, np.zeros(X.shape[1]), contiguous(weights, np.float64)).T
    if weights.dtype == np.float64:
        return _dense_product(X, weights.T)
    scores = np.zeros((len(X), len(weights)))
    for part in cached_blocks(X.shape[1], len(weights) * 16):
        scores += _dense_product(X[:, part], weights[:, part].T.astype(np.float64))
    return scores


def linear_scores(X: Matrix, coef: Matrix, intercept: Vector | float) -> Block:
    """Return ``X @ coef.T + intercept``, summed in float64. A few rows cost no copy of ``coef``."""
    # A user may have set coef_ to a list.
    given = coef if sp.issparse(coef) else np.atleast_1d(coef)
    if given.shape[-1] != X.shape[1]:
        raise ValueError(f"X has {X.shape[1]} features, but coef_ has {given.shape[-1]}.")
    dtype = np.float32 if given.dtype == np.float32 else np.float64
    if isinstance(given, np.ndarray):
        scores = _product(X, np.atleast_2d(given).astype(dtype, copy=False))
    else:
        scores = _sparsified_product(X, sp.csr_array(given.reshape((-1, X.shape[1]))))
    scores += intercept
    scores = scores.astype(np.result_type(X.dtype, dtype), order="C", copy=False)
    return scores[:, 0] if given.ndim == 1 else scores
