"""The definitions of the kernels for Gaussians."""

import numpy as np
from scipy.special import logsumexp

from steepest._base.types import Block, Floats, Vector


@np.errstate(over="ignore", invalid="ignore")
def score_gaussians(
    X: Block, means: Block, factors: Floats, offsets: Vector, normalize: bool
) -> tuple[Block, Vector]:
    """Return offset - |(x - mean) factor|^2 / 2 for each row and component.

    A factor is an upper triangle, or only a diagonal. With ``normalize``, return the shares of the
    scores' exponentials, and the log of their sum.
    """
    scores = np.empty((len(X), len(means)), X.dtype)
    for k, (mean, factor) in enumerate(zip(means, factors, strict=True)):
        whitened = (X - mean) @ factor if factor.ndim == 2 else (X - mean) * factor
        scores[:, k] = offsets[k] - (whitened**2).sum(axis=1) / 2
    if not normalize:
        return scores, np.empty(0, X.dtype)
    totals = logsumexp(scores, axis=1)
    return np.exp(scores - totals[:, None]), totals


@np.errstate(over="ignore", invalid="ignore")
def weighted_moments(X: Block, weights: Block, centres: Block, full: bool) -> Floats:
    """Return a matrix for each centre, whose first row is the weighted sum of (gap, 1).

    If ``full``, that of gap[j] (gap, 1) follows for each j, and otherwise that of (gap^2, 1).
    The products of the gaps are symmetric to the last bit.
    """
    moments = []
    for centre, shares in zip(centres, weights.T, strict=True):
        gaps = np.c_[X - centre, np.ones(len(X))]
        if full:
            products = (gaps.T * shares) @ gaps
            second = ((products + products.T) / 2)[:-1]
        else:
            second = shares @ gaps**2
        moments.append(np.vstack([shares @ gaps, second]))
    return np.array(moments)
