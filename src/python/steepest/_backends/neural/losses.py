"""The definition of each loss."""

import numpy as np
from scipy.special import expit, log_softmax, xlogy

from steepest._base.types import Floats, Integers, Vector

# A mean this many times 1 + count is no optimum's, and its slope would swamp every other.
_MOST_OVERSHOOT = 1e4


def _poisson(scores: Floats, counts: Floats) -> tuple[Vector, Floats]:
    """Half the deviance. Far above the count, the exponential goes on as its tangent."""
    bent = np.minimum(scores, np.log(_MOST_OVERSHOOT) + np.log1p(counts))
    means = np.exp(bent)
    deviances = xlogy(counts, counts) - counts * scores - counts + means * (1 + (scores - bent))
    return deviances.sum(axis=1), means - counts


def losses(loss: str, scores: Floats, targets: Floats | Integers) -> tuple[Vector, Floats]:
    """Return each row's loss, and its gradient by the row's scores."""
    if loss == "squared_error":
        return np.sum((scores - targets) ** 2, axis=1) / 2, scores - targets
    if loss == "binary_cross_entropy":
        return np.sum(np.logaddexp(0, scores) - targets * scores, axis=1), expit(scores) - targets
    if loss == "poisson":
        return _poisson(scores.astype(np.float64), targets.astype(np.float64))
    log_probabilities = log_softmax(scores, axis=1)
    one_hot = np.arange(scores.shape[1]) == targets[:, None]
    return -log_probabilities[one_hot], np.exp(log_probabilities) - one_hot
