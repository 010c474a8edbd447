"""The definition of each loss."""

import numpy as np
from scipy.special import expit, log_softmax

from steepest._base.types import Floats, Integers, Vector


def losses(loss: str, scores: Floats, targets: Floats | Integers) -> tuple[Vector, Floats]:
    """Return each row's loss, and its gradient by the row's scores."""
    if loss == "squared_error":
        return np.sum((scores - targets) ** 2, axis=1) / 2, scores - targets
    if loss == "binary_cross_entropy":
        return np.sum(np.logaddexp(0, scores) - targets * scores, axis=1), expit(scores) - targets
    log_probabilities = log_softmax(scores, axis=1)
    one_hot = np.arange(scores.shape[1]) == targets[:, None]
    return -log_probabilities[one_hot], np.exp(log_probabilities) - one_hot
