"""The definitions of the kernels that weigh terms by their labels, and calibrate margins."""

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, logsumexp, softmax

from steepest._base.types import Block, Indices, Vector


def label_gains(
    indptr: Indices,
    indices: Indices,
    n_terms: int,
    label_starts: Indices,
    texts: Indices,
    weights: Vector,
    priors: Vector,
) -> Vector:
    """Sum ``(count + prior) log(1 + count / prior)`` over the labels that occur with each term.

    One CSR matrix lists each text's terms, and another each label's texts, with positive weights.
    A count is the weight of a label's texts that hold a term.
    """
    n_texts = len(indptr) - 1
    presence = sp.csr_array((np.ones(len(indices)), indices, indptr), (n_texts, n_terms))
    together = sp.csr_array((weights, texts, label_starts), (len(priors), n_texts)) @ presence
    prior = np.repeat(priors, np.diff(together.indptr))
    smoothed = together.data + prior
    gains = smoothed * (np.log(smoothed) - np.log(prior))
    return np.bincount(together.indices, gains, n_terms).astype(np.float64)


def logistic_curve_loss(
    margins: Block, truth: Block, counts: Vector, shifts: Vector, slopes: Vector
) -> Vector:
    """Return the log loss, then its derivatives by each slope's logarithm, then by each shift."""
    logits = slopes * (margins + shifts)
    loss = counts @ (np.logaddexp(0, logits) - truth * logits).sum(axis=1)
    excess = expit(logits) - truth
    return np.r_[loss, counts @ (excess * logits), counts @ (excess * slopes)]


def softmax_curve_loss(
    margins: Block, truth: Block, counts: Vector, shifts: Vector, slope: float, bend: float
) -> Vector:
    """Return the log loss, then its derivatives by log slope, by log bend, and by each shift.

    A logit is a shifted margin times ``slope``, and also times ``bend`` if it is positive.
    """
    slopes = np.where(margins + shifts > 0, slope * bend, slope)
    logits = slopes * (margins + shifts)
    loss = counts @ (logsumexp(logits, axis=1) - (truth * logits).sum(axis=1))
    excess = counts[:, None] * (softmax(logits, axis=1) - truth)
    by_slope, by_bend = (excess * logits).sum(), (excess * np.maximum(logits, 0)).sum()
    return np.r_[loss, by_slope, by_bend, (excess * slopes).sum(axis=0)]
